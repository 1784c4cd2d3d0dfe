"""How guards, limits, repeats and steering show on the review page and in the timeline."""

import re

import pytest
from django.urls import reverse

from approvals import steering
from approvals.checkpoints.recheck import recheck
from approvals.words import Dial
from audit.access import operator
from oversight import Effect, ask, decide, deny, flow, guard, redact, rewrite, tool
from tests.approvals.test_inbox import address, send, text
from tests.audit.stored import erase
from tests.support.driving import publish, run, start, work
from tests.support.flows import mailing, order_total, pay, payment, repayment, send_mail
from tests.support.ledger import set_switch, switch


@pytest.fixture
def read(cast):
    """The words on a run's page, or at any other address, as an admin finds them."""
    client = cast.client("adam")
    return lambda at: text(client.get(at if isinstance(at, str) else f"/runs/{at.id}"))


def test_a_rewrite_shows_before_and_after(read):
    @guard(before=pay)
    def cap(call):
        return rewrite(amount=min(call.arguments["amount"], 20))

    capped = run(payment, order=7, amount=50)
    for page in (read(capped), read(address(capped))):
        assert "Guard cap rewrote the arguments." in page
        assert "Before After Amount 50 20" in page
        assert "Probabilistic" not in page


def test_a_guard_that_asks_a_model_is_marked_and_its_question_is_under_its_step(cast, read):
    @guard(before=send_mail, asks_model=True)
    def tone(call):
        rude = decide(bool, "Is it rude?", data=call.arguments, stand_in=lambda _: True)
        return ask("It may be rude.") if rude else None

    mail = run(mailing, text="Oi")
    marked = "It may be rude. Guard tone Probabilistic"
    assert re.search(
        f"Step 1 ·.* {marked}.* A guard's question to a model Probabilistic Step 1~1", read(mail)
    )
    assert marked in read(address(mail))
    pages = (cast.client("adam").get(url) for url in (f"/runs/{mail.id}", address(mail)))
    assert ["indent-1" in page.text for page in pages] == [True, False]
    assert "Probabilistic" in text(cast.client("rita").get("/inbox"))
    seq = mail.pending.entry["seq"]
    assert "Probabilistic" in read(f"/runs/{mail.id}/events/{seq}")
    assert "Probabilistic true" in read(f"/log/run/{mail.id}/{seq}")


@pytest.mark.parametrize(
    ("target", "answer", "words"),
    [
        (order_total, redact(1), "redacted by a guard 1 Guard look redacted the result."),
        (order_total, deny("Secret."), "It ran, and a guard withheld the result. Secret."),
        (send_mail, deny("Secret."), "It ran, but its result is withheld. Secret. Guard look obj"),
        (decide, deny("Secret."), "The answer did not get past a guard. Secret."),
    ],
)
def test_redacted_and_withheld_results(read, target, answer, words):
    @guard(after=target)
    def look(call):
        return answer

    page = read(run(repayment, message="7 50"))
    assert words in page
    assert "Not run" not in page


def test_an_objection_before_a_flow_ends(read):
    @guard(before_finish=mailing, asks_model=True)
    def complete(call):
        return deny("Unfinished.") if decide(bool, "Is it?", stand_in=lambda _: True) else None

    assert re.search(
        "result Denied .* Guard complete objected. Probabilistic Unfinished.* A guard's question",
        read(run(mailing, text="Hi")),
    )


def test_a_checkpoint_before_a_model_call(cast, read):
    @guard(before=decide)
    def private(call):
        return ask("It may be private.")

    refund, rita = run(repayment, message="7 50"), cast.client("rita")
    assert "Sends this data to the model" in text(rita.get("/inbox"))
    assert re.search("Data 7 50 .* Approve sending this to", text(rita.get(address(refund))))
    assert "Decision point Waiting" in read(refund)
    assert "You approved the model call" in text(send(rita, address(refund), "approve"))


def test_a_limit_shows_its_finding_and_its_rule_leads_admins_to_the_policy(cast, read):
    publish("rules: [{ask: pay, over: 60, sum: amount, within: 1d}]")
    first, second = (run(payment, order=order, amount=50) for order in (1, 2))
    first.approve()
    url = address(second.approve())
    assert "raised something that the earlier reviewer was not shown" in read(url)
    assert "This would make a total amount of 100, over the limit of 60." in read(url)
    link = f'href="{reverse("policy-layer", args=["organisation"])}"><code>organisation:1'
    assert [link in cast.client(who).get(url).text for who in ("adam", "rita")] == [True, False]


