from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from approvals.accounts.sign_in import is_fresh
from approvals.models import Absence, User
from approvals.teams import absences, overview, sharing
from approvals.teams.forms import AbsenceForm
from approvals.visibility import SEE_ALL, get_checkpoint
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import Invalid, Refused
from audit.pages.paging import page_of
from audit.reading import note_read

_get_or_post = require_http_methods(["GET", "HEAD", "POST"])


@role_required(*PEOPLE)
@_get_or_post
@never_cache
def panel(request: HttpRequest, actor: Actor, checkpoint_id: str) -> HttpResponse:
    """Swapped in place, so that a decision half typed beside it is kept."""
    refusal, in_place = None, "HX-Request" in request.headers
    typed = request.POST.get("comment", "")
    if request.method == "POST":
        try:
            typed = _act(actor, checkpoint_id, request.POST)
        except Refused as error:
            refusal = error
    checkpoint = get_checkpoint(actor, checkpoint_id)
    if not (in_place or refusal or typed):
        return redirect("review", checkpoint.id)
    note_read(actor, "checkpoint", stream=checkpoint.stream, checkpoint=checkpoint.id)
    context = {"review": {"checkpoint": checkpoint}, "team_refusal": refusal, "team_typed": typed}
    # htmx would not show the panel of an error response.
    status = refusal.status if refusal and not in_place else 200
    template = "panel" if in_place else "alone"
    return render(request, f"approvals/teams/{template}.html", context, status=status)


def _act(actor: Actor, checkpoint_id: str, posted: Any) -> str:
    """Returns the typed comment unless it was sent."""
    typed: str = posted.get("comment", "")
    match posted.get("do"):
        case "claim":
            sharing.claim(actor, checkpoint_id, posted.get("instead_of", ""))
            return typed
        case "release":
            sharing.release(actor, checkpoint_id)
            return typed
        case "hand_over":
            sharing.hand_over(actor, checkpoint_id, posted.get("to", ""), typed)
        case "comment":
            sharing.comment(actor, checkpoint_id, typed)
        case _:
            raise Invalid(_("`do` must be claim, release, hand_over or comment."))
    return ""


@role_required(Role.REVIEWER)
@_get_or_post
@never_cache
def own_absences(request: HttpRequest, actor: Actor) -> HttpResponse:
    user = User.objects.get(pseudonym=actor.id)
    return _with_absences(request, actor, "absences", user, {})


@role_required(*SEE_ALL)
@_get_or_post
@never_cache
def teams(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        actor.require(Role.ADMIN)
    context = {"teams": overview.teams(), "page": page_of(overview.stuck(), ["id"], request.GET)}
    return _with_absences(request, actor, "teams", None, context)


def _with_absences(
    request: HttpRequest, actor: Actor, name: str, own: User | None, context: dict[str, Any]
) -> HttpResponse:
    form = AbsenceForm(request.POST if request.method == "POST" else None, own)
    fresh = is_fresh(request, actor)
    # A deputy gains groups, which a session that was left open must not be able to give.
    if form.is_valid() and form.cleaned_data["deputy"] and not fresh:
        form.add_error("deputy", _("To name a deputy, first confirm who you are."))
    if form.is_valid():
        try:
            form.save(actor)
        except Invalid as refusal:
            form.add_error(None, str(refusal))
        else:
            messages.success(request, _("The absence is entered."))
            return redirect(name)
    shown = Absence.objects.ahead().select_related("user", "deputy").order_by("start")
    shown = shown.filter(Q(user=own) | Q(deputy=own)) if own else shown
    context |= {"form": form, "absences": shown, "own": own, "fresh": fresh}
    return render(
        request, f"approvals/teams/{name}.html", context, status=422 if form.is_bound else 200
    )


@role_required(Role.REVIEWER, Role.ADMIN)
@require_POST
def end_absence(request: HttpRequest, actor: Actor, absence_id: str) -> HttpResponse:
    absences.end(actor, absence_id)
    messages.success(request, _("The absence has ended."))
    own = "own" in request.POST or not actor.has(Role.ADMIN)
    return redirect("absences" if own else "teams")
