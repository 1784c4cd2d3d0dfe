"""JSON-RPC from the client. What a server might read differently from us is refused.

The server is sent what was parsed, written anew, and never the client's own bytes.
"""

import json
import re
from contextlib import suppress
from typing import Any

Message = dict[str, Any]

CALL = "tools/call"
MAX_BYTES = 32 * 2**20
NOT_JSON, INVALID, FAILED, MISMATCH = -32700, -32600, -32603, -32020
_ENVELOPE = {"jsonrpc", "id", "method", "params", "result", "error"}


class Malformed(Exception):
    def __init__(self, cause: str, sent: Any = None, code: int = INVALID) -> None:
        super().__init__(f"Refused by oversight mcp-proxy: {cause}")
        requests = [each for each in parts(sent) if request_id(each) is not None]
        errors = [error(each["id"], code, str(self)) for each in requests]
        errors = errors or [error(None, code, str(self))]
        self.reply = errors if requests and isinstance(sent, list) else errors[0]


def parse(data: bytes) -> Message | list[Message]:
    if len(data) > MAX_BYTES:
        raise Malformed(f"A message may have {MAX_BYTES:,} bytes.")
    try:
        sent: Message | list[Message] = json.loads(data.decode(), object_pairs_hook=_unrepeated)
        json.dumps(sent, allow_nan=False)
    except (ValueError, RecursionError) as fault:
        raise Malformed(
            f"It is not plain JSON. {fault!s:.200}", leniently(data), NOT_JSON
        ) from None
    for message in sent if isinstance(sent, list) and sent else [sent]:
        if cause := _fault(message, batched=message is not sent):
            raise Malformed(cause, sent)
    return sent


def _unrepeated(pairs: list[tuple[str, Any]]) -> Message:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("An object repeats a key.")
    return found


def _fault(message: Any, batched: bool) -> str | None:
    if not isinstance(message, dict) or not message.keys() <= _ENVELOPE:
        return "A message is an object with no keys but those of JSON-RPC."
    method = message.get("method", "")
    if not isinstance(method, str) or not re.fullmatch("[!-~]*", method):
        return "A method is named in printable ASCII."
    if re.sub("[^a-z]", "", method.lower()) != "toolscall":
        return None
    if method != CALL or batched or not has_id(message):
        return f"A tool is called by {CALL}, with an id, and outside any batch."
    return _call_fault(message.get("params"))


def _call_fault(params: Any) -> str | None:
    if not isinstance(params, dict) or not isinstance(params.get("name"), str):
        return "A call needs the tool's name."
    if not all(isinstance(params.get(key), dict | None) for key in ("arguments", "_meta")):
        return "A call's arguments and _meta are objects."
    # Some JSON readers, such as Go's, ignore the case of keys.
    for keys in ({*params, "arguments"}, params.get("arguments") or ()):
        if len({key.casefold() for key in keys}) < len(keys):
            return "Two keys of the call differ only in case."
    return None


def leniently(data: bytes | str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(data)


def parts(sent: Any) -> list[Message]:
    return [each for each in (sent if isinstance(sent, list) else [sent]) if isinstance(each, dict)]


def has_id(message: Message) -> bool:
    return type(message.get("id")) in (str, int)


def request_id(sent: Any) -> Any:
    """None for a notification, a reply or a batch."""
    return sent["id"] if isinstance(sent, dict) and "method" in sent and has_id(sent) else None


def is_call(sent: Any) -> bool:
    return isinstance(sent, dict) and sent.get("method") == CALL


def within(message: Message, key: str) -> Message:
    """The object under that key, or an empty one."""
    found = message.get(key)
    return found if isinstance(found, dict) else {}


def written(sent: Any) -> bytes:
    """In ASCII and without white space, so that nothing in it can pass for the end of a line."""
    return json.dumps(sent, separators=(",", ":")).encode()


def error(id: Any, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}


def refusal(id: Any, text: str) -> Message:
    """A result rather than an error, so that the model reads the reason."""
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return {"jsonrpc": "2.0", "id": id, "result": result | {"resultType": "complete"}}
