import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals import runs, steering
from approvals.checkpoints.recheck import recheck
from approvals.control import EVERYTHING, Control
from approvals.gate import gate
from approvals.models import Checkpoint
from approvals.policy.verdicts import Proposal
from approvals.words import Dial, Effect, Verdict
from audit import log
from audit.access import operator
from audit.errors import Forbidden, Invalid, Stale
from oversight import flow, tool
from tests.support.driving import AGENT, REVIEWER, publish, reviewer, run, work
from tests.support.flows import mailing, order_total, payment, repayment, send_mail
from tests.support.ledger import noted, set_switch, switch
from tests.support.outages import log_refusing


@pytest.fixture
def outer():
    @flow(tools=[order_total], flows=[mailing])
    def outer():
        order_total(1)
        mailing("nested")

    yield outer
    mailing._nested = False


@pytest.mark.parametrize(
    ("dial", "status"),
    [
        ("plan_only", "denied"),
        ("ask_every_write", "waiting"),
        ("plan_first", "denied"),
        ("policy", "completed"),
    ],
)
def test_an_ancestors_dial_holds_whatever_policy_allows(db, outer, dial, status):
    publish('rules: [{allow: "*"}]')
    steering.set_dial(operator, "outer", Dial(dial), "Trying it.")
    ended = run(outer)
    assert (ended.status, bool(noted("mail"))) == (status, status == "completed")
    assert ended.events("tool.result")[0].entry["tool"] == "order_total"
    assert log.read("control")[0].body["after"] == dial


def test_the_dial_never_goes_below_the_code(db):
    @flow(tools=[send_mail], plan_first=True)
    def planning():
        send_mail("early")

    with pytest.raises(Invalid, match="demands a plan"):
        steering.set_dial(operator, "planning", Dial.POLICY, "Looser.")
    steering.set_dial(operator, "planning", Dial.ASK_EVERY_WRITE, "Stricter.")
    assert run(planning).status == "denied"


def test_only_an_admin_steers_and_only_with_a_record(db):
    with pytest.raises(Forbidden):
        steering.halt(REVIEWER, EVERYTHING, "Because.")
    with pytest.raises(Invalid, match="reason"):
        steering.halt(operator, EVERYTHING, " ")
    with pytest.raises(Invalid, match="no flow"):
        steering.halt(operator, "mialing", "Because.")
    with log_refusing("halt.set"), pytest.raises(Exception, match="outage"):
        steering.halt(operator, EVERYTHING, "Because.")
    assert run(mailing, text="on").status == "completed"


def test_a_halt_holds_runs_in_its_scope_until_it_is_lifted(db, outer):
    steering.halt(operator, "mailing", "Checking.")
    held, free = run(outer), run(payment, order=1, amount=5)
    assert (held.status, held.events()[-1].type, free.status) == ("queued", "run.held", "waiting")
    steering.halt(operator, EVERYTHING, "Wider.")
    steering.lift_halt(operator, "mailing", "Checked.")
    free.approve()
    assert noted() == []
    steering.lift_halt(operator, EVERYTHING, "Done.")
    work()
    assert (held.status, free.status, len(noted())) == ("completed", "completed", 2)
    with pytest.raises(Stale):
        steering.lift_halt(operator, EVERYTHING, "Again.")


def test_a_stopped_run_stays_stopped_when_a_halt_is_lifted(db):
    approved = run(payment, order=7, amount=5)
    steering.halt(operator, EVERYTHING, "Checking.")
    approved.approve()
    runs.stop(AGENT, approved.id)
    steering.lift_halt(operator, EVERYTHING, "Done.")
    work()
    assert (approved.status, noted()) == ("stopped", [])


def test_a_freeze_denies_writes_and_lets_reads_go_on(db, outer):
    approved = run(payment, order=7, amount=5)
    frozen = steering.freeze(operator, EVERYTHING, "Year end.")
    denied = run(outer)
    assert (denied.error, len(denied.events("tool.result"))) == ("Writes are frozen: Year end.", 1)
    assert (approved.approve().status, noted()) == ("denied", [])
    steering.lift_freeze(operator, frozen, "Books closed.")
    assert run(outer).status == "completed"


def test_a_scheduled_freeze_begins_and_ends_by_the_clock(db):
    now = datetime.now(UTC)
    steering.freeze(
        operator, "mailing", "Tonight.", now + timedelta(seconds=2), now + timedelta(seconds=4)
    )
    statuses = []
    for second in (0, 2.1, 4.1):
        time.sleep(max(0, second - (datetime.now(UTC) - now).total_seconds()))
        statuses.append(run(mailing, text="…").status)
    assert statuses == ["completed", "denied", "completed"]


