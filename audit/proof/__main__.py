"""`oversight audit verify`, which needs no database, settings or network."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from audit.errors import Invalid
from audit.proof.archive import INCOMPLETE, Archive, BadExport
from audit.proof.notes import MAX_NOTE_BYTES, BadNote, Seal, VerifierKey, open_seal
from audit.proof.verify import keys_of, verify

SUMMARY = (
    "Check an export offline. Exits with 1 if it is not intact, and 2 if it cannot be checked."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="F.zip")
    parser.add_argument(
        "--key", required=True, help="the verifier key, as `oversight audit key` prints it"
    )
    parser.add_argument(
        "--since",
        type=Path,
        action="append",
        default=[],
        metavar="OLD_SEAL",
        help="an earlier seal.txt that the export must extend; repeatable",
    )


def main(argv: Sequence[str]) -> int:
    parser = ArgumentParser(prog="oversight audit verify", description=SUMMARY)
    add_arguments(parser)
    return run(parser.parse_args(argv))


def run(options: Namespace) -> int:
    try:
        key = VerifierKey.parse(options.key)
        with options.file.open("rb") as file:
            keys, _, restores = keys_of(Archive(file), key)
            since = [_earlier_seal(path, keys) for path in options.since]
            found = verify(file, key, since)
    except BadExport as error:
        print(f"Verification failed. {error}", file=sys.stderr)
        return 1
    except (Invalid, OSError) as error:
        print(f"Nothing was verified. {error}", file=sys.stderr)
        return 2
    print(
        f"Verified {found.seal.origin}. Entries: {found.entries}. Streams: {found.streams}. "
        f"Erased: {found.erased}."
    )
    if found.filter is not None:
        print(f"{INCOMPLETE}The log has {found.seal.size} entries. Filter: {found.filter!r}")
    for restore in restores:
        print(restore)
    if keys[-1] != key:
        print(f"The given key has handed over. Confirm the new one with the operator: {keys[-1]}")
    for earlier in since:
        print(f"History was only extended since the seal of size {earlier.size}.")
    return 0


def _earlier_seal(path: Path, keys: Sequence[VerifierKey]) -> Seal:
    with path.open("rb") as file:
        try:
            return open_seal(file.read(MAX_NOTE_BYTES + 1), *keys)
        except BadNote as error:
            raise BadNote(f"{path} is not a seal of this log. {error}") from None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
