"""`oversight audit verify`, which needs no database, settings or network."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from audit.errors import Invalid
from audit.proof.archive import BadExport
from audit.proof.notes import MAX_NOTE_BYTES, BadNote, Seal, VerifierKey, open_seal
from audit.proof.verify import verify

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
        since = [_earlier_seal(path, key) for path in options.since]
        with options.file.open("rb") as file:
            seal, streams, erased = verify(file, key, since)
    except BadExport as error:
        print(f"Verification failed. {error}", file=sys.stderr)
        return 1
    except (Invalid, OSError) as error:
        print(f"Nothing was verified. {error}", file=sys.stderr)
        return 2
    print(f"Verified {seal.origin}. Entries: {seal.size}. Streams: {streams}. Erased: {erased}.")
    for earlier in since:
        print(f"History was only extended since the seal of size {earlier.size}.")
    return 0


def _earlier_seal(path: Path, key: VerifierKey) -> Seal:
    with path.open("rb") as file:
        try:
            return open_seal(file.read(MAX_NOTE_BYTES + 1), key)
        except BadNote as error:
            raise BadNote(f"{path} is not a seal of this log. {error}") from None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
