"""Opening and changing incidents. An incident is its stream, `incident/ID` (docs/incidents.md).

`submission` names one filled-in form. A change that repeats it does nothing.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _

from audit import language, log
from audit.access import Actor, Role
from audit.erasure import holds
from audit.errors import Invalid, NotFound, Stale, TooLarge
from audit.events import SYSTEM, Event, event, timestamp
from audit.incidents.standing import (
    AUTHORITY,
    PREFIX,
    RECIPIENTS,
    STANDING_TYPES,
    Severity,
    Standing,
    open_entries,
)
from audit.models import Entry, Hold
from audit.reasons import checked_text

STAFF = (Role.COMPLIANCE, Role.ADMIN)
OPENING = "incidents"  # Only ever locked.
MAX_TITLE = 200
MAX_TEXT = 10_000
MAX_EVIDENCE = 100
MAX_NOTES = 500
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Incident:
    events: list[Event]

    @property
    def standing(self) -> Standing:
        return Standing.of(self.all(*STANDING_TYPES)[-1].entry)

    @property
    def evidence(self) -> list[tuple[str, int | None]]:
        """Streams, each with the event that is meant, or None for all of its events."""
        added = self.all("incident.evidence_added")
        return [(each.entry["evidence"], each.entry.get("evidence_seq")) for each in added]

    def all(self, *types: str) -> list[Event]:
        return [each for each in self.events if each.type in types]

    def has(self, submission: str) -> bool:
        return any(each.entry.get("submission") == submission for each in self.events)

    def held(self) -> dict[str, str]:
        """The streams that this incident's holds cover now, each with its hold's id."""
        rows = Hold.objects.filter(source=self.standing.stream, released=False)
        return dict(rows.values_list("target", "hold"))


def get(incident_id: str) -> Incident:
    events = log.read(PREFIX + incident_id) if incident_id.isalnum() else []
    if not events:
        raise NotFound(_("There is no such incident."))
    return Incident(events)


def open_incident(
    by: Actor | None,
    title: str,
    severity: str,
    aware_at: datetime,
    stream: str | None = None,
    seq: int | None = None,
    description: str = "",
    once_key: str = "",
    submission: str = "",
) -> str:
    """Returns its id. None is the system. `once_key` keeps one open incident for each cause."""
    if by:
        by.require(*STAFF)
    body = {
        "title": checked_text(title, _("a title"), MAX_TITLE),
        "description": description.strip()
        and checked_text(description, _("a description"), MAX_TEXT),
    }
    standing = Standing(submission[:16] or secrets.token_hex(8), _severity(severity), aware_at)
    _check_past(aware_at, _("The time of awareness"))
    cause = sha256(once_key.encode()).hexdigest()[:16] if once_key else None
    with transaction.atomic():
        log.lock(OPENING)
        if earlier := cause and _open_for(cause):
            return earlier
        if log.head_of(standing.stream).seq:
            return standing.id
        _write(by, standing, "incident.opened", body, cause=cause)
        _hold(by, standing, standing.stream)
        # What the system reports may be the very loss of that event.
        if stream and (by or _exists(stream, seq)):
            _add_evidence(by, get(standing.id), stream, seq)
    return standing.id


def add_evidence(by: Actor, incident_id: str, stream: str, seq: int | None = None) -> None:
    by.require(*STAFF)
    with _changing(incident_id) as incident:
        _require_open(incident)
        _add_evidence(by, incident, stream, seq)


def add_note(by: Actor, incident_id: str, text: str, submission: str = "") -> None:
    by.require(*STAFF)
    body = {"text": checked_text(text, _("a note"), MAX_TEXT)}
    with _changing(incident_id) as incident:
        if incident.has(submission):
            return
        if incident.events[0].erased:  # No later erasure could find what was added now.
            raise Stale(_("This incident's texts have been erased. Open a new one."))
        if len(incident.all("incident.noted")) >= MAX_NOTES:
            raise TooLarge(_("An incident may have at most %(most)s notes.") % {"most": MAX_NOTES})
        _write(by, incident.standing, "incident.noted", body, submission)


def reassess(
    by: Actor,
    incident_id: str,
    severity: str,
    aware_at: datetime,
    reason: str,
    submission: str = "",
) -> None:
    by.require(Role.COMPLIANCE)
    body = {"reason": checked_text(reason, _("a reason"), MAX_TEXT)}
    _check_past(aware_at, _("The time of awareness"))
    with _changing(incident_id) as incident:
        if incident.has(submission):
            return
        before = _require_open(incident)
        if aware_at == _minute(before.aware_at):  # A form shows no seconds.
            aware_at = before.aware_at
        after = replace(before, severity=_severity(severity), aware_at=aware_at)
        if after == before:
            raise Invalid(_("Neither the severity nor the time of awareness has changed."))
        if after.reported_at and after.reported_at < _minute(aware_at):
            raise Invalid(_("The time of awareness cannot be later than the report."))
        _write(by, after, "incident.reassessed", body, submission)


def record_report(
    by: Actor, incident_id: str, told: str, name: str, told_at: datetime, submission: str = ""
) -> None:
    """Records that someone was told. Only a report to the authority meets the deadline."""
    by.require(Role.COMPLIANCE)
    if told not in RECIPIENTS:
        raise Invalid(
            _("The recipient must be one of: %(recipients)s.")
            % {"recipients": ", ".join(RECIPIENTS)}
        )
    body = {"name": checked_text(name, _("the recipient's name"), MAX_TITLE)}
    _check_past(told_at, _("The time of the report"))
    with _changing(incident_id) as incident:
        if incident.has(submission):
            return
        standing = _require_open(incident)
        if told_at < _minute(standing.aware_at):
            raise Invalid(_("A report cannot be earlier than the time of awareness."))
        if told == AUTHORITY:
            standing = replace(standing, reported_at=min(told_at, standing.reported_at or told_at))
        fields = {"told": told, "told_at": timestamp(told_at)}
        _write(by, standing, "incident.reported", body, submission, **fields)


def close(by: Actor, incident_id: str, outcome: str, submission: str = "") -> None:
    """The holds stay in force."""
    by.require(Role.COMPLIANCE)
    body = {"outcome": checked_text(outcome, _("the outcome"), MAX_TEXT)}
    with _changing(incident_id) as incident:
        if incident.has(submission):
            return
        standing = _require_open(incident)
        told = {each.entry["told"] for each in incident.all("incident.reported")}
        if standing.deadline and told.isdisjoint({AUTHORITY, "provider"}):
            raise Stale(
                _(
                    "Closing would hide a running deadline. First record the report to the "
                    "authority or the provider, or change the severity to not serious."
                )
            )
        _write(by, replace(standing, closed=True), "incident.closed", body, submission)


def release_holds(by: Actor, incident_id: str, reason: str, submission: str = "") -> None:
    by.require(Role.COMPLIANCE)
    with _changing(incident_id) as incident:
        if incident.has(submission):
            return
        if not incident.standing.closed:
            raise Stale(_("The incident is open. Close it before releasing its holds."))
        if not (ids := sorted(incident.held().values())):
            raise Stale(_("This incident's holds have been released already."))
        for hold_id in ids:  # All of them first: a release's own lock must be taken last.
            log.lock(holds.stream_of(hold_id))
        for hold_id in ids:
            holds.release(by, hold_id, reason)
        _write(by, incident.standing, "incident.released", {"reason": reason.strip()}, submission)


def reopen(by: Actor, incident_id: str, reason: str, submission: str = "") -> None:
    """Puts whatever is left of the evidence under a hold again."""
    by.require(Role.COMPLIANCE)
    body = {"reason": checked_text(reason, _("a reason"), MAX_TEXT)}
    with _changing(incident_id) as incident:
        if incident.has(submission):
            return
        if not incident.standing.closed:
            raise Stale(_("The incident is open already."))
        standing = replace(incident.standing, closed=False)
        _write(by, standing, "incident.reopened", body, submission)
        streams = {standing.stream, *(stream for stream, _seq in incident.evidence)}
        for stream in sorted(streams - incident.held().keys()):
            _hold(by, standing, stream)


@contextmanager
def _changing(incident_id: str) -> Iterator[Incident]:
    stream = get(incident_id).standing.stream
    with transaction.atomic():
        log.lock(stream)
        yield get(incident_id)


def _write(
    by: Actor | None,
    standing: Standing,
    type: str,
    body: dict[str, Any],
    submission: str = "",
    **fields: Any,
) -> None:
    fields |= standing.fields() if type in STANDING_TYPES else {}
    written = event(type, body, by.id if by else SYSTEM, submission=submission or None, **fields)
    log.record(standing.stream, written)


def _add_evidence(by: Actor | None, incident: Incident, stream: str, seq: int | None) -> None:
    if not _exists(stream, seq):
        raise Invalid(_("The log has no such run or event."))
    if (stream, seq) not in incident.evidence:
        if len(incident.evidence) >= MAX_EVIDENCE:
            raise TooLarge(
                _("An incident may name at most %(most)s runs or events.") % {"most": MAX_EVIDENCE}
            )
        fields: dict[str, Any] = {"evidence": stream, "evidence_seq": seq}
        _write(by, incident.standing, "incident.evidence_added", {}, **fields)
    if stream not in incident.held():
        _hold(by, incident.standing, stream)


def _hold(by: Actor | None, standing: Standing, stream: str) -> None:
    holds.place(by, [stream], holds.FOR_INCIDENT % {"id": standing.id}, standing.stream)


def _exists(stream: str, seq: int | None) -> bool:
    entries = Entry.objects.filter(stream=stream, seq=1 if seq is None else seq)
    return stream.isprintable() and entries.exists()


def _open_for(cause: str) -> str | None:
    opened = Entry.objects.filter(type="incident.opened", line__contains=f'"cause":"{cause}"')
    found = open_entries().filter(stream__in=opened.values("stream")).first()
    return found.stream.removeprefix(PREFIX) if found else None


def _require_open(incident: Incident) -> Standing:
    if incident.standing.closed:
        raise Stale(_("The incident is closed. Reopen it first."))
    return incident.standing


def _severity(word: str) -> Severity:
    if word not in [*Severity]:
        raise Invalid(
            _("The severity must be one of: %(severity)s.") % {"severity": ", ".join(Severity)}
        )
    return Severity(word)


def _check_past(time: datetime, what: str) -> None:
    now = datetime.now(UTC)
    if time.utcoffset() is None:
        raise Invalid(_("%(what)s needs a time zone.") % {"what": what})
    if time > now:
        raise Invalid(
            _("%(what)s is in the future: it is now %(now)s.")
            % {"what": what, "now": language.written(now, "H:i e")}
        )
    if time < EARLIEST:
        raise Invalid(
            _("%(what)s is before %(year)s. Check the year.")
            % {"what": what, "year": EARLIEST.year}
        )


def _minute(time: datetime) -> datetime:
    return time.replace(second=0, microsecond=0)
