"""What a monitor asks. None of it needs an account."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from oversight.operating import health
from oversight.operating.metrics import Figures

NO_DATABASE = {"status": "The database cannot be used."}


@login_not_required
@require_safe
@never_cache
def alive(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            # A table of ours, so that an empty database is not called healthy.
            cursor.execute("SELECT id FROM approvals_control")
    except Error:
        return JsonResponse(NO_DATABASE, status=503)
    return JsonResponse({"status": "ok"})


@login_not_required
@require_safe
@never_cache
def working(request: HttpRequest) -> HttpResponse:
    try:
        failing = [name for name, passes in health.checks().items() if not passes]
    except Error:
        failing = ["database"]
    return JsonResponse({"failing": failing}, status=503 if failing else 200)


@login_not_required
@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    """It has a token of its own, since any role would let a monitor do much more."""
    token = settings.OVERSIGHT_METRICS_TOKEN
    if not token:
        return JsonResponse({"status": "OVERSIGHT_METRICS_TOKEN is not set."}, status=404)
    if not constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}"):
        refusal = {"status": "Send OVERSIGHT_METRICS_TOKEN, as `Authorization: Bearer TOKEN`."}
        return JsonResponse(refusal, status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(Figures()), CONTENT_TYPE_PLAIN_0_0_4)
