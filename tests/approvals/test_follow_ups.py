"""Notices, reminders, escalation, and quorums that nobody can fill."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from approvals.accounts.users import add_user, change_user
from approvals.checkpoints import decisions
from approvals.models import Absence, Checkpoint, Run, User
from approvals.teams import absences, marks, overview, sharing
from approvals.teams.follow_ups import FollowUps
from approvals.visibility import inbox_for
from audit.access import operator
from audit.errors import Forbidden, Stale
from oversight.site.scheduler import DUTIES
from tests.support.driving import publish, work
from tests.support.ledger import noted
from tests.support.outages import log_refusing
from tests.support.teams import away, now, row, waited

TWO = "rules: [{ask: pay, reviewers: finance, quorum: 2}]"
DOCUMENTED = re.search(
    r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/teams.md").read_text(), re.S
)[1].replace("pay_refund", "pay")


@pytest.fixture
def follow_up():
    return FollowUps().follow_up


def hours_pass(hours):
    earlier = {name: F(name) - timedelta(hours=hours) for name in ("told", "follow_up")}
    Checkpoint.objects.update(**earlier)


def test_two_schedulers_tell_each_reviewer_once(cast, told):
    publish("rules: [{ask: pay, reviewers: finance}]")
    for _ in range(3):
        waited(by=cast.frank.actor)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda duty: duty.follow_up(), [FollowUps(), FollowUps()]))
    assert told() == {"opened": ["fiona"] * 3}


def test_a_round_reads_nothing_of_what_is_not_due(cast, told, follow_up):
    waited()
    follow_up()
    told()
    with CaptureQueriesContext(connection) as idle:
        follow_up()
    [due] = [query["sql"] for query in idle if "approvals_checkpoint" in query["sql"]]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":  # A table this small is cheaper to read whole.
            cursor.execute(f"SET enable_seqscan = off; EXPLAIN {due}; RESET enable_seqscan")
            cursor.nextset()
        else:
            cursor.execute(f"EXPLAIN QUERY PLAN {due}")
        assert "checkpoint_follow_up" in str(cursor.fetchall())
    assert told() == {}


def test_what_is_decided_in_a_moment_is_never_looked_at(cast, told, follow_up):
    waiting = waited(hours=-1)  # Still in its first moment, however slow this machine is.
    Checkpoint.objects.update(follow_up=F("opened") - timedelta(hours=1))
    follow_up()
    waiting.approve()
    assert (row(waiting).follow_up, row(waiting).told, told()) == (None, None, {})


def test_reminders_repeat_and_go_to_whoever_has_claimed_it(cast, told, follow_up):
    publish("rules: [{ask: pay, reviewers: finance, remind: 2h}]")
    waiting = waited()
    follow_up()
    hours_pass(1)
    follow_up()
    assert told() == {"opened": ["fiona", "frank"]}
    hours_pass(9)
    follow_up()
    follow_up()
    assert told() == {"reminder": ["fiona", "frank"]}
    sharing.claim(cast.frank.actor, waiting.checkpoint)
    hours_pass(2)
    follow_up()
    assert told() == {"reminder": ["frank"]}


def test_the_documented_rule_escalates_with_the_same_quorum(cast, told, follow_up):
    publish(DOCUMENTED)
    mia, max = (add_user(operator, name, ["reviewer"], ["managers"]) for name in ("mia", "max"))
    User.objects.update(email="someone@example.com")
    early, late = (waited(hours, order=7, amount=600) for hours in (3, 5))
    follow_up()
    assert told() == {"opened": ["fiona"] * 2 + ["frank"] * 2, "escalated": ["max", "mia"]}
    assert row(early).follow_up == row(early).opened + timedelta(hours=4)
    assert [each.id for each in inbox_for(mia.actor)] == [late.checkpoint]
    assert marks.of([row(late)]) == {late.checkpoint: ["Escalated"]}
    with pytest.raises(Forbidden, match="finance"):
        early.approve(mia.actor)
    assert late.approve(mia.actor).status == "waiting"
    assert (late.approve(max.actor).status, len(noted("paid"))) == ("completed", 1)


def test_a_group_that_may_decide_nothing_is_shown_nothing(cast, follow_up):
    publish(
        """rules:
        - {ask: pay, reviewers: finance, escalate: 1h, escalate_to: managers}
        - {ask: pay, reviewers: finance}"""
    )
    waiting = waited(hours=2)
    follow_up()
    assert (row(waiting).groups, waiting.events("checkpoint.escalated")) == (",finance,", [])


def test_an_expiry_is_told_once_and_approves_nothing(cast, told, follow_up):
    publish(TWO)
    waiting = waited(by=cast.rita.actor).approve(cast.fiona.actor)
    follow_up()
    told()
    decisions.expire(waiting.checkpoint)
    work()
    follow_up()
    follow_up()
    assert told() == {"expired": ["fiona", "frank", "rita"]}
    assert (waiting.events()[-1].type, noted()) == ("run.expired", [])


def test_a_quorum_that_nobody_can_fill_is_flagged_until_it_can(cast, told, follow_up):
    publish(TWO)
    waiting, admin = waited(), cast.client("adam")
    follow_up()
    told()
    absence = away(cast.frank)
    follow_up()
    follow_up()
    assert told() == {"unfillable": ["ada", "adam"]}
    assert marks.of([row(waiting)]) == {waiting.checkpoint: ["Too few reviewers"]}
    assert "too few reviewers" in admin.get("/runs").text
    assert f"/checkpoints/{waiting.checkpoint}" in admin.get("/teams").text
    absences.end(cast.adam.actor, absence.id)
    away(cast.frank, cast.rita)
    follow_up()
    assert told() == {"reminder": ["fiona", "rita"]}
    assert "too few reviewers" not in admin.get("/runs").text
    flags = [event.type for event in waiting.events()[-2:]]
    assert flags == ["checkpoint.unfillable", "checkpoint.fillable"]


def test_requesters_and_barred_people_do_not_count_and_votes_given_do(cast, follow_up):
    publish(TWO)
    fiona = cast.fiona.actor
    requested, voted, raised = waited(by=fiona), waited(), waited().approve(fiona, amount=60)
    voted.approve(fiona)
    raised.checkpoint = raised.pending.entry["checkpoint"]
    Checkpoint.objects.update(opened=F("opened") - timedelta(minutes=1))
    follow_up()
    assert [row(each).unfillable for each in (requested, voted, raised)] == [True, False, True]
    change_user(operator, cast.fiona, active=False)
    follow_up()
    assert not row(voted).unfillable
    change_user(operator, cast.frank, groups=[])
    FollowUps().follow_up()  # After a restart.
    assert row(voted).unfillable


def test_a_group_counts_beside_a_larger_quorum_of_anyone(cast, follow_up):
    publish("rules: [{ask: pay, reviewers: finance}, {ask: pay, quorum: 2}]")
    waiting = waited()
    follow_up()
    assert not row(waiting).unfillable
    for each in (cast.fiona, cast.frank):
        change_user(operator, each, groups=[])
    follow_up()
    assert row(waiting).unfillable


def test_a_drill_is_followed_up_like_any_other_but_alarms_no_admin(cast, told, follow_up):
    publish(TWO)
    real, drill = (waited(by=cast.frank.actor) for _ in range(2))
    Run.objects.filter(id=drill.id).update(drill=True)
    follow_up()
    assert told() == {"opened": ["fiona"] * 2, "unfillable": ["ada", "adam"]}
    assert [*marks.of([row(real), row(drill)]).values()] == [["Too few reviewers"]] * 2
    assert (list(overview.stuck()), dict(overview.teams())["finance"].waiting) == ([row(real)], 1)


def test_a_failed_follow_up_is_tried_again_and_holds_up_no_other(cast, told, follow_up):
    publish("rules: [{ask: pay, when: args.order == 1, reviewers: finance, quorum: 3}]")
    failing, other = waited(order=1, amount=5), waited()
    with log_refusing("checkpoint.unfillable"):
        follow_up()
    assert (row(failing).told, row(other).told is None) == (None, False)
    told()
    hours_pass(1)
    follow_up()
    assert told() == {"opened": ["fiona", "frank"], "unfillable": ["ada", "adam"]}


PEOPLE = ("rita", "rob", "fiona", "frank")
someone = st.sampled_from(PEOPLE)


@settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    quorum=st.integers(1, 2),
    deputies=st.booleans(),
    requester=st.sampled_from(("bot", *PEOPLE)),
    absent=st.dictionaries(someone, someone, max_size=2),
)
def test_it_is_flagged_exactly_if_everyone_present_cannot_approve_it(
    cast, quorum, deputies, requester, absent
):
    Absence.objects.all().delete()
    rule = f"{{ask: pay, reviewers: finance, quorum: {quorum}, deputies: {deputies}}}"
    publish(f"rules: [{rule}]  # {Checkpoint.objects.count()}")
    for name, deputy in absent.items():
        away(getattr(cast, name), getattr(cast, deputy) if deputy != name else None)
    waiting = waited(by=getattr(cast, requester).actor)
    FollowUps().follow_up()
    flagged = row(waiting).unfillable
    approval = decisions.Decision("approve", waiting.pending.entry["digest"])
    for name in sorted({*PEOPLE} - {*absent}):
        with suppress(Forbidden, Stale):
            decisions.decide(now(getattr(cast, name)), waiting.checkpoint, approval)
    assert row(waiting).status == ("pending" if flagged else "approved")
    decisions.expire(waiting.checkpoint)
    work()


def test_the_scheduler_has_this_duty():
    assert FollowUps.follow_up in [getattr(duty, "__func__", None) for duty, _ in DUTIES]
