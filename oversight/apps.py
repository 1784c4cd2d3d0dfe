import os
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from django.apps import AppConfig, apps
from django.conf import settings
from django.core import checks
from django.db.models.signals import post_migrate

from approvals.signals import run_ready
from audit import scrubbing
from oversight.engine import registry
from oversight.guidance import guidance_from
from oversight.operating import logs, permissions
from oversight.providers import models_named
from oversight.site.wake_ups import ring
from oversight.undo import flow as undo


class OversightConfig(AppConfig):
    name = "oversight"

    def ready(self) -> None:
        if settings.OVERSIGHT_LOG_FORMAT == "json":
            logs.capture_the_rest()
        checks.register(permissions.check_keys, checks.Tags.security, deploy=True)
        checks.register(permissions.check_role, checks.Tags.security, deploy=True)
        post_migrate.connect(permissions.close_database_file, sender=apps.get_app_config("audit"))
        scrubbing.protect(_own_secrets())
        # A broken flow module or model name stops every command at once, before it does anything.
        registry.load(settings.OVERSIGHT_FLOWS)
        undo.install()
        if settings.OVERSIGHT_MODEL:
            models_named(settings.OVERSIGHT_MODEL)
        guidance_from(settings.OVERSIGHT_GUIDANCE, "")
        run_ready.connect(ring)
        # Models cannot be imported before the apps are loaded.
        from approvals import erasure

        erasure.install()


def _own_secrets() -> Iterator[str]:
    for name in ("ANTHROPIC_API_KEY", "OVERSIGHT_OPENAI_KEY", "OVERSIGHT_METRICS_TOKEN"):
        yield os.environ.get(name, "").strip()
    for name, value in os.environ.items():
        ours = name.startswith(("OVERSIGHT_", "DATABASE_URL", "REDIS_URL"))
        if ours and "://" in value and (password := urlsplit(value).password):
            yield from (value, password, unquote(password))
    for key in (settings.OVERSIGHT_HOME / "keys").glob("*.key"):
        yield from key.read_text(errors="replace").split()
