"""The small interface between a decision point and whatever answers it."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

Ending = Literal["complete", "truncated", "unusable", "refused"]
TRUNCATED: tuple[Ending, str] = ("truncated", "The reply reached its token limit.")
REFUSED: tuple[Ending, str] = ("refused", "The model refused to answer.")
EMPTY: tuple[Ending, str] = ("unusable", "The reply was empty.")


class Offered(NamedTuple):
    """A tool, as a model is told of it."""

    name: str
    description: str
    schema: dict[str, Any]


class ToolCall(NamedTuple):
    id: str  # May be empty in a reply. The engine then makes one up.
    name: str
    arguments: Any  # As the model gave them: an object, or the text that failed to be one.


class Outcome(NamedTuple):
    content: Any  # As JSON values.
    failed: bool
    trusted: bool = False  # Only a procedure is, which the flow's author wrote.


@dataclass(frozen=True)
class Turn:
    """An earlier reply, and either what was wrong with it or what came of its calls."""

    reply: str
    error: str = ""
    # The provider's own form of the reply, calls included, handed back unchanged (`Reply.blocks`).
    # Empty if they cannot be used, in which case `reply` and `calls` say the same.
    blocks: list[dict[str, Any]] = field(default_factory=list)
    calls: tuple[ToolCall, ...] = ()
    outcomes: tuple[Outcome, ...] = ()  # One for each call.


@dataclass(frozen=True)
class Question:
    instruction: str  # Trusted: written by the flow's author.
    data: Any  # Untrusted, as JSON values. Never joined to the instruction.
    schema: dict[str, Any] | None  # JSON Schema of an object. Without one, the answer is text.
    max_tokens: int
    turns: tuple[Turn, ...] = ()
    guidance: tuple[str, ...] = ()  # Trusted, from the most widely shared to the least.
    tools: tuple[Offered, ...] = ()


@dataclass(frozen=True)
class Reply:
    text: str
    # Only a complete reply may be parsed or has calls. `detail` says why another is not.
    ending: Ending = "complete"
    detail: str = ""
    model: str = ""  # As the provider reported it.
    request_id: str | None = None
    tokens: dict[str, int] = field(default_factory=dict)  # input, output, cache_read, cache_write
    cost: int | None = 0  # Millionths of a US dollar; None when the price is unknown.
    blocks: list[dict[str, Any]] = field(default_factory=list)
    calls: tuple[ToolCall, ...] = ()


class ProviderError(Exception):
    """No reply. A `transient` failure is worth asking again, after `retry_after` seconds if set."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        retry_after: float | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after
        self.request_id = request_id


class Model(Protocol):
    provider: str
    name: str

    def answer(self, question: Question) -> Reply:
        """Makes one request. Retrying belongs to the engine, which logs each attempt."""
