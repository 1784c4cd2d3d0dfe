"""The admin's pages for people, groups, roles and tokens."""

from collections import defaultdict

from allauth.mfa.models import Authenticator
from django.contrib import messages
from django.contrib.auth.models import Group
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from approvals.accounts import factors, forms, invitations, tokens, users
from approvals.accounts.sign_in import freshly_authenticated
from approvals.accounts.views.shared import me, page, posted, refusals_in
from approvals.models import Invitation, Token, User
from audit.access import Actor, Role, role_required
from audit.pages.paging import page_of


@role_required(Role.ADMIN)
def people(request: HttpRequest, actor: Actor) -> HttpResponse:
    rows = User.objects.filter(username__icontains=request.GET.get("name", "").strip()[:150])
    rows = rows.annotate(protected=Exists(Authenticator.objects.filter(user=OuterRef("pk"))))
    found = page_of(rows.prefetch_related("groups"), ["username"], request.GET)
    return page(
        request,
        "people",
        page=found,
        rows=[(user, _role_names(user)) for user in found.items],
        invitations=Invitation.objects.select_related("invited_by").order_by("username"),
        now=timezone.now(),
    )


@role_required(Role.ADMIN)
@freshly_authenticated
def person(request: HttpRequest, actor: Actor, user_id: int) -> HttpResponse:
    user = get_object_or_404(User, pk=user_id)
    held = users.standing(user)
    form = None
    if not user.is_agent and not user.external_id:
        initial = {"roles": held["roles"], "groups": ", ".join(held["groups"])}
        form = forms.StandingForm(posted(request), initial=initial)
        if form.is_valid():
            with refusals_in(form):
                seen = request.POST.get("seen", "")
                users.change_user(actor, user, **form.cleaned_data, seen=seen)
                messages.success(request, _("The roles and groups are saved."))
                return redirect("account" if user.pseudonym == actor.id else "people")
    return page(
        request,
        "person",
        person=user,
        form=form,
        seen=users.fingerprint(user),
        roles=_role_names(user),
        groups=held["groups"],
        protected=factors.protects(user),
        stream=users.stream_of_user(user),
    )


@role_required(Role.ADMIN)
@freshly_authenticated
def set_active(request: HttpRequest, actor: Actor, user_id: int, active: bool) -> HttpResponse:
    if request.method == "POST":
        users.change_user(actor, get_object_or_404(User, pk=user_id), active=active)
    return redirect("person", user_id)


@role_required(Role.ADMIN)
@freshly_authenticated
def invite(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = forms.InvitationForm(posted(request))
    if form.is_valid():
        with refusals_in(form):
            site = request.build_absolute_uri("/").rstrip("/")
            if link := invitations.invite(actor, site, **form.cleaned_data):
                return page(request, "invite", link=link, name=form.cleaned_data["name"])
            messages.success(request, _("The invitation is on its way by mail."))
            return redirect("people")
    return page(request, "invite", form=form, can_mail=invitations.can_mail())


@role_required(Role.ADMIN)
@require_POST
def withdraw(request: HttpRequest, actor: Actor, invitation_id: int) -> HttpResponse:
    invitations.withdraw(actor, invitation_id)
    messages.success(request, _("The invitation is withdrawn."))
    return redirect("people")


@role_required(Role.ADMIN)
@freshly_authenticated
def add_agent(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = forms.AgentForm(posted(request))
    if form.is_valid():
        with refusals_in(form, "name"):
            users.add_user(actor, form.cleaned_data["name"], [Role.AGENT])
            messages.success(request, _("The agent is added. Now give it a token."))
            return redirect("add-token")
    return page(request, "add_agent", form=form)


@role_required(Role.ADMIN)
def groups(request: HttpRequest, actor: Actor) -> HttpResponse:
    members: dict[Group, list[User]] = defaultdict(list)
    everyone = User.objects.filter(is_active=True).order_by("username").prefetch_related("groups")
    for user in everyone:
        for each in user.groups.all():
            members[each].append(user)
    roles = [
        (*words, [user for user in everyone if role in user.roles])
        for role, words in forms.ROLES.items()
    ]
    by_name = sorted(members.items(), key=lambda pair: pair[0].name)
    return page(request, "groups", groups=by_name, roles=roles)


@role_required(Role.ADMIN)
@freshly_authenticated
def group(request: HttpRequest, actor: Actor, group_id: int | None = None) -> HttpResponse:
    found = None if group_id is None else get_object_or_404(Group, pk=group_id)
    form = forms.GroupForm(posted(request), found)
    if form.is_valid():
        with refusals_in(form):
            users.set_members(actor, **form.cleaned_data, seen=request.POST.get("seen", ""))
            messages.success(request, _("The group is saved."))
            return redirect("groups")
    seen = users.fingerprint_of_group(found.name) if found else ""
    return page(request, "group", form=form, group=found, seen=seen)


@role_required(Role.ADMIN)
def list_tokens(request: HttpRequest, actor: Actor) -> HttpResponse:
    found = page_of(Token.objects.select_related("user"), ["-id"], request.GET)
    return page(request, "tokens", page=found)


@role_required(Role.ADMIN)
@freshly_authenticated
def add_token(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = forms.TokenForm(posted(request), me(request))
    if form.is_valid():
        with refusals_in(form):
            secret = tokens.add_token(actor, **form.cleaned_data)
            return page(request, "add_token", secret=secret, name=form.cleaned_data["user"])
    return page(request, "add_token", form=form)


@role_required(Role.ADMIN)
@require_POST
def revoke_token(request: HttpRequest, actor: Actor, token_id: int) -> HttpResponse:
    tokens.revoke_token(actor, token_id)
    messages.success(request, _("The token is revoked."))
    return redirect("tokens")


def _role_names(user: User) -> list[str]:
    return [str(forms.ROLES[role][0]) for role in users.standing(user)["roles"]]
