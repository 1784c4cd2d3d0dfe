"""Signing in and out, confirming who one is, and accepting an invitation."""

import time

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from approvals.accounts import external, factors, forms, invitations, throttle
from approvals.accounts import sign_in as sessions
from approvals.accounts.throttle import Counter
from approvals.accounts.views.shared import me, page, posted, refusals_in
from approvals.models import User
from audit.access import PEOPLE, Actor, role_required
from audit.errors import Forbidden, Invalid, Refused


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    form = forms.SignInForm(posted(request))
    if form.is_valid():
        name, password = form.cleaned_data["name"], form.cleaned_data["password"]
        with refusals_in(form):
            user = sessions.identify(name, password, sessions.counter_for(request, name))
            if not factors.protects(user):
                return _enter(request, user, ["password"])
            sessions.await_second_factor(request, user)
            return redirect_to_login(_destination(request), "second-factor")
    elif request.user.is_authenticated and not form.is_bound:
        return HttpResponseRedirect(_destination(request))
    sso = settings.OVERSIGHT_OIDC is not None
    return page(request, "sign_in", form=form, sso=sso, next=_destination(request))


@login_not_required
def second_factor(request: HttpRequest) -> HttpResponse:
    user = sessions.halfway(request)
    if user is None:
        return redirect_to_login(_destination(request))
    form = forms.SecondFactorForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            method = _check_factor(user, Counter.SECOND_FACTOR, **form.cleaned_data)
            return _enter(request, user, ["password", method])
    return page(request, "second_factor", form=form, passkey=_challenge(user))


@role_required(*PEOPLE)
def confirm(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Asks for the strongest proof that the person has."""
    user = me(request)
    if user.external_id:
        return page(request, "confirm", next=_destination(request))
    protected = factors.protects(user)
    form = (forms.SecondFactorForm if protected else forms.ConfirmForm)(posted(request))
    if form.is_valid():
        with refusals_in(form):
            check = _check_factor if protected else _check_password
            method = check(user, Counter.SESSION, **form.cleaned_data)
            sessions.confirm(request, user, method, time.time())
            return HttpResponseRedirect(_destination(request))
    return page(request, "confirm", form=form, passkey=_challenge(user))


@login_not_required
@never_cache
@require_GET
def sso(request: HttpRequest) -> HttpResponse:
    """Reached by a link: the content security policy lets no form lead to another site."""
    from approvals.accounts import oidc

    return oidc.begin(request, _destination(request), confirming="confirm" in request.GET)


@login_not_required
@never_cache
@require_GET
def sso_callback(request: HttpRequest) -> HttpResponse:
    from approvals.accounts import oidc

    external.configured()
    try:
        answer = oidc.finish(request)
        identity = external.external_id(answer.claims["sub"])
        if answer.confirming and identity != getattr(request.user, "external_id", identity):
            raise Forbidden(_("You signed in at the provider as someone else."))
        user = external.admit(answer.claims)
    except Refused as refusal:
        if request.user.is_authenticated:
            raise
        messages.error(request, str(refusal))
        return redirect("sign-in")
    if answer.confirming and answer.proved and request.user.is_authenticated:
        sessions.confirm(request, user, "single_sign_on", answer.proved)
    else:
        sessions.sign_in(request, user, ["single_sign_on"], answer.proved)
    return HttpResponseRedirect(answer.destination)


@login_not_required
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Opening the link changes nothing, since mail scanners open links too."""
    invited = invitations.find(secret)
    form = forms.NewPasswordForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            user = invitations.accept(secret, form.cleaned_data["new"])
            response = _enter(request, user, ["invitation"], "/account")
            messages.success(request, _("Welcome. Add a second factor to protect your account."))
            return response
    return page(request, "invitation", form=form, invited=invited)


@role_required(*PEOPLE)
@require_POST
def sign_out(request: HttpRequest, actor: Actor) -> HttpResponse:
    sessions.sign_out(request, me(request))
    messages.success(request, _("You are signed out."))
    return redirect("sign-in")


def _enter(request: HttpRequest, user: User, methods: list[str], to: str = "") -> HttpResponse:
    sessions.sign_in(request, user, methods, time.time())
    response = HttpResponseRedirect(to or _destination(request))
    sessions.mark_as_known(response, user)
    return response


def _check_password(user: User, counter: Counter, password: str) -> str:
    try:
        sessions.identify(user.username, password, counter)
    except sessions.WrongPassword:
        raise Invalid(_("This is not your current password.")) from None
    return "password"


def _check_factor(user: User, counter: Counter, code: str, credential: str) -> str:
    from approvals.accounts import passkeys

    method = ""

    def is_right() -> bool:
        nonlocal method
        method = passkeys.use(user, credential) if credential else factors.use_code(user, code)
        return bool(method)

    if throttle.attempt(user, counter, is_right):
        return method
    if credential:
        raise Invalid(_("The passkey was not accepted. Try again."))
    raise Invalid(_("This code is wrong, or was already used."))


def _challenge(user: User) -> object:
    from approvals.accounts import passkeys

    has_one = factors.of(user).filter(type=factors.PASSKEY).exists()
    return passkeys.request_options(user) if has_one else None


def _destination(request: HttpRequest) -> str:
    wanted = request.GET.get("next", "")
    return wanted if url_has_allowed_host_and_scheme(wanted, allowed_hosts=None) else "/"
