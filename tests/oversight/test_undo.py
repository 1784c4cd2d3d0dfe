"""Undoing a run's effects, on the real engine and through the pages."""

import re
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from math import inf

import pytest
from playwright.sync_api import expect

from approvals import catalog, runs, steering
from approvals.models import Run
from audit import log
from audit.access import operator
from audit.errors import Forbidden, Stale
from audit.models import Body, Subject
from oversight import Effect, NotDone, flow, guard, playing, redact, tool
from oversight.engine.replay import Surroundings
from oversight.shop import seed
from oversight.shop.flows import support
from oversight.shop.models import Customer
from oversight.undo import survey as surveying
from oversight.undo.flow import UNDO, install
from oversight.undo.requests import request_undo
from tests.approvals.test_inbox import text
from tests.support.driving import AGENT, Driven, publish, run, start, work
from tests.support.flows import pay, send_mail
from tests.support.ledger import note, noted, set_switch, switch
from tests.support.servers import wait_for
from tests.support.threads import apart
from tests.test_docs import save_named


def release(room: str, result: int) -> None:
    if switch("refuse") == room:
        raise NotDone("The desk is closed.")
    note("released", room, result)
    if switch("drop") == room:
        raise ConnectionError("The line dropped.")


@tool(effect=Effect.REVERSIBLE, undo=release, editable=["room"])
def book(room: str, price: Decimal = Decimal(9)) -> int:
    if room == "taken":
        raise NotDone("That room is taken.")
    note("booked", room)
    if room == "lost":
        raise ConnectionError("The line dropped.")
    wait_for(lambda: switch("desk") != "slow")
    return len(noted("booked"))


@flow(tools=[book, send_mail, pay])
def trip(rooms: list[str], extras: bool = False) -> None:
    for room in rooms:
        with suppress(NotDone):
            book(room)
    if extras:
        send_mail("Booked.")
        pay(1, 5)


@pytest.fixture(autouse=True)
def with_these_tools(own_catalog):
    install()


def look(original):
    return surveying.survey(Run.objects.get(id=original.id))


def ask(original, by=operator):
    return Driven(request_undo(by, original.id, look(original).digest, "A mistake."))


def undo(original, by=operator):
    asked = ask(original, by)
    work()
    return asked


def released():
    return [room for _, room, _ in noted("released")]


def causes(original):
    return [left.cause for left in look(original).left]


def form_of(reply, reason="A mistake."):
    return {"digest": re.search(r'name="digest" value="(\w+)"', reply.text)[1], "reason": reason}


def test_the_page_says_what_is_undone_and_that_is_what_runs(cast):
    input = {"rooms": ["a", "taken", "b"], "extras": True}
    original = Driven(runs.start(AGENT, "trip", input, subjects=["Ada"]))
    work()
    client, url = cast.client("rita"), f"/runs/{original.approve().id}/undo"
    shown = client.get(url)
    assert re.search(
        "1 release undoes book of step 3 Room b Result 2 2 release undoes book of step 1 Room a "
        "Result 1 Cannot be undone here pay .* It is irreversible. send_mail .* declares no undo",
        text(shown),
    )
    undoing = Driven(client.post(url, form_of(shown)).url.removeprefix("/runs/"))
    work()
    assert (undoing.result, noted("released")) == (
        "Undid 2 calls.",
        [("released", "b", 2), ("released", "a", 1)],
    )
    [request] = original.events("undo.requested")
    assert (request.entry["actor"], request.body["reason"]) == (cast.rita.pseudonym, "A mistake.")
    assert Subject.objects.values("key").distinct().count() == 1
    assert Subject.objects.filter(stream=f"run/{undoing.id}").exists()
    for here, there in ((original, undoing), (undoing, original)):
        assert f'href="/runs/{there.id}"' in client.get(f"/runs/{here.id}").text
    assert undoing.id not in cast.client("rob").get(f"/runs/{original.id}").text
    assert text(client.get(url)).count("It has been undone already.") == 2
    assert client.post(url, form_of(shown)).status_code == 409
    assert "itself an undo" in look(undoing).obstacle


