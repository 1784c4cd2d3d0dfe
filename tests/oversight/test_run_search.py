"""Finding a run by its title or references."""

import re

import pytest

from approvals import runs, search, visibility
from approvals.models import RunWord
from audit import sealer
from audit.erasure import erasing, requests
from oversight import flow, name_run
from tests.approvals.test_inbox import text
from tests.support.driving import AGENT, publish, run, work
from tests.support.flows import pay, payment


@flow(tools=[pay])
def titled(title: str, references: list[str], then: str = "") -> None:
    name_run(title, references)
    if then:
        pay(1, 1)
        name_run(then)


def catch_up():
    sealer.seal()
    search.follow_log()


def find(client, words, address="/runs/search"):
    return client.post(address, {"words": words}, follow=True)


def found(reply):
    return re.findall(r'class="row-link" href="/runs/(\w+)"', reply.text)


@pytest.mark.parametrize("few", [1, search.FEW])
def test_every_word_must_be_in_the_title_or_a_reference(cast, monkeypatch, few):
    monkeypatch.setattr(search, "FEW", few)
    monkeypatch.setattr("approvals.following.BATCH", 3)
    first = run(titled, title="Rückgabe für Frau Weiß", references=["INV-4711"]).id
    second = run(titled, title="Rückgabe", references=["inv4712", "order 9"]).id
    catch_up()
    client = cast.client("carla")
    for words, ids in {
        "RÜCKGABE inv": [second, first],
        "weiss \uff14\uff17\uff11\uff11": [first],
        "INV-4712": [second],
        "4711 order": [],
        "Rück": [],
        " ": [second, first],
    }.items():
        assert found(find(client, words)) == ids, words


def test_a_search_keeps_to_what_one_may_see_and_to_the_filters(cast):
    publish("rules: [{ask: pay, when: args.amount > 5, reviewers: finance}]")
    open_to_all, for_finance = (run(payment, order=7, amount=n) for n in (5, 6))
    open_to_all.approve()
    catch_up()
    fiona = cast.client("fiona")
    assert found(find(cast.client("rita"), "order 7")) == [open_to_all.id]
    assert found(find(fiona, "order 7")) == [for_finance.id, open_to_all.id]
    filtered = find(fiona, "order 7", "/runs/search?status=waiting&after=0")
    assert found(filtered) == [for_finance.id]
    assert 'type="hidden" name="find" value="' in filtered.text


@pytest.mark.parametrize("few", [1, visibility.FEW])
def test_someone_who_sees_few_runs_gets_the_same_lists(cast, monkeypatch, few):
    monkeypatch.setattr(visibility, "FEW", few)
    publish("""rules:
    - {ask: pay, when: args.order % 2 == 0, reviewers: finance}
    - {ask: pay, when: args.order % 3 == 0, reviewers: legal}""")
    open_to_all, finance, legal, both = (run(payment, order=n, amount=1).id for n in (1, 2, 3, 6))
    own = run(payment, cast.rita.actor, order=3, amount=1).id
    requested = runs.start(AGENT, "payment", {"order": 3, "amount": 1}, on_behalf_of="rita")
    work()
    assert bool(visibility.shortcut(cast.rita.actor, "id")) == (few > 1)
    for who, ids in {
        "rita": [open_to_all, own, requested],
        "fiona": [open_to_all, finance, both],
        "carla": [open_to_all, finance, legal, both, own, requested],
    }.items():
        api = cast.api(who)
        assert found(cast.client(who).get("/runs")) == ids[::-1]
        assert [each["id"] for each in api.get("/api/v1/runs").json()["items"]] == ids[::-1]
        assert [each["run"] for each in api.get("/api/v1/checkpoints").json()["items"]] == ids
    bots = run(payment, cast.bot.actor, order=3, amount=1).id
    for who, ids in {"bot": [bots], "bot2": []}.items():
        listed = cast.api(who).get("/api/v1/checkpoints").json()["items"]
        assert [each["run"] for each in listed] == ids


def test_the_words_are_in_no_address_and_stay_in_the_box(cast):
    reply = find(cast.client("rita"), "Annabelle <b>")
    address = reply.redirect_chain[-1][0]
    assert "Annabelle" not in address
    assert 'value="Annabelle &lt;b&gt;"' in reply.text
    other = cast.client("rob").get(address)
    assert (other.status_code, "Annabelle" in other.text) == (422, False)
    assert cast.client("rita").get("/runs?find=ü").status_code == 422
    for words in ("?!", "a" * 601, " ".join(map(str, range(13)))):
        reply = find(cast.client("rita"), words)
        assert (reply.status_code, "1 to 12 words" in text(reply)) == (422, True)
        assert f'value="{words}"' in reply.text


def test_a_new_title_replaces_the_old(cast):
    renamed, client = run(titled, title="Draft", references=[], then="Final"), cast.client("carla")
    catch_up()
    assert found(find(client, "draft")) == [renamed.id]
    renamed.approve()
    catch_up()
    assert [found(find(client, words)) for words in ("draft", "final")] == [[], [renamed.id]]


@pytest.mark.parametrize("indexed_first", [True, False])
def test_erasure_leaves_no_word(cast, indexed_first):
    runs.start(AGENT, "titled", {"title": "Ann Lee", "references": ["7"]}, subjects=["ann"])
    kept = runs.start(AGENT, "titled", {"title": "Bo Lee", "references": []})
    work()
    if indexed_first:
        catch_up()
        assert RunWord.objects.count() == 5
    requests.request(cast.carla.actor, "ann", "She asked.")
    erasing.sweep()
    catch_up()
    assert [*RunWord.objects.values_list("run", flat=True)] == [kept, kept]
    assert found(find(cast.client("carla"), "lee")) == [kept]
