"""What a text of policy would take from the control register. An app above this one knows."""

from typing import NamedTuple

from django.conf import settings
from django.utils.module_loading import import_string


class Loss(NamedTuple):
    requirement: int
    message: str


def losses(text: str, layer: str) -> list[Loss]:
    """The text must parse."""
    return [*import_string(settings.REGISTER_LOSSES)(text, layer)]
