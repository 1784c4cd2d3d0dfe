"""Trying a draft: on history, on one call, and on written cases."""

import io
import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.core.management import CommandError, call_command

from approvals import control, steering
from approvals.models import Draft, Tally
from approvals.trials import cases, replay, report
from approvals.words import Dial, stream_of
from audit import jobs
from audit.access import operator
from audit.errors import Invalid
from audit.models import Body, Entry, Job
from oversight import Denied, Effect, Rejected, approve_plan, flow, guard, guards, tool
from tests.support.backend import ROOT
from tests.support.driving import publish, run, start
from tests.support.flows import pay, payment, send_mail
from tests.support.ledger import note, noted, set_switch
from tests.support.servers import wait_for
from tests.test_docs import blocks

SMALL = "rules:\n- allow: pay\n  when: args.amount <= 20\n"


@tool(effect=Effect.READ)
def look_up(order: int, code: str = "") -> None:
    note("looked up")


@flow(tools=[look_up, pay, send_mail], entry=True)
def settling(amounts: list[Decimal], known: int = 0) -> None:
    look_up(known)
    for order, amount in enumerate(amounts):
        try:
            pay(order, amount)
        except (Rejected, Denied):
            continue


@flow(flows=[settling])
def month_end() -> None: ...


def replayed(text, layer="organisation", since=None):
    since = since or datetime.now(UTC) - timedelta(days=1)
    return replay.replay(text, layer, since, datetime.now(UTC), lambda *_: None)


def counts(result):
    return {kind: found["count"] for kind, found in result["kinds"].items()}


def policy(*arguments):
    """The command's refusal, if any, and what it wrote to each stream."""
    out, err = io.StringIO(), io.StringIO()
    try:
        call_command("policy", *map(str, arguments), stdout=out, stderr=err)
    except CommandError as refusal:
        return str(refusal), out.getvalue(), err.getvalue()
    return "", out.getvalue(), err.getvalue()


