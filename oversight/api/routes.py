"""The routes under /api/v1 (docs/http.md). Their docstrings appear in the OpenAPI document."""

from collections.abc import Callable
from typing import Annotated, Any, NoReturn, TypeVar
from urllib.parse import unquote

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Header, NinjaAPI, Query, Status, Swagger
from ninja.errors import ValidationErrorContext

from approvals import runs, signalling, visibility
from approvals.checkpoints import decisions
from audit.access import Role
from audit.errors import Invalid, explain
from audit.pages.paging import Row, page_of
from audit.reading import note_read
from audit.stored_files import lifetime, references
from oversight.api import schemas
from oversight.api.access import Call, Token
from oversight.api.bodies import StrictParser
from oversight.api.failures import reply_to
from oversight.api.schemas import Checkpoint, Checkpoints, Run, Runs
from oversight.files import File, access

MAX_MESSAGE = 1000
NO_REASON = schemas.Stop(reason=None)
_BINARY = {references.UNKNOWN: {"schema": {"type": "string", "format": "binary"}}}

F = TypeVar("F", bound=Callable[..., Any])


class Api(NinjaAPI):
    def set_default_exception_handlers(self) -> None:
        self.add_exception_handler(Exception, reply_to)

    def validation_error_from_error_contexts(
        self, error_contexts: list[ValidationErrorContext[Any]]
    ) -> NoReturn:
        faults = (explain(context.pydantic_validation_error) for context in error_contexts)
        raise Invalid("; ".join(faults)[:MAX_MESSAGE])


api = Api(
    title="Oversight",
    version="1",
    description="Start runs, follow them and decide on their checkpoints. To try a route, "
    "get a token with `oversight token add NAME` and enter it under Authorize.",
    urls_namespace="api",
    openapi_url=None,
    docs=Swagger({"deepLinking": False}),  # It would put a link inside each button.
    parser=StrictParser(),
    auth=Token(),  # A route that names no roles lets nobody through.
)
ANY_ROLE, OPERATING = Token(*Role), Token(*runs.OPERATING)


def _route(method: str, path: str, auth: Token, reply: type, status: int = 200) -> Callable[[F], F]:
    failures = {400, 401, 403, 404, 422, 503} | ({409, 411, 413} if method == "POST" else set())
    replies = {status: reply, frozenset(failures): schemas.Failure}
    return api.api_operation([method], path, auth=auth, response=replies, tags=[path.split("/")[1]])


@_route("POST", "/runs", OPERATING, Run, 201)
def start_run(
    request: Call,
    body: schemas.Start,
    key: Annotated[str | None, Header(alias="Idempotency-Key")] = None,
) -> Status[Run]:
    """Repeating an `Idempotency-Key` gives the same run, or 409 if the request differs."""
    run_id = runs.start(
        request.auth,
        body.flow,
        body.input,
        subjects=body.subjects,
        on_behalf_of=body.on_behalf_of,
        idempotency_key=key,
    )
    return Status(201, schemas.of_runs([visibility.get_run(request.auth, run_id)])[0])


@_route("GET", "/runs", ANY_ROLE, Runs)
def list_runs(request: Call, query: Query[schemas.RunQuery]) -> Runs:
    """Newest first."""
    visible = visibility.runs_for(request.auth).filter(visibility.shortcut(request.auth, "id"))
    rows, following = _page(request, visible, "-id", query)
    if rows:  # So the filters name things in the log, and are not just any text.
        note_read(request.auth, "list of runs", **query.model_dump(mode="json"))
    return Runs(items=schemas.of_runs(rows), next=following)


@_route("GET", "/runs/{id}", ANY_ROLE, Run)
def get_run(request: Call, id: str) -> Run:
    return _read_run(request, id)


@_route("POST", "/runs/{id}/stop", OPERATING, Run)
def stop_run(request: Call, id: str, body: schemas.Stop = NO_REASON) -> Run:
    """Final. It withdraws pending checkpoints; a call that is in flight finishes."""
    runs.stop(request.auth, id, body.reason or "")
    return _read_run(request, id)


@_route("POST", "/runs/{id}/signals", OPERATING, Run)
def send_signal(
    request: Call,
    id: str,
    body: schemas.Signal,
    key: Annotated[str | None, Header(alias="Idempotency-Key")] = None,
) -> Run:
    """For the flow's `wait_for`. A signal that comes early is kept until the flow gets there."""
    signalling.send(request.auth, id, body.name, body.value, key)
    return _read_run(request, id)


