from django.urls import path

from approvals.accounts.views import entering, own, people

urlpatterns = [
    path("sign-in", entering.sign_in, name="sign-in"),
    path("sign-in/second-factor", entering.second_factor, name="second-factor"),
    path("sign-in/sso", entering.sso, name="sso"),
    path("sign-in/sso/callback", entering.sso_callback, name="sso-callback"),
    path("sign-out", entering.sign_out, name="sign-out"),
    path("confirm", entering.confirm, name="confirm"),
    path("invitation/<slug:secret>", entering.invitation, name="invitation"),
    path("password", own.change_password, name="password"),
    path("account", own.account, name="account"),
    path("account/app", own.add_app, name="add-app"),
    path("account/passkey", own.add_passkey, name="add-passkey"),
    path("account/recovery-codes", own.recovery_codes, name="recovery-codes"),
    path("account/factors/<int:factor_id>/remove", own.remove_factor, name="remove-factor"),
    path("people", people.people, name="people"),
    path("people/<int:user_id>", people.person, name="person"),
    path("people/<int:user_id>/disable", people.set_active, {"active": False}, name="disable-user"),
    path("people/<int:user_id>/enable", people.set_active, {"active": True}, name="enable-user"),
    path("people/invite", people.invite, name="invite"),
    path(
        "people/invitations/<int:invitation_id>/withdraw",
        people.withdraw,
        name="withdraw-invitation",
    ),
    path("people/agents/new", people.add_agent, name="add-agent"),
    path("people/groups", people.groups, name="groups"),
    path("people/groups/new", people.group, name="add-group"),
    path("people/groups/<int:group_id>", people.group, name="group"),
    path("people/tokens", people.list_tokens, name="tokens"),
    path("people/tokens/new", people.add_token, name="add-token"),
    path("people/tokens/<int:token_id>/revoke", people.revoke_token, name="revoke-token"),
]
