"""A short storm is clean, and the checker that says so can fail."""

import re
import subprocess
import sys
from copy import deepcopy

import pytest

from approvals import steering
from audit.access import operator
from chaos import checker, flows, ledger
from chaos.flows import planned, single, unattended
from chaos.people import REVIEWERS, People, pending
from chaos.removals import REMOVALS, remove
from chaos.stage import Stage
from chaos.storm import write_down
from tests.support.backend import ROOT
from tests.support.driving import work

POLICY = """{"rules": [
    {"ask": "transfer", "when": "args.amount > 50", "reviewers": "finance", "quorum": 2},
    {"deny": "book", "when": "args.amount > 90"}]}"""


def test_a_short_storm_with_a_full_disk_is_clean(db):
    command = [sys.executable, "-m", "chaos", "--runs", "80", "--backend", db.name]
    clean = {name: db.environment()[name] for name in ("PATH", "HOME")}
    storm = subprocess.run(command, cwd=ROOT, env=clean, capture_output=True, text=True)
    assert storm.returncode == 0, storm.stdout + storm.stderr
    counted = ["times that the disk was too full for a change", "kill_worker", "runs completed"]
    counted += ["restart_postgres", "empty_redis"] if db.postgres else []
    assert [name for name in counted if f"  {name}\n" not in storm.stdout] == []


class Agreeable:
    """Dice that make a reviewer approve."""

    def random(self):
        return 1


@pytest.fixture
def calm(processes, tmp_path, monkeypatch):
    """Gives the history of a few runs in this process, with no fault but one lost reply."""
    monkeypatch.setenv(ledger.FOLDER, str(tmp_path))
    monkeypatch.setattr(flows, "_dropped", set())

    def play():
        people = People(Stage(processes))
        people.stage.publish(POLICY)
        orders = [(single, 1, 60), (single, 1, 60), (planned, 2, 80), (unattended, 5, 10)]
        for flow, order, amount in orders:
            people.start(flow.name, order, amount)
        work()
        while waiting := pending():
            for reviewer in REVIEWERS:
                people.consider(Agreeable(), reviewer, waiting[0])
            work()
        steering.halt(operator, "*", "Enough.")
        write_down(tmp_path)
        return checker.read(tmp_path)

    return play


@pytest.mark.once
@pytest.mark.parametrize("name", ["doubt", "request-key", "quorum", "plan"])
def test_the_checker_notices_a_safeguard_that_is_really_gone(calm, name):
    with remove(name):
        assert [*checker.check(calm())] == [REMOVALS[name].finding]


@pytest.mark.parametrize("name", REMOVALS)
def test_each_removal_still_finds_its_safeguard(name):
    remove(name).close()


def first(history, type, **fields):
    return next(e for e in history.of(type) if fields.items() <= e.items())


def transfer(history):
    return first(history, "tool.intent", tool="transfer")


def departure(history):
    return [each for each in history.of("checkpoint.decided") if each["kind"] == "plan"][-1]


def deny_transfers(history):
    first(history, "policy.published")["content"]["text"] = POLICY.replace("ask", "deny")


def doubled(history, event):
    history.events.insert(history.events.index(event), event)


# Part of a finding, and the change that must bring it about.
DOCTORED = {
    "more often than it has intents": lambda h: h.events.remove(transfer(h)),
    "took effect 2 times": lambda h: h.effects.extend(list(h.effects)),
    "had no effect": lambda h: h.effects.clear(),
    "denied by the policy": deny_transfers,
    "has no approval": lambda h: transfer(h).pop("checkpoint"),
    "approval of another call": lambda h: transfer(h).update(step="9"),
    "other arguments": lambda h: transfer(h)["content"]["arguments"].update(amount=61),
    "approval ran out": lambda h: transfer(h).update(time="2999-01-01T00:00:00Z"),
    "lacks the votes": lambda h: h.events.remove(first(h, "checkpoint.voted")),
    "uses an approval again": lambda h: doubled(h, transfer(h)),
    "outside what was approved as the plan": lambda h: departure(h).update(verdict="reject"),
    "during a halt": lambda h: h.events.insert(0, first(h, "halt.set")),
    "after the end of its run": lambda h: h.events.append(transfer(h)),
    "settled 2 times": lambda h: doubled(h, departure(h)),
    "'run.started'": lambda h: h.events.remove(first(h, "run.started", flow="single")),
    "'checkpoint.decided', 'run'": lambda h: h.events.remove(departure(h)),
    "is running": lambda h: h.statuses.update(dict.fromkeys(h.statuses, "running")),
    "is waiting": lambda h: h.statuses.update(dict.fromkeys(h.statuses, "waiting")),
    "does not follow": lambda h: (h.lines.reverse(), h.bodies.reverse()),
    "another body": lambda h: h.bodies[0].update(body="{}"),
    "not that of these entries": lambda h: (h.lines.pop(), h.bodies.pop()),
    "not signed": lambda h: setattr(h, "seal", f"x{h.seal}"),
}


@pytest.mark.once
def test_every_check_fails_on_a_doctored_history(calm):
    honest, kinds = calm(), set()
    assert checker.check(honest) == {}
    for phrase, doctor in DOCTORED.items():
        history = deepcopy(honest)
        doctor(history)
        found = checker.check(history)
        naming = {kind for kind in found if any(phrase in text for text in found[kind])}
        assert naming, f"{phrase}: {found}"
        kinds |= naming
    assert kinds == set(checker.KINDS)


def test_the_guarantees_name_real_tests_and_every_finding_and_removal():
    page = (ROOT / "docs/guarantees.md").read_text()
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    named = re.findall(r"`(test_\w+)`", page)
    assert named
    assert [name for name in named if f"def {name}(" not in source] == []
    rows = dict(re.findall(r"^\| ([a-z ]+) \|(.*)", page, re.M))
    assert rows.keys() == checker.KINDS.keys()
    assert [name for name, each in REMOVALS.items() if f"`{name}`" not in rows[each.finding]] == []
