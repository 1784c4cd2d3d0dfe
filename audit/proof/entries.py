"""The rules for one entry and its body, which hold in an export and in the live log alike."""

from array import array
from hashlib import sha256
from typing import Any

import orjson

from audit.proof.archive import BadExport

FORMAT = 1
SALT_BYTES = 16
ERASURE = "content.erased"
POLICY = "policy."
UNERASED = "has no body, and no later erasure names it"

Fields = dict[str, Any]


class Fault(Exception):
    """The end of a sentence that begins with the entry's place, which the caller knows."""


def parse_entry(line: bytes, number: int) -> Fields:
    try:
        entry = orjson.loads(line)
    except orjson.JSONDecodeError:
        raise BadExport(f"The entry on line {number} is not JSON.") from None
    if type(entry) is not dict or entry.get("v") != FORMAT:
        raise BadExport(f"The entry on line {number} is not in format {FORMAT}.")
    if not (
        type(entry.get("stream")) is type(entry.get("type")) is type(entry.get("body")) is str
        and type(entry.get("seq")) is int
        and "prev" in entry
    ):
        raise BadExport(
            f"The entry on line {number} lacks a valid stream, seq, type, prev or body."
        )
    return entry


def follows(entry: Fields, seq: int, leaf: bytes) -> bool:
    """Whether `entry` records the leaf hash of the stream's entry `seq`, 0 before the first."""
    if entry["seq"] != seq + 1:
        raise Fault(f"stands where seq {seq + 1} of its stream belongs")
    if entry["prev"] == (leaf.hex() or None):
        return True
    if not seq:
        raise Fault("begins its stream, yet names a previous entry")
    return False


def parse_body(salt: str, text: str) -> tuple[bytes, bytes]:
    raw = bytes.fromhex(salt)
    # A longer salt could swallow the start of the text and still give the same digest.
    if len(raw) != SALT_BYTES:
        raise ValueError
    return raw, text.encode()


def check_body(entry: Fields, body: tuple[bytes, bytes] | None) -> None:
    """A missing body also needs an erasure, which the caller looks for."""
    if body is None:
        if entry["type"] == ERASURE or entry["type"].startswith(POLICY):
            raise Fault("has no body, though its type is never erased")
        return
    digest = sha256(body[0])
    digest.update(body[1])
    if digest.hexdigest() != entry["body"]:
        raise Fault("has a body that does not match its digest")


def erased_by(text: bytes | str) -> dict[str, "array[int]"]:
    """The sequence numbers that an erasure's body names, by stream."""
    try:
        return {name: array("Q", seqs) for name, seqs in orjson.loads(text)["erased"].items()}
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise Fault("is an erasure that does not list what it erased") from None
