"""What the forms do to a draft's text.

A form names its rule by what it said, not by its place, which another tab may have changed.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.policy import splicing
from approvals.policy.difference import meaning
from approvals.policy.drafts import digest
from approvals.policy.parse import parse
from approvals.policy.rules import Rule, Settings
from audit.errors import Invalid, Stale

GONE = gettext_lazy("That rule has been changed or removed since this page was opened.")


def keyed(rules: Sequence[Rule]) -> dict[str, Rule]:
    """The keys of equal rules change with their number, so a second click removes no twin."""
    total, seen = Counter(map(meaning, rules)), Counter[object]()
    found = {}
    for rule in rules:
        seen[said := meaning(rule)] += 1
        found[digest(repr((said, seen[said], total[said])))[:16]] = rule
    return found


def add(layer: str, rule: Rule, keys: Mapping[str, str], text: str) -> str:
    rules = parse(text, layer).rules
    if meaning(rule) in map(meaning, rules):
        return text
    return _checked(layer, text, splicing.add_rule(text, keys), [*rules, rule])


def change(layer: str, key: str, rule: Rule, keys: Mapping[str, str], text: str) -> str:
    known = keyed(parse(text, layer).rules)
    if key not in known and meaning(rule) in map(meaning, known.values()):
        return text  # The form was sent twice.
    rules, place = _find(layer, key, text)
    old, rules[place] = rules[place], rule
    changed = [name for name, value in rule if value != getattr(old, name)]
    fields = {n: keys.get(n) for n in changed if n not in ("id", "line", "verdict", "tool")}
    if {"verdict", "tool"} & {*changed}:
        fields[rule.verdict.value] = rule.tool
    # `quorum: 1` and `deputies: true` change no value, yet do not belong in every rule.
    if rule.verdict != "ask" or rule.tool != old.tool:
        fields |= {name: None for name in ("quorum", "deputies") if name not in keys}
    return _checked(layer, text, splicing.change_rule(text, place, fields), rules)


def remove(layer: str, key: str, text: str) -> str:
    rules, place = _find(layer, key, text)
    del rules[place]
    return _checked(layer, text, splicing.remove_rule(text, place), rules)


def settle(layer: str, values: Mapping[str, splicing.Value | None], text: str) -> str:
    old = parse(text, layer)
    kept = {name: value for name, value in old.settings if name not in values}
    settings = Settings.model_validate(kept | {n: v for n, v in values.items() if v is not None})
    return _checked(layer, text, splicing.change_settings(text, values), old.rules, settings)


def _find(layer: str, key: str, text: str) -> tuple[list[Rule], int]:
    rules = keyed(parse(text, layer).rules)
    if key not in rules:
        raise Stale(GONE)
    return [*rules.values()], [*rules].index(key)


def _checked(
    layer: str, old: str, new: str, rules: Sequence[Rule], settings: Settings | None = None
) -> str:
    """YAML can be laid out in more ways than a splice foresees. None may change its meaning."""
    try:
        found = parse(new, layer)
    except Invalid:
        found = None
    meant = ([*map(meaning, rules)], settings or parse(old, layer).settings)
    if not found or ([*map(meaning, found.rules)], found.settings) != meant:
        raise Invalid(_("The form cannot change YAML that is laid out like this. Edit it as YAML."))
    return new
