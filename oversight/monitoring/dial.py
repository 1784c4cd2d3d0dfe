"""Whether the reviewers' decisions speak for opening or closing a flow's dial."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Count, Q, QuerySet

from approvals.attention.statistics import wilson
from approvals.attention.votes import APPROVED
from approvals.models import Vote
from approvals.words import Dial, Kind
from audit.values import Json
from oversight.monitoring.models import Change
from oversight.steering.profiles import Profile

OPEN, CLOSE, UNREAD = "open", "close", "unread"
RARE = 0.05  # To open, the share of objections must be below this, with 95% confidence.
# To close from a setting, it must be above this, and the dial then goes there.
COMMON = {
    Dial.POLICY: (0.2, Dial.ASK_EVERY_WRITE),
    Dial.PLAN_FIRST: (0.2, Dial.ASK_EVERY_WRITE),
    Dial.ASK_EVERY_WRITE: (0.5, Dial.PLAN_ONLY),
}
FEWEST = 10  # Decisions, to close.
HARMS = ("rejections", "denials", "failures")


def proposed(
    profile: Profile, votes: QuerySet[Vote], since: datetime, troubled: bool
) -> Iterator[tuple[str, Json]]:
    """`votes` are those in the flow and below it. `troubled`: it has an open incident."""
    since = max(since, profile.last_set.time) if profile.last_set else since
    votes, dial = votes.filter(time__gte=since), profile.setting.dial
    about = {"dial": dial.value, "since": since.isoformat()}
    # Closing is for the innermost flow, which leaves its siblings as they are.
    own = _counted(votes.filter(flows__endswith=f",{profile.name},"))
    if dial in COMMON and own["all"] >= FEWEST:
        least, narrower = COMMON[dial]
        if wilson(own["objected"], own["all"])[0] > least:
            yield CLOSE, about | own | {"to": narrower.value}
            return
    whole = _counted(votes)
    wider = _wider(profile, plans=whole["plans"] > 0)
    if wider and whole["all"] and not troubled and not _harmed(profile):
        read = whole["all"] - whole["unread"]
        if read and wilson(whole["objected"], read)[1] < RARE:
            yield OPEN, about | whole | {"to": wider.value}
        elif whole["unread"] >= FEWEST and whole["objected"] <= RARE * whole["all"]:
            yield UNREAD, about | whole | {"to": wider.value}


def _counted(votes: QuerySet[Vote]) -> dict[str, int]:
    # Through the API nothing says that anybody looked.
    unread = Q(outcome=APPROVED) & (Q(quick=True) | Q(seconds=None))
    return votes.aggregate(
        all=Count("*"),
        objected=Count("pk", filter=~Q(outcome=APPROVED)),
        unread=Count("pk", filter=unread),
        plans=Count("pk", filter=Q(kind=Kind.PLAN)),
    )


def _wider(profile: Profile, plans: bool) -> Dial | None:
    match profile.setting.dial:
        case Dial.PLAN_ONLY:
            return Dial.ASK_EVERY_WRITE
        case Dial.ASK_EVERY_WRITE:
            # Plan first would deny every write of a flow that makes no plan.
            return Dial.PLAN_FIRST if plans or profile.plan_first else Dial.POLICY
        case Dial.PLAN_FIRST if not profile.plan_first:
            return Dial.POLICY
    return None


def _harmed(profile: Profile) -> bool:
    changes = (Change.objects.filter(flow=name).order_by("run").last() for name in profile.scopes)
    moved = (each for change in changes if change for each in change.drift)
    return any(each["measure"] in HARMS and each["after"] > each["before"] for each in moved)
