"""Which paths a sandbox may be given."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from django.conf import settings

from oversight.errors import DefinitionError

# Programs and their libraries. Not all of /usr: applications and their secrets live there too.
SYSTEM = [
    *(Path(top, name) for top in ("/", "/usr") for name in ("bin", "sbin", "lib", "lib64")),
    *map(Path, ("/usr/libexec", "/usr/share", "/etc/alternatives", "/etc/ld.so.cache")),
]
# Through these a command could reach the worker's environment, the disks or local services.
_MACHINE = [Path(name) for name in ("/proc", "/sys", "/dev", "/run")]
_MEMORY = Path("/dev/shm")  # It holds other programs' memory, but a folder in it is like any other.


def check(read: Sequence[Path], write: Sequence[Path]) -> None:
    """Raises `DefinitionError`."""
    _keep_apart([*SYSTEM, *read, *write], [*_private()], "which holds Oversight's data or keys")
    outside_memory = [path for path in (*read, *write) if _MEMORY not in path.resolve().parents]
    _keep_apart(outside_memory, _MACHINE, "which leads out of the sandbox")
    _keep_apart(write, [*SYSTEM, *_steering()], "which a command must not change")


def _keep_apart(given: Sequence[Path], protected: Sequence[Path], why: str) -> None:
    real = {path.resolve() for path in protected}
    for path in map(Path.resolve, given):
        for other in real:
            if path.is_relative_to(other) or other.is_relative_to(path):
                raise DefinitionError(f"A sandbox cannot have {path}: it overlaps {other}, {why}.")


def _private() -> Iterator[Path]:
    # A flow's unit test has no settings, and runs beside a home all the same.
    named = Path(os.environ.get("OVERSIGHT_HOME") or ".oversight").expanduser()
    home: Path = _setting("OVERSIGHT_HOME") or named
    # Any of these may be a link to another volume.
    yield from (home, *home.glob("*"), *home.glob("keys/*"))


def _steering() -> Iterator[Path]:
    """The code and files that decide what is allowed."""
    root = Path(__file__).parents[2]
    yield from (root / name for name in ("oversight", "approvals", "audit", "templates"))
    yield Path(sys.prefix)
    modules = (sys.modules.get(name) for name in _setting("OVERSIGHT_FLOWS") or ())
    files = [getattr(module, "__file__", None) for module in modules]
    files += [_setting("OVERSIGHT_MANAGED_POLICY"), *(_setting("OVERSIGHT_GUIDANCE") or ())]
    yield from map(Path, filter(None, files))


def _setting(name: str) -> Any:
    return getattr(settings, name, None) if settings.configured else None
