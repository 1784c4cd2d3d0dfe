from functools import partial

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals import control, steering
from approvals.control import EVERYTHING
from approvals.models import Run
from approvals.summaries import of_runs
from approvals.visibility import SEE_ALL
from approvals.words import Status
from audit import log
from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import Invalid, Stale
from audit.pages.names import names_of
from oversight.steering import flight, measures
from oversight.steering.forms import FreezeForm, ReasonForm
from oversight.steering.profiles import SETTINGS

SHOWN = 20  # Held runs, and events of the history.
MAX_COUNTED = 1000
form_page = require_http_methods(["GET", "HEAD", "POST"])


@role_required(*SEE_ALL)
@require_safe
@never_cache
def controls(request: HttpRequest, actor: Actor) -> HttpResponse:
    held = Run.objects.filter(status=Status.QUEUED, due=None).order_by("id")
    history = log.read(steering.STREAM, log.head_of(steering.STREAM).seq - SHOWN + 1)
    context = {
        "measures": measures.named(measures.measures(control.current())),
        "flight": flight.in_flight(),
        "max_runs": flight.MAX_RUNS,
        "held": of_runs(list(held[:SHOWN])),
        "held_count": held[:MAX_COUNTED].count(),
        "max_counted": MAX_COUNTED,
        "history": history[::-1],
        "dials": {dial: setting.label for dial, setting in SETTINGS.items()},
        "names": names_of(event.entry["actor"] for event in history),
    }
    template = "live" if "HX-Request" in request.headers else "controls"
    return render(request, f"oversight/steering/{template}.html", context)


@role_required(*PEOPLE)
@require_safe
@never_cache
def banners(request: HttpRequest, actor: Actor) -> HttpResponse:
    shown = measures.banners()
    if request.headers.get("X-Shown") == shown.state:
        return HttpResponse(status=204)
    return render(request, "oversight/steering/banners.html", {"banners": shown})


@role_required(Role.ADMIN)
@require_POST
def halt(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Answers inside the frame's popover, so that the page under it stays as it is."""
    scope, reason = (request.POST.get(f"halt-{name}", "") for name in ("scope", "reason"))
    if "HX-Request" not in request.headers:
        steering.halt(actor, scope, reason)
        return redirect("controls")
    context = {"flow": None if scope == EVERYTHING else scope}
    try:
        steering.halt(actor, scope, reason)
    except Invalid as refusal:
        context["refusal"] = str(refusal)
    return render(request, "oversight/steering/halted.html", context)


@role_required(Role.ADMIN)
@form_page
def freeze(request: HttpRequest, actor: Actor) -> HttpResponse:
    given = request.POST if request.method == "POST" else None
    form = FreezeForm(given, initial={"scope": request.GET.get("flow")})
    if form.carry_out(partial(steering.freeze, actor)):
        done = (
            _("The freeze is scheduled.") if form.cleaned_data["start"] else _("Writes are frozen.")
        )
        messages.success(request, done)
        return redirect("controls")
    context = {"form": form, "now": timezone.now()}
    return render(request, "oversight/steering/freeze.html", context, status=form.status)


@role_required(Role.ADMIN)
@form_page
def lift_halt(request: HttpRequest, actor: Actor, scope: str) -> HttpResponse:
    return _lift(request, actor, "halt", scope)


@role_required(Role.ADMIN)
@form_page
def lift_freeze(request: HttpRequest, actor: Actor, freeze_id: str) -> HttpResponse:
    return _lift(request, actor, "freeze", freeze_id)


def _lift(request: HttpRequest, actor: Actor, kind: str, id: str) -> HttpResponse:
    found = [m for m in measures.measures(control.current()) if (m.kind, m.id) == (kind, id)]
    seen = found[0].start.isoformat() if found else ""

    def lift(reason: str) -> None:
        if found and request.POST.get("seen") != seen:
            raise Stale(
                _("This halt has been set anew since you opened the page. Read it again.")
                if kind == "halt"
                else _("This freeze has been set anew since you opened the page. Read it again.")
            )
        (steering.lift_halt if kind == "halt" else steering.lift_freeze)(actor, id, reason)

    form = ReasonForm(request.POST if request.method == "POST" else None)
    if form.carry_out(lift):
        messages.success(
            request, _("The halt is lifted.") if kind == "halt" else _("The freeze is lifted.")
        )
        return redirect("controls")
    context = {"kind": kind, "measures": measures.named(found), "seen": seen, "form": form}
    return render(request, "oversight/steering/lift.html", context, status=form.status)
