from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.utils.cache import patch_vary_headers
from django.utils.translation import get_language_from_request
from django.utils.translation import gettext as _
from django_htmx.http import HttpResponseClientRedirect

from audit.errors import Refused
from audit.language import speaking
from oversight.site.views import refused


class Speaking:
    """Answers in the person's language and time zone. Programs get English and UTC."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path.startswith(("/api/", "/healthz")):
            return self.get_response(request)
        # Someone who is not signed in has neither attribute.
        language = getattr(request.user, "language", "") or get_language_from_request(request)
        with speaking(language, getattr(request.user, "time_zone", "")):
            response = self.get_response(request)
        patch_vary_headers(response, ["Accept-Language"])
        return response


class Refusals:
    """Shows a view's refusal as an error page, and refuses NUL, which PostgreSQL cannot compare."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        query = [text for name, values in request.GET.lists() for text in (name, *values)]
        if any("\0" in text for text in (request.path, *query)):
            return refused(request, Refused(_("The address contains a NUL character.")))
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return refused(request, exception) if isinstance(exception, Refused) else None


class SignInRequired(LoginRequiredMiddleware):
    """htmx would follow a redirect and put the sign-in page inside the part it was refreshing."""

    def handle_no_permission(self, request: Any, view_func: Any) -> Any:
        if not request.htmx:
            return super().handle_no_permission(request, view_func)
        back = request.htmx.current_url_abs_path or "/"
        return HttpResponseClientRedirect(redirect_to_login(back).url)
