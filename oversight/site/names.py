"""A user's modules may have the plain names of Oversight's packages, or of its libraries."""

from collections.abc import Iterable
from importlib.machinery import PathFinder
from importlib.util import find_spec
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


def hidden(modules: Iterable[str], folder: str) -> str | None:
    """Names a flow module in the folder, in place of which an installed one would be loaded."""
    for name in {module.strip().partition(".")[0] for module in modules} - {"", *OURS}:
        own = PathFinder.find_spec(name, [folder])
        if not (own and own.origin and (loaded := find_spec(name)) and loaded.origin):
            continue
        if Path(loaded.origin).resolve() != Path(own.origin).resolve():
            return f"{own.origin} is hidden by {loaded.origin}. Rename or remove it."
    return None
