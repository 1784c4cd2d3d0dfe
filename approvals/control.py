"""What admins have put in force. It lives in one row, which every intent checks as it commits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from django.db import connection, transaction

from approvals import sql
from approvals.policy.parse import parse
from approvals.policy.verdicts import Policy
from approvals.words import new_id
from audit import database

WRITE_CONTROL = "UPDATE approvals_control SET revision = ?, state = ? WHERE id = 1"


class Control:
    def __init__(self, revision: str, state: dict[str, Any]) -> None:
        self.revision = revision
        self.layers: dict[str, str] = state.get("layers", {})
        rules = (rule for layer, text in self.layers.items() for rule in parse(text, layer))
        self.policy = Policy(rules, state.get("version", 0))


_remembered = Control("", {})


def remembered() -> Control:
    """May be out of date, which the commit that relies on it finds out."""
    return _remembered if _remembered.revision else current()


def current() -> Control:
    global _remembered
    [(revision, state)] = database.rows(sql.READ_CONTROL)
    control = _remembered
    if control.revision != revision:
        control = _remembered = Control(revision, orjson.loads(state))
    return control


@contextmanager
def changing() -> Iterator[dict[str, Any]]:
    """A transaction that edits the state. No intent commits between its start and its end."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            # New share locks on a row overtake a waiting update for as long as they overlap.
            # Table locks queue fairly, so a change takes hold under any load.
            database.rows("LOCK TABLE approvals_control IN EXCLUSIVE MODE")
        state = orjson.loads(database.rows(sql.READ_CONTROL)[0][1])
        yield state
        store(state)


def store(state: dict[str, Any]) -> None:
    database.rows(WRITE_CONTROL, new_id(), orjson.dumps(state).decode())
