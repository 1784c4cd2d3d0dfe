"""An incident in words, for its page and its dossier alike."""

from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit import language
from audit.events import SYSTEM, Event
from audit.incidents.records import Incident
from audit.incidents.standing import RECIPIENTS, Standing
from audit.pages.names import names_of
from audit.templatetags.ui import badge_words, duration, event_words

ERASED = gettext_noop("(Erased.)")
TEXTS = ("text", "reason", "outcome", "name")


class Told(NamedTuple):
    seq: int
    time: datetime
    who: str
    what: str
    facts: str  # From the entry.
    text: str  # From the body.


def when(time: datetime) -> str:
    return language.written(time, "j M Y, H:i e")


def title_of(opened: Event) -> str:
    title = str(opened.body.get("title", _("Incident whose title was erased")))
    return _(title) if opened.entry["actor"] == SYSTEM else title


def place_words(stream: str, seq: int | None) -> str:
    if (run := stream.removeprefix("run/")) != stream:
        return (
            _("Event %(seq)s of run %(run)s") % {"seq": seq, "run": run}
            if seq
            else _("Run %(run)s") % {"run": run}
        )
    return (
        _("Event %(seq)s of %(stream)s") % {"seq": seq, "stream": stream}
        if seq
        else stream[0].upper() + stream[1:]
    )


def deadline_words(standing: Standing) -> str:
    if not standing.deadline:
        return _("No deadline, as it is not serious")
    if standing.reported_at:
        late = duration(standing.reported_at - standing.deadline)
        return (
            _("Reported in time")
            if standing.in_time
            else _("Reported %(late)s late") % {"late": late}
        )
    if standing.closed:
        return _("Closed with no report to the authority")
    if standing.overdue_by:
        return _("Overdue by %(overdue_by)s") % {"overdue_by": duration(standing.overdue_by)}
    return _("%(duration)s left at most") % {"duration": duration(standing.left)}


def tone_of(standing: Standing) -> str:
    if standing.overdue_by or standing.in_time is False:
        return "bad"
    if standing.left is not None:
        return "warn" if standing.pressing else "info"
    return "good" if standing.in_time else "plain"


def facts(incident: Incident) -> list[tuple[str, str]]:
    standing = incident.standing
    rows = [
        (_("Status"), badge_words("closed" if standing.closed else "open")),
        (_("Severity"), standing.severity_words),
        (_("Aware since"), when(standing.aware_at)),
    ]
    if standing.deadline:
        limit = {"time": when(standing.deadline), "days": standing.days}
        rows.append((_("Deadline"), _("%(time)s (%(days)s days)") % limit))
    if standing.reported_at:
        rows.append((_("Authority told"), when(standing.reported_at)))
    return [*rows, (_("Id"), standing.id)]


def history(incident: Incident) -> list[Told]:
    names = names_of(each.entry["actor"] for each in incident.events)
    return [
        Told(
            each.entry["seq"],
            each.time,
            names[each.entry["actor"]],
            event_words(each.type),
            _facts_of(each),
            _(ERASED) if each.erased else "".join(each.body.get(name, "") for name in TEXTS),
        )
        for each in incident.events
    ]


def _facts_of(event: Event) -> str:
    entry = event.entry
    if event.type in ("incident.opened", "incident.reassessed"):
        standing = Standing.of(entry)
        return _("%(severity)s. Aware since %(time)s.") % {
            "severity": standing.severity_words,
            "time": when(standing.aware_at),
        }
    if event.type == "incident.reported":
        return f"{_(RECIPIENTS[entry['told']])}: {when(datetime.fromisoformat(entry['told_at']))}."
    if event.type == "incident.evidence_added":
        return place_words(entry["evidence"], entry.get("evidence_seq"))
    return ""
