"""An incident in words, for its page and its dossier alike."""

from datetime import datetime
from typing import NamedTuple

from django.utils import dateformat, timezone

from audit.events import Event
from audit.incidents.records import Incident
from audit.incidents.standing import RECIPIENTS, Standing
from audit.pages.names import names_of
from audit.templatetags.ui import duration, event_words

ERASED = "(Erased.)"
TEXTS = ("text", "reason", "outcome", "name")


class Told(NamedTuple):
    seq: int
    time: datetime
    who: str
    what: str
    facts: str  # From the entry.
    text: str  # From the body.


def when(time: datetime) -> str:
    return dateformat.format(timezone.localtime(time), "j M Y, H:i e")


def title_of(opened: Event) -> str:
    return str(opened.body.get("title", "Incident whose title was erased"))


def place_words(stream: str, seq: int | None) -> str:
    named = f"run {stream.removeprefix('run/')}" if stream.startswith("run/") else stream
    return f"Event {seq} of {named}" if seq else named[0].upper() + named[1:]


def deadline_words(standing: Standing) -> str:
    if not standing.deadline:
        return "No deadline, as it is not serious"
    if standing.reported_at:
        late = duration(standing.reported_at - standing.deadline)
        return "Reported in time" if standing.in_time else f"Reported {late} late"
    if standing.closed:
        return "Closed with no report to the authority"
    if standing.overdue_by:
        return f"Overdue by {duration(standing.overdue_by)}"
    return f"{duration(standing.left)} left at most"


def tone_of(standing: Standing) -> str:
    if standing.overdue_by or standing.in_time is False:
        return "bad"
    if standing.left is not None:
        return "warn" if standing.pressing else "info"
    return "good" if standing.in_time else "plain"


def facts(incident: Incident) -> list[tuple[str, str]]:
    standing = incident.standing
    rows = [
        ("Status", "Closed" if standing.closed else "Open"),
        ("Severity", standing.severity_words),
        ("Aware since", when(standing.aware_at)),
    ]
    if standing.deadline:
        rows.append(("Deadline", f"{when(standing.deadline)} ({standing.days} days)"))
    if standing.reported_at:
        rows.append(("Authority told", when(standing.reported_at)))
    return [*rows, ("Id", standing.id)]


def history(incident: Incident) -> list[Told]:
    names = names_of(each.entry["actor"] for each in incident.events)
    return [
        Told(
            each.entry["seq"],
            each.time,
            names[each.entry["actor"]],
            event_words(each.type),
            _facts_of(each),
            ERASED if each.erased else "".join(each.body.get(name, "") for name in TEXTS),
        )
        for each in incident.events
    ]


def _facts_of(event: Event) -> str:
    entry = event.entry
    if event.type in ("incident.opened", "incident.reassessed"):
        standing = Standing.of(entry)
        return f"{standing.severity_words}. Aware since {when(standing.aware_at)}."
    if event.type == "incident.reported":
        return f"{RECIPIENTS[entry['told']]}: {when(datetime.fromisoformat(entry['told_at']))}."
    if event.type == "incident.evidence_added":
        return place_words(entry["evidence"], entry.get("evidence_seq"))
    return ""
