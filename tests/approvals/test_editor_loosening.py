"""Which changes need a second admin."""

import itertools
import json
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.checkpoints import votes
from approvals.policy.loosening import may_loosen
from approvals.policy.parse import parse
from approvals.policy.verdicts import Past, Policy, Proposal
from approvals.words import Effect, Verdict

LIMIT = "ask: pay, over: 100, sum: amount, within: 1d"
UP = "ask: pay, reviewers: finance, escalate: 4h, escalate_to: board"
FRESH = "ask: pay, authenticated_within: 5m"


def layer(source, name="organisation"):
    if source.startswith(("providers", "max_")):
        return parse(f"{source}\nrules: []", name)
    return parse(f"rules: [{{{source}}}]" if source else "rules: []", name)


@pytest.mark.parametrize(
    ("tight", "loose", "why"),
    [
        ("deny: pay", "", "deny rule is removed"),
        ("deny: pay", "ask: pay", "deny becomes ask"),
        ("ask: pay", "ask: pay, when: args.n > 1", "fewer calls"),
        ("ask: pay, when: args.n > 200", "ask: pay, when: args.n > 500", "fewer calls"),
        ('deny: "*"', "deny: pay", "removed"),
        ("", "allow: pay", "without a person"),
        ("allow: pay, when: args.n < 5", "allow: pay, when: args.n < 9", "without a person"),
        ("ask: pay, quorum: 2", "ask: pay", "quorum falls from 2 to 1"),
        ("ask: pay, reviewers: finance", "ask: pay", "any reviewer approves in place of finance"),
        ("ask: pay, expires: 4h", "ask: pay", "from 4 hours to 7 days"),
        ("ask: pay, expires: 8d", "ask: pay, expires: 9d", "from 8 days to 9 days"),
        (LIMIT, LIMIT.replace("100", "200"), "rises from 100 to 200"),
        (LIMIT, LIMIT.replace("1d", "1h"), "window shrinks"),
        ("ask: pay", LIMIT, "only above a limit"),
        ("deny: pay, unless_after: a, same: n", "deny: pay, unless_after: a", "earlier step"),
        ("ask: pay", "ask: pay, satisfied_by: plan", "approving a plan may now stand"),
        ("ask: pay, reviewers: finance", UP, "board may now decide"),
        (UP, UP.replace("4h", "1h"), "after 1 hour instead of 4 hours"),
        ("ask: pay, deputies: false", "ask: pay", "a deputy may now decide"),
        (FRESH, "ask: pay", "no longer needs fresh authentication"),
        (FRESH, FRESH.replace("5m", "1h"), "for 1 hour instead of 5 minutes"),
        ("ask: checkpoint(plan), reviewers: legal", "", "ask rule is removed"),
        ("providers: []", "providers: [anthropic]", "go to anthropic"),
        ("providers: [anthropic]", "", "any provider"),
        ("max_steps: 5", "max_steps: 6", "rises from 5 to 6"),
        ("max_spend: 2", "", "is removed"),
    ],
)
def test_one_way_loosens_and_the_other_does_not(tight, loose, why):
    [reason] = may_loosen(layer(tight), layer(loose))
    assert why in reason
    assert may_loosen(layer(loose), layer(tight)) == []


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("", "ask: pay, expires: 8d", "beyond the default of 7 days"),
        ("", "ask: pay, satisfied_by: plan", "approving a plan may now stand"),
        ("", UP, "board may now decide"),
        (UP, UP.replace("board", "interns"), "interns may now decide"),
        (
            "ask: pay, satisfied_by: plan, when: args.n < 5",
            "ask: pay, satisfied_by: plan",
            "approving a plan may now stand",
        ),
        ("ask: checkpoint(result)", 'deny: "*"', "ask rule is removed"),
        ("", "ask: checkpoint(in_doubt), reviewers: interns", "may now go to other people"),
        ("", "max_spend: 11", "rises from 10 to 11"),
        ("ask: pay, reviewers: a", "ask: pay, reviewers: b", "b approves in place of a"),
        (f"{LIMIT}, when: args.n > 5", f"{LIMIT}, when: args.n > 1", "starts again"),
        (f"{LIMIT}, per: order", LIMIT, "starts again"),
        ("deny: pay, when: facts.new", "deny: pay, when: facts.new == true", "fewer calls"),
    ],
)
def test_what_looks_harmless_and_is_not(old, new, why):
    assert why in may_loosen(layer(old), layer(new))[0]


def test_an_allow_in_a_flows_layer_loosens_nothing():
    assert may_loosen(layer("", "flow:f"), layer("allow: pay", "flow:f")) == []


def test_reminders_and_claims_loosen_nothing():
    plain, followed = layer("ask: pay"), layer("ask: pay, remind: 1h, claim: 5m")
    assert may_loosen(plain, followed) == may_loosen(followed, plain) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ask: checkpoint(question), reviewers: a", "ask: checkpoint(question), reviewers: b"),
        (UP, UP.replace("board", "interns").replace("finance", "legal")),
    ],
)
def test_moving_a_rule_loosens_where_the_first_counts(first, second):
    old, new = layer(f"{first}}}, {{{second}"), layer(f"{second}}}, {{{first}")
    [reason] = may_loosen(old, new)
    assert "first rule" in reason
    assert may_loosen(old, old) == []


