import time
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals import runs as operations
from approvals.drills.reveal import entry_shown
from approvals.inbox import nesting, timeline
from approvals.summaries import of_checkpoints, of_runs
from approvals.visibility import checkpoints_for, get_run, runs_for, shortcut
from approvals.words import LIVE, Status
from audit import log
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import NotFound, Stale
from audit.pages.names import names_of
from audit.pages.paging import page_of
from audit.pages.text import as_json
from audit.reading import note_read
from audit.templatetags.ui import BADGES
from oversight.runs.costs import costs_of
from oversight.runs.forms import RunFilter, StopForm
from oversight.runs.search import Search
from oversight.undo.links import links_of
from oversight.undo.requests import UNDOERS, has_writes

STOPPERS = [role for role in PEOPLE if role in operations.OPERATING]


@role_required(*PEOPLE)
@require_safe
def runs(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, search = RunFilter(request.GET), Search(actor, request.GET)
    context: dict[str, Any] = {"form": form, "search": search}
    if form.is_valid():
        visible = runs_for(actor).filter(shortcut(actor, "id"))
        page = page_of(search.narrow(form.narrow(visible)), ["-id"], request.GET)
        note_read(actor, "list of runs")
        costs = costs_of(page.items)
        rows = [(summary, costs[summary.run.id]) for summary in of_runs(page.items)]
        context |= {"page": page, "rows": rows}
    status = 422 if form.errors or search.fault else 200
    return render(request, "oversight/runs/list.html", context, status=status)


@role_required(*PEOPLE)
@require_safe
@never_cache
def run(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    row = get_run(actor, run_id)
    last_seq = log.head_of(row.stream).seq
    # With the minute in it, the time that a wait has lasted stays true.
    state = (
        f"{row.status}-{row.due is None}-{row.updated.timestamp()}-{last_seq}-{time.time() // 60}"
    )
    if request.headers.get("X-Shown") == state:
        return HttpResponse(status=204)
    note_read(actor, "run", stream=row.stream)
    pending = checkpoints_for(actor).filter(run=row, closed=None).select_related("run")
    context = {
        "run": row,
        "summary": of_runs([row])[0],
        "started": log.read(row.stream, last=1)[0],
        "ending": log.read(row.stream, row.status_seq, row.status_seq)[0],
        "pending": of_checkpoints(list(pending)),
        "waits": nesting.open_waits(row.stream) if row.status == Status.WAITING else [],
        "timeline": timeline.of_run(actor, row, last_seq, request.GET),
        "names": names_of([row.started_by, row.on_behalf_of]),
        "status": BADGES[row.status],
        "live": row.status in LIVE,
        "may_stop": actor.has(*STOPPERS),
        "may_undo": actor.has(*UNDOERS) and has_writes(row),
        "links": links_of(actor, row),
        "cost": costs_of([row])[row.id],
        "last_seq": last_seq,
        "state": state,
    }
    template = "live" if "HX-Request" in request.headers else "run"
    return render(request, f"oversight/runs/{template}.html", context)


@role_required(*STOPPERS)
@require_http_methods(["GET", "HEAD", "POST"])
def stop(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    row = get_run(actor, run_id)
    note_read(actor, "run", stream=row.stream)
    form = StopForm(request.POST if request.method == "POST" else None)
    status = 422 if form.errors else 200
    if form.is_valid():
        try:
            operations.stop(actor, run_id, form.cleaned_data["reason"])
        except Stale as refusal:
            form.add_error(None, str(refusal))
            row, status = get_run(actor, run_id), refusal.status
        else:
            messages.success(request, _("The run is stopped. It takes no further step."))
            return redirect("run", run_id)
    context = {"run": row, "summary": of_runs([row])[0], "form": form, "live": row.status in LIVE}
    return render(request, "oversight/runs/stop.html", context, status=status)


@role_required(Role.ADMIN)
@require_POST
def retry(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    try:
        operations.retry(actor, run_id)
    except Stale as refusal:
        messages.warning(request, str(refusal))
    else:
        messages.success(
            request, _("The run goes on. If the cause is still there, it blocks again.")
        )
    return redirect("run", run_id)


@role_required(*PEOPLE)
@require_safe
def event(request: HttpRequest, actor: Actor, run_id: str, seq: int) -> HttpResponse:
    """For whoever may see the run. The log's own pages are closed to reviewers."""
    row = get_run(actor, run_id)
    last_seq = log.head_of(row.stream).seq
    if not 1 <= seq <= last_seq:
        raise NotFound(_("This run has events 1 to %(last_seq)s.") % {"last_seq": last_seq})
    note_read(actor, "event", stream=row.stream, seq=seq)
    shown = log.read(row.stream, seq, seq)[0]
    context = {"run": row, "event": shown, "last_seq": last_seq}
    context |= {"entry": as_json(entry_shown(row, shown)), "body": as_json(shown.body)}
    return render(request, "oversight/runs/event.html", context)
