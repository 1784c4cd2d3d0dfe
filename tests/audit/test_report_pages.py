"""The report's pages, its job and its PDF."""

import io
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest
from django.core.management import CommandError, call_command
from django.test import override_settings
from playwright.sync_api import expect

from audit import keys, log, sealer
from audit.models import Entry, Job
from audit.reports import pdf, record, tally
from oversight.site.celery import job_runner
from tests.audit.stored import tamper
from tests.audit.test_report import BLANK, TODAY, at, desk, run
from tests.support.programs import program

AWKWARD = "退款 🧑‍🚀 #panic() *b* <i>x</i> =1+1 $x$ @ref \\u{41} \U000323af"
ATTESTATION = {"paragraph": "26(2)", "statement": "All were trained.", "day": "2025-01-31"}


def poppler(name, *arguments):
    command = [program(name), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env={}).stdout


def text_of(path, *options):
    return " ".join(poppler("pdftotext", "-raw", *options, path, "-").split())


def test_last_quarters_refunds_take_three_clicks(cast, site, page, monkeypatch):
    first = TODAY.replace(month=TODAY.month - (TODAY.month - 1) % 3, day=1)
    for name, day in (
        ("refund", first - timedelta(1)),
        ("gift", first - timedelta(1)),
        ("refund", first),
    ):
        fields = {"root": name, "flow": name, "verdict": "reject", "tool": f"pay_{name}"}
        at(f"{day}", f"run/{name}", "checkpoint.decided", **fields)
    cast.sign_in(page, "carla")
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(site)
    page.get_by_label("Last quarter").click()
    page.get_by_label("refund", exact=True).click()
    page.get_by_role("button", name="Show the report").click()
    rejected = page.locator("#summary").get_by_label("Rejected by a person: 1")
    expect(rejected).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    rejected.click()
    expect(page.locator("tbody tr")).to_contain_text(["pay_refund"])

    monkeypatch.setattr(tally, "LARGE", 1)
    page.get_by_role("link", name="AI Act report").click()
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    job_runner.drain()
    expect(rejected).to_be_visible()


def test_a_bad_choice_names_its_cause(cast):
    causes = {
        "since=2025-02-01": "Give both dates.",
        "since=2025-02-01&until=2025-01-01": "ends before it starts",
        "since=2001-01-01&until=2025-01-01": "at most 15 years",
        "since=9999-12-31&until=9999-12-31": "Check the year.",
        "flow=refnd": "There is no flow “refnd”",
        "period=someday": "The period must be one of",
    }
    client = cast.client("carla")
    for query, cause in causes.items():
        for answer in (client.get(f"/report?{query}"), client.post(f"/report/pdf?{query}")):
            assert (answer.status_code, cause in answer.text) == (422, True), query
    assert not Job.objects.exists()
    assert client.get("/report/events?figure=team:approve:nobody").status_code == 404


def test_a_large_period_is_counted_by_a_job(cast, monkeypatch):
    monkeypatch.setattr(tally, "LARGE", 5)
    run(desk)
    client = cast.client("carla")
    waiting = client.get("/report").text
    assert 'id="summary"' not in waiting
    address = unescape(re.search(r'hx-post="([^"]+)" hx-trigger="load"', waiting)[1])
    assert "Waiting for a worker" in client.post(address).text
    assert "cancelled" in client.post(address, {"cancel": "1"}).text
    client.post(address)
    client.post(address)
    assert Job.objects.filter(status="queued").count() == 1
    job_runner.drain()
    assert client.get(address).headers["HX-Refresh"] == "true"
    assert "<strong>1</strong> Runs started" in client.get("/report").text


def test_two_people_editing_the_record_lose_nothing(cast):
    def save(version, **values):
        return cast.client("carla").post("/report/record", BLANK | values | {"version": version})

    assert save(0, owner="Legal", purpose="Refunds\r\nand more").status_code == 302
    assert save(0, name="Desk").status_code == 302
    clash = save(0, owner="Risk", models="m-1")
    assert clash.status_code == 409
    for kept in ('value="Risk"', "It now says: Legal", "m-1</textarea>", 'value="Desk"'):
        assert kept in clash.text
    assert 'name="version" value="2"' in clash.text
    assert record.read().values["owner"] == "Legal"

    merged = {"name": "Desk", "owner": "Risk", "models": "m-1"}
    save(2, **merged, purpose="Refunds\r\nand more")
    assert record.read().values == BLANK | merged | {"purpose": "Refunds\nand more"}
    last = log.read(record.STREAM)[-1]
    assert (last.body.keys(), last.entry["actor"]) == ({"owner", "models"}, cast.carla.pseudonym)


