"""Migration operations that make the database itself protect the log.

SQLite drops a table's triggers when a migration rebuilds it; apply them again after one that does.
"""

from typing import Any

from django.db.migrations import RunPython


def by_database(postgresql: list[str], sqlite: list[str]) -> RunPython:
    def run(apps: Any, editor: Any) -> None:
        for statement in sqlite if editor.connection.vendor == "sqlite" else postgresql:
            editor.execute(statement, params=None)

    return RunPython(run)


def refuse(table: str, *operations: str, same_row: str) -> RunPython:
    """Refuses UPDATE or DELETE, TRUNCATE, and SQLite's REPLACE, which skips delete triggers."""
    abort = f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
    return by_database(
        postgresql=[
            f"""CREATE TRIGGER {table}_append_only
                BEFORE {" OR ".join(operations)} OR TRUNCATE ON {table}
                FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()"""
        ],
        sqlite=[
            *(
                f"CREATE TRIGGER {table}_no_{name.lower()} BEFORE {name} ON {table} {abort}"
                for name in operations
            ),
            f"""CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table}
                WHEN EXISTS (SELECT 1 FROM {table} WHERE {same_row}) {abort}""",
        ],
    )
