"""The OpenID Connect exchange, through django-allauth. Views import this when they need it."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from allauth.socialaccount.internal import statekit
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.translation import gettext as _
from requests import RequestException

from approvals.accounts.external import configured
from audit.errors import Forbidden, Refused

logger = logging.getLogger(__name__)
ID = "sso"
CLOCK_SKEW = 30


class ProviderFailed(Refused):
    status = 502
    code = "provider_failed"


class Answer(NamedTuple):
    claims: dict[str, Any]
    proved: float | None  # When the person last proved to the provider who they are.
    confirming: bool
    destination: str


class _Adapter(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def get_provider(self) -> Any:
        return _Provider(self.request)

    def get_callback_url(self, request: HttpRequest, app: Any) -> str:
        site = settings.OVERSIGHT_URL or request.build_absolute_uri("/").rstrip("/")
        return f"{site}{reverse('sso-callback')}"


class _Provider(OpenIDConnectProvider):  # type: ignore[misc]
    """Made here, since a provider among the installed apps would load in every worker."""

    oauth2_adapter_class = _Adapter

    def __init__(self, request: HttpRequest) -> None:
        given = configured()
        options = {
            "server_url": given.issuer.rstrip("/"),
            "openid_configuration_overrides": {"issuer": given.issuer},
            "scope": given.scope.split(),
            "oauth_pkce_enabled": True,
        }
        app = SocialApp(
            provider=self.id,
            provider_id=ID,
            client_id=given.client_id,
            secret=given.client_secret,
            settings=options,
        )
        super().__init__(request, app)


def begin(request: HttpRequest, destination: str, confirming: bool) -> HttpResponse:
    nonce = secrets.token_urlsafe()
    parameters = {"nonce": nonce} | ({"prompt": "login", "max_age": "0"} if confirming else {})
    asked = {"nonce": nonce, "confirming": confirming, "time": time.time()}
    with _talking():
        response: HttpResponse = _Provider(request).redirect(
            request, "login", destination, asked, auth_params=parameters
        )
    return response


def finish(request: HttpRequest) -> Answer:
    state = statekit.unstash_state(request, state_id=request.GET.get("state", ""), provider_id=ID)
    if state is None:
        raise Forbidden(_("This sign-in is out of date or began in another browser. Start again."))
    if "code" not in request.GET:
        raise Forbidden(_("The single sign-on provider did not sign you in."))
    asked = state["data"]
    with _talking():
        id_token, profile = _exchange(request, state["pkce_code_verifier"])
        if id_token.get("nonce") != asked["nonce"] or id_token["sub"] != profile["sub"]:
            raise OAuth2Error("The ID token belongs to another request or person.")
    said = id_token.get("auth_time")
    proved = min(said, time.time()) if isinstance(said, int | float) else None
    if asked["confirming"] and not (proved and proved >= asked["time"] - CLOCK_SKEW):
        raise Forbidden(_("The single sign-on provider did not ask you to sign in again."))
    return Answer(profile | id_token, proved, asked["confirming"], state["next"])


def _exchange(request: HttpRequest, verifier: str) -> tuple[dict[str, Any], dict[str, Any]]:
    adapter = _Adapter(request, ID)
    app = adapter.get_provider().app
    # Asking the client, and not the adapter, leaves the check of the ID token's signature on.
    tokens = adapter.get_client(request, app).get_access_token(request.GET["code"], verifier)
    login = adapter.complete_login(request, app, adapter.parse_token(tokens), response=tokens)
    return login.account.extra_data["id_token"], login.account.extra_data["userinfo"]


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except (OAuth2Error, RequestException, KeyError, ValueError) as error:
        logger.warning("Single sign-on failed: %r", error.__cause__ or error)
        raise ProviderFailed(
            _(
                "The single sign-on provider could not be reached, or its answer was not valid. "
                "The server's output names the cause."
            )
        ) from None
