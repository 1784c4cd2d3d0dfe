"""The small interface between a decision point and whatever answers it."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Correction:
    """An earlier reply to the same question, and what was wrong with it."""

    reply: str
    error: str
    # The provider's own form of the reply, handed back unchanged (`Reply.blocks`).
    blocks: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Question:
    instruction: str  # Trusted: written by the flow's author.
    data: Any  # Untrusted, as JSON values. Never joined to the instruction.
    schema: dict[str, Any]  # JSON Schema of an object.
    max_tokens: int
    corrections: tuple[Correction, ...] = ()


@dataclass(frozen=True)
class Reply:
    text: str
    # Only a complete reply may be parsed. `detail` says why another is not.
    ending: Literal["complete", "truncated", "unusable", "refused"] = "complete"
    detail: str = ""
    model: str = ""  # As the provider reported it.
    request_id: str | None = None
    tokens: dict[str, int] = field(default_factory=dict)  # input, output, cache_read, cache_write
    cost: int | None = 0  # Millionths of a US dollar; None when the price is unknown.
    blocks: list[dict[str, Any]] = field(default_factory=list)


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
