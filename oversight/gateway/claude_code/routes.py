"""POST /api/v1/hooks/claude-code."""

import json
from functools import partial, wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import Router
from ninja.decorators import decorate_view
from pydantic import ValidationError

from audit.access import Role
from audit.errors import Invalid, explain
from oversight.api import bodies, schemas
from oversight.api.access import Call, Token, caller
from oversight.api.failures import View
from oversight.gateway.claude_code import answers
from oversight.gateway.claude_code.events import HookEvent
from oversight_client.claude_code_hook import ANSWERS, BEFORE_TOOL, HELD, WAITING, refusal

MAX_BYTES = 4 * 2**20
_BODY = {"content": {"application/json": {"schema": HookEvent.model_json_schema()}}}

router = Router(tags=["hooks"])


def _failing_closed(view: View) -> View:
    """To an HTTP hook, an error status means "go ahead". Our hook command reads it itself."""

    @wraps(view)
    def closed(request: HttpRequest, **parts: str) -> HttpResponse:
        reply = view(request, **parts)
        if reply.status_code in (200, 401, 403) or WAITING in request.headers:
            return reply
        name = getattr(request, "hook_event_name", BEFORE_TOOL)
        return JsonResponse(refusal(name, json.loads(reply.content)["message"]))

    return closed


@router.post(
    "/hooks/claude-code",
    auth=Token(Role.AGENT, max_bytes=MAX_BYTES),
    response={frozenset({200, HELD}): dict[str, Any], frozenset({401, 403}): schemas.Failure},
    openapi_extra={"requestBody": _BODY},
)
@decorate_view(_failing_closed)
def claude_code_hook(request: Call) -> HttpResponse:
    """Claude Code's hook protocol. If a `PreToolUse` event cannot be judged, the answer is deny."""
    event = _event(request.body)
    vars(request)["hook_event_name"] = event.hook_event_name
    if event.hook_event_name == BEFORE_TOOL:
        bodies.parse(request.body)  # A call must mean one thing. A result is logged as it comes.
    answer = answers.answer(
        request.auth, event, request.headers.get(WAITING, ""), partial(caller, request)
    )
    status = HELD if answer is answers.STILL_HELD else 200
    named = event.hook_event_name if event.hook_event_name.isalpha() else ""
    return JsonResponse(answer, status=status, headers={ANSWERS: named})


def _event(body: bytes) -> HookEvent:
    try:
        return HookEvent.model_validate(json.loads(body))
    except ValidationError as error:
        raise Invalid(explain(error)) from None
    except (ValueError, RecursionError):
        raise bodies.Malformed("The body is not JSON, or is nested too deeply.") from None
