"""Exports as jobs: their formats, their files, and who gets them."""

import csv
import io
import json
import re
import shlex
import stat
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest
from django.core.management import CommandError, call_command
from playwright.sync_api import expect

from approvals.accounts.users import change_user
from audit import exports, jobs, keys, log
from audit.access import operator
from audit.erasure.lock import erasing
from audit.errors import Forbidden, Invalid
from audit.events import event
from audit.exports import background, files, tables
from audit.exports.kept import Export
from audit.models import Body, Entry, Job, Subject
from audit.pages.periods import days_of
from audit.proof.__main__ import main as verify
from audit.subjects import subject_key
from tests.audit.test_pages import at
from tests.support.backend import ROOT

LEASE = timedelta(minutes=1)
XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
AWKWARD = [
    "你好",
    "👍🏽",
    "\0\x01\x1b\r\n\t\x7f",
    "=1+1",
    "a;=1+1",
    '"a",b',
    "<r>&</r>",
    "_x0041_",
    "\uffff",
]
NAMES = ["=1+1", "+1", "-1", "@a", "\t=1", "007", "'q", "<r>x</r>", "工具\x01", "http://a.example"]


@pytest.fixture(autouse=True)
def no_files(db):
    exports.delete_files()


def work():
    jobs.Runner({files.KIND: background.job}, LEASE).drain()


def exported(format, by=operator, **parameters):
    job = exports.start(by, format, parameters)
    work()
    job.refresh_from_db()
    assert job.status == "completed", job.error
    return Export(job)


def sheets(path):
    """Read as the file format defines it, and not by the library that wrote it."""

    def text(cell):
        assert cell.find(f"{XML}f") is None
        raw = "".join(cell.itertext())
        assert len(raw.encode("utf-16-le")) <= 2 * 32_767
        return re.sub("_x([0-9A-F]{4})_", lambda match: chr(int(match[1], 16)), raw)

    def cells(row):
        found = {cell.get("r")[0]: text(cell) for cell in row}
        return [found.get(column, "") for column in "ABCDEFGHIJKLMN"]

    with ZipFile(path) as book:
        names = ElementTree.fromstring(book.read("xl/workbook.xml")).iter(f"{XML}sheet")
        parts = {
            each.get("name"): f"xl/worksheets/sheet{each.get('sheetId')}.xml" for each in names
        }
        trees = {name: ElementTree.fromstring(book.read(part)) for name, part in parts.items()}
    return {name: [cells(row) for row in tree.iter(f"{XML}row")] for name, tree in trees.items()}


def table(export):
    if export.path.suffix == ".xlsx":
        heading, *rows = sheets(export.path)["Events"]
    else:
        assert export.path.read_bytes().startswith(b"\xef\xbb\xbfTime")
        with export.path.open(encoding="utf-8-sig", newline="") as file:
            heading, *rows = csv.reader(file)
        cells = [cell for row in rows for cell in row]
        assert not [cell for cell in cells if re.search(r'(^|;)[\s"]*[-=+@]', cell)]
        assert max(len(cell.encode("utf-16-le")) for cell in cells) <= 2 * 32_767
        rows = [[cell.removeprefix("'") for cell in row] for row in rows]
    return [dict(zip(heading, row, strict=True)) for row in rows]


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_awkward_and_long_text_comes_back_whole_and_stays_text(format):
    bodies = [{"text": AWKWARD}, {"text": "👍" * 20_000 + "=" * 40_000}, {"text": "x" * 8181}]
    log.record("run/a", *(event("tool.result", body) for body in bodies))
    log.record("run/b", *(event("tool.result", {}, flow=name, tool=name) for name in NAMES))
    rows = table(exported(format, type="tool.result"))
    whole = [
        "".join(r["Content"] for r in rows if r["Stream"] + r["Number"] == f"run/a{n}")
        for n in "123"
    ]
    assert [*map(json.loads, whole)] == bodies
    assert [(row["Part"], row["Type"]) for row in rows[1:3]] == [
        ("1 of 4", "tool.result"),
        ("2 of 4", ""),
    ]
    assert [(row["Flow"], row["Tool"]) for row in rows[-len(NAMES) :]] == [
        *zip(NAMES, NAMES, strict=True)
    ]


