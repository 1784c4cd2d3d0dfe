"""Halts and freezes on pages and on the command line, and the calls still in flight."""

import re
import threading
from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client

from approvals import control, runs, steering
from approvals.control import EVERYTHING
from audit import database, log
from audit.access import operator
from oversight import decide, flow
from oversight.steering import flight, urls
from tests.support.driving import AGENT, publish, run, start, work
from tests.support.flows import mailing, payment
from tests.support.ledger import noted, set_switch
from tests.support.servers import wait_for

HTMX = {"HX-Request": "true"}
ADMIN, READERS = {"adam"}, {"adam", "carla"}
ROUTES = {
    "flows": ("/flows", READERS, set()),
    "flow": ("/flows/mailing", READERS, ADMIN),
    "controls": ("/controls", READERS, set()),
    "banners": ("/controls/banners", {*READERS, "rita"}, set()),
    "halt": ("/controls/halt", set(), ADMIN),
    "lift-halt": ("/controls/halts/*/lift", ADMIN, ADMIN),
    "freeze": ("/controls/freeze", ADMIN, ADMIN),
    "lift-freeze": ("/controls/freezes/1/lift", ADMIN, ADMIN),
}


def words(reply):
    return " ".join(re.sub(r"<[^>]*>", "", reply.text).split())


def ahead(**distance):
    return datetime.now(UTC) + timedelta(**distance)


def test_admins_act_compliance_reads_and_reviewers_get_only_banners(cast):
    assert ROUTES.keys() == {route.name for route in urls.urlpatterns}
    clients = {name: cast.client(name) for name in ("adam", "carla", "rita")}
    for address, readers, actors in ROUTES.values():
        assert Client().get(address).url.startswith("/sign-in")
        for name, client in clients.items():
            assert (client.get(address).status_code == 200) == (name in readers), address
            assert (client.post(address).status_code == 422) == (name in actors), address
    assert ['id="halt"' in c.get("/runs").text for c in clients.values()] == [True, False, False]
    assert log.read("control") == []


def test_everyone_is_told_of_what_is_in_force_or_about_to_be(cast):
    steering.halt(cast.adam.actor, "payment", "<b>Odd</b> sums")
    steering.freeze(operator, EVERYTHING, "Year end")
    steering.freeze(operator, "mailing", "Soon", ahead(minutes=30))
    steering.freeze(operator, "mailing", "Next week", ahead(days=7))
    shown = words(cast.client("rita").get("/nowhere"))
    assert re.search(r"payment is halted since [^.]+ UTC\. adam: “&lt;b&gt;Odd", shown)
    assert re.search(r"Writes are frozen since [^.]+\. The operator: “Year end”", shown)
    assert re.search(r"Writes of mailing will be frozen from [^.]+\. The operator: “Soon”", shown)
    assert "Next week" not in shown
    assert "Next week" in cast.client("carla").get("/controls").text
    assert "Year end" not in Client().get("/sign-in").text


def test_banners_are_sent_again_only_when_they_change_even_by_the_clock(cast):
    client = cast.client("rita")
    steering.freeze(operator, EVERYTHING, "Briefly", end=ahead(hours=1))
    seen = {"X-Shown": re.search(r'"X-Shown": "(.*?)"', client.get("/runs").text)[1]}
    assert client.get("/controls/banners", headers=seen).status_code == 204
    remembered = control.current().freezes
    remembered[0] = remembered[0]._replace(end=ahead(seconds=-1))
    reply = client.get("/controls/banners", headers=seen)
    assert (reply.status_code, words(reply)) == (200, "")


def test_banners_cost_one_query_and_halting_never_parses_policy(cast, monkeypatch):
    with control.changing() as state:
        state["layers"] = {"organisation": "rules: [this cannot be parsed"}
    client, reviewer, statements, rows = cast.client("adam"), cast.client("rita"), [], database.rows
    monkeypatch.setattr(database, "rows", lambda *a: statements.append(a[0]) or rows(*a))
    assert reviewer.get("/password").status_code == 200
    assert len(statements) == 1
    assert 'id="halt"' in client.get("/password").text
    halted = client.post("/controls/halt", {"halt-scope": "*", "halt-reason": "Now"}, headers=HTMX)
    assert "Done: everything is halted." in words(halted)
    assert "Everything is halted" in words(client.get("/controls"))


@pytest.mark.parametrize(
    ("scope", "reason", "cause"),
    [("*", " ", "Give a reason"), ("*", "x" * 2001, "2,000"), ("", "Why", "no flow")],
)
def test_a_refused_halt_says_so(cast, scope, reason, cause):
    given = {"halt-scope": scope, "halt-reason": reason}
    shown = words(cast.client("adam").post("/controls/halt", given, headers=HTMX))
    assert "Nothing was halted" in shown and cause in shown
    assert not control.current().halts


