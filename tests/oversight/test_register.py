"""The control register: what stands, what fired, what a draft would take, and the shapes."""

import io
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from html import unescape
from itertools import product
from typing import Literal

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from playwright.sync_api import expect

from approvals import catalog, control, steering
from approvals.policy import drafts
from approvals.words import Dial
from audit import log, sealer
from audit.access import operator
from audit.erasure import retention
from audit.errors import Forbidden, Invalid, NotFound, Stale, TooLarge
from audit.reports import document, pdf, tally
from audit.reports.scope import Scope
from oversight import Effect, approve_plan, decide, deny, flow, guard, review, rewrite, tool
from oversight.candidates import trials
from oversight.register import controls, firings, records, shapes, standing, wording
from oversight.register.shapes import Shape
from oversight.sandbox import Sandbox, command_tool
from oversight.shop import requirements, seed
from oversight.shop.examples import (
    augmented,
    chain,
    evaluator,
    free_agent,
    orchestrator,
    planned,
    sandboxed,
    sections,
    voting,
)
from oversight.shop.flows import clarify, mask_card_numbers, support
from tests.audit.test_report_pages import text_of
from tests.conftest import register
from tests.support.driving import REVIEWER, publish, run
from tests.support.erasure import settle

LARGE = "  - {deny: wire, when: args.amount > 100}\n"
HUGE = "  - {deny: wire, when: args.amount > 900}\n"
OTHER = "  - {ask: jot}\n"


@tool(effect=Effect.IRREVERSIBLE)
def wire(amount: Decimal) -> None: ...


@tool(effect=Effect.REVERSIBLE)
def jot(text: str) -> None: ...


shell = command_tool("shell", Sandbox())


@flow(tools=[wire])
def paying(amount: Decimal):
    wire(amount)


@flow(flows=[paying])
def middle(amount: Decimal):
    paying(amount)


@flow(flows=[middle], tools=[jot, shell])
def till(amount: Decimal):
    jot("card 4242")
    middle(amount)


@flow(tools=[jot], plan_first=True)
def drafting():
    answers = iter(["maybe", "yes"])
    decide(Literal["yes", "no"], "Go on?", data="", stand_in=lambda _: next(answers))
    approve_plan("Jot", [jot.step(text="a")])
    return review("Done.", "The result")


@flow(tools=[jot], candidate_for=drafting)
def unreviewed():
    approve_plan("Jot", [jot.step(text="a")])


@guard(before=jot, flows=[till])
def masking(call):
    return rewrite(text="card")


@guard(before=wire, asks_model=True)
def doubting(call):
    return deny("Unlucky.") if call.arguments["amount"] == 13 else None


def rules(*lines):
    return "rules:\n" + "".join(lines) if lines else "rules: []\n"


def offered(name="till"):
    found = controls.offered(name, control.current()).values()
    return {each.rule.when or each.rule.tool if each.rule else each.key: each for each in found}


def require(*names, on="till", text="No large sum leaves.", note="", **answers):
    links = {offered(on)[name].token: note for name in names}
    answers = {"incident": True, "decidable": True, "invariant": "never"} | answers
    return records.record(operator, on, text, links=links, **answers)


def shown(number):
    sealer.seal()
    firings.follower.follow()
    [found] = standing.check_all([records.read().requirement(number)])
    return wording.described(found, firings.fired([found.requirement.flow]))


def lost(*lines):
    return [loss.message for loss in standing.losses(rules(*lines), "organisation")]


def test_the_answers_and_the_links_decide_what_a_requirement_is(db):
    publish(rules(LARGE))
    person = {"decidable": False}
    cases = [
        ((), {}, "Invariant: never", "wish"),
        (("prompt", "judgement", "guard:doubting"), {}, "Invariant: never", "wish"),
        (("guard:doubting", "args.amount > 100"), {}, "Invariant: never", "enforced"),
        (("sandbox:shell",), {"invariant": "in_order"}, "Invariant: in order", "unfit"),
        (("arguments:wire",), {"invariant": "in_form"}, "Invariant: in form", "enforced"),
        (("args.amount > 100",), person, "Human checkpoint", "unfit"),
        (("default:wire",), person, "Human checkpoint", "enforced"),
        (("prompt",), {"incident": False}, "Guidance", "wish"),
    ]
    for links, answers, need, status in cases:
        found = shown(require(*links, **answers))
        assert (found["need"], found["status"]) == (need, status), links
        assert found["pressing"] == (status != "enforced" and need != "Guidance")


