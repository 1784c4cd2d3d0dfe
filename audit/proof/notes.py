"""C2SP signed notes with Ed25519 keys, and the seals that are written as such notes."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from audit.errors import Invalid

MAX_NOTE_BYTES = 2**20
MAX_SIGNATURES = 100
ED25519 = b"\1"
PRIVATE = "PRIVATE+KEY+"

NAME = r"[^\s+\x00-\x1f\ud800-\udfff]+"
BASE64 = r"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
KEY = re.compile(rf"({NAME})\+([0-9a-f]{{8}})\+([A-Za-z0-9+/]{{44}})")
SIGNATURE = re.compile(rf"— ({NAME}) (?=.{{8}})({BASE64})")
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")
# Lines after the root are extensions, which a reader skips.
SEAL = re.compile(r"(.+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:.+\n)*+")


class BadKey(Invalid):
    code = "bad_key"


class BadNote(Invalid):
    code = "bad_note"


@dataclass(frozen=True)
class VerifierKey:
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        if text.startswith(PRIVATE):
            raise BadKey("This is a private key. `oversight audit key` prints the verifier key.")
        name, key_id, public = _parse_key(text)
        key = cls(name, public)
        if key.id != key_id:
            raise BadKey("The key's id does not match its name and value. Was it copied whole?")
        return key

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return _key_text(self, self.public)


@dataclass(frozen=True)
class SignerKey:
    name: str
    seed: bytes = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "SignerKey":
        name, key_id, seed = _parse_key(text.removeprefix(PRIVATE))
        key = cls(name, seed)
        if key.verifier().id != key_id:
            raise BadKey("The private key's id does not match its name and value.")
        return key

    def verifier(self) -> VerifierKey:
        private = Ed25519PrivateKey.from_private_bytes(self.seed)
        return VerifierKey(self.name, private.public_key().public_bytes_raw())

    def secret_text(self) -> str:
        return PRIVATE + _key_text(self.verifier(), self.seed)

    def signature_line(self, text: str) -> str:
        signature = Ed25519PrivateKey.from_private_bytes(self.seed).sign(text.encode())
        return f"— {self.name} {b64encode(self.verifier().id + signature).decode()}\n"


class Seal(NamedTuple):
    origin: str
    size: int
    root: bytes
    note: bytes  # The signed form, as it is stored and handed out.


def sign_note(text: str, *keys: SignerKey) -> bytes:
    """`text` must end with a newline."""
    return "".join([text, "\n", *(key.signature_line(text) for key in keys)]).encode()


def open_note(note: bytes, *keys: VerifierKey) -> str:
    """The text, if one of the keys signed it and none of their signatures is false."""
    text, lines = _split(note)
    trusted = {(key.name, key.id): key for key in keys}
    signed = False
    for line in lines:
        if not (match := SIGNATURE.fullmatch(line)):
            raise BadNote("A signature line is malformed.")
        signature = b64decode(match[2])
        if key := trusted.get((match[1], signature[:4])):
            try:
                Ed25519PublicKey.from_public_bytes(key.public).verify(signature[4:], text.encode())
            except InvalidSignature:
                raise BadNote("The signature does not match the text.") from None
            signed = True
    if not signed:
        raise BadNote("No signature is by the given key.")
    return text


def sign_seal(size: int, root: bytes, key: SignerKey, *others: SignerKey) -> Seal:
    text = f"{key.name}\n{size}\n{b64encode(root).decode()}\n"
    return Seal(key.name, size, root, sign_note(text, key, *others))


def open_seal(note: bytes, key: VerifierKey, *others: VerifierKey) -> Seal:
    if not (match := SEAL.fullmatch(open_note(note, key, *others))):
        raise BadNote("The signed text is not an origin, a size and a root.")
    named = [each for each in (key, *others) if each.name == match[1]]
    if not named:
        raise BadNote(f"The seal is of the log {match[1]!r}, and the key is of {key.name!r}.")
    if len(named) <= len(others):
        open_note(note, *named)  # A key of one origin does not speak for another.
    return Seal(match[1], int(match[2]), b64decode(match[3]), note)


def _split(note: bytes) -> tuple[str, Sequence[str]]:
    if len(note) > MAX_NOTE_BYTES:
        raise BadNote(f"A note may have at most {MAX_NOTE_BYTES:,} bytes.")
    try:
        whole = note.decode()
    except UnicodeDecodeError:
        raise BadNote("The note is not UTF-8.") from None
    if CONTROL.search(whole):
        raise BadNote("The note holds a control character. Were its line ends converted?")
    text, gap, signatures = whole.rpartition("\n\n")
    if not gap or not signatures.endswith("\n"):
        raise BadNote("A note is text, a blank line and signature lines, each with its newline.")
    lines = signatures[:-1].split("\n")
    if len(lines) > MAX_SIGNATURES:
        raise BadNote(f"A note may have at most {MAX_SIGNATURES} signatures.")
    return text + "\n", lines


def _parse_key(text: str) -> tuple[str, bytes, bytes]:
    if not (match := KEY.fullmatch(text.strip())):
        raise BadKey("A key has the form NAME+ID+BASE64, as `oversight audit key` prints it.")
    value = b64decode(match[3])
    if value[:1] != ED25519:
        raise BadKey("The key is not an Ed25519 key.")
    return match[1], bytes.fromhex(match[2]), value[1:]


def _key_text(key: VerifierKey, value: bytes) -> str:
    return f"{key.name}+{key.id.hex()}+{b64encode(ED25519 + value).decode()}"
