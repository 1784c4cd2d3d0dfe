import shutil

import pytest


def program(name, *other_names):
    """The path of an outside program. Without it the test is skipped, which fails in CI."""
    found = next(filter(None, map(shutil.which, (name, *other_names))), None)
    return found or pytest.skip(f"{name} is not installed")