def test_a_freeze_that_begins_between_check_and_commit_holds(db, monkeypatch):
    class SlowClock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(hours=1)

    steering.freeze(operator, EVERYTHING, "Now.")
    time.sleep(0.01)
    monkeypatch.setattr(gate, "datetime", SlowClock)
    assert (run(mailing, text="…").status, noted()) == ("denied", [])


def test_tightening_reaches_waiting_runs_and_leaves_the_others_alone(db):
    small, large, huge = (run(payment, order=1, amount=amount) for amount in (5, 600, 6000))
    plan, untouched = run(repayment, message="7 50"), small.pending.entry["checkpoint"]
    publish("""
rules:
  - {ask: pay, when: args.amount > 50, reviewers: finance}
  - {deny: pay, when: args.amount > 5000}
  - {allow: pay}
""")
    recheck()
    work()
    assert (huge.status, small.pending.entry["checkpoint"]) == ("denied", untouched)
    assert (large.pending.body["needs"], large.pending.body["reopened"]["cause"]) == (
        {"finance": 1},
        "policy",
    )
    assert "finance" in plan.pending.body["needs"]
    assert Checkpoint.objects.filter(status="withdrawn").count() == 3
    assert large.approve(reviewer("fiona", "finance")).status == "completed"


def test_turning_the_dial_down_reaches_waiting_runs(db):
    waiting = run(payment, order=1, amount=5)
    steering.set_dial(operator, "payment", Dial.PLAN_ONLY, "Pause.")
    recheck()
    work()
    assert waiting.status == "denied"


def test_a_flows_layer_binds_only_that_flow_and_cannot_allow(db):
    publish("rules: [{allow: pay}, {deny: send_mail}]", "flow:payment")
    assert run(payment, order=1, amount=Decimal(5)).status == "waiting"
    assert run(mailing, text="…").status == "completed"


def rules(*verdicts):
    return st.builds(
        lambda verdict, tool, when, asked: (
            f"{{{verdict}: '{tool}'{when}{asked * (verdict == 'ask')}}}"
        ),
        st.sampled_from(verdicts),
        st.sampled_from(["pay", "other", "*"]),
        st.sampled_from(["", ", when: args.n > 1", ", when: args.n < 1", ", when: args.absent"]),
        st.sampled_from(["", ", quorum: 2", ", reviewers: finance", ", expires: 1h"]),
    )


LAYERS = ["managed", "organisation", "flow:inner", "flow:outer"]
any_rule = rules("deny", "ask", "allow")
policies = st.fixed_dictionaries({layer: st.lists(any_rule, max_size=3) for layer in LAYERS})
calls = st.builds(
    lambda effect, n: Proposal("pay", effect, ("outer", "inner"), {"n": n}, {}),
    st.sampled_from(Effect),
    st.integers(0, 2),
)


def judged(layers, call, dials=None):
    texts = {name: f"rules: [{', '.join(listed)}]" for name, listed in layers.items()}
    return Control("", {"layers": texts, "dials": dials or {}}).judge(call)


def assert_no_looser(after, before):
    order = list(Verdict)
    assert order.index(after.verdict) <= order.index(before.verdict)
    if after.verdict is before.verdict is Verdict.ASK:
        given = after.needs | {"": max(after.needs.values())}
        assert all(given.get(group, 0) >= quorum for group, quorum in before.needs.items())
        assert after.expires <= before.expires


@given(policies, st.sampled_from(LAYERS), rules("deny", "ask"), calls)
def test_adding_a_deny_or_ask_rule_never_loosens(layers, layer, rule, call):
    assert_no_looser(judged(layers | {layer: [rule, *layers[layer]]}, call), judged(layers, call))


@given(policies, any_rule, calls)
def test_no_rule_in_a_flows_layer_loosens(layers, rule, call):
    added = layers | {"flow:inner": [*layers["flow:inner"], rule]}
    assert_no_looser(judged(added, call), judged(layers, call))


@given(policies, calls)
def test_no_lower_layer_loosens_a_managed_deny_or_ask(layers, call):
    managed = judged({"managed": layers["managed"]}, call)
    if managed.rule != "default":
        assert_no_looser(judged(layers, call), managed)


@given(policies, st.sampled_from(Dial), calls)
def test_no_dial_loosens(layers, dial, call):
    assert_no_looser(judged(layers, call, {"outer": dial}), judged(layers, call))


def test_a_halt_holds_a_run_before_its_preview_can_fail(db):
    @tool(effect=Effect.REVERSIBLE, preview=lambda: switch("down") and 1 / 0)
    def fragile(): ...

    @flow(tools=[fragile])
    def needing():
        fragile()

    set_switch("down")
    steering.halt(operator, EVERYTHING, "The bank is down.")
    assert run(needing).events()[-1].type == "run.held"
