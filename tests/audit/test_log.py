import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime
from functools import partial
from itertools import product
from types import SimpleNamespace

import pytest
from django.db import (
    DatabaseError,
    IntegrityError,
    OperationalError,
    connection,
    transaction,
)
from django.forms import model_to_dict
from psycopg_pool import ConnectionPool

from audit import bulk, connections, database, log, postgres
from audit.connections import borrowing, hand_back
from audit.events import Head, event
from audit.models import Entry, Unsealed, Watch
from audit.statements import Change, Conflict, Statement
from audit.stored_files.store import use
from tests.support.servers import wait_for

EXISTS = Statement("name text", "SELECT 1 FROM audit_stream s, given WHERE s.name = given.name")
HANG_UP = Statement("n int", "SELECT 1 FROM given WHERE pg_terminate_backend(pg_backend_pid())")


def note(text="hello"):
    return event("user.added", {"text": text})


def test_events_come_back_in_order_and_chained(db):
    log.record("a", note("one"), note("two"))
    head = log.record("a", note("three"))
    events = log.read("a")
    assert [each.body["text"] for each in events] == ["one", "two", "three"]
    assert [each.entry["prev"] for each in events] == [
        None,
        *(log.head_after(each).hash for each in events[:2]),
    ]
    assert head == log.head_of("a") == log.head_after(events[2])
    assert Unsealed.objects.count() == 3


@pytest.mark.parametrize("appended", [0, 1])
def test_an_append_from_an_old_head_is_refused(db, appended):
    old = log.record("a", note()) if appended else Head("a")
    log.append(old, log.chain(old, [note("first")]))
    with pytest.raises(Conflict):
        log.append(old, log.chain(old, [note("second")]))
    assert log.read("a")[-1].body == {"text": "first"}


def test_an_unmet_requirement_writes_nothing(db):
    head = log.record("a", note())
    unmet = Change(EXISTS, ("missing",))
    with pytest.raises(Conflict) as conflict:
        log.append(head, log.chain(head, [note()]), unmet)
    assert conflict.value.statement is EXISTS
    assert log.head_of("a") == head
    assert Entry.objects.count() == 1


@pytest.mark.servers
@pytest.mark.parametrize("events", [1, postgres.MAX_SPELLED_OUT])
def test_a_name_is_never_cut_short_at_a_nul(db, events):
    head = Head("a\0b")
    with pytest.raises(DatabaseError):
        log.append(head, log.chain(head, [note()] * events))
    assert not Entry.objects.exists()


def test_appends_of_any_length_go_on_after_a_rollback(db):
    head = Head("a")
    for length in [*range(1, 8)] * 2:
        head = log.append(head, log.chain(head, [note("ä\"'$1?")] * length))
        with pytest.raises(ZeroDivisionError), transaction.atomic():
            log.record("a", note())  # The rollback discards the connection's prepared statements.
            raise ZeroDivisionError
    assert [each.body["text"] for each in log.read("a")] == ["ä\"'$1?"] * 56


@pytest.mark.parametrize("around", [nullcontext, transaction.atomic])
def test_many_rows_keep_their_values(db, around):
    texts = ["", "NULL", " a, b ", '{"\\"}', "'$1?", "ä\n😀", "x" * 70_000]
    times = [datetime(2027, 1, 2, 3, 4, 5, micro, UTC) for micro in (0, 60)]
    rows = [
        Watch(name=str(n), position=2**62 + n, at=at, fault=text, faultless=bool(n % 2))
        for n, (text, at) in enumerate(product(texts, [*times, None]))
    ]
    with around():
        bulk.insert(rows)
    assert [*map(model_to_dict, Watch.objects.order_by("position"))] == [*map(model_to_dict, rows)]
    assert Watch.objects.filter(at=times[0]).count() == len(texts)


def append(*changes):
    head = log.head_of("a")
    return log.append(head, log.chain(head, [note()]), *changes)


@pytest.fixture(params=[0, 60])
def polling(db, monkeypatch, request):
    """A thread that polls for every reply, for too few seconds or for enough."""
    polls, real = [], postgres._polled

    def polled(connection, until):
        polls.append(until)
        return real(connection, time.monotonic() + request.param)

    monkeypatch.setattr(postgres, "HURRY", math.inf)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(append).result()
        monkeypatch.setattr(postgres, "_polled", polled)
        yield partial(thread.submit, append)
    assert polls


