"""A person's own account: profile, password and second factors."""

from allauth.mfa.totp.internal.auth import clear_totp_secret, get_totp_secret
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import get_language_from_request, override
from django.utils.translation import gettext as _

from approvals.accounts import factors, forms, users
from approvals.accounts import sign_in as sessions
from approvals.accounts.sign_in import freshly_authenticated
from approvals.accounts.throttle import Counter
from approvals.accounts.views.shared import me, page, posted, refusals_in
from audit.access import PEOPLE, Actor, role_required
from audit.errors import Invalid, Refused


@role_required(*PEOPLE)
def account(request: HttpRequest, actor: Actor) -> HttpResponse:
    user = me(request)
    initial = {field: getattr(user, field) for field in forms.ProfileForm.base_fields}
    form = forms.ProfileForm(posted(request), initial=initial)
    if form.is_valid():
        users.change_profile(actor, user, **form.cleaned_data)
        with override(user.language or get_language_from_request(request)):
            messages.success(request, _("Your settings are saved."))
        return redirect("account")
    held = sorted(factors.of(user), key=lambda factor: factor.type == factors.RECOVERY)
    has_app = any(factor.type == factors.APP for factor in held)
    return page(request, "account", form=form, person=user, factors=held, has_app=has_app)


@role_required(*PEOPLE)
def change_password(request: HttpRequest, actor: Actor) -> HttpResponse:
    if me(request).external_id:
        return redirect("account")
    form = forms.PasswordForm(posted(request))
    if form.is_valid():
        try:
            user = sessions.identify(actor.name, form.cleaned_data["current"], Counter.SESSION)
            users.set_password(actor, user, form.cleaned_data["new"])
        except sessions.WrongPassword:
            form.add_error("current", _("This is not your current password."))
        except Refused as refusal:
            form.add_error("new" if isinstance(refusal, Invalid) else None, str(refusal))
        else:
            request.user = user
            update_session_auth_hash(request, user)
            messages.success(
                request, _("Your password is changed. Your other sessions have ended.")
            )
            response = redirect("password")
            sessions.mark_as_known(response, user)
            return response
    return page(request, "password", form=form)


@role_required(*PEOPLE)
@freshly_authenticated
def add_app(request: HttpRequest, actor: Actor) -> HttpResponse:
    form, secret = forms.AppForm(posted(request)), get_totp_secret()
    if form.is_valid():
        with refusals_in(form, "code"):
            codes = factors.add_app(me(request), secret, form.cleaned_data["code"])
            clear_totp_secret(request)
            return _added(request, codes)
    qr_code = factors.qr_code(me(request), secret)
    return page(request, "add_app", form=form, secret=secret, qr_code=qr_code)


@role_required(*PEOPLE)
@freshly_authenticated
def add_passkey(request: HttpRequest, actor: Actor) -> HttpResponse:
    from approvals.accounts import passkeys

    form = forms.PasskeyForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            return _added(request, passkeys.add(me(request), **form.cleaned_data))
    return page(request, "add_passkey", form=form, passkey=passkeys.creation_options(me(request)))


@role_required(*PEOPLE)
@freshly_authenticated
def recovery_codes(request: HttpRequest, actor: Actor) -> HttpResponse:
    codes = factors.renew_recovery_codes(me(request)) if request.method == "POST" else []
    return page(request, "recovery_codes", codes=codes)


@role_required(*PEOPLE)
@freshly_authenticated
def remove_factor(request: HttpRequest, actor: Actor, factor_id: int) -> HttpResponse:
    if request.method != "POST":
        return page(request, "remove_factor", factor=factors.find(me(request), factor_id))
    factors.remove(me(request), factor_id)
    messages.success(request, _("The second factor is removed."))
    return redirect("account")


def _added(request: HttpRequest, codes: list[str]) -> HttpResponse:
    messages.success(request, _("The second factor is added."))
    return page(request, "recovery_codes", codes=codes) if codes else redirect("account")