def test_who_may_ask_and_what_a_refusal_keeps(cast):
    original, client = run(trip, rooms=["a"]), cast.client("adam")
    url = f"/runs/{original.id}/undo"
    form = form_of(client.get(url), "My own words.")
    assert [cast.client(who).post(url, form).status_code for who in ("carla", "rita")] == [403, 404]
    assert client.post(url, form | {"reason": " "}).status_code == 422
    for change, status in (({"digest": "0"}, 409), ({"reason": "My own words." * 999}, 422)):
        refused = client.post(url, form | change)
        assert (refused.status_code, "My own words." in refused.text) == (status, True)
    assert Run.objects.count() == 1


def test_a_live_run_must_be_stopped_and_an_unknown_outcome_is_left(cast):
    original = run(trip, rooms=["a", "lost"])
    assert "Stop it first" in text(cast.client("adam").get(f"/runs/{original.id}/undo"))
    with pytest.raises(Stale, match="Stop it first"):
        ask(original)
    runs.stop(operator, original.id)
    assert "outcome is unknown" in causes(original)[0]
    assert (undo(original).status, released()) == ("completed", ["a"])


def test_a_reviewers_edit_and_word_on_what_happened_count(db):
    publish("rules: [{ask: book, when: args.room == 'a'}]")
    original = run(trip, rooms=["a", "lost"]).approve(room="b")
    original.decide("happened", result=77)
    work()
    undo(original)
    assert noted("released") == [("released", "lost", 77), ("released", "b", 1)]


@pytest.mark.parametrize("guarded", [False, True])
def test_a_late_result_counts_as_having_happened(db, monkeypatch, guarded):
    if guarded:
        guard(after=book)(unseen)
    monkeypatch.setattr(book, "timeout", 0.05)
    set_switch("desk", "slow")
    original = start(trip, rooms=["a"])
    playing.work(Surroundings(), inf)  # Like a worker, it leaves the stuck thread behind.
    runs.stop(operator, original.id)
    assert look(original).calls == []
    set_switch("desk", "")
    wait_for(lambda: original.events("step.late"))
    if guarded:
        assert "needs its result" in causes(original)[0]
    else:
        assert (undo(original).status, released()) == ("completed", ["a"])


def unseen(call):
    return redact(0)


def test_a_call_in_flight_at_the_stop_is_undone_once_it_returns(db):
    set_switch("desk", "slow")
    original, worker = start(trip, rooms=["a"]), threading.Thread(target=apart(work))
    worker.start()
    wait_for(lambda: noted("booked"))
    runs.stop(operator, original.id)
    seen = look(original).digest
    set_switch("desk", "")
    worker.join()
    with pytest.raises(Stale, match="has changed"):
        request_undo(operator, original.id, seen, "A mistake.")
    assert (undo(original).status, released()) == ("completed", ["a"])


def test_what_cannot_be_rebuilt_is_left(db, monkeypatch):
    original = run(trip, rooms=["a", "b"])
    Body.objects.filter(stream=f"run/{original.id}", seq=2).delete()
    assert (len(look(original).calls), causes(original)) == (1, ["Its content has been erased."])
    guard(after=book)(unseen)
    assert "redacted" in causes(run(trip, rooms=["c"]))[0]
    monkeypatch.setitem(book.undo.signature.codecs, "room", pay.signature.codecs["order"])
    assert "does not fit its undo" in causes(original)[0]
    del catalog.tools["book"]
    assert causes(original)[0] == "Its tool is no longer loaded."


def test_it_stops_at_a_failure_and_a_second_undo_covers_the_rest(db):
    original = run(trip, rooms=["a", "b", "c"])
    set_switch("refuse", "b")
    assert (undo(original).status, released()) == ("failed", ["c"])
    set_switch("refuse", "")
    assert (undo(original).status, released()) == ("completed", ["c", "b", "a"])


def test_an_undo_whose_outcome_is_unknown_is_never_repeated(db):
    original = run(trip, rooms=["a", "b"])
    set_switch("drop", "b")
    doubtful = undo(original)
    with pytest.raises(Stale, match="under way"):
        ask(original)
    runs.stop(operator, doubtful.id)
    undo(original)
    assert released() == ["b", "a"]
    Body.objects.filter(stream=f"run/{doubtful.id}").delete()
    assert look(original).calls == []
    request = original.events("undo.requested")[0].entry
    Body.objects.filter(stream=request["stream"], seq=request["seq"]).delete()
    assert "erased" in look(original).obstacle


