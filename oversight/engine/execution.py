"""Takes a claimed run as far as it goes."""

import traceback
from contextlib import suppress
from typing import Any, NoReturn, cast

from approvals import catalog
from approvals.gate.journal import Journal, Released
from approvals.gate.versions import MODEL, is_loaded
from approvals.words import Status, stream_of
from audit.stored_files.store import Holder, holder
from audit.values import Json
from oversight.engine.frames import Frame
from oversight.engine.replay import Replay, Surroundings, error_text
from oversight.errors import Denied, Expired, Rejected
from oversight.flows import Flow

MAX_LOST_LEASES = 10
_ENDINGS = {Rejected: Status.REJECTED, Denied: Status.DENIED, Expired: Status.EXPIRED}


def execute(journal: Journal, surroundings: Surroundings) -> None:
    holding = holder.set(Holder(stream_of(journal.run_id)))
    try:
        with suppress(Released):
            _execute(Replay(journal, surroundings))
    finally:
        holder.reset(holding)
        journal.let_go()


def _execute(replay: Replay) -> NoReturn:
    flow, arguments = _prepare(replay)
    try:
        result = flow.signature.result.encode(flow.play(Frame(replay, flow, None, ""), arguments))
        status, body = Status.COMPLETED, {"result": result}
    except BaseException as error:
        replay.require_held()
        status, body = _ending(error)
    # Whatever the flow made of a pause, the pause stands.
    replay.require_held()
    replay.require_visited()
    replay.end(status, body)


def _prepare(replay: Replay) -> tuple[Flow[..., Any], dict[str, Any]]:
    journal = replay.journal
    name = journal.started.entry["flow"]
    if journal.lost_leases >= MAX_LOST_LEASES:
        replay.block(f"{MAX_LOST_LEASES} workers in a row stopped while they held this run.")
    if not journal.history.whole:
        replay.block("Some of the run's recorded content is missing.")
    if name not in catalog.flows:
        replay.block(f"The worker has no flow {name}. Check its OVERSIGHT_FLOWS.")
    _take_versions(replay)
    flow = replay.versions.get(name) or cast(Flow[..., Any], catalog.flows[name])
    try:
        return flow, flow.signature.decode(journal.started.body["input"])
    except Exception as error:
        replay.block(f"The run's input no longer fits the flow: {error}")


def _take_versions(replay: Replay) -> None:
    """A run keeps for life what it was given at its start."""
    entry = replay.journal.started.entry
    given = [(name, None) for name in entry.get("promoted", ())]
    if "candidate" in entry:
        given.append((entry["candidate"], entry.get("candidate_version")))
    for name, version in given:
        if not is_loaded(name, version):
            replay.block(f"The run began on a version of {name} that the worker does not have.")
        if name.startswith(MODEL):
            replay.model = name.removeprefix(MODEL)
        else:
            flow = cast(Flow[..., Any], catalog.candidates[name])
            replay.versions = {**replay.versions, flow.name: flow}


def _ending(error: BaseException) -> tuple[Status, dict[str, Json]]:
    for refusal, status in _ENDINGS.items():
        if isinstance(error, refusal):
            return status, {"error": str(error)}
    trace = "".join(traceback.format_tb(error.__traceback__, limit=-20))
    return Status.FAILED, {"error": error_text(error), "traceback": trace}
