"""What staff say about the system: its record, and attestations. Both are folded from the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound, Stale
from audit.events import Event, event

STREAM = "record"
MAX_ATTESTATIONS = 500  # That stand at one time.
FIELDS = {
    "name": gettext_noop("Name"),
    "purpose": gettext_noop("Purpose"),
    "risk_class": gettext_noop("Risk class"),
    "role": gettext_noop("Our role"),
    "owner": gettext_noop("Owner"),
    "models": gettext_noop("Models used"),
}
CHOICES = {
    "risk_class": {
        "annex_3": gettext_noop("High-risk under Annex III"),
        "annex_1": gettext_noop("High-risk under Annex I"),
        "not_high": gettext_noop("Not high-risk"),
    },
    "role": {
        "provider": gettext_noop("Provider"),
        "deployer": gettext_noop("Deployer"),
        "both": gettext_noop("Provider and deployer"),
    },
}


class Clash(Stale):
    """Someone else has changed the same fields to something else."""

    def __init__(self, fields: list[str]) -> None:
        super().__init__(
            _("Someone else has changed: %(fields)s.")
            % {"fields": ", ".join(_(FIELDS[name]) for name in fields)}
        )
        self.fields = fields


@dataclass
class Record:
    values: dict[str, str] = field(default_factory=lambda: dict.fromkeys(FIELDS, ""))
    changed: Event | None = None
    attestations: dict[int, Event] = field(default_factory=dict)  # By sequence number.
    withdrawals: dict[int, Event] = field(default_factory=dict)  # By the attestation's.

    @property
    def version(self) -> int:
        return int(self.changed.entry["seq"]) if self.changed else 0

    @property
    def standing(self) -> list[Event]:
        return [each for seq, each in self.attestations.items() if seq not in self.withdrawals]

    def in_words(self, name: str) -> str:
        value = self.values[name]
        return _(CHOICES[name][value]) if value in CHOICES.get(name, ()) else value


def read(version: int = 2**31 - 1) -> Record:
    record = Record()
    for each in log.read(STREAM, last=version):
        if each.type == "record.changed":
            record.values |= each.body
            record.changed = each
        elif each.type == "attestation.added":
            record.attestations[each.entry["seq"]] = each
        elif each.type == "attestation.withdrawn":
            record.withdrawals[each.entry["attestation"]] = each
    return record


def edits(values: Mapping[str, str], version: int) -> dict[str, str]:
    """What the person changed in the version that they were shown."""
    shown = read(version).values
    return {name: values[name] for name in FIELDS if values[name] != shown[name]}


def change(by: Actor, values: Mapping[str, str], version: int) -> None:
    """Stores only what was edited, so that people who edit different fields undo nothing."""
    by.require(Role.COMPLIANCE)
    with transaction.atomic():
        log.lock(STREAM)
        shown, now = read(version).values, read().values
        new = {name: text for name, text in edits(values, version).items() if text != now[name]}
        if clashes := [name for name in new if now[name] != shown[name]]:
            raise Clash(clashes)
        if new:
            log.record(STREAM, event("record.changed", new, by.id))


def attest(by: Actor, paragraph: str, statement: str, day: date, reference: str = "") -> None:
    by.require(Role.COMPLIANCE)
    body = {"paragraph": paragraph, "statement": statement, "date": day, "reference": reference}
    added = event("attestation.added", body, by.id)
    with transaction.atomic():
        log.lock(STREAM)
        standing = read().standing
        if any(each.body == added.body for each in standing):
            return  # The form was sent twice.
        if len(standing) >= MAX_ATTESTATIONS:
            raise Invalid(
                _("At most %(most)s attestations can stand. Withdraw some.")
                % {"most": MAX_ATTESTATIONS}
            )
        log.record(STREAM, added)


def withdraw(by: Actor, seq: int, reason: str) -> None:
    by.require(Role.COMPLIANCE)
    with transaction.atomic():
        log.lock(STREAM)
        record = read()
        if seq not in record.attestations:
            raise NotFound(_("There is no such attestation."))
        if seq in record.withdrawals:
            raise Stale(_("This attestation has been withdrawn already."))
        body = {"reason": reason}
        log.record(STREAM, event("attestation.withdrawn", body, by.id, attestation=seq))