def test_a_repeat_links_to_the_earlier_run_for_those_who_may_see_it(cast):
    @tool(effect=Effect.REVERSIBLE, once="number")
    def file_invoice(number: int) -> None: ...

    @flow(tools=[file_invoice])
    def filing():
        file_invoice(4711)

    first, second = run(filing), run(filing)
    for url in (address(second), f"/runs/{second.id}"):
        assert f'href="/runs/{first.id}"' in cast.client("carla").get(url).text
        hidden = cast.client("rita").get(url)
        assert f"/runs/{first.id}" not in hidden.text
        assert "same number. That was in a run that is not yours to see." in text(hidden)


def test_a_withdrawn_checkpoint_is_not_called_approved(read):
    waiting = run(payment, order=7, amount=5)
    publish("rules: [{ask: pay, reviewers: finance}]")
    recheck()
    work()
    page = read(address(waiting))
    assert "Withdrawn, and asked anew The policy or the dial became stricter" in page
    assert "Approved before" not in page


def test_the_dial_a_freeze_providers_and_ceilings(read, claude):
    steering.set_dial(operator, "payment", Dial.PLAN_ONLY, "Trial.")
    assert "The dial that an admin set" in read(run(payment, order=7, amount=5))
    steering.freeze(operator, "mailing", "Stocktaking.")
    assert "frozen: Stocktaking. A freeze that an admin set" in read(run(mailing, text="Hi"))
    publish("{providers: [], max_steps: 1, rules: []}")
    assert "The policy's ceiling for one run" in read(run(repayment, message="7 50"))
    barred = start(repayment, message="7 50")
    work("claude-sonnet-5-6")
    assert re.search("Decision point Denied .* Not sent to .* model providers", read(barred))


def test_a_held_run_says_so_until_the_halt_is_lifted(read):
    steering.halt(operator, "mailing", "Runaway.")
    held = run(mailing, text="Hi")
    assert re.search("halt is lifted. Runaway.* The flow mailing was halted.", read(held))
    assert "Held by a halt" in read("/runs")
    steering.lift_halt(operator, "mailing", "Mended.")
    assert "Held by a halt" not in read("/runs") + read(held)


def test_an_admin_tries_a_blocked_run_again(cast, read):
    @guard(before=send_mail)
    def shaky(call):
        assert switch("mended")

    blocked, adam, carla = run(mailing, text="Hi"), cast.client("adam"), cast.client("carla")
    url = f"/runs/{blocked.id}"
    assert ["Try again" in who.get(url).text for who in (adam, carla)] == [True, False]
    assert [carla.post(f"{url}/retry").status_code, adam.get(f"{url}/retry").status_code] == [
        403,
        405,
    ]
    set_switch("mended")
    adam.post(f"{url}/retry")
    work()
    assert re.search("Blocked run tried again .* By adam .* Run completed", read(blocked))
    assert "completed, not blocked" in text(adam.post(f"{url}/retry", follow=True))


def test_an_unknown_price_never_reads_as_nothing(read, claude):
    @flow(model="claude-of-the-future", entry=True)
    def unpriced():
        decide(bool, "Is it?")

    @flow(flows=[unpriced], model="claude-sonnet-5-6")
    def partly_priced():
        decide(bool, "Is it?")
        unpriced()

    assert "Model cost $0.00 " in read(run(repayment, message="7 50"))
    for _ in range(3):
        claude.reply({"value": True})
    assert "Model cost unknown" in read(run(unpriced))
    assert "Model cost at least $0.0004" in read(run(partly_priced))
    assert re.search(r"at least \$0.0004 .* unknown .* \$0.00$", read("/runs"))


def test_a_stand_in_stays_free_when_its_answer_is_erased(read, claude):
    @flow(model="claude-of-the-future")
    def unpriced():
        decide(bool, "Is it?")

    claude.reply({"value": True})
    free, unknown = run(repayment, message="7 50"), run(unpriced)
    for each in (free, unknown):
        erase(f"run/{each.id}", *(e.entry["seq"] for e in each.events("model.answered")))
    assert "Model cost $0.00 " in read(free) and "Model cost unknown" in read(unknown)
