"""Settings for mypy's Django plugin: every app installed, and nothing written to the checkout."""

import os
import tempfile

_home = tempfile.TemporaryDirectory()
os.environ.update(OVERSIGHT_HOME=_home.name, OVERSIGHT_FLOWS="oversight.shop.flows")

from oversight.site.settings import *  # noqa: E402, F403
