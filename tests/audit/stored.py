"""Filling, checking and tampering with the log in the test's database."""

import io

from django.db import connection, transaction

from audit import keys, log
from audit.access import operator
from audit.events import event
from audit.export import export_zip
from audit.models import Body
from audit.proof.verify import verify


def fill(stream, count=1):
    return log.record(stream, *(event("tool.result", {"n": n}) for n in range(count)))


def erase(stream, *seqs):
    Body.objects.filter(stream=stream, seq__in=seqs).delete()
    log.record(stream, event("content.erased", {"erased": {stream: seqs}}))


def exported():
    file = io.BytesIO()
    export_zip(file, operator)
    return file


def verified(*since):
    return verify(exported(), keys.verifier_key(), since)


def tamper(*statements):
    """Does what the database's owner can: goes around the triggers, then puts them back."""
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            statements = ["SET LOCAL session_replication_role = replica", *statements]
        else:
            cursor.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
            triggers = dict(cursor.fetchall())
            drops = [f"DROP TRIGGER {name}" for name in triggers]
            statements = [*drops, *statements, *triggers.values()]
        for statement in statements:
            cursor.execute(statement)