CLAUSES = ["args.n > 1", "args.n >= 1", "args.n > 5.0", "args.n < 5", "args.n <= 5", "args.b"]
CLAUSES += ["args.b == true", "args.n == 1"]
VALUES = {
    "verdict": ["ask", "deny", "allow"],
    "tool": ["*", "pay", "PAY", "mail"],
    "when": ["", *CLAUSES],
    "past": [
        {},
        *({"over": over, "within": within} for over in (1, 3) for within in ("run", "1h", "3h")),
        {"over": 3, "within": "1h", "sum": "n"},
        *({"unless_after": "look"}, {"unless_after": "look", "same": "n"}, {"unless_after": "x"}),
    ],
    "reviewers": [None, "finance", "legal"],
    "quorum": [1, 2],
    "expires": [None, "1h", "8d", "9d"],
    "satisfied_by": [None, "plan"],
    "escalation": [
        {},
        *({"escalate": t, "escalate_to": to} for t in ("10m", "30m") for to in ("board", "legal")),
    ],
    "deputies": [None, "false"],
    "authenticated_within": [None, "5m", "1h"],
}
PARTS = {part: st.sampled_from(values) for part, values in VALUES.items()}
PARTS["when"] = st.lists(st.sampled_from(CLAUSES), max_size=2).map(" && ".join)
PARTS["past"] = st.just({}) | PARTS["past"]
RULES = st.lists(st.fixed_dictionaries(PARTS), max_size=2)
CALLS = [
    Proposal(tool, effect, ["f"], {"n": n, "b": b}, {})
    for (tool, effect), n, b in itertools.product(
        [("pay", Effect.IRREVERSIBLE), ("mail", Effect.REVERSIBLE)],
        [0, 1, 3, 5, 9.5, None],
        [True, False, None],
    )
]
VOTES = [
    {"groups": [group], "borrowed": borrowed, "waited": waited, "authenticated_ago": ago}
    for group in ("finance", "legal", "board")
    for borrowed, waited, ago in itertools.product([[], [group]], [0, 900, 3000], [0, 900, 9000])
]


def built(rules, name):
    def keys(rule):
        found = {rule["verdict"]: rule["tool"], "when": rule["when"]}
        found |= rule["past"] if rule["verdict"] != "allow" else {}
        if rule["verdict"] == "ask":
            asked = ["reviewers", "quorum", "expires", "deputies", "authenticated_within"]
            asked += [] if rule["past"] else ["satisfied_by"]
            found |= {key: rule[key] for key in asked} | rule["escalation"]
        return {k: v for k, v in found.items() if v}

    return parse(json.dumps({"rules": [keys(rule) for rule in rules]}), name)


class OneCallAnHour(Past):
    """Only what the earlier rules counted has a count."""

    def __init__(self, rules):
        self.counted = {self.key(rule) for rule in rules if rule.over is not None}

    def key(self, rule):
        return (rule.tool.casefold(), rule.when, rule.sum, rule.within == "run")

    def total(self, rule, call, share):
        hours = 2 if rule.within == "run" else rule.within // timedelta(hours=1)
        return share + Decimal(hours) * (self.key(rule) in self.counted)

    def has_returned(self, tool, same):
        return tool == "look" and same.get("n", 1) == 1


@settings(max_examples=200)
@given(RULES, RULES, RULES, st.data())
def test_if_it_says_no_then_no_call_gets_anything_looser(rules, added, managed, data):
    def mutated(rule):
        part = data.draw(st.sampled_from([None, *PARTS]))
        return rule | {part: data.draw(PARTS[part])} if part else rule

    kept = [mutated(rule) for rule in rules if data.draw(st.integers(0, 9)) < 9]
    assert_sound(rules, kept + added[:1], managed[:1])


@pytest.mark.parametrize("part", VALUES)
def test_the_same_holds_for_every_change_to_one_part_of_a_rule(part):
    plain = {name: values[0] for name, values in VALUES.items()}
    plain["reviewers"] = "finance"
    for old, new in itertools.permutations(VALUES[part], 2):
        assert_sound([plain | {part: old}], [plain | {part: new}], [])


def assert_sound(old_rules, new_rules, managed):
    old, new = built(old_rules, "organisation"), built(new_rules, "organisation")
    if may_loosen(old, new):
        return
    other = built(managed, "managed")
    past = OneCallAnHour(old.rules + other.rules)
    for call in CALLS:
        before, after = (Policy([other, each]).judge(call, past) for each in (old, new))
        assert [*Verdict].index(after.verdict) <= [*Verdict].index(before.verdict)
        if before.verdict is after.verdict is Verdict.ASK:
            needs = after.needs | {"": max(after.needs.values())}
            assert all(needs.get(group, 0) >= count for group, count in before.needs.items())
            assert after.expires <= before.expires
            assert all(g.by_plan for g in before.grounds) >= all(g.by_plan for g in after.grounds)
            assert accepted(after) <= accepted(before)


def accepted(ruling):
    """Which kinds of reviewer could approve the call among themselves."""
    needs, handling = ruling.needs, ruling.handling
    return {n for n, vote in enumerate(VOTES) if votes.satisfied(needs, [vote, vote], handling)}