def test_a_long_run_is_undone_in_parts(db, monkeypatch):
    monkeypatch.setattr(surveying, "MAX_CALLS", 2)
    original = run(trip, rooms=["a", "b", "c"])
    assert look(original).later == 1
    assert [undo(original).result for _ in range(2)] == ["Undid 2 calls.", "Undid 1 call."]
    assert released() == ["c", "b", "a"]


def test_people_who_ask_at_once_start_one_undo(cast):
    original, people = run(trip, rooms=["a"]), [cast.adam.actor, cast.ada.actor] * 3
    digest, together = look(original).digest, threading.Barrier(len(people))

    def confirm(person):
        together.wait()
        with suppress(Stale):
            return request_undo(person, original.id, digest, "A mistake.")

    with ThreadPoolExecutor(len(people)) as pool:
        started = [*filter(None, pool.map(apart(confirm), people))]
    work()
    assert (len(started), released()) == (1, ["a"])


def test_no_undo_starts_without_its_record(db, monkeypatch):
    original = run(trip, rooms=["a"])
    monkeypatch.setattr(log, "record", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ask(original)
    assert Run.objects.count() == 1


def test_policy_applies_and_whoever_asked_cannot_approve(cast):
    publish("rules: [{ask: release}]")
    undoing = undo(run(trip, cast.rita.actor, rooms=["a"]), cast.rita.actor)
    with pytest.raises(Forbidden):
        undoing.approve(cast.rita.actor)
    assert (undoing.approve(cast.rob.actor).status, released()) == ("completed", ["a"])


def test_freezes_and_a_halt_of_everything_apply_but_not_one_of_the_flow(db):
    original = run(trip, rooms=["a"])
    frozen = steering.freeze(operator, "trip", "Stocktaking.")
    with pytest.raises(Stale, match="frozen: Stocktaking"):
        ask(original)
    steering.lift_freeze(operator, frozen, "Done.")
    frozen = steering.freeze(operator, "*", "Year's end.")
    assert undo(original).status == "denied"
    steering.lift_freeze(operator, frozen, "Done.")
    for scope in ("trip", "*"):
        steering.halt(operator, scope, "Runaway.")
    assert (undo(original).status, released()) == ("queued", [])
    steering.lift_halt(operator, "*", "Only trips.")
    work()
    assert released() == ["a"]


def test_the_flow_is_out_of_a_callers_reach_and_takes_no_users_name(cast):
    asked = {"flow": UNDO, "input": {"reason": "Mine."}}
    assert cast.api("bot").post("/api/v1/runs", asked, "application/json").status_code == 422
    assert not UNDO.isidentifier()

    @flow(flows=[catalog.flows[UNDO]])
    def undo(calls: list[dict]):
        catalog.flows[UNDO]("Mine.")

    calls = [{"tool": "release", "arguments": {"room": "a", "result": 1}}]
    assert (run(undo, calls=calls).status, released()) == ("failed", [])


@pytest.mark.parametrize("before", [True, False])
def test_the_shop_restores_what_a_customer_had(db, before):
    seed.add_customers()
    Customer.objects.update(marketing=before)
    original = run(support, customer_id="C-1", message="Turn off marketing mails")
    assert undo(original).status == "completed"
    assert Customer.objects.get(id="C-1").marketing is before


def test_the_example_in_the_manual(db, tmp_path):
    save_named("docs/undo.md", tmp_path)
    rooms = runpy.run_path(tmp_path / "rooms.py")
    install()

    @flow(tools=[rooms["book_room"]])
    def stay() -> None:
        rooms["book_room"]("Attic")

    assert undo(run(stay)).result == "Undid 1 call."


def test_an_admin_undoes_a_run_in_the_browser(cast, site, page):
    original = run(trip, rooms=["a"])
    cast.sign_in(page, "adam")
    page.goto(f"{site}/runs/{original.id}")
    page.get_by_role("link", name="Undo").click()
    page.get_by_label("Reason").fill("The wrong week.")
    page.get_by_role("button", name="Undo 1 call").click()
    expect(page.get_by_text("This run undoes calls of")).to_be_visible()
    work()
    assert released() == ["a"]
