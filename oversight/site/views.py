"""The front door and the error pages."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from audit.access import PEOPLE, Actor, Role, role_required
from audit.errors import Forbidden, NotFound, Refused

HOMES = {Role.ADMIN: "monitoring", Role.COMPLIANCE: "report", Role.REVIEWER: "inbox"}
HEADINGS = {
    403: gettext_lazy("You cannot do this"),
    404: gettext_lazy("Nothing is here"),
    409: gettext_lazy("This has changed since you saw it"),
    413: gettext_lazy("This is too large"),
}


@role_required(*PEOPLE)
def home(request: HttpRequest, actor: Actor) -> HttpResponse:
    return redirect(next(name for role, name in HOMES.items() if actor.has(role)))


def refused(request: HttpRequest, refusal: Refused) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"code": refusal.code, "message": str(refusal)}, status=refusal.status)
    if request.headers.get("HX-Request"):
        # app.js shows this above the page, which keeps whatever was typed into it.
        return HttpResponse(str(refusal), "text/plain; charset=utf-8", refusal.status)
    context = {
        "status": refusal.status,
        "heading": HEADINGS.get(refusal.status, _("This request was refused")),
        "message": str(refusal),
    }
    return render(request, "error.html", context, status=refusal.status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = _(
        "The request is malformed, too large, or for a host that OVERSIGHT_URL does not name."
    )
    return refused(request, Refused(message))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refused(request, Forbidden(_("Your roles do not allow this.")))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refused(
        request, NotFound(_("Nothing has this address. Check the link that you followed."))
    )


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = _(
        "The form is out of date or came from another site, so nothing was changed. Go back, copy "
        "what you typed, reload the page and send it again."
    )
    return refused(request, Forbidden(message))
