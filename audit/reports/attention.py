"""The section under Art. 14(4)(b). An app above this one lends its figures through settings."""

from django.conf import settings
from django.utils.module_loading import import_string

from audit.reports.scope import Scope
from audit.values import Json

PARAGRAPH = "14(4)(b)"


def count(scope: Scope) -> Json:
    return import_string(settings.ATTENTION_COUNTS)(scope)


def section(scope: Scope, counted: Json) -> Json:
    """None for a count that was kept from before there were such figures."""
    counts = counted.get("attention")
    return counts and import_string(settings.ATTENTION_SECTION)(scope, counts)
