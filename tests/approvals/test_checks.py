"""Errors and warnings about a policy, before it is published."""

from decimal import Decimal
from typing import Any, Literal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from approvals import catalog
from approvals.policy import conditions
from approvals.policy.checks import findings
from approvals.policy.parse import parse
from audit.errors import Invalid
from oversight import Effect, flow, tool
from tests.support.driving import publish


class Address(BaseModel):
    country: str
    floor: int | None = None


class Line(BaseModel):
    price: Decimal
    parts: list["Line"] = []


@tool(effect=Effect.IRREVERSIBLE, preview=lambda **_: "Ships it.")
def ship(
    order: str,
    amount: Decimal,
    count: int,
    to: Address,
    lines: list[Line],
    speed: Literal["slow", "fast"],
    labels: dict[str, str],
    extra: Any = None,
) -> None: ...


@tool(effect=Effect.READ)
def track(order: str) -> None: ...


@flow(tools=[ship])
def shipping() -> None: ...


@flow(tools=[track], flows=[shipping])
def ordering() -> None: ...


@pytest.fixture(autouse=True)
def only_these_tools(monkeypatch):
    monkeypatch.setattr(catalog, "tools", {"ship": ship, "track": track})
    monkeypatch.setattr(catalog, "flows", {"shipping": shipping, "ordering": ordering})


def found(*rules, layer="organisation", database=False):
    text = "rules:\n" + "".join(f"- {rule.replace('; ', chr(10) + '  ')}\n" for rule in rules)
    return findings(text, layer, database)


def test_every_error_is_named_with_its_line():
    errors = found(
        "deny: ship; wen: true",
        "ask: ship; when: args.amount >; quorum: none",
        "dney: ship",
        "deny: ship; reason: Fine.; when: args.amont > 5",
        "deny: ship; when: args.order.lower() == 'a'",
    )
    expected = [
        (3, "unknown key `wen`"),
        (5, "not valid CEL"),
        (6, "quorum"),
        (7, "unknown key `dney`"),
        (10, "ship has no argument `amont`. It takes order, amount"),
        (12, "unknown function `lower`"),
    ]
    assert [(each.line, each.severity) for each in errors] == [(n, "error") for n, _ in expected]
    assert all(cause in each.message for each, (_, cause) in zip(errors, expected, strict=True))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("deny: ship; when: args['amont'] > 5", "no argument `amont`"),
        ("deny: SHIP; when: args.to.county == 'DE'", "no field `county`. It has country, floor"),
        ("deny: ship; when: args.lines[0].prize > 1", "`args.lines[0]` of ship has no field"),
        ("deny: ship; when: args.amount.value > 1", "It is a decimal number"),
        ("deny: ship; when: has(args.extra) && args.nope > 1", "no argument `nope`"),
        ("deny: ship; over: 5; within: run; sum: total", "no argument `total`"),
        ("deny: ship; over: 5; within: run; per: customer", "no argument `customer`"),
        ("deny: ship; over: 5; within: run; sum: order", "is text, and only numbers add up"),
        ("deny: ship; unless_after: track; same: count", "track has no argument `count`"),
        ("deny: track; unless_after: ship; same: count", "track has no argument `count`"),
    ],
)
def test_an_argument_that_the_tool_lacks_is_an_error(rule, cause):
    [finding] = found(rule)
    assert (finding.severity, finding.line) == ("error", 2 + rule.count("; "))
    assert cause in finding.message


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (["deny: shop"], "No tool named `shop`"),
        (["deny: ship; unless_after: trak"], "No tool named `trak`"),
        (["deny: ship; when: flow != 'shiping'"], "No flow named `shiping`"),
        (["deny: ship; when: root in ['ordering', 'x']"], "No flow named `x`"),
        (["deny: '*'; when: effect != 'write'"], "never write"),
        (["allow: ship", "ask: ship"], "the ask on line 3"),
        (["ask: ship; when: args.count > 1", "deny: '*'; when: 'true'"], "the deny on line 4"),
        (["ask: ship; reason: A.", "ask: SHIP; reason: B."], "repeats the rule on line 2"),
        (["deny: ship; when: args.count > 1 && 1 > 2"], "always false"),
        (["deny: ship; when: effect == 'read'"], "always false"),
        (["deny: track; when: facts.late"], "track has no preview"),
        (["deny: track; over: 1; within: 1d; sum: facts.n"], "track has no preview"),
        (["deny: ship; when: has(args.amont) && args.amont > 1"], "test for it is always false"),
        (["deny: '*'; when: args.amount > 1"], "track has no argument `amount`"),
        (["deny: '*'; when: has(args.amont) && args.amont > 1"], "No tool that this rule covers"),
        (["ask: '*'; over: 1; within: 1d; sum: amount"], "track has no argument `amount`"),
        (["deny: ship; when: args.count > 9 && (args.amount * 2 > 1)"], "write 2.0"),
        (["deny: ship; when: args.lines.exists(l, l.price + 1 > 5)"], "write 2.0"),
        (["allow: ship; when: args.order > 5"], "args.order is text"),
        (["deny: ship; when: args.count.startsWith('1')"], "startsWith does not take"),
        (["deny: ship; when: args.order.matches('(')"], "not a regular expression"),
        (["deny: ship; when: args.amount"], "neither true nor false"),
        (["deny: ship; when: args.to.floor > 2"], "is null"),
        (["deny: ship; when: args.amount == '5'"], "never equals '5'"),
        (["deny: ship; when: args.speed == 'quick'"], "one of slow, fast"),
    ],
)
def test_a_rule_that_is_probably_not_meant_is_warned_of(rules, cause):
    [finding] = found(*rules)
    assert finding.severity == "warning"
    assert cause in finding.message


