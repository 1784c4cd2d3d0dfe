"""The API's addresses, with its OpenAPI document and the page that shows it."""

from functools import cache
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from audit.access import PEOPLE, Actor, actor_of, role_required
from oversight.api.failures import explaining_methods, reply_to
from oversight.api.routes import ANY_ROLE, api
from oversight.gateway import routes as gate
from oversight.gateway.claude_code import routes as hooks
from oversight.gateway.mcp import routes as mcp


@cache
def _schema() -> Any:
    return api.get_openapi_schema()


@require_safe
def document(request: HttpRequest) -> HttpResponse:
    try:
        if request.user.is_authenticated:
            actor_of(request).require(*PEOPLE)
        else:
            ANY_ROLE(request)
    except Exception as error:
        return reply_to(request, error)
    return JsonResponse(_schema())


@require_safe
@role_required(*PEOPLE)
def docs(request: HttpRequest, actor: Actor) -> HttpResponse:
    return api.docs.render_page(request, api)


def _served(view: Any) -> Any:
    return csrf_exempt(never_cache(explaining_methods(view)))


api.add_router("/gate", gate.router)
api.add_router("/gate/mcp", mcp.router)
api.add_router("", hooks.router)
_routes: list[Any] = [*api.urls[0], path("openapi.json", document, name="openapi-json")]
for _route in _routes:
    # They check a token themselves, and a program is not helped by the sign-in page.
    _route.callback = login_not_required(_served(_route.callback))

app_name = "api"
urlpatterns = [*_routes, path("docs", _served(docs), name="docs")]
