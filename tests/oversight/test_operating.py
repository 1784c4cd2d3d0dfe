"""Health checks, metrics, error output and `check --deploy`."""

import logging
import time
from datetime import timedelta

import orjson
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from approvals.models import Bookmark
from audit import events, log, sealer
from audit.models import Watch
from oversight.monitoring import index
from oversight.operating import health, logs, permissions
from tests.support.driving import run, start
from tests.support.flows import mailing, payment
from tests.support.servers import wait_for

TOKEN = "t" * 32
PERSON = "erika.mustermann@example.org"


def failing():
    reply = Client().get("/healthz/work")
    assert reply.status_code == (503 if reply.json()["failing"] else 200)
    return reply.json()["failing"]


@pytest.mark.once
def test_health_turns_red_when_no_worker_takes_a_wake_up(db, processes):
    assert failing() == ["workers"]
    worker = processes.start("worker")
    wait_for(lambda: not failing())
    processes.kill(worker)
    Bookmark.objects.filter(name=health.PULSE).update(position=time.time() - health.PATIENCE - 1)
    assert failing() == ["workers"]
    assert Client().get("/healthz").status_code == 200  # The pages still work.


def test_health_turns_red_when_sealing_lags_or_the_log_is_damaged(db):
    health.Pulse().note()
    log.record("checks", events.event("check.recovered", {}))
    assert failing() == []
    sealer.seal()
    old = events.event("check.recovered", {})
    old.entry["time"] = events.timestamp(old.time - timedelta(seconds=health.PATIENCE + 1))
    log.record("checks", old)
    assert failing() == ["sealing"]
    sealer.seal()
    assert failing() == []
    Watch.objects.create(name="round", fault="An entry was changed.")
    assert failing() == ["log"]


def scrape(token=TOKEN):
    return Client().get("/metrics", headers={"Authorization": f"Bearer {token}"})


def test_metrics_count_what_waits_and_what_ended(db, monkeypatch):
    assert scrape("").status_code == 404
    monkeypatch.setattr(settings, "OVERSIGHT_METRICS_TOKEN", TOKEN)
    assert [scrape(wrong).status_code for wrong in ("", TOKEN[1:], "ä")] == [401] * 3
    run(mailing, text=PERSON), run(mailing, text=PERSON), run(payment, order=1, amount=5).reject()
    run(payment, order=2, amount=5)
    index.catch_up()
    sealed = sealer.seal().size
    start(mailing, text=PERSON)

    text = scrape().text
    found = {
        (sample.name.removeprefix("oversight_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("healthy", "workers"): 0,
        ("healthy", "log"): 1,
        ("runs", "queued"): 1,
        ("runs", "waiting"): 1,
        ("runs", "blocked"): 0,
        ("checkpoints", "action"): 1,
        ("checkpoints", "in_doubt"): 0,
        ("runs_ended_total", "mailing", "completed"): 2,
        ("runs_ended_total", "payment", "rejected"): 1,
        ("runs_ended_total", "payment", "failed"): 0,
        ("unsealed_events",): 1,
        ("sealed_events_total",): sealed,
    }
    assert {name: found[name] for name in expected} == expected
    assert found["checkpoint_wait_seconds",] > found["seal_lag_seconds",] > 0
    assert PERSON not in text
    manual = (settings.PACKAGE.parent / "docs/observability.md").read_text()
    assert [name for name, *_ in found if f"`{name}`" not in manual] == []


def test_a_json_line_keeps_our_words_and_ids_and_nothing_else(caplog):
    run_id = "0f" * 16
    try:
        raise ValueError(PERSON) from KeyError(PERSON)
    except ValueError as error:
        logging.getLogger("oversight.x").exception("Run %s: %r, %s", run_id, PERSON, error)
    logging.getLogger("library").error(PERSON)
    written = [logs.Json().format(record) for record in caplog.records]
    ours, theirs = map(orjson.loads, written)
    assert ours["message"] == f"Run {run_id}: …, …"
    assert [error["type"] for error in ours["errors"]] == ["ValueError", "KeyError"]
    assert ours["errors"][0]["stack"][0].startswith(__file__)
    assert set(theirs) == {"time", "level", "logger", "at"}
    assert PERSON not in "".join(written)


UNCAUGHT = f"""
import sys, threading, warnings

def fail():
    raise ValueError("{PERSON}")

warnings.warn("{PERSON}")
thread = threading.Thread(target=fail)
thread.start()
thread.join()
try:
    fail()
except ValueError:
    sys.excepthook(*sys.exc_info())  # As Python would, were the process not a fork.
"""


@pytest.mark.once
def test_warnings_and_uncaught_errors_are_json_too(db, processes):
    ended = processes.run("shell", "-v0", "-c", UNCAUGHT, OVERSIGHT_LOG_FORMAT="json")
    lines = [orjson.loads(line) for line in ended.stderr.splitlines()]
    assert [line["level"] for line in lines] == ["WARNING", "ERROR", "CRITICAL"]
    assert lines[0]["message"] == "<string>:7: UserWarning"
    assert PERSON not in ended.stderr


@pytest.mark.once
def test_a_bad_setting_is_named(db, processes):
    for name in ("PROXIES", "METRICS_TOKEN", "LOG_FORMAT", "TRACES_URL"):
        ended = processes.run("web", **{f"OVERSIGHT_{name}": "wrong"})
        assert ended.returncode == 1
        assert ended.stderr.startswith(f"Oversight cannot start: OVERSIGHT_{name} ")


def test_the_deploy_check_finds_open_keys_and_a_role_that_can_alter_the_log(db):
    assert permissions.check_keys() == []
    (db.home / "keys/seal.key").chmod(0o640)
    assert [each.id for each in permissions.check_keys()] == ["oversight.W001"]
    [warning] = permissions.check_role()
    assert "can alter the log" in warning.msg


@pytest.mark.once
def test_the_embedded_database_is_closed_to_other_accounts(db):
    connection.ensure_connection()
    files = [*db.home.glob("oversight.sqlite3*")]
    for file in files:
        file.chmod(0o644)
    call_command("migrate", verbosity=0)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