@pytest.mark.parametrize(
    "rules",
    [
        ["deny: '*'; when: has(args.amount) && args.amount > 1"],
        ["deny: '*'; when: tool == 'ship' && args.amount > 1 && facts.late"],
        ["deny: '*'; when: ('amount' in args) && args.amount > 1"],
        ["ask: '*'; when: has(args.amount); over: 5; within: 1d; sum: amount; per: order"],
        ["deny: ship; when: args.order == 'args.nope && foo(1)' // args.nada"],
        ["deny: ship; when: args.labels.any == 'x' || args.extra.a.b > 1 || facts.n > 2"],
        ["deny: ship; when: args.to.floor != null && args.to.floor > 2"],
        ["deny: ship; when: args.amount * 2.0 > args.count && args.count * 2 == 4"],
        ["deny: ship; when: args.lines.all(l, l.price > 1) && args.order.size() > 2"],
        ["deny: ship; when: int(args.order) / (args.count - 3) > 1"],
        ["deny: ship; when: string(args.count) == '5' || size(args.order) == 5"],
        ['deny: ship; when: "args.count > 1 ? args.amount > 5 && true : false"'],
        ["deny: ship; when: args.count > 1", "ask: ship", "deny: ship; over: 3; within: run"],
        ["ask: ship; quorum: 2", "ask: ship", "allow: '*'"],
    ],
)
def test_a_sound_rule_has_no_findings(rules):
    assert found(*rules) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rules:\n\t- deny: ship", "not tabs"),
        ("rules:\n- deny:\xa0ship\n  reason: No.", "no-break space"),
        ("```yaml\nrules: []\n```", "Remove the ```"),
        ("rules:\n- {deny: ship, over: 5, within: run, sum: AMOUNT}", "no argument `AMOUNT`"),
    ],
)
def test_text_that_was_pasted_or_retyped_is_refused_with_its_cause(text, cause):
    [finding] = findings(text, "organisation", database=False)
    assert (finding.severity, cause in finding.message) == ("error", True)


