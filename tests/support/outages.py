from contextlib import contextmanager

from django.db import connection


@contextmanager
def log_refusing(type):
    """The database fails every write of one type of event."""
    if connection.vendor == "sqlite":
        create = f"""CREATE TRIGGER outage BEFORE INSERT ON audit_entry WHEN NEW.type = '{type}'
            BEGIN SELECT RAISE(ABORT, 'outage'); END"""
        drop = "DROP TRIGGER outage"
    else:
        create = f"ALTER TABLE audit_entry ADD CONSTRAINT outage CHECK (type <> '{type}') NOT VALID"
        drop = "ALTER TABLE audit_entry DROP CONSTRAINT outage"
    with connection.cursor() as cursor:
        cursor.execute(create)
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute(drop)
