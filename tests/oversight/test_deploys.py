"""What a worker records about its guards and tools, and what admins are shown."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals import catalog
from audit import log
from oversight import Effect, guard
from oversight.deploys import changes
from oversight.deploys.records import STREAM, record_deploy, unacknowledged
from tests.approvals.test_inbox import text
from tests.support.flows import pay
from tests.support.servers import wait_for
from tests.support.threads import apart

GUARD = {"point": "before", "targets": ["pay"], "flows": [], "version": "1", "probabilistic": False}
TOOL = {"effect": "reversible", "repeatable": False, "once": ["a", "b"]}


def sanctions(call):
    return None


def recorded():
    """For each event, the names that it found changed."""
    return [[each["name"] for each in e.body.get("changes", ())] for e in log.read(STREAM)]


def deploy(guarded, *modules):
    catalog.guards.pop("sanctions", None)
    if guarded:
        guard(before=pay, asks_model=True)(sanctions)
    record_deploy(["flows", *modules])


@pytest.mark.parametrize(
    ("kind", "change", "weaker", "weaker_back"),
    [
        ("guard", None, True, False),
        ("guard", {"version": "2"}, False, False),
        ("guard", {"point": "after"}, True, True),
        ("guard", {"targets": ["*"]}, False, True),
        ("guard", {"targets": ["decide", "pay"]}, False, True),
        ("guard", {"flows": ["refund"]}, True, False),
        ("guard", {"probabilistic": True}, True, False),
        ("tool", None, False, False),
        ("tool", {"effect": "read"}, True, False),
        ("tool", {"effect": "irreversible"}, False, True),
        ("tool", {"repeatable": True}, True, False),
        ("tool", {"once": []}, True, False),
        ("tool", {"once": ["a"]}, False, True),
    ],
)
def test_which_changes_weaken(kind, change, weaker, weaker_back):
    declared = GUARD if kind == "guard" else TOOL
    before, after = {kind: {"x": declared}}, {kind: {"x": declared | change} if change else {}}
    found = [*changes.between(before, after), *changes.between(after, before)]
    assert [each["weaker"] for each in found] == [weaker, weaker_back]


def test_workers_that_start_together_log_one_event(db):
    together = threading.Barrier(5)

    def start(_):
        together.wait()
        record_deploy(["flows"])

    for expected in ([[]], [[], ["sanctions"]]):
        with ThreadPoolExecutor(5) as pool:
            list(pool.map(apart(start), range(5)))
        assert recorded() == expected
        catalog.guards.pop("sanctions", None)
        guard(before=pay)(sanctions)


def test_every_rollback_of_the_same_modules_is_logged(db):
    for guarded in (True, False) * 3:
        deploy(guarded)
    assert recorded() == [[], *[["sanctions"]] * 5]


def test_workers_with_different_modules_settle_down(db, monkeypatch):
    for _ in range(3):
        deploy(False)
        deploy(True, "guards")
    assert [event.entry.get("weaker") for event in log.read(STREAM)] == [None, False, True]
    monkeypatch.setattr(pay, "effect", Effect.READ)
    deploy(True, "guards")
    assert recorded()[3:] == [["pay"]]


def test_admins_see_a_banner_until_one_acknowledges_what_they_saw(cast, monkeypatch):
    adam, ada, carla = map(cast.client, ("adam", "ada", "carla"))
    assert "No worker has started yet" in adam.get("/deploys").text
    deploy(True)
    assert "A deploy" not in adam.get("/runs").text
    deploy(False)
    assert "A deploy weakened" in ada.get("/runs").text
    assert "A deploy" not in carla.get("/runs").text
    shown = adam.get("/deploys")
    assert "Guard sanctions removed Weakens oversight Probabilistic" in text(shown)
    button = re.search(r'action="(/deploys/[^"]+)', shown.text)[1]
    assert [carla.get("/deploys").status_code, carla.post(button).status_code] == [403, 403]
    monkeypatch.setattr(pay, "once", ("order",))
    deploy(False)
    assert [client.post(button).status_code for client in (adam, ada)] == [302, 302]
    assert [e.entry["actor"] for e in log.read(STREAM)[3:]] == [cast.adam.pseudonym]
    assert "A deploy changed guards or tools" in ada.get("/runs").text
    assert "Repeats recognised by nothing order" in text(ada.get("/deploys"))
    for wrong in (0, 1, 10**30):
        assert ada.post(f"/deploys/{wrong}/acknowledge").status_code == 422
    ada.post("/deploys/3/acknowledge")
    assert "A deploy" not in adam.get("/runs").text


def test_a_real_worker_records_what_it_has_loaded(processes):
    deploy(True)
    processes.start("worker")
    wait_for(lambda: unacknowledged().weaker, "the worker's record")
    assert "sanctions" in recorded()[1]
