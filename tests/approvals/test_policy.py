from datetime import timedelta

import pytest

from approvals import control
from approvals.policy.parse import parse
from approvals.policy.verdicts import Policy, Proposal
from approvals.words import Effect
from audit import log
from audit.errors import Invalid
from tests.support.driving import run
from tests.support.flows import payment

POLICY = """\
rules:
  - deny: delete_account
    when: flow != "close_account"
    reason: Accounts are closed only on their own path.
  - ask: pay
    when: args.amount > 500
    reviewers: finance
    quorum: 2
    expires: 4h
  - allow: pay
    when: args.amount > 0 && args.amount <= 20
"""


def judge(text, tool="pay", effect=Effect.IRREVERSIBLE, flows=("support",), **args):
    return Policy([parse(text, "organisation")]).judge(Proposal(tool, effect, flows, args, {}))


@pytest.mark.parametrize(
    ("effect", "verdict"), [("read", "allow"), ("reversible", "allow"), ("irreversible", "ask")]
)
def test_without_a_rule_the_effect_decides(effect, verdict):
    ruling = judge("rules: []", effect=Effect(effect))
    assert (ruling.verdict, ruling.rule, ruling.expires) == (verdict, "default", timedelta(days=7))


@pytest.mark.parametrize(
    ("amount", "verdict", "rule"),
    [
        (20.0, "allow", "organisation:3"),
        (20.01, "ask", "default"),
        (-5.0, "ask", "default"),
        (500.01, "ask", "organisation:2"),
    ],
)
def test_a_verdict_names_its_rule(amount, verdict, rule):
    ruling = judge(POLICY, amount=amount)
    assert (ruling.verdict, ruling.rule) == (verdict, rule)


def test_flow_is_the_innermost_and_root_the_outermost():
    assert judge(POLICY, "delete_account", flows=("support", "close_account")).verdict == "ask"
    assert judge(POLICY, "delete_account", flows=("close_account", "other")).verdict == "deny"
    assert judge('rules: [{deny: "*", when: root == "a"}]', flows=("a", "b")).verdict == "deny"


def test_deny_beats_ask_beats_allow_in_any_order():
    assert judge("rules: [{allow: pay}, {deny: PAY}, {ask: pay}]").verdict == "deny"
    assert judge("rules: [{allow: pay}, {deny: \uff50ay}]").verdict == "deny"
    assert judge('rules: [{allow: pay}, {ask: "*"}]').verdict == "ask"


@pytest.mark.parametrize("when", ["args.missing > 1", "args.amount > 1", "args.amount"])
def test_a_condition_that_cannot_be_evaluated_closes_the_gate(when):
    def verdict(kind, effect):
        return judge(f"rules:\n- {kind}: pay\n  when: {when}", effect=effect, amount="5").verdict

    assert verdict("deny", Effect.READ) == "deny"
    assert verdict("ask", Effect.READ) == "ask"
    assert verdict("allow", Effect.IRREVERSIBLE) == "ask"


def test_a_decimal_argument_is_a_number(processes, tmp_path):
    saved = "\ufeff" + POLICY.replace("\n", "\r\n").replace("- allow", "- Allow")
    (tmp_path / "policy.yaml").write_bytes(saved.encode())
    loaded = processes.run("policy", "load", "policy.yaml")
    assert "version 1 with 3 rules" in loaded.stdout
    assert log.read("policy")[0].entry["actor"] == "operator"
    assert run(payment, order=1, amount="20.00").status == "completed"
    assert run(payment, order=1, amount="20.01").status == "waiting"


def test_a_faulty_file_changes_nothing(processes, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY + "  - deny: pay\n    wen: true\n")
    for name, cause in [("policy.yaml", "Line 13: unknown key `wen`"), ("absent", "Cannot read")]:
        refused = processes.run("policy", "load", name)
        assert (refused.returncode, cause in refused.stderr) == (1, True)
        assert "Traceback" not in refused.stderr
    assert control.current().policy.version == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("rules:", "Line 1: `rules` must be a list"),
        ("- deny: pay", "Line 1: expected `rules"),
        ("rules:\n- deny: pay\n  allow: pay", "exactly one of"),
        ("rules:\n- deny: pay\n  deny: other", "Line 3: `deny` is given twice"),
        (f"rules:\n- deny: pay\n  when: {'(' * 200}true{')' * 200}", "nested too deeply"),
        ("rules:\n- deny: pay\n  when: args.a >", "Line 3: when: not valid CEL"),
        ("rules:\n- deny: pay\n  when: amount > 5", "unknown name `amount`"),
        ("rules:\n- allow: pay\n  when:", "Line 3: when"),
        ("rules:\n- allow: pay\n  when: !facts.risky || true", "Put quotes"),
        ("rules:\n- deny: *", "Put quotes"),
        ("rules:\n- deny: [a, b]", "single value"),
        ("rules:\n- ask: Bash(git push *", "or a pattern"),
        ("rules:\n- ask: pay\n  unless_after: Bash(ls *)", "patterns"),
        ("rules:\n- ask: pay\n  satisfied_by: vote", "Line 3: satisfied_by"),
        ("rules:\n- allow: pay\n  quorum: 2", "only in an ask rule"),
        ("rules:\n- ask: pay\n  reviewers: \uff46inance", "Line 3: reviewers: .* ASCII"),
        ("rules:\n- ask: pay\n  quorum: 0", "Line 3: quorum"),
        ("rules:\n- ask: pay\n  expires: 4", "like 90s"),
        ("rules: []\n---\nrules: []", "Line 2"),
        ("rules: " + "[" * 50, "nested"),
        ("rules: " + "[" * 100_000, "nest"),
        ("rules: \0", "not YAML"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_named_with_its_line(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse(text, "organisation")
