"""Producing an explanation. The log keeps the choices and no copy, so erasure reaches it."""

from collections.abc import Iterable

from django.db import transaction
from django.utils.timezone import get_current_timezone_name
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from audit import log
from audit.access import Actor, Role
from audit.errors import Invalid, NotFound, Stale
from audit.events import event
from audit.explanations.account import account
from audit.explanations.scope import Scope, scope_of, started
from audit.incidents.story import when
from audit.language import number, speaking
from audit.models import Entry, EntryQuerySet
from audit.values import Json

MAX_CONTACT = 1000


def stream_of(run_id: str) -> str:
    """Not the run's own, which reviewers read and a worker may be appending to."""
    return f"explanations/{run_id}"


def produce(
    by: Actor,
    run_id: str,
    subject: str,
    through: int,
    released: Iterable[str],
    contact: str,
    submission: str = "",
    language: str = "",
) -> int:
    """Returns its number. It covers the run's events up to `through`."""
    by.require(Role.COMPLIANCE)
    run, keys = started(run_id), sorted({*released})
    if not contact.strip() or len(contact) > MAX_CONTACT:
        raise Invalid(
            _("Say whom to contact, in at most %(most)s characters.")
            % {"most": number(MAX_CONTACT)}
        )
    if not 0 < through <= log.head_of(run.stream).seq:
        raise Invalid(_("The run has no such event."))
    scope = scope_of(run_id, subject, through)
    if not account(run_id, scope).keys() >= {*keys}:
        raise Stale(
            _("A ticked text has been erased, or is not this person's. Check the rest again.")
        )
    body: Json = {"scope": scope._asdict(), "released": keys, "contact": contact.strip()}
    body |= {"language": language or get_language(), "time_zone": get_current_timezone_name()}
    fields = {"run": run_id, "submission": submission or None}
    explained = event("run.explained", body, by.id, root=run.root, flow=run.flow, **fields)
    with transaction.atomic():
        log.lock(stream_of(run_id))
        repeated = produced(run_id).filter(line__contains=f'"submission":"{submission}"').first()
        return repeated.seq if repeated else log.record(stream_of(run_id), explained).seq


def produced(run_id: str) -> EntryQuerySet:
    return Entry.objects.filter(stream=stream_of(run_id)).order_by("-seq")


def content(run_id: str, seq: int) -> dict[str, Json]:
    entry = produced(run_id).with_bodies().filter(seq=seq).first()
    if entry is None:
        raise NotFound(_("This run has no such explanation."))
    explained = entry.event()
    if explained.erased:
        raise Stale(_("The choices behind this explanation have been erased. Produce a new one."))
    told = account(run_id, Scope(**explained.body["scope"]))
    # It reads the same for everyone who opens it later.
    language = explained.body.get("language", "en")
    with speaking(language, explained.body.get("time_zone", "UTC")):
        shown = told.content({*explained.body["released"]}.__contains__)
        made = when(explained.time)
    return shown | {"made": made, "contact": explained.body["contact"], "language": language}
