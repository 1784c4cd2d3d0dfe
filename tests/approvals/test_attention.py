"""The figures on attention, from decisions on the real gate."""

import io
from collections import Counter
from datetime import UTC, datetime, timedelta
from statistics import NormalDist, median_low

import pytest
from django.core.management import call_command
from hypothesis import given
from hypothesis import strategies as st

from approvals.accounts.users import add_user
from approvals.attention import breaks, counting, rules
from approvals.attention.statistics import median, wilson
from approvals.checkpoints import decisions
from approvals.models import Checkpoint, Draft, Vote
from approvals.policy import versions
from approvals.policy.parse import parse
from audit import log, sealer
from audit.access import operator
from audit.models import Entry
from audit.reports.scope import Scope
from tests.audit.test_report_pages import text_of
from tests.support.driving import REVIEWER, publish, run, work
from tests.support.flows import payment, repayment

TODAY = datetime.now(UTC).date()
SMALL = "  - ask: pay\n    when: args.amount < 50\n"
LARGE = "  - ask: pay\n    when: args.amount > 500\n"


def decide(verdict="approve", by=REVIEWER, seconds=2, amount=10, **more):
    started = run(payment, order=1, amount=amount)
    context = {} if seconds is None else {"seen_ms": seconds * 1000}
    started.decide(verdict, by, reason="Because.", context=context, **more)
    return started


def figures(since=TODAY, flows=()):
    sealer.seal()
    return counting.for_report(Scope(since, TODAY + timedelta(1), flows))


def test_wilsons_interval_agrees_with_published_values():
    # Newcombe, Statistics in Medicine 17 (1998), 857-872, method 3.
    published = {(81, 263): (0.2553, 0.3662), (0, 20): (0, 0.1611), (1, 29): (0.0061, 0.1718)}
    for counts, ends in published.items():
        assert wilson(*counts) == pytest.approx(ends, abs=5e-5)


@given(st.integers(0, 500), st.integers(1, 500))
def test_at_each_end_of_the_interval_the_score_test_just_rejects(hits, misses):
    trials, z = hits + misses, NormalDist().inv_cdf(0.975)
    for end in wilson(hits, trials):
        assert (hits / trials - end) ** 2 == pytest.approx(
            z**2 * end * (1 - end) / trials, abs=1e-9
        )


@given(st.lists(st.integers(0, 20), min_size=1))
def test_the_median_of_counts_is_that_of_the_values(values):
    assert median(Counter(values)) == median_low(values)


def test_plans_are_set_against_actions_with_their_times(db):
    decide(seconds=3)
    decide(seconds=20, arguments={"amount": 5})
    decide("reject", seconds=200)
    decide(seconds=None)
    run(repayment, message="7 50").decide("send_back", reason="Less.", context={"seen_ms": 8000})
    found = figures()
    by_kind = {kind: [*found["kinds"][kind].values()] for kind in ("plan", "action")}
    assert by_kind == {"plan": [0, 0, 1, 1, 8], "action": [2, 1, 1, 4, 20]}
    assert found["seconds"] == [1, 1, 1, 0, 1]
    assert figures(flows=("repayment",))["all"]["decisions"] == 1


def test_a_sitting_is_counted_across_batches_and_ends_with_a_pause(cast, monkeypatch):
    monkeypatch.setattr("approvals.following.BATCH", 7)
    for verdict in ("reject", *["approve"] * 5):
        decide(verdict, cast.rita.actor)
    decide(by=cast.rob.actor)
    drift = [(each["decisions"], each["rejected"]) for each in figures()["stretches"]]
    assert drift[:3] == [(6, 1), (1, 0), (0, 0)]
    Vote.objects.update(time=datetime.now(UTC) - breaks.BREAK)
    decide(by=cast.rita.actor)
    figures()
    assert (Vote.objects.latest("time").place, Vote.objects.count()) == (1, 8)


def test_the_backlog_carries_over_from_before_the_period(db):
    old, expiring, _ = (run(payment, order=1, amount=10).pending for _ in range(3))
    decisions.expire(expiring.entry["checkpoint"])
    long_ago = datetime.now(UTC) - timedelta(30)
    Checkpoint.objects.filter(id__in=[e.entry["checkpoint"] for e in (old, expiring)]).update(
        opened=long_ago
    )
    found = figures(TODAY - timedelta(2))
    assert (found["waiting"], found["expired"]) == ([2, 2, 2], [0, 0, 1])
    assert figures(flows=("payment",))["waiting"] == [2]
    assert figures(flows=("repayment",))["waiting"] == [0]


