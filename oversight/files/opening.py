"""Opens PDFs and photos in a process of their own, so a bad one can take nothing else down."""

import subprocess
import sys
import threading
from pathlib import Path

from audit.errors import Invalid, Refused

SECONDS = 20
_PROGRAM = Path(__file__).with_name("opener.py")
_places = threading.BoundedSemaphore(2)


class Unreadable(Invalid):
    code = "unreadable"


class Busy(Refused):
    status = 503
    code = "busy"


def text_of(pdf: bytes) -> str:
    return _open(pdf, "text").decode()


def pages_in(pdf: bytes) -> int:
    return int(_open(pdf, "count"))


def page_of(pdf: bytes, number: int) -> bytes:
    """As a JPEG. The first page is 1."""
    return _open(pdf, "page", str(number))


def redrawn(photo: bytes) -> bytes:
    """As a JPEG that holds its pixels and nothing else."""
    return _open(photo, "photo")


def _open(data: bytes, *job: str) -> bytes:
    if not _places.acquire(timeout=SECONDS):
        raise Busy("Too many files are being opened. Try again.")
    try:
        command = [sys.executable, "-P", str(_PROGRAM), *job]
        done = subprocess.run(command, input=data, capture_output=True, timeout=SECONDS, env={})
    except subprocess.TimeoutExpired:
        raise Unreadable(f"The file could not be opened within {SECONDS} s.") from None
    finally:
        _places.release()
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise Unreadable(f"The file is damaged, locked or too large to open. {cause}".strip())
    return done.stdout
