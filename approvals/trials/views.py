"""The parts of `approvals/trials/panel.html`."""

from datetime import UTC, datetime
from typing import Any

from django.forms.utils import ErrorDict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods

from approvals import control
from approvals.models import Draft
from approvals.policy.outside import effect_of
from approvals.policy.parse import parse
from approvals.trials import reach, replay
from approvals.trials.forms import TesterForm, offered
from approvals.trials.outside import OutsideTool
from approvals.trials.report import LISTED, Summary
from approvals.trials.tester import trial
from audit import jobs
from audit.access import Actor, Role, role_required
from audit.errors import Invalid, NotFound

PERIODS = {
    1: gettext_lazy("Last 24 hours"),
    7: gettext_lazy("Last 7 days"),
    30: gettext_lazy("Last 30 days"),
    90: gettext_lazy("Last 90 days"),
    365: gettext_lazy("Last year"),
}


def _draft(actor: Actor, draft_id: str) -> Draft:
    """Any admin's, so that a second admin can try a change before approving it."""
    actor.require(Role.ADMIN)
    if draft := Draft.objects.filter(id=draft_id).first():
        return draft
    raise NotFound(_("This draft has been published or discarded. Load the page again."))


@require_http_methods(["GET", "POST"])
@role_required(Role.ADMIN, Role.COMPLIANCE)
def tester(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Values are posted, to keep them out of addresses. Nothing is changed."""
    in_force = control.current()
    states = {_("In force"): in_force}
    context: dict[str, Any] = {}
    if draft_id := request.GET.get("draft"):
        draft = _draft(actor, draft_id)
        try:
            parse(draft.text, draft.layer)
            states[_("With the draft")] = in_force.with_layer(draft.layer, draft.text)
        except Invalid as error:
            context["broken"] = str(error)
    if offered([*states.values()]):
        posted = request.POST.dict()
        form = TesterForm(request.GET.get("layer", ""), [*states.values()], posted)
        context |= {"form": form, "effect": form.tool.effect}
        if "choosing" in posted or not posted:
            form._errors = ErrorDict()  # type: ignore[attr-defined]
        elif form.is_valid():
            supposed, now = form.supposed(), datetime.now(UTC)
            context["trials"] = {name: trial(each, supposed, now) for name, each in states.items()}
            if isinstance(form.tool, OutsideTool):
                context["effect"] = effect_of(form.tool.name, supposed.arguments)
            # A template would call a guard that it was given.
            guards = reach.guards_on(form.tool.name, form.way)
            context["guards"] = [(each.name, each.point, each.probabilistic) for each in guards]
    return render(request, "approvals/trials/tester.html", context)


@require_http_methods(["GET", "POST"])
@role_required(Role.ADMIN)
def replaying(request: HttpRequest, actor: Actor, draft_id: str) -> HttpResponse:
    draft, context = _draft(actor, draft_id), dict[str, Any]()
    if "cancel" in request.POST and (job := jobs.latest(replay.KIND, draft.id)):
        jobs.cancel(actor, job)
    elif request.method == "POST":
        days = request.POST.get("days", "")
        try:
            replay.start(actor, draft, int(days) if days.isdecimal() and len(days) < 9 else 0)
        except Invalid as error:
            context["refusal"] = str(error)
    days_chosen = replay.DEFAULT_DAYS
    if job := jobs.latest(replay.KIND, draft.id):
        days_chosen, stale = job.parameters["days"], replay.staleness(job, draft)
        seen = f"{job.id}-{job.status}-{job.done}-{len(stale)}"
        if request.method == "GET" and request.GET.get("seen") == seen:
            return HttpResponse(status=204)  # What was unfolded stays so.
        context |= {"stale": stale, "seen": seen, "summary": job.result and Summary(job.result)}
    context |= {"job": job, "draft": draft, "periods": PERIODS, "days": days_chosen, "cap": LISTED}
    return render(request, "approvals/trials/replay.html", context)
