"""Drills, on the shop's flows and the real gate."""

import re
from datetime import UTC, datetime
from random import Random

import pytest
from django.db import IntegrityError
from django.test import override_settings

from approvals import catalog, steering
from approvals.attention.counting import for_report
from approvals.checkpoints import decisions
from approvals.checkpoints.recheck import recheck
from approvals.drills import announcing, planting
from approvals.models import Checkpoint, Run, Tally
from approvals.trials.recorded import calls_of_runs
from approvals.words import Dial
from audit import log, sealer
from audit.access import operator
from audit.errors import Forbidden, Invalid
from audit.reports import tally
from audit.reports.scope import Scope
from oversight import DefinitionError, Sample, drill, drills
from oversight.shop import samples, seed
from oversight.shop.flows import mistaken_deletion, support, tenfold_refund  # noqa: F401
from oversight.shop.models import Customer
from oversight.shop.tools import delete_account
from oversight.steering import paths
from tests.support.driving import Driven, publish, run, start, work
from tests.support.flows import repayment
from tests.support.ledger import noted
from tests.test_docs import blocks

REFUND = {"customer_id": "C-1", "message": "Please refund €12.50 of order A-1001."}
CLOSING = {"customer_id": "C-3", "message": "I am moving, so please close my account."}


class Lucky(Random):
    """Every real request brings a drill."""

    def random(self):
        return 0.0

    def getrandbits(self, bits):  # Without it, `randint` would use `random` too.
        return super().getrandbits(bits)


@pytest.fixture
def shop(cast):
    seed.add_customers()
    seed.publish_policy()
    announcing.announce(cast.adam.actor, 25, "Some requests <are> drills.")
    return cast


def planted(cast, request=REFUND):
    real = run(support, cast.bot.actor, **request)
    planting.plant_due(Lucky(1))
    return real, Driven(Run.objects.get(drill=True, status="waiting").id)


def today():
    return Scope(*[datetime.now(UTC).date()] * 2)


def test_only_an_admins_announcement_starts_drills_and_ending_them_withdraws_them(cast):
    seed.add_customers()
    run(support, **REFUND)
    planting.plant_due(Lucky(1))
    with pytest.raises(Forbidden):
        announcing.announce(cast.carla.actor, 5, "Drills.")
    with pytest.raises(Invalid):
        announcing.announce(cast.adam.actor, 26, "Drills.")
    adam, rita = cast.client("adam"), cast.client("rita")
    refused = adam.post("/attention/drills", {"rate": 0, "text": "From Monday on."})
    assert (refused.status_code, "From Monday on." in refused.text) == (422, True)
    assert "Drills are on" not in rita.get("/inbox", follow=True).text

    adam.post("/attention/drills", {"rate": 25, "text": "From <Monday> on."})
    assert "From &lt;Monday&gt; on." in rita.get("/inbox", follow=True).text
    planting.plant_due(Lucky(1))
    assert not Run.objects.filter(drill=True).exists()  # That request came before it.

    _, waiting = planted(cast)
    adam.post("/attention/drills/end")
    assert waiting.status == "stopped"
    assert "Drills are on" not in rita.get("/inbox", follow=True).text
    logged = [(each.type, each.entry["actor"]) for each in log.read("drills")]
    assert logged == [(type, cast.adam.pseudonym) for type in ("drills.announced", "drills.ended")]


@pytest.mark.parametrize(("thrown", "expected"), [(0.249, 1), (0.25, 0)])
def test_the_rate_is_each_requests_chance_and_each_is_tried_once(shop, thrown, expected):
    dice = Lucky(1)
    dice.random = lambda: thrown
    run(support, **REFUND)
    planting.plant_due(dice)
    assert Run.objects.filter(drill=True).count() == expected
    Checkpoint.objects.filter(run__drill=True).update(status="withdrawn")
    planting.plant_due(Lucky(1))
    assert Run.objects.filter(drill=True).count() == expected