def test_only_what_the_flow_can_meet_is_offered(db):
    elsewhere = """  - {ask: wire, when: 'args.amount > 5 && flow == "drafting"'}\n"""
    publish(rules(LARGE, OTHER, elsewhere, "  - {allow: wire, when: args.amount < 2}\n"))
    publish(rules(HUGE), "flow:drafting")
    either = {"prompt", "judgement"}
    of_wire = {"args.amount > 100", "guard:doubting", "default:wire", "arguments:wire"}
    assert offered("paying").keys() == either | of_wire
    own = {"plan:drafting", "result:drafting", "answers:drafting"}
    assert offered("drafting").keys() == either | own | {"jot", "arguments:jot"}
    assert "This rule lifts it" in offered()["default:wire"].gaps[0]
    steering.set_dial(operator, "till", Dial.ASK_EVERY_WRITE, "New.")
    number = require("dial", on="paying", decidable=False)
    assert "It holds only inside till." in shown(number)["controls"][0]["gaps"]
    steering.set_dial(operator, "till", Dial.POLICY, "Proven.")
    assert shown(number)["why"] == "What enforced it is gone."


def test_a_link_follows_its_rule_and_notices_a_change(db):
    publish(rules(LARGE, HUGE))
    number = require("args.amount > 100", note="Several small sums.")
    # The log keeps this key, so no release may work it out differently.
    assert log.read(records.STREAM)[0].body["links"][0]["key"] == "rule:organisation#8c5e378c"
    run(till, amount=200)
    publish(rules(OTHER.replace("ask", "allow"), HUGE, LARGE.replace("}", ", reason: Reworded.}")))
    run(till, amount=1000)  # The entry names only the other rule.
    [link] = shown(number)["controls"]
    assert (link["state"], link["fired"][:13]) == ("", "Fired 2 times")

    publish(rules(HUGE, LARGE.replace("100", "150")))
    was = records.read().requirement(number)
    edit = {"incident": True, "decidable": True, "invariant": "never", "number": number}
    records.record(operator, "till", "Reworded.", links={link["token"]: "Small sums."}, **edit)
    [link] = (found := shown(number))["controls"]
    assert (found["status"], "100" in link["title"], "150" in link["becomes"]) == ("changed", 1, 1)
    with pytest.raises(Stale):
        records.relink(operator, number, was.seq, link["token"], link["successor"])
    records.relink(operator, number, was.seq + 1, link["token"], link["successor"])
    [link] = (found := shown(number))["controls"]
    assert (found["status"], link["uncovered"]) == ("enforced", "Small sums.")

    publish(rules(HUGE))  # It was there all along, so it is no successor.
    [link] = (found := shown(number))["controls"]
    assert (found["status"], link["state"]) == ("wish", "No longer in force")
    assert "150" in link["title"]


def test_a_deploy_that_changes_or_drops_a_guard_shows(db, monkeypatch):
    number = require("guard:masking")
    monkeypatch.setattr(masking, "version", "edited")
    assert shown(number)["status"] == "changed"
    monkeypatch.setattr(masking, "probabilistic", True)
    assert shown(number)["status"] == "wish"
    del catalog.guards["masking"]
    assert shown(number)["why"] == "What enforced it is gone."
    del catalog.flows["till"]
    assert "not loaded" in shown(number)["why"]


def test_a_promoted_candidate_is_what_is_checked(db):
    number = require("result:drafting", on="drafting", decidable=False)
    assert shown(number)["status"] == "enforced"
    trials.promote(operator, "drafting", "unreviewed", "It is quicker.")
    assert shown(number)["status"] == "wish"


def test_firings_are_counted_once_in_each_flow_around_them_and_outlive_retention(db):
    publish(rules(OTHER))
    number = require("guard:masking")
    paid = run(till, amount=5).approve().approve()
    run(till, amount=13).approve()
    run(drafting).approve().approve()
    assert shown(number)["controls"][0]["fired"].startswith("Fired 2 times")
    counts = {place: each.times for place, each in firings.fired(["middle", "drafting"]).items()}
    assert counts == {
        **{("middle", key): 1 for key in ("default:wire", "calls:wire", "guard:doubting")},
        **{("drafting", f"{kind}:drafting"): 1 for kind in ("answers", "plan", "result")},
        ("drafting", offered("drafting")["jot"].key): 1,
    }
    assert firings.fired(["middle"], since=datetime.now(UTC).date() + timedelta(days=1)) == {}

    before = shown(number)
    retention.set_period(operator, 6, "Our schedule.")
    settle(days=9999)
    assert paid.events()[0].erased
    assert shown(number) == before


