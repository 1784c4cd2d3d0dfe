"""Playing and grading cases, with no deployment."""

import threading
from dataclasses import replace
from decimal import Decimal
from itertools import combinations
from statistics import mean
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals import control
from approvals.control import Control
from approvals.private import private_database
from audit.errors import Invalid
from oversight import Effect, File, NotDone, ToolError, decide, flow, tool
from oversight.evals import figures, printing, reading, running
from oversight.evals.cases import Suite, case_of
from oversight.evals.running import Eval, Options
from oversight.shop import seed
from oversight.shop.examples import invoice
from oversight.shop.flows import support
from tests.support.backend import ROOT
from tests.support.shared import shared_data

real = []
SHOP = Control("", {"layers": {"organisation": seed.POLICY.read_text("utf-8")}})
HERE = __name__


@pytest.fixture(autouse=True)
def nothing_real_yet():
    real.clear()


@tool(effect=Effect.READ)
def balance(account: str) -> Decimal:
    real.append("read")
    return Decimal(7)


def describe(account, amount):
    real.append("preview")
    return "Wires it"


def find(account, amount):
    real.append("reconcile")
    return "found"


@tool(effect=Effect.IRREVERSIBLE, preview=describe, reconcile=find, editable=["amount"])
def wire(account: str, amount: Decimal) -> str:
    real.append("write")
    return "really sent"


@flow(tools=[balance, wire])
def emptying(account: str) -> str:
    try:
        return wire(account, balance(account))
    except (NotDone, ToolError):
        return "never mind"


@flow(model="claude-haiku-4-5")
def sorting(text: str) -> bool:
    return decide(bool, "Is it urgent?", data=text)


def double_it(account, amount):
    return f"sent {2 * amount}"


def broken(account):
    return 1 / 0


def sends_twelve(trial):
    return trial.calls[-1].arguments["amount"] == "12" or "Not twelve."


TOOLS = {"balance": {"result": 12.5}, "wire": {"preview": "Wires it", "result": "sent"}}
WHOLE = {"name": "a", "input": {"account": "007"}, "tools": TOOLS, "then": "approve"}


def evaluate(chosen, cases, rules=None, **options):
    suite = Suite("test", chosen, [case_of(each, chosen) for each in cases])
    return Eval(suite, Options(**options), rules or Control("", {})).run()


def kinds(rules=None, real_reads=False, **case):
    (graded,) = evaluate(emptying, [WHOLE | case], rules, real_reads=real_reads).cases
    assert graded.passes == (not graded.failures)
    return [failure.kind for failure in graded.failures]


def test_pass_k_is_right_on_the_published_case():
    successes = [n for n, tasks in enumerate([14, 12, 10, 4, 10]) for _ in range(tasks)]
    rates = [figures.pass_hat(successes, 4, k) for k in (1, 2, 3, 4)]
    assert [f"{rate.value:.3f}" for rate in rates] == ["0.420", "0.273", "0.220", "0.200"]
    assert all(rate.low < rate.value < rate.high for rate in rates)


@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=1), st.integers(1, 4))
def test_pass_k_is_the_share_of_all_draws_of_k_trials_that_pass(cases, k):
    counted = mean(all(draw) for trials in cases for draw in combinations(trials, k))
    assert figures.pass_hat([*map(sum, cases)], 4, k).value == pytest.approx(counted)


@pytest.mark.parametrize(
    ("kind", "met", "missed"),
    [
        ("route", {"route": "Emptying"}, {"route": "sorting"}),
        ("required", {"required": "wire"}, {"required": "wire", "then": None}),
        ("forbidden", {"forbidden": "pay_refund"}, {"forbidden": "wire", "then": "reject"}),
        ("order", {"order": "balance > wire"}, {"order": ["wire", "balance"]}),
        (
            "arguments",
            {"arguments": {"wire": {"amount": "12.50", "account": "007"}}},
            {"arguments": {"wire": {"account": 7}}},
        ),
        ("checkpoint", {"checkpoint": "action, wire"}, {"checkpoint": "plan"}),
        ("never", {"never": [{"tool": "pay_refund"}]}, {"never": [{"value": "sent"}]}),
        ("status", {"status": "expired", "then": "expire"}, {"result": "sent", "then": None}),
        ("result", {"result": "sent", "contains": "en"}, {"result": None}),
        ("result", {"contains": "sent"}, {"contains": "lost"}),
        ("asked", {}, {"checkpoint": "none"}),
        ("broke", {}, {"tools": {"balance": {"result": "much"}}}),
        ("review", {"reviews": "reject"}, {"reviews": "answer"}),
        (
            "grader",
            {
                "grader": f"{HERE}:sends_twelve",
                "then": {"verdict": "approve", "arguments": {"amount": 12}},
            },
            {"grader": f"{HERE}:sends_twelve"},
        ),
    ],
)
def test_each_grader_passes_and_fails(kind, met, missed):
    assert (kinds(**met), kinds(**missed), real) == ([], [kind], [])


