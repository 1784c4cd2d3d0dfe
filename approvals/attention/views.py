"""The page on attention, and what an admin changes from it."""

from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext, gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals.attention import per_person, rules, section, votes
from approvals.attention.counting import Counting
from approvals.drills import announcing
from audit.access import Actor, Role, role_required
from audit.errors import Refused
from audit.pages.names import names_of
from audit.reading import READERS, note_read
from audit.reasons import MAX_REASON
from audit.reports import document
from audit.reports.forms import ScopeForm, Text


class ReasonForm(forms.Form):
    reason = Text(
        MAX_REASON,
        3,
        label=gettext_lazy("Reason"),
        help_text=gettext_lazy(
            "Such as the agreement with the works council. It goes into the log."
        ),
    )


@role_required(*READERS)
@require_safe
@never_cache
def attention(request: HttpRequest, actor: Actor) -> HttpResponse:
    chosen = request.GET.copy()
    if not any(map(chosen.get, ("period", "since", "until"))):
        chosen["period"] = "last_30_days"
    form = ScopeForm(chosen)
    context: dict[str, Any] = {"form": form, "announced": announcing.in_force()}
    if form.is_valid():
        votes.follower.freshen()
        scope = replace(form.scope(), sealed=None)
        counting = Counting(scope)
        counted = counting.figures()
        shown = section.build(scope, counted)
        keys = [each["rule"] for each in counted["rules"]]
        context |= {
            "period": document.period_of(scope),
            "attention": shown,
            "named": list(
                zip(shown["rules"]["rows"], keys, map(rules.obstacle, keys), strict=True)
            ),
            "people": _people(actor, counting) if per_person.is_on() else None,
            "behind": votes.follower.behind(),
        }
    status = 422 if form.errors else 200
    return render(request, "approvals/attention/attention.html", context, status=status)


def _people(actor: Actor, counting: Counting) -> Any:
    note_read(actor, "figures per person")
    names = names_of(counting.people)
    rows = [(names.get(who, who), votes.plain()) for who, votes in counting.people.items()]
    return section.by_person(sorted(rows, key=lambda row: row[0].casefold()))


@role_required(Role.ADMIN)
@require_POST
def draft(request: HttpRequest, actor: Actor) -> HttpResponse:
    made = rules.draft_without(actor, request.POST.get("rule", ""))
    told = gettext("The change is in your draft. Replay it over history before you publish it.")
    messages.success(request, told)
    return redirect("policy-review", made.layer)


@role_required(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
@never_cache
def people(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, status = ReasonForm(request.POST if request.method == "POST" else None), 422
    if form.is_valid():
        try:
            per_person.turn(actor, request.POST.get("turn") == "on", form.cleaned_data["reason"])
        except Refused as refusal:
            form.add_error(None, str(refusal))
            status = refusal.status
        else:
            return redirect("attention")
    context = {"form": form, "on": per_person.is_on()}
    template = "approvals/attention/people.html"
    return render(request, template, context, status=status if form.errors else 200)
