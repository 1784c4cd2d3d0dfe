from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from approvals.summaries import of_runs
from approvals.visibility import get_run
from approvals.words import LIVE
from audit.access import Actor, role_required
from audit.errors import Invalid, Stale
from audit.reading import note_read
from oversight.undo.links import links_of
from oversight.undo.requests import UNDOERS, request_undo
from oversight.undo.survey import survey

MAX_LEFT_SHOWN = 200


class UndoForm(forms.Form):
    reason = forms.CharField(
        label=gettext_lazy("Reason"),
        widget=forms.Textarea({"rows": 3}),
        help_text=gettext_lazy("It is logged with your name."),
        error_messages={"required": gettext_lazy("Say why you are undoing this.")},
    )


@role_required(*UNDOERS)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def undo(request: HttpRequest, actor: Actor, run_id: str) -> HttpResponse:
    form = UndoForm(request.POST if request.method == "POST" else None)
    status, refusal = 422 if form.errors else 200, None
    if form.is_valid():
        digest, reason = request.POST.get("digest", ""), form.cleaned_data["reason"]
        try:
            undo_id = request_undo(actor, run_id, digest, reason)
        except (Invalid, Stale) as error:
            status, refusal = error.status, error
        else:
            messages.success(request, _("The undo has started. Each of its calls passes the gate."))
            return redirect("run", undo_id)
    run = get_run(actor, run_id)
    note_read(actor, "run", stream=run.stream)
    found = survey(run)
    context = {
        "run": run,
        "summary": of_runs([run])[0],
        "live": run.status in LIVE,
        "links": links_of(actor, run),
        "survey": found,
        "left": found.left[:MAX_LEFT_SHOWN],
        "form": form,
        "refusal": refusal,
    }
    return render(request, "oversight/undo/undo.html", context, status=status)