def saved(folder, **files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def test_a_draft_is_tried_on_100_recorded_calls_5_of_them_erased(db, tmp_path):
    publish(SMALL)
    run(payment, order=1, amount="777.77").reject()
    rejected = [run(payment, order=1, amount="31.25").reject() for _ in range(3)]
    approved = [run(payment, order=1, amount="32.25").approve() for _ in range(4)]
    erased = [run(payment, order=1, amount="33.25").reject() for _ in range(5)]
    many = run(settling, amounts=["15"] * 80 + ["1"] * 6)
    Body.objects.filter(stream__in=[stream_of(each.id) for each in erased]).delete()
    world, entries = noted(), Entry.objects.count()

    draft = "rules:\n- allow: pay\n  when: args.amount < 50\n- deny: pay\n  when: args.amount < 2"
    result = replayed(draft)
    assert (result["calls"], result["erased"], result["changed"]) == (95, 5, 13)
    listed = {kind: [c["run"] for c in found["calls"]] for kind, found in result["kinds"].items()}
    assert listed == {
        "rejected": [each.id for each in rejected],
        "ask allow": [each.id for each in rejected + approved],
        "allow deny": [many.id] * 6,
    }
    assert "31.25" not in json.dumps(result)

    refusal, out, err = policy("test", *saved(tmp_path, draft=draft), "--history")
    assert "would allow 3 that reviewers rejected" in refusal
    assert "5 cannot be replayed" in out
    assert "Reviews per day go from 8 to 1 (-7)." in out
    assert "Judging calls: 100 of 100" in err
    assert (noted(), Entry.objects.count(), Tally.objects.count()) == (world, entries, 0)
    assert policy("test", *saved(tmp_path, same=SMALL), "--history")[0] == ""


@pytest.mark.parametrize(
    "rule",
    [
        "over: 25\n  sum: amount\n  within: 1d",
        "over: 20\n  sum: amount\n  per: order\n  within: 1d",
        "over: 2\n  within: run",
        "unless_after: look_up\n  same: order",
        "unless_after: pay",
    ],
)
def test_a_replay_foretells_what_the_gate_then_does(db, rule):
    def business():
        runs = [run(settling, amounts=["10", "12", "9", "1"], known=known) for known in (1, 2)]
        gated = (e for each in runs for e in each.events("tool.intent", "step.refused"))
        return [(e.entry["stream"], e.entry["seq"], e.verdict) for e in gated]

    publish(SMALL)
    earlier, draft = business(), f"{SMALL}- deny: pay\n  {rule}"
    denied = replayed(draft)["kinds"]["allow deny"]["calls"]
    places = {(stream_of(call["run"]), call["seq"]) for call in denied}
    publish(draft)
    foretold = ["deny" if (stream, seq) in places else "allow" for stream, seq, _ in earlier]
    assert foretold == [verdict for *_, verdict in business()]
    assert replayed(draft)["changed"] == 0


def test_calls_before_the_period_count_against_limits_but_are_not_reported(db):
    publish(SMALL)
    run(payment, order=1, amount="20")
    since = datetime.now(UTC)
    run(payment, order=1, amount="20")
    result = replayed(f"{SMALL}- ask: pay\n  over: 1\n  within: 1h", since=since)
    assert (result["calls"], counts(result)) == (1, {"allow ask": 1})


def test_only_what_ran_counts_against_a_limit(db):
    run(payment, order=1, amount="90").reject()
    run(payment, order=1, amount="90").approve(amount="10")
    run(payment, order=1, amount="90").approve()
    last = run(payment, order=1, amount="1")
    result = replayed("rules:\n- deny: pay\n  over: 100\n  sum: amount\n  within: 1d")
    assert [call["run"] for call in result["kinds"]["ask deny"]["calls"]] == [last.id]


def test_a_change_of_reviewers_is_reported_and_lists_are_capped(db, monkeypatch):
    monkeypatch.setattr(report, "LISTED", 2)
    set_switch("iban", "FR02")
    for _ in range(3):
        run(payment, order=1, amount="90")
    draft = "rules:\n- ask: pay\n  when: facts.iban_changed\n  reviewers: finance\n  quorum: 2"
    lines = [*report.Summary(replayed(draft, "flow:payment")).lines()]
    assert lines[-3] == "\nWould need other reviewers: 3, the first 2 listed"
    assert "ask 1 reviewer (default) -> ask 2 reviewers from finance (flow:payment:1)" in lines[-1]
    assert replayed(draft, "flow:settling")["changed"] == 0
    assert replayed("rules:\n- ask: pay")["changed"] == 0


def test_what_guards_and_plans_said_still_holds_and_no_guard_runs(db):
    @guard(before=pay)
    def careful(call):
        note("guarded")
        return guards.ask("Odd.") if call.arguments["order"] == 1 else guards.rewrite(amount=5)

    @flow(tools=[pay])
    def straying() -> None:
        approve_plan("Pay", [pay.step(order=3, amount=5)])
        pay(4, Decimal(5))

    run(payment, order=1, amount="10").reject()
    run(payment, order=2, amount="70").approve()
    run(straying).approve().reject()
    world = noted()
    result = replayed(SMALL)
    assert (result["calls"], result["reviews"], counts(result)) == (3, [2, 2], {"ask allow": 1})
    assert replayed("rules:\n- allow: pay\n  when: args.amount <= 70")["reviews"] == [2, 1]
    assert noted() == world


def text_of(reply):
    assert reply.status_code == 200
    return " ".join(re.sub(r"<[^>]+>", " ", reply.text).split())


def draft_of(cast, text):
    return Draft.objects.create(layer="organisation", author=cast.adam.pseudonym, text=text)


def test_the_tester_explains_both_verdicts_and_runs_nothing(cast):
    @guard(before="*", asks_model=True)
    def screening(call):
        note("guarded")

    publish(SMALL)
    publish("rules:\n- deny: pay\n  when: facts.iban_changed", "flow:month_end")
    draft = draft_of(cast, f"{SMALL}- ask: pay\n  reviewers: finance\n  quorum: 2\n  reason: <b>")
    call = {"flow": "month_end > settling", "tool": "pay", "args.order": "1", "args.amount": "5"}

    def tried(**more):
        given = call | {"facts.iban_changed": "False"} | more
        return text_of(cast.client("adam").post(f"/trials/tester?draft={draft.id}", given))

    in_force, drafted = tried().split("With the draft")
    assert "In force Allow" in in_force
    assert "1 rule did not match" in in_force
    assert drafted.startswith(" Ask 2 reviewers from finance must approve")
    assert "&lt;b&gt;" in drafted
    assert "overridden: Allow pay" in drafted
    assert "screening before the call Probabilistic" in drafted
    assert "In force Deny" in tried(**{"facts.iban_changed": "true"})
    assert "could not be evaluated" in tried(**{"facts.iban_changed": ""})
    assert "two ways" in tried(**{"args.amount": "1,200"})
    assert "valid integer" in tried(**{"args.order": "one"})
    assert "needs a value for amount" in tried(**{"args.amount": ""})
    steering.set_dial(operator, "month_end", Dial.ASK_EVERY_WRITE, "For now.")
    assert "In force Ask 1 reviewer must approve within 7 d. The flow&#x27;s dial" in tried()
    steering.freeze(operator, "*", "Stocktaking.")
    assert "In force Deny Writes are frozen: Stocktaking." in tried()
    assert noted() == []


def test_the_tester_knows_the_totals_so_far(cast):
    publish(f"{SMALL}- deny: pay\n  over: 30\n  sum: amount\n  within: 1d")
    run(payment, order=1, amount="20")

    def tried(**more):
        call = {"flow": "payment", "tool": "pay", "args.order": "1", "args.amount": "6", **more}
        return text_of(cast.client("carla").post("/trials/tester", call))

    assert "In force Allow" in tried()
    assert "a total amount of 32, over the limit of 30" in tried(earlier_calls="1")
    assert Tally.objects.count() == 1


def test_only_admins_try_drafts(cast):
    draft = draft_of(cast, "rules: [")
    addresses = ["/trials/tester", f"/trials/tester?draft={draft.id}", f"/trials/replay/{draft.id}"]
    expected = {"rita": [403, 403, 403], "carla": [200, 403, 403], "ada": [200, 200, 200]}
    for name, statuses in expected.items():
        client = cast.client(name)
        assert [client.post(each, {"days": 7}).status_code for each in addresses] == statuses
    assert "The draft has an error" in text_of(client.get(addresses[1]))
    assert "Not replayed. Line" in text_of(client.post(addresses[2], {"days": 7}))
    assert "A period is from 1" in text_of(client.post(addresses[2], {"days": "x"}))
    assert client.get("/trials/replay/gone").status_code == 404
    assert not Job.objects.exists()


def test_a_replay_can_be_cancelled_and_goes_stale(cast):
    rejected = run(payment, order=1, amount="5").reject()
    draft, client = draft_of(cast, SMALL), cast.client("adam")
    address = f"/trials/replay/{draft.id}"
    assert "Waiting for a worker" in text_of(client.post(address, {"days": 7}))
    assert "It was cancelled" in text_of(client.post(address, {"cancel": 1}))
    client.post(address, {"days": 7})
    jobs.Runner({replay.KIND: replay.job}, timedelta(minutes=1)).drain()
    shown = client.get(address)
    assert "would allow 1 that reviewers rejected" in shown.text
    assert f'href="/runs/{rejected.id}"' in shown.text
    assert "Stale" not in shown.text
    poll = re.search(r'hx-get="([^"]+)"', shown.text)[1]
    assert client.get(poll).status_code == 204
    publish("rules: []")
    assert "Stale. The policy in force has changed" in text_of(client.get(poll))
    Draft.objects.update(text="rules: []")
    assert "Stale. The draft has changed" in text_of(client.get(poll))


def test_a_worker_takes_a_replay_whose_wake_up_was_lost(processes):
    flows = {"OVERSIGHT_FLOWS": "tests.support.flows"}
    processes.start("worker", **flows)
    processes.start("scheduler", **flows)
    start(payment, order=1, amount="5").reaches("waiting")
    parameters = {"text": SMALL, "layer": "organisation", "days": 1}
    Job.objects.create(kind=replay.KIND, parameters=parameters, due=datetime.now(UTC))
    wait_for(lambda: not Job.objects.get().live, "the replay")
    assert counts(Job.objects.get().result) == {"ask allow": 1}


def test_load_refuses_errors_and_prints_warnings(db, tmp_path):
    wrong, odd = saved(tmp_path, wrong=SMALL.replace("amount", "sum"), odd=SMALL)
    refusal, _, err = policy("load", wrong)
    assert ("1 error" in refusal, "error: Line 3: pay has no argument" in err) == (True, True)
    assert control.current().layers == {}
    refusal, _, err = policy("load", odd, "--flow", "payment")
    assert (refusal, "warning: Line 2: A flow's policy can only tighten" in err) == ("", True)
    assert control.current().layers == {"flow:payment": SMALL}


def test_check_fails_on_errors_and_when_strict_on_warnings(db, tmp_path):
    wrong, odd = saved(
        tmp_path, wrong="rules:\n- deny: pay\n  a: 1\n  b: 2", odd="rules:\n- ask: x"
    )
    assert "2 errors" in policy("check", wrong)[0]
    assert policy("check", odd)[0] == ""
    assert "1 warning" in policy("check", odd, "--strict")[0]


def test_a_failed_case_says_why(tmp_path):
    written = """cases:
    - {tool: pay, flow: payment, args: {order: 1, amount: 20.00}, expect: allow}
    - {tool: pay, flow: payment, args: {order: 1, amount: 21}, expect: allow, name: Too much}
    - {tool: pay, flow: payment, args: {order: 1, amount: 21}, expect: ask, quorum: 2}
    - {tool: pay, flow: payment, args: {order: 1, amount: 21}, expect: ask, reviewers: finance}
    - {tool: pay, flow: month_end, args: {order: 1, amount: 1}, expect: deny}
    """
    refusal, out, err = policy("test", *saved(tmp_path, rules=SMALL, written=written))
    assert (refusal, out.splitlines()[-1]) == ("3 cases failed.", "2 of 5 cases passed.")
    assert "Line 3: Too much: expected allow, got ask 1 reviewer. default: This cannot" in err


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("args: {order: 1, amount: 1,200}", "a comma ends a value"),
        ("args: {order: 1, amount: 1.200}", "two ways"),
        ("args: {order: 1, amont: 1}", "unknown name `amont`"),
        ("args: {order: 1}", "needs a value for amount"),
        ("args: {order: 1, amount: 1}, facts: {iban_changed: no}", "two ways"),
        ("args: {order: 1, amount: 1}, facts: {total: 1 200}", "two ways"),
        ("args: {order: 1, amount: 1}, after: lookup", "no tool named `lookup`"),
        ("args: {order: 1, amount: 1}", "`flow` must be one of: month_end > settling, .*payment"),
        ("arguments: {}", "unknown key"),
    ],
)
def test_a_case_that_is_unclear_is_refused(rest, cause):
    with pytest.raises(Invalid, match=f"Line 2: .*{cause}"):
        cases.read(f"cases:\n- {{tool: pay, expect: ask, {rest}}}")


