import re
import shlex
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.accounts.tokens import actor_for_token, add_token, revoke_token
from approvals.accounts.users import add_user, change_user, set_password, stream_of_user
from approvals.models import Token, User
from audit import log
from audit.access import Role, operator
from audit.errors import Forbidden, Invalid, NotFound, Stale
from audit.models import Body, Entry
from tests.support.backend import ROOT

PASSWORD = "a long enough phrase"


def command(line):
    output = StringIO()
    call_command(*shlex.split(line), stdout=output)
    return output.getvalue()


def test_a_new_user_is_logged_under_a_pseudonym(cast):
    user = add_user(cast.adam.actor, "Nadia", ["reviewer"], ["Finance", "finance"], PASSWORD)
    (added,) = log.read(f"user/{user.pseudonym}")
    assert (added.type, added.entry["actor"]) == ("user.added", cast.adam.pseudonym)
    assert added.body == {"name": "Nadia", "roles": ["reviewer"], "groups": ["finance"]}
    assert not Entry.objects.filter(line__icontains="nadia").exists()
    assert user.check_password(PASSWORD)
    assert user.actor.groups == {"finance"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("RITA", ["admin"]), "already exists"),
        (("", ["admin"]), "A name is"),
        (("new\n", ["admin"]), "A name is"),
        (("r\u0456ta", ["admin"]), "A name is"),
        (("x" * 151, ["admin"]), "A name is"),
        (("System", ["admin"]), "reserved"),
        (("u-0123456789abcdef", ["admin"]), "reserved"),
        (("new", []), "at least one role"),
        (("new", ["boss"]), "no role 'boss'"),
        (("new", ["agent", "reviewer"]), "no other role"),
        (("new", ["reviewer"], ["a,b"]), "group 'a,b'"),
        (("new", ["admin"], ["finance"]), "Only a reviewer"),
        (("new", ["admin"], [], "short"), "too short"),
        (("new", ["admin"], [], "x" * 257), "at most 256"),
        (("new", ["agent"], [], PASSWORD), "no password"),
    ],
)
def test_a_faulty_user_is_refused_and_leaves_nothing(cast, arguments, cause):
    before = User.objects.count(), Entry.objects.count()
    with pytest.raises(Invalid, match=cause):
        add_user(operator, *arguments)
    assert (User.objects.count(), Entry.objects.count()) == before


