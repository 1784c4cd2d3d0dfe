"""Who can read the keys and alter the log: what `check --deploy` adds to Django's checks."""

from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core import checks
from django.db import Error, connection

# An owner can give itself any right, and switch a trigger off.
CAN_ALTER = """
    SELECT current_user FROM pg_class
    WHERE oid IN ('audit_entry'::regclass, 'audit_leaf'::regclass)
    AND (pg_has_role(relowner, 'MEMBER') OR has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE'))"""


def close_database_file(**_: Any) -> None:
    """SQLite lets everyone read its files, and so may a home that the operator made."""
    for file in settings.OVERSIGHT_HOME.glob("oversight.sqlite3*"):
        with suppress(FileNotFoundError):  # The last connection takes the journal with it.
            file.chmod(0o600)


def check_keys(**_: Any) -> list[checks.CheckMessage]:
    folder = settings.OVERSIGHT_HOME / "keys"
    if not any(path.stat().st_mode & 0o077 for path in (folder, *folder.glob("*.key"))):
        return []
    fault = f"Other accounts have rights to {folder} or a key in it."
    return [checks.Warning(fault, f"chmod -R go= {folder}", id="oversight.W001")]


def check_role(**_: Any) -> list[checks.CheckMessage]:
    if not (fault := _fault_of_role()):
        return []
    hint = "Connect to PostgreSQL as oversight_app: see docs/deployment.md."
    return [checks.Warning(fault, hint, id="oversight.W002")]


def _fault_of_role() -> str:
    if connection.vendor != "postgresql":
        return "SQLite has no roles, so every process of Oversight can alter the log."
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM audit_entry WHERE false")  # Fails without grants.sql.
            cursor.execute(CAN_ALTER)
            role = cursor.fetchone()
    except Error as error:
        return f"The log cannot be read: {str(error).splitlines()[0]}."
    return f"The database role {role[0]} can alter the log." if role else ""
