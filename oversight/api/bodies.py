"""Reads a request's body as JSON that can mean only one thing."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from django.http import HttpRequest
from ninja.parser import Parser

from audit.errors import Invalid, Refused, TooLarge
from audit.values import Json

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 32
TOO_DEEP = f"The body is nested more than {MAX_DEPTH} levels deep."


class Malformed(Refused):
    code = "malformed"


class LengthRequired(Refused):
    status = 411
    code = "length_required"


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return parse(request.body)


def check_length(request: HttpRequest, most: int) -> None:
    """Goes by the headers, so that a body past the limit is never read."""
    length = request.headers.get("Content-Length")
    # Django would take a chunked body for an empty one.
    if not length and "Transfer-Encoding" in request.headers:
        raise LengthRequired("Send the body with a Content-Length, not in chunks.")
    if length and not length.isdecimal():
        raise Malformed("Content-Length is not a number.")
    if length and Decimal(length) > most:
        raise TooLarge(f"A body may have at most {most:,} bytes.")


def parse(body: bytes) -> dict[str, Json]:
    try:
        value = json.loads(
            body.decode(),
            object_pairs_hook=_object,
            parse_int=_integer,
            parse_float=_number,
            parse_constant=_constant,
        )
    except UnicodeDecodeError as error:
        raise Malformed(f"The body is not UTF-8, at byte {error.start}.") from None
    except json.JSONDecodeError as error:
        raise Malformed(f"The body is not JSON: {error}.") from None
    except RecursionError:
        raise Invalid(TOO_DEEP) from None
    if not isinstance(value, dict):
        raise Invalid("The body must be a JSON object.")
    _check(value, MAX_DEPTH)
    return value


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise Invalid(f"The key {key[:100]!r} appears twice in one object.")
        found[key] = value
    return found


def _integer(text: str) -> int:
    if len(text) > 20 or not -(2**63) <= (number := int(text)) < 2**63:
        raise _inexact(text)
    return number


def _number(text: str) -> float | int:
    """A float, but only one that a `Decimal` argument turns back into the value that was sent."""
    number = float(text)
    try:
        sent = Decimal(text)
    except InvalidOperation:
        raise _inexact(text) from None
    if Decimal(repr(number)) != sent:
        raise _inexact(text)
    # An `int` argument would get the float's binary value, which differs from 2**53 on.
    return int(sent) if 2**53 <= abs(number) < 2**63 else number


def _inexact(text: str) -> Invalid:
    shown = text if len(text) <= 40 else f"{text[:40]}…"
    return Invalid(f"The number {shown} has too many digits to be kept exactly.")


def _constant(name: str) -> NoReturn:
    raise Malformed(f"The body is not JSON: {name} is not a JSON number.")


def _check(value: Json, room: int) -> None:
    if isinstance(value, str):
        _check_text(value)
    elif isinstance(value, dict | list):
        if not room:
            raise Invalid(TOO_DEEP)
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, room - 1)


def _check_text(text: str) -> None:
    if "\0" in text:
        raise Invalid("Text in the body contains a NUL character.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Invalid("Text in the body contains a lone surrogate, which is not Unicode.") from None