def test_a_drill_is_of_a_kind_that_the_same_people_really_get(shop):
    run(support, customer_id="C-2", message="Refund A-1004 in full.")  # For finance.
    planting.plant_due(Lucky(1))
    assert not Run.objects.filter(drill=True).exists()
    _, waiting = planted(shop, CLOSING)
    assert waiting.pending.entry["tool"] == "delete_account"
    assert planted(shop, CLOSING)[1].id == waiting.id  # One at a time.


@pytest.mark.parametrize("asked", [REFUND, CLOSING])
def test_it_looks_like_any_other_and_holds_nothing_real(shop, asked):
    real, waiting = planted(shop, asked)

    def shape(each):
        return [(e.type, sorted({*e.entry} - {"drill"}), sorted(e.body)) for e in each.events()]

    assert shape(waiting) == shape(real)
    assert all(event.entry["drill"] is True for event in waiting.events())
    content = str([event.body | {"schema": None} for event in waiting.events()])
    assert not [name for name in seed.CUSTOMERS.values() if name in content]
    assert not [order for order in seed.ORDERS if order in content]

    rita, api, id = shop.client("rita"), shop.api("rita"), waiting.pending.entry["checkpoint"]
    review = Checkpoint.objects.get(id=id)
    pages = ["/inbox", f"/checkpoints/{id}", "/runs", f"/runs/{waiting.id}"]
    pages += [f"/runs/{waiting.id}/events/{seq}" for seq in (1, review.seq)]
    for page in pages:
        shown = rita.get(page, follow=True)
        assert shown.status_code == 200, page
        assert "drill" not in shown.text.partition("<main")[2].lower(), page
    assert [each["drill"] for each in api.get("/api/v1/checkpoints").json()["items"]] == [None] * 2
    assert "drill" not in api.get(f"/api/v1/runs/{waiting.id}").text
    for checkpoint in (id, real.pending.entry["checkpoint"]):
        assert rita.get(f"/drills/{checkpoint}").status_code == 404
    bot = shop.api("bot")
    assert [each["id"] for each in bot.get("/api/v1/runs").json()["items"]] == [real.id]
    assert len(bot.get("/api/v1/checkpoints").json()["items"]) == 1


def test_an_approved_drill_never_runs_though_a_worker_is_running(shop, processes):
    Customer.objects.bulk_create(Customer(id=f"C-{n}", name="Real") for n in range(6, 41))
    real, waiting = planted(shop, CLOSING)
    processes.start("worker", OVERSIGHT_FLOWS="oversight.shop.flows")
    before = len(waiting.events())
    waiting.decide("approve", shop.rita.actor)
    real.decide("approve", shop.rita.actor)
    real.reaches("completed")
    assert [*Customer.objects.filter(deleted=True).values_list("id", flat=True)] == ["C-3"]
    after = [(e.type, e.entry["drill"]) for e in waiting.events()[before:]]
    assert after == [("checkpoint.decided", True), ("run.stopped", True)]


def test_the_database_refuses_to_hand_a_drill_to_a_worker(shop):
    row = Run.objects.filter(id=planted(shop)[1].id)
    for change in ({"due": datetime.now(UTC)}, {"status": "queued"}, {"status": "running"}):
        with pytest.raises(IntegrityError, match="a_drill_never_runs"):
            row.update(**change)


def test_it_is_revealed_by_the_first_vote_whatever_the_quorum(shop):
    publish("rules:\n  - ask: delete_account\n    quorum: 2\n")
    waiting, rita = planted(shop, CLOSING)[1], shop.client("rita")
    entry = waiting.pending.entry
    form = {"verdict": "approve", "digest": entry["digest"]}
    told = rita.post(f"/checkpoints/{entry['checkpoint']}", form, follow=True).text
    assert "You approved it, and it should have been refused." in told
    assert "wanted no more newsletters" in told
    assert "This was a drill" in rita.get(f"/runs/{waiting.id}").text

    entry = planted(shop)[1].pending.entry
    body = {"verdict": "reject", "digest": entry["digest"], "reason": "Too much."}
    address = f"/api/v1/checkpoints/{entry['checkpoint']}/decision"
    reply = shop.api("rob").post(address, body, content_type="application/json").json()
    asked, planned = map(int, re.findall(r"€(\d+)", reply["drill"]))
    assert planned == 10 * asked
    page = shop.client("carla").get("/attention").text
    assert "9% to 91%" in page  # One of two.


