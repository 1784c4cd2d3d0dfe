from django.apps import AppConfig
from django.conf import settings

from approvals.signals import run_ready
from oversight.engine import registry
from oversight.providers import model_named
from oversight.site.wake_ups import wake
from oversight.undo import flow as undo


class OversightConfig(AppConfig):
    name = "oversight"

    def ready(self) -> None:
        # A broken flow module or model name stops every command at once, before it does anything.
        registry.load(settings.OVERSIGHT_FLOWS)
        undo.install()
        if settings.OVERSIGHT_MODEL:
            model_named(settings.OVERSIGHT_MODEL)
        run_ready.connect(wake)
