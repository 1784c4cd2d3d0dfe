"""The report, and the events behind each of its figures."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from audit import exports, jobs
from audit.access import Actor, role_required
from audit.models import Job
from audit.pages.paging import page_of
from audit.reading import READERS
from audit.reports import document, figures, output, tally
from audit.reports.forms import ScopeForm
from audit.reports.scope import Scope


def _scope(form: ScopeForm) -> Scope:
    return replace(form.scope(), sealed=None)


def _about(scope: Scope) -> str:
    return sha256(scope.query().encode()).hexdigest()


@role_required(*READERS)
@require_safe
def report(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = ScopeForm(request.GET)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        scope = _scope(form)
        context["query"] = scope.query()
        if tally.is_large(scope):
            job = jobs.latest(tally.KIND, _about(scope))
            context |= {"large": True, "job": job}
            counted = job and job.result
        else:
            counted = tally.count(scope)
        context["report"] = counted and document.build(counted)
    return render(request, "audit/reports/report.html", context, status=422 if form.errors else 200)


@role_required(*READERS)
def counting(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The progress of a large period's job. A POST starts or cancels it."""
    scope = _scope(ScopeForm(request.GET))
    job = jobs.latest(tally.KIND, _about(scope))
    if job and "cancel" in request.POST:
        jobs.cancel(actor, job)
        job.refresh_from_db()
    elif request.method == "POST" and not (job and job.live):
        job = jobs.start(actor, tally.KIND, scope.stored(), _about(scope))
    if job and job.status == Job.Status.COMPLETED:
        return HttpResponseClientRefresh()
    return render(request, "audit/reports/counting.html", {"job": job, "query": scope.query()})


@role_required(*READERS)
@require_POST
def export(request: HttpRequest, actor: Actor) -> HttpResponse:
    job = exports.start(actor, output.FORMAT, request.GET)
    return redirect("export", job.id)


@role_required(*READERS)
@require_safe
def events(request: HttpRequest, actor: Actor) -> HttpResponse:
    scope = ScopeForm(request.GET).scope()
    figure = figures.named(request.GET.get("figure", ""), scope)
    rows = figure.among(scope.entries()).defer("line")
    context = {
        "figure": figure,
        "scope": scope,
        "period": document.period_of(scope),
        "flows": document.flows_of(scope),
        "back": f"{reverse('report')}?{replace(scope, sealed=None).query()}",
        "page": page_of(rows, ("-time", "-id"), request.GET),
    }
    return render(request, "audit/reports/events.html", context)
