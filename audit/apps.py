from typing import Any

from django.apps import AppConfig
from django.core.management import CommandError
from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models.signals import post_migrate

from audit.connections import private
from audit.errors import Refused


class AuditConfig(AppConfig):
    name = "audit"

    def ready(self) -> None:
        post_migrate.connect(prepare_keys, sender=self)
        # Models cannot be imported before the apps are loaded.
        from audit.erasure import access_request
        from audit.incidents import dossier

        access_request.install()
        dossier.install()


def prepare_keys(using: str, **details: Any) -> None:
    # Models cannot be imported before the apps are loaded.
    from audit import keys
    from audit.models import KeyRecord

    if using != DEFAULT_DB_ALIAS or private.get():
        return
    # `migrate` also ends here after migrating only another app.
    if KeyRecord._meta.db_table in connection.introspection.table_names():
        try:
            keys.prepare()
        except Refused as refusal:
            raise CommandError(str(refusal)) from None
