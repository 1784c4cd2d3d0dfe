"""Incidents: their deadlines, holds, pages and dossiers."""

import io
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from zipfile import ZipFile

import orjson
import pytest
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

from approvals import runs
from audit import jobs, keys, log
from audit.access import operator
from audit.erasure import erasing, holds, requests
from audit.errors import Forbidden, Invalid, Stale, TooLarge
from audit.exports import background, files
from audit.incidents import records, standing
from audit.incidents.records import get, open_incident
from audit.models import Entry, Hold
from audit.proof.__main__ import main as verify
from tests.approvals.test_inbox import text
from tests.support.backend import ROOT
from tests.support.driving import AGENT, REVIEWER, publish, run, work
from tests.support.flows import mailing, repayment
from tests.support.programs import program

DAY = timedelta(days=1)
AWKWARD = '你好 👍 \0 #panic("x") *bold* $x$ =1+1 <b>tag</b>'


def ago(days=0.0):
    return (datetime.now(UTC) - days * DAY).replace(second=0, microsecond=0)


def typed(time):
    return f"{time:%Y-%m-%dT%H:%M}"


def opened(severity="serious", days=0.0, title="Wrong refund", **more):
    return open_incident(operator, title, severity, ago(days), **more)


def pdf_text(document):
    done = subprocess.run(
        [program("pdftotext"), "-raw", "-", "-"], input=document, capture_output=True, check=True
    )
    return " ".join(done.stdout.decode().split())


def erase(name):
    requests.request(operator, name)
    carry_out()


def carry_out():
    while erasing.carry_out():
        pass


def test_the_deadlines_are_those_of_article_73_and_of_the_docs(db):
    aware = datetime(2026, 3, 28, 23, 30, tzinfo=timezone(timedelta(hours=1)))
    found = {
        severity: get(open_incident(operator, "T", severity, aware)).events[0].entry.get("deadline")
        for severity in standing.Severity
    }
    assert found == {
        "not_serious": None,
        "serious": "2026-04-12T22:30:00.000000Z",
        "death": "2026-04-07T22:30:00.000000Z",
        "widespread": "2026-03-30T22:30:00.000000Z",
    }
    rows = re.findall(r"\| `(\w+)` \|.*\| (\d+) days \|", (ROOT / "docs/incidents.md").read_text())
    assert {severity: int(days) for severity, days in rows} == standing.DAYS


def test_a_refused_incident_leaves_nothing_behind(db):
    good = {"title": "T", "severity": "serious", "aware_at": ago()}
    for fault, cause in [
        ({"aware_at": ago(-1)}, "in the future"),
        ({"aware_at": datetime(2026, 1, 1)}, "time zone"),  # noqa: DTZ001
        ({"aware_at": datetime(26, 1, 1, tzinfo=UTC)}, "Check the year"),
        ({"severity": "grave"}, "severity"),
        ({"title": " "}, "a title"),
        ({"description": "x" * 10_001}, "10,000"),
        ({"stream": "run/nothing"}, "no such run"),
        ({"stream": "run/\0"}, "no such run"),
    ]:
        with pytest.raises(Invalid, match=cause):
            open_incident(operator, **good | fault)
    for outsider in (AGENT, REVIEWER):
        with pytest.raises(Forbidden):
            open_incident(outsider, **good)
    assert not Entry.objects.filter(stream__startswith="incident").exists()
    assert not Hold.objects.exists()


def test_evidence_and_its_hold_commit_together(db, monkeypatch):
    incident, stream = opened(), f"run/{run(mailing, text='Hi').id}"
    monkeypatch.setattr(holds, "MAX_STREAMS", 0)
    with pytest.raises(Invalid):
        records.add_evidence(operator, incident, stream)
    assert get(incident).evidence == []
    monkeypatch.undo()
    for seq in (None, None, 2):
        records.add_evidence(operator, incident, stream, seq)
    assert get(incident).evidence == [(stream, None), (stream, 2)]
    assert Hold.objects.filter(target=stream).count() == 1
    monkeypatch.setattr(records, "MAX_EVIDENCE", 2)
    with pytest.raises(TooLarge):
        records.add_evidence(operator, incident, stream, 1)


