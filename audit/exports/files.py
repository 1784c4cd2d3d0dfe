"""Where exports are kept: a private folder for each job, in `OVERSIGHT_HOME/exports`."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from django.conf import settings

from audit.errors import Refused
from audit.models import Job

KIND = "export"


def folder() -> Path:
    return Path(settings.OVERSIGHT_HOME, "exports")


def path_of(token: str, format: str) -> Path:
    return folder() / token / f"export.{format}"


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, and only its owner can read it.

    The draft has a folder of its own, which a writer may use for further scratch files.
    """
    try:
        if path.exists() and not path.is_file():
            raise Refused(f"{path} is not a regular file.")
        with TemporaryDirectory(prefix=".export-", dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.touch(mode=0o600)
            with draft.open("wb") as out:
                yield out
                out.flush()
                os.fsync(out.fileno())
            draft.replace(path)
    except OSError as error:
        raise Refused(f"{path} cannot be written: {error.strerror}.") from None


def remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def delete_files() -> None:
    """Every export and draft. Their jobs stay, and their pages say why the file is gone."""
    for path in list(folder().glob("*")):
        remove(path)


def prune() -> None:
    """Removes the files of jobs that are gone, failed or cancelled."""
    found = list(folder().glob("*"))  # Before the jobs are read, so that no new file is missed.
    wanted = Job.objects.filter(kind=KIND).exclude(status__in=["failed", "cancelled"])
    tokens = set(wanted.values_list("about", flat=True))
    for path in found:
        if path.name not in tokens:
            remove(path)
