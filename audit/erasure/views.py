"""The data subjects' pages. A subject's name travels only in the body of a POST."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_safe

from audit import exports
from audit.access import Actor, Role, role_required
from audit.erasure import access_request, erasing, holds, requests
from audit.erasure.forms import EraseForm, ReasonForm, SubjectForm
from audit.errors import Invalid, NotFound, Stale
from audit.models import Entry
from audit.pages.names import names_of
from audit.pages.paging import page_of
from audit.reading import READERS
from audit.subjects import checked_key


@role_required(*READERS)
@require_http_methods(["GET", "HEAD", "POST"])
@sensitive_post_parameters()
@never_cache
def subjects(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = SubjectForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return _subject(request, actor, form.cleaned_data["name"])
    asked = Entry.objects.filter(type="erasure.requested")
    page = page_of(asked, ["-time", "-id"], request.GET, size=20)
    context = {
        "form": form,
        "page": page,
        "erasures": [requests.standing(each.stream.partition("/")[2]) for each in page.items],
        "names": names_of(each.actor for each in page.items),
    }
    return render(
        request, "audit/erasure/subjects.html", context, status=422 if form.errors else 200
    )


def _subject(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    action = request.POST.get("do")
    erase = EraseForm(request.POST if action == "erase" else None)
    hold = ReasonForm(request.POST if action == "hold" else None)
    context: dict[str, Any] = {"name": name, "erase": erase, "hold": hold}
    status = 422 if erase.errors or hold.errors else 200
    try:
        if action == "export":
            job = exports.start(actor, access_request.FORMAT, {"key": checked_key(name)})
            return redirect("export", job.id)
        if erase.is_valid():
            reference, seen = erase.cleaned_data["reference"], request.POST.get("seen", "")
            erasure_id = requests.request(actor, name, reference, seen)
            erasing.carry_out(erasure_id)
            return redirect("erasure", erasure_id)
        if hold.is_valid():
            holds.place_on_subject(actor, checked_key(name), hold.cleaned_data["reason"])
            messages.success(request, _("The hold is in force, for this subject's later runs too."))
            return redirect("retention")
    except (Invalid, NotFound, Stale) as refusal:
        context["refusal"], status = refusal, refusal.status
    context |= {
        "found": requests.find(actor, name),
        "confirming": action in ("preview", "erase"),
        "may_change": actor.has(Role.COMPLIANCE),
    }
    return render(request, "audit/erasure/subject.html", context, status=status)


@role_required(*READERS)
@require_safe
@never_cache
def erasure(request: HttpRequest, actor: Actor, erasure_id: str) -> HttpResponse:
    standing = requests.standing(erasure_id)
    context = {
        "erasure": standing,
        "names": names_of([standing.requested.entry["actor"]]),
        "waiting": [
            (stream, *stream.split("/", 1), deferrals)
            for stream, deferrals in requests.waiting(erasure_id).items()
        ],
    }
    return render(request, "audit/erasure/erasure.html", context)
