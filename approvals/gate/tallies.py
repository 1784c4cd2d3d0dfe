"""Counts calls for limits and for `once=`, exactly, whatever other workers do meanwhile.

A tally is a chain of rows with running totals. A call adds the next row in the commit of its
intent, which fails if another call has added that row since it was read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Context, Decimal
from hashlib import sha256

from approvals import sql
from approvals.policy.rules import Rule
from approvals.policy.verdicts import Ground, Past, Proposal
from approvals.words import Verdict
from audit import database
from audit.connections import private
from audit.events import Event
from audit.key_files import keyed_hash
from audit.statements import Change
from audit.values import Json, canonical

_EXACT = Context(prec=700)  # Enough for any sum of doubles.


@dataclass
class _Next:
    """The row that this call would add."""

    seq: int
    before: Decimal
    share: Decimal
    earlier_run: str
    expires: datetime | None


class RunPast(Past):
    """Answers for one call, and remembers what the call must add if it goes ahead."""

    def __init__(self, run_id: str, returned: Mapping[str, Sequence[Event]], now: datetime) -> None:
        self.run_id, self.returned, self.now = run_id, returned, now
        self._next: dict[str, _Next] = {}

    def has_returned(self, tool: str, same: dict[str, Json]) -> bool:
        earlier = (
            Proposal.recorded(e.entry, e.body) for e in self.returned.get(tool.casefold(), ())
        )
        return any(
            all(name in call.args and call.args[name] == value for name, value in same.items())
            for call in earlier
        )

    def total(self, rule: Rule, call: Proposal, share: Decimal) -> Decimal:
        window = rule.within if isinstance(rule.within, timedelta) else None
        # The amount and the window are left out, so that changing them keeps the count.
        counted = [rule.flow, rule.key, rule.when, rule.sum, rule.per]
        whose = [rule.per and call.value(rule.per), None if window else self.run_id]
        key = _key([*counted, *whose])
        row = self._row(key, share, self.now + window if window else None)
        start = Decimal(0)
        if window:
            first = (
                database.rows(sql.FIRST_TALLY_SINCE, key, self.now - window) if row.seq > 1 else []
            )
            start = Decimal(first[0][0]) if first else row.before
        return _EXACT.add(_EXACT.subtract(row.before, start), share)

    def repeats(self, call: Proposal, once: Sequence[str]) -> list[Ground]:
        """An ask, if any run has called the tool with these arguments before."""
        if not once:
            return []
        row = self._row(
            _key([call.tool, {name: call.args[name] for name in once}]), Decimal(1), None
        )
        if row.seq == 1:
            return []
        reason = f"This was called before with the same {' and '.join(once)}."
        return [
            Ground(Verdict.ASK, "once", reason, mark=f"once/{row.seq}", earlier_run=row.earlier_run)
        ]

    def changes(self) -> list[Change]:
        changes = []
        for key, row in self._next.items():
            totals = (str(row.before), str(_EXACT.add(row.before, row.share)))
            if row.seq > 1:  # If the chain has been pruned away, another call may begin it anew.
                changes.append(Change(sql.KEEP_TALLY, (key, row.seq - 1)))
            changes.append(
                Change(sql.ADD_TALLY, (key, row.seq, self.now, row.expires, *totals, self.run_id))
            )
        return changes

    def _row(self, key: str, share: Decimal, expires: datetime | None) -> _Next:
        if row := self._next.get(key):
            row.expires = row.expires and expires and max(row.expires, expires)
            return row
        [(seq, total, run)] = database.rows(sql.LAST_TALLY, key) or [(0, "0", "")]
        self._next[key] = _Next(seq + 1, Decimal(total), share, run, expires)
        return self._next[key]


class CountedPast(RunPast):
    """For another attempt at a call that has passed the limits and been counted."""

    def total(self, rule: Rule, call: Proposal, share: Decimal) -> Decimal:
        return Decimal(0)

    def repeats(self, call: Proposal, once: Sequence[str]) -> list[Ground]:
        """Another run may have made the same call while this one was in doubt."""
        return [each for each in super().repeats(call, once) if each.earlier_run != self.run_id]


def _key(parts: Json) -> str:
    text = canonical(parts)
    # A private database has no keys, and needs none: it does not outlast its process.
    return sha256(text).hexdigest() if private.get() else keyed_hash("tally", text.decode())
