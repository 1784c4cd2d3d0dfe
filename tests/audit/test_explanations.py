"""The explanation of a run, which must expose nobody else."""

import re
from contextlib import suppress

import pytest

from approvals import runs
from audit import log
from audit.access import operator
from audit.errors import Forbidden, Invalid, Stale, TooLarge
from audit.explanations import records, scope
from audit.subjects import subject_key
from oversight import Denied, Effect, flow, tag_steps, tool
from tests.approvals.test_inbox import text
from tests.audit.test_incidents import AWKWARD, erase, pdf_text
from tests.support.driving import AGENT, Driven, publish, run, start, work
from tests.support.flows import mailing, payment, repayment
from tests.support.ledger import set_switch


@tool(effect=Effect.READ)
def look_up_tenant(name: str) -> dict[str, str]:
    return {"file": f"FILE-{name}"}


@tool(effect=Effect.IRREVERSIBLE)
def end_lease(name: str) -> None:
    pass


@tool(effect=Effect.IRREVERSIBLE)
def renew_lease(name: str) -> None:
    pass


@flow(tools=[look_up_tenant, end_lease, renew_lease])
def review_leases(names: list[str]) -> str:
    for name, act in zip(names, (renew_lease, end_lease), strict=True):
        with tag_steps(name), suppress(Denied):
            look_up_tenant(name)
            act(name)
    return " ".join(names)


def prepare(client, driven, name=None):
    address = f"/runs/{driven.id}/explanations"
    return client.post(address, {"name": name}) if name else client.get(address)


def offered(form):
    return re.findall(r'name="released" value="([^"]+)', form.text)


def produce(client, form, released=(), contact="Write to the office."):
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)', form.text))
    data = hidden | {"released": released, "contact": contact}
    return client.post(form.request["PATH_INFO"], data)


def both(client, address):
    """The page's whole source, and the PDF's text."""
    page = " ".join(client.get(address).text.split())
    return page, pdf_text(client.get(f"{address}.pdf").content)


def words(driven, subject=""):
    last = log.head_of(f"run/{driven.id}").seq
    return str(
        records.content(driven.id, records.produce(operator, driven.id, subject, last, [], "C"))
    )


def test_it_tells_who_judged_and_decided_and_quotes_only_what_was_ticked(cast):
    publish("rules: [{ask: pay, when: args.amount > 20, reason: RULE-REASON}]")
    rita, carla = cast.rita.actor, cast.client("carla")
    driven = run(repayment, by=cast.bot.actor, message=f"7 50 MESSAGE {AWKWARD}")
    driven.decide("approve", rita, reason="PRIVATE")
    work()
    driven.decide("approve", rita, reason="PRIVATE", arguments={"amount": "41.23"})
    work()
    assert f'href="/runs/{driven.id}/explanations"' in carla.get(f"/runs/{driven.id}").text
    form = prepare(carla, driven)
    assert "PRIVATE" not in form.text
    (bare,) = {produce(carla, form).url for _ in range(2)}
    full = produce(carla, form, offered(form)).url
    texts = ["MESSAGE", "RULE-REASON", "41.23", "We are looking into it", "Which order and amount"]
    staff = ["PRIVATE", "rita", "carla", rita.id, cast.carla.actor.id, cast.bot.actor.id]
    for shown in both(carla, bare):
        assert [each for each in texts + staff if each in shown] == []
        for said in (
            "No AI model gave a judgement",
            "Simple rules stood in for an AI model once. A person decided twice.",
            "without asking a person, because it can be undone",
            "A person changed its details",
            "Pay: carried out.",
            "actual reasoning",
            "Write to the office.",
        ):
            assert said in shown
    page, document = both(carla, full)
    for shown in (page, document):
        assert [each for each in texts + staff if each in shown] == texts
    assert "<b>" not in page
    assert '[U+0000] #panic("x") *bold* $x$ =1+1 <b>tag</b>' in document
    logged = log.read(records.stream_of(driven.id))
    assert [(each.type, each.entry["actor"]) for each in logged] == [
        ("run.explained", cast.carla.actor.id)
    ] * 2
    assert "MESSAGE" not in str(logged)


