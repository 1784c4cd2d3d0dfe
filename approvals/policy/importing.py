"""Takes the permission rules of a Claude Code settings file into a layer of policy."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _

from approvals import catalog, control
from approvals.policy import splicing, versions
from approvals.policy.outside import CANONICAL
from approvals.policy.parse import MAX_CHARACTERS, parse
from approvals.policy.patterns.syntax import Pattern, pattern_of
from approvals.policy.rules import flow_of
from approvals.words import Verdict
from audit.access import operator
from audit.errors import Invalid, TooLarge

MAX_RULES = 5000


class Imported(NamedTuple):
    text: str  # The whole layer.
    rules: int  # How many are from the file.
    notes: list[str]


def is_settings(name: str, text: str) -> bool:
    """JSON is also YAML, so a policy of ours may be in such a file too."""
    return name.lower().endswith(".json") and not re.search(r'\A\s*\{[^{]*"rules"\s*:', text)


def merged(settings: str, name: str, current: str, layer: str) -> Imported:
    """The layer's text, with the file's rules in place of those that it gave before."""
    notes: list[str] = []
    wanted: dict[tuple[Verdict, str], dict[str, str]] = {}
    for verdict, text in _listed(settings, notes):
        if found := _honoured(verdict, text, layer, notes):
            wanted[found] = {found[0].value: found[1], "imported": name}
    count, gone, kept = len(wanted), [], []
    for place, rule in enumerate(parse(current, layer).rules):
        # One that is still there stays as it is, with any comment or reviewers added since.
        if rule.imported == name and not wanted.pop((rule.verdict, rule.tool), None):
            gone.append(place)
            if rule.verdict is not Verdict.ALLOW:
                notes.append(f"{rule.verdict} {rule.tool}: removed, as the file no longer has it.")
        else:
            kept.append((rule.verdict, rule.tool))
    text = splicing.replace_rules(current, gone, [*wanted.values()])
    if [(rule.verdict, rule.tool) for rule in parse(text, layer).rules] != [*kept, *wanted]:
        raise Invalid(_("The policy's YAML is laid out in a way that rules cannot be added to."))
    return Imported(text, count, notes)


def load(
    settings: str, name: str, reason: str, layer: str, report: Callable[[Imported], None]
) -> tuple[Imported, int]:
    """Reports what will be published, publishes it, and returns the new version too."""
    while True:  # The slow part stays outside the lock that holds up every call.
        current = versions.in_force(layer)
        report(imported := merged(settings, name, current, layer))
        with control.changing() as state:
            if versions.tidy(state.get("layers", {}).get(layer, versions.EMPTY)) == current:
                return imported, versions.put(state, operator.id, layer, imported.text, reason)


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen = set()
    for key, _value in pairs:
        if key in seen and key in ("permissions", *Verdict):
            raise Invalid(
                _("`%(key)s` is given twice, so the first would be lost. Join them.") % {"key": key}
            )
        seen.add(key)
    return dict(pairs)


def _permissions(settings: str) -> dict[str, Any]:
    if len(settings) > MAX_CHARACTERS:
        raise TooLarge(
            _("A settings file may have at most %(most)s characters.")
            % {"most": intcomma(MAX_CHARACTERS)}
        )
    try:
        whole = json.loads(settings, object_pairs_hook=_once_each, parse_int=float)
    except json.JSONDecodeError as error:
        raise Invalid(
            _("Line %(line)s: this is not JSON: %(cause)s.")
            % {"line": error.lineno, "cause": error.msg}
        ) from None
    except RecursionError:
        raise TooLarge(_("The settings file is nested too deeply.")) from None
    found = whole.get("permissions") if isinstance(whole, dict) else None
    if not isinstance(found, dict):
        raise Invalid(_("A settings file has its rules in the object `permissions`."))
    if astray := whole.keys() & {*Verdict}:
        raise Invalid(_("`%(key)s` belongs inside `permissions`.") % {"key": min(astray)})
    return found


def _listed(settings: str, notes: list[str]) -> Iterator[tuple[Verdict, str]]:
    for key, rules in _permissions(settings).items():
        if key not in [*Verdict]:
            if isinstance(rules, list) and key != "additionalDirectories":
                raise Invalid(
                    _("Unknown list `%(key)s`. The lists are deny, ask and allow.") % {"key": key}
                )
            notes.append(f"{key}: not imported. It stays a setting of Claude Code.")
        elif not isinstance(rules, list) or not all(isinstance(each, str) for each in rules):
            raise Invalid(_("`%(key)s` must be a list of texts.") % {"key": key})
        elif len(rules) > MAX_RULES:
            raise TooLarge(
                _("`%(key)s` may have at most %(most)s rules.")
                % {"key": key, "most": intcomma(MAX_RULES)}
            )
        else:
            yield from ((Verdict(key), each.strip()) for each in rules)


def _honoured(
    verdict: Verdict, text: str, layer: str, notes: list[str]
) -> tuple[Verdict, str] | None:
    said = f"{verdict} {text if text.isprintable() else ascii(text)}"
    try:
        pattern = pattern_of(text)
        if verdict is Verdict.ALLOW:
            _require_allowable(pattern, layer)
    except ValueError as error:
        if verdict is Verdict.ALLOW or re.match(r"(Read|Edit)\(!", text):
            notes.append(f"{said}: left out, which is stricter: {error}.")
            return None
        tool = re.match(r"\s*(mcp__[\w.-]+|[A-Za-z]+)", text)
        if not tool or not (tool[1].casefold() in CANONICAL or tool[1].startswith("mcp__")):
            raise Invalid(
                _("%(rule)s: %(cause)s. Nothing was imported.") % {"rule": said, "cause": error}
            ) from None
        notes.append(f"{said}: {error}. Every call to {tool[1]} asks instead.")
        return Verdict.ASK, tool[1]
    notes += (f"{said}: {note}" for note in _differences(pattern))
    return verdict, pattern.normalised


def _require_allowable(pattern: Pattern, layer: str) -> None:
    pattern.require_allowable()
    if flow_of(layer):
        raise ValueError("a flow's policy can only tighten")
    # Rules do not tell an agent's tools from those of flows.
    if not pattern.is_outside:
        raise ValueError("it names no tool of Claude Code that is known here")
    if same := next(filter(pattern.names, catalog.tools), None):
        raise ValueError(f"it would also allow the tool {same} of your flows")


def _differences(pattern: Pattern) -> Iterator[str]:
    if not pattern.is_outside:
        yield "it names no known tool of Claude Code, and applies to any tool so named."
    if pattern.path and pattern.name not in ("read", "edit"):
        yield f"Claude Code ignores this. Here it applies to {pattern.tool} alone."
    if pattern.path and pattern.path.anchor == "/":
        yield "the leading / stands for the project's folder, wherever this file lies."
