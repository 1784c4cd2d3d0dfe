"""Works out what to propose, in the background. Only a person acts on a proposal."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils.translation import gettext as _

from approvals import catalog, control
from approvals.models import Vote
from approvals.policy.drafts import digest
from approvals.steering import checked_reason
from approvals.words import Effect
from audit import log
from audit.access import Actor
from audit.errors import Stale
from audit.events import Event, event
from audit.models import Entry
from audit.reports.scope import has
from audit.values import Json
from oversight.monitoring import corrections, dial, drift, incidents
from oversight.monitoring.facts import POLICY
from oversight.monitoring.models import Change, Proposal
from oversight.steering.profiles import Profile

WINDOW = timedelta(days=30)
MOST_VOTES = 2000  # For each flow.
STREAM = "proposals"


def refresh() -> None:
    drift.measure()
    dismissed = log.read(STREAM)
    found = {each.id: each for each in _proposals(dismissed)}
    if {each.id: each.evidence for each in Proposal.objects.all()} != {
        id: each.evidence for id, each in found.items()
    }:
        with transaction.atomic():
            log.lock(STREAM)
            if log.head_of(STREAM).seq == len(dismissed):  # Or else the next look does it.
                Proposal.objects.all().delete()
                Proposal.objects.bulk_create(found.values())


def dismiss(by: Actor, made: Proposal, reason: str) -> None:
    body = {"proposal": made.id, "evidence": made.evidence, "reason": checked_reason(by, reason)}
    with transaction.atomic():
        log.record(STREAM, event("proposal.dismissed", body, by.id, flow=made.flow))
        if not Proposal.objects.filter(id=made.id).delete()[0]:
            raise Stale(_("This is no longer proposed."))


def _proposals(dismissed: list[Event]) -> Iterator[Proposal]:
    """What was dismissed comes back only on evidence that is newer than that."""
    troubled, when = set[str](), {each.body["proposal"]: each.time for each in dismissed}
    for incident, entries in incidents.evidence():
        troubled |= {each.get(name, "") for each in entries for name in ("flow", "nested")}
        for flow, found in incidents.proposed(incident, entries):
            made = _proposal(incidents.RULE, flow, found, f"{incident} {found['tool']}")
            if made.id not in when:
                yield made
    # From the start of a day, so that the evidence does not change with each look.
    start = (datetime.now(UTC) - WINDOW).replace(hour=0, minute=0, second=0, microsecond=0)
    recent, state = Vote.objects.filter(time__gte=start, drill=False), control.current()
    places = set(recent.values_list("flows", flat=True).distinct())
    for flow in sorted({name for each in places for name in each.split(",")} & {*catalog.flows}):
        profile = Profile(flow, state)
        votes = _evidence(recent.filter(flows__in=[each for each in places if f",{flow}," in each]))
        since = _last_changed(profile, start)
        if any(catalog.tools[name].effect is not Effect.READ for name in profile.reach):
            yield from _of_dial(profile, votes, since, flow in troubled, when)
        own = votes.filter(flows__endswith=f",{flow},", time__gte=since)
        seen = [each.body["evidence"] for each in dismissed if "entries" in each.body["evidence"]]
        for key, found in corrections.proposed(own, seen):
            yield _proposal(corrections.GUIDANCE, flow, found, key)


def _of_dial(
    profile: Profile,
    votes: QuerySet[Vote],
    since: datetime,
    troubled: bool,
    dismissed: dict[str, datetime],
) -> Iterator[Proposal]:
    for kind, found in dial.proposed(profile, votes, since, troubled):
        made = _proposal(kind, profile.name, found)
        if dismissed.get(made.id, since) <= since:
            yield made
        elif anew := dict(dial.proposed(profile, votes, dismissed[made.id], troubled)).get(kind):
            yield _proposal(kind, profile.name, anew)


def _evidence(votes: QuerySet[Vote]) -> QuerySet[Vote]:
    """The latest that settled a request, which makes a quorum one, and not on a canary."""
    canary = Entry.objects.filter(has("candidate"), stream=OuterRef("stream"), seq=1)
    # Fetched once. As subqueries, PostgreSQL may join them row by row, and for every count.
    latest = [*votes.order_by("-time").values_list("pk", flat=True)[:MOST_VOTES]]
    settling = Entry.objects.filter(~Exists(canary), id__in=latest).sifted("checkpoint.decided")
    return Vote.objects.filter(pk__in=[*settling.values_list("id", flat=True)])


def _last_changed(profile: Profile, start: datetime) -> datetime:
    """What people thought of another model or prompt is no evidence for this one."""
    for change in Change.objects.filter(time__gte=start).order_by("-time"):
        changed = {each["flow"] for each in change.what if each["kind"] != POLICY}
        if not changed.isdisjoint(_around(profile)):
            return change.time
    return start


def _around(profile: Profile) -> set[str]:
    inside, waiting = set[str](), [profile]
    while waiting:
        inside.add((each := waiting.pop()).name)
        waiting += [nested for nested in each.nested if nested.name not in inside]
    return inside | {*profile.scopes}


def _proposal(kind: str, flow: str, evidence: Json, key: str = "") -> Proposal:
    return Proposal(id=digest(kind, flow, key)[:16], kind=kind, flow=flow, evidence=evidence)
