from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from approvals.checkpoints import decisions
from approvals.inbox import lookups, wording
from approvals.inbox.forms import DecisionForm
from approvals.inbox.review import Review
from approvals.summaries import of_checkpoints
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import Refused
from audit.pages.paging import page_of
from audit.reading import note_read
from audit.templatetags.ui import short


@role_required(Role.REVIEWER)
@require_safe
@never_cache
def inbox(request: HttpRequest, actor: Actor) -> HttpResponse:
    # Oldest first, so that new work arrives below what the reviewer is looking at.
    page = page_of(lookups.waiting_for(actor), ["id"], request.GET)
    template = "waiting" if "HX-Request" in request.headers else "inbox"
    context = {"page": page, "rows": of_checkpoints(page.items)}
    return render(request, f"approvals/{template}.html", context)


@role_required(*PEOPLE)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def review(request: HttpRequest, actor: Actor, checkpoint_id: str) -> HttpResponse:
    shown = Review(actor, checkpoint_id)
    note_read(actor, "checkpoint", stream=shown.run.stream, checkpoint=checkpoint_id)
    if request.method != "POST":
        if "HX-Request" in request.headers:
            return render(request, "approvals/review/evidence.html", {"review": shown})
        return _page(request, shown, DecisionForm(shown.opened))
    form = DecisionForm(shown.opened, {name: request.POST.get(name, "") for name in request.POST})
    try:
        shown.require_readable()
        decided = decisions.decide(actor, checkpoint_id, form.decision())
    except Refused as refusal:
        form.mark(refusal)
        # Read afresh: the cause may be that someone else has just settled it.
        return _page(request, Review(actor, checkpoint_id), form, refusal)
    told = wording.what_happens_next(decided, short(shown.run.id))
    if following := lookups.following(actor, shown.checkpoint):
        messages.success(request, f"{told} Below is the next checkpoint.")
        return redirect("review", following.id)
    messages.success(request, told)
    return redirect("inbox")


def _page(
    request: HttpRequest, shown: Review, form: DecisionForm, refusal: Refused | None = None
) -> HttpResponse:
    context = {"review": shown, "opened": shown.opened, "form": form, "refusal": refusal}
    status = refusal.status if refusal else 200
    return render(request, "approvals/review.html", context, status=status)
