"""Quorums, claims, comments, handing over and deputies."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import runs
from approvals.accounts.users import add_user, change_user
from approvals.checkpoints.decisions import Decision, decide, snapshot
from approvals.inbox.queue import Queue
from approvals.models import Absence, Checkpoint
from approvals.teams import absences, marks, people, sharing
from approvals.visibility import inbox_for
from audit import log
from audit.access import operator
from audit.errors import Forbidden, Invalid, NotFound, Stale, TooLarge
from tests.support.driving import AGENT, Driven, publish, work
from tests.support.erasure import ANN, erase, tables_with
from tests.support.ledger import noted
from tests.support.teams import away, now, row, waited

ONE = "rules: [{ask: pay, reviewers: finance}]"
TWO = "rules: [{ask: pay, reviewers: finance, quorum: 2}]"


def at_once(act, actors):
    """What each call returned, or None where it was refused as stale."""
    together = threading.Barrier(len(actors))

    def attempt(actor):
        together.wait()
        try:
            return act(actor) or True
        except Stale:
            return None

    with ThreadPoolExecutor(len(actors)) as pool:
        return list(pool.map(attempt, actors))


def deciders(waiting):
    staffing = people.Staffing(snapshot(row(waiting).id), people.Roster())
    return [user.username for user in staffing.deciders()]


def test_a_double_vote_the_requester_and_a_race_make_one_execution(cast):
    publish(TWO)
    faye, fred = (add_user(operator, name, ["reviewer"], ["finance"]) for name in ("faye", "fred"))
    waiting = waited(by=fred.actor)
    approval = Decision("approve", waiting.pending.entry["digest"])
    waiting.approve(cast.fiona.actor)
    with pytest.raises(Stale, match="already"):
        waiting.approve(cast.fiona.actor)
    with pytest.raises(Forbidden, match="Nobody decides"):
        waiting.approve(fred.actor)
    assert (len(waiting.events("checkpoint.voted")), deciders(waiting)) == (1, ["faye", "frank"])
    racing = [faye.actor, cast.frank.actor]
    outcomes = at_once(lambda actor: decide(actor, waiting.checkpoint, approval), racing)
    work()
    assert (outcomes.count(None), waiting.status, len(noted("paid"))) == (1, "completed", 1)


def test_of_two_claims_one_holds_and_taking_over_is_logged(cast):
    waiting, actors = waited(), [cast.rita.actor, cast.rob.actor]
    outcomes = at_once(lambda actor: sharing.claim(actor, waiting.checkpoint), actors)
    winner, loser = actors[outcomes.index(True)], actors[outcomes.index(None)]
    assert marks.of([row(waiting)]) == {waiting.checkpoint: [f"Claimed by {winner.name}"]}
    with pytest.raises(Stale, match="no claim"):
        sharing.release(loser, waiting.checkpoint)
    sharing.claim(loser, waiting.checkpoint, instead_of=winner.id)
    taken = waiting.events("checkpoint.claimed")[-1].entry
    assert (taken["actor"], taken["taken_from"]) == (loser.id, winner.id)
    sharing.release(loser, waiting.checkpoint)
    assert marks.of([row(waiting)]) == {waiting.checkpoint: []}


def test_a_claim_lapses_when_policy_says(cast):
    publish("rules: [{ask: pay, claim: 5m}]")
    waiting = waited()
    sharing.claim(cast.rita.actor, waiting.checkpoint)
    assert timedelta(minutes=4) < row(waiting).claimed_until - timezone.now() < timedelta(minutes=5)
    Checkpoint.objects.update(claimed_until=timezone.now())
    sharing.claim(cast.rob.actor, waiting.checkpoint)
    assert "taken_from" not in waiting.events("checkpoint.claimed")[-1].entry


def test_a_claim_ends_with_its_holders_vote_and_stops_nobody(cast):
    publish(TWO)
    own, others = waited(), waited()
    for waiting in (own, others):
        sharing.claim(cast.fiona.actor, waiting.checkpoint)
    own.approve(cast.fiona.actor)
    others.approve(cast.frank.actor)
    assert (row(own).claimant, row(others).claimant) == ("", cast.fiona.pseudonym)
    with pytest.raises(Forbidden, match="not waiting for your vote"):
        sharing.claim(cast.fiona.actor, own.checkpoint)
    assert own.approve(cast.frank.actor).status == "completed"


def test_it_is_handed_only_to_a_colleague_who_may_decide_it(cast, told):
    publish(ONE)
    waiting, fiona = waited(), cast.fiona.actor
    absence = away(cast.frank)
    for unfit in (cast.rita, cast.frank, cast.fiona, cast.adam):
        with pytest.raises(Invalid, match="present and may decide"):
            sharing.hand_over(fiona, waiting.checkpoint, unfit.pseudonym)
    absences.end(cast.frank.actor, absence.id)
    for outsider, refusal in ((cast.rita, NotFound), (cast.carla, Forbidden)):
        with pytest.raises(refusal):
            sharing.hand_over(outsider.actor, waiting.checkpoint, cast.frank.pseudonym)
    sharing.hand_over(fiona, waiting.checkpoint, cast.frank.pseudonym, "Your supplier.")
    assert (row(waiting).claimant, told()) == (cast.frank.pseudonym, {"handed_over": ["frank"]})
    assert waiting.events("checkpoint.handed_over")[0].body == {"comment": "Your supplier."}


def test_a_requester_does_not_pick_their_reviewer(cast):
    with pytest.raises(Forbidden):
        sharing.hand_over(
            cast.adam.actor, waited(by=cast.adam.actor).checkpoint, cast.rob.pseudonym
        )


def test_comments_are_bounded(cast, monkeypatch):
    waiting = waited()
    for text, refusal in ((" \n", Invalid), ("x" * 2001, TooLarge)):
        with pytest.raises(refusal):
            sharing.comment(cast.rita.actor, waiting.checkpoint, text)
    monkeypatch.setattr(sharing, "MAX_EVENTS", 1)
    sharing.comment(cast.rita.actor, waiting.checkpoint, "x\r\n" * 1000)
    with pytest.raises(TooLarge, match="can still be decided"):
        sharing.comment(cast.rob.actor, waiting.checkpoint, "One more.")
    assert waiting.approve(cast.rob.actor).status == "completed"


def test_a_comment_is_erased_with_its_run_and_none_comes_after(cast):
    waiting = Driven(runs.start(AGENT, "payment", {"order": 7, "amount": 5}, subjects=[ANN]))
    work()
    checkpoint = waiting.pending.entry["checkpoint"]
    sharing.comment(cast.rita.actor, checkpoint, "Ann rang about this.")
    assert "step" not in waiting.events("checkpoint.commented")[0].entry
    assert waiting.approve().status == "completed"
    assert tables_with("Ann rang") == {"audit_body"}
    erase(ANN)
    with pytest.raises(Stale, match="no longer waiting"):
        sharing.comment(cast.rita.actor, checkpoint, "Ann rang again.")
    assert not tables_with("Ann rang")


def test_a_deputy_holds_the_groups_only_meanwhile_and_passes_none_on(cast):
    away(cast.frank, cast.rob, in_days=2)
    away(cast.fiona, cast.rita)
    away(cast.rita, cast.rob)
    assert (now(cast.rita).borrowed, now(cast.rob).groups) == ({"finance"}, set())
    assert {actor.name: actor for actor in people.Roster().everyone}["rita"] == now(cast.rita)
    Absence.objects.filter(user=cast.fiona).update(end=timezone.now())
    assert now(cast.rita).groups == set()


@pytest.mark.parametrize("loss", [{"groups": []}, {"active": False}, {"roles": ["admin"]}])
def test_a_deputy_loses_what_the_absent_person_loses(cast, loss):
    away(cast.fiona, cast.rita)
    change_user(operator, cast.fiona, **loss)
    assert now(cast.rita).groups == set()


def test_a_deputy_for_two_is_one_vote(cast):
    publish(TWO)
    for absent in (cast.fiona, cast.frank):
        away(absent, cast.rita)
    waiting = waited().approve(now(cast.rita))
    with pytest.raises(Stale, match="already"):
        waiting.approve(now(cast.rita))
    [vote] = waiting.events("checkpoint.voted")[0].body["votes"]
    stood_in_for, other = sorted(
        (cast.fiona, cast.frank), key=lambda user: [user.pseudonym] != vote["deputy_for"]
    )
    with pytest.raises(Stale, match="Your deputy has approved"):
        waiting.approve(stood_in_for.actor)
    assert waiting.approve(other.actor).status == "completed"


def test_a_deputy_has_no_vote_that_the_absent_person_lacks(cast):
    publish(TWO)
    fiona = cast.fiona.actor
    voted, requested = waited().approve(fiona), waited(by=fiona)
    raised = waited().approve(fiona, amount=60)
    raised.checkpoint = raised.pending.entry["checkpoint"]
    away(cast.fiona, cast.rita)
    for waiting in (voted, requested, raised):
        assert deciders(waiting) == ["frank"]
        with pytest.raises(Forbidden, match="no vote left"):
            waiting.approve(now(cast.rita))


def test_what_is_kept_from_a_deputy_hides_nothing_behind_it(cast):
    publish(
        """rules:
        - {ask: pay, reviewers: finance}
        - {ask: pay, when: args.amount > 100, reviewers: finance, deputies: false}"""
    )
    _, small = waited(order=7, amount=500), waited()
    away(cast.fiona, cast.rita)
    assert [each.id for each in Queue(now(cast.rita)).page()[0]] == [small.checkpoint]


def test_a_rule_keeps_deputies_out(cast):
    publish(
        """rules:
        - {ask: pay, reviewers: finance}
        - {ask: pay, when: args.amount > 100, reviewers: finance, deputies: false}"""
    )
    small, large = waited(), waited(order=7, amount=500)
    away(cast.fiona, cast.rita)
    rita = now(cast.rita)
    assert [each.id for each in inbox_for(rita)] == [small.checkpoint]
    assert (deciders(small), deciders(large)) == (["frank", "rita"], ["frank"])
    with pytest.raises(Forbidden, match="does not let a deputy"):
        large.approve(rita)
    assert small.approve(rita).status == "completed"


def test_an_absence_is_logged_and_an_admin_can_end_it(cast):
    absence = away(cast.fiona, cast.rita)
    with pytest.raises(NotFound):
        absences.end(cast.rob.actor, absence.id)
    absences.end(cast.adam.actor, absence.id)
    added, ended = log.read(f"user/{cast.fiona.pseudonym}")[-2:]
    assert (added.type, added.body["deputy"]) == ("absence.added", "rita")
    assert added.body["groups"] == ["finance"]
    assert (ended.type, ended.entry["actor"]) == ("absence.ended", cast.adam.pseudonym)
    assert now(cast.rita).groups == set()


def test_a_faulty_absence_is_refused(cast):
    today, day, fiona = timezone.now(), timedelta(days=1), cast.fiona
    away(fiona, in_days=5)
    for by, days, deputy, cause in (
        (cast.rita, 1, cast.rita, "role admin"),
        (fiona, 1, fiona, "another active reviewer"),
        (fiona, 1, cast.adam, "another active reviewer"),
        (fiona, -1, None, "in the past"),
        (fiona, 400, None, "366 days"),
        (fiona, 6, None, "overlaps"),
    ):
        with pytest.raises((Invalid, Forbidden), match=cause):
            absences.add(by.actor, fiona, today, today + days * day, deputy)
