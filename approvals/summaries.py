"""What the log says about a page of index rows, read in one query."""

from collections.abc import Sequence
from typing import NamedTuple

from approvals.models import Checkpoint, Run
from audit import log
from audit.events import Event
from audit.values import Json


class RunSummary(NamedTuple):
    run: Run
    title: str  # Empty if the flow gave none, or it was erased.
    references: list[str]
    result: Json
    error: str | None


class CheckpointSummary(NamedTuple):
    checkpoint: Checkpoint
    opened: Event
    run_title: str


def of_runs(runs: Sequence[Run]) -> list[RunSummary]:
    seqs = ((run, seq) for run in runs for seq in (run.title_seq, run.status_seq) if seq)
    events = log.pick((run.stream, seq) for run, seq in seqs)

    def summary(run: Run) -> RunSummary:
        named = _body(events, run, run.title_seq)
        last = events[run.stream, run.status_seq]
        ending = last.body if last.type == f"run.{run.status}" else {}
        about = (named.get("title", ""), named.get("references", []))
        return RunSummary(run, *about, ending.get("result"), ending.get("error") or None)

    return [summary(run) for run in runs]


def of_checkpoints(checkpoints: Sequence[Checkpoint]) -> list[CheckpointSummary]:
    """Fetch them with `select_related("run")`."""
    seqs = ((each, seq) for each in checkpoints for seq in (each.seq, each.run.title_seq) if seq)
    events = log.pick((each.stream, seq) for each, seq in seqs)
    return [
        CheckpointSummary(
            each,
            events[each.stream, each.seq],
            _body(events, each.run, each.run.title_seq).get("title", ""),
        )
        for each in checkpoints
    ]


def _body(events: dict[tuple[str, int], Event], run: Run, seq: int | None) -> dict[str, Json]:
    return events[run.stream, seq].body if seq else {}
