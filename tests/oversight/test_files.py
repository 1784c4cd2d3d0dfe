"""Files: who reaches them, how they are shown, and when they go."""

import asyncio
import base64
import io
import json
from hashlib import sha256
from urllib.parse import quote
from zipfile import ZipFile

import pytest
from PIL import Image

from approvals import runs
from approvals.models import Run
from audit import log
from audit.access import operator
from audit.erasure import holds
from audit.errors import Stale
from audit.exports import FORMATS
from audit.models import StoredFile
from audit.stored_files import lifetime, store
from audit.stored_files.references import MAX_BYTES
from audit.subjects import subject_key
from oversight import Effect, File, decide, flow, parallel, tag_steps, tool, wait_for
from oversight.files import files_in, opening
from oversight.shop.examples import invoice
from oversight.shop.models import SupplierPayment
from oversight.testing import approve, simulate
from oversight.undo import flow as built_in_undo
from oversight.undo.requests import request_undo
from oversight.undo.survey import survey
from tests.audit.stored import verified
from tests.support.driving import AGENT, Driven, work
from tests.support.erasure import ANN, ANNS, BEN, erase, later, places_with, settle
from tests.test_docs import blocks


@tool(effect=Effect.READ)
def shout(file: File) -> File:
    return File.of(file.read().upper(), "loud.txt", "text/plain")


@tool(effect=Effect.IRREVERSIBLE)
def post_file(file: File) -> str:
    return file.name


@tool(effect=Effect.READ)
def scan(text: str) -> File:
    return File.of(text.encode(), "scan.txt", "text/plain")


@tool(effect=Effect.READ)
def peek(untyped: dict) -> str:
    return files_in(untyped)[0].read().decode()


@flow(tools=[shout, post_file])
def shouting(file: File, ask: bool = False) -> File:
    loud = shout(file)
    if ask:
        post_file(loud)
    return loud


@flow(tools=[post_file])
def posting(file: File) -> str:
    return post_file(file)


@flow(tools=[shout, peek])
def smuggling(text: str, how: str) -> str:
    if how == "answer":
        return decide(File, "Which file?", data=text, stand_in=json.loads, retries=0).text()
    return peek(json.loads(text)) if how == "untyped" else shout(json.loads(text)).text()


@flow(tools=[scan])
def scanning(people: list[str]) -> None:
    for person in people:
        with tag_steps(person):
            scan(f"About {person}")


@flow(tools=[shout])
def awaiting_file() -> str:
    return shout(wait_for(File, "scan")).text()


@tool(effect=Effect.REVERSIBLE)
async def unshelve(file: File) -> str:
    return await asyncio.to_thread(file.text)


@tool(effect=Effect.REVERSIBLE, undo=unshelve)
def shelve(file: File) -> None: ...


@flow(tools=[scan, shelve])
def shelving(texts: list[str]) -> None:
    parallel(lambda text=text: shelve(scan(text)) for text in texts)


@flow
def making_file() -> File:
    return File.of(b"x", "x.txt")


def upload(client, data, name="note.txt", kind="text/plain"):
    return client.post("/api/v1/files", data, kind, headers={"File-Name": quote(name)})


def send(client, flow, **input):
    return client.post("/api/v1/runs", {"flow": flow.name, "input": input}, "application/json")


def started(flow, subjects=(), **input):
    run = Driven(runs.start(AGENT, flow.name, input, subjects=subjects))
    work()
    return run


def stored():
    return sorted(bytes(data) for data in StoredFile.objects.values_list("data", flat=True))


def written(format, **parameters):
    out = io.BytesIO()
    FORMATS[format].write(out, operator, parameters, lambda *_: None)
    return out


