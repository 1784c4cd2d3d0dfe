"""The benchmark runs, cleans up, and refuses a server that would flatter it."""

import json
import subprocess
import sys
from datetime import timedelta

import psycopg
import pytest
import redis

from audit.models import Entry
from audit.witness.watch import check_all
from bench import copies
from oversight.monitoring.models import RunFacts
from tests.support.driving import Driven, run
from tests.support.flows import payment
from tests.support.servers import Postgres

pytestmark = pytest.mark.servers


def bench(db, database_url):
    command = [sys.executable, "-m", "bench", "refund", "--json", "--only", "oversight"]
    command += ["--runs", "3", "--rounds", "1", "--workers", "1"]
    environment = db.environment(DATABASE_URL=database_url)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)


@pytest.fixture
def durable():
    server = Postgres(fsync=True)
    yield server.url
    server.remove()


def test_refund_gives_a_rate_and_leaves_nothing_behind(db, durable):
    broker = redis.Redis.from_url(db.redis.url)
    broker.flushdb()
    # A wake-up for a real worker. Had the benchmark shared its queue, it would have taken it.
    broker.lpush("oversight", "{}")
    ran = bench(db, durable)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["runs_per_s"] > 0
    assert broker.lrem("oversight", 0, "{}") == 1
    assert broker.keys("oversight_bench*") == []
    with psycopg.connect(durable) as server:
        databases = server.execute("SELECT datname FROM pg_database WHERE NOT datistemplate")
        assert databases.fetchall() == [("postgres",)]
        assert server.execute("SELECT to_regclass(%s)", [Entry._meta.db_table]).fetchone() == (
            None,
        )

    hasty = bench(db, f"{durable}?options=-csynchronous_commit%3Doff")
    assert (hasty.returncode, hasty.stdout) == (1, "")
    assert "synchronous_commit off" in hasty.stderr


def test_copies_of_runs_verify_and_go_on_like_their_originals(db):
    paid, waiting = run(payment, order=1, amount=50).approve(), run(payment, order=2, amount=50)
    copies.copy_runs([copies.Original(each.id) for each in (paid, waiting)], 6, timedelta(days=1))
    copies.catch_up()
    assert check_all() == (Entry.objects.count(), [])
    assert RunFacts.objects.count() == 4
    copy = Driven(copies.Run.objects.filter(status="waiting").earliest("id").id)
    assert (copy.approve().status, waiting.status) == ("completed", "waiting")


def test_a_server_without_fsync_is_refused(db):
    ran = bench(db, db.postgres.url)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "fsync off" in ran.stderr
