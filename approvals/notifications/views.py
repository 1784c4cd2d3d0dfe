from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods

from approvals.models import User
from approvals.notifications import managing
from approvals.notifications.destinations import Topic
from approvals.notifications.outbox import configured
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import Invalid, Stale

SHOWN = 20
OCCASIONS = {
    Topic.OPENED: gettext_lazy("A new checkpoint needs my decision"),
    Topic.REMINDER: gettext_lazy("A checkpoint is still waiting, and the policy reminds me"),
    Topic.ESCALATED: gettext_lazy("A checkpoint is escalated to my group"),
    Topic.HANDED_OVER: gettext_lazy("Someone hands a checkpoint over to me"),
    Topic.UNFILLABLE: gettext_lazy("A checkpoint has too few reviewers to be decided"),
    Topic.EXPIRED: gettext_lazy("A checkpoint expires undecided"),
}
ACTIONS = {
    "test": (managing.send_test, gettext_lazy("The test message is in the outbox.")),
    "retry": (managing.retry, gettext_lazy("The failed messages will be tried again now.")),
    "discard": (managing.discard, gettext_lazy("The failed messages were discarded.")),
}


@role_required(*PEOPLE)
@require_http_methods(["GET", "HEAD", "POST"])
def choices(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        managing.choose(actor, request.POST.getlist("topics"))
        messages.success(request, _("Your choice is saved."))
        return redirect("notifications")
    person = User.objects.get(pseudonym=actor.id)
    context = {
        "address": person.email,
        "muted": person.muted.split(),
        "occasions": OCCASIONS.items(),
        "has_mail": bool(configured().mail),
    }
    return render(request, "approvals/notifications/choices.html", context)


@role_required(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def outbox(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        _act(request, actor)
        return redirect("outbox")
    failures = managing.failures().select_related("user").defer("letter").order_by("-tried")
    destinations = managing.health()
    context = {
        "destinations": destinations,
        "busy": any(each.waiting for each in destinations),
        "mail": configured().mail,
        "failures": [(each, _(each.fault) % {"detail": each.detail}) for each in failures[:SHOWN]],
        "all_failures": failures.count(),
    }
    return render(request, "approvals/notifications/outbox.html", context)


def _act(request: HttpRequest, actor: Actor) -> None:
    if (action := request.POST.get("action", "")) not in ACTIONS:
        raise Invalid(_("The outbox has no such action."))
    act, done = ACTIONS[action]
    try:
        act(actor, request.POST.get("destination", ""))
    except (Invalid, Stale) as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, done)
