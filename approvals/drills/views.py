"""The page on which an admin announces drills, and the one that reveals a drill."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext, gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals import catalog
from approvals.attention.votes import outcome_of
from approvals.drills import announcing, reveal
from approvals.inbox import lookups
from approvals.visibility import get_checkpoint
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import NotFound
from audit.reports.forms import Text

USUAL_RATE = 2


class AnnouncementForm(forms.Form):
    rate = forms.IntegerField(
        min_value=1,
        max_value=announcing.MAX_RATE,
        label=gettext_lazy("Drills for every 100 real requests"),
    )
    text = Text(
        announcing.MAX_TEXT,
        3,
        label=gettext_lazy("Announcement"),
        help_text=gettext_lazy("Reviewers see it above their inbox for as long as drills are on."),
    )


@role_required(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def announce(request: HttpRequest, actor: Actor) -> HttpResponse:
    announced = announcing.in_force()
    usual = gettext("A few requests are made up and should be refused. You are told right after.")
    form = AnnouncementForm(
        request.POST if request.method == "POST" else None,
        initial=announced._asdict() if announced else {"rate": USUAL_RATE, "text": usual},
    )
    if form.is_valid():
        announcing.announce(actor, **form.cleaned_data)
        messages.success(request, gettext("Drills are announced."))
        return redirect("attention")
    declared = sorted((each.flow.name, each.name) for each in catalog.drills.values())
    context = {"form": form, "announced": announced, "declared": declared}
    status = 422 if form.errors else 200
    return render(request, "approvals/attention/drills.html", context, status=status)


@role_required(Role.ADMIN)
@require_POST
def end(request: HttpRequest, actor: Actor) -> HttpResponse:
    announcing.end(actor)
    messages.success(request, gettext("Drills are off. Any that were waiting are withdrawn."))
    return redirect("attention")


@role_required(*PEOPLE)
@require_safe
@never_cache
def revealed(request: HttpRequest, actor: Actor, checkpoint_id: str) -> HttpResponse:
    checkpoint = get_checkpoint(actor, checkpoint_id)
    # A drill that is waiting gets the answer that a real request gets.
    if (explanation := reveal.explanation(checkpoint)) is None:
        raise NotFound(gettext("There is nothing to reveal about this checkpoint."))
    closing = lookups.answers(checkpoint)[1]
    own = closing is not None and closing.entry["actor"] == actor.id
    context = {
        "checkpoint": checkpoint,
        "explanation": explanation,
        "outcome": outcome_of(closing) if closing and own else "",
    }
    return render(request, "approvals/attention/reveal.html", context)
