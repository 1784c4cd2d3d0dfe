"""Sentences, splices and merges: what the editor does with a policy's text."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.editor import changes
from approvals.policy import clauses, conditions, splicing
from approvals.policy.clauses import Clause
from approvals.policy.difference import line_changes, meaning
from approvals.policy.merging import Clash, merge
from approvals.policy.parse import parse
from approvals.policy.sentences import sentence

ORG = "organisation"


def rule(source):
    return parse(f"rules: [{{{source}}}]", ORG).rules[0]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('deny: "*"', "Deny any tool."),
        (
            "ask: pay, when: args.amount > 1500 && !facts.known, reviewers: finance, quorum: 2",
            "Ask before pay when amount is more than 1,500 and the fact known is false: "
            "2 reviewers from finance must approve within 7 days.",
        ),
        (
            "allow: pay, when: args.to.endsWith('.de') && flow != 'a && b'",
            'Allow pay when to ends with ".de" and the flow is not "a && b".',
        ),
        ("deny: pay, when: args.a > 1 || args.b", "Deny pay when `args.a > 1 || args.b` holds."),
        (
            "ask: pay, over: 2000, sum: amount, per: customer, within: 1d, expires: 90m",
            "Ask before pay once the total amount per customer would go over 2,000 in 1 day: "
            "1 reviewer must approve within 90 minutes.",
        ),
        (
            "deny: pay, unless_after: look, same: order",
            "Deny pay unless look has returned earlier in the run with the same order.",
        ),
    ],
)
def test_a_rule_in_words(source, words):
    assert sentence(rule(source)) == words


@given(st.text(min_size=1) | st.text("\"'\\ &|#:bfu\b\f\n", min_size=1))
def test_any_text_stays_a_value_through_cel_and_yaml(text):
    found = [Clause("args.to", "==", text), Clause("args.n", ">=", Decimal("-1.5"))]
    written = splicing.add_rule("rules: []\n", {"deny": "pay", "when": clauses.write(found)})
    when = parse(written, ORG).rules[0].when
    assert clauses.read(when) == found
    assert conditions.evaluate(when, {"args": {"to": text, "n": 0}}) is True
    assert conditions.evaluate(when, {"args": {"to": text + "x", "n": 0}}) is False


COMMENTED = """\
# Größe zählt 🙂
rules:
    # Money
    -   ask: pay   # since March
        when: >
            args.amount > 500

        quorum: 2  # audit

    # Mail
    -   deny: 'send_mail'
# The end
"""


def test_a_splice_leaves_every_other_character():
    changed = splicing.change_rule(COMMENTED, 0, {"quorum": "3", "reviewers": "finance"})
    assert changed == COMMENTED.replace("2  # audit\n", "3  # audit\n        reviewers: finance\n")
    assert splicing.remove_rule(COMMENTED, 1) == COMMENTED.replace(
        "    -   deny: 'send_mail'\n", ""
    )
    added = splicing.add_rule(COMMENTED, {"deny": "*"})
    assert added == COMMENTED.replace("# The end", '    - deny: "*"\n# The end')
    capped = splicing.change_settings(COMMENTED, {"max_steps": "5"})
    assert capped == COMMENTED.replace("rules:", "max_steps: 5\nrules:")
    assert splicing.change_settings(capped, {"max_steps": None}) == COMMENTED


LAYOUTS = [
    COMMENTED,
    "rules: []  # None yet.\n",
    "rules:\n- reason: First\n  ask: pay\n  quorum: 1\n-\n  deny: a\nproviders:\n- anthropic\n",
    '{"rules": [{"ask": "pay", "quorum": 2}, {"deny": "a"}], "max_steps": 9}\n',
    "---\nRules:\n  - {ask: pay}  # Short.\n  - DENY: a\n    reason: |\n      A\n      B\n...\n",
]
KEYS = [
    {"deny": "*"},
    {"ask": "pay", "when": '!facts.known && args.to == "a: #b"', "quorum": "2"},
    {"allow": "pay", "reason": "It's, [so]\n- to speak"},
]
SETTINGS = [{"providers": [], "max_steps": None}, {"providers": None, "max_spend": "2.5"}]


@pytest.mark.parametrize("text", LAYOUTS)
@settings(max_examples=30)
@given(steps=st.lists(st.tuples(st.sampled_from("acrs"), st.integers(0, 5), st.integers(0, 5))))
def test_the_form_can_edit_any_layout(text, steps):
    """Each change checks its own result, and raises if the splice altered anything else."""
    for act, which, what in steps:
        keys = KEYS[what % 3]
        new = parse(splicing.add_rule("rules: []\n", keys), ORG).rules[0]
        known = [*changes.keyed(parse(text, ORG).rules)]
        if act == "s":
            text = changes.settle(ORG, SETTINGS[what % 2], text)
        elif act == "r" and known:
            text = changes.remove(ORG, known[which % len(known)], text)
            assert len(parse(text, ORG).rules) == len(known) - 1
        else:
            changing = act == "c" and known
            edit = (changes.change, known[which % len(known)]) if changing else (changes.add,)
            text = edit[0](ORG, *edit[1:], new, keys, text)
            assert meaning(new) in map(meaning, parse(text, ORG).rules)


def listed(rules):
    return "rules:\n" + "".join(rules) if rules else "rules: []\n"


@given(st.lists(st.sampled_from(["keep", "drop", "edit", "add"]), max_size=6), st.data())
def test_changes_to_different_rules_both_survive_a_merge(acts, data):
    base, sides, expected = [], ([], []), []
    for number, act in enumerate(acts):
        old = f"  - ask: t{number}\n    quorum: 2\n"
        before = [] if act == "add" else [old]
        after = {"drop": [], "edit": [f"{old}    expires: 1h\n"]}.get(act, [old])
        acting = data.draw(st.booleans())
        base += before
        sides[acting].extend(after)
        sides[not acting].extend(before)
        expected += after
    merged = merge(listed(base), *map(listed, sides))
    assert merged.clashes == []
    said = [{*map(meaning, parse(text, ORG).rules)} for text in (merged.text, listed(expected))]
    assert said[0] == said[1]


def test_a_line_added_to_a_removed_rule_never_lands_on_its_neighbour():
    first, second = "  - ask: a\n", "  - ask: b\n"
    base, theirs = listed([first, second]), listed([first])
    mine = f"{base}    expires: 30d\n"
    assert merge(base, theirs, mine) == (mine, [Clash("", f"{second}    expires: 30d\n")])
    assert merge(base, theirs, mine, keep_mine=False).text == theirs


def test_a_setting_that_both_add_is_a_clash():
    base = "rules: []\n"
    assert merge(base, f"max_steps: 1\n{base}", f"max_steps: 2\n{base}").clashes


def test_changed_lines_carry_their_numbers():
    assert line_changes("a\nb\n", "a\nc\nb\n") == [
        [("same", 1, 1, "a"), ("added", None, 2, "c"), ("same", 2, 3, "b")]
    ]