@_route("GET", "/checkpoints", ANY_ROLE, Checkpoints)
def list_checkpoints(request: Call, query: Query[schemas.CheckpointQuery]) -> Checkpoints:
    """Oldest first."""
    visible = visibility.checkpoints_for(request.auth).select_related("run")
    visible = visible if query.run else visible.filter(visibility.shortcut(request.auth, "run"))
    rows, following = _page(request, visible, "id", query)
    if rows:
        note_read(request.auth, "list of checkpoints", **query.model_dump(mode="json"))
    return Checkpoints(items=schemas.of_checkpoints(request.auth, rows), next=following)


@_route("GET", "/checkpoints/{id}", ANY_ROLE, Checkpoint)
def get_checkpoint(request: Call, id: str) -> Checkpoint:
    checkpoint = visibility.get_checkpoint(request.auth, id)
    note_read(request.auth, "checkpoint", stream=checkpoint.run.stream, checkpoint=id)
    return schemas.of_checkpoints(request.auth, [checkpoint])[0]


@_route("POST", "/checkpoints/{id}/decision", OPERATING, Checkpoint)
def decide(request: Call, id: str, body: schemas.Decision) -> Checkpoint:
    """The checkpoint stays `pending` while it needs further approvals.

    Only a reviewer decides. Whoever started a run answers the questions that it puts to them.
    """
    if body.verdict != "answer":
        request.auth.require(Role.REVIEWER)
    checkpoint = visibility.get_checkpoint(request.auth, id)
    decision = decisions.Decision(
        body.verdict, body.digest, body.reason or "", body.arguments, body.result, body.changes()
    )
    decisions.decide(request.auth, id, decision)
    checkpoint.refresh_from_db(fields=["status"])
    return schemas.of_checkpoints(request.auth, [checkpoint])[0]


@api.post(
    "/files",
    auth=Token(*runs.OPERATING, max_bytes=references.MAX_BYTES),
    response={201: File, frozenset({400, 401, 403, 411, 413, 422, 429, 503}): schemas.Failure},
    tags=["files"],
    openapi_extra={"requestBody": {"content": _BINARY, "required": True}},
)
def upload_file(request: Call, name: Annotated[str, Header(alias="File-Name")]) -> Status[Any]:
    """The body is the file. Put the reply, unchanged, into a run's input or a signal."""
    data = request.read()
    if len(data) != int(request.headers.get("Content-Length") or 0) or not data:
        raise Invalid("The body is empty, or shorter than its Content-Length.")
    if not name.isascii():
        raise Invalid("Percent-encode File-Name, as UTF-8.")
    return Status(
        201, lifetime.upload(request.auth, data, unquote(name), request.content_type or "")
    )


@api.get(
    "/files/{digest}",
    auth=ANY_ROLE,
    response={frozenset({401, 403, 404, 409, 503}): schemas.Failure},
    tags=["files"],
    openapi_extra={"responses": {200: {"description": "The file", "content": _BINARY}}},
)
def download_file(request: Call, digest: str) -> HttpResponse:
    """For whoever may see a run that holds the file."""
    return access.download(access.read_as(request.auth, digest))


def _read_run(request: Call, run_id: str) -> Run:
    run = visibility.get_run(request.auth, run_id)
    note_read(request.auth, "run", stream=run.stream)
    return schemas.of_runs([run])[0]


def _page(
    request: Call, rows: QuerySet[Row], order: str, query: schemas.Paging
) -> tuple[list[Row], str | None]:
    known = type(query).model_fields
    # Ignoring a misspelt or repeated filter would give a list that looks right and is not.
    for name, values in request.GET.lists():
        if name not in known:
            raise Invalid(f"There is no parameter {name[:100]!r}. Use {', '.join(known)}.")
        if len(values) > 1:
            raise Invalid(f"The parameter {name} may be given only once.")
    filters = query.model_dump(
        mode="json", exclude={*schemas.Paging.model_fields}, exclude_none=True
    )
    page = page_of(rows.filter(**filters), [order], {"after": query.after}, query.limit)
    if page.next is None:
        return page.items, None
    following = request.GET.copy()
    following["after"] = page.next
    return page.items, f"{request.path}?{following.urlencode()}"