def test_a_draft_that_takes_the_last_control_says_so(cast, tmp_path):
    publish(rules(LARGE, HUGE))
    require("args.amount > 100", "prompt", text="One \x1b[2J<b>")
    require("args.amount > 100", "args.amount > 900", text="Two")
    require("default:wire", decidable=False, text="Three")
    assert lost(HUGE, OTHER, LARGE) == []
    assert [each[:46] for each in lost(HUGE)] == ["This removes the last control of requirement 1"]
    assert [each[:12] for each in lost(HUGE, LARGE.replace("100", "200"))] == ["This changes"]
    assert [each[-3:] for each in lost()] == ["<b>", "Two"]
    assert lost(LARGE, "  - {allow: wire}\n")[0].endswith("becomes a wish: Three")

    drafts.edit(cast.adam.actor, "organisation", lambda old: rules(HUGE))
    review_page = cast.client("adam").get(reverse("policy-review", args=["organisation"])).text
    assert "last control of requirement 1 on till" in review_page
    assert "&lt;b&gt;" in review_page

    (file := tmp_path / "policy.yaml").write_text(rules(HUGE))
    out = {"stdout": io.StringIO(), "stderr": (said := io.StringIO())}
    with pytest.raises(CommandError, match="1 warning"):
        call_command("policy", "check", str(file), "--strict", **out)
    catalog.flows.clear()  # A command that was given no flows warns all the same.
    call_command("policy", "load", str(file), **out)
    assert said.getvalue().count("warning: This removes the last control of requirement 1") == 2
    assert "\x1b" not in said.getvalue()


def test_bad_changes_are_refused_and_nothing_typed_is_lost(cast):
    publish(rules(LARGE))
    with pytest.raises(Forbidden):
        records.record(REVIEWER, "till", "Mine.", incident=False, decidable=False, links={})
    with pytest.raises(NotFound):
        require(on="nowhere")
    with pytest.raises(Invalid, match="Choose its kind"):
        require(invariant="guidance")
    with pytest.raises(Invalid, match="500"):
        require("prompt", note="x" * 501)
    with pytest.raises(TooLarge):
        links = dict.fromkeys(map(str, range(21)), "")
        records.record(operator, "till", "Many.", incident=False, decidable=False, links=links)
    assert log.read(records.STREAM) == []

    carla, token = cast.client("carla"), offered()["args.amount > 100"].token
    form = {"text": "Typed.", "incident": "no", "decidable": "no", "seen": 1}
    publish(rules())
    late = form | {"control": token, f"uncovered:{token}": "A long note."}
    refused = carla.post("/register/flows/till/new", late)
    assert refused.status_code == 422
    assert all(each in refused.text for each in ("gone meanwhile", "Typed.", "A long note."))

    number = require()
    assert carla.post(f"/register/{number}/edit", form).status_code == 302
    overtaken = carla.post(f"/register/{number}/edit", form | {"text": "Later."})
    assert all(each in overtaken.text for each in ("meanwhile", "Later.", 'name="seen" value="2"'))
    assert carla.post(f"/register/{number}", {"seen": 2, "reason": "Obsolete."}).status_code == 302
    assert "Obsolete." in carla.get(f"/register/{number}").text
    assert "Typed." in carla.post(f"/register/{number}/edit", form | {"seen": 2}).text
    assert (records.read().requirements, require()) == ({}, number + 1)


def test_the_page_asks_no_more_of_the_database_as_runs_pile_up(cast):
    def queries():
        shown(number)
        with CaptureQueriesContext(connection) as asked:
            carla.get("/register")
        return len(asked)

    carla, number = cast.client("carla"), require("default:wire", "guard:masking")
    run(till, amount=1)
    carla.get("/register")
    few = queries()
    for amount in (2, 3, 4):
        run(till, amount=amount)
    assert queries() == few


