"""The evidence pages and documents in German, and in a person's time zone."""

import csv
import io
import re
from datetime import UTC, datetime
from zipfile import ZipFile

from django.core.management import call_command
from django.template import Context, Template
from django.test import Client, override_settings
from django.urls import reverse

from approvals.models import User
from audit import log
from audit.incidents import records
from audit.language import speaking
from oversight.site.celery import job_runner
from tests.audit.test_explanations import both, prepare
from tests.audit.test_incidents import pdf_text
from tests.audit.test_report import at, desk, run

GERMAN = {"Accept-Language": "de-AT,de;q=0.9"}


def in_berlin(cast):
    User.objects.filter(username="carla").update(language="de", time_zone="Europe/Berlin")
    return cast.client("carla")


def hidden(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)', page.text))


def downloaded(client, started):
    job_runner.drain()
    return b"".join(
        client.get(reverse("download", args=[started.url.rpartition("/")[2]])).streaming_content
    )


def test_filters_follow_language_and_zone():
    page = Template("{% load ui %}{{ t|moment }} {{ 1234500000|cost }} {{ 2.5|duration }}")
    expected = {
        ("de", "Europe/Berlin"): ">2. Jul 2026, 00:30:00 CEST</time> 1.234,50 $ 2,5 s",
        ("", ""): ">1 Jul 2026, 22:30:00 UTC</time> $1,234.50 2.5 s",
    }
    for reader, text in expected.items():
        with speaking(*reader):
            assert page.render(Context({"t": "2026-07-01T22:30:00Z"})).endswith(text)


@override_settings(OVERSIGHT_TIME_ZONE="Asia/Tokyo")
def test_a_persons_choice_beats_the_browser_and_the_deployment(cast):
    assert 'lang="de"' in Client().get("/log", headers=GERMAN, follow=True).text
    assert "Zeitzone: Asia/Tokyo" in cast.client("carla").get("/log", headers=GERMAN).text
    User.objects.filter(username="carla").update(language="en", time_zone="Europe/Berlin")
    assert "Times are in Europe/Berlin" in cast.client("carla").get("/log", headers=GERMAN).text


def test_a_refusal_is_german_on_a_page_and_english_in_the_api(cast):
    assert "gibt es nichts" in in_berlin(cast).get("/nowhere").text
    assert "Nothing has this address" in in_berlin(cast).get("/api/nowhere", headers=GERMAN).text


def test_an_export_has_the_days_that_the_person_saw_and_stays_english(cast):
    for hour in (22, 23):
        at(f"2026-01-10T{hour}:30", f"run/{hour}", "run.started")
    client = in_berlin(cast)
    page = client.get("/log?since=2026-01-11&until=2026-01-11")
    assert ("/log/run/22/1" in page.text, "/log/run/23/1" in page.text) == (False, True)

    started = client.post("/exports", hidden(page) | {"format": "csv"})
    (row,) = csv.DictReader(io.StringIO(downloaded(client, started).decode("utf-8-sig")))
    assert (row["Time (UTC)"], row["What happened"]) == ("2026-01-10 23:30:00", "Run started")
    assert client.get("/log?time_zone=../Nowhere").status_code == 422


def test_the_report_is_german_for_whoever_asks_in_german(cast, tmp_path):
    run(desk)
    client = in_berlin(cast)
    page = client.get("/report").text
    assert not re.search(r'(width|height|y)="\d+,', page)
    document = pdf_text(downloaded(client, client.post("/report/pdf")))
    call_command("audit", "report", "--language=de", f"--out={tmp_path / 'r.pdf'}")
    for text in (page, document, pdf_text((tmp_path / "r.pdf").read_bytes())):
        assert "Artikel 14: Menschliche Aufsicht" in text
        assert "Ein Klick beweist keine ernsthafte Prüfung." in text
        assert not re.findall(r"\b(?:the|and|of|with)\b", re.sub("<[^>]*>", " ", text))


def test_an_incident_is_typed_in_local_time_and_its_dossier_is_german(cast):
    client = in_berlin(cast)
    assert "Zeitpunkt der Kenntnis (Europe/Berlin)" in client.get("/incidents/new").text
    typed = {"title": "Doppelt gezahlt", "severity": "serious", "aware_at": "2026-07-01T12:00"}
    address = client.post("/incidents/new", typed).url
    standing = records.get(address.rpartition("/")[2]).standing
    assert standing.aware_at == datetime(2026, 7, 1, 10, tzinfo=UTC)
    assert "Nachweis zum Vorfall" in client.get("/subjects/retention").text

    archive = ZipFile(io.BytesIO(downloaded(client, client.post(f"{address}/dossier"))))
    assert "Bekannt seit 1. Jul 2026, 12:00 CEST" in pdf_text(archive.read("dossier.pdf"))
    assert any(each.body.get("filter", "").endswith("its evidence") for each in log.read("log"))


def test_an_explanation_keeps_its_chosen_language_for_every_reader(cast):
    client = cast.client("carla")
    form = prepare(client, run(desk))
    data = hidden(form) | {"contact": "C", "language": "de"}
    address = client.post(form.request["PATH_INFO"], data).url
    page, document = both(client, address)
    assert "Download the PDF" in page
    assert "Seite 1 von" in document
    for text in (page, document):
        assert "Wie Ihr Anliegen bearbeitet wurde" in text
        assert "Ein automatisiertes Verfahren" in text
