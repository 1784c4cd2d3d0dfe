"""A hand-over is a note, signed by both keys, that one key of a log succeeds another."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import NamedTuple

import orjson

from audit.proof.notes import BadKey, BadNote, Seal, SignerKey, VerifierKey, open_note, sign_note

MAX_HANDOVERS = 1000
# Its second line is no number, so a hand-over cannot pass for a seal.
TITLE = "oversight key hand-over v1"
RESTORE_TITLE = "oversight restore v1"
_HEAD = r"(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n"
TEXT = re.compile(rf"{TITLE}\n(.+)\n(.+)\n{_HEAD}\n")
RESTORE_TEXT = re.compile(rf"{RESTORE_TITLE}\n(.+)\n(.+)\n{_HEAD}(\S+)\n{_HEAD}\n")


class Restore(NamedTuple):
    origin: str  # The new one.
    kept: Seal  # The backup's.
    cited: Seal  # The last that was known outside, as the operator gave it.

    def __str__(self) -> str:
        return (
            f"The log was restored from a backup that holds the first {self.kept.size} entries of "
            f"{self.kept.origin}, and continues as {self.origin}. The restore cites the seal of "
            f"{self.cited.origin} with {self.cited.size} entries and the root "
            f"{b64encode(self.cited.root).decode()}. What was logged after the backup is lost."
        )


class Succession(NamedTuple):
    keys: list[VerifierKey]  # Oldest first. Only the last may sign an export.
    seals: list[Seal]  # The history that each retired key handed over.
    restores: list[Restore]


def sign_handover(old: SignerKey, new: SignerKey, last: Seal) -> str:
    lines = [TITLE, old.verifier(), new.verifier(), last.size, b64encode(last.root).decode()]
    return sign_note("".join(f"{line}\n" for line in lines), old, new).decode()


def sign_restore(old: SignerKey, new: SignerKey, kept: Seal, cited: Seal) -> str:
    """The hand-over to a new origin, so that no origin ever has two histories."""
    lines = [RESTORE_TITLE, old.verifier(), new.verifier(), kept.size]
    lines += [b64encode(kept.root).decode(), cited.origin, cited.size]
    lines += [b64encode(cited.root).decode()]
    return sign_note("".join(f"{line}\n" for line in lines), old, new).decode()


def as_lines(notes: Iterable[str]) -> bytes:
    return b"".join(orjson.dumps(note) + b"\n" for note in notes)


def succession(notes: Iterable[str], trusted: VerifierKey) -> Succession:
    """Each link is signed from both ends, so trust in any one key reaches all of the others."""
    found = Succession([], [], [])
    for note in notes:
        if len(found.seals) == MAX_HANDOVERS:
            raise BadNote(f"A log may have at most {MAX_HANDOVERS:,} hand-overs.")
        old, new, seal, cited = _open(note)
        if not found.keys:
            found.keys.append(old)
        if old != found.keys[-1] or (new.name == old.name) != (cited is None):
            raise BadNote("A hand-over does not continue from the key before it.")
        found.keys.append(new)
        found.seals.append(seal)
        if cited:
            found.restores.append(Restore(new.name, seal, cited))
    if not found.keys:
        found.keys.append(trusted)
    if trusted not in found.keys:
        raise BadNote("No hand-over is from or to the given key.")
    return found


def _open(note: str) -> tuple[VerifierKey, VerifierKey, Seal, Seal | None]:
    restore = RESTORE_TEXT.match(note)
    if not (match := restore or TEXT.match(note)):
        raise BadNote("A hand-over is a title, two keys, a size and a root.")
    try:
        old, new = VerifierKey.parse(match[1]), VerifierKey.parse(match[2])
    except BadKey:
        raise BadNote("A hand-over names a malformed key.") from None
    for key in (old, new):
        open_note(note.encode(), key)
    cited = Seal(match[5], int(match[6]), b64decode(match[7]), b"") if restore else None
    return old, new, Seal(old.name, int(match[3]), b64decode(match[4]), b""), cited