def test_a_cause_has_one_open_incident_however_many_report_it(db):
    def report(_=None):
        try:
            return open_incident(None, "Tampered", "not_serious", ago(), "gone", 3, once_key="k")
        finally:
            connections.close_all()

    with ThreadPoolExecutor(4) as pool:
        (first,) = set(pool.map(report, range(4)))
    records.close(operator, first, "Restored.")
    assert report() == report() != first
    assert get(first).events[0].entry["actor"] == "system"


def test_evidence_is_erased_only_after_a_release_and_the_deadline_outlives_it(cast):
    stream = "run/" + runs.start(AGENT, mailing.name, {"text": "Hi"}, subjects=["ann"])
    work()
    incident = opened("death", 3, "About MARKER", stream=stream)
    records.add_note(operator, incident, "MARKER phoned.")
    records.record_report(operator, incident, "authority", "Office of MARKER", ago(1))
    erase("ann")
    with pytest.raises(Stale, match="Close it"):
        records.release_holds(operator, incident, "Done.")
    records.close(operator, incident, "MARKER was paid.")
    carry_out()
    assert not log.read(stream)[0].erased
    records.release_holds(operator, incident, "No claim is left.")
    carry_out()
    assert log.read(stream)[0].erased
    page = text(cast.client("carla").get(f"/incidents/{incident}"))
    assert "MARKER" not in page
    assert all(words in page for words in ("Reported in time", "A person died", "(Erased.)"))
    records.reopen(operator, incident, "A new claim.")
    assert get(incident).held().keys() == {stream, f"incident/{incident}"}


def test_only_a_report_to_the_authority_meets_the_deadline(db):
    incident = opened("serious", 5)
    with pytest.raises(Stale, match="running deadline"):
        records.close(operator, incident, "Never mind.")
    for time, cause in ((ago(6), "earlier than"), (ago(-1), "future")):
        with pytest.raises(Invalid, match=cause):
            records.record_report(operator, incident, "authority", "Office", time)
    records.record_report(operator, incident, "provider", "Maker", ago(4))
    assert get(incident).standing.left > 9 * DAY
    for days in (2, 1):
        records.record_report(operator, incident, "authority", "Office", ago(days))
    before = get(incident).standing
    assert (before.left, before.in_time) == (None, True)
    assert DAY < ago() - before.reported_at < 3 * DAY
    with pytest.raises(Invalid, match="later than the report"):
        records.reassess(operator, incident, "serious", ago(), "Later.")
    with pytest.raises(Invalid, match="Neither"):
        records.reassess(operator, incident, "serious", before.aware_at, "Same.")
    records.reassess(operator, incident, "widespread", before.aware_at, "Three countries.")
    assert get(incident).events[-1].entry["in_time"] is False


def test_the_list_and_the_banner_put_the_nearest_deadline_first(cast):
    carla = cast.client("carla")
    assert "No incidents" in text(carla.get("/incidents"))
    closed, minor, far = opened("not_serious"), opened("not_serious", 1), opened("serious", 1)
    records.close(operator, closed, "Nothing.")
    assert "Incident deadlines" not in carla.get("/runs").text
    near = opened("death", 8.5)
    assert "must be reported now: 1 d 11 h left at most" in carla.get("/runs").text
    late = opened("widespread", 3)
    with CaptureQueriesContext(connection) as queries:
        page = carla.get("/runs").text
    assert all(words in page for words in ("overdue by 1 d.", f"/incidents/{late}", "1 more"))
    assert len([query for query in queries if "incident." in query["sql"]]) == 1
    assert "Incident deadlines" not in cast.client("rita").get("/runs").text
    listed = re.findall(r'row-link" href="/incidents/(\w+)', carla.get("/incidents").text)
    assert listed == [late, near, far, minor, closed]
    for each in (late, near):
        records.record_report(operator, each, "authority", "Office", ago())
    assert standing.pressing() == []
    assert "Reported 1 d late" in text(carla.get("/incidents"))


