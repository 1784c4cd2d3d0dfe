import os

import pytest

from tests.support.backend import ROOT


def shared_data(name):
    """Public test data lives beside the checkout. Only CI insists on it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists() and not os.environ.get("CI"):
        pytest.skip(f"../shared/data/{name} is not present")
    return path