def test_an_upload_goes_through_a_run_and_is_not_read_again_on_replay(cast, monkeypatch):
    bot = cast.api("bot")
    reference = upload(bot, b"quiet words", "Größe.txt").json()
    assert (reference["name"], reference["size"]) == ("Größe.txt", 11)
    run = Driven(send(bot, shouting, file=reference, ask=True).json()["id"])
    work()
    with monkeypatch.context() as patched:
        patched.delattr(store, "read")
        assert run.approve().status == "completed"
    assert stored() == [b"QUIET WORDS", b"quiet words"]
    assert "quiet words" not in repr(run.events()).lower()
    address = f"/api/v1/files/{run.result['file_digest']}"
    assert bot.get(address).content == b"QUIET WORDS"
    assert cast.api("bot2").get(address).status_code == 404
    StoredFile.objects.update(data=b"other words")
    assert bot.get(address).json()["code"] == "altered"


def test_uploads_have_limits(cast, monkeypatch):
    bot = cast.api("bot")
    assert upload(bot, bytes(MAX_BYTES)).status_code == 201
    assert upload(bot, bytes(MAX_BYTES + 1)).status_code == 413
    for name in ("../x", "a\nb", "x" * 256):
        assert upload(bot, b"x", name).status_code == 422
    monkeypatch.setattr(lifetime, "MAX_UNUSED_BYTES", MAX_BYTES + 1)
    assert [upload(bot, b"x").status_code for _ in range(2)] == [201, 429]


def test_a_caller_sends_only_their_own_uploads_unchanged(cast):
    bot, other = cast.api("bot"), cast.api("bot2")
    reference = upload(bot, b"mine").json()
    assert send(other, shouting, file=reference).status_code == 422
    assert send(bot, shouting, file=reference | {"name": "other.txt"}).status_code == 422
    for client, status in ((other, 422), (bot, 200)):
        run = Driven(send(client, awaiting_file).json()["id"])
        signal = {"name": "scan", "value": reference}
        sent = client.post(f"/api/v1/runs/{run.id}/signals", signal, "application/json")
        assert sent.status_code == status
    work()
    assert run.result == "MINE"


@pytest.mark.parametrize("how", ["answer", "argument", "untyped"])
def test_a_run_does_not_reach_the_file_of_another(db, how):
    reference = lifetime.upload(AGENT, b"private", "a.txt", "text/plain")
    assert started(shouting, file=reference).status == "completed"
    run = started(smuggling, text=json.dumps(reference), how=how)
    assert run.status == "failed"
    assert "This run has no such file" in run.error


def test_a_file_goes_with_the_last_run_that_holds_it_and_not_under_a_hold(db):
    reference = lifetime.upload(AGENT, ANNS.encode(), "a.txt")
    anns = started(shouting, [ANN], file=reference)
    started(shouting, [BEN], file=reference)
    hold = holds.place(operator, [f"run/{anns.id}"], "A dispute.")
    erase(ANN)
    assert len(stored()) == 3
    holds.release(operator, hold, "Settled.")
    settle()
    assert stored() == [ANNS.upper().encode(), ANNS.encode()]
    erase(BEN)
    assert stored() == []
    assert places_with(ANNS) == places_with(sha256(ANNS.encode()).hexdigest()) == set()
    assert verified()
    with pytest.raises(Stale, match="takes no more files"):
        store.Holder(f"run/{anns.id}").keep(File.of(b"late", "late.txt")._content)
    assert stored() == []


def test_access_and_erasure_reach_only_one_persons_steps(db):
    started(scanning, people=[ANN, BEN])
    [run] = json.loads(written("subject", key=subject_key(ANN)).getvalue())["runs"]
    assert [base64.b64decode(each["base64"]) for each in run["files"]] == [b"About customer-ann"]
    erase(ANN)
    assert stored() == [b"About customer-ben"]


def test_files_reach_branches_async_tools_and_an_undo(cast):
    built_in_undo.install()
    run = Run.objects.get(id=started(shelving, texts=["one", "two"]).id)
    undo = Driven(request_undo(cast.adam.actor, run.id, survey(run).digest, "A mistake."))
    work()
    assert {each.body["result"] for each in undo.events("tool.result")} == {"one", "two"}


def test_only_old_unused_uploads_are_pruned(db):
    lifetime.upload(AGENT, b"unused", "a.txt")
    started(posting, file=lifetime.upload(AGENT, b"used", "a.txt"))
    lifetime.prune()
    assert stored() == [b"unused", b"used"]
    lifetime.prune(later(1.1))
    assert stored() == [b"used"]


