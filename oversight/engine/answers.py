"""The type that a decision point asks for, as a schema and as a parser of replies."""

import re
from functools import lru_cache
from typing import Any

import pydantic
from pydantic import ValidationError, create_model

from audit.errors import Invalid, explain
from audit.values import Json, canonical, plain
from oversight.engine.codecs import Codec
from oversight.errors import DefinitionError
from oversight.providers.base import Question, Reply, ToolCall

WRAPPER = "AnswerAsObject"
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # Of a validator; it differs in every process.


class AnswerType:
    def __init__(self, output: Any) -> None:
        self.name: str = (
            output.__name__ if isinstance(output, type) else _ADDRESS.sub("", repr(output))
        )
        self.codec = Codec(output, f"The answer {self.name}")
        try:
            # Structured output must be an object, so anything else travels as {"value": …}.
            self._wrapped = "properties" not in self.codec.adapter.json_schema()
            wire = create_model(WRAPPER, value=(output, ...)) if self._wrapped else output
            self._wire: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(wire)
            self.schema = self._wire.json_schema()
        except pydantic.PydanticUserError as error:
            raise DefinitionError(f"{self.name} has no JSON Schema: {error}") from None

    def parse(self, text: str) -> Json:
        """The stored form of a reply's value. Raises `ValueError` with words for the model."""
        try:
            parsed = self._wire.validate_json(text, by_name=True)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        try:
            return self.codec.encode_result(
                parsed.value if self._wrapped else parsed, validated=True
            )
        except Invalid as error:
            raise TypeError(str(error)) from None  # Not something that the model can mend.


def _proposing(value: Any) -> Reply | None:
    calls = tuple(value) if type(value) is list else (value,)
    proposed = calls and all(isinstance(call, ToolCall) for call in calls)
    return Reply("", calls=calls) if proposed else None


def scripted_reply(question: Question, value: Any) -> Reply:
    """What a model would send that gave this answer, or proposed these calls."""
    if proposal := _proposing(value):
        return proposal
    if question.schema is None:
        return Reply(str(value))
    wrapped = question.schema.get("title") == WRAPPER
    return Reply(canonical(plain({"value": value} if wrapped else value)).decode())


@lru_cache(maxsize=1000)
def _remembered(output: Any, spelling: str) -> AnswerType:
    return AnswerType(output)


def answer_type(output: Any) -> AnswerType:
    # Unions and literals are equal in any order, but their names, which replay matches, are not.
    return _remembered(output, repr(output))
