"""Tunes Python's garbage collector, which need not walk loaded code: that is never garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Spares a command the collections during its imports, and most of those at its exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def settle() -> None:
    """For a process that has loaded its code and now runs for long."""
    gc.freeze()
    gc.set_threshold(20_000)