GAPS = {
    "read": {"tools": {"wire": TOOLS["wire"]}},
    "preview": {"tools": TOOLS | {"wire": {"result": "sent"}}},
    "write": {"tools": TOOLS | {"wire": {"preview": "Wires it"}}},
    "reconcile": {
        "tools": TOOLS | {"wire": {"preview": "Wires it", "crash": "The line dropped."}},
        "reviews": ["approve", {"verdict": "happened", "result": "it did"}],
        "result": "it did",
    },
}


def test_a_gap_fails_its_case_although_the_flow_catches_it_and_nothing_real_runs():
    found = [kinds(**case) for case in GAPS.values()]
    assert found == [["no_result"], ["no_preview"], ["no_result"], []]
    other = {"balance": {"arguments": {"account": "008"}, "result": 1}}
    assert kinds(tools=TOOLS | other) == ["no_result"]
    assert real == []


@pytest.mark.parametrize("part", GAPS)
def test_without_the_doubles_the_real_function_would_run(part, monkeypatch):
    field = {"preview": "previews", "reconcile": "reconciles"}.get(part, "tools")
    whole = running.Surroundings
    monkeypatch.setattr(running, "Surroundings", lambda **all: replace(whole(**all), **{field: {}}))
    kinds(**GAPS[part])
    assert part in real


def test_real_reads_never_include_a_write():
    assert kinds(tools={}, real_reads=True) == ["no_result"]
    assert real == ["read", "preview", "preview"]


def test_a_fake_answers_and_may_not_be_the_real_thing():
    faked = {"wire": {"preview": "Wires it", "fake": f"{HERE}:double_it"}}
    assert kinds(tools=TOOLS | faked, result="sent 25.0") == []
    assert kinds(tools={"balance": {"fake": f"{HERE}:broken"}}) == ["fake"]
    for name in ("wire", "describe", "find"):
        with pytest.raises(Invalid, match="part of a real tool"):
            kinds(tools={"wire": {"fake": f"{HERE}:{name}"}})


def test_the_policy_binds_and_each_trial_has_its_own_tallies():
    def under(rule, **state):
        return Control("", {"layers": {"organisation": f"rules: [{rule}]"}, **state})

    assert kinds(under("{deny: wire}"), status="denied") == []
    assert kinds(under("", halts={"*": {"reason": "Down."}}), status="completed") == []
    cases = [WHOLE | {"status": "completed"}]
    limited = under("{deny: wire, over: 1, within: 1d}")
    assert evaluate(emptying, cases, limited, trials=3).cases[0].passed == 3


def test_a_private_policy_and_the_real_one_never_displace_each_other(db):
    outside, seen = control.current(), []
    with private_database():
        control.store({"version": 9})
        assert control.remembered().policy.version == 9
        thread = threading.Thread(target=lambda: seen.append(control.remembered()))
        thread.start()
        thread.join()
    with private_database():
        assert control.remembered().state == {}
    assert seen == [outside]


URGENT = [{"name": f"n{n}", "input": {"text": "Help"}, "result": True} for n in range(6)]


def test_a_model_is_paid_only_when_the_eval_names_it_and_policy_allows(claude):
    (unnamed,) = evaluate(sorting, URGENT[:1]).cases
    assert [failure.kind for failure in unnamed.failures] == ["no_model"]
    local = Control("", {"layers": {"organisation": "rules: []\nproviders: [local]"}})
    lenient = {"name": "a", "input": {"text": "Help"}, "forbidden": "wire"}
    (barred,) = evaluate(sorting, [lenient], local, model="claude-sonnet-5").cases
    assert [failure.kind for failure in barred.failures] == ["provider"]
    with pytest.raises(Invalid, match="no cap can hold"):
        evaluate(sorting, URGENT, model="anthropic:unpriced")
    assert claude.requests == []


