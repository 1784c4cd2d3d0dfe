"""What admins have put in force. It lives in one row, which every intent checks as it commits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from django.db import connection, transaction

from approvals import sql
from approvals.policy.parse import parse
from approvals.policy.verdicts import NO_PAST, Ground, Past, Policy, Proposal, Ruling
from approvals.words import Dial, Effect, Verdict, new_id
from audit import database
from audit.connections import private
from audit.language import gettext_noop

WRITE_CONTROL = "UPDATE approvals_control SET revision = ?, state = ? WHERE id = 1"
EVERYTHING = "*"
_DIAL_GROUNDS: dict[Dial | None, Ground] = {
    Dial.PLAN_ONLY: Ground(Verdict.DENY, "dial", gettext_noop("The flow's dial is at plan only.")),
    Dial.ASK_EVERY_WRITE: Ground(
        Verdict.ASK, "dial", gettext_noop("The flow's dial asks before every write.")
    ),
}


class Freeze(NamedTuple):
    id: str
    scope: str  # A flow, or EVERYTHING.
    start: datetime
    end: datetime | None
    reason: str
    by: str

    @classmethod
    def read(cls, stored: dict[str, Any]) -> "Freeze":
        times: dict[str, Any] = {
            name: stored[name] and datetime.fromisoformat(stored[name]) for name in ("start", "end")
        }
        return cls(**stored | times)

    def over(self, now: datetime) -> bool:
        return self.end is not None and self.end <= now

    def holds(self, now: datetime) -> bool:
        return self.start <= now and not self.over(now)


class Control:
    """Whatever is set for a flow holds for every flow nested in it."""

    def __init__(self, revision: str, state: dict[str, Any]) -> None:
        self.revision, self.state = revision, state
        self.layers: dict[str, str] = state.get("layers", {})
        self.dials = {flow: Dial(dial) for flow, dial in state.get("dials", {}).items()}
        self.halts: dict[str, dict[str, str]] = state.get("halts", {})  # By scope.
        self.freezes = [Freeze.read(stored) for stored in state.get("freezes", [])]

    @cached_property
    def policy(self) -> Policy:
        layers = [parse(text, name) for name, text in self.layers.items()]
        return Policy(layers, self.state.get("version", 0))

    def with_layer(self, layer: str, text: str) -> "Control":
        """What would be in force if this text were published."""
        return Control("", self.state | {"layers": self.layers | {layer: text}})

    def judge(self, call: Proposal, past: Past = NO_PAST, now: datetime | None = None) -> Ruling:
        """By policy and dials, and by freezes too if `now` is given."""
        ruling = self.policy.judge(call, past)
        return (
            ruling.with_grounds(self.steered(call, now)) if self.dials or self.freezes else ruling
        )

    def steered(self, call: Proposal, now: datetime | None = None) -> list[Ground]:
        if call.effect is Effect.READ:
            return []
        dials = (self.dials.get(flow) for flow in call.flows)
        grounds = [_DIAL_GROUNDS[dial] for dial in dials if dial in _DIAL_GROUNDS]
        grounds += [
            Ground(Verdict.DENY, "freeze", f"Writes are frozen: {freeze.reason}")
            for freeze in self._freezes_on(call.flows)
            if now and freeze.holds(now)
        ]
        return grounds

    def demands_plan(self, flows: Sequence[str]) -> bool:
        return any(self.dials.get(flow) is Dial.PLAN_FIRST for flow in flows)

    def halt_on(self, flows: Sequence[str]) -> str | None:
        return next((scope for scope in (EVERYTHING, *flows) if scope in self.halts), None)

    def next_freeze(self, flows: Sequence[str], now: datetime) -> datetime | None:
        return min((f.start for f in self._freezes_on(flows) if f.start > now), default=None)

    def _freezes_on(self, flows: Sequence[str]) -> list[Freeze]:
        return [freeze for freeze in self.freezes if freeze.scope in (EVERYTHING, *flows)]


_remembered = _UNREAD = Control("", {})


def remembered() -> Control:
    """May be out of date, which the commit that relies on it finds out."""
    control = _last_read() if private.get() else _remembered
    return control if control.revision else current()


def current() -> Control:
    global _remembered
    control = _last_read()
    for revision, state in database.rows(sql.READ_NEWER_CONTROL, control.revision):
        control = Control(revision, orjson.loads(state))
        if simulation := private.get():
            simulation.control = control
        else:
            _remembered = control
    return control


def _last_read() -> Control:
    """A private database has its own, so its policy and the real one never displace each other."""
    simulation = private.get()
    return getattr(simulation, "control", _UNREAD) if simulation else _remembered


def adopt(control: Control) -> None:
    """Puts it in force in the private database. Those that share it parse its policy once."""
    private.get().control = control
    database.rows(WRITE_CONTROL, control.revision, orjson.dumps(control.state).decode())


@contextmanager
def changing() -> Iterator[dict[str, Any]]:
    """A transaction that edits the state. No intent commits between its start and its end."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            # New share locks on a row overtake a waiting update for as long as they overlap.
            # Table locks queue fairly, so a change takes hold under any load.
            database.rows("LOCK TABLE approvals_control IN EXCLUSIVE MODE")
        state = orjson.loads(database.rows(sql.READ_NEWER_CONTROL, "")[0][1])
        yield state
        store(state)


def store(state: dict[str, Any]) -> None:
    database.rows(WRITE_CONTROL, new_id(), orjson.dumps(state).decode())
