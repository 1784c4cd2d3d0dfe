"""Takes a safeguard out of the harness's own processes, to show that the checker notices.

Each hook names what it replaces, and raises if that has moved or been reworded.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pkgutil import resolve_name
from typing import Any, NamedTuple
from unittest.mock import patch

from django.db import Error
from django.db.migrations import RunPython

WITHOUT = "CHAOS_WITHOUT"  # The variable that tells a process which safeguard it lacks.
Alter = Callable[[Any], Any]  # From the original to its replacement.


class Removal(NamedTuple):
    finding: str  # The kind that the checker must report.
    hooks: dict[str, Alter]


def _replacing(*conditions: str, by: str = "true") -> Alter:
    def alter(sql: str) -> str:
        for condition in conditions:
            if condition not in sql:
                raise LookupError(f"{condition!r} is no longer in {sql!r}")
            sql = sql.replace(condition, by)
        return sql

    return alter


def _giving(value: Any) -> Alter:
    return lambda original: lambda *arguments, **named: value


def _intents_later(commit: Any) -> Any:
    def later(journal: Any, event: Any, *conditions: Any) -> None:
        if event.type == "tool.intent":
            journal.add(event)
        else:
            commit(journal, event, *conditions)

    return later


def _errors_ignored(apply: Any) -> Any:
    def ignoring(*arguments: Any, **named: Any) -> None:
        with suppress(Error):
            apply(*arguments, **named)

    return ignoring


def _keyless(start: Any) -> Any:
    return lambda *arguments, idempotency_key: start(*arguments)


REMOVALS = {
    "intent-first": Removal(
        "unrecorded", {"approvals.gate.journal.Journal.commit": _intents_later}
    ),
    "failing-closed": Removal("lost", {"audit.database.apply": _errors_ignored}),
    "doubt": Removal(
        "repeated",
        {"oversight.engine.calls.ToolStep._after_error": lambda _: lambda step, _: step._enter()},
    ),
    "request-key": Removal("repeated", {"approvals.runs.start": _keyless}),
    "quorum": Removal("unauthorised", {"approvals.checkpoints.votes.satisfied": _giving(True)}),
    "plan": Removal("unplanned", {"approvals.gate.contract.fits": _giving(True)}),
    "last-check": Removal(
        "after a halt",
        {"approvals.sql.SAME_CONTROL.sql": _replacing("locked.revision = given.revision")},
    ),
    "fence": Removal(
        "after the end",
        {
            f"approvals.sql.{name}.sql": _replacing(
                f"{row}.epoch = g.epoch", f"{row}.status || '' = 'running'"
            )
            for name, row in (("HOLD_RUN", "locked"), ("KEEP_RUN", "r"))
        },
    ),
    "one-decision": Removal(
        "settled twice",
        {
            "approvals.checkpoints.decisions.require_decider": _giving(None),
            "approvals.sql.CLOSE_CHECKPOINT.sql": _replacing("c.status || '' = 'pending'"),
        },
    ),
    "takeover": Removal(
        "stuck",
        {"approvals.sql.CLAIM_RUNS": _replacing("due <= ?", by="due <= ? AND status <> 'running'")},
    ),
    "triggers": Removal("unverified", {"audit.triggers.refuse": _giving(RunPython(lambda *_: 0))}),
}


def remove(name: str) -> ExitStack:
    """Closing what it returns puts the safeguard back."""
    with ExitStack() as stack:
        for target, alter in REMOVALS[name].hooks.items():
            stack.enter_context(patch(target, alter(resolve_name(target))))
        return stack.pop_all()
