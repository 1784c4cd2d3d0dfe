"""What is said to the gate, apart from how it travels.

An exchange yields requests and is sent their replies, so `Gate` and `AsyncGate` share all logic.
"""

import json
import os
import time
from collections.abc import Generator, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

TRIES = 3
WAIT = 25.0  # Seconds for one request, which is less than proxies commonly allow.
MAX_TEXT = 100_000
MAX_PATIENCE = 10**9  # Seconds.
PASSING = (0, 429, 502, 503, 504)


class NotAllowed(Exception):
    """The call must not be made."""


class Denied(NotAllowed):
    """A rule, a guard, a halt or a person said no, or nobody decided in time."""


class GateError(NotAllowed):
    """The gate gave no usable answer. `status` is 0 if it was not reached."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Answer(NamedTuple):
    verdict: Literal["allow", "deny", "pending"]
    by_person: bool
    reason: str
    arguments: dict[str, Any] | None  # All of them, if an edit or a guard changed any.
    checkpoint: str | None
    run: str


class Request(NamedTuple):
    path: str
    body: bytes
    timeout: float
    after: float  # Seconds to pause first.


T = TypeVar("T")
Reply = tuple[int, bytes]  # With the status 0, the bytes say why there was none.
Exchange = Generator[Request, Reply, T]


def new_id() -> str:
    return os.urandom(16).hex()


class Protocol:
    def __init__(
        self,
        agent: str,
        conversation: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        subjects: Iterable[str] = (),
        on_behalf_of: str | None = None,
        patience: float = 3600,
        timeout: float = 10,
    ) -> None:
        """`patience` is how long a call waits for a person, and `timeout` for the server."""
        self.url = (url or os.environ.get("OVERSIGHT_URL", "")).rstrip("/")
        token = (token or os.environ.get("OVERSIGHT_TOKEN", "")).strip()
        if urlsplit(self.url).scheme not in ("http", "https") or not token.isidentifier():
            raise GateError("Give url= and token=, or set OVERSIGHT_URL and OVERSIGHT_TOKEN.")
        self.agent, self.conversation = agent, conversation or new_id()
        self.patience, self.timeout = patience, timeout
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._about = {"subjects": [*subjects], "on_behalf_of": on_behalf_of}

    def _post(self, what: str, waiting: float = 0, **fields: Any) -> Exchange[dict[str, Any]]:
        named = {"agent": self.agent, "conversation": self.conversation, **self._about, **fields}
        body = _written(named).encode()
        for tried in range(TRIES):
            request = Request(f"/api/v1/gate/{what}", body, self.timeout + waiting, 0.1 * tried**2)
            status, text = yield request
            if status not in PASSING:
                break
        return _read(status, text)

    def _ask(
        self,
        id: str,
        tool: str,
        arguments: Mapping[str, Any],
        editable: Iterable[str],
        context: Mapping[str, str] | None,
        attempt: str,
        patience: float | None = None,
    ) -> Exchange[Answer]:
        call = {"id": id, "tool": tool, "arguments": dict(arguments), "editable": [*editable]}
        reply = yield from self._post(
            "ask", 0, **call, context={**(context or {})}, attempt=attempt, patience=patience
        )
        return answer_in(reply)

    def _wait(self, id: str, seconds: float, attempt: str) -> Exchange[Answer]:
        reply = yield from self._post("wait", seconds, id=id, seconds=seconds, attempt=attempt)
        return answer_in(reply)

    def _permit(
        self, id: str, tool: str, arguments: Mapping[str, Any], editable: Iterable[str]
    ) -> Exchange[dict[str, Any]]:
        attempt, until = new_id(), time.monotonic() + self.patience
        asked, patience = _written(dict(arguments)), min(self.patience, MAX_PATIENCE)
        answer = yield from self._ask(id, tool, arguments, editable, None, attempt, patience)
        while answer.verdict == "pending":
            if (left := until - time.monotonic()) <= 0:
                yield from self._post("cancel", id=id)
                raise Denied(f"Nobody decided within {self.patience:g} seconds.")
            try:
                answer = yield from self._wait(id, min(left, WAIT), attempt)
            except GateError as fault:  # A held call outlasts a restart of Oversight.
                if fault.status not in PASSING:
                    raise
        if answer.verdict != "allow":
            raise Denied(answer.reason)
        try:
            if _written(dict(arguments)) != asked:  # By another thread or task.
                raise GateError("The arguments were changed after the gate had seen them.")
            return _as_edited(arguments, answer.arguments or {})
        except GateError as fault:
            yield from self._report(id, None, f"Not run. {fault}")
            raise

    def _report(self, id: str, result: Any, error: str | None, **ran: Any) -> Exchange[bool]:
        try:
            reply = yield from self._post("report", id=id, result=result, error=error, **ran)
        except GateError as refusal:
            if refusal.status not in (413, 422):
                raise
            # The call has been made, so the form of its result must not keep it out of the log.
            texts = {"result": ascii(result)[:MAX_TEXT], "error": error and ascii(error)[:MAX_TEXT]}
            reply = yield from self._post("report", 0, id=id, **texts, **ran)
        return reply.get("allowed") is True

    def _note(self, kind: str, text: str) -> Exchange[str | None]:
        reply = yield from self._post("note", kind=kind, text=text)
        return reply.get("objection")


def _written(value: Any) -> str:
    try:
        return json.dumps(value, default=_as_json, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise GateError(f"It cannot be sent as JSON: {error}", 422) from None


def _read(status: int, text: bytes) -> dict[str, Any]:
    if not status:
        raise GateError(f"Oversight cannot be reached: {text.decode()}")
    try:
        reply = json.loads(text)
    except ValueError:
        reply = None
    if status == 200 and isinstance(reply, dict):
        return reply
    cause = text[:500].decode(errors="replace")
    raise GateError(f"Oversight answered {status}: {cause}", status)


def answer_in(reply: dict[str, Any]) -> Answer:
    whole = reply.keys() >= {*Answer._fields} and isinstance(reply["arguments"], dict | None)
    if not whole or reply["verdict"] not in ("allow", "deny", "pending"):
        raise GateError("Oversight's answer holds no verdict.", 200)
    return Answer(*(reply[name] for name in Answer._fields))


def _as_json(value: Any) -> Any:
    """Only forms that show the whole value: a reviewer must see what will run."""
    if isinstance(value, Decimal):
        if Decimal(repr(float(value))) != value:
            raise ValueError(f"a rule could not compare {value} exactly")
        return float(value)
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "isoformat") or isinstance(value, os.PathLike) or hasattr(value, "urn"):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


def _as_edited(proposed: Mapping[str, Any], final: dict[str, Any]) -> dict[str, Any]:
    """What was left alone stays the object that it was, and a decimal stays a decimal."""
    arguments = dict(proposed)
    for name, value in final.items():
        before = proposed.get(name)
        if name in proposed and value == json.loads(json.dumps(before, default=_as_json)):
            continue
        if isinstance(before, Decimal):
            value = Decimal(str(value))
        elif not isinstance(before, str | int | float | list | dict | None):
            raise GateError(f"{name} was changed, and cannot be made a {type(before).__name__}.")
        arguments[name] = value
    return arguments