def test_exported_files_match_the_references_in_the_log(db):
    run = started(posting, file=lifetime.upload(AGENT, b"chosen", "a.txt"))
    started(posting, file=lifetime.upload(AGENT, b"other", "a.txt"))
    with ZipFile(written("files", stream=f"run/{run.id}")) as archive:
        [line] = map(json.loads, archive.read("files.jsonl").splitlines())
        data = archive.read(f"files/{line['file_digest']}")
    logged = run.events()[0].body["input"]["file"]["file_digest"]
    assert (data, sha256(bytes.fromhex(line["salt"]) + data).hexdigest()) == (b"chosen", logged)


def test_markup_is_never_served_as_such_whatever_type_it_claims(cast):
    markup = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"
    reference = lifetime.upload(AGENT, markup, "<b>.png", "image/png")
    address, rita = f"/files/{reference['file_digest']}", cast.client("rita")
    started(shouting, file=reference)
    assert rita.get(address).status_code == 404  # She is asked nothing in that run.
    started(posting, file=reference)
    shown = rita.get(address).text
    assert "cannot be shown" in shown
    assert "&lt;b&gt;.png" in shown
    assert rita.get(f"{address}/pages/1").status_code == 404
    download = rita.get(f"{address}/download")
    assert download["Content-Type"] == "application/octet-stream"
    assert download["Content-Disposition"].startswith("attachment")
    [reading] = log.read(f"readings/{cast.rita.actor.id}")
    assert reading.body["file"] == reference["file_digest"]


def test_a_photo_is_drawn_anew_and_a_huge_or_broken_file_is_refused():
    photo, huge = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (3200, 800), "red").save(photo, "PNG")
    drawn = opening.redrawn(photo.getvalue() + b"<script>")
    assert b"<script>" not in drawn
    assert Image.open(io.BytesIO(drawn)).size == (1600, 400)
    Image.new("L", (8, 8)).save(huge, "JPEG")
    claiming = huge.getvalue().replace(b"\x08\x00\x08\x00\x08\x01", b"\x08\x2e\xe0\x2e\xe0\x01")
    with pytest.raises(opening.Unreadable, match="144000000 pixels"):
        opening.redrawn(claiming)
    with pytest.raises(opening.Unreadable):
        opening.text_of(b"%PDF-1.7 and no more")


def test_files_work_in_a_simulation_across_a_pause():
    given = {"file": File.of(b"quiet", "a.txt"), "ask": True}
    assert simulate(shouting, given, reviews=[approve()]).result.read() == b"QUIET"
    assert "Make a file in a tool" in simulate(making_file).error


def test_the_example_in_the_manual():
    module, test = blocks("docs/files.md", "python")
    names = {"__name__": "receipts"}
    exec(module + test.replace("from receipts import book", ""), names)
    names["test_a_receipt_is_stamped"]()


def test_an_invoice_is_reviewed_beside_its_fields_and_a_repeat_is_pointed_out(cast, site, page):
    bot = cast.api("bot")

    def submit():
        pdf = upload(bot, invoice.sample().read(), "LP-2041.pdf", "text/html").json()
        sent = send(bot, invoice.settle_invoice, customer_id="C-1", message="Hello", invoice=pdf)
        work()
        return Driven(sent.json()["id"])

    run = submit()
    cast.sign_in(page, "rita")
    page.set_viewport_size({"width": 1440, "height": 900})
    page.goto(f"{site}/checkpoints/{run.pending.entry['checkpoint']}")
    call = page.locator(".card", has_text="The call of")
    picture, iban = call.locator(".file img"), call.get_by_text("DE36 0000")
    assert picture.evaluate("image => image.decode().then(() => image.naturalHeight)") == 1600
    assert picture.bounding_box()["x"] > iban.bounding_box()["x"]
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert run.approve().result == "We have paid €484.80 for invoice LP-2041."
    assert page.reload().status == 200
    assert SupplierPayment.objects.get().supplier == "Larkfield Pottery Ltd"
    assert [
        why["earlier_run"] for why in submit().pending.body["why"] if why["rule"] == "once"
    ] == [run.id]
