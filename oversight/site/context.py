"""What the frame around every page shows."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext_lazy

from approvals import outside
from approvals.drills import announcing
from approvals.editor.showing import notices
from approvals.models import Run
from approvals.notifications.managing import failing
from approvals.teams.overview import stuck
from approvals.visibility import SEE_ALL
from approvals.words import Status
from audit.access import PEOPLE, ROLE_WORDS, Actor, Role, actor_of
from audit.incidents.standing import pressing
from audit.language import Words
from audit.witness.watch import alarm
from oversight.deploys.records import unacknowledged
from oversight.steering.measures import banners


class Section(NamedTuple):
    label: Words
    name: str  # Of its URL.
    icon: str
    roles: tuple[Role, ...]


class Group(NamedTuple):
    label: Words
    work_of: tuple[Role, ...]  # For anyone else it comes last, and folded.
    sections: list[Section]


GROUPS = [
    Group(
        "",
        PEOPLE,
        [
            Section(gettext_lazy("Monitoring"), "monitoring", "pulse", SEE_ALL),
            Section(gettext_lazy("Inbox"), "inbox", "inbox", (Role.REVIEWER,)),
            Section(gettext_lazy("Runs"), "runs", "runs", PEOPLE),
            Section(gettext_lazy("Absences"), "absences", "calendar", (Role.REVIEWER,)),
            Section(gettext_lazy("Shop"), "shop", "shop", PEOPLE if settings.SHOP else ()),
        ],
    ),
    Group(
        gettext_lazy("Steering"),
        (Role.ADMIN,),
        [
            Section(gettext_lazy("Policy"), "policy", "shield", SEE_ALL),
            Section(gettext_lazy("Flows"), "flows", "flows", SEE_ALL),
            Section(gettext_lazy("Halts and freezes"), "controls", "warning", SEE_ALL),
            Section(gettext_lazy("MCP tools"), "mcp-tools", "plug", SEE_ALL),
        ],
    ),
    Group(
        gettext_lazy("Releases"),
        (),
        [
            Section(gettext_lazy("Evals"), "evals", "evals", SEE_ALL),
            Section(gettext_lazy("Candidates"), "candidates", "spark", SEE_ALL),
            Section(gettext_lazy("Deploys"), "deploys", "deploys", (Role.ADMIN,)),
        ],
    ),
    Group(
        gettext_lazy("Evidence"),
        (Role.COMPLIANCE,),
        [
            Section(gettext_lazy("Report"), "report", "report", SEE_ALL),
            Section(gettext_lazy("Control register"), "register", "register", SEE_ALL),
            Section(gettext_lazy("Log"), "log", "log", SEE_ALL),
            Section(gettext_lazy("Exports"), "exports", "exports", SEE_ALL),
            Section(gettext_lazy("Incidents"), "incidents", "incident", SEE_ALL),
            Section(gettext_lazy("Data subjects"), "subjects", "person", SEE_ALL),
            Section(gettext_lazy("Proof"), "proof", "seal", SEE_ALL),
        ],
    ),
    Group(
        gettext_lazy("Reviewing"),
        SEE_ALL,
        [
            Section(gettext_lazy("Teams"), "teams", "team", SEE_ALL),
            Section(gettext_lazy("Attention"), "attention", "attention", SEE_ALL),
        ],
    ),
    Group(
        gettext_lazy("Administration"),
        (Role.ADMIN,),
        [
            Section(gettext_lazy("People"), "people", "person", (Role.ADMIN,)),
            Section(gettext_lazy("Outbox"), "outbox", "bell", (Role.ADMIN,)),
        ],
    ),
]


def navigation(actor: Actor, path: str) -> Iterator[dict[str, Any]]:
    for group in sorted(GROUPS, key=lambda group: not actor.has(*group.work_of)):
        urls = [(each, reverse(each.name)) for each in group.sections if actor.has(*each.roles)]
        links = [(section, url, path.startswith(url)) for section, url in urls]
        if links:
            unfolded = actor.has(*group.work_of) or any(current for *_, current in links)
            yield {"label": group.label, "links": links, "open": unfolded}


def frame(request: HttpRequest) -> dict[str, Any]:
    context: dict[str, Any] = {"stand_in": settings.SHOP and not settings.OVERSIGHT_MODEL}
    # A request that an earlier middleware refused has no user.
    if hasattr(request, "user") and request.user.is_authenticated:
        context["viewer"] = actor = actor_of(request)
        context["viewer_standing"] = [
            *(ROLE_WORDS[role] for role in sorted(actor.roles)),
            *sorted(actor.groups),
        ]
        # A template calls it, so only a whole page pays for the queries.
        context["new_deploys"] = cache(unacknowledged) if actor.has(Role.ADMIN) else None
        context["policy_notices"] = partial(notices, actor) if actor.has(Role.ADMIN) else None
        context["pressing_incidents"] = cache(pressing) if actor.has(Role.COMPLIANCE) else None
        context["failing_destinations"] = failing if actor.has(Role.ADMIN) else None
        context["any_stuck"] = stuck().exists if actor.has(Role.ADMIN) else None
        blocked = Run.objects.filter(status=Status.BLOCKED)
        context["any_blocked"] = blocked.exists if actor.has(Role.ADMIN) else None
        context["proof_alarm"] = alarm if actor.has(*SEE_ALL) else None
        context["drills_announced"] = announcing.in_force if actor.has(Role.REVIEWER) else None
        context["flow_names"] = outside.with_flows
        context["banners"] = banners  # The template calls it, so a fragment pays for no query.
        context["navigation"] = navigation(actor, request.path)
    return context