def test_an_officer_takes_an_incident_from_a_run_to_its_release(cast):
    carla, first, second = cast.client("carla"), run(mailing, text="A"), run(mailing, text="B")
    for source in (f"/log/run/{first.id}/2", f"/runs/{first.id}"):
        form = carla.get(re.search(r'href="(/incidents/new[^"]+)', carla.get(source).text)[1])
        assert re.search(f'name="place" value="[^"]*{first.id}', form.text)
    fields = {"title": "T", "severity": "serious", "aware_at": typed(ago(1)), "nonce": "n"}
    fields |= {"place": first.id, "description": "Typed with care"}
    refused = carla.post("/incidents/new", fields | {"aware_at": typed(ago(-1))})
    assert (refused.status_code, "Typed with care" in refused.text) == (422, True)
    (address,) = {carla.post("/incidents/new", fields).url for _ in range(2)}
    assert "only the outer limit" in text(carla.get(address))
    assert "13 d 23 h left" in carla.get(address, headers={"HX-Request": "true"}).text
    changes = [
        ("note", {"text": "One"}),
        ("note", {"text": "Two, sent from the same form"}),
        ("evidence", {"place": f"http://127.0.0.1/log/run/{second.id}/2?x#y"}),
        ("reassess", {"severity": "death", "aware_at": typed(ago(2)), "reason": "Worse."}),
        ("report", {"told": "authority", "name": "Office", "told_at": typed(ago())}),
        ("close", {"outcome": "Fixed."}),
        ("release", {"reason": "No claim."}),
        ("reopen", {"reason": "A claim."}),
    ]
    for name, data in changes:
        assert f'action="{address}/{name}"' in carla.get(address).text
        for _ in range(2):
            assert carla.post(f"{address}/{name}", data | {"nonce": name}).url == address
    incident = get(address.split("/")[-1])
    assert " ".join(each.type.removeprefix("incident.") for each in incident.events) == (
        "opened evidence_added noted noted evidence_added "
        "reassessed reported closed released reopened"
    )
    assert incident.evidence == [(f"run/{first.id}", None), (f"run/{second.id}", 2)]
    adam = cast.client("adam")
    statuses = [adam.post(f"{address}/{name}", data).status_code for name, data in changes]
    assert statuses == [302] * 3 + [403] * 5
    stale = carla.post(f"{address}/reopen", {"reason": "Kept text"})
    assert (stale.status_code, "Kept text" in stale.text) == (409, True)
    assert carla.post(f"{address}/evidence", {"place": "nonsense"}).status_code == 422
    assert carla.get("/incidents/0123").status_code == 404


def test_the_dossier_has_a_pdf_and_an_export_of_its_events_alone(cast, tmp_path):
    publish("rules: [{ask: pay, reason: Money.}]")
    evidence, other = run(repayment, message="7 50"), run(mailing, text="Unrelated")
    incident = opened(title=AWKWARD, description="D", stream=f"run/{evidence.id}")
    records.add_note(cast.carla.actor, incident, f"Note {AWKWARD}")
    carla = cast.client("carla")
    assert "<b>" not in carla.get(f"/incidents/{incident}").text
    address = carla.post(f"/incidents/{incident}/dossier").url
    jobs.Runner({files.KIND: background.job}, DAY).drain()
    with ZipFile(io.BytesIO(carla.get(f"{address}/file").getvalue())) as dossier:
        words, events = (
            pdf_text(dossier.read("dossier.pdf")),
            dossier.extract("events.zip", tmp_path),
        )
    assert words.count('[U+0000] #panic("x") *bold* $x$ =1+1 <b>tag</b>') == 2
    for each in ("left at most", "carla", "Policy 1", "stand-in:"):
        assert each in words
    assert words.index("Run started") < words.index("Model answered") < words.index("Person asked")
    assert verify([events, "--key", str(keys.verifier_key())]) == 0
    with ZipFile(events) as export:
        streams = [orjson.loads(line)["stream"] for line in export.open("entries.jsonl")]
    assert streams.count(f"run/{evidence.id}") == len(evidence.events())
    assert {f"incident/{incident}", "policy"} <= {*streams}
    assert f"run/{other.id}" not in streams
