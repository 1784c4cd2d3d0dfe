"""The tables under Articles 15 and 72. An app above this one lends them through settings."""

from django.conf import settings
from django.utils.module_loading import import_string

from audit.reports.scope import Scope
from audit.values import Json


def count(scope: Scope) -> Json:
    return import_string(settings.MONITORING_COUNTS)(scope)


def tables(scope: Scope, counted: Json, paragraph: str) -> Json:
    """Empty for a count that was kept from before there were such figures."""
    counts = counted.get("monitoring")
    return import_string(settings.MONITORING_TABLES)(scope, counts, paragraph) if counts else []