@pytest.mark.servers
def test_a_thread_that_polls_hears_of_every_failure(polling):
    for change, error in [
        (Change(EXISTS, ("missing",)), Conflict),
        (use("0" * 64, "a"), IntegrityError),  # A deferred constraint fails after the statement.
        (Change(HANG_UP, (1,)), OperationalError),
    ]:
        with pytest.raises(error):
            polling(change).result()
    assert polling().result().seq == Entry.objects.count() == 2


@pytest.mark.servers
def test_a_thread_that_polls_lets_others_run(polling):
    with transaction.atomic():
        log.lock("a")
        waiting = polling()
        wait_for(lambda: database.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
    assert waiting.result().seq == 2


@pytest.mark.servers
def test_no_connection_is_kept_back_from_a_thread_that_waits_for_one(db):
    hand_back()
    pool = ConnectionPool(db.postgres.url, min_size=4, max_size=4, timeout=10, open=False)
    own = SimpleNamespace(connection=None, vendor="postgresql", pool=pool)
    with pool, ExitStack() as held, ThreadPoolExecutor(1) as thread:
        for _ in range(pool.max_size - 1):
            held.enter_context(pool.connection())

        def make_another_wait(borrowed, _):
            waiting = thread.submit(pool.getconn)
            wait_for(lambda: pool.get_stats()["requests_waiting"])
            return borrowed, waiting

        borrowed, waiting = borrowing(own, make_another_wait, None)
        assert waiting.result() is borrowed
        pool.putconn(borrowed)


@pytest.mark.servers
def test_the_pool_gets_its_kept_connection_back_in_time(db, monkeypatch):
    hand_back()
    monkeypatch.setattr(connections, "KEPT_SECONDS", 0.05)
    pool = ConnectionPool(db.postgres.url, min_size=1, max_size=4, max_lifetime=0.01, open=False)
    own = SimpleNamespace(connection=None, vendor="postgresql", pool=pool)
    with pool:
        first = borrowing(own, lambda borrowed, _: borrowed, None)
        wait_for(lambda: borrowing(own, lambda *_: first.closed, None), "its retirement", 30)
        hand_back()


def test_a_record_rolls_back_with_its_transaction(db):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        log.record("a", note())
        raise ZeroDivisionError
    assert log.read("a") == []


def test_the_database_refuses_to_change_the_log(db):
    log.record("a", note())
    statements = [
        "UPDATE audit_entry SET line = 'x'",
        "DELETE FROM audit_entry",
        "UPDATE audit_body SET text = 'x'",
        "TRUNCATE audit_entry"
        if db.postgres
        else "REPLACE INTO audit_entry SELECT * FROM audit_entry",
    ]
    for statement in statements:
        with pytest.raises(DatabaseError, match="append-only"), connection.cursor() as cursor:
            cursor.execute(statement)
    assert log.read("a")[0].body == {"text": "hello"}


def test_commits_that_travel_together_succeed_or_fail_each_for_itself(db):
    log.record("present", note())
    together = threading.Barrier(24)

    def append_often(n):
        head, refused = Head(f"s{n}"), 0
        together.wait()
        for turn in range(10):
            needed = Change(EXISTS, ("missing" if (n + turn) % 5 == 0 else "present",))
            try:
                head = log.append(head, log.chain(head, [note(f"{n}/{turn}")]), needed)
            except Conflict:
                refused += 1
        return refused

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(append_often, range(24))) == [2] * 24
    for n in range(24):
        kept = [f"{n}/{turn}" for turn in range(10) if (n + turn) % 5]
        assert [each.body["text"] for each in log.read(f"s{n}")] == kept


def test_as_many_events_can_be_picked_as_a_run_may_have_checkpoints(db):
    log.record("a", *map(note, range(1001)))
    picked = log.pick(("a", seq) for seq in range(1, 1002))
    assert {seq: each.body["text"] + 1 for (_, seq), each in picked.items()} == {
        seq: seq for seq in range(1, 1002)
    }
