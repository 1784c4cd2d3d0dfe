"""The pages that lead from a draft to a new version."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from approvals.editor.drafting import form_methods
from approvals.editor.forms import ReasonForm
from approvals.editor.showing import Change, of_draft
from approvals.policy import drafts, publishing, versions
from approvals.policy.sentences import any_of
from audit.access import Actor, Role, role_required
from audit.errors import Invalid, Refused, Stale


@role_required(Role.ADMIN)
@form_methods
@never_cache
def review(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    refusal: Refused | None = None
    if request.method == "POST":
        try:
            return _act(request, actor, layer)
        except Refused as error:
            refusal = error
    draft = drafts.of(actor, layer)
    context = of_draft(draft) | {"tab": "review"}
    context["admins"] = any_of(user.username for user in publishing.second_admins(actor.id))
    if context["behind"]:
        context["clashes"] = drafts.merged(draft).clashes
        context["meanwhile"] = Change(layer, draft.base, versions.in_force(layer))
    return _page(request, "review", context, draft.reason, refusal)


def _act(request: HttpRequest, actor: Actor, layer: str) -> HttpResponse:
    act, seen, reason = _sent(request)
    if act == "publish":
        if version := publishing.submit(actor, layer, seen, reason):
            return _published(request, layer, version)
    elif act == "withdraw":
        drafts.withdraw(actor, layer)
        messages.success(request, _("Withdrawn. The change is your draft again."))
    elif act in ("keep-mine", "keep-theirs"):
        drafts.resolve(actor, layer, seen, keep_mine=act == "keep-mine")
        messages.success(request, _("Your draft is up to date."))
    elif act == "discard":
        drafts.discard(actor, layer, seen)
        messages.success(request, _("Your draft is discarded."))
        return redirect("policy-layer", layer)
    else:
        raise Invalid(_("The form named nothing to do."))
    return redirect("policy-review", layer)


@role_required(Role.ADMIN)
@form_methods
@never_cache
def proposal(request: HttpRequest, actor: Actor, draft_id: str) -> HttpResponse:
    refusal: Refused | None = None
    if request.method == "POST":
        try:
            return _decide(request, actor, draft_id)
        except Refused as error:
            refusal = error
    try:
        draft = publishing.proposal(actor, draft_id)
    except Stale as error:
        return _page(request, "settled", {}, "", error)
    if draft.author == actor.id and not refusal:
        return redirect("policy-review", draft.layer)
    return _page(request, "proposal", of_draft(draft) | {"deciding": True}, "", refusal)


def _decide(request: HttpRequest, actor: Actor, draft_id: str) -> HttpResponse:
    act, seen, reason = _sent(request)
    layer = publishing.proposal(actor, draft_id).layer
    if act == "approve":
        return _published(request, layer, publishing.approve(actor, draft_id, seen, reason))
    if act != "decline":
        raise Invalid(_("Approve the change, or decline it."))
    publishing.decline(actor, draft_id, seen, reason)
    messages.success(request, _("Declined. Its author will see your reason."))
    return redirect("policy")


@role_required(Role.ADMIN)
@require_POST
def roll_back(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    try:
        draft = drafts.restore(actor, number)
    except Stale as error:
        messages.warning(request, str(error))
        return redirect("policy-review", versions.published(number).body["layer"])
    messages.info(
        request,
        _("Your draft is now version %(number)s. Publish it to roll back.") % {"number": number},
    )
    return redirect("policy-review", draft.layer)


def _sent(request: HttpRequest) -> tuple[str, str, str]:
    act, seen, reason = (request.POST.get(name, "") for name in ("act", "seen", "reason"))
    return act, seen, reason.replace("\r\n", "\n")


def _published(request: HttpRequest, layer: str, version: int) -> HttpResponse:
    messages.success(
        request, _("Version %(version)s is in force, for waiting runs too.") % {"version": version}
    )
    return redirect("policy-layer", layer)


def _page(
    request: HttpRequest, name: str, context: dict[str, Any], reason: str, refusal: Refused | None
) -> HttpResponse:
    """A refused form comes back with what was typed, bound to what the page shows now."""
    typed = request.POST.get("reason", "")
    form = ReasonForm(initial={"seen": context.get("seen"), "reason": typed or reason})
    context |= {"form": form, "refusal": refusal, "typed": typed}
    status = refusal.status if refusal else 200
    return render(request, f"approvals/policy/{name}.html", context, status=status)
