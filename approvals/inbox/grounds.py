"""The grounds of a verdict, and what guards did, in a reviewer's words."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from approvals.inbox import sentences
from approvals.visibility import runs_for
from audit.access import Actor
from audit.events import Event
from audit.language import gettext_noop
from audit.pages.text import visible
from audit.values import Json

_SOURCES = {
    "dial": gettext_noop("The dial that an admin set for the flow"),
    "freeze": gettext_noop("A freeze that an admin set"),
    "definition": gettext_noop("The check of MCP tools' definitions"),
    "once": gettext_noop("The tool's own check for repeats"),
    "providers": gettext_noop("The policy's list of model providers"),
    "ceiling": gettext_noop("The policy's ceiling for one run"),
}
_DEEDS = {
    "pass": gettext_noop("Guard %(name)s had no objection."),
    "ask": gettext_noop("Guard %(name)s asked for a person."),
    "rewrite": gettext_noop("Guard %(name)s rewrote the arguments."),
    "redact": gettext_noop("Guard %(name)s redacted the result."),
    "deny": gettext_noop("Guard %(name)s objected."),
}


class Source(NamedTuple):
    words: str
    name: str = ""
    layer: str = ""  # Of the policy, if it is a rule in one.


def source(rule: str) -> Source:
    if rule in _SOURCES:
        return Source(_(_SOURCES[rule]))
    if rule.startswith("guard:"):
        return Source(_("Guard"), rule.removeprefix("guard:"))
    return Source(_("Rule"), rule, rule.rpartition(":")[0])


def reason_of(ground: Mapping[str, Json]) -> str:
    """What an admin or a guard's author wrote stays as written. Their rules' ids have a colon."""
    return str(ground["reason"] if ":" in ground["rule"] else sentences.local(ground["reason"]))


def deed(note: Mapping[str, Json], event: Event) -> SafeString:
    words = _(_DEEDS[note["did"]])
    if note["did"] == "rewrite" and "tool" not in event.entry:
        words = _("Guard %(name)s rewrote the data before it went to the model.")
    name = format_html("<code>{}</code>", visible(note["name"]))
    return mark_safe(escape(words) % {"name": name})


def probabilistic(event: Event) -> bool:
    """Whether a guard that asks a model had a say in it."""
    notes = (note for note in event.body.get("guards", ()) if note["did"] != "pass")
    return any(each.get("probabilistic") for each in (*event.body.get("why", ()), *notes))


def visible_runs(actor: Actor, events: Iterable[Event]) -> set[str]:
    """Of the earlier runs that these events' grounds name, those that the viewer may open."""
    named = {ground.get("earlier_run") for event in events for ground in event.body.get("why", ())}
    return set(runs_for(actor).filter(id__in=named - {None}).values_list("id", flat=True))
