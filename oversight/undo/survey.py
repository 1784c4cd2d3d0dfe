"""What an undo of a run would do, and what it would leave."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import control
from approvals.models import Run
from approvals.words import LIVE, Effect
from audit import log
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json, canonical
from oversight.undo.flow import UNDO, loaded_tool
from oversight.undo.writes import Fate, Write, writes_in

# For one undo, which a person reads and one event holds. The next undo goes on from there.
MAX_CALLS = 200
MAX_BYTES = 8 * 2**20

_ATTEMPTED = {
    Fate.HAPPENED: gettext_lazy("It has been undone already."),
    Fate.UNKNOWN: gettext_lazy("Its undo was started, and nobody knows whether that took effect."),
}


class Undoing(NamedTuple):
    write: Write
    call: dict[str, Json]  # The `step` that it undoes, the undo's `tool`, and `arguments`.


class Left(NamedTuple):
    write: Write
    cause: str


@dataclass
class Survey:
    """Both lists start with the run's last write."""

    obstacle: str = ""  # Why no undo can start now.
    undoings: list[Undoing] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)
    later: int = 0  # How many more could be undone, beyond what one undo takes.

    @property
    def calls(self) -> list[dict[str, Json]]:
        return [undoing.call for undoing in self.undoings]

    @property
    def digest(self) -> str:
        return sha256(canonical(self.calls)).hexdigest()


def survey(run: Run) -> Survey:
    if run.flow == UNDO:
        return Survey(_("This run is itself an undo, which cannot be undone."))
    if run.status in LIVE:
        return Survey(_("This run has not ended. Stop it first, then undo what it did."))
    events = log.read(run.stream)
    attempted: dict[str, str] = {}
    for request in (event for event in events if event.type == "undo.requested"):
        # Its status before its events: once it has ended, it starts no further call.
        undo = Run.objects.get(id=request.entry["undo"])
        if undo.status in LIVE:
            return Survey(_("An undo of this run is under way. Wait until it ends, or stop it."))
        if request.erased:
            return Survey(
                _("What an earlier undo covered has been erased, so no other can follow.")
            )
        attempted |= _attempted(request, undo)
    found = _sorted_out(writes_in(events), attempted)
    found.obstacle = _frozen(found.undoings)
    return found


def _attempted(request: Event, undo: Run) -> dict[str, str]:
    """The original's steps that this undo has dealt with, or may have, each with the cause."""
    return {
        request.body["steps"][int(write.step) - 1]: str(_ATTEMPTED[write.fate])
        for write in writes_in(log.read(undo.stream))
        if write.fate in _ATTEMPTED
    }


def _sorted_out(writes: list[Write], attempted: dict[str, str]) -> Survey:
    found, size = Survey(), 0
    for write in reversed(writes):
        if write.fate is Fate.NOT_HAPPENED:
            continue
        call = attempted.get(write.step) or _undo_of(write)
        if isinstance(call, str):
            found.left.append(Left(write, call))
        elif len(found.undoings) < MAX_CALLS and size < MAX_BYTES:
            found.undoings.append(Undoing(write, call))
            size += len(canonical(call))
        else:
            found.later += 1
    return found


def _undo_of(write: Write) -> dict[str, Json] | str:
    """The call that undoes it, or why there is none."""
    intent = write.intent
    if write.fate is Fate.UNKNOWN:
        return _("Its outcome is unknown. Look it up where the effect would show.")
    if intent.entry["effect"] == Effect.IRREVERSIBLE:
        return _("It is irreversible.")
    if write.erased:
        return _("Its content has been erased.")
    if "call_id" in intent.body:  # A loaded tool of the same name is another tool.
        return _("An outside agent made this call.")
    if (tool := loaded_tool(intent.entry["tool"])) is None:
        return _("Its tool is no longer loaded.")
    if tool.undo is None:
        return _("Its tool declares no undo.")
    takes = tool.undo.signature.codecs
    given = {name: value for name, value in intent.body["arguments"].items() if name in takes}
    if "result" in takes and "result" not in given:
        if write.returned is None:
            return _("Its undo needs its result, which was redacted or not stored.")
        given["result"] = write.returned.body["result"]
    try:
        stored = tool.undo.final_arguments(given).stored
    except Invalid as error:
        return _("What was recorded does not fit its undo. %(error)s") % {"error": error}
    # Without defaults, which may differ each time that they are worked out.
    arguments = {name: stored[name] for name in given}
    return {"step": write.step, "tool": tool.undo.name, "arguments": arguments}


def _frozen(undoings: list[Undoing]) -> str:
    """The gate judges an undo as its own flow, so it would miss a freeze of the original's."""
    flows = {name for undoing in undoings for name in undoing.write.intent.body["flows"]}
    for freeze in control.current().freezes:
        if freeze.scope in flows and freeze.holds(timezone.now()):
            return _("The writes of %(scope)s are frozen: %(reason)s") % {
                "scope": freeze.scope,
                "reason": freeze.reason,
            }
    return ""
