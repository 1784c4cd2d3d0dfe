"""What a replay found. It names calls by their place in the log, and holds no content."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from approvals.checkpoints.requests import deciding_groups
from approvals.policy.verdicts import Ruling
from approvals.trials.recorded import Recorded
from approvals.words import Verdict
from audit.events import timestamp
from audit.values import Json

LISTED = 200  # Calls of each kind. All are counted.
REJECTED, REVIEWERS = "rejected", "reviewers"
# The gravest first.
TITLES = {
    REJECTED: "Rejected by reviewers, would be allowed",
    "deny allow": "Denied now, would be allowed",
    "ask allow": "Asks now, would be allowed",
    "deny ask": "Denied now, would ask",
    REVIEWERS: "Would need other reviewers",
    "allow ask": "Allowed now, would ask",
    "ask deny": "Asks now, would be denied",
    "allow deny": "Allowed now, would be denied",
}


class Report:
    def __init__(self, since: datetime, until: datetime, version: int) -> None:
        self.since, self.until, self.version = since, until, version
        self.calls = self.erased = self.changed = 0
        self.reviews = [0, 0]
        self.kinds: dict[str, Json] = {}

    def add(self, call: Recorded, before: Ruling, after: Ruling) -> None:
        self.calls += 1
        kinds = []
        if before.verdict is not after.verdict:
            kinds.append(f"{before.verdict} {after.verdict}")
        elif approvers(before) != approvers(after):
            kinds.append(REVIEWERS)
        self.changed += len(kinds)
        if call.rejected and after.verdict is Verdict.ALLOW:
            kinds.append(REJECTED)
        for side, ruling in enumerate((before, after)):
            self.reviews[side] += ruling.verdict is Verdict.ASK and not call.stopped_by_plan
        for kind in kinds:
            found = self.kinds.setdefault(kind, {"count": 0, "calls": []})
            found["count"] += 1
            if found["count"] <= LISTED:
                found["calls"].append(_reference(call, before, after))

    def stored(self) -> Json:
        counts = {"calls": self.calls, "erased": self.erased, "changed": self.changed}
        # A log that is an hour old says little about a day, so it is not scaled up to one.
        days = max((self.until - self.since) / timedelta(days=1), 1)
        period = {"since": timestamp(self.since), "until": timestamp(self.until), "days": days}
        rest = {"version": self.version, "reviews": self.reviews, "kinds": self.kinds}
        return counts | period | rest


def approvers(ruling: Ruling) -> str:
    if ruling.verdict is not Verdict.ASK:
        return ""
    needs = ruling.needs
    return " and ".join(
        f"{needs[group]} reviewer{'s' * (needs[group] > 1)}{f' from {group}' if group else ''}"
        for group in deciding_groups(needs) or sorted(needs)
    )


def _reference(call: Recorded, before: Ruling, after: Ruling) -> Json:
    entry = call.proposed.entry
    sides = {
        side: {"verdict": ruling.verdict.value, "rule": ruling.rule, "who": approvers(ruling)}
        for side, ruling in (("before", before), ("after", after))
    }
    run = entry["stream"].removeprefix("run/")
    return {"run": run, **{name: entry[name] for name in ("seq", "tool", "time")}, **sides}


class Group(NamedTuple):
    kind: str
    title: str
    total: int
    calls: list[Json]


class Summary:
    """A stored report, in the words that the page and the command share."""

    def __init__(self, stored: Mapping[str, Json]) -> None:
        self.stored = stored
        self.groups = [
            Group(kind, title, found["count"], found["calls"])
            for kind, title in TITLES.items()
            if (found := stored["kinds"].get(kind))
        ]
        self.rejected: int = stored["kinds"].get(REJECTED, {}).get("count", 0)

    @property
    def changes(self) -> str:
        changed, calls = self.stored["changed"], self.stored["calls"]
        return f"The verdict changes for {changed:,} of {calls:,} call{'s' * (calls != 1)}."

    @property
    def overruled(self) -> str:
        count = f"{self.rejected:,}" if self.rejected else "none"
        return f"The draft would allow {count} that reviewers rejected."

    @property
    def reviews(self) -> str:
        before, after = (count / self.stored["days"] for count in self.stored["reviews"])
        if before == after:
            return f"Reviews per day stay at {_rate(before)}."
        change = f"{'+' if after > before else '-'}{_rate(abs(after - before))}"
        return f"Reviews per day go from {_rate(before)} to {_rate(after)} ({change})."

    @property
    def erased(self) -> str:
        count = self.stored["erased"]
        return f"{count:,} cannot be replayed, because of erasure." if count else ""

    def lines(self) -> Iterator[str]:
        yield from filter(None, (self.changes, self.overruled, self.reviews, self.erased))
        for group in self.groups:
            capped = f", the first {LISTED} listed" if group.total > LISTED else ""
            yield f"\n{group.title}: {group.total:,}{capped}"
            for call in group.calls:
                before, after = (
                    " ".join(filter(None, (side["verdict"], side["who"], f"({side['rule']})")))
                    for side in (call["before"], call["after"])
                )
                yield f"  run {call['run']} event {call['seq']} {call['tool']}: {before} -> {after}"


def _rate(value: float) -> str:
    """With enough places that a rare review never reads as none."""
    places = 1 if value >= 1 else 2 if value >= 0.01 else 4
    return f"{value:,.{places}f}".rstrip("0").removesuffix(".")