def test_a_cases_text_stays_text():
    [case] = cases.read(
        "cases:\n- {tool: look_up, expect: ask, flow: settling, args: {order: 010, code: 007}}"
    )
    assert look_up.final_arguments(case.supposed.arguments).values == {"order": 10, "code": "007"}


def test_the_manuals_example_passes_without_a_database(tmp_path):
    rules, written = blocks("docs/policy-checks.md", "yaml")
    saved(tmp_path, **{"policy.yaml": rules, "cases.yaml": written})
    home = tmp_path / "home"
    environment = {"OVERSIGHT_HOME": str(home), "OVERSIGHT_FLOWS": "oversight.shop.flows"}
    for arguments, said in [
        (["check", "policy.yaml", "--strict"], "no errors and 0 warnings"),
        (["test", "policy.yaml", "cases.yaml"], "4 of 4 cases passed"),
    ]:
        command = [sys.executable, ROOT / "manage.py", "policy", *arguments]
        ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (ran.returncode, said in ran.stdout) == (0, True), ran.stdout + ran.stderr
    assert [path.name for path in home.rglob("*") if path.is_file()] == ["session.key"]


def test_a_replay_names_calls_whose_approval_would_count_differently(db):
    asks = "rules:\n- ask: pay\n"
    publish(asks)
    run(payment, order=1, amount=5).approve()
    for key in ("satisfied_by: plan", "deputies: false", "authenticated_within: 5m"):
        assert counts(replayed(f"{asks}  {key}")) == {"terms": 1}
    assert counts(replayed(f"{asks}  remind: 1h")) == {}


@flow(tools=[pay])
def paying_as_planned() -> None:
    approve_plan("Pay both", [pay.step(order=n, amount=Decimal(5)) for n in (1, 2)])
    for order in (1, 2):
        pay(order, Decimal(5))


def test_a_replay_counts_the_reviews_that_dropping_satisfied_by_would_bring(db):
    publish("rules:\n- ask: pay\n  satisfied_by: plan")
    assert run(paying_as_planned).approve().status == "completed"
    assert replayed("rules:\n- ask: pay")["reviews"] == [0, 2]
