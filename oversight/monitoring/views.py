"""The home page of those who steer. It reads roll-ups only."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from approvals import catalog, control
from approvals.attention.section import figure, percent
from approvals.visibility import SEE_ALL
from audit.access import Actor, Role, role_required
from audit.errors import Invalid, NotFound
from audit.language import number
from audit.pages.periods import DAYS, PERIODS, days_of
from audit.reading import note_read
from audit.reports import charts
from audit.reports.scope import Scope
from audit.templatetags.ui import BADGES
from audit.values import Json
from oversight.monitoring import (
    changes,
    corrections,
    dial,
    incidents,
    index,
    proposals,
    sums,
    wording,
)
from oversight.monitoring.facts import ENDED
from oversight.monitoring.models import Proposal
from oversight.steering.control_views import form_page
from oversight.steering.forms import ReasonForm
from oversight.steering.profiles import Profile

ORDER = (incidents.RULE, dial.CLOSE, corrections.GUIDANCE, dial.OPEN, dial.UNREAD)
MOST_CHANGES = 8


@role_required(*SEE_ALL)
@require_safe
@never_cache
def monitoring(request: HttpRequest, actor: Actor) -> HttpResponse:
    period = request.GET.get("period", "last_30_days")
    if period not in DAYS:
        raise Invalid(_("Choose one of the periods that the page offers."))
    scope = Scope(*days_of(period, datetime.now(UTC).date()))
    flows = sums.by_flow(scope)
    latest = changes.within(scope)[:MOST_CHANGES]
    context = {
        "period": period,
        "periods": {name: PERIODS[name] for name in DAYS},
        "headline": _headline(flows),
        "trend": _trend(scope, flows) if flows and period != "today" else None,
        "proposals": _proposals(),
        "changes": [wording.change(each) for each in latest],
        "labels": wording.effort_labels(),
        "flows": [_flow(each) for each in flows],
        "shop": settings.SHOP,
        "behind": index.follower.behind(),
    }
    return render(request, "oversight/monitoring/monitoring.html", context)


def _headline(flows: list[Json]) -> list[tuple[str, str]]:
    whole = sum((Counter(each["counts"]) for each in flows), Counter[str]())
    return [
        (_("Runs ended"), number(whole["runs"])),
        (_("Completed"), percent(whole["completed"], whole["runs"])),
        (_("Needed a person"), percent(whole["asked"], whole["runs"])),
        (_("Retries"), number(whole["retries"])),
        (_("Cost"), wording.spent(whole["cost"], whole["unpriced"])),
    ]


def _trend(scope: Scope, flows: list[Json]) -> Json:
    totals = map(sum, zip(*(each["spans"] for each in flows), strict=True))
    stacks = [[figure(_("Runs ended"), total, number(total), "info")] for total in totals]
    slices = scope.slices()
    title = _("Volume by day") if slices[0].since == slices[0].until else _("Volume by week")
    return charts.trend_of(title, slices, stacks)


def _flow(flow: Json) -> Json:
    rows = [_row(wording.path(each["name"]), each) for each in flow["paths"][: sums.MOST_PATHS]]
    return {
        "name": flow["name"],
        "loaded": flow["name"] in catalog.flows,
        "whole": _row(flow["name"], flow),
        "paths": rows if any(each["name"] for each in flow["paths"]) else [],
        "more": len(flow["paths"]) - len(rows),
        "canary": flow["counts"].get("canary", 0),
    }


def _row(name: str, row: Json) -> Json:
    counts = row["counts"]
    ended = [status for status in ENDED if status in counts]
    shares = [100 * counts[status] / counts["runs"] for status in ended]
    outcomes = [
        {
            "label": BADGES[status],
            "tone": charts.RUNS[f"runs_{status}"],
            "count": counts[status],
            "left": round(end - share, 2),
            "share": round(share, 2),
        }
        for status, share, end in zip(ended, shares, accumulate(shares), strict=True)
    ]
    cells = wording.effort(row)
    return {"name": name, "runs": counts["runs"], "outcomes": outcomes, "cells": cells}


def _proposals() -> list[wording.Shown]:
    state = control.current()

    def stands(made: Proposal) -> bool:
        """The dial may have moved since the scheduler last looked."""
        if "dial" not in made.evidence:
            return True
        loaded = made.flow in catalog.flows
        return loaded and Profile(made.flow, state).setting.dial == made.evidence["dial"]

    standing = filter(stands, Proposal.objects.order_by("flow", "id"))
    return sorted(map(wording.proposal, standing), key=lambda each: ORDER.index(each.kind))


def _proposal(proposal_id: str, *kinds: str) -> Proposal:
    if found := Proposal.objects.filter(id=proposal_id, kind__in=kinds).first():
        return found
    raise NotFound(_("This is no longer proposed."))


@role_required(*SEE_ALL)
@require_safe
@never_cache
def guidance(request: HttpRequest, actor: Actor, proposal_id: str) -> HttpResponse:
    made = _proposal(proposal_id, corrections.GUIDANCE)
    found = [*reversed(corrections.read(made.evidence["entries"]).values())]
    for each in found:
        note_read(actor, "correction", stream=each.decided.entry["stream"])
    reasons = Counter(each.reason for each in found if each.reason)
    context = {
        "proposal": wording.proposal(made),
        "flow": made.flow,
        "corrections": [
            {
                "run": each.decided.entry["stream"].removeprefix("run/"),
                "time": each.decided.time,
                "reason": each.reason,
                "edits": [
                    {"label": name, "before": before, "after": after}
                    for name, (before, after) in each.edits.items()
                ],
            }
            for each in found
        ],
        "text": "\n".join(reason for reason, _count in reasons.most_common(3)),
    }
    return render(request, "oversight/monitoring/guidance.html", context)


@role_required(Role.ADMIN)
@form_page
def dismiss(request: HttpRequest, actor: Actor, proposal_id: str) -> HttpResponse:
    made = _proposal(proposal_id, *ORDER)
    form = ReasonForm(request.POST if request.method == "POST" else None)
    if form.carry_out(partial(proposals.dismiss, actor, made)):
        messages.success(request, _("The proposal is dismissed."))
        return redirect("monitoring")
    context = {"proposal": wording.proposal(made), "form": form}
    return render(request, "oversight/monitoring/dismiss.html", context, status=form.status)


@role_required(Role.ADMIN)
@require_POST
def draft(request: HttpRequest, actor: Actor, proposal_id: str) -> HttpResponse:
    made = _proposal(proposal_id, incidents.RULE)
    drafted = incidents.draft(actor, made.flow, made.evidence)
    told = _("The change is in your draft. Replay it over history before you publish it.")
    messages.success(request, told)
    return redirect("policy-review", drafted.layer)
