"""What the frame around every page shows."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from approvals import catalog
from approvals.editor.showing import notices
from approvals.visibility import SEE_ALL
from audit.access import PEOPLE, Actor, Role, actor_of
from audit.incidents.standing import pressing
from audit.witness.watch import alarm
from oversight.deploys.records import unacknowledged
from oversight.steering.measures import banners


class Section(NamedTuple):
    label: str
    name: str  # Of its URL.
    icon: str
    roles: tuple[Role, ...]


SECTIONS = {
    "": [
        Section("Inbox", "inbox", "inbox", (Role.REVIEWER,)),
        Section("Runs", "runs", "runs", PEOPLE),
        Section("Shop", "shop", "shop", PEOPLE if settings.SHOP else ()),
        Section("API docs", "api:docs", "code", PEOPLE),
    ],
    "Steering": [
        Section("Policy", "policy", "shield", SEE_ALL),
        Section("Flows", "flows", "flows", SEE_ALL),
        Section("Controls", "controls", "warning", SEE_ALL),
        Section("Deploys", "deploys", "deploys", (Role.ADMIN,)),
    ],
    "Evidence": [
        Section("Report", "report", "report", SEE_ALL),
        Section("Log", "log", "log", SEE_ALL),
        Section("Exports", "exports", "exports", SEE_ALL),
        Section("Incidents", "incidents", "incident", SEE_ALL),
        Section("Data subjects", "subjects", "person", SEE_ALL),
        Section("Proof", "proof", "seal", SEE_ALL),
    ],
}


def navigation(actor: Actor, path: str) -> Iterator[dict[str, Any]]:
    for group, sections in SECTIONS.items():
        for section in sections:
            if actor.has(*section.roles):
                url = reverse(section.name)
                yield {
                    "group": group,
                    "url": url,
                    "current": path.startswith(url),
                    **section._asdict(),
                }


def frame(request: HttpRequest) -> dict[str, Any]:
    context: dict[str, Any] = {"stand_in": settings.SHOP and not settings.OVERSIGHT_MODEL}
    # A request that an earlier middleware refused has no user.
    if hasattr(request, "user") and request.user.is_authenticated:
        context["viewer"] = actor = actor_of(request)
        context["viewer_standing"] = [*sorted(actor.roles), *sorted(actor.groups)]
        # A template calls it, so only a whole page pays for the queries.
        context["new_deploys"] = cache(unacknowledged) if actor.has(Role.ADMIN) else None
        context["policy_notices"] = partial(notices, actor) if actor.has(Role.ADMIN) else None
        context["pressing_incidents"] = cache(pressing) if actor.has(Role.COMPLIANCE) else None
        context["proof_alarm"] = alarm if actor.has(*SEE_ALL) else None
        context["flow_names"] = sorted(catalog.flows)
        context["banners"] = banners  # The template calls it, so a fragment pays for no query.
        context["navigation"] = navigation(actor, request.path)
    return context
