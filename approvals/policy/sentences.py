"""Rules and settings in plain words."""

from datetime import timedelta

from approvals.policy import clauses
from approvals.policy.parse import parse
from approvals.policy.rules import ANY_TOOL, DEFAULT_EXPIRY, MANAGED, Rule, Settings, flow_of
from approvals.policy.verdicts import DEFAULT_MAX_SPEND, DEFAULT_MAX_STEPS
from approvals.words import Verdict
from audit.errors import Invalid

_OPENINGS = {Verdict.DENY: "Deny", Verdict.ASK: "Ask before", Verdict.ALLOW: "Allow"}
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def sentence(rule: Rule) -> str:
    """Everything that the rule does. Its `reason` is left out. Plain text, to be escaped."""
    parts = [_OPENINGS[rule.verdict], "any tool" if rule.tool == ANY_TOOL else rule.tool]
    if rule.when:
        parts.append(f"when {condition(rule.when)}")
    text = " ".join(parts)
    if past := _limit(rule) or _earlier_step(rule):
        text += f"{',' if rule.when else ''} {past}"
    if rule.verdict is Verdict.ASK:
        text += f": {approvers(rule)} must approve within {span(rule.expires or DEFAULT_EXPIRY)}"
    return f"{text}."


def condition(source: str) -> str:
    found = clauses.read(source)
    return " and ".join(each.words for each in found) if found else f"`{source}` holds"


def approvers(rule: Rule) -> str:
    count = "1 reviewer" if rule.quorum == 1 else f"{rule.quorum} reviewers"
    return f"{count} from {rule.reviewers}" if rule.reviewers else count


def span(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    unit, count = next((unit, seconds // size) for unit, size in _UNITS if seconds % size == 0)
    return f"{count:,} {unit}{'' if count == 1 else 's'}"


def _limit(rule: Rule) -> str:
    if rule.over is None or rule.within is None:
        return ""
    what = f"the total {clauses.name_of(rule.sum)}" if rule.sum else "the number of calls"
    whose = f" per {clauses.name_of(rule.per)}" if rule.per else ""
    window = span(rule.within) if isinstance(rule.within, timedelta) else "one run"
    return f"once {what}{whose} would go over {rule.over:,f} in {window}"


def _earlier_step(rule: Rule) -> str:
    if not rule.unless_after:
        return ""
    alike = f" with the same {clauses.name_of(rule.same)}" if rule.same else ""
    return f"unless {rule.unless_after} has returned earlier in the run{alike}"


def settings_sentences(settings: Settings) -> list[str]:
    """One for each setting that the layer makes."""
    said = []
    if settings.providers is not None:
        names = " and ".join(sorted(settings.providers))
        said.append(f"Data may go only to {names}." if names else "Data may go to no provider.")
    if settings.max_steps is not None:
        said.append(f"A run may take at most {settings.max_steps:,} steps.")
    if settings.max_spend is not None:
        said.append(f"A run may spend at most ${settings.max_spend:,f} on models.")
    return said


def layer_sentences(text: str, layer: str) -> list[str]:
    """A text that an earlier release accepted, and this one does not, is given as it is."""
    try:
        parsed = parse(text, layer)
    except Invalid:
        return [text]
    return [*map(sentence, parsed.rules), *settings_sentences(parsed.settings)]


DEFAULT_CEILINGS = f"{DEFAULT_MAX_STEPS:,} steps and ${DEFAULT_MAX_SPEND} for models"


def layer_title(layer: str) -> str:
    if flow := flow_of(layer):
        return f"Flow {flow}"
    return "Managed" if layer == MANAGED else "Organisation"
