from collections import Counter
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from approvals.visibility import SEE_ALL
from approvals.words import stream_of
from audit import jobs
from audit.access import Actor, role_required
from audit.errors import Invalid, NotFound, Stale
from audit.models import Job
from audit.pages.names import names_of
from audit.pages.paging import page_of
from audit.reading import note_read
from oversight.evals import evaluating, figures, regressions, results
from oversight.evals.figures import Graded
from oversight.evals.forms import CaseForm, RunForm
from oversight.evals.reading import to_yaml

ROWS = 100
OFFERED = 30  # Results to compare one with.
with_forms = require_http_methods(["GET", "HEAD", "POST"])


@role_required(*SEE_ALL)
@require_safe
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    page = page_of(results.entries(), ["-time", "-id"], request.GET)
    context = {
        "page": page,
        "results": [results.Result.of(entry.event()) for entry in page.items],
        "flows": sorted(Counter(case.flow for case in regressions.active()).items()),
    }
    return render(request, "oversight/evals/list.html", context)


@role_required(*SEE_ALL)
@require_safe
def result(request: HttpRequest, actor: Actor, result_id: str) -> HttpResponse:
    shown, cases = _result(result_id)
    newest = results.entries(shown.flow).order_by("-time")[:OFFERED]
    others = (results.Result.of(entry.event()) for entry in newest)
    context = {
        "result": shown,
        "names": names_of([shown.actor]),
        "others": [each for each in others if each.id != shown.id and each.suite == shown.suite],
        "routes": figures.by_route(cases),
        "confusion": figures.confusion(cases),
        "latency": figures.latency(cases),
        "failing": sum(not case.passes for case in cases),
        "rows": _page(request, sorted(cases, key=lambda case: case.passed)),
    }
    return render(request, "oversight/evals/result.html", context)


@role_required(*SEE_ALL)
@require_safe
def comparison(request: HttpRequest, actor: Actor, result_id: str) -> HttpResponse:
    (before, old), (after, new) = _result(request.GET.get("with", "")), _result(result_id)
    pairs = figures.compare(old, new)
    context = {
        "sides": [before, after],
        "result": after,
        "counts": {change: sum(p.change == change for p in pairs) for change in figures.CHANGES},
        "rows": _page(request, pairs),
    }
    return render(request, "oversight/evals/comparison.html", context)


def _result(result_id: str) -> tuple[results.Result, list[Graded]]:
    found, rows = results.get(result_id)
    return found, [*map(Graded.read, rows)]


def _page(request: HttpRequest, rows: list[Any]) -> Any:
    return Paginator(rows, ROWS).get_page(request.GET.get("page"))


@role_required(*SEE_ALL)
@with_forms
def cases(request: HttpRequest, actor: Actor, flow: str) -> HttpResponse:
    stored = regressions.active(flow) if flow.isidentifier() else []
    if not stored:
        raise NotFound(_("The flow %(flow)s has no regression cases.") % {"flow": flow[:100]})
    form = RunForm(actor, flow, request.POST or None)
    if started := _started(actor, form, flow):
        return started
    context = {"flow": flow, "rows": _page(request, stored), "form": form}
    return render(request, "oversight/evals/cases.html", context, status=_status(form))


def _started(actor: Actor, form: RunForm, flow: str, only: str = "") -> HttpResponse | None:
    try:
        if form.is_valid():
            return redirect("eval-job", evaluating.start(actor, flow, form.options(), only).id)
    except (Invalid, Stale) as refusal:
        form.add_error(None, str(refusal))
    return None


def _status(*forms: RunForm | CaseForm) -> int:
    return 422 if any(form.errors for form in forms) else 200


@role_required(*SEE_ALL)
@require_POST
def make_case(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    regressions.make(actor, run_id)
    return redirect("eval-case", run_id)


@role_required(*SEE_ALL)
@with_forms
@never_cache
def case(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    stored, action = regressions.get(run_id), request.POST.get("action")
    if action == "remove":
        regressions.remove(actor, run_id)
        messages.success(request, _("The case has been removed."))
        return redirect("evals")
    form = RunForm(actor, stored.flow, request.POST if action == "run" else None)
    if started := _started(actor, form, stored.flow, run_id):
        return started
    given, seen = stored.state.body.get("case", {}), stored.state.entry["seq"]
    # A refused text is shown again, to be saved over the state that is there now.
    typed = {"text": request.POST.get("text"), "seen": seen} if action == "save" else None
    editor = CaseForm(typed, initial={"text": to_yaml(given), "seen": seen})
    if editor.is_valid() and (sent := CaseForm(request.POST)).is_valid():
        try:
            regressions.change(actor, run_id, **sent.cleaned_data)
        except (Invalid, Stale) as refusal:
            editor.add_error("text", str(refusal))
        else:
            messages.success(request, _("The case has been saved."))
            return redirect("eval-case", run_id)
    note_read(actor, "case", stream=stream_of(run_id))
    context = {"case": stored, "given": given, "form": form, "editor": editor}
    return render(request, "oversight/evals/case.html", context, status=_status(form, editor))


@role_required(*SEE_ALL)
@with_forms
@never_cache
def job(request: HttpRequest, actor: Actor, job_id: int) -> HttpResponse:
    if not (shown := Job.objects.filter(id=job_id, kind=evaluating.KIND).first()):
        raise NotFound(_("There is no such eval."))
    if "cancel" in request.POST:
        jobs.cancel(actor, shown)
        shown.refresh_from_db()
    partial, only = "HX-Request" in request.headers, shown.parameters["only"]
    if shown.result:
        finished = shown.result["eval"]
        alone = only and results.get(finished)[0].complete
        address = reverse("eval-case", args=[only]) if alone else reverse("eval", args=[finished])
        return HttpResponseClientRedirect(address) if partial else redirect(address)
    template = "progress" if partial else "job"
    return render(request, f"oversight/evals/{template}.html", {"job": shown})
