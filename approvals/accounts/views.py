from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from approvals.accounts import sign_in as sessions
from approvals.accounts.users import MAX_PASSWORD, set_password
from approvals.models import User
from audit.access import PEOPLE, Actor, role_required
from audit.errors import Invalid, Refused


def password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(
        label=label, max_length=MAX_PASSWORD, strip=False, widget=widget, help_text=help_text
    )


class SignInForm(forms.Form):
    name = forms.CharField(
        max_length=150,
        widget=forms.TextInput(
            {"autocomplete": "username", "autocapitalize": "none", "autofocus": True}
        ),
    )
    password = password_field("Password", "current-password")


class PasswordForm(forms.Form):
    current = password_field("Current password", "current-password")
    new = password_field("New password", "new-password", "At least 12 characters.")
    again = password_field("New password again", "new-password")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("new", again):
            raise forms.ValidationError("The two new passwords differ.")
        return again


@login_not_required
@never_cache
def sign_in(request: HttpRequest) -> HttpResponse:
    form = SignInForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            sessions.sign_in(request, **form.cleaned_data)
        except Refused as refusal:
            form.add_error(None, str(refusal))
        else:
            return HttpResponseRedirect(_destination(request))
    elif request.user.is_authenticated and not form.is_bound:
        return HttpResponseRedirect(_destination(request))
    return render(request, "approvals/sign_in.html", {"form": form})


@role_required(*PEOPLE)
@require_POST
def sign_out(request: HttpRequest, actor: Actor) -> HttpResponse:
    sessions.sign_out(request, cast(User, request.user))
    messages.success(request, "You are signed out.")
    return redirect("sign-in")


@role_required(*PEOPLE)
def change_password(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = PasswordForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            user = sessions.confirm(actor.name, form.cleaned_data["current"])
            set_password(actor, user, form.cleaned_data["new"])
        except sessions.WrongPassword:
            form.add_error("current", "This is not your current password.")
        except Refused as refusal:
            form.add_error("new" if isinstance(refusal, Invalid) else None, str(refusal))
        else:
            request.user = user
            update_session_auth_hash(request, user)
            messages.success(request, "Your password is changed. Your other sessions have ended.")
            return redirect("password")
    return render(request, "approvals/password.html", {"form": form})


def _destination(request: HttpRequest) -> str:
    wanted = request.GET.get("next", "")
    return wanted if url_has_allowed_host_and_scheme(wanted, allowed_hosts=None) else "/"
