"""What the API takes and gives. The docstrings here appear in the OpenAPI document."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from approvals import models, summaries
from approvals.checkpoints.decisions import MAX_REASON, VERDICTS
from approvals.checkpoints.narrowing import StepChanges
from approvals.drills import reveal
from approvals.words import CheckpointStatus, Kind, Status
from audit import log
from audit.access import Actor
from audit.errors import Invalid
from audit.events import Event
from audit.pages.paging import PAGE_SIZE
from audit.subjects import MAX_NAME, MAX_SUBJECTS

MAX_PAGE_SIZE = 100
ASKED = (
    "arguments",
    "preview",
    "plan",
    "departure",
    "editable",
    "reopened",
    "cause",
    "why",
    "needs",
    "then",
    "objection",
)
# What a flow puts to staff is not for the run's requester to read.
CONSULTED = ("value", "before", "question", "data")


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Start(Shape):
    flow: str = Field(max_length=MAX_NAME)
    input: dict[str, Any] = {}
    """The flow's arguments, by name."""
    subjects: list[str] = Field([], max_length=MAX_SUBJECTS)
    """The people whose data the run holds, such as `customer:17`."""
    on_behalf_of: str | None = Field(None, max_length=MAX_NAME)
    """A user of Oversight, who then cannot decide on this run."""


class Stop(Shape):
    reason: str | None = Field(None, max_length=MAX_REASON)


class Signal(Shape):
    name: str = Field(max_length=MAX_NAME)
    value: Any = None


class StepChange(Shape):
    index: int
    """Its place in `plan.steps`, from 0."""
    strike: bool = False
    times: int | None = None
    arguments: dict[str, Any] = {}
    """A lower limit for `at_most`, the values to keep for `one_of`, one value for `anything`."""


class Decision(Shape):
    verdict: str = Field(json_schema_extra={"enum": [*dict.fromkeys(sum(VERDICTS.values(), ()))]})
    digest: str
    """That of the checkpoint, as you read it."""
    reason: str | None = None
    """`reject` and `send_back` need one."""
    arguments: dict[str, Any] | None = None
    """Changes to `editable` arguments, when approving an action."""
    result: Any = None
    """With `happened`, what the tool would have returned; the answer; or a result as edited."""
    steps: list[StepChange] = []
    """Steps to strike or narrow, when approving a plan."""

    def changes(self) -> StepChanges:
        changes = {s.index: s.model_dump(exclude={"index"}, exclude_none=True) for s in self.steps}
        if len(changes) < len(self.steps):
            raise Invalid("steps: name each index only once.")
        return changes


class Paging(Shape):
    limit: int = Field(PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)
    after: str | None = None
    """Set by `next`."""


class RunQuery(Paging):
    status: Status | None = None
    flow: str | None = None


class CheckpointQuery(Paging):
    status: CheckpointStatus | None = None
    run: str | None = None


class Failure(Shape):
    code: str
    message: str


class Run(Shape):
    id: str
    flow: str
    status: Status
    title: str
    references: list[str]
    result: Any
    """What the flow returned, once it has completed."""
    error: str | None
    """Why it is blocked, or ended without completing."""
    created: datetime
    updated: datetime


class Checkpoint(Shape):
    id: str
    run: str
    flow: str
    """The innermost flow."""
    title: str
    """The run's title."""
    input: dict[str, Any] | None
    """The run's input."""
    kind: Kind
    status: CheckpointStatus
    digest: str
    """Covers the call, plan, result or question. A decision names it."""
    tool: str | None
    arguments: dict[str, Any] | None
    preview: dict[str, Any] | None
    plan: dict[str, Any] | None
    departure: dict[str, Any] | None
    """A write outside the approved plan, and how it differs."""
    then: list[str] | None
    """What each step will probably meet: a verdict, or `plan` if this approval lets it run."""
    value: Any
    """The result that is held. The run's requester gets null."""
    before: Any
    audience: str | None
    """`requester` if the question is for whoever started the run."""
    question: str | None
    data: Any
    """What the question is about."""
    result_schema: dict[str, Any] | None
    """The JSON Schema of an answer or an edited result."""
    objection: str | None
    """Why the last answer was not accepted."""
    editable: list[str] | bool | None
    """The arguments that an approval may change, or whether it may change the result."""
    reopened: dict[str, Any] | None
    """Why an earlier approval of this call no longer stands, and what was shown then."""
    cause: str | None
    """Why the call is in doubt."""
    why: list[dict[str, Any]] | None
    """The rules that ask for a person."""
    needs: dict[str, int] | None
    """Approvals needed, by group. The empty name stands for any reviewer."""
    opened: datetime
    deadline: datetime | None
    drill: str | None
    """Once a drill is settled: why it should have been refused. Otherwise null."""


class Runs(Shape):
    items: list[Run]
    next: str | None
    """The path of the following page."""


class Checkpoints(Shape):
    items: list[Checkpoint]
    next: str | None
    """The path of the following page."""


def of_runs(rows: Sequence[models.Run]) -> list[Run]:
    return [
        Run(
            id=run.id,
            flow=run.flow,
            status=Status(run.status),
            title=title,
            references=references,
            result=result,
            error=error,
            created=run.created,
            updated=run.updated,
        )
        for run, title, references, result, error in summaries.of_runs(rows)
    ]


def _consulted(reader: Actor, row: models.Checkpoint, opened: Event) -> dict[str, Any]:
    own = reader.id in (row.run.started_by, row.run.on_behalf_of)
    body = {} if own and "audience" not in opened.entry else opened.body
    return {name: body.get(name) for name in CONSULTED}


def of_checkpoints(reader: Actor, rows: Sequence[models.Checkpoint]) -> list[Checkpoint]:
    started = log.pick((row.stream, 1) for row in rows)
    return [
        Checkpoint(
            id=row.id,
            run=row.run_id,
            flow=row.flow,
            title=title,
            input=started[row.stream, 1].body.get("input"),
            kind=Kind(row.kind),
            status=CheckpointStatus(row.status),
            digest=opened.entry["digest"],
            tool=row.tool or None,
            opened=row.opened,
            deadline=row.deadline,
            drill=reveal.explanation(row),
            audience=opened.entry.get("audience"),
            result_schema=opened.body.get("schema"),
            **{name: opened.body.get(name) for name in ASKED},
            **_consulted(reader, row, opened),
        )
        for row, opened, title in summaries.of_checkpoints(rows)
    ]
