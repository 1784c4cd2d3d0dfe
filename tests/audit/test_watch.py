import re
from datetime import UTC, datetime

import pytest

from audit import export, keys, log, sealer
from audit.errors import Refused
from audit.events import event
from audit.key_files import path
from audit.models import Body, Entry, Watch
from audit.witness import watch
from tests.audit.stored import erase, fill, tamper

BANNER = "The log failed its integrity check."
REWRITE = "UPDATE audit_entry SET line = replace(line, '{}', '{}') WHERE stream = 'a' AND seq = 5"
FIFTH = "WHERE stream = 'a' AND seq = 5"
STRAY = """INSERT INTO audit_entry (stream, seq, type, time, actor, root, flow, tool, verdict, line)
    SELECT 'z', seq, type, time, actor, root, flow, tool, verdict, line FROM audit_entry LIMIT 1"""
TAMPERINGS = [
    (REWRITE.format("system", "nobody"), "line 5 (stream 'a', seq 5) differs from its `actor`"),
    (REWRITE.format('"v":1', '"v":1,"x":1'), "seq 6) records another hash for seq 5"),
    (REWRITE.format("{", "["), "line 5 is not JSON"),
    (f"UPDATE audit_entry SET verdict = 'allow' {FIFTH}", "differs from its `verdict` column"),
    ("UPDATE audit_entry SET seq = -2147483648 WHERE seq = 1", "differs from its `seq` column"),
    (f"UPDATE audit_entry SET time = '2020-01-01 00:00:00' {FIFTH}", "its `time` column"),
    (f"UPDATE audit_body SET text = '{{}}' {FIFTH}", "seq 5) has a body that does not match"),
    (f"UPDATE audit_body SET salt = 'x' {FIFTH}", "seq 5) has a body with a malformed salt"),
    (f"DELETE FROM audit_body {FIFTH}", "seq 5) has no body, and no later erasure"),
    (f"DELETE FROM audit_entry {FIFTH}", "line 5 was deleted"),
    ('DELETE FROM audit_leaf WHERE "index" = 4', "line 5 was deleted"),
    ('DELETE FROM audit_leaf WHERE "index" > 300', "line 302 was deleted"),
    ("UPDATE audit_stream SET hash = '00'", "does not agree with the head of its stream"),
    (
        f"UPDATE audit_node SET hash = '{'0' * 64}' WHERE level = 8 AND \"index\" = 1",
        "Lines 257 to 512 do not give the hash",
    ),
    (STRAY, "of the stream 'z' is neither sealed nor queued"),
]


@pytest.fixture
def sealed(db, monkeypatch):
    monkeypatch.setattr(watch, "BATCH", 256)
    fill("a", 520)
    sealer.seal()


def incidents():
    return Entry.objects.filter(type="incident.opened").count()


def a_round():
    Watch.objects.filter(name=watch.ROUND).update(
        at=None, due=datetime.now(UTC), position=0, until=0
    )
    steps = 0
    while not Watch.objects.filter(name=watch.ROUND, at__isnull=False).exists():
        watch.check_some()
        steps += 1
        assert steps < 10
    return steps


def test_an_intact_log_passes_and_checking_adds_nothing_to_it(sealed):
    erase("a", 1, 300)
    log.record("b", event("tool.result", {"text": "\0退" * export.SHORT_BODY}, flow="f", tool="t"))
    assert watch.check_all() == (522, [])
    assert (a_round(), watch.alarm(), Entry.objects.count()) == (3, "", 522)


@pytest.mark.parametrize(("statement", "fault"), TAMPERINGS, ids=[f for _, f in TAMPERINGS])
def test_tampering_is_named(sealed, statement, fault):
    tamper(statement)
    assert fault in watch.check_all().faults[0]
    assert fault in watch.alarm()
    assert incidents() == 1


@pytest.mark.once
@pytest.mark.parametrize(
    ("column", "value"), [("seq", "'x'"), ("stream", "CAST(stream AS blob)"), ("time", "7")]
)
def test_a_column_of_another_type_is_named_on_sqlite(sealed, column, value):
    tamper(f"UPDATE audit_entry SET {column} = {value} {FIFTH}")
    assert f"seq 5) differs from its `{column}` column" in watch.check_all().faults[0]


def test_the_schedule_comes_round_to_old_entries_and_raises_one_alarm(sealed, cast):
    a_round()
    body = Body.objects.get(stream="a", seq=300)
    Body.objects.filter(stream="a", seq=300).delete()
    watch.check_some()
    assert watch.alarm() == ""
    for _ in range(2):
        a_round()
        watch.seal()
    assert (incidents(), [each.type for each in log.read("checks")]) == (1, ["check.failed"])
    for who, shown in [("carla", True), ("adam", True), ("rita", False)]:
        assert (BANNER in cast.client(who).get("/runs").text) == shown
    assert "seq 300) has no body" in cast.client("carla").get("/proof").text
    body.save(force_insert=True)
    a_round()
    assert (watch.alarm(), log.read("checks")[-1].type) == ("", "check.recovered")


def test_new_entries_are_checked_between_rounds(sealed):
    a_round()
    fill("b", 2)
    sealer.seal()
    Body.objects.filter(stream="b", seq=2).delete()
    watch.check_some()
    assert "(stream 'b', seq 2) has no body" in watch.alarm()
    assert Watch.objects.get(name=watch.ROUND).due <= datetime.now(UTC) + watch.AFTER_FAULT


def test_a_round_ends_though_the_log_grows_faster(sealed):
    for _ in range(3):
        watch.check_some()
        fill("b", 300)
        sealer.seal()
    round = Watch.objects.get(name=watch.ROUND)
    assert round.at and round.position == 520


@pytest.mark.parametrize("name", [keys.SEAL_KEY, keys.HASH_KEY, keys.LAST_SEAL])
def test_a_sealer_without_its_key_raises_the_alarm_until_it_is_back(cast, name):
    client, content = cast.client("carla"), path(name).read_bytes()
    path(name).unlink()
    for _ in range(2):
        with pytest.raises(Refused):
            watch.seal()
    page = client.get("/proof").text
    assert BANNER in page and f"{name} is missing" in page and "Not sealing" in page
    assert (incidents(), len(log.read("checks"))) == (1, 1)
    path(name).write_bytes(content)
    watch.seal()
    assert BANNER not in client.get("/proof").text


def test_a_sealer_that_refuses_and_a_failed_check_share_one_incident(sealed):
    tamper('DELETE FROM audit_leaf WHERE "index" > 515')
    with pytest.raises(sealer.Inconsistent):
        watch.seal()
    watch.check_some()
    assert "cut short" in watch.alarm()
    assert (incidents(), len(log.read("checks"))) == (1, 2)


def test_the_page_shows_the_key_the_lag_and_the_last_check(cast):
    client = cast.client("carla")
    page = client.get("/proof").text
    assert str(keys.verifier_key()) in page and "No seal leaves this server" in page
    assert f"with {Entry.objects.count()} events waiting" in page and "Not yet" in page
    size = watch.check_all().size
    page = client.get("/proof").text
    assert re.search(f"Up to date.*{size} events.*no event is waiting.*Passed", page, re.DOTALL)
    assert cast.client("adam").get("/proof").status_code == 200
    assert cast.client("rita").get("/proof").status_code == 403