@pytest.mark.parametrize(("format", "time"), [("csv", "2020-03-02 12:00:00"), ("xlsx", "43892.5")])
def test_readable_columns_come_first(cast, format, time):
    fields = {"actor": cast.rita.pseudonym, "flow": "refund", "tool": "pay", "verdict": "reject"}
    log.record("run/a", at("2020-03-02T12:00", "checkpoint.decided", **fields))
    [row] = table(exported(format, flow="refund"))
    assert [*row.values()][:6] == [time, "Person decided", "rita", "refund", "pay", "reject"]
    assert "14(4)(d)" in row["Evidence for articles"]


def test_json_lines_hold_each_entry_and_body_and_tell_erased_from_missing():
    bodies = [{"text": AWKWARD}, {"text": "👍" * 40_000}, {"secret": 1}, {"secret": 2}]
    log.record("run/a", *(event("tool.result", body) for body in bodies))
    Body.objects.filter(stream="run/a", seq__gt=2).delete()
    log.record("run/a", event("content.erased", {"erased": {"run/a": [3]}}))
    found = lines(exported("jsonl", type="tool.result").path)
    assert [line["body"] for line in found] == [*bodies[:2], None, None]
    assert [line["state"] for line in found] == ["stored", "stored", "erased", "missing"]
    assert [line["entry"] for line in found] == [each.entry for each in log.read("run/a", last=4)]


@pytest.mark.parametrize(("events", "sizes"), [(0, [0]), (3, [3]), (7, [3, 3, 1])])
def test_a_full_sheet_goes_on_in_the_next(monkeypatch, events, sizes):
    monkeypatch.setattr(tables, "SHEET_ROWS", 4)
    log.record("run/a", *(event("tool.result", {}) for _ in range(events)))
    book = sheets(exported("xlsx", type="tool.result").path)
    about = {row[0]: row[1] for row in book.pop("About")}
    assert [len(rows) - 1 for rows in book.values()] == sizes
    assert [int(row[10]) for rows in book.values() for row in rows[1:]] == [*range(1, events + 1)]
    assert about["Events"] == str(events) and "cannot prove completeness" in about["Completeness"]


@pytest.mark.parametrize(("parameters", "lines_held"), [({}, 4), ({"stream": "run/b"}, 2)])
def test_the_zip_verifies_and_is_logged_once(parameters, lines_held):
    for stream in ("run/a", "run/b"):
        log.record(stream, event("tool.result", {"text": AWKWARD}))
    path = exported("zip", **parameters).path
    assert verify([str(path), "--key", str(keys.verifier_key())]) == 0
    # Each also holds the record of its own export.
    assert ZipFile(path).read("entries.jsonl").count(b"\n") == lines_held
    assert [each.type for each in log.read("log")] == ["log.exported"]


