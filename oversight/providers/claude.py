"""Claude, through the Anthropic SDK.

The SDK is slow to import and most processes never ask a model, so it is imported where it is used.
"""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from oversight.providers import endpoints, prompts
from oversight.providers.base import (
    EMPTY,
    REFUSED,
    TRUNCATED,
    Ending,
    ProviderError,
    Question,
    Reply,
    ToolCall,
    Turn,
)
from oversight.providers.claude_schemas import typed_parts
from oversight.providers.prices import Price

if TYPE_CHECKING:
    from anthropic import Anthropic, APIError
    from anthropic.lib.streaming import MessageStream
    from anthropic.types import Message

SILENCE_SECONDS: float = 300

CACHED = {"cache_control": {"type": "ephemeral"}}
# Anthropic's standard rates, as shares of the input's. Some models read the cache for less.
CACHE_SHARES = {"cache_read": Decimal("0.1"), "cache_write": Decimal("1.25")}

ENDINGS: dict[str | None, tuple[Ending, str]] = {
    "end_turn": ("complete", ""),
    "tool_use": ("complete", ""),
    "max_tokens": TRUNCATED,
    "model_context_window_exceeded": ("truncated", "The model's context window is full."),
    "schema_enforcement_failed": ("unusable", "The reply did not follow the schema."),
    # No tool runs on the API's side, so a pause holds no work to keep. The engine asks again.
    "pause_turn": ("unusable", "The API paused the reply."),
    "refusal": REFUSED,
}

# An error inside a stream arrives under status 200, so only its type says what it is.
TRANSIENT_TYPES = {
    "api_error",
    "conflict_error",
    "overloaded_error",
    "rate_limit_error",
    "timeout_error",
}


@dataclass
class Claude:
    name: str
    price: Price | None = None
    provider: str = "anthropic"

    def answer(self, question: Question) -> Reply:
        from anthropic import APIError

        deadline = time.monotonic() + endpoints.REQUEST_SECONDS
        request = _request(question)
        key, request_id = _key(), None
        try:
            # Streamed, because networks drop a connection that is silent through a long reply.
            with _client(_base_url(), key).messages.stream(model=self.name, **request) as stream:
                request_id = stream.request_id
                return self._reply(_read(stream, deadline), request_id)
        except APIError as error:
            raise _failure(error, key, request_id) from None

    def _reply(self, message: Message, request_id: str | None) -> Reply:
        text = "".join(block.text for block in message.content if block.type == "text")
        calls = [ToolCall(b.id, b.name, b.input) for b in message.content if b.type == "tool_use"]
        ending, detail = _ending(message, text, bool(calls))
        tokens = {
            "input": message.usage.input_tokens,
            "output": message.usage.output_tokens,
            "cache_read": message.usage.cache_read_input_tokens or 0,
            "cache_write": message.usage.cache_creation_input_tokens or 0,
        }
        return Reply(
            text=text,
            ending=ending,
            detail=detail,
            model=message.model,
            request_id=request_id,
            tokens=tokens,
            cost=self.price.cost(tokens, CACHE_SHARES) if self.price else None,
            blocks=[block.to_dict(mode="json") for block in message.content],
            calls=tuple(calls) if ending == "complete" else (),
        )


def _key() -> str:
    if key := endpoints.key_in("ANTHROPIC_API_KEY"):
        return key
    raise ProviderError("ANTHROPIC_API_KEY is not set. Set it where the worker runs.")


def _base_url() -> str:
    url = os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    return endpoints.checked_url(url, "ANTHROPIC_BASE_URL")


@lru_cache(maxsize=1)
def _client(base_url: str, key: str) -> Anthropic:
    from anthropic import Anthropic, Timeout

    timeout = Timeout(SILENCE_SECONDS, connect=endpoints.CONNECT_SECONDS)
    return Anthropic(base_url=base_url, api_key=key, max_retries=0, timeout=timeout)


def _request(question: Question) -> dict[str, Any]:
    system = [*map(_block, prompts.system(question))]
    for block in system[1:][-2:]:  # The end of the guidance, and the instruction.
        block |= CACHED
    messages = [{"role": "user", "content": _content(prompts.opening(question))}]
    for number, turn in enumerate(question.turns):
        messages += _messages(turn, number)
    request = {"max_tokens": question.max_tokens, "system": system, "messages": messages}
    # Writing to the cache costs extra, and only an agent is likely to send its messages again.
    return request | typed_parts(question) | (CACHED if question.tools else {})