def test_each_example_is_read_as_the_shape_that_it_shows():
    examples = {
        augmented: Shape.AUGMENTED,
        chain: Shape.CHAIN,
        sections: Shape.SECTIONS,
        voting: Shape.VOTING,
        evaluator: Shape.EVALUATOR,
        orchestrator: Shape.ORCHESTRATOR,
        planned: Shape.PLANNED,
        free_agent: Shape.AGENT,
    }
    assert {each: shapes.actual([each.EXAMPLE.flow])[0] for each in examples} == examples
    assert [shapes.actual([each])[0] for each in (support, clarify)] == [Shape.ROUTING, Shape.CODE]
    register(sandboxed.quote_prices)
    assert "sandbox:work_on_prices" in controls.offered("quote_prices", control.Control("", {}))


def test_no_other_answer_widens_a_shape_beyond_a_plan_or_frees_a_risky_agent():
    for chosen in product(*(asked.choices for asked in shapes.QUESTIONS.values())):
        answers = dict(zip(shapes.QUESTIONS, chosen, strict=True))
        shape, suits = shapes.suggested(answers)[0], Shape[answers["steps"].upper()]
        assert shape <= suits or (suits, shape) == (Shape.ORCHESTRATOR, Shape.PLANNED)
        free = chosen[0] == "agent" and chosen[1] != "irreversible"
        assert (shape is Shape.AGENT) == (free and chosen[2:] == ("record", "free"))


@pytest.mark.once
def test_the_report_has_the_demos_register_on_the_page_and_on_paper(cast, tmp_path):
    register(support), register(mask_card_numbers)
    seed.publish_policy()
    requirements.record_all(), requirements.record_all()
    found = standing.check_all(records.read().requirements.values())
    assert [(each.status, len(each.links)) for each in found] == [("enforced", 1)] * 5 + [
        ("wish", 1)
    ]
    require(text="#panic() <i>Ours</i>")
    today = datetime.now(UTC).date()
    report = document.build(tally.count(Scope(today, today)))
    with (path := tmp_path / "report.pdf").open("wb") as out:
        pdf.render("audit/reports/report.typ", report | {"site": ""}, out)
    web = cast.client("carla").get(f"/report?since={today}&until={today}").text
    assert "<i>Ours" not in web
    for text in (unescape(web), " ".join(text_of(path).split())):
        for words in (
            "#panic() <i>Ours</i>",
            "Requirement 6 on set_preferences is not known to be enforced",
            "It finds 16 digits only.",
            "It judges each call alone",
            "Suggested shape",
        ):
            assert words in text
    chosen = wording.for_report(Scope(today, today, ("account",)))
    assert [each["name"] for each in chosen["flows"]] == ["set_preferences"]


def test_compliance_turns_a_wish_into_an_invariant_in_the_browser(cast, site, page):
    publish(rules(LARGE))
    run(till, amount=200)
    cast.sign_in(page, "carla")
    page.goto(f"{site}/register")
    page.get_by_role("link", name="till").click()
    page.get_by_role("link", name="Add a requirement").click()
    page.get_by_label("Requirement", exact=True).fill("No large sum leaves.")
    expect(page.get_by_label("Never:")).to_be_hidden()
    for question in ("incident", "program"):
        page.get_by_role("group", name=question).get_by_label("Yes").check()
    page.get_by_label("Never:").check()
    page.get_by_label("A prompt").check()
    page.get_by_role("button", name="Record the requirement").click()
    expect(page.locator("h1")).to_contain_text("Wish")

    page.get_by_role("link", name="Edit or link").click()
    page.get_by_role("checkbox", name="100").check()
    page.get_by_role("textbox", name="What else").first.fill("Several small sums.")
    page.get_by_role("button", name="Record the requirement").click()
    for words in ("Enforced", "Fired 1 time", "Several small sums."):
        expect(page.locator("main")).to_contain_text(words)

    publish(rules(OTHER, LARGE.replace("100", "150")))
    page.reload()
    expect(page.locator("h1")).to_contain_text("Check again")
    page.get_by_role("button", name="It still does the job").click()
    expect(page.locator("h1")).to_contain_text("Enforced")

    page.goto(f"{site}/register/flows/drafting/autonomy")
    for answer in ("none needs judgement", "changes nothing", "is enough", "cheap"):
        page.get_by_label(answer).check()
    page.get_by_label("Reason").fill("It only writes a note.")
    page.get_by_role("button", name="Record the reasons").click()
    for words in ("Code alone", "Chain", "more say than these reasons", "can reach jot"):
        expect(page.locator("main")).to_contain_text(words)