def test_only_compliance_and_admins_export_and_download_and_each_is_logged(cast):
    with pytest.raises(Forbidden):
        exports.start(cast.rita.actor, "csv", {})
    export = exported("csv", cast.carla.actor, type="user.added")
    address = f"/exports/{export.job.id}/file"
    assert [cast.client(name).get(address).status_code for name in ("rita", "bot")] == [403, 403]
    reply = cast.client("adam").get(address)
    assert reply.getvalue() == export.path.read_bytes()
    assert "attachment" in reply["Content-Disposition"] and "no-store" in reply["Cache-Control"]
    assert [
        (each.type, each.entry["actor"], each.body["parameters"]) for each in log.read("log")
    ] == [
        ("log.exported", cast.carla.pseudonym, {"type": "user.added"}),
        ("log.downloaded", cast.adam.pseudonym, {"type": "user.added"}),
    ]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (export.path, *export.path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    assert [*export.path.parent.iterdir()] == [export.path]


def test_a_bad_request_starts_nothing_and_a_lost_role_ends_the_job(cast):
    for format, parameters in [("doc", {}), ("csv", {"flow": "refnud"})]:
        with pytest.raises(Invalid):
            exports.start(operator, format, parameters)
    job = exports.start(cast.carla.actor, "csv", {})
    assert cast.client("adam").get(f"/exports/{job.id}/file").status_code == 409
    change_user(operator, cast.carla, roles=["reviewer"])
    work()
    assert [*Job.objects.values_list("status", "error")] == [
        ("failed", "This needs the role compliance or admin.")
    ]


@pytest.mark.parametrize("format", ["xlsx", "jsonl"])
def test_no_erasure_lands_during_an_export_and_one_that_is_cut_off_leaves_nothing(format):
    log.record("run/a", event("tool.result", {}), event("tool.result", {}))
    job, seen = exports.start(operator, format, {"stream": "run/a"}), []

    def progress(doing, done, total):
        with erasing() as free:
            seen.append((done, total, free, Export(job).path.exists()))
        if done == 2:
            raise jobs.Interrupted

    with pytest.raises(jobs.Interrupted):
        background.job(job.parameters, progress)
    assert seen == [(1, 2, False, False), (2, 2, False, False)]
    assert [path for path in files.folder().rglob("*") if path.is_file()] == []
    work()
    assert Export(job).path.exists()


def test_the_page_says_why_a_file_is_gone_and_makes_it_again(cast):
    client, address = cast.client("carla"), f"/exports/{exported('csv').job.id}"
    exports.delete_files()
    assert [*files.folder().iterdir()] == []
    assert "no erasure that would explain it" in client.get(address).text
    log.record("run/a", event("content.erased", {"erased": {}}))
    assert 'href="/log/run/a/1">content was erased' in client.get(address).text
    assert client.get(f"{address}/file").status_code == 404
    again = client.post(address, {"again": 1}).url
    work()
    assert "Download" in client.get(again).text
    assert re.findall('badge \\w+">(\\w+)', client.get("/exports").text) == ["Ready", "Removed"]


def test_a_file_is_removed_with_its_job():
    old, new = exported("csv"), exported("csv")
    Job.objects.filter(id=old.job.id).update(created=datetime.now(UTC) - jobs.KEPT)
    jobs.prune()
    files.prune()
    assert [*files.folder().iterdir()] == [new.path.parent]


def command(*arguments):
    call_command("audit", "export", *arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


def test_the_documented_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO("Zoë Müller\n"))
    day = str(days_of("last_quarter", datetime.now(UTC).date())[0])
    log.record(
        "run/a", at(day, "run.started", flow="refund"), at(day, "run.rejected", flow="refund")
    )
    log.record("run/b", at(day, "run.started", flow="invoice"))
    Subject.objects.create(key=subject_key("Zoë Müller"), stream="run/b")
    examples = re.findall(
        "^oversight audit export (.*)", (ROOT / "docs/exports.md").read_text(), re.M
    )
    told = [command(*shlex.split(example)) for example in examples]
    assert ["cannot prove completeness" in each for each in told] == [False, True, True, True]
    assert verify(["log.zip", "--key", str(keys.verifier_key())]) == 0
    assert len(sheets("refunds.xlsx")["Events"]) == 3
    assert (tmp_path / "overrides.txt").read_text().count("\n") == 2
    assert [line["stream"] for line in lines(tmp_path / "subject.jsonl")] == ["run/b"]
    assert not [each for each in Entry.objects.with_bodies() if "Müller" in each.line + each.body]


def test_the_command_refuses_what_it_cannot_do_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments, cause in [
        ("--out log.doc", "give --format"),
        ("--out log.csv --flow ''", "--flow is empty"),
        ("--out log.csv --since March", "Write the date as"),
        ("--out absent/log.csv", "cannot be written: No such"),
        ("--out . --format csv", "not a regular file"),
    ]:
        with pytest.raises(CommandError, match=cause):
            command(*shlex.split(arguments))
    assert ([*tmp_path.iterdir()], log.read("log")) == ([], [])


def test_last_quarters_refunds_in_a_browser(cast, site, page):
    first, last = days_of("last_quarter", datetime.now(UTC).date())
    for stream, day in [("run/a", first), ("run/b", last + timedelta(1))]:
        log.record(stream, at(str(day), "run.started", flow="refund"))
    cast.sign_in(page, "carla")
    page.goto(f"{site}/log")
    page.get_by_label("Period").select_option("Last quarter")
    page.get_by_label("Flow").fill("refund")
    page.get_by_role("button", name="Filter").click()
    page.wait_for_url(f"{site}/log?period=last_quarter&flow=refund")
    page.get_by_role("button", name="JSON Lines").click()
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    expect(page.get_by_text("cannot prove completeness")).to_be_visible()
    work()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert [line["stream"] for line in lines(download.value.path())] == ["run/a"]
