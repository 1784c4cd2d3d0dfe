"""Passkeys, through django-allauth. Views import this when they need it: fido2 is slow to load."""

from typing import Any

from allauth.mfa.webauthn.forms import AddWebAuthnForm, AuthenticateWebAuthnForm
from allauth.mfa.webauthn.internal import auth
from django.utils.translation import gettext as _

from approvals.accounts import factors
from approvals.models import User
from audit.errors import Invalid


def creation_options(user: User) -> Any:
    return auth.begin_registration(user, passwordless=False)


def request_options(user: User) -> Any:
    return auth.begin_authentication(user)


def add(user: User, name: str, credential: str) -> list[str]:
    """Returns the recovery codes that come with a first factor."""
    form = AddWebAuthnForm({"name": name, "credential": credential}, user=user)
    if not form.is_valid():
        raise Invalid(_("The passkey was not accepted. Try again."))
    with factors.adding(user, factors.PASSKEY) as codes:
        auth.WebAuthn.add(user, name, form.cleaned_data["credential"])
    return codes


def use(user: User, credential: str) -> str:
    """Like `factors.use_code`, for the browser's answer to the session's challenge."""
    form = AuthenticateWebAuthnForm({"credential": credential}, user=user)
    if not form.is_valid():
        return ""
    form.cleaned_data["credential"].record_usage()
    return factors.PASSKEY
