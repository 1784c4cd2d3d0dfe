"""The data subjects' pages and commands, and every other page once a run has been erased."""

import io
import json
import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.urls import URLResolver, get_resolver

from approvals import runs
from approvals.models import Checkpoint
from audit import jobs, log
from audit.erasure import holds, retention
from audit.exports import background, files
from audit.models import Entry, Outstanding
from tests.support.driving import Driven, run, work
from tests.support.erasure import (
    ANN,
    ANNS,
    BEN,
    BENS,
    about,
    batch,
    erase,
    places_with,
    settle,
    single,
    tables_with,
)


def hidden(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def command(*arguments):
    call_command("subject", *arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


def test_compliance_previews_and_confirms_and_the_name_is_kept_nowhere(cast):
    hers, live = about(ANN, ANNS), about(ANN, ANNS, ask=True)
    carla = cast.client("carla")
    assert "Tagged in 2 runs" in carla.post("/subjects", {"name": ANN}).text
    preview = carla.post("/subjects", {"name": ANN, "do": "preview"})
    assert "removes the content of 6 events" in preview.text
    assert "The run has not ended" in preview.text
    assert carla.post("/subjects", {"name": ANN, "do": "erase"}).status_code == 409
    named = carla.post("/subjects", hidden(preview) | {"do": "erase", "reference": f"For {ANN}"})
    assert (named.status_code, f'value="For {ANN}"' in named.text) == (422, True)
    assert hers.result == ANNS

    address = carla.post("/subjects", hidden(preview) | {"do": "erase", "reference": "R-7"}).url
    assert hers.result is None
    assert "The run has not ended" in carla.get(address).text
    live.approve()
    settle(days=1)
    assert "Completed on" in carla.get(address).text
    assert "R-7" in carla.get("/subjects").text
    assert ANN not in address
    assert places_with(ANN) == set()


def test_an_access_request_holds_no_other_person(cast):
    about(ANN, ANNS, ask=True).approve(by=cast.rita.actor)
    about(BEN, BENS)
    run(batch, notes={ANN: f"{ANNS} too", BEN: BENS}, planned=True).approve(by=cast.rita.actor)
    carla = cast.client("carla")
    address = carla.post("/subjects", {"name": ANN, "do": "export"}).url
    jobs.Runner({files.KIND: background.job}, timedelta(minutes=1)).drain()
    text = b"".join(carla.get(f"{address}/file").streaming_content).decode()
    own, shared = json.loads(text)["runs"]
    assert (own["withheld"], own["events"][-1]["content"]) == (0, {"result": f"Sent {ANNS}"})
    assert "approve" in [each.get("verdict") for each in own["events"]]
    assert shared["events"][-1]["content"] == {"result": f"Filed {ANNS} too"}
    assert (len(shared["events"]), shared["withheld"]) == (3, 10)
    assert [word for word in (BEN, BENS, "rita", cast.rita.pseudonym) if word in text] == []
    assert "audit_job" not in tables_with(ANN)
    assert cast.client("adam").get(f"{address}/file").status_code == 404


def test_only_compliance_changes_anything_and_only_admins_read_too(cast):
    about(ANN, ANNS)
    seen = hidden(cast.client("carla").post("/subjects", {"name": ANN, "do": "preview"}))
    for name, reads in (("adam", 200), ("rita", 403)):
        client = cast.client(name)
        assert client.post("/subjects", {"name": ANN}).status_code == reads
        assert client.get("/subjects/retention").status_code == reads
        for action in ("export", "erase", "hold"):
            assert client.post("/subjects", seen | {"do": action, "reason": "x"}).status_code == 403
        assert client.post("/subjects/retention", {"do": "period"}).status_code == 403
    assert not Outstanding.objects.exists()


def test_a_period_is_set_only_after_its_preview(cast):
    carla, address = cast.client("carla"), "/subjects/retention"
    short = carla.post(address, {"do": "period", "months": 5, "reason": "Typed text"})
    assert short.status_code == 422
    assert "at least six months" in short.text and "Typed text" in short.text
    preview = carla.post(address, {"do": "period", "months": 12, "reason": "Schedule"})
    assert "No content would be erased today" in preview.text
    assert retention.current().months is None
    carla.post(address, hidden(preview) | {"do": "period"})
    carla.post(address, {"do": "minimum", "flow": "filing", "months": 120, "basis": "<b>Tax"})
    assert retention.current() == retention.Retention(12, {"filing": (120, "<b>Tax")})
    assert "&lt;b&gt;Tax" in carla.get(address).text


def test_holds_are_placed_and_released_with_reasons(cast):
    hers, carla, address = about(ANN, ANNS), cast.client("carla"), "/subjects/retention"
    for bad in ({"on": "run"}, {"on": "run", "run": "nope"}, {"on": "everything", "run": hers.id}):
        assert carla.post(address, {"do": "hold", "reason": "Claim", **bad}).status_code == 422
    carla.post(address, {"do": "hold", "on": "run", "run": hers.id, "reason": "First claim"})
    carla.post(address, {"do": "hold", "on": "everything", "reason": "Second claim"})
    carla.post("/subjects", {"do": "hold", "name": ANN, "reason": "Third claim"})
    page = carla.get(address).text
    assert all(f"{nth} claim" in page for nth in ("First", "Second", "Third"))
    erase(ANN)
    for hold in holds.in_force():
        settle()
        assert hers.result == ANNS
        assert carla.post(address, {"do": "release", "hold": hold.id}).status_code == 422
        carla.post(address, {"do": "release", "hold": hold.id, "reason": "Settled"})
        assert log.read(f"hold/{hold.id}")[-1].entry["actor"] == cast.carla.pseudonym
    settle()
    assert hers.result is None


def test_the_commands_find_export_and_erase(db, tmp_path, monkeypatch):
    hers = about(ANN, ANNS)
    assert f"run/{hers.id} (single): 6 bodies would go" in command("find", ANN)
    command("export", ANN, "--out", str(tmp_path / "ann.json"))
    assert json.loads((tmp_path / "ann.json").read_text())["runs"][0]["run"] == hers.id
    assert "Nothing was erased" in command("erase", ANN)
    assert hers.result == ANNS
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{ANN}\n"))
    assert "is complete" in command("erase", "-", "--confirm")
    assert places_with(ANNS) == set()


def routes(patterns, prefix="/"):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, f"{prefix}{each.pattern}")
        else:
            yield f"{prefix}{each.pattern}"


@pytest.mark.parametrize("whole", [True, False], ids=["all of it", "some steps"])
def test_every_page_and_route_still_works_for_an_erased_run(cast, whole):
    if whole:
        started = runs.start(
            cast.bot.actor, single.name, {"note": ANNS, "ask": True}, subjects=[ANN]
        )
        work()
        erased = Driven(started)
    else:
        erased = run(batch, by=cast.bot.actor, notes={ANN: ANNS, BEN: BENS}, planned=True)
    erased.approve(by=cast.rita.actor)
    erase(ANN)
    stream, checkpoint = f"run/{erased.id}", Checkpoint.objects.get()
    known = {"run_id": erased.id, "checkpoint_id": checkpoint.id, "stream": stream}
    known |= {"name": "single", "flow": "single", "seq": checkpoint.seq}
    addresses = set()
    for route in routes(get_resolver().url_patterns):
        known["id"] = checkpoint.id if "/checkpoints/" in route else erased.id
        if {*re.findall(r"<(?:\w+:)?(\w+)>", route)} <= known.keys():
            addresses.add(re.sub(r"<(?:\w+:)?(\w+)>", lambda name: str(known[name[1]]), route))
    last = Entry.objects.filter(stream=stream).count()
    addresses |= {f"/log/{stream}/{last}", f"/api/v1/checkpoints?run={erased.id}"}
    addresses.remove("/healthz/work")  # No worker runs here, so it is rightly red.
    pages = [cast.client(name) for name in ("carla", "adam", "rita")]
    api, shown = [cast.api("bot"), cast.api("rita")], set()
    for address in addresses:
        for client in api if address.startswith("/api/") else pages:
            reply = client.get(address)
            assert reply.status_code < 500, address
            assert ANNS.encode() not in reply.getvalue(), address
            if reply.status_code == 200:
                shown.add(address)
                break
    assert {address for address in addresses if erased.id in address} - shown <= {
        f"/api/v1/runs/{erased.id}/stop",
        f"/api/v1/runs/{erased.id}/signals",
        f"/evals/cases/{erased.id}",
        f"/evals/cases/{erased.id}/make",
        f"/runs/{erased.id}/retry",
    }
    for address in (f"/checkpoints/{checkpoint.id}", f"/runs/{erased.id}"):
        assert {address, f"/api/v1{address}"} <= shown