def test_a_rule_is_followed_as_it_moves_and_becomes_a_draft(cast, monkeypatch):
    monkeypatch.setattr(counting, "ENOUGH", 4)
    for text in (SMALL + LARGE, LARGE + SMALL + "    reason: Reworded.\n"):
        publish(f"rules:\n{text}")
        for _ in range(2):
            decide(amount=10)
            decide(amount=900, seconds=60)
    [named] = figures()["rules"]
    assert (named["decisions"], named["fast"]) == (4, 4)
    page = cast.client("carla").get("/attention").text
    assert ("less than 50" in page or "below 50" in page, "Draft a policy" in page) == (True, False)

    adam, in_force = cast.client("adam"), versions.in_force("organisation")
    assert named["rule"] in adam.get("/attention").text
    for _ in range(2):  # A second click changes nothing more.
        opened = adam.post("/attention/draft", {"rule": named["rule"]}, follow=True)
    assert "Replay over history" in opened.text
    drafted = parse(Draft.objects.get().text, "organisation").rules
    said = [(rule.verdict, rule.when) for rule in drafted]
    assert said == [("ask", "args.amount > 500"), ("allow", "args.amount < 50")]
    assert versions.in_force("organisation") == in_force

    publish(f"rules:\n{LARGE}")
    assert "changed or removed since" in adam.get("/attention").text
    for key in (named["rule"], "", "managed#1", "default#nothing"):
        assert adam.post("/attention/draft", {"rule": key}).status_code == 409


def test_the_default_is_named_too_until_somebody_hesitates(cast, monkeypatch):
    monkeypatch.setattr(counting, "ENOUGH", 3)
    for _ in range(2):
        decide(seconds=None)
    assert figures()["rules"] == []
    decide()
    [named] = figures()["rules"]
    assert "allow: pay" in rules.draft_without(cast.adam.actor, named["rule"]).text
    decide(seconds=11)
    assert figures()["rules"] == []


def test_a_long_run_of_fast_approvals_prompts_a_break(cast, monkeypatch):
    monkeypatch.setattr(breaks, "LONG_RUN", 3)
    rita = cast.rita.actor
    for _ in range(3):
        assert breaks.due(rita) == ""
        decide(by=rita)
    waiting = run(payment, order=1, amount=10).pending.entry["checkpoint"]
    assert "take a break" in cast.client("rita").get(f"/checkpoints/{waiting}").text
    assert breaks.due(cast.rob.actor) == ""
    for name in ("QUICK", "BREAK"):
        with monkeypatch.context() as patch:
            patch.setattr(breaks, name, timedelta(microseconds=1))
            assert breaks.due(rita) == ""
    decide("reject", rita)
    assert breaks.due(rita) == ""


def test_no_team_singles_out_a_person(db):
    def hire(name, *groups):
        return add_user(operator, name, ["reviewer"], groups).actor

    sales = [hire(f"s{n}", "sales") for n in range(3)]
    legal = [hire(f"l{n}", "legal") for n in range(3)]
    for person in sales:
        decide(by=person)
    assert [row[:2] for row in figures()["teams"]] == [["sales", 3]]
    decide(by=legal[0])  # The total less sales would be this one person.
    assert figures()["teams"] == []
    for person in legal[1:]:
        decide(by=person)
    assert [row[:2] for row in figures()["teams"]] == [["legal", 3], ["sales", 3]]


def test_a_team_inside_another_does_not_give_away_the_difference(db):
    for n in range(4):
        groups = ["all", "most"] if n else ["all"]
        decide(by=add_user(operator, f"p{n}", ["reviewer"], groups).actor)
    assert [row[:2] for row in figures()["teams"]] == [["all", 4]]


def test_figures_per_person_need_an_admin_and_a_reason_and_are_logged(cast):
    decide(by=cast.rita.actor)
    carla, adam = cast.client("carla"), cast.client("adam")
    on = {"turn": "on", "reason": "Agreed with the works council."}
    assert carla.post("/attention/people", on).status_code == 403
    assert adam.post("/attention/people", on | {"reason": " "}).status_code == 422
    assert ">rita<" not in carla.get("/attention").text
    assert not Entry.objects.filter(type="log.read").exists()

    adam.post("/attention/people", on)
    assert adam.post("/attention/people", on).status_code == 409
    assert ">rita<" in carla.get("/attention").text
    assert log.read(f"readings/{cast.carla.pseudonym}")[-1].body["what"] == "figures per person"
    assert ">rita<" not in carla.get("/report").text
    adam.post("/attention/people", {"turn": "off", "reason": "It ran out."})
    assert ">rita<" not in carla.get("/attention").text
    logged = [(each.type, each.entry["actor"]) for each in log.read("attention")]
    assert logged == [(f"attention.per_person_{s}", cast.adam.pseudonym) for s in ("on", "off")]


def test_the_page_and_both_forms_of_the_report_show_the_same_figures(cast, tmp_path):
    carla = cast.client("carla")
    assert "Nobody decided anything" in carla.get("/attention").text
    assert carla.get("/attention?since=2027-13-01").status_code == 422
    decide()
    decide("reject")
    work()
    call_command("audit", "report", "--out", tmp_path / "r.pdf", stdout=io.StringIO())
    for shown in (carla.get("/report").text, text_of(tmp_path / "r.pdf")):
        section = shown.rpartition("14(4)(b) Awareness")[2].partition("14(4)(c)")[0]
        assert "Actions rejected (1 of 2)" in section
    assert "Actions rejected (1 of 2)" in carla.get("/attention").text
