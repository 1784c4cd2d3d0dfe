"""Any endpoint with OpenAI's chat completions, such as Ollama, vLLM or llama.cpp.

The SDK is an optional extra, so it is imported where it is used.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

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
from oversight.providers.prices import Price

if TYPE_CHECKING:
    from httpx2 import Request
    from openai import APIError, OpenAI

# Not the SDK's own variables, which a machine may have set for something else.
URL, KEY = "OVERSIGHT_OPENAI_URL", "OVERSIGHT_OPENAI_KEY"
HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
BYTES_PER_TOKEN = 2  # Fewer than in ordinary text, so that an estimate errs on the high side.

ENDINGS: dict[str | None, tuple[Ending, str]] = {
    "stop": ("complete", ""),  # Some servers say this after calls too.
    "tool_calls": ("complete", ""),
    "length": TRUNCATED,
    "content_filter": REFUSED,
}


# The SDK validates nothing, and servers differ in what they leave out.
class _Function(BaseModel):
    name: str
    arguments: Any = None


class _Call(BaseModel):
    id: str | None = None
    function: _Function


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Cached(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _Cached | None = None


class _Completion(BaseModel):
    model: str | None = None
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


@dataclass
class OpenAICompatible:
    name: str
    price: Price | None = None

    def __post_init__(self) -> None:
        # Read once, so that the request goes to the provider that policy was asked about.
        self._url = os.environ.get(URL, "").strip()
        self.provider = "local" if _is_loopback(self._url) else "openai"

    def answer(self, question: Question) -> Reply:
        if not self._url:
            raise ProviderError(f"{URL} is not set. Ollama's is http://127.0.0.1:11434/v1.")
        url, key = endpoints.checked_url(self._url, URL), endpoints.key_in(KEY)
        try:
            from openai import APIError
        except ImportError:
            raise ProviderError("Install the extra `openai` where the worker runs.") from None
        # OpenAI's newer models refuse the older name, which is the only one that all others know.
        limit = "max_completion_tokens" if _host(url).endswith(".openai.com") else "max_tokens"
        request = {"model": self.name, limit: question.max_tokens, **_request(question)}
        try:
            raw = _client(url, key).chat.completions.with_raw_response.create(**request)
        except APIError as error:
            raise _failure(error, key) from None
        try:
            completion = _Completion.model_validate_json(raw.content)
        except ValidationError:
            raise ProviderError(f"The answer was not a chat completion. Check {URL}.") from None
        counted = _tokens(completion.usage or _Usage())
        sizes = {"input": len(raw.http_request.content), "output": len(raw.content)}
        choice = completion.choices[0]
        ending, detail = _ending(choice)
        calls = (choice.message.tool_calls or []) if ending == "complete" else []
        return Reply(
            text=_unwrapped(choice.message.content or "", question),
            ending=ending,
            detail=detail,
            model=completion.model or self.name,
            request_id=raw.request_id,
            tokens=counted or {kind: size // BYTES_PER_TOKEN for kind, size in sizes.items()},
            cost=self.price.cost(counted) if self.price and counted else None,
            calls=tuple(map(_call, calls)),
        )


def _host(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _is_loopback(url: str) -> bool:
    with suppress(ValueError):
        return _host(url) == "localhost" or ip_address(_host(url)).is_loopback
    return False


@lru_cache(maxsize=1)
def _client(url: str, key: str) -> OpenAI:
    from openai import DefaultHttpxClient, OpenAI, Timeout

    def only_our_headers(request: Request) -> None:
        # The SDK adds an organisation, a project and any header named in its own variables.
        for name in request.headers.keys() - HEADERS:
            if not name.startswith("x-stainless-"):
                del request.headers[name]
        if key:
            request.headers["authorization"] = f"Bearer {key}"

    # A redirect or a proxy would take the data to a host that policy was not asked about.
    http = DefaultHttpxClient(
        follow_redirects=False,
        trust_env=not _is_loopback(url),
        event_hooks={"request": [only_our_headers]},
    )
    timeout = Timeout(endpoints.REQUEST_SECONDS, connect=endpoints.CONNECT_SECONDS)
    return OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=timeout, http_client=http)


def _request(question: Question) -> dict[str, Any]:
    system, request = prompts.system(question), dict[str, Any]()
    if question.schema is not None:
        # Servers enforce a schema without showing it to the model.
        schema = orjson.dumps(question.schema).decode()
        system.append(f"Give your final answer as JSON alone, with this schema: {schema}")
    if question.tools:
        request["tools"] = [
            {"type": "function", "function": {"name": name, "description": text, "parameters": of}}
            for name, text, of in question.tools
        ]
    elif question.schema is not None:  # Enforced beside tools, it would leave no way to call one.
        answer = {"name": "answer", "schema": question.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": answer}
    first = [{"role": "system", "content": "\n\n".join(system)}, _user(prompts.opening(question))]
    return request | {"messages": first + [m for turn in question.turns for m in _messages(turn)]}


def _messages(turn: Turn) -> list[dict[str, Any]]:
    said = {"role": "assistant", "content": turn.reply}
    if not turn.calls:
        return [said, _user([prompts.correction(turn)])]
    calls, results = [], []
    for call, outcome in zip(turn.calls, turn.outcomes, strict=True):
        function = {"name": call.name, "arguments": orjson.dumps(prompts.arguments(call)).decode()}
        calls.append({"id": call.id, "type": "function", "function": function})
        results.append(
            {"role": "tool", "tool_call_id": call.id, "content": prompts.result(outcome)}
        )
    # A tool's message can hold only text.
    files = prompts.attached([outcome.content for outcome in turn.outcomes])
    return [said | {"tool_calls": calls}, *results, *([_user(files)] if files else [])]


def _user(parts: list[prompts.Part]) -> dict[str, Any]:
    texts = [part for part in parts if isinstance(part, str)]
    content = "\n".join(texts) if texts == parts else [*map(_part, parts)]
    return {"role": "user", "content": content}


def _part(part: prompts.Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:{part.media_type};base64,{part.base64}"
    if part.media_type == prompts.PDF:
        return {"type": "file", "file": {"filename": part.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _ending(choice: _Choice) -> tuple[Ending, str]:
    message, reason = choice.message, choice.finish_reason
    if message.refusal:
        return "refused", f"{REFUSED[1]} {message.refusal}"
    ending, detail = ENDINGS.get(reason, ("unusable", f"The reply stopped at {reason}."))
    if ending == "complete" and not (message.tool_calls or (message.content or "").strip()):
        return EMPTY
    return ending, detail


def _unwrapped(text: str, question: Question) -> str:
    """Where no schema is enforced, models like to put their JSON in a Markdown block."""
    block = question.schema and re.fullmatch(r"```(?:json)?\n(.*)```", text.strip(), re.DOTALL)
    return block[1] if block else text


def _call(call: _Call) -> ToolCall:
    arguments = call.function.arguments or {}
    if isinstance(arguments, str):
        with suppress(orjson.JSONDecodeError):
            arguments = orjson.loads(arguments)
    return ToolCall(call.id or "", call.function.name, arguments)


def _tokens(usage: _Usage) -> dict[str, int]:
    """Empty if the server did not count. Some then report zero."""
    if not (usage.prompt_tokens and usage.completion_tokens):
        return {}
    cached = min((usage.prompt_tokens_details or _Cached()).cached_tokens or 0, usage.prompt_tokens)
    fresh = usage.prompt_tokens - cached
    return {"input": fresh, "output": usage.completion_tokens, "cache_read": cached}


def _failure(error: APIError, key: str) -> ProviderError:
    from openai import APIConnectionError, APIStatusError

    if not isinstance(error, APIStatusError):
        message = f"No reply from the endpoint in {URL}: {error.message}"
        return endpoints.failure(message, key, isinstance(error, APIConnectionError), None)
    status, wait = error.status_code, error.response.headers.get("retry-after", "")
    cause = error.body.get("message") if isinstance(error.body, dict) else None
    message = f"The endpoint in {URL} answered {status}: {cause or error.message}"
    return endpoints.failure(message, key, endpoints.is_transient(status), error.request_id, wait)
