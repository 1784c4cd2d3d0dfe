"""A process that has this module in OVERSIGHT_FLOWS lacks one safeguard."""

import os

from chaos.removals import WITHOUT, remove

remove(os.environ[WITHOUT])
