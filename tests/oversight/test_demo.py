"""`oversight demo`, as a new user meets it."""

import re
import socket
import zipfile

import orjson
import pytest
from playwright.sync_api import expect

from approvals import control
from approvals.accounts import tokens, users
from approvals.models import Checkpoint, Run, Token, User
from audit.access import operator
from audit.models import Entry
from oversight.shop import accounts, seed
from oversight.shop.models import Customer, Invoice, Refund
from tests.support import driving
from tests.support.claude import MockClaude
from tests.support.servers import free_port, wait_for

PATIENT = {"timeout": 60_000}


class Demo:
    """A running demo, known by what it printed."""

    def __init__(self, processes, history=False, **environment):
        # Without the tests' own flows, so that `demo` has to bring the shop along itself.
        environment["OVERSIGHT_FLOWS"] = ""
        self.process = process = processes.start(
            "demo", "--port", free_port(), *([] if history else ["--no-history"]), **environment
        )
        wait_for(lambda: process.poll() is not None or "Ctrl-C" in process.log.read_text())
        printed = process.log.read_text()
        assert process.poll() is None, printed
        self.url = re.search(r"running at (\S+)", printed)[1]
        self.passwords = dict(re.findall(r"^  (\S+) +(\S+)  \(", printed, re.M))
        self.token = tokens.SHAPE.search(printed)[0]


def test_a_refund_from_sign_in_to_a_verified_export(processes, page, tmp_path):
    demo = Demo(processes)
    page.set_default_timeout(PATIENT["timeout"])
    page.goto(demo.url)
    page.get_by_label("Name").fill("reviewer")
    page.get_by_label("Password").fill(demo.passwords["reviewer"])
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("main")).to_contain_text("Chiara Novak", **PATIENT)
    expect(page.get_by_label("Stand-in")).to_be_visible()

    page.get_by_role("link", name="Shop", exact=True).click()
    expect(page.locator("#balance")).to_have_text("€2,073.90", **PATIENT)
    page.get_by_role("button", name="Partial refund").click()
    page.get_by_role("button", name="Send message").click()
    for kind, button in [("plan", re.compile("^Approve")), ("action", "Approve €12.50 refund")]:
        page.get_by_role("link", name=f"Review the {kind}").click()
        assert not Refund.objects.exists()
        page.get_by_role("button", name=button).click()
        page.locator(".notice.success").wait_for()
        page.get_by_role("link", name="Shop", exact=True).click()
    expect(page.locator(".reply").first).to_contain_text("We have refunded €12.50", **PATIENT)
    expect(page.locator("#balance")).to_have_text("€2,061.40")
    expect(page.locator("#refunds li")).to_have_text([re.compile("A-1001.*€12.50")])

    export, key = tmp_path / "log.zip", processes.run("audit", "key").stdout.strip()
    exported = processes.run("audit", "export", "--out", export, OVERSIGHT_FLOWS="")
    verified = processes.run("audit", "verify", export, "--key", key)
    assert (exported.returncode, verified.returncode) == (0, 0), exported.stderr + verified.stderr
    with zipfile.ZipFile(export) as archive:
        entries = [orjson.loads(line) for line in archive.read("entries.jsonl").splitlines()]
    paying = [entry["type"] for entry in entries if entry.get("tool") == "pay_refund"]
    reviewed = ["checkpoint.opened", "checkpoint.seen", "checkpoint.decided"]
    assert paying == [*reviewed, "tool.intent", "tool.result"]


def test_it_opens_with_work_and_a_second_start_changes_nothing(processes):
    def state():
        tables = (User, Token, Customer, Invoice, Run, Checkpoint, Entry)
        return [table.objects.count() for table in tables]

    with MockClaude() as claude:
        first = Demo(processes, **claude.environment)
        waiting = Checkpoint.objects.filter(status="pending").values_list("kind", "groups")
        assert sorted(waiting) == [
            ("action", ""),
            ("plan", ""),
            ("plan", ""),
            ("plan", ""),
            ("plan", ",finance,"),
            ("question", ""),
            ("result", ""),
        ]
        assert Run.objects.filter(status="completed").count() == 4
        # A key in the environment is not a request to use it.
        assert claude.requests == []
    processes.kill()
    closing = driving.Driven(Checkpoint.objects.get(kind="action").run_id)
    assert closing.approve().status == "completed"
    before = state()

    second = Demo(processes, history=True)
    assert state() == before
    assert Customer.objects.get(id="C-3").deleted
    assert (second.passwords, second.token) == (first.passwords, first.token)
    people = {"reviewer", "finance1", "finance2", "compliance", "admin", "admin2"}
    assert set(second.passwords) == people
    assert tokens.actor_for_token(second.token).flows == {"support"}


def test_the_batch_is_one_review_and_pays_all_but_what_was_struck(db):
    accounts.sign_ins()
    seed.publish_policy()
    seed.open_shop()
    driving.work()
    batch = driving.Driven(Checkpoint.objects.get(kind="plan", run__flow="goodwill").run_id)
    batch.decide("approve", steps={0: {"strike": True}})
    driving.work()
    assert batch.result == "Paid 4 of 5."
    assert [refund.order_id for refund in Refund.objects.all()] == seed.LATE_ORDERS[1:]


def test_accounts_that_it_did_not_create_are_left_alone(db):
    theirs = users.add_user(operator, "Admin", ["compliance"], password="a password of their own")
    robot = users.add_user(operator, accounts.AGENT, ["agent"])
    names = {sign_in.user.username for sign_in in accounts.sign_ins()}
    assert {"admin-2", "shop-agent-2"} <= names
    now = User.objects.get(pk=theirs.pk)
    assert (now.password, now.roles) == (theirs.password, theirs.roles)
    assert not robot.tokens.exists()
    assert accounts.agent().name == "shop-agent-2"


def test_a_sign_in_that_stopped_working_is_replaced_and_a_disabled_user_stays_so(db):
    first = {user.username: secret for user, secret in accounts.sign_ins()}
    users.set_password(operator, users.user_named("reviewer"), "changed and forgotten")
    users.change_user(operator, users.user_named("admin"), active=False)
    tokens.revoke_token(operator, Token.objects.get().pk)

    second = {user.username: secret for user, secret in accounts.sign_ins()}
    assert {name for name in first if first[name] != second.get(name)} == {
        "reviewer",
        "admin",
        accounts.AGENT,
    }
    assert "admin" not in second
    assert users.user_named("reviewer").check_password(second["reviewer"])
    assert tokens.actor_for_token(second[accounts.AGENT])


def test_a_published_policy_is_kept_even_if_it_is_empty(db):
    driving.publish("rules: []")
    seed.publish_policy()
    assert (control.current().policy.version, control.current().policy.layers[0].rules) == (1, ())


@pytest.mark.parametrize("fault", ["port", "module"])
def test_a_start_that_cannot_work_says_why_and_makes_nothing(processes, tmp_path, fault):
    (tmp_path / "broken.py").write_text("import oversight\noversight.flwo\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        if fault == "port":
            port, flows, cause = taken.getsockname()[1], "", "Choose another with --port"
        else:
            port, flows, cause = free_port(), "broken", "broken.py, line 2: AttributeError"
        ended = processes.run("demo", "--port", port, OVERSIGHT_FLOWS=flows)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1)
    assert cause in ended.stderr
    assert not any(table.objects.exists() for table in (User, Customer, Run, Entry))
