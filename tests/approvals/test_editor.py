"""An admin's way from the form to a version in force, through the pages."""

import html
import re
import threading

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from approvals import control
from approvals.accounts.users import change_user
from approvals.editor.changes import keyed
from approvals.models import Draft
from approvals.policy import drafts, publishing, versions
from approvals.policy.parse import parse
from audit import log
from audit.access import operator
from audit.errors import Refused
from tests.support.driving import publish, run
from tests.support.flows import payment

ORG = "organisation"
LAYER = f"/policy/layers/{ORG}"
ASK = "  - ask: pay  # Since March.\n    when: args.amount > 500\n    quorum: 2\n"
DENY = "  - deny: send_mail\n"
BASE = f"# Ours.\nrules:\n{ASK}{DENY}"
LOOSER, TIGHTER = BASE.replace("quorum: 2", "quorum: 1"), BASE.replace("500", "100")


def hidden(page, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', page.text)[1])


def words(page):
    return html.unescape(page.text)


def logged():
    return [event.type.removeprefix("policy.") for event in log.read("policy")]


class Admin:
    def __init__(self, cast, name):
        self.client, self.actor = cast.client(name), getattr(cast, name).actor

    draft = property(lambda self: Draft.objects.get(author=self.actor.id))

    def get(self, url):
        return self.client.get(url if url.startswith("/") else f"{LAYER}/{url}")

    def post(self, url, **data):
        return self.client.post(url if url.startswith("/") else f"{LAYER}/{url}", data, follow=True)

    def type(self, text, tab=None):
        started_from = hidden(tab or self.get("draft/yaml"), "started_from")
        sent = {"text": text, "started_from": started_from}
        return self.post("draft/yaml", **{n: t.replace("\n", "\r\n") for n, t in sent.items()})

    def act(self, act, url="draft/review", tab=None, reason="Because."):
        return self.post(url, act=act, seen=hidden(tab or self.get(url), "seen"), reason=reason)

    def propose(self, text=LOOSER):
        self.type(text)
        self.act("publish")
        return f"/policy/proposals/{self.draft.id}"

    def rule_url(self, place):
        return f"draft/rules/{[*keyed(parse(drafts.of(self.actor, ORG).text, ORG).rules)][place]}"

    def resend(self, url, **changed):
        """Sends a rule's form as it was shown, but for `changed`."""
        form = self.get(url).context["form"]
        shown = {field.name: field.value() or "" for field in form}
        return self.post(url, **shown | changed)


@pytest.fixture
def adam(cast, monkeypatch):
    # The test client can then say what a page was drawn from.
    from django.template import Template
    from django.test.utils import instrumented_test_render

    monkeypatch.setattr(Template, "_render", instrumented_test_render)
    publish(BASE)
    return Admin(cast, "adam")


@pytest.fixture
def ada(cast):
    return Admin(cast, "ada")


def condition(subject, comparison, value, row=0):
    return {f"subject-{row}": subject, f"comparison-{row}": comparison, f"value-{row}": value}


def test_a_rule_from_the_form_tightens_at_once(adam):
    rule = condition("args.amount", ">", "12.50") | condition("flow", "==", "payment", 1)
    for _ in ("a click", "a second click"):
        adam.post("draft/rules/new", verdict="deny", tool="pay", quorum="3", **rule)
    added = """  - deny: pay\n    when: 'args.amount > 12.50 && flow == "payment"'\n"""
    assert parse(adam.draft.text, ORG) == parse(BASE + added, ORG)
    assert adam.draft.text.startswith(BASE)
    assert run(payment, order=1, amount=13).status == "waiting"
    tab = adam.get("draft/review")
    assert 'Deny pay when amount is more than 12.50 and the flow is "payment".' in words(tab)
    assert adam.act("publish", tab=tab, reason=" ").status_code == 422
    assert "Version 2 is in force" in adam.act("publish", tab=tab).text
    assert adam.act("publish", tab=tab).status_code == 409
    assert logged() == ["published", "drafted", "published"]
    assert [run(payment, order=1, amount=n).status for n in (12, 13)] == ["waiting", "denied"]


def test_the_form_refuses_what_it_could_misread_and_keeps_what_was_typed(adam):
    for sent, cause in [
        (condition("args.amount", ">", "12,50"), "can be read in two ways"),
        (condition("args.amount", ">", "2.000"), "can be read in two ways"),
        (condition("args.amount", ">", "5 || true"), "Write a number"),
        (condition("args.amount", "contains", "5"), "valid choice"),
        (condition("args.nothing", ">", "5"), "valid choice"),
        (condition("", "==", "5"), "Choose what to compare"),
        (condition("flow", "==", "paymnt"), "Write one of"),
        ({"past": "limit", "over": "2,000", "within": "1d"}, "can be read in two ways"),
        ({"past": "limit", "within": "1d"}, "Fill this in"),
        ({"when": "amount >"}, "valid CEL"),
        ({"quorum": "0"}, "greater than or equal to 1"),
    ]:
        page = adam.post("draft/rules/new", verdict="ask", tool="pay", reason="Typed.", **sent)
        assert (page.status_code, cause in page.text, "Typed." in page.text) == (422, True, True)
    assert not Draft.objects.exists()


def test_limits_earlier_steps_and_settings(adam):
    limit = {"over": "2000", "sum": "args.amount", "per": "args.order", "within": "1d"}
    step = {"unless_after": "order_total", "same": "args.order"}
    adam.post("draft/rules/new", verdict="ask", tool="pay", past="limit", **limit, **step)
    adam.post("draft/rules/new", verdict="deny", tool="pay", past="step", **limit, **step)
    opened = {"providers": "any", "initial-providers": "any", "max_steps": "", "max_spend": ""}
    adam.post("draft/settings", **opened | {"providers": "none", "max_steps": "50"})
    assert adam.post("draft/settings", **opened | {"max_spend": "2,50"}).status_code == 422
    page = adam.post("draft/settings", **opened | {"max_spend": "2.50"})  # From an older tab.
    for said in [
        "once the total amount per order would go over 2,000 in 1 day",
        "Deny pay unless order_total has returned earlier in the run with the same order.",
        *("no provider", "at most 50 steps", "at most $2.50"),
    ]:
        assert said in page.text
    page = adam.post("draft/settings", **opened | {"providers": "anthropic, local"})
    assert "anthropic and local" in page.text


@pytest.mark.parametrize("when", ["args.amount>1.500&&facts.new", "args.amount > 5 || facts.new"])
def test_a_condition_that_was_not_touched_keeps_its_text(adam, when):
    text = BASE.replace("args.amount > 500", f"{when}\n    over: 3\n    within: 36h")
    publish(text)
    adam.resend(adam.rule_url(0), quorum="3")
    assert adam.draft.text == text.replace("quorum: 2", "quorum: 3")


def test_a_form_finds_its_rule_after_another_tab_has_moved_or_changed_it(adam):
    first, second = adam.rule_url(0), adam.rule_url(1)
    for _ in ("a click", "a second click"):
        adam.post(f"{first}/remove")
    adam.resend(second, reason="No mail.")
    assert adam.post(second, verdict="deny", tool="send_mail", reason="No mail.").status_code == 200
    assert adam.draft.text == f"# Ours.\nrules:\n{DENY}    reason: No mail.\n"
    page = adam.post(second, verdict="ask", tool="send_mail", reason="Typed.")
    assert (page.status_code, "Typed." in page.text, "as a new rule" in page.text) == (409, 1, 1)


def test_yaml_is_saved_with_its_errors_uploaded_and_downloaded(adam):
    assert "you have no draft" in adam.type(BASE).text
    for broken in (BASE + "  - deny: [\n", BASE.replace("args.amount", "args.amont")):
        assert re.search(r"Error on <a[^>]*>line \d", adam.type(broken).text)
        assert adam.get("draft/yaml?download").text == broken
        assert adam.get("draft").status_code == 200
        assert adam.act("publish").status_code == 422
    assert "NUL" in adam.type("rules: \0").text

    def upload(content):
        file = SimpleUploadedFile("policy.yaml", content)
        return adam.post("draft/yaml", upload="", file=file, started_from=adam.draft.text)

    assert "not text in UTF-8" in upload(TIGHTER.encode("utf-16")).text
    upload(TIGHTER.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (adam.draft.text, adam.get("download").text) == (TIGHTER, BASE)
    adam.act("discard")
    assert (Draft.objects.count(), logged()[-1]) == (0, "discarded")


def test_two_tabs_lose_nothing(adam):
    tab = adam.get("draft/yaml")
    adam.type(TIGHTER, tab)
    adam.type(BASE + "  - deny: order_total\n", tab)
    both = TIGHTER + "  - deny: order_total\n"
    assert adam.draft.text == both
    clash = adam.type(BASE.replace("500", "300"), tab)
    assert (clash.status_code, adam.draft.text) == (409, both)
    assert "args.amount > 100" in words(clash)
    adam.type(clash.context["typed"].text, clash)
    assert adam.draft.text == both.replace("100", "300")


def test_two_admins_lose_nothing(adam, ada):
    adam.type(TIGHTER)
    tab = adam.get("draft/review")
    ada.type(BASE + "  - deny: order_total\n")
    ada.act("publish")
    again = adam.act("publish", tab=tab, reason="Typed.")
    assert (again.status_code, "Typed." in again.text) == (409, True)
    adam.act("publish", tab=again)
    assert versions.in_force(ORG) == TIGHTER + "  - deny: order_total\n"


@pytest.mark.parametrize(("choice", "amount"), [("keep-mine", "50"), ("keep-theirs", "100")])
def test_changes_to_one_rule_are_both_shown(adam, choice, amount):
    adam.type(BASE.replace("500", "50") + "  - deny: order_total\n")
    publish(TIGHTER)
    page = adam.act("publish")
    assert (page.status_code, versions.in_force(ORG)) == (409, TIGHTER)
    assert re.search(r"(?s)In force now.*amount > 100.*Yours.*amount > 50\n", words(page))
    adam.act(choice)
    adam.act("publish")
    assert versions.in_force(ORG) == BASE.replace("500", amount) + "  - deny: order_total\n"


def test_racing_submissions_publish_once(adam, ada):
    adam.type(TIGHTER)
    ada.type(BASE.replace("500", "300"))
    sent = [(who.actor, ORG, drafts.fingerprint(who.draft), "Mine.") for who in (adam, ada)] * 2
    ready, outcomes = threading.Barrier(len(sent)), []

    def submit(*arguments):
        ready.wait()
        try:
            outcomes.append(publishing.submit(*arguments))
        except Refused as refusal:
            outcomes.append(refusal.status)
        connection.close()

    threads = [threading.Thread(target=submit, args=each) for each in sent]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert (sorted(outcomes), Draft.objects.count()) == ([2, 409, 409, 409], 1)


def test_loosening_needs_a_second_admin(adam, ada):
    url = adam.propose()
    assert versions.in_force(ORG) == BASE
    assert "adam proposes a change" in ada.get("/runs").text
    tab = ada.get(url)
    assert "the quorum falls from 2 to 1" in tab.text
    assert adam.act("approve", url, tab).status_code == 403
    assert ada.act("decline", url, reason="").status_code == 422
    ada.act("decline", url, reason="Too risky.")
    assert "Too risky." in adam.get("draft/review").text
    adam.act("publish")
    adam.act("withdraw")
    assert ada.act("approve", url, tab).status_code == 409
    adam.act("publish")
    assert [ada.act("approve", url, tab).status_code for _ in range(2)] == [200, 409]
    assert versions.in_force(ORG) == LOOSER
    assert " ".join(logged()[2:]) == (
        "proposed declined proposed withdrawn proposed approved published"
    )
    assert "adam, approved by ada" in ada.get("history").text


def test_an_approval_is_bound_to_the_text_and_the_layer_that_were_shown(adam, ada):
    url = adam.propose()
    tab = ada.get(url)
    adam.propose(LOOSER + "  - allow: pay\n")
    assert ada.act("approve", url, tab).status_code == 409
    newer = f"max_steps: 9\n{BASE}"
    publish(newer)
    assert (ada.act("approve", url).status_code, versions.in_force(ORG)) == (409, newer)
    assert "proposes a change" not in ada.get("/policy").text
    assert "propose it again" in adam.get("/policy").text
    adam.act("keep-mine")
    adam.act("publish")
    ada.act("approve", url)
    assert versions.in_force(ORG) == f"max_steps: 9\n{LOOSER}  - allow: pay\n"


def test_the_only_active_admin_loosens_alone_and_a_former_one_not_at_all(cast, adam, ada):
    url = ada.propose()
    change_user(operator, cast.ada, roles=["reviewer"])
    assert adam.act("approve", url).status_code == 403
    adam.type(LOOSER)
    adam.act("publish")
    assert versions.in_force(ORG) == LOOSER


def test_rolling_back_takes_the_same_path_and_replaces_no_draft(adam):
    publish("rules: []\n", "flow:payment")
    publish(TIGHTER)
    assert re.findall(r">Version (\d):", adam.get("history").text) == ["3", "1"]
    assert re.search(r"(?s)<del>[^<]*than 500.*than 100", adam.get("/policy/versions/3").text)
    adam.type(TIGHTER + "# Mine.\n")
    assert "would replace your draft" in adam.post("/policy/versions/1/roll-back").text
    adam.act("discard")
    assert "Ask a second admin" in adam.post("/policy/versions/1/roll-back").text
    assert (adam.draft.text, versions.in_force(ORG)) == (BASE, TIGHTER)


def test_who_may_read_and_who_may_edit(cast, adam):
    proposal = adam.propose()
    publish(BASE, "managed")
    read = ["/policy", "/policy/history", "/policy/versions/1", LAYER, f"{LAYER}/download"]
    pages = ["", "/yaml", "/settings", "/rules/new", "/review"]
    edited = [f"{LAYER}/draft{page}" for page in pages] + [proposal]
    posted = [*edited, f"{LAYER}/{adam.rule_url(0)}/remove", "/policy/versions/1/roll-back"]
    carla, rita = cast.client("carla"), cast.client("rita")
    assert {carla.get(url).status_code for url in read} == {200}
    assert {rita.get(url).status_code for url in read} == {403}
    assert {carla.get(url).status_code for url in edited} == {403}
    assert {carla.post(url).status_code for url in posted} == {403}
    managed = [url.replace(ORG, "managed") for url in posted if ORG in url][1:]
    managed.append("/policy/versions/2/roll-back")
    sent = {"act": "publish", "reason": "Because."}
    assert {adam.post(url, **sent).status_code for url in managed} == {403}
    assert "/draft" not in adam.get("/policy/layers/managed").text
    for url in ("/policy/layers/flow:none", "/policy/layers/x/draft", "/policy/versions/9"):
        assert adam.get(url).status_code == 404
    assert control.current().policy.version == 2
