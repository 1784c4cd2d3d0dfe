"""What the frame around every page shows."""

from functools import cache, partial
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpRequest
from django.urls import NoReverseMatch, is_valid_path, reverse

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
    target: str  # A URL name, or a path.
    icon: str
    roles: tuple[Role, ...]

    @property
    def url(self) -> str | None:
        """None if this site does not route it, as with the shop when it is off."""
        if self.target.startswith("/"):
            return self.target if is_valid_path(self.target) else None
        try:
            return reverse(self.target)
        except NoReverseMatch:
            return None


SECTIONS = [
    Section("Inbox", "inbox", "inbox", (Role.REVIEWER,)),
    Section("Runs", "runs", "runs", PEOPLE),
    Section("Policy", "policy", "shield", (Role.COMPLIANCE, Role.ADMIN)),
    Section("Flows", "flows", "flows", SEE_ALL),
    Section("Controls", "controls", "warning", SEE_ALL),
    Section("Deploys", "deploys", "deploys", (Role.ADMIN,)),
    Section("Report", "report", "report", SEE_ALL),
    Section("Log", "log", "log", (Role.COMPLIANCE, Role.ADMIN)),
    Section("Exports", "exports", "exports", SEE_ALL),
    Section("Data subjects", "subjects", "person", SEE_ALL),
    Section("Incidents", "incidents", "incident", (Role.COMPLIANCE, Role.ADMIN)),
    Section("Proof", "proof", "seal", SEE_ALL),
    Section("Shop", "shop", "shop", PEOPLE if settings.SHOP else ()),
    Section("API docs", "/api/v1/docs", "code", PEOPLE),
]


def sections_for(actor: Actor) -> dict[str, Section]:
    """By URL, in the order of the sidebar."""
    return {url: each for each in SECTIONS if actor.has(*each.roles) and (url := each.url)}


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
        context["navigation"] = [
            {"url": url, "current": request.path.startswith(url), **section._asdict()}
            for url, section in sections_for(actor).items()
        ]
    return context
