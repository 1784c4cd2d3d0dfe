"""Cases made from real runs. Each is a stream of the log, which is erased with its run."""

from typing import Any, NamedTuple

from django.db import transaction
from django.utils.translation import gettext as _

from approvals import catalog
from approvals.private import private_database
from approvals.visibility import SEE_ALL, get_run
from approvals.words import LIVE, is_id, stream_of
from audit import log
from audit.access import Actor
from audit.erasure.copies import case_of as case_stream
from audit.errors import Invalid, NotFound, Stale
from audit.events import Event, event
from audit.models import Entry, FileUse, Outstanding
from audit.proof.entries import ERASURE
from audit.stored_files import store
from audit.stored_files.references import Content
from oversight.evals.cases import Case, case_of, flow_named
from oversight.evals.figures import Graded
from oversight.evals.reading import from_yaml
from oversight.evals.recording import case_from

MADE, CHANGED, REMOVED, TRIED = "case.made", "case.changed", "case.removed", "case.tried"


class Stored(NamedTuple):
    run: str  # Its id is the case's name.
    flow: str
    state: Event  # The last event that made, changed, removed or erased it.
    tried: Event | None  # The last result since then.

    @property
    def erased(self) -> bool:
        return self.state.type == ERASURE

    @property
    def active(self) -> bool:
        return self.state.type in (MADE, CHANGED)

    @property
    def graded(self) -> Graded | None:
        return Graded.read(self.tried.body["case"]) if self.tried else None


def _stream(run_id: str) -> str:
    return case_stream(stream_of(run_id))


def find(run_id: str) -> Stored | None:
    entries = Entry.objects.filter(stream=_stream(run_id)).with_bodies().order_by("-seq")
    state = entries.exclude(type=TRIED).first() if is_id(run_id) else None
    if state is None:
        return None
    tried = entries.filter(seq__gt=state.seq).first()
    return Stored(run_id, state.root, state.event(), tried.event() if tried else None)


def get(run_id: str) -> Stored:
    if stored := find(run_id):
        return stored
    raise NotFound(_("There is no such case."))


def active(flow: str = "") -> list[Stored]:
    made = Entry.objects.filter(type=MADE, **({"flow": flow} if flow else {})).order_by("time")
    streams = dict.fromkeys(made.values_list("stream", flat=True))
    return [case for name in streams if (case := get(name.partition("/")[2])).active]


def make(by: Actor, run_id: str) -> None:
    """Does nothing if the run has its case already."""
    by.require(*SEE_ALL)
    run = get_run(by, run_id)
    if run.status in LIVE or run.drill or not run.flow.isidentifier():
        raise Invalid(_("A case is made from a run that has ended, and not from a drill or undo."))
    if run.flow not in catalog.flows:
        raise Invalid(
            _("No flow %(flow)s is loaded that could play this run.") % {"flow": run.flow}
        )
    with transaction.atomic():
        log.lock(run.stream)  # An erasure of the run comes wholly before this, or finds the case.
        events = log.read(run.stream)
        if any(each.erased for each in events):
            raise Stale(_("Content of this run has been erased, so it cannot become a case."))
        if not ((stored := find(run_id)) and stored.active):
            _note(by, run_id, run.flow, MADE, {"case": case_from(events)})


def change(by: Actor, run_id: str, text: str, seen: int) -> None:
    """`seen` is the sequence number of the state that was edited."""
    by.require(*SEE_ALL)
    given = from_yaml(text)
    if not isinstance(given, dict):
        raise Invalid(_("A case has keys such as input and route."))
    _files = held_files([run_id])
    checked(get(run_id), given)
    with transaction.atomic():
        stored = _locked(run_id)
        if stored.state.entry["seq"] != seen:
            raise Stale(_("Someone has changed this case meanwhile. Saving again replaces that."))
        _note(by, run_id, stored.flow, CHANGED, {"case": given})


def remove(by: Actor, run_id: str) -> None:
    by.require(*SEE_ALL)
    with transaction.atomic():
        _note(by, run_id, _locked(run_id).flow, REMOVED, {})


def _locked(run_id: str) -> Stored:
    get(run_id)
    log.lock(_stream(run_id))
    if not (stored := get(run_id)).active:
        raise Stale(_("This case has been removed or erased."))
    return stored


def _note(by: Actor, run_id: str, flow: str, type: str, body: dict[str, Any]) -> None:
    log.record(_stream(run_id), event(type, body, by.id, root=flow, flow=flow))


def checked(stored: Stored, given: dict[str, Any]) -> Case:
    """Whoever edits a page must not get to name code for a worker to run."""
    with private_database():  # Where a validator of the input can read the run's files.
        return case_of(given | {"name": stored.run}, flow_named(stored.flow), with_code=False)


def held_files(run_ids: list[str]) -> list[Content]:
    """A trial reaches the runs' files for as long as the caller keeps this list."""
    uses = FileUse.objects.filter(stream__in=map(stream_of, run_ids))
    return store.lend(uses.values_list("file_id", flat=True))


def being_erased(run_id: str) -> bool:
    requested = Outstanding.objects.filter(stream=stream_of(run_id)).exclude(erasure="")
    # In this order, since the row goes only once the run's content has.
    return requested.exists() or log.read(stream_of(run_id), last=1)[0].erased


def note_trial(by: Actor, played: Stored, graded: Graded, result_id: str) -> None:
    """In the caller's transaction. Nothing is kept of a case that was erased or changed since."""
    log.lock(_stream(played.run))
    if get(played.run).state.entry == played.state.entry:
        _note(by, played.run, played.flow, TRIED, {"eval": result_id, "case": graded._asdict()})