def test_an_attestation_is_recorded_once_and_can_be_withdrawn(cast):
    def post(who="carla", **data):
        return cast.client(who).post("/report/record", data)

    assert post("adam", **ATTESTATION).status_code == 403
    ahead = post(**ATTESTATION | {"day": f"{TODAY + timedelta(2)}"})
    assert (ahead.status_code, "All were trained." in ahead.text) == (422, True)
    assert [post(**ATTESTATION).status_code for _ in range(2)] == [302, 302]
    assert len(record.read().standing) == 1
    assert "All were trained." in cast.client("adam").get("/report").text

    assert post(withdraw=1, reason=" ").status_code == 422
    assert post(withdraw=1, reason="Two were not.").status_code == 302
    again = post(withdraw=1, reason="My own words.")
    assert (again.status_code, "My own words." in again.text) == (409, True)
    assert "All were trained." not in cast.client("adam").get("/report").text
    assert "Two were not." in cast.client("adam").get("/report/record").text


def test_the_pdf_is_tagged_and_keeps_text_as_text(cast, tmp_path):
    carla, path = cast.carla.actor, tmp_path / "report.pdf"
    run(desk)
    record.change(carla, BLANK | {"name": "W" * 80, "purpose": f"{AWKWARD}\0\t" + "x\n" * 200}, 0)
    record.attest(carla, "50(1)", AWKWARD, datetime.now(UTC).date())
    with override_settings(OVERSIGHT_URL="https://oversight.example"):
        call_command("audit", "report", "--out", path, "--flow", "desk", stdout=io.StringIO())

    whole, summary = text_of(path), text_of(path, "-l", "1")
    assert "#panic() *b* <i>x</i> =1+1 $x$ @ref \\u{41} [U+323AF][U+0000]" in whole
    # CI has a font for Chinese. Without one, the code points stand in.
    assert "退款" in whole or (not os.environ.get("CI") and "[U+9000][U+6B3E]" in whole)
    assert re.search(r"1 Runs started.*not legal advice.*Page 1 of \d+", summary)
    assert all(f"14(4)({point}) " in whole for point in "abcde")
    assert keys.last_seal().note.decode().split("\n")[2] in whole.replace(" ", "")
    poppler("pdfdetach", "-saveall", "-o", tmp_path, path)
    assert (tmp_path / "seal.txt").read_bytes() == keys.last_seal().note
    assert "compliant" not in whole.lower()
    assert re.search(r"Tagged: +yes", poppler("pdfinfo", path))
    assert "https://oversight.example/report/events?" in poppler("pdfinfo", "-url", path)
    written = path.read_bytes()
    assert all(mark in written for mark in (b"pdfuaid:part", b"/Outlines", b"Bar chart. Approved"))
    assert Entry.objects.filter(type="log.exported").count() == 1
    assert "&lt;i&gt;x" in cast.client("carla").get("/report").text


def test_a_log_that_cannot_be_sealed_is_reported_as_such(cast, tmp_path):
    sealer.seal()
    tamper('DELETE FROM audit_leaf WHERE "index" > 2')
    call_command("audit", "report", "--out", tmp_path / "r.pdf", stdout=io.StringIO())
    for shown in (cast.client("carla").get("/report").text, text_of(tmp_path / "r.pdf")):
        assert "This report rests on no seal. The log is not being sealed" in shown


def test_the_button_makes_the_pdf_in_the_background(cast):
    client = cast.client("carla")
    address = client.post("/report/pdf?period=last_quarter").url
    job_runner.drain()
    assert b"".join(client.get(f"{address}/file").streaming_content).startswith(b"%PDF")


def test_the_command_refuses_a_period_and_dates_together(db, tmp_path):
    options = ["--period", "last_year", "--since", "2025-01-01"]
    with pytest.raises(CommandError, match="not both"):
        call_command("audit", "report", "--out", tmp_path / "r.pdf", *options)
    assert not (tmp_path / "r.pdf").exists()


def test_a_fault_in_a_template_is_not_taken_for_a_missing_glyph():
    with pytest.raises(RuntimeError, match="period"):
        pdf.render("audit/reports/report.typ", {}, io.BytesIO())
