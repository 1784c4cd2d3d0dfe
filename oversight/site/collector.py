"""Tunes Python's garbage collector for a process that has loaded its code and now runs for long."""

import gc


def settle() -> None:
    gc.freeze()  # Loaded code is never garbage, so the collector need not walk it.
    gc.set_threshold(20_000)