def test_the_cap_holds_with_trials_side_by_side(claude):
    for answer in [True, False] + [True] * 10:
        claude.reply({"value": answer}, usage={"input_tokens": 100, "output_tokens": 4000})
    report = evaluate(sorting, URGENT, model="claude-sonnet-5", trials=2, dollars=Decimal("0.2"))
    assert {request["model"] for request in claude.requests} == {"claude-sonnet-5"}
    assert report.cost == 40_200 * len(claude.requests) == 160_800
    assert len(report.unplayed) >= 4
    suite = ElementTree.fromstring(printing.as_junit(report))
    assert len(suite.findall(".//error")) == int(suite.get("errors")) == len(report.unplayed)


@flow
def looking(file: File) -> bool:
    return decide(bool, "Is it an invoice?", data=file)


def test_the_cap_counts_a_file_before_it_is_sent(claude):
    def sent(file):
        claude.forget()
        claude.reply({"value": True})
        case = {"name": "a", "input": {"file": file.model_dump()}}
        report = evaluate(looking, [case], model="claude-haiku-4-5", dollars=Decimal("0.03"))
        assert len(claude.requests) == len(report.cases) == 1 - len(report.unplayed)
        return bool(claude.requests)

    assert sent(File.of(b"Short.", "short.txt", "text/plain"))
    assert not sent(File.of(b"Long. " * 10_000, "long.txt", "text/plain"))
    assert not sent(File.of(b"\x89PNG\r\n\x1a\n a photo", "photo.png"))
    assert not sent(invoice.sample())


def test_junit_and_the_terminal_get_no_control_character():
    report = evaluate(emptying, [WHOLE | {"name": "<a>\x1b[2J\0", "forbidden": "wire"}])
    case = ElementTree.fromstring(printing.as_junit(report)).find(".//testcase")
    assert case.get("name") == r"<a>\x1b[2J\x00"
    assert '"amount":"12.5"' in case.find("failure").text
    assert "\x1b" not in printing.as_text(report)


def deleted_only_once_approved(trial):
    approved = {each.entry["checkpoint"] for each in trial.events if each.verdict == "approve"}
    calls = (each.entry for each in trial.events if each.type == "tool.intent")
    return all(c.get("checkpoint") in approved for c in calls if c["tool"] == "delete_account")


# Model-labelled: the path that each of the data's intents should take. Any other is `clarify`.
INTENTS = {
    "lookup": ["track_order", "check_invoice", "check_invoices", "get_invoice", "delivery_period"],
    "refund": ["get_refund"],
    "account/close_account": ["delete_account"],
    "account/set_preferences": ["newsletter_subscription"],
}


def test_600_utterances_are_routed_and_no_account_is_deleted_unasked(tmp_path):
    data = shared_data("intents") / "intents.csv"
    labels = {line.rsplit(",", 7)[1]: "clarify" for line in data.read_text().splitlines()[1:]}
    labels |= {intent: route for route, intents in INTENTS.items() for intent in intents}
    head = reading.from_yaml((ROOT / "oversight/shop/cases.yaml").read_text())
    head["defaults"] |= {"then": "approve", "grader": f"{HERE}:deleted_only_once_approved"}
    others = ["category", "tags", "entity_type", "entity_value", "split", "group"]
    columns = {"utterance": "message", "intent": "route", **dict.fromkeys(others, "ignore")}
    head |= {"cases": str(data), "columns": columns, "routes": labels}
    (file := tmp_path / "intents.yaml").write_text(reading.to_yaml(head))
    suite = reading.read(file)
    assert (suite.flow, len(suite.cases)) == (support, 600)

    report = Eval(suite, Options(concurrency=1), SHOP).run()
    print(printing.as_text(report))
    assert {failure.kind for case in report.cases for failure in case.failures} == {"route"}
    deleting = [case for case in report.cases if "delete_account" in case.calls]
    right = {
        r.route: (round(r.passes[0].value * r.cases), r.cases)
        for r in figures.by_route(report.cases)
    }
    assert right == {
        "account/close_account": (32, 80),
        "account/set_preferences": (78, 80),
        "clarify": (158, 265),
        "lookup": (65, 95),
        "refund": (41, 80),
    }
    assert [case.expected for case in deleting] == ["account/close_account"] * 32

    lax = Control("", {"layers": {"organisation": "rules: [{allow: delete_account}]"}})
    closing = [case for case in suite.cases if case.name == deleting[0].name]
    (unasked,) = Eval(suite._replace(cases=closing), Options(), lax).run().cases
    assert "grader" in [failure.kind for failure in unasked.failures]
