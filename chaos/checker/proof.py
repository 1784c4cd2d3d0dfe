"""Verifies the export from its description: chains, bodies, an RFC 6962 tree and a signed note."""

import json
from base64 import b64decode
from collections.abc import Iterator
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from chaos.checker.history import History, place


def unverified(history: History) -> Iterator[str]:
    leaves = [sha256(b"\0" + line).digest() for line in history.lines]
    heads: dict[str, tuple[int, str]] = {}
    for line, leaf, body in zip(history.lines, leaves, history.bodies, strict=True):
        entry = json.loads(line)
        if (entry["seq"] - 1, entry["prev"]) != heads.get(entry["stream"], (0, None)):
            yield f"{place(entry)} does not follow the entry before it"
        heads[entry["stream"]] = entry["seq"], leaf.hex()
        if sha256(bytes.fromhex(body["salt"]) + body["body"].encode()).hexdigest() != entry["body"]:
            yield f"{place(entry)} has another body than it names"
    text, signature = history.seal.split("\n\n")
    _, size, root = text.splitlines()[:3]
    if (int(size), b64decode(root)) != (len(leaves), _root(leaves)):
        yield "the seal is not that of these entries"
    # A key begins with its algorithm's byte, and a signature with four that name the key.
    key = Ed25519PublicKey.from_public_bytes(b64decode(history.key.split("+", 2)[2])[1:])
    try:
        key.verify(b64decode(signature.split()[2])[4:], f"{text}\n".encode())
    except InvalidSignature:
        yield "the seal is not signed with the log's key"


def _root(level: list[bytes]) -> bytes:
    while len(level) > 1:
        pairs = [level[n : n + 2] for n in range(0, len(level), 2)]
        level = [sha256(b"\1" + b"".join(p)).digest() if p[1:] else p[0] for p in pairs]
    return level[0]