def test_a_real_model_is_named_as_one(db, claude):
    claude.reply({"order": 7, "amount": "5"})
    driven = start(repayment, message="Five back, please")
    work("claude-sonnet-5-6")
    told = words(driven)
    assert "An AI model (anthropic:claude-sonnet-5-6) judged" in told
    assert "stood in" not in told
    assert "had not finished" in told


def test_refusals_and_doubt_are_told_without_the_reasons_that_staff_gave(cast):
    carla = cast.client("carla")
    rejected = run(payment, order=1, amount=5).reject("PRIVATE")
    stopped = run(payment, order=2, amount=5)
    runs.stop(cast.adam.actor, stopped.id, "PRIVATE")
    set_switch("bank", "errs")
    doubtful = run(payment, order=3, amount=5).approve()
    publish("rules: [{deny: pay}]")
    denied = run(payment, order=4, amount=5)
    for driven, said in [
        (rejected, "because a person rejected a step. Pay: rejected by a person."),
        (stopped, "stopped before it had finished. Pay: not carried out."),
        (doubtful, "does not show whether it took effect"),
        (denied, "because a rule refused a step. Pay: refused by a rule."),
    ]:
        form = prepare(carla, driven)
        page = text(carla.get(produce(carla, form, offered(form)).url))
        assert said in page
        assert "PRIVATE" not in page + form.text


def test_other_peoples_steps_stay_out_even_once_their_tags_are_erased(cast):
    publish("rules: [{allow: renew_lease}]")
    carla, driven = cast.client("carla"), run(review_leases, names=["ann", "bob"]).reject()
    assert "Whom is it for?" in prepare(carla, driven).text
    assert prepare(carla, driven, "eve").status_code == 422
    form, bobs = prepare(carla, driven, " ANN "), prepare(carla, driven, "bob")
    assert ("FILE-ann" in form.text, "FILE-bob" in form.text) == (True, False)
    theirs = sorted({*offered(bobs)} - {*offered(form)})
    refused = produce(carla, form, theirs[:1], "Kept text")
    assert (refused.status_code, "Kept text" in refused.text) == (409, True)
    with pytest.raises(Invalid, match="Say whom"):
        words(driven)
    address = produce(carla, form, [key for key in offered(form) if "input" not in key]).url
    for shown in both(carla, address):
        assert all(each in shown for each in ("FILE-ann", "Renew lease: carried out", "has ended"))
        assert not re.search("bob|end lease|rejected", shown, re.IGNORECASE)
    erase("bob")
    later = words(driven, subject_key("ann"))
    assert ("renew lease" in later, "end lease" in later) == (True, False)
    assert "Some steps have been erased" in later
    erase("ann")
    for shown in both(carla, address):
        assert not re.search("FILE|end lease", shown)
        assert "has been erased" in shown
    assert subject_key("ann") not in str(log.read(records.stream_of(driven.id)))


def test_an_explanation_covers_what_the_officer_saw_and_no_more(cast, monkeypatch):
    carla = cast.client("carla")
    driven = Driven(runs.start(AGENT, mailing.name, {"text": "Hi"}, subjects=["ann"]))
    form = prepare(carla, driven)
    work()
    assert "had not finished" in carla.get(produce(carla, form).url).text
    assert produce(carla, form, contact="").status_code == 422
    with pytest.raises(Stale):
        records.produce(operator, driven.id, "", 1, ["3.result"], "C")
    with pytest.raises(Forbidden):
        records.produce(cast.adam.actor, driven.id, "", 1, [], "C")
    for wrong in ("nothing/explanations", f"{driven.id}/explanations/{10**30}"):
        assert carla.get(f"/runs/{wrong}").status_code == 404
    monkeypatch.setattr(scope, "MAX_EVENTS", 3)
    with pytest.raises(TooLarge):
        words(driven)
