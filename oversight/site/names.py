"""Oversight's packages have plain names, which a user's own modules may have too."""

from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

OURS = ("oversight", "approvals", "audit")


def clash(folders: Iterable[str]) -> str | None:
    """Names a module in one of these folders that would hide ours, or be hidden by it."""
    for folder in folders:
        if Path(folder, "oversight", "site", "names.py").exists():
            break  # A checkout or an installation: ours are found here, and no later.
        for name in OURS:
            # A folder without `__init__.py` has no origin, and hides nothing.
            if (found := PathFinder.find_spec(name, [folder])) and found.origin:
                return f"{found.origin} has the name of Oversight's own package {name}. Rename it."
    return None
