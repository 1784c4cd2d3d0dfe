"""The page of the retention period, flows' minimums and legal holds."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from audit.access import Actor, Role, role_required
from audit.erasure import holds, retention
from audit.erasure.forms import HoldForm, MinimumForm, PeriodForm, ReasonForm
from audit.erasure.survey import erasable
from audit.errors import Invalid, NotFound, Stale
from audit.pages.names import names_of
from audit.reading import READERS

FORMS = {"period": PeriodForm, "minimum": MinimumForm, "hold": HoldForm, "release": ReasonForm}


@role_required(*READERS)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def page(request: HttpRequest, actor: Actor) -> HttpResponse:
    action, rules = request.POST.get("do", ""), retention.current()
    if request.method == "POST":
        actor.require(Role.COMPLIANCE)
    shown: dict[str, forms.Form] = {
        name: kind(request.POST if name == action else None, auto_id=f"{name}_%s")
        for name, kind in FORMS.items()
    }
    shown["period"].initial["months"] = rules.months
    form = shown.get(action)
    if form and form.is_valid():
        try:
            if action == "period" and "confirmed" not in request.POST:
                return _preview(request, form)
            messages.success(request, _change(request, actor, action, form.cleaned_data))
            return redirect("retention")
        except (Invalid, NotFound, Stale) as refusal:
            form.add_error(None, str(refusal))
    held = holds.in_force()
    context = {
        "forms": shown,
        "rules": rules,
        "minimums": sorted(rules.minimums.items()),
        "known_flows": retention.flow_names(),
        "holds": held,
        "more_holds": len(held) == holds.MAX_SHOWN,
        "releasing": request.POST.get("hold"),
        "names": names_of(each.event.entry["actor"] for each in held),
        "may_change": actor.has(Role.COMPLIANCE),
    }
    status = 422 if form and form.errors else 200
    return render(request, "audit/erasure/retention.html", context, status=status)


def _preview(request: HttpRequest, form: forms.Form) -> HttpResponse:
    retention.check_period(form.cleaned_data["months"])
    expired = retention.expired(form.cleaned_data["months"])
    context = {"form": form, "expired": sorted(expired.items()), "total": sum(expired.values())}
    return render(request, "audit/erasure/period.html", context | form.cleaned_data)


def _change(request: HttpRequest, actor: Actor, action: str, given: dict[str, Any]) -> str:
    if action == "period":
        retention.set_period(actor, given["months"], given["reason"])
        return (
            _("The retention period is set.") if given["months"] else _("Nothing expires any more.")
        )
    if action == "minimum":
        retention.set_minimum(actor, given["flow"], given["months"], given["basis"])
        return (
            _("The flow's minimum is set.")
            if given["months"]
            else _("The flow's minimum is removed.")
        )
    if action == "release":
        holds.release_by_hand(actor, request.POST.get("hold", ""), given["reason"])
        return _("The hold is released. Erasures that waited only for it now go ahead.")
    if given["on"] == "everything":
        holds.place_on_everything(actor, given["reason"])
        return _("The hold is in force. Nothing is erased until it is released.")
    stream = f"run/{given['run']}"
    holds.place(actor, [stream], given["reason"])
    if erasable(stream).filter(seq=1).exists():
        return _("The hold is in force.")
    return _("The hold is in force, but content of this run had been erased before it.")
