"""Second factors. django-allauth stores and checks them; each change here commits with its event.

Its own views are not mounted: they count failures and used codes in a cache of one process, and
signal a change after it has committed.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from allauth.mfa.adapter import get_adapter
from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP, validate_totp_code
from django.db import transaction
from django.utils.translation import gettext as _

from approvals.accounts.users import note, stream_of_user
from approvals.models import User
from audit import log
from audit.access import Actor
from audit.errors import Invalid, NotFound, Stale

APP, PASSKEY, RECOVERY = "totp", "webauthn", "recovery_codes"
MAX_FACTORS = 10
# A code is accepted in three periods, during which at most four others are.
SPENT_KEPT = 5


def of(user: User) -> Any:
    return Authenticator.objects.filter(user=user).order_by("pk")


def find(user: User, factor_id: int) -> Any:
    if factor := of(user).exclude(type=RECOVERY).filter(pk=factor_id).first():
        return factor
    raise NotFound(_("You have no such second factor."))


def protects(user: User) -> bool:
    return bool(of(user).exclude(type=RECOVERY).exists())


def qr_code(user: User, secret: str) -> str:
    adapter = get_adapter()
    svg = adapter.build_totp_svg(adapter.build_totp_url(user, secret))
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def add_app(user: User, secret: str, code: str) -> list[str]:
    """Returns the recovery codes that come with a first factor."""
    code = _digits(code)
    if not validate_totp_code(secret, code):
        raise Invalid(_("This code is wrong. Check the clock of your device."))
    with adding(user, APP) as codes:
        if of(user).filter(type=APP).exists():
            raise Stale(_("An authenticator app is already set up."))
        _spend(TOTP.activate(user, secret).instance, code)
    return codes


@contextmanager
def adding(user: User, kind: str) -> Iterator[list[str]]:
    with transaction.atomic():
        log.lock(stream_of_user(user))
        if User.objects.get(pk=user.pk).external_id:
            raise Invalid(_("Your second factor is set up at your single sign-on provider."))
        if of(user).exclude(type=RECOVERY).count() >= MAX_FACTORS:
            message = _("You can have at most %(count)d second factors.")
            raise Invalid(message % {"count": MAX_FACTORS})
        note(user.actor, user, "user.factor_added", factor=kind)
        yield [] if protects(user) else _new_recovery_codes(user)


def renew_recovery_codes(user: User) -> list[str]:
    with transaction.atomic():
        log.lock(stream_of_user(user))
        if not protects(user):
            raise Invalid(_("Add an authenticator app or a passkey first."))
        return _new_recovery_codes(user)


def remove(user: User, factor_id: int) -> None:
    """The recovery codes go with the last factor."""
    with transaction.atomic():
        log.lock(stream_of_user(user))
        _delete(user.actor, user, find(user, factor_id))
        if not protects(user):
            reset(user.actor, user)


def reset(by: Actor, user: User) -> None:
    with transaction.atomic():
        log.lock(stream_of_user(user))
        for factor in of(user):
            _delete(by, user, factor)


def use_code(user: User, code: str) -> str:
    """The kind of factor that accepts the code, once, or "". Call it under the user's lock."""
    code = _digits(code)
    for factor in of(user).exclude(type=PASSKEY):
        if factor.wrap().validate_code(code) if factor.type == RECOVERY else _fits(factor, code):
            factor.record_usage()
            return str(factor.type)
    return ""


def _fits(app: Any, code: str) -> bool:
    secret = get_adapter().decrypt(app.data["secret"])
    if code in app.data["spent"] or not validate_totp_code(secret, code):
        return False
    _spend(app, code)
    return True


def _spend(app: Any, code: str) -> None:
    app.data["spent"] = [*app.data.get("spent", ()), code][-SPENT_KEPT:]
    app.save(update_fields=["data"])


def _digits(code: str) -> str:
    return re.sub(r"[^0-9]", "", code)


def _new_recovery_codes(user: User) -> list[str]:
    of(user).filter(type=RECOVERY).delete()
    note(user.actor, user, "user.factor_added", factor=RECOVERY)
    return list(RecoveryCodes.activate(user).get_unused_codes())


def _delete(by: Actor, user: User, factor: Any) -> None:
    note(by, user, "user.factor_removed", factor=factor.type)
    factor.delete()