def test_a_flows_layer_is_checked_against_that_flow():
    allow, unreachable = found("allow: ship", "deny: track", layer="flow:shipping")
    assert "can only tighten" in allow.message
    assert "shipping cannot reach track" in unreachable.message
    assert found("deny: ship", "ask: track", layer="flow:ordering") == []
    assert found("deny: '*'; when: args.amount > 1", layer="flow:shipping") == []
    assert "No flow named `gone`" in found("deny: ship", layer="flow:gone")[0].message


def test_the_other_layers_in_force_can_shadow_a_rule(db):
    publish("rules:\n- deny: track", "organisation")
    assert found("ask: track", database=True) == []  # It replaces that layer.
    [below] = found("ask: track", layer="flow:ordering", database=True)
    assert "the deny on line 2 of the layer organisation" in below.message
    publish("rules:\n- ask: '*'", "flow:shipping")
    [above] = found("allow: ship", "allow: track", database=True)
    assert (above.line, "flow:shipping" in above.message) == (2, True)


def test_a_group_smaller_than_its_quorum_is_warned_of(cast):
    rules = ["ask: ship; reviewers: finance; quorum: 2", "ask: track; quorum: 4"]
    assert found(*rules, database=True) == []
    cast.frank.is_active = False
    cast.frank.save()
    assert [each.message.partition(" active")[0] for each in found(*rules, database=True)] == [
        "The group finance has 1",
        "The organisation has 3",
    ]


def test_every_function_on_offer_exists():
    time = "timestamp('2020-01-01T00:00:00Z')"
    for name in conditions.FUNCTIONS:
        forms = [f"{name}('1')", f"'1'.{name}('1')", f"{time}.{name}()", f"{name}('1s')", time]
        tried = (f"type({form}) != null" for form in forms if name in form)
        assert any(conditions.evaluate(each, {}) for each in tried), name


PIECES = ["args.amount", "args.to.floor", "args['x']", "facts.a", "flow", "1", "'a)'", "[1]"]
CONDITIONS = st.recursive(
    st.sampled_from(PIECES),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} && {})", "{} > {}", "!({} == {})", "{} in {}", "{}.all(x, {})"]),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.one_of(st.text(), CONDITIONS.map('rules:\n- deny: ship\n  when: "{}"'.format)))
def test_whatever_cannot_be_published_has_an_error(text):
    errors = [each for each in findings(text, "organisation", False) if each.severity == "error"]
    try:
        parse(text, "organisation")
    except Invalid as error:
        assert str(error) == f"Line {errors[0].line}: {errors[0].message}"
    else:
        assert all("has no" in each.message for each in errors)


def test_rules_for_checkpoints_and_plans_are_checked_as_what_they_are():
    harmless = ["ask: checkpoint(plan); when: flow == 'shipping'", "ask: track; satisfied_by: plan"]
    assert found(*harmless, "ask: checkpoint(in_doubt); when: tool == 'ship'") == []
    assert found('deny: "*"', "ask: checkpoint(result)") == []
    [error] = found("ask: checkpoint(result); when: args.amount > 5")
    assert (error.severity, error.line) == ("error", 3)
    assert "checkpoint(result) has no `args`" in error.message
    [idle] = found("ask: checkpoint(question)", "ask: checkpoint(question); reviewers: legal")
    assert idle.line == 3
    assert "the one on line 2 always does" in idle.message


def test_an_escalation_to_a_group_without_reviewers_is_named(cast):
    assert found("ask: ship; escalate: 1h; escalate_to: finance", database=True) == []
    [warning] = found("ask: ship; escalate: 1h; escalate_to: finanse", database=True)
    assert warning.line == 4
    assert "finanse has no active reviewer" in warning.message


def test_unknown_tools_cost_no_query_each_without_outside_agents(db):
    def queries(count):
        text = "rules:\n" + "".join(f"- deny: tool_{n}\n" for n in range(count))
        with CaptureQueriesContext(connection) as made:
            assert len(findings(text, "organisation")) == count
        return len(made)

    assert queries(50) <= queries(1)
