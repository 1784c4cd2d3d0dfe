from dataclasses import replace

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from approvals.attention import breaks
from approvals.checkpoints import decisions
from approvals.drills import reveal
from approvals.inbox import seen, wording
from approvals.inbox.forms import DecisionForm
from approvals.inbox.listing import listing
from approvals.inbox.queue import Queue
from approvals.inbox.review import Review
from approvals.words import is_id
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import Forbidden, Refused, Unconfirmed
from audit.events import Event
from audit.reading import note_read
from audit.templatetags.ui import short

MAX_WATCHED = 120  # A live list holds at most 100 rows, and one more checkpoint may be open.
_PURPOSES = ("Sec-Purpose", "Purpose", "X-Purpose", "X-Moz")


@role_required(Role.REVIEWER)
@require_safe
@never_cache
def inbox(request: HttpRequest, actor: Actor) -> HttpResponse:
    context = {"listing": listing(actor, request.GET)}
    if "HX-Request" not in request.headers:
        return render(request, "approvals/inbox.html", context | {"pause": breaks.due(actor)})
    # A row that is missing from the fresh page may only have been pushed to the next one.
    watched = request.headers.get("X-Shown", "").split(maxsplit=MAX_WATCHED)
    still = Queue(actor).still_waiting([*filter(is_id, watched)])
    return render(request, "approvals/waiting.html", context | {"still": " ".join(still)})


@role_required(*PEOPLE)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def review(request: HttpRequest, actor: Actor, checkpoint_id: str) -> HttpResponse:
    # Refused, not just left out of the log: a browser would show its copy without asking again.
    if any("pre" in request.headers.get(name, "").lower() for name in _PURPOSES):
        raise Forbidden(_("A checkpoint is not loaded in advance. Open it yourself."))
    shown = Review(actor, checkpoint_id)
    note_read(actor, "checkpoint", stream=shown.run.stream, checkpoint=checkpoint_id)
    if request.method != "POST":
        if "HX-Request" in request.headers:
            return render(request, "approvals/review/evidence.html", {"review": shown})
        return _page(request, shown, DecisionForm(shown.opened))
    form = DecisionForm(shown.opened, {name: request.POST.get(name, "") for name in request.POST})
    try:
        shown.require_readable()
        decision = replace(form.decision(), context=seen.context_of(actor, checkpoint_id))
        decided = decisions.decide(actor, checkpoint_id, decision)
    except Refused as refusal:
        form.mark(refusal)
        # Read afresh: the cause may be that someone else has just settled it.
        return _page(request, Review(actor, checkpoint_id), form, refusal)
    return _onward(request, shown, decided)


def _onward(request: HttpRequest, shown: Review, decided: Event) -> HttpResponse:
    if revealing := reveal.url_after(shown.checkpoint):
        return redirect(revealing)
    told = wording.what_happens_next(decided, short(shown.run.id))
    following = Queue(shown.actor).following(shown.checkpoint)
    if following is None:
        messages.success(request, told)
        return redirect("inbox")
    messages.success(request, " ".join([told, _("Below is the next checkpoint.")]))
    return redirect("review", following.id)


def _page(
    request: HttpRequest, shown: Review, form: DecisionForm, refusal: Refused | None = None
) -> HttpResponse:
    if request.method != "HEAD" and not shown.closing:
        seen.note(shown.actor, shown.role, shown.opened, shown.contents)
    context = {"review": shown, "opened": shown.opened, "form": form, "refusal": refusal}
    context["must_confirm"] = isinstance(refusal, Unconfirmed)
    if shown.actor.has(Role.REVIEWER):
        context |= {"listing": listing(shown.actor, request.GET), "pause": breaks.due(shown.actor)}
    status = refusal.status if refusal else 200
    return render(request, "approvals/review.html", context, status=status)
