"""Follows a rule through versions of the policy, in which its id, a place, may move."""

from functools import cache, partial

from django.utils.translation import gettext

from approvals import catalog
from approvals.editor import changes
from approvals.models import Draft
from approvals.policy import drafts, splicing, versions
from approvals.policy.parse import parse
from approvals.policy.rules import MANAGED, ORGANISATION, Rule
from approvals.policy.sentences import sentence
from approvals.policy.verdicts import DEFAULT
from approvals.words import Effect
from audit.access import Actor
from audit.errors import Invalid, NotFound, Stale


def key_of(rule: Rule) -> str:
    """What it does, wherever it stands and however its reason is worded."""
    said = rule.model_dump(exclude={"id", "line", "reason"}, exclude_defaults=True)
    return f"{rule.id.rpartition(':')[0]}#{drafts.digest(repr(sorted(said.items())))[:8]}"


def rules_at(layer: str, version: int) -> tuple[Rule, ...]:
    """Empty for a ground that is in no layer, such as a guard or the dial."""
    try:
        published = versions.published(version)
        own = published if published.body["layer"] == layer else versions.latest(layer, published)
        return parse(own.body["text"], layer).rules if own else ()
    except (NotFound, Invalid):
        return ()


class Keys:
    """Turns the rule that an entry names into its key. Each version is read once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], str] = {}
        self._rules_at = cache(rules_at)

    def of(self, rule_id: str, version: int, tool: str) -> str:
        if rule_id == DEFAULT:
            return f"{DEFAULT}#{tool}"
        if (rule_id, version) not in self._known:
            rules = self._rules_at(rule_id.rpartition(":")[0], version)
            self._known[rule_id, version] = next((key_of(r) for r in rules if r.id == rule_id), "")
        return self._known[rule_id, version]


def in_words(key: str, version: int) -> str:
    layer, _, name = key.partition("#")
    if layer == DEFAULT:
        return gettext("No rule matches %(tool)s, which asks because it cannot be undone.") % {
            "tool": name
        }
    return next((sentence(rule) for rule in rules_at(layer, version) if key_of(rule) == key), key)


def obstacle(key: str) -> str:
    """Why there is no draft to offer. Empty if there is one."""
    layer, _, name = key.partition("#")
    if layer == MANAGED:
        return gettext("It is in the managed layer, which only the operator can change.")
    if layer == DEFAULT:
        return "" if name in catalog.tools else gettext("The tool is no longer loaded.")
    if layer not in versions.layers() or not _found(layer, key, versions.in_force(layer)):
        return gettext("It has been changed or removed since.")
    return ""


def draft_without(by: Actor, key: str) -> Draft:
    """Changes the admin's own draft so that these calls no longer ask. It publishes nothing."""
    if cause := obstacle(key):
        raise Stale(cause)
    layer, _, name = key.partition("#")
    if layer == DEFAULT:
        return drafts.edit(by, ORGANISATION, partial(_allow, {"allow": name}))
    return drafts.edit(by, layer, partial(_without, layer, key))


def _found(layer: str, key: str, text: str) -> tuple[str, Rule] | None:
    rules = changes.keyed(parse(text, layer).rules)
    return next((each for each in rules.items() if key_of(each[1]) == key), None)


def _without(layer: str, key: str, text: str) -> str:
    if (found := _found(layer, key, text)) is None:
        return text  # The draft has dropped it already.
    place, rule = found
    text = changes.remove(layer, place, text)
    tool = catalog.tools.get(rule.tool)
    # The default would ask in its place. An allow cannot carry a limit, so it would cover more.
    asks_anyway = tool is not None and tool.effect is Effect.IRREVERSIBLE
    if layer == ORGANISATION and asks_anyway and rule.over is None and not rule.unless_after:
        return _allow({"allow": rule.tool} | ({"when": rule.when} if rule.when else {}), text)
    return text


def _allow(keys: dict[str, str], text: str) -> str:
    rule = parse(splicing.add_rule(versions.EMPTY, keys), ORGANISATION).rules[0]
    return changes.add(ORGANISATION, rule, keys, text)
