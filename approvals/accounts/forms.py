from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib.auth.models import Group
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from approvals.accounts.users import MAX_PASSWORD
from approvals.models import User
from audit.access import PEOPLE, Role

ROLES = {
    Role.REVIEWER: (_("Reviewer"), _("Decides the checkpoints of their groups.")),
    Role.COMPLIANCE: (_("Compliance"), _("Reads the log, makes reports and handles erasures.")),
    Role.ADMIN: (_("Admin"), _("Publishes policy, steers flows and manages people.")),
    Role.AGENT: (_("Agent"), _("Starts runs through the API, and holds no other role.")),
}
LANGUAGES = [("", _("As in the browser")), *settings.LANGUAGES]


def password_field(label: Any, autocomplete: str, help_text: Any = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(
        label=label, max_length=MAX_PASSWORD, strip=False, widget=widget, help_text=help_text
    )


def code_field(help_text: Any, required: bool = True) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric"})
    return forms.CharField(
        label=_("Code"), max_length=32, widget=widget, help_text=help_text, required=required
    )


def credential_field() -> forms.CharField:
    return forms.CharField(max_length=20_000, required=False, widget=forms.HiddenInput)


class Names(forms.CharField):
    """Several names in one line."""

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


class SignInForm(forms.Form):
    name = forms.CharField(
        label=_("Name"),
        max_length=150,
        widget=forms.TextInput(
            {"autocomplete": "username", "autocapitalize": "none", "autofocus": True}
        ),
    )
    password = password_field(_("Password"), "current-password")


class ConfirmForm(forms.Form):
    password = password_field(_("Password"), "current-password")
    password.widget.attrs["autofocus"] = True


class SecondFactorForm(forms.Form):
    code = code_field(_("From your authenticator app, or a recovery code."), required=False)
    code.widget.attrs["autofocus"] = True
    credential = credential_field()

    def clean(self) -> None:
        if not self.errors and not any(self.cleaned_data.values()):
            self.add_error("code", _("Enter a code."))


class NewPasswordForm(forms.Form):
    new = password_field(_("New password"), "new-password", _("At least 12 characters."))
    again = password_field(_("New password again"), "new-password")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("new", again):
            raise forms.ValidationError(_("The two new passwords differ."))
        return again


class PasswordForm(NewPasswordForm):
    current = password_field(_("Current password"), "current-password")
    field_order = ["current"]


@cache
def _zone_names() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name)


def _time_zones() -> list[tuple[str, str]]:
    default = _("As on the server (%(zone)s)") % {"zone": settings.OVERSIGHT_TIME_ZONE}
    return [("", default), *((name, name.replace("_", " ")) for name in ["UTC", *_zone_names()])]


class ProfileForm(forms.Form):
    email = forms.EmailField(
        label=_("Mail address"),
        required=False,
        max_length=254,
        help_text=_("Notifications go here."),
        widget=forms.EmailInput({"autocomplete": "email"}),
    )
    language = forms.ChoiceField(label=_("Language"), required=False, choices=LANGUAGES)
    time_zone = forms.ChoiceField(label=_("Time zone"), required=False, choices=_time_zones)


class AppForm(forms.Form):
    code = code_field(_("The six digits that the app shows."))


class PasskeyForm(forms.Form):
    name = forms.CharField(
        label=_("Name"), max_length=60, help_text=_("To tell it from others, such as “Laptop”.")
    )
    credential = credential_field()


class StandingForm(forms.Form):
    roles = forms.MultipleChoiceField(
        label=_("Roles"),
        choices=[(role.value, ROLES[role][0]) for role in PEOPLE],
        widget=forms.CheckboxSelectMultiple,
    )
    groups = Names(
        label=_("Groups"),
        required=False,
        max_length=2000,
        help_text=_("For reviewers. Separate them with commas."),
    )


class InvitationForm(StandingForm):
    name = forms.CharField(label=_("Name"), max_length=150, help_text=_("They sign in with it."))
    email = forms.EmailField(label=_("Mail address"), required=False, max_length=254)
    field_order = ["name", "email"]


class AgentForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=150)


class GroupForm(forms.Form):
    name = forms.CharField(
        label=_("Name"), max_length=60, help_text=_("As the policy's rules name it.")
    )
    members = forms.ModelMultipleChoiceField(
        User.objects.filter(is_reviewer=True, external_id="").order_by("username"),
        label=_("Members"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def __init__(self, posted: Any, group: Group | None) -> None:
        members = User.objects.filter(groups=group) if group else ()
        super().__init__(posted, initial={"name": group and group.name, "members": [*members]})
        self.fields["name"].disabled = group is not None

    def clean_members(self) -> Any:
        if not self.initial["name"] and not self.cleaned_data["members"]:
            raise forms.ValidationError(_("A new group needs a member."))
        return self.cleaned_data["members"]

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"].lower()
        if not self.initial["name"] and User.objects.filter(groups__name=name).exists():
            raise forms.ValidationError(_("This group already exists."))
        return name


class TokenForm(forms.Form):
    user = forms.ModelChoiceField(
        User.objects.none(),
        label=_("Acts as"),
        empty_label=None,
        help_text=_("An agent or yourself, never another person."),
    )
    flows = Names(
        label=_("Flows"),
        required=False,
        max_length=2000,
        help_text=_("Separate them with commas. Leave this empty for every flow."),
    )

    def __init__(self, posted: Any, admin: User) -> None:
        super().__init__(posted)
        field: Any = self.fields["user"]
        holders = User.objects.filter(Q(is_agent=True) | Q(pk=admin.pk), is_active=True)
        field.queryset = holders.order_by("-is_agent", "username")
