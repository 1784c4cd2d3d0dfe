"""The gate over HTTP (docs/gateway.md). The docstrings appear in the OpenAPI document."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from ninja import Router
from pydantic import BaseModel, Field

from audit.access import Role
from oversight.api.access import Call, Token, caller
from oversight.api.schemas import Failure
from oversight.gateway import calls, conversations
from oversight_client.protocol import MAX_PATIENCE

MAX_WAIT = 60
REFUSALS = {frozenset({400, 401, 403, 404, 409, 411, 413, 422, 429, 503}): Failure}
Short = Annotated[str, Field(max_length=4096)]
Patience = Annotated[float | None, Field(ge=0, le=MAX_PATIENCE)]
F = TypeVar("F", bound=Callable[..., Any])


class InConversation(BaseModel, extra="forbid", strict=True):
    agent: str
    conversation: str
    subjects: list[str] = Field([], description="Counts in the request that starts the run.")
    on_behalf_of: str | None = Field(None, description="Likewise.")


class AboutCall(InConversation):
    id: str = Field(description="Unique among all the calls of the token's user.")


class Ask(AboutCall):
    tool: str
    arguments: dict[str, Any] = {}
    editable: list[str] = []
    context: dict[Literal["cwd", "home", "project"], Short] = {}
    attempt: Short = ""
    patience: Patience = Field(None, description="Seconds that the agent will wait for a person.")


class Wait(AboutCall):
    seconds: float = Field(25, ge=0, le=MAX_WAIT)
    attempt: Short = ""


class Report(AboutCall):
    result: Any = None
    error: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None


class Note(InConversation):
    kind: str
    text: str = ""


class GateAnswer(BaseModel):
    run: str
    verdict: Literal["allow", "deny", "pending"]
    by_person: bool
    reason: str
    arguments: dict[str, Any] | None
    checkpoint: str | None


class Reported(BaseModel):
    allowed: bool


class Noted(BaseModel):
    objection: str | None


class Done(BaseModel):
    pass


router = Router(auth=Token(Role.AGENT), tags=["gate"])


def _post(path: str, reply: type) -> Callable[[F], F]:
    return router.post(path, response={200: reply, **REFUSALS})


@_post("/ask", GateAnswer)
def ask_gate(request: Call, body: Ask) -> GateAnswer:
    """Make the call only on `allow`, with `arguments` if they are given. On `pending`, wait."""
    context = {str(name): value for name, value in body.context.items()}
    call = calls.OutsideCall(
        body.id,
        body.tool,
        body.arguments,
        editable=tuple(body.editable),
        context=context,
        patience=body.patience,
    )
    run = run_of(request, body)
    return GateAnswer(run=run, **calls.ask(request.auth, run, call, body.attempt)._asdict())


@_post("/wait", GateAnswer)
def wait_at_gate(request: Call, body: Wait) -> GateAnswer:
    """Answers as soon as the call is settled, or with `pending` when the time is up."""
    run = run_of(request, body)
    answer = calls.wait(partial(caller, request), run, body.id, body.seconds, body.attempt)
    return GateAnswer(run=run, **answer._asdict())


@_post("/report", Reported)
def report_call(request: Call, body: Report) -> Reported:
    """Logs the result or the error. A call that was never allowed opens an incident."""
    ran: dict[str, Any] = {"tool": body.tool, "arguments": body.arguments}
    run = run_of(request, body)
    return Reported(
        allowed=calls.report(request.auth, run, body.id, body.result, body.error, **ran)
    )


@_post("/cancel", Done)
def cancel_call(request: Call, body: AboutCall) -> Done:
    """Takes a held call out of the inbox."""
    calls.cancel(request.auth, run_of(request, body), body.id)
    return Done()


@_post("/note", Noted)
def add_note(request: Call, body: Note) -> Noted:
    """Logs a `prompt`, a `stop` or the like. A finish guard may object to a stop."""
    return Noted(objection=calls.note(request.auth, run_of(request, body), body.kind, body.text))


@_post("/end", Done)
def end_conversation(request: Call, body: InConversation) -> Done:
    """Completes the run."""
    if run := conversations.find(request.auth, body.agent, body.conversation):
        conversations.end(request.auth, run)
    return Done()


def run_of(request: Call, body: InConversation) -> str:
    return conversations.of(
        request.auth,
        body.agent,
        body.conversation,
        subjects=body.subjects,
        on_behalf_of=body.on_behalf_of,
    )