def _messages(turn: Turn, number: int) -> list[dict[str, Any]]:
    said = _handed_back(turn, number)
    ids = [block["id"] for block in said if block["type"] == "tool_use"]
    results = [
        {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": _content([prompts.result(outcome), *prompts.attached(outcome.content)]),
            "is_error": outcome.failed,
        }
        for call_id, outcome in zip(ids, turn.outcomes, strict=True)
    ]
    heard = {"role": "user", "content": results or prompts.correction(turn)}
    # The API refuses an assistant turn that says nothing, and joins consecutive user turns.
    return [{"role": "assistant", "content": said}, heard] if ids or turn.reply.strip() else [heard]


def _handed_back(turn: Turn, number: int) -> list[dict[str, Any]]:
    """The reply's blocks, less those the API refuses: blank text, and thinking cut off unsigned."""
    # Another provider's ids may repeat, or hold characters that this API refuses.
    calls = (
        {"type": "tool_use", "id": f"call_{number}_{n}", "name": call.name}
        | {"input": prompts.arguments(call)}
        for n, call in enumerate(turn.calls)
    )
    blocks = turn.blocks or [_block(turn.reply), *calls]
    needs = {"text": "text", "thinking": "signature"}
    return [block for block in blocks if block.get(needs.get(block["type"], "type"), "").strip()]


def _content(parts: list[prompts.Part]) -> Any:
    return parts[0] if len(parts) == 1 else [*map(_block, parts)]


def _block(part: prompts.Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    return {"type": "document" if part.media_type == prompts.PDF else "image", "source": source}


def _read(stream: MessageStream[None], deadline: float) -> Message:
    if not stream.response.headers.get("content-type", "").startswith("text/event-stream"):
        raise ProviderError(
            "The answer was not the Claude API's event stream. Check ANTHROPIC_BASE_URL.",
            request_id=stream.request_id,
        )
    finished = 0
    # The SDK raises nothing when a stream ends early, and `ValueError` for a call that is not JSON.
    with _cut_off_at(deadline, stream), suppress(ValueError):
        finished = sum(event.type == "message_stop" for event in stream)
    if not finished:
        raise ProviderError(
            "The Claude API's reply broke off or ran out of time.",
            transient=True,
            request_id=stream.request_id,
        )
    return stream.get_final_message()


@contextmanager
def _cut_off_at(deadline: float, stream: MessageStream[None]) -> Iterator[None]:
    """The SDK's timeout limits only silence, and the API's pings would reset it for ever."""
    connection = stream.response.extensions["network_stream"].get_extra_info("socket")

    def cut_off() -> None:
        # Unlike closing, this wakes a blocked read. The base method leaves TLS state to the reader.
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    timer = threading.Timer(deadline - time.monotonic(), cut_off)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _ending(message: Message, text: str, calls: bool) -> tuple[Ending, str]:
    # No stop sequences are sent, so no other stop reason marks a whole reply.
    unexpected: tuple[Ending, str] = ("unusable", f"The reply stopped at {message.stop_reason}.")
    ending, detail = ENDINGS.get(message.stop_reason, unexpected)
    if ending == "complete" and calls != (message.stop_reason == "tool_use"):
        return unexpected
    if ending == "complete" and not (calls or text.strip()):
        return EMPTY
    if ending == "refused" and (why := message.stop_details):
        category = why.category and f"Category: {why.category}."
        detail = " ".join(filter(None, [detail, category, why.explanation]))
    return ending, detail


def _failure(error: APIError, key: str, request_id: str | None) -> ProviderError:
    from anthropic import APIConnectionError, APIStatusError

    if not isinstance(error, APIStatusError):
        message = f"No reply from the Claude API: {error.message}"
        return endpoints.failure(message, key, isinstance(error, APIConnectionError), request_id)
    status, in_stream = error.status_code, error.response.is_success
    transient = error.type in TRANSIENT_TYPES if in_stream else endpoints.is_transient(status)
    what = "broke off with" if in_stream else f"answered {status}"
    message = f"The Claude API {what} {error.type or 'error'}: {error.api_message or error.message}"
    wait = error.response.headers.get("retry-after", "")
    return endpoints.failure(message, key, transient, error.request_id, wait)
