"""Rules and settings in plain words."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext

from approvals.policy import clauses
from approvals.policy.parse import parse
from approvals.policy.rules import (
    ANY_TOOL,
    CHECKPOINTS,
    DEFAULT_EXPIRY,
    MANAGED,
    Rule,
    Settings,
    flow_of,
)
from approvals.policy.verdicts import DEFAULT_MAX_SPEND, DEFAULT_MAX_STEPS
from approvals.words import Kind, Verdict
from audit.errors import Invalid

OF_CHECKPOINTS = {
    Kind.PLAN: gettext_lazy("A plan"),
    Kind.RESULT: gettext_lazy("A result held for review"),
    Kind.QUESTION: gettext_lazy("A question to staff"),
    Kind.IN_DOUBT: gettext_lazy("A call in doubt"),
}
_OF_ONE_TOOL = {
    Verdict.DENY: gettext_lazy("Deny %(tool)s"),
    Verdict.ASK: gettext_lazy("Ask before %(tool)s"),
    Verdict.ALLOW: gettext_lazy("Allow %(tool)s"),
}
_OF_PATTERNS = {
    "command": gettext_lazy("%(tool)s for commands like `%(pattern)s`"),
    "path": gettext_lazy("%(tool)s for paths like `%(pattern)s`"),
    **dict.fromkeys(("domain", "name", "parameter"), gettext_lazy("%(tool)s with `%(pattern)s`")),
}
_OF_ANY_TOOL = {
    Verdict.DENY: gettext_lazy("Deny any tool"),
    Verdict.ASK: gettext_lazy("Ask before any tool"),
    Verdict.ALLOW: gettext_lazy("Allow any tool"),
}


def sentence(rule: Rule) -> str:
    """Everything that the rule does. Its `reason` is left out. Plain text, to be escaped."""
    return " ".join([f"{gist(rule)}.", *_handling(rule)])


def gist(rule: Rule) -> str:
    """Enough to recognise the rule by, without a full stop."""
    return _asking(rule) if rule.verdict is Verdict.ASK else _matching(rule)


def _asking(rule: Rule) -> str:
    kind, who = CHECKPOINTS.get(rule.tool), reviewers(rule.quorum, rule.reviewers)
    if kind is Kind.QUESTION:
        words = _("%(rule)s: %(who)s must answer within %(time)s")
    elif kind is Kind.IN_DOUBT and rule.reviewers:
        words = _("%(rule)s: %(who)s must say what happened")
    elif kind is Kind.IN_DOUBT:
        words = _("%(rule)s: 1 reviewer from the groups that approved it must say what happened")
    else:
        words = ngettext(
            "%(rule)s: %(who)s must approve within %(time)s",
            "%(rule)s: %(who)s must approve within %(time)s",
            rule.quorum,
        )
    return words % {
        "rule": _matching(rule),
        "who": who,
        "time": span(rule.expires or DEFAULT_EXPIRY),
    }


def _handling(rule: Rule) -> Iterator[str]:
    if rule.satisfied_by:
        yield _("Approving a plan that shows the exact call is enough.")
    if rule.authenticated_within:
        yield _("Whoever approves must have confirmed who they are in the last %(time)s.") % {
            "time": span(rule.authenticated_within)
        }
    if not rule.deputies:
        yield _("No deputy may stand in.")
    if rule.escalate:
        yield _("After %(time)s, %(group)s may decide too.") % {
            "time": span(rule.escalate),
            "group": rule.escalate_to,
        }
    if rule.remind:
        yield _("Reminders are %(time)s apart.") % {"time": span(rule.remind)}
    if rule.claim:
        yield _("A claim holds for %(time)s.") % {"time": span(rule.claim)}


def _matching(rule: Rule) -> str:
    text, past = _opening(rule), _limit(rule) or _earlier_step(rule)
    if rule.when:
        text = _("%(rule)s when %(condition)s") % {"rule": text, "condition": condition(rule.when)}
        return f"{text}, {past}" if past else text
    return (
        pgettext("a rule, then its clause", "%(rule)s %(past)s") % {"rule": text, "past": past}
        if past
        else text
    )


def _opening(rule: Rule) -> str:
    if rule.tool in CHECKPOINTS:
        return str(OF_CHECKPOINTS[CHECKPOINTS[rule.tool]])
    if rule.tool == ANY_TOOL:
        return str(_OF_ANY_TOOL[rule.verdict])
    pattern = rule.pattern
    name = pattern.tool + pattern.name[len(pattern.tool) :]  # `mcp__server` means all its tools.
    calls = _("any tool named like %(name)s") % {"name": name} if "*" in name else name
    if pattern.specifier:
        calls = _OF_PATTERNS[pattern.kind] % {"tool": calls, "pattern": pattern.specifier}
    return _OF_ONE_TOOL[rule.verdict] % {"tool": calls}


def condition(source: str) -> str:
    found = clauses.read(source)
    return (
        all_of(each.words for each in found)
        if found
        else _("`%(source)s` holds") % {"source": source}
    )


def all_of(parts: Iterable[str]) -> str:
    return f" {_('and')} ".join(parts)


def any_of(parts: Iterable[str]) -> str:
    return f" {_('or')} ".join(parts)


def reviewers(count: int, group: str | None) -> str:
    if group:
        words = ngettext(
            "%(count)s reviewer from %(group)s", "%(count)s reviewers from %(group)s", count
        )
    else:
        words = ngettext("%(count)s reviewer", "%(count)s reviewers", count)
    return words % {"count": count, "group": group}


def span(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    size = next(size for size in (86400, 3600, 60, 1) if seconds % size == 0)
    count = seconds // size
    words = {
        86400: ngettext("%(count)s day", "%(count)s days", count),
        3600: ngettext("%(count)s hour", "%(count)s hours", count),
        60: ngettext("%(count)s minute", "%(count)s minutes", count),
        1: ngettext("%(count)s second", "%(count)s seconds", count),
    }
    return words[size] % {"count": intcomma(count)}


def _limit(rule: Rule) -> str:
    if rule.over is None or rule.within is None:
        return ""
    what = (
        _("the total %(value)s") % {"value": clauses.name_of(rule.sum)}
        if rule.sum
        else _("the number of calls")
    )
    if rule.per:
        what = _("%(what)s per %(per)s") % {"what": what, "per": clauses.name_of(rule.per)}
    if isinstance(rule.within, timedelta):
        return _("once %(what)s would go over %(over)s in %(within)s") % {
            "what": what,
            "over": intcomma(rule.over),
            "within": span(rule.within),
        }
    return _("once %(what)s would go over %(over)s in one run") % {
        "what": what,
        "over": intcomma(rule.over),
    }


def _earlier_step(rule: Rule) -> str:
    tool = rule.unless_after
    if tool and rule.same:
        return _("unless %(tool)s has returned earlier in the run with the same %(same)s") % {
            "tool": tool,
            "same": clauses.name_of(rule.same),
        }
    return _("unless %(tool)s has returned earlier in the run") % {"tool": tool} if tool else ""


def settings_sentences(settings: Settings) -> list[str]:
    """One for each setting that the layer makes."""
    said = []
    if settings.providers is not None:
        names = all_of(sorted(settings.providers))
        said.append(
            _("Data may go only to %(names)s.") % {"names": names}
            if names
            else _("Data may go to no provider.")
        )
    if settings.max_steps is not None:
        said.append(
            _("A run may take at most %(max_steps)s steps.")
            % {"max_steps": intcomma(settings.max_steps)}
        )
    if settings.max_spend is not None:
        said.append(
            _("A run may spend at most $%(max_spend)s on models.")
            % {"max_spend": intcomma(settings.max_spend)}
        )
    return said


def layer_sentences(text: str, layer: str) -> list[str]:
    """A text that an earlier release accepted, and this one does not, is given as it is."""
    try:
        parsed = parse(text, layer)
    except Invalid:
        return [text]
    return [*map(sentence, parsed.rules), *settings_sentences(parsed.settings)]


def default_ceilings() -> str:
    return _("%(default_max_steps)s steps and $%(default_max_spend)s for models") % {
        "default_max_steps": intcomma(DEFAULT_MAX_STEPS),
        "default_max_spend": DEFAULT_MAX_SPEND,
    }


def layer_title(layer: str) -> str:
    if flow := flow_of(layer):
        return _("Flow %(flow)s") % {"flow": flow}
    return _("Managed") if layer == MANAGED else _("Organisation")
