"""What a replay found. It names calls by their place in the log, and holds no content."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from approvals.checkpoints.requests import deciding_groups
from approvals.policy import sentences
from approvals.policy.verdicts import Ruling
from approvals.trials.recorded import Recorded
from approvals.words import Verdict
from audit.events import timestamp
from audit.values import Json

LISTED = 200  # Calls of each kind. All are counted.
REJECTED, REVIEWERS, TERMS = "rejected", "reviewers", "terms"
# The gravest first.
TITLES = {
    REJECTED: gettext_lazy("Rejected by reviewers, would be allowed"),
    "deny allow": gettext_lazy("Denied now, would be allowed"),
    "ask allow": gettext_lazy("Asks now, would be allowed"),
    "deny ask": gettext_lazy("Denied now, would ask"),
    REVIEWERS: gettext_lazy("Would need other reviewers"),
    TERMS: gettext_lazy("Would change what counts as an approval"),
    "allow ask": gettext_lazy("Allowed now, would ask"),
    "ask deny": gettext_lazy("Asks now, would be denied"),
    "allow deny": gettext_lazy("Allowed now, would be denied"),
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
        elif needed(before) != needed(after):
            kinds.append(REVIEWERS)
        elif after.verdict is Verdict.ASK and _terms(before) != _terms(after):
            kinds.append(TERMS)
        self.changed += len(kinds)
        if call.rejected and after.verdict is Verdict.ALLOW:
            kinds.append(REJECTED)
        for side, ruling in enumerate((before, after)):
            spared = call.stopped_by_plan or (call.met_by_plan and _by_plan(ruling))
            self.reviews[side] += ruling.verdict is Verdict.ASK and not spared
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


def _by_plan(ruling: Ruling) -> bool:
    return all(ground.by_plan for ground in ruling.grounds)


def _terms(ruling: Ruling) -> tuple[bool, dict[str, Json]]:
    """Reminders and claims change nobody's say."""
    handling = ruling.handling.items()
    return _by_plan(ruling), {k: v for k, v in handling if k not in ("remind", "claim")}


def needed(ruling: Ruling) -> list[tuple[int, str]]:
    """How many approvals it takes, and from which group."""
    if ruling.verdict is not Verdict.ASK:
        return []
    needs = ruling.needs
    return [(needs[group], group) for group in deciding_groups(needs) or sorted(needs)]


def reviewers(needs: Iterable[tuple[int, str]]) -> str:
    return sentences.all_of(sentences.reviewers(count, group) for count, group in needs)


def _reference(call: Recorded, before: Ruling, after: Ruling) -> Json:
    entry = call.proposed.entry
    sides = {
        side: {"verdict": ruling.verdict.value, "rule": ruling.rule, "needs": needed(ruling)}
        for side, ruling in (("before", before), ("after", after))
    }
    run = entry["stream"].removeprefix("run/")
    return {"run": run, **{name: entry[name] for name in ("seq", "tool", "time")}, **sides}


def _worded(call: Json) -> Json:
    """A worker stores a report, and cannot know its reader's language."""
    return call | {
        side: {"who": reviewers(call[side].get("needs", ())), **call[side]}
        for side in ("before", "after")
    }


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
            Group(kind, str(title), found["count"], [*map(_worded, found["calls"])])
            for kind, title in TITLES.items()
            if (found := stored["kinds"].get(kind))
        ]
        self.rejected: int = stored["kinds"].get(REJECTED, {}).get("count", 0)

    @property
    def changes(self) -> str:
        changed, calls = self.stored["changed"], self.stored["calls"]
        return ngettext(
            "The verdict changes for %(changed)s of %(calls)s call.",
            "The verdict changes for %(changed)s of %(calls)s calls.",
            calls,
        ) % {"changed": intcomma(changed), "calls": intcomma(calls)}

    @property
    def overruled(self) -> str:
        if not self.rejected:
            return _("The draft would allow none that reviewers rejected.")
        return _("The draft would allow %(rejected)s that reviewers rejected.") % {
            "rejected": intcomma(self.rejected)
        }

    @property
    def reviews(self) -> str:
        before, after = (count / self.stored["days"] for count in self.stored["reviews"])
        if before == after:
            return _("Reviews per day stay at %(before)s.") % {"before": _rate(before)}
        change = f"{'+' if after > before else '-'}{_rate(abs(after - before))}"
        return _("Reviews per day go from %(before)s to %(after)s (%(change)s).") % {
            "before": _rate(before),
            "after": _rate(after),
            "change": change,
        }

    @property
    def erased(self) -> str:
        count = self.stored["erased"]
        return (
            _("%(count)s cannot be replayed, because of erasure.") % {"count": intcomma(count)}
            if count
            else ""
        )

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
    return intcomma(Decimal(f"{value:.{places}f}".rstrip("0").removesuffix(".")))
