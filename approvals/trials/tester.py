"""What would happen to one call, and why. It runs no tool, preview or guard, and stores nothing."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

import orjson
from django.utils.formats import get_format
from django.utils.translation import gettext as _

from approvals import catalog
from approvals.catalog import ToolSpec
from approvals.control import EVERYTHING, Control
from approvals.gate.tallies import RunPast
from approvals.inbox import numbers
from approvals.policy import rules
from approvals.policy.outside import effect_of
from approvals.policy.rules import Rule
from approvals.policy.sentences import sentence
from approvals.policy.verdicts import NO_PAST, Ground, Past, Proposal, Ruling
from approvals.trials import reach
from approvals.trials.outside import CONTEXT, OutsideTool
from approvals.trials.report import needed, reviewers
from approvals.trials.shapes import Shape
from approvals.words import Effect, Verdict
from audit.errors import Invalid
from audit.language import gettext_noop
from audit.values import Json, plain

MAX_REPEATS = 1_000_000
_LIKE_A_NUMBER = re.compile(r"[-+\u2212$€£(]*[0-9.][0-9.,_'\s]*[$€£%)]*")
_OUT_OF_REACH = Ground(Verdict.DENY, "reach", gettext_noop("The flow does not list this tool."))


class Supposed(NamedTuple):
    """A call, and what is supposed to have come before it."""

    way: reach.Way
    tool: ToolSpec | OutsideTool
    arguments: Mapping[str, Json]
    facts: dict[str, Json]
    after: Collection[str] = ()  # Tools that have returned, with the same arguments.
    earlier_calls: int = 0  # Just like this one, counted against limits.
    origins: dict[str, list[str]] | None = None
    context: dict[str, str] | None = None


class Because(NamedTuple):
    ground: Ground
    sentence: str  # Empty unless the ground is a rule.


class Trial(NamedTuple):
    ruling: Ruling
    deciding: list[Because]
    overridden: list[Because]
    unmatched: dict[str, str]  # The other rules for this tool, by id.
    notes: list[str]

    @property
    def reviewers(self) -> str:
        return reviewers(needed(self.ruling))


class _SupposedPast(Past):
    def __init__(self, supposed: Supposed, real: Past) -> None:
        self.supposed, self.real = supposed, real

    def total(self, rule: Rule, call: Proposal, share: Decimal) -> Decimal:
        return self.real.total(rule, call, share) + share * self.supposed.earlier_calls

    def has_returned(self, tool: str, same: dict[str, Json]) -> bool:
        return tool.casefold() in map(str.casefold, self.supposed.after)


def trial(state: Control, supposed: Supposed, now: datetime | None = None) -> Trial:
    """With `now`, freezes and the totals in the database count too. Raises `Invalid`."""
    way, tool = supposed.way, supposed.tool
    values = tool.final_arguments(supposed.arguments).values
    call = Proposal(tool.name, tool.effect, way, values, supposed.facts, supposed.origins)
    if isinstance(tool, OutsideTool):
        context = CONTEXT | (supposed.context or {})
        call = call._replace(effect=effect_of(tool.name, values), context=context)
    real = RunPast("", {}, now) if now else None
    grounds = state.policy.grounds(call, _SupposedPast(supposed, real or NO_PAST))
    grounds += state.steered(call, now)
    grounds += real.repeats(call, tool.once) if real else []
    if not isinstance(tool, OutsideTool) and tool.name not in reach.ways()[way]:
        grounds.insert(0, _OUT_OF_REACH)
    ruling = Ruling.of(grounds)
    said = {rule.id: sentence(rule) for rule in state.policy.rules_for(tool.name, way)}
    reasons = [Because(ground, said.pop(ground.rule, "")) for ground in dict.fromkeys(grounds)]
    deciding = [each for each in reasons if each.ground.verdict is ruling.verdict]
    overridden = [each for each in reasons if each.ground.verdict is not ruling.verdict]
    notes = [] if ruling.verdict is Verdict.DENY else _notes(state, call)
    return Trial(ruling, deciding, overridden, said, notes)


def _notes(state: Control, call: Proposal) -> list[str]:
    notes = []
    if scope := state.halt_on(call.flows):
        notes.append(
            _("Everything is halted, so the call would wait until that is lifted.")
            if scope == EVERYTHING
            else _("The flow %(scope)s is halted, so the call would wait until that is lifted.")
            % {"scope": scope}
        )
    if call.effect is not Effect.READ:
        if state.demands_plan(call.flows):
            notes.append(_("The dial is at plan first: without an approved plan, this is denied."))
        elif any(catalog.flows[flow].plan_first for flow in catalog.flows.keys() & call.flows):
            notes.append(_("The flow plans first: without an approved plan, this is denied."))
    return notes


def with_point(number: str) -> str:
    """As a policy writes it, if it has the decimal comma of the reader's language."""
    if "," in number and get_format("DECIMAL_SEPARATOR") == ",":
        return f"{numbers.read(number):f}"
    return number


def typed(text: str, shape: Shape) -> Json:
    """What a person means by a value. Where the tool's validation can tell, it stays text."""
    word = text.strip().lower()
    if word == "null" and (shape.nullable or not shape.kind):
        return None
    if shape.kind in ("string", "boolean"):
        return text
    if re.fullmatch(r"[-+]?[0-9][0-9.,]*", word):
        text = with_point(word)
        try:
            rules.unambiguous(text.lstrip("-+"))
        except ValueError as error:
            raise Invalid(f"{error}.") from None
    if shape.numeric:
        return text.strip()
    try:
        return plain(orjson.loads(word if word in ("true", "false") else text))
    except orjson.JSONDecodeError as error:
        if shape.kind:
            raise Invalid(_("This is not JSON: %(error)s") % {"error": error}) from None
    if word in ("yes", "no", "on", "off") or _LIKE_A_NUMBER.fullmatch(word):
        raise Invalid(
            _('`%(text)s` can be read in two ways. Write true, false, 2000 or "%(text)s".')
            % {"text": text}
        )
    return text
