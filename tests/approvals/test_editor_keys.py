"""The editor's form with every key of a rule, and in German."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from approvals import control
from approvals.editor.rule_form import RuleForm
from approvals.models import Draft, User
from approvals.policy.parse import OPTIONS, Fault, parse
from approvals.policy.sentences import sentence
from audit import log
from audit.language import speaking
from tests.approvals import test_editor
from tests.approvals.test_editor import LOOSER, ORG, condition, words
from tests.support.driving import publish

adam, ada = test_editor.adam, test_editor.ada

HANDLED = """rules:
  - ask: pay
    reviewers: finance
    satisfied_by: plan
    remind: 3h
    escalate: 5h
    escalate_to: board
    claim: 7m
    deputies: false
    authenticated_within: 90s
  - ask: checkpoint(question)
    when: flow == "payment"
    reviewers: legal
    deputies: true
"""


def rules_of(admin):
    return parse(admin.draft.text, ORG).rules


@pytest.fixture
def german(adam):
    User.objects.filter(username="adam").update(language="de", time_zone="Europe/Berlin")
    return adam


def test_the_form_has_a_field_for_every_key(db):
    assert set(OPTIONS) <= set(RuleForm(ORG, None).fields)


@pytest.mark.parametrize(("place", "last_line"), [(0, "90s\n"), (1, "true\n")])
def test_changing_a_reason_keeps_every_other_key(adam, place, last_line):
    publish(HANDLED)
    adam.resend(adam.rule_url(place), reason="Why not")
    assert adam.draft.text == HANDLED.replace(last_line, f"{last_line}    reason: Why not\n")


def test_keys_are_changed_and_removed_in_the_form(adam):
    publish(HANDLED)
    half = adam.resend(adam.rule_url(0), escalate_to="")
    assert half.status_code == 422
    assert "needs both a time and a group" in half.text
    adam.resend(adam.rule_url(0), deputies="true", satisfied_by="", claim="30m")
    rule = rules_of(adam)[0]
    assert (rule.deputies, rule.satisfied_by, rule.claim) == (True, None, timedelta(minutes=30))
    assert "a deputy may now decide" in words(adam.get("draft/review"))
    for place in (0, 1):
        adam.resend(adam.rule_url(place), verdict="deny", tool="pay")
    assert adam.draft.text == 'rules:\n  - deny: pay\n  - deny: pay\n    when: flow == "payment"\n'


def test_a_sentence_says_every_key_and_the_flows_page_shows_it(adam):
    publish(HANDLED)
    said = [sentence(rule) for rule in parse(HANDLED, ORG).rules]
    assert said == [
        "Ask before pay: 1 reviewer from finance must approve within 7 days. "
        "Approving a plan that shows the exact call is enough. "
        "Whoever approves must have confirmed who they are in the last 90 seconds. "
        "No deputy may stand in. After 5 hours, board may decide too. "
        "Reminders are 3 hours apart. A claim holds for 7 minutes.",
        'A question to staff when the flow is "payment": '
        "1 reviewer from legal must answer within 7 days.",
    ]
    page = words(adam.get("/flows/payment"))
    assert all(each in page for each in said)


@pytest.mark.parametrize(
    ("typed", "meant"), [("12,50", "12.50"), ("12.50", "12.50"), ("1.250,5", "1250.5")]
)
def test_a_german_admin_types_a_decimal_comma(german, typed, meant):
    limit = {"past": "limit", "over": typed, "within": "1d"}
    fields = condition("args.amount", ">", typed) | limit
    german.post("draft/rules/new", verdict="deny", tool="pay", **fields)
    german.resend(german.rule_url(2), reason="Darum")
    german.post("draft/settings", providers="any", max_spend=typed)
    rule = rules_of(german)[2]
    assert (rule.when, rule.over, rule.reason) == (
        f"args.amount > {meant}",
        Decimal(meant),
        "Darum",
    )
    assert f"max_spend: {meant}\n" in german.draft.text
    assert f'value="{meant.replace(".", ",")}"' in german.get(german.rule_url(2)).text


@pytest.mark.parametrize("typed", ["1,250", "1.250", "1,2,5", "1,250.50"])
def test_a_number_that_could_be_read_in_two_ways_is_refused(german, typed):
    fields = condition("args.amount", ">", typed)
    page = german.post("draft/rules/new", verdict="deny", tool="pay", **fields)
    assert page.status_code == 422
    assert f'value="{typed}"' in page.text
    assert not Draft.objects.exists()


def test_each_admin_reads_a_proposal_in_their_language_and_the_log_is_english(german, ada):
    url = german.propose(LOOSER)
    page = words(german.get("draft/review"))
    assert "Vor pay fragen, wenn amount größer als 500 ist: 2 Prüfende müssen freigeben" in page
    assert "das Quorum sinkt von 2 auf 1" in page
    assert "the quorum falls from 2 to 1" in words(ada.get(url))
    assert "the quorum falls from 2 to 1" in log.read("policy")[-1].body["why"][0]


def test_a_freeze_is_typed_in_the_admins_time_zone(german):
    start = datetime(datetime.now(UTC).year + 1, 7, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    typed = {"scope": "*", "start": f"{start:%Y-%m-%dT%H:%M}", "reason": "Inventur"}
    page = german.post("/controls/freeze", **typed)
    assert [freeze.start for freeze in control.current().freezes] == [start]
    assert "Geplante Sperrzeit" in page.text
    assert "09:00 CEST" in page.text


@pytest.mark.parametrize(
    "key",
    [
        *("quorum: x", "quorum: 0", "quorum: 21", "deputies: perhaps", "satisfied_by: me"),
        *("over: x", "over: -1", "over: inf", f"over: {10**19}", f"reason: {'x' * 2001}"),
        *("expires: soon", "escalate: 1h", "wen: true", "when: amount > 5"),
    ],
    ids=lambda key: key[:20],
)
def test_a_fault_is_told_in_each_readers_language(key):
    told = []
    for language in ("de", "en", "de"):
        with speaking(language), pytest.raises(Fault) as raised:
            parse(f"rules:\n- ask: pay\n  {key}", ORG)
        told.append(raised.value.cause)
    assert told[0] == told[2] != told[1]