def test_only_the_halt_that_was_shown_is_lifted(cast):
    client, address = cast.client("adam"), "/controls/halts/mailing/lift"

    def seen(reply):
        return {"reason": "All clear", "seen": re.search(r'"seen" value="(.*?)"', reply.text)[1]}

    steering.halt(operator, "mailing", "First")
    held, opened = run(mailing, text="…"), client.get(address)
    assert f"held-{held.id}" in client.get("/controls").text
    steering.halt(cast.ada.actor, "mailing", "Worse than it looked")
    refused = client.post(address, seen(opened))
    assert all(part in refused.text for part in ("set anew", "Worse than", "All clear"))
    assert client.post(address, seen(refused)).url == "/controls"
    assert "lifted already" in client.post(address, seen(refused)).text
    work()
    assert held.status == "completed"
    assert re.search(r"Halt lifted mailing .*? adam: “All clear”", words(client.get("/controls")))


def test_a_freeze_is_scheduled_and_lifted(cast):
    client, start = cast.client("adam"), ahead(days=1).replace(second=0, microsecond=0)
    given = {"scope": "mailing", "reason": "Stocktaking", "start": f"{start:%Y-%m-%dT%H:%M}"}
    for wrong, cause in [
        ({"start": f"{ahead(hours=-2):%Y-%m-%dT%H:%M}"}, "That time has passed"),
        ({"end": "9999-12-31T23:59-10:00"}, "five years"),
        ({"end": given["start"]}, "must end after it starts"),
        ({"end": "soon"}, "valid date"),
        ({"scope": "mialing"}, "no flow"),
    ]:
        refused = client.post("/controls/freeze", given | wrong)
        assert refused.status_code == 422
        assert all(part in refused.text for part in (cause, "Stocktaking", "From (UTC)"))
    client.post("/controls/freeze", given)
    [freeze] = control.current().freezes
    assert (freeze.scope, freeze.start, freeze.by) == ("mailing", start, cast.adam.pseudonym)
    lifting = {"reason": "Called off", "seen": start.isoformat()}
    client.post(f"/controls/freezes/{freeze.id}/lift", lifting)
    assert control.current().freezes == []


def test_a_call_is_in_flight_until_its_outcome_is_logged_even_after_a_stop(cast, monkeypatch):
    answering, asked = threading.Event(), threading.Event()

    @flow
    def pondering():
        decide(bool, "Well?", data="…", stand_in=lambda data: asked.set() or answering.wait(60))

    def listed():
        return [(call.run_id, call.tool, call.stopped) for call in flight.in_flight().calls]

    publish("rules: [{allow: pay}]")
    runs.stop(AGENT, start(mailing, text="Never sent").id)
    set_switch("bank", "hangs")
    workers = [threading.Thread(target=work) for _ in range(2)]
    try:
        paying = start(payment, order=1, amount=5)
        workers[0].start()
        wait_for(lambda: noted("paid"))
        asking = start(pondering)
        workers[1].start()
        assert asked.wait(60)
        assert listed() == [(paying.id, "pay", False), (asking.id, None, False)]
        runs.stop(AGENT, paying.id)
        assert listed() == [(paying.id, "pay", True), (asking.id, None, False)]
        shown = words(cast.client("carla").get("/controls", headers=HTMX))
        assert "Its run is stopped" in shown and "Asking stand-in" in shown
        with monkeypatch.context() as patch:
            patch.setattr(flight, "MAX_RUNS", 1)
            assert "There may be more" in cast.client("carla").get("/controls").text
    finally:
        set_switch("bank", "")
        answering.set()
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join()
    assert (paying.events()[-1].type, listed()) == ("step.late", [])


def test_the_command_halts_a_flow_whose_code_is_gone(processes):
    run(mailing, text="Before the deploy")

    def halt(*more):
        done = processes.run("halt", "--reason", "The web is down", *more, OVERSIGHT_FLOWS="broken")
        return done.returncode, (done.stdout + done.stderr).strip()

    assert halt("--flow", "mailing") == (0, "Halted: mailing.")
    held = run(mailing, text="After it")
    assert held.events()[-1].body == {"scope": "mailing", "reason": "The web is down"}
    assert halt("--lift") == (1, "CommandError: There is no such halt to lift. Halted: mailing.")
    assert halt("--lift", "--flow", "mailing") == (0, "The halt is lifted. Nothing is halted.")
    work()
    assert (held.status, log.read("control")[0].entry["actor"]) == ("completed", "operator")


def test_the_command_does_not_halt_the_wrong_database(processes, tmp_path):
    elsewhere = {"OVERSIGHT_HOME": str(tmp_path / "elsewhere"), "DATABASE_URL": ""}
    assert "database is empty" in processes.run("halt", "--reason", "Now", **elsewhere).stderr