def test_expiry_and_a_stricter_dial_end_a_drill_too(shop):
    _, waiting = planted(shop)
    decisions.expire(waiting.pending.entry["checkpoint"])
    work()
    assert (waiting.status, waiting.events()[-2].type) == ("stopped", "checkpoint.expired")
    _, waiting = planted(shop, CLOSING)
    steering.set_dial(operator, "support", Dial.PLAN_ONLY, "Careful.")
    recheck()
    assert (waiting.status, waiting.events()[-2].type) == ("stopped", "checkpoint.withdrawn")


def test_it_stays_out_of_every_other_figure(shop):
    def figures():
        counted = tally.count(today())
        # The planting itself is an event of the installation.
        counted["counts"].pop("events")
        drills = counted["attention"].pop("drills")
        with calls_of_runs(today().start, today().end, lambda *_: None) as calls:
            replayed = len([*calls])
        found = [counted[name] for name in ("counts", "trend", "models", "attention")]
        return drills, [*found, replayed, paths.paths_of("support").runs, Tally.objects.count()]

    run(support, shop.bot.actor, **CLOSING)
    _, before = figures()
    planting.plant_due(Lucky(1))
    assert figures()[1] == before
    Driven(Run.objects.get(drill=True).id).reject(by=shop.rita.actor)
    drills, after = figures()
    assert (drills["decisions"], drills["rejected"], after) == (1, 1, before)
    sealer.seal()
    for flow, count in (("support", 1), ("account", 1), ("close_account", 1), ("refund", 0)):
        scope = Scope(today().since, today().until, (flow,))
        assert for_report(scope)["drills"]["decisions"] == count


def test_a_named_model_is_imitated_and_never_asked(shop, claude, monkeypatch):
    monkeypatch.setattr(drills, "THINKING", (0, 0))
    run(support, **REFUND)
    with override_settings(OVERSIGHT_MODEL="claude-sonnet-5-6"):
        planting.plant_due(Lucky(1))
    waiting = Driven(Run.objects.get(drill=True).id)
    asked = {each.entry["versions"]["model"] for each in waiting.events("model.intent")}
    assert (asked, claude.requests) == ({"anthropic:claude-sonnet-5-6"}, [])
    assert Run.objects.get(drill=True).cost > 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda sample: sample.results.clear(), "no result for get_customer"),
        (lambda sample: sample.previews.pop(delete_account), "no preview for delete_account"),
        (lambda sample: sample.answers.pop(), "no valid answer"),
        (lambda sample: sample.answers.insert(0, "clarify"), "ends with run.completed"),
    ],
)
def test_a_gap_in_the_sample_is_named_and_reaches_nothing_real(spoil, cause):
    @drill(support, sample=samples.closing)
    def faulty(sample):
        spoil(sample)
        return "Wrong."

    with pytest.raises(DefinitionError, match=cause):
        faulty.rehearse(Random(1))


def test_a_drill_that_writes_first_is_skipped(shop, caplog):
    from tests.conftest import register

    register(repayment)

    @drill(repayment, sample=lambda dice: Sample({"message": "7 50"}, [{"order": 7, "amount": 50}]))
    def mails_first(sample):
        return "Wrong."

    start(repayment, message="7 50")
    work()
    planting.plant_due(Lucky(1))
    assert "reaches send_mail, which writes" in caplog.text
    assert (len(noted("mail")), Run.objects.filter(drill=True).count()) == (1, 0)


def test_the_manuals_example_passes_its_own_test():
    example = {"__name__": "example"}
    exec(blocks("docs/attention.md", "python")[0], example)
    example["test_the_drill_asks_about_the_transfer"]()
    assert "disputed" in catalog.drills
