"""The scheduled check, the sealer's watch, and the alarm that either of them raises."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.utils.translation import gettext_noop

from audit import keys, log, sealer
from audit.errors import Refused
from audit.events import event
from audit.incidents.records import open_incident
from audit.incidents.standing import Severity
from audit.key_files import KeyUnusable
from audit.models import Entry, Unsealed, Watch
from audit.witness.check import fault_in

STREAM = "checks"
SEALER, NEW, ROUND = "sealer", "new", "round"
ALARMS = (SEALER, ROUND)
BATCH = 1024
BETWEEN_ROUNDS = timedelta(hours=1)
AFTER_FAULT = timedelta(minutes=1)
TITLE = gettext_noop("The log failed its integrity check")


class Checked(NamedTuple):
    size: int
    faults: list[str]  # The first of each stretch that has any.


def alarm() -> str:
    """What the banner says, or nothing."""
    faults = Watch.objects.filter(name__in=ALARMS).exclude(fault="").order_by("name")
    return faults.values_list("fault", flat=True).first() or ""


def unsealed_since() -> datetime | None:
    oldest = Entry.objects.filter(id__in=Unsealed.objects.order_by("pk")[:1])
    return oldest.values_list("time", flat=True).first()


def seal() -> None:
    """Seals, and turns a refusal into an alarm that the next seal ends."""
    try:
        sealer.seal()
    except (sealer.Inconsistent, KeyUnusable) as refusal:
        _raise_alarm(SEALER, str(refusal))
        raise
    except OSError as error:
        _raise_alarm(SEALER, f"The seal cannot be kept: {error.strerror}.")
        raise
    _end_alarm(SEALER)


def check_some() -> None:
    """One stretch of new entries, and one of the round through all of them.

    A round ends at the size that it began with, so that it ends however fast the log grows.
    """
    now = datetime.now(UTC)
    size, fault = _sealed_size()
    _found(fault)
    if size is None:
        return
    round = _row(ROUND)
    if round.position < round.until:
        _continue_round(round.position, min(round.until, size))
    elif round.due is None or round.due <= now:
        _update(ROUND, position=0, until=size, faultless=not fault)
        _continue_round(0, size)
    # The first round covers what was there before it.
    start = _row(NEW).position or _row(ROUND).until
    if start < size:
        stop = _stop(start, size)
        _found(fault_in(start, stop, size))
        _update(NEW, position=stop, at=now)


def check_all() -> Checked:
    """A whole round at once, which counts as the scheduled one."""
    faults = []
    try:
        seal()
    except (sealer.Inconsistent, KeyUnusable) as refusal:
        faults.append(str(refusal))
    size, fault = _sealed_size()
    size = size or 0
    found = [fault_in(start, _stop(start, size), size) for start in range(0, size, BATCH)]
    faults = list(dict.fromkeys(filter(None, [*found, fault, *faults])))
    _row(ROUND)
    _update(ROUND, faultless=True)
    _found(faults[0] if faults else "")
    _end_round(size)
    return Checked(size, faults)


def require_intact() -> int:
    """For a command. Returns the number of entries."""
    size, faults = check_all()
    if faults:
        raise Refused("\n".join([f"{TITLE}.", *faults]))
    return size


def _sealed_size() -> tuple[int | None, str]:
    """The size of the last seal, if that can be read, and what is wrong with it."""
    try:
        _, last = keys.checked()
    except KeyUnusable as refusal:
        return None, str(refusal)
    try:
        sealer.sealed_tree(last, sealer.query(sealer.TREE_SIZE)[0][0])
    except sealer.Inconsistent as refusal:
        return last.size, refusal.sentence
    return last.size, ""


def _continue_round(start: int, until: int) -> None:
    stop = _stop(start, until)
    if start < stop:
        _found(fault_in(start, stop, until))
    if stop < until:
        _update(ROUND, position=stop)
    else:
        _end_round(until)


def _end_round(size: int) -> None:
    now, faultless = datetime.now(UTC), _row(ROUND).faultless
    due = now + (BETWEEN_ROUNDS if faultless else AFTER_FAULT)
    _update(ROUND, position=size, until=size, at=now, due=due)
    if faultless:
        _end_alarm(ROUND)


def _stop(start: int, size: int) -> int:
    return min((start // BATCH + 1) * BATCH, size)


def _found(fault: str) -> None:
    """The alarm names a round's first fault, and only a round without any ends it."""
    if fault:
        row = _row(ROUND)
        if row.faultless:
            _update(ROUND, faultless=False, due=datetime.now(UTC) + AFTER_FAULT)
        _raise_alarm(ROUND, fault if row.faultless else row.fault or fault)


def _raise_alarm(name: str, fault: str) -> None:
    """The banner comes first and alone, as a damaged log may refuse what follows."""
    row = _row(name)
    if row.fault != fault:
        _update(name, fault=fault)
    if not row.reported:
        with transaction.atomic():
            if Watch.objects.filter(name=name, reported=False).update(reported=True):
                log.record(STREAM, event("check.failed", {"by": name, "fault": fault}))
                # Whether it is serious under Article 73 is for a person to assess.
                severity, now = Severity.NOT_SERIOUS, datetime.now(UTC)
                open_incident(None, TITLE, severity, now, description=fault, once_key="proof")


def _end_alarm(name: str) -> None:
    raised = Watch.objects.filter(name=name).exclude(fault="")
    if raised.exists():
        with transaction.atomic():
            if raised.update(fault="", reported=False):
                log.record(STREAM, event("check.recovered", {"by": name}))


def _row(name: str) -> Watch:
    return Watch.objects.get_or_create(name=name)[0]


def _update(name: str, **fields: object) -> None:
    Watch.objects.filter(name=name).update(**fields)