CHANGES = {
    "add": lambda by, cast: add_user(by, "new", ["admin"]),
    "change": lambda by, cast: change_user(by, cast.rob, roles=["admin"]),
    "password": lambda by, cast: set_password(by, cast.rob, PASSWORD),
    "token": lambda by, cast: add_token(by, cast.bot),
    "revoke": lambda by, cast: revoke_token(by, Token.objects.get().pk),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_needs_an_admin_and_a_log_that_can_be_written(cast, change):
    def stored():
        return list(User.objects.order_by("id").values()), list(Token.objects.values())

    def fail(*arguments):
        raise OSError("The disk is full.")

    cast.token("bot")
    before = stored()
    for user in (cast.rita, cast.carla, cast.bot):
        with pytest.raises(Forbidden):
            change(user.actor, cast)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(log, "append", fail)
        change(cast.adam.actor, cast)
    assert stored() == before
    change(cast.adam.actor, cast)
    assert stored() != before


def test_a_change_logs_before_and_after_and_only_if_they_differ(cast):
    change_user(operator, cast.fiona, groups=["finance"])
    change_user(operator, cast.fiona, roles=["admin"])
    _, changed = log.read(stream_of_user(cast.fiona))
    assert changed.body["before"] == {"roles": ["reviewer"], "groups": ["finance"], "active": True}
    assert changed.body["after"] == {"roles": ["admin"], "groups": [], "active": True}


def test_an_agent_never_becomes_a_person(cast):
    for user, role in ((cast.bot, "reviewer"), (cast.rita, "agent")):
        with pytest.raises(Invalid, match="cannot become"):
            change_user(operator, user, roles=[role])


def test_a_token_gives_its_actor_in_one_query(cast):
    fiona = change_user(operator, cast.fiona, groups=["finance", "legal"])
    secret = add_token(operator, fiona, ["refund"])
    with CaptureQueriesContext(connection) as queries:
        actor = actor_for_token(secret)
    assert len(queries) == 1
    assert (actor.id, actor.name, actor.roles) == (fiona.pseudonym, "fiona", {Role.REVIEWER})
    assert (actor.groups, actor.flows) == ({"finance", "legal"}, {"refund"})
    assert actor_for_token(cast.token("bot")) == cast.bot.actor


def test_a_token_is_stored_nowhere(cast):
    secret = cast.token("bot")
    stored = [*Token.objects.values(), *Entry.objects.values(), *Body.objects.values()]
    assert secret[4:] not in str(stored)
    for wrong in ("", "\0", "\ud800", secret[:-1], Token.objects.get().digest, "ovs_" + "0" * 64):
        assert actor_for_token(wrong) is None


def test_enabling_an_account_again_revives_none_of_its_sessions(cast):
    stolen, other = cast.client("rita"), cast.client("rob")
    assert stolen.get("/inbox").status_code == 200
    change_user(operator, change_user(operator, cast.rita, active=False), active=True)
    assert (stolen.get("/inbox").status_code, other.get("/inbox").status_code) == (302, 200)


def test_a_token_ends_when_revoked_or_its_user_is_disabled(cast):
    first, second = cast.token("bot"), cast.token("bot")
    first_id = Token.objects.earliest("id").pk
    revoke_token(operator, first_id)
    assert actor_for_token(first) is None
    assert actor_for_token(second)
    assert log.read(stream_of_user(cast.bot))[-1].body == {"name": "bot", "token": first_id}
    with pytest.raises(Stale):
        revoke_token(operator, first_id)
    with pytest.raises(NotFound):
        revoke_token(operator, 10**30)
    disabled = change_user(operator, cast.bot, active=False)
    assert actor_for_token(second) is None
    with pytest.raises(Invalid, match="disabled"):
        add_token(operator, disabled)


def test_the_commands_in_the_manual_work(db):
    lines = re.findall(r"^oversight (.+)", (ROOT / "docs/accounts.md").read_text(), re.MULTILINE)
    printed = {}
    for line in lines:
        if line == "token revoke 1":
            assert actor_for_token(printed["token add"].strip()).flows == {"refund"}
            printed["token revoke"] = command(f"token revoke {Token.objects.get().pk}")
        else:
            printed[" ".join(line.split()[:2])] = command(line)
    assert User.objects.get(username="fiona").check_password(printed["user password"].strip())
    assert "disabled" in printed["user disable"]
    assert re.search(r"fiona +reviewer,compliance +finance,legal +active", printed["user list"])
    assert re.search(r"support-bot +refund .* active", printed["token list"])
    assert "revoked" in command("token list")
    assert re.search(r"fiona +reviewer,compliance +- ", command("user set FIONA --group"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("user add Rita --role admin", "already exists"),
        ("user set nobody --role admin", "no user named 'nobody'"),
        ("user password bot", "no password"),
        ("token add bot --flow a,b", "'a,b' cannot be the name of a flow"),
    ],
)
def test_a_command_names_its_refusal(cast, line, cause):
    with pytest.raises(CommandError, match=cause):
        command(line)


def test_the_commands_set_up_an_empty_home_and_print_the_token_alone(processes, tmp_path):
    fresh = {"OVERSIGHT_HOME": str(tmp_path / "fresh"), "DATABASE_URL": ""}
    added = processes.run("user", "add", "ann", "--role", "admin", **fresh)
    assert re.fullmatch(r"Added ann\. .*: [0-9a-f-]{27}\n", added.stdout), added.stderr
    assert re.fullmatch(r"ovs_\w+\n", processes.run("token", "add", "ann", **fresh).stdout)
