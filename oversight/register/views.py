from collections import Counter
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals import catalog, control
from approvals.visibility import SEE_ALL
from audit.access import Actor, role_required
from audit.errors import Invalid
from audit.pages.names import names_of
from oversight.register import controls, firings, records, standing, wording
from oversight.register.forms import NOTE, AutonomyForm, ChangeForm, RequirementForm, WithdrawalForm
from oversight.register.records import Requirement

form_methods = require_http_methods(["GET", "HEAD", "POST"])


def _page(request: HttpRequest, name: str, context: dict[str, Any]) -> HttpResponse:
    status = 422 if "form" in context and context["form"].errors else 200
    context["behind"] = firings.follower.behind()
    return render(request, f"oversight/register/{name}.html", context, status=status)


def _sent(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


@role_required(*SEE_ALL)
@require_safe
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    firings.follower.freshen()
    register = records.read()
    names = wording.flows_in(register)
    sheets = wording.sheets(register, names)
    counts = Counter(each["status"] for sheet in sheets for each in sheet["requirements"])
    context = {
        "sheets": sheets,
        "headline": [
            (label, counts[status]) for status, (label, _tone) in wording.STATUSES.items()
        ],
        "others": sorted(catalog.flows.keys() - {*names}),
    }
    return _page(request, "overview", context)


@role_required(*SEE_ALL)
@require_safe
def flow(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    firings.follower.freshen()
    register = records.read()
    withdrawn = [each for each, _event in register.withdrawn.values() if each.flow == name]
    if not withdrawn and name not in wording.flows_in(register):
        records.require_loaded(name)
    context = {"sheet": wording.sheets(register, [name])[0], "withdrawn": withdrawn}
    return _page(request, "flow", context)


@role_required(*SEE_ALL)
@form_methods
def autonomy(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    records.require_loaded(name)
    recorded = records.read().autonomy.get(name)
    form = AutonomyForm(_sent(request), initial=recorded.body if recorded else None)
    if form.carry_out(partial(records.record_autonomy, actor, name)):
        messages.success(request, _("The reasons are recorded."))
        return redirect("register-flow", name)
    return _page(request, "autonomy_form", {"form": form, "flow": name})


@role_required(*SEE_ALL)
@form_methods
def add(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    records.require_loaded(name)
    return _edit(request, actor, name, None)


@role_required(*SEE_ALL)
@form_methods
def edit(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    register = records.read()
    # One that was withdrawn during the edit is refused in the form, which keeps what was typed.
    late = request.method == "POST" and number in register.withdrawn
    earlier = register.withdrawn[number][0] if late else register.requirement(number)
    return _edit(request, actor, earlier.flow, earlier)


def _edit(
    request: HttpRequest, actor: Actor, name: str, earlier: Requirement | None
) -> HttpResponse:
    form = RequirementForm(_sent(request), name, earlier)
    if number := form.save(actor):
        messages.success(request, _("The requirement is recorded."))
        return redirect("requirement", number)
    offered, counts = controls.offered(name, control.current()), firings.fired([name])
    links = standing.check(earlier, offered).links if earlier else []
    choices = [wording.linked(each, name, counts) for each in links if not each.stands]
    choices += [
        {
            "token": each.token,
            "kind": wording.kind_of(each.key),
            "title": each.title,
            "gaps": each.gaps,
            "fired": wording.how_often(each.key, name, counts),
        }
        for each in offered.values()
    ]
    for choice in choices:
        token = choice["token"]
        choice |= {"chosen": token in form.links, "field": NOTE + token}
        choice["uncovered"] = form.links.get(token, "")
    shown = {choice["token"] for choice in choices}
    context = {"form": form, "flow": name, "earlier": earlier, "choices": choices}
    context["orphaned"] = [
        note for token, note in form.links.items() if note and token not in shown
    ]
    return _page(request, "requirement_form", context | {"most": records.MAX_TEXT})


@role_required(*SEE_ALL)
@form_methods
def requirement(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    if request.method != "POST":
        firings.follower.freshen()
    register = records.read()
    found, withdrawal = register.withdrawn.get(number) or (register.requirement(number), None)
    form = WithdrawalForm(_sent(request), initial={"seen": found.seq})
    if form.carry_out(partial(records.withdraw, actor, number)):
        messages.success(request, _("The requirement is withdrawn."))
        return redirect("register-flow", found.flow)
    last = withdrawal or found.source
    context = {
        "shown": wording.described(standing.check_all([found])[0], firings.fired([found.flow])),
        "withdrawal": withdrawal,
        "last": last,
        "names": names_of([last.entry["actor"]]),
        "form": form,
    }
    return _page(request, "requirement", context)


@role_required(*SEE_ALL)
@require_POST
def accept(request: HttpRequest, actor: Actor, number: int) -> HttpResponse:
    form = ChangeForm(request.POST)
    if not form.is_valid():
        raise Invalid(_("The form named nothing to do."))
    records.relink(actor, number, **form.cleaned_data)
    messages.success(request, _("The requirement is linked to the control as it is now."))
    return redirect("requirement", number)
