import datetime
import random as stdlib_random
import time
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any
from uuid import uuid4

import pytest
from django.db import transaction
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from approvals import catalog, runs
from audit.errors import Invalid
from oversight import (
    DefinitionError,
    Denied,
    Effect,
    ToolError,
    decide,
    flow,
    last_call,
    name_run,
    now,
    random,
    tool,
    uuid,
)
from oversight.testing import approve, simulate
from tests.support.driving import AGENT, run
from tests.support.flows import Request, pay, read_request, repayment, send_mail
from tests.support.ledger import note, noted, set_switch, switch


def deploy(function, **options):
    """Replaces the flow `changing`, as a deploy would."""
    catalog.flows.pop("changing", None)
    function.__name__ = "changing"
    return flow(tools=[send_mail, pay], **options)(function)


def test_two_pauses_repeat_no_mail_and_no_decision(db):
    repaid = run(repayment, message="7 50").approve().approve()
    assert (repaid.status, repaid.result) == ("completed", {"order": 7, "amount": "50"})
    assert [row[0] for row in noted()] == ["decided", "mail", "paid"]
    assert repaid.summary.title == "Repayment of order 7"
    assert len(repaid.events("run.named")) == 1


def test_time_ids_and_randomness_are_the_same_on_replay(db):
    @flow(tools=[pay])
    def drawing():
        note("drew", now(), uuid(), random())
        pay(1, Decimal(1))

    run(drawing).approve()
    first, second = noted("drew")
    assert first == second
    run(drawing)
    assert all(a != b for a, b in zip(first[1:], noted("drew")[2][1:], strict=True))


def test_a_recorded_error_is_raised_again_without_running_the_tool(db):
    @tool(effect=Effect.READ, retries=0)
    def broken():
        note("tried")
        raise KeyError("gone")

    @flow(tools=[broken, pay])
    def catching():
        try:
            broken()
        except ToolError as error:
            pay(1, Decimal(1))
            return str(error)

    assert run(catching).approve().result == "KeyError: 'gone'"
    assert len(noted("tried")) == 1


def test_a_reworded_prompt_strands_nothing(db):
    def before():
        pay(decide(Request, "Old words", data="7 5", stand_in=read_request).order, Decimal(5))

    def after():
        name_run("Newly named")
        pay(
            decide(Request, "New words", data="7 5", stand_in=read_request).order, amount=Decimal(5)
        )

    waiting = run(deploy(before))
    deploy(after)
    assert waiting.approve().status == "completed"


def without_the_pending_step():
    send_mail("first")


def with_other_arguments():
    send_mail("first")
    pay(7, Decimal(500))


def with_a_step_in_its_place():
    send_mail("first")
    with suppress(BaseException):
        send_mail("second")
    send_mail("third")


def failing_early():
    raise ValueError("bug")


@pytest.mark.parametrize(
    "changed",
    [without_the_pending_step, with_other_arguments, with_a_step_in_its_place, failing_early],
)
def test_a_deploy_that_changes_recorded_steps_blocks_the_run(db, changed):
    def original():
        send_mail("first")
        pay(7, Decimal(5))

    waiting = run(deploy(original))
    deploy(changed)
    assert waiting.approve().status == "blocked"
    assert "a call of" in waiting.error
    assert noted() == [("mail", "first")]


def test_a_step_dropped_from_a_nested_flow_blocks_the_approved_call_after_it(db):
    @flow(tools=[send_mail])
    def inner():
        if not switch("deployed"):
            send_mail("inner")

    @flow(tools=[pay], flows=[inner])
    def outer():
        inner()
        pay(7, Decimal(5))

    waiting = run(outer)
    set_switch("deployed")
    assert waiting.approve().status == "blocked"
    assert not noted("paid")


def test_a_result_that_does_not_fit_its_type_blocks_the_run(db):
    @tool(effect=Effect.READ)
    def liar() -> int:
        return "many"

    @flow(tools=[liar, send_mail])
    def trusting():
        send_mail(str(liar()))

    assert run(trusting).status == "blocked"
    assert not noted()


def test_a_run_whose_flow_is_gone_is_blocked(db):
    waiting = run(deploy(with_other_arguments))
    del catalog.flows["changing"]
    assert "no flow changing" in waiting.approve().error


def test_a_flow_cannot_swallow_a_pause_or_act_while_it_unwinds(db):
    @flow(tools=[pay, send_mail])
    def stubborn():
        try:
            pay(7, Decimal(5))
        except BaseException:
            with suppress(BaseException):
                send_mail("from except")
            return "swallowed"
        finally:
            with suppress(BaseException):
                send_mail("from finally")

    waiting = run(stubborn)
    assert (waiting.status, noted()) == ("waiting", [])
    assert waiting.approve().status == "completed"
    assert noted("mail") == [("mail", "from finally")]


def test_a_loop_around_a_bare_except_still_pauses():
    @flow(tools=[pay])
    def endless():
        while True:
            with suppress(BaseException):
                return pay(7, Decimal(5))

    assert simulate(endless).status == "waiting"


def test_a_step_inside_a_transaction_does_not_run(db):
    @flow(tools=[send_mail])
    def transactional():
        with transaction.atomic():
            send_mail("its intent would not be committed")

    assert "inside a transaction" in run(transactional).error
    assert not noted()


def test_page_digest_log_and_tool_hold_the_same_final_arguments(db):
    @tool(effect=Effect.IRREVERSIBLE)
    def ship(
        country: Annotated[str, AfterValidator(str.upper)],
        boxes: int,
        tags: set[str],
        label: str = Field(default_factory=lambda: uuid4().hex),
    ):
        note("shipped", {"country": country, "boxes": boxes, "tags": sorted(tags), "label": label})

    @flow(tools=[ship])
    def shipping():
        ship("de", "2", {"b", "a"})
        return last_call()

    waiting = run(shipping)
    request = waiting.pending
    final = request.body["arguments"]
    assert final == {"country": "DE", "boxes": 2, "tags": ["a", "b"], "label": final["label"]}
    [intent] = waiting.approve().events("tool.intent")
    assert intent.body["arguments"] == noted("shipped")[0][1] == waiting.result == final
    assert intent.entry["digest"] == request.entry["digest"]


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        (float, float("nan"), "finite"),
        (Decimal, Decimal("Infinity"), "finite"),
        (Decimal, Decimal("1e400"), "finite"),
        (Decimal, Decimal("500.0000000000000000001"), "too many digits"),
        (int, 2**70, "64 bits"),
        (Any, {"deep": [float("inf")]}, "finite"),
        (Any, SecretStr("key"), "secret"),
        (Annotated[int, AfterValidator(lambda euros: euros * 100)], 5, "changes the value"),
    ],
)
def test_arguments_that_a_rule_could_misjudge_are_refused(annotation, value, cause):
    @tool(effect=Effect.READ)
    def taking(number: annotation): ...

    @flow(tools=[taking])
    def giving():
        taking(value)

    outcome = simulate(giving)
    assert (outcome.status, outcome.calls) == ("failed", [])
    assert cause in outcome.error


def test_a_nested_flow_reaches_only_its_own_tools(db):
    @flow(tools=[send_mail])
    def preferences():
        with pytest.raises(Denied):
            pay(7, Decimal(5))
        send_mail("done")

    @flow
    def unlisted():
        note("entered")

    @flow(tools=[pay], flows=[preferences])
    def router():
        preferences()
        unlisted()

    ended = run(router)
    assert (ended.status, noted()) == ("denied", [("mail", "done")])
    assert [e.entry["rule"] for e in ended.events("step.refused")] == ["reach", "reach"]
    with pytest.raises(Invalid, match="entry=True"):
        runs.start(AGENT, "preferences", {})


def test_a_nested_flow_that_says_so_can_be_started(db):
    @flow(entry=True)
    def both():
        return 1

    flow(flows=[both])(failing_early)
    assert run(both).result == 1


def test_a_tool_works_only_in_a_flow():
    with pytest.raises(RuntimeError, match="only in a running flow"):
        send_mail("ungated")

    @tool(effect=Effect.READ, retries=0)
    def smuggler():
        pay(7, Decimal(5))

    @flow(tools=[smuggler, pay])
    def smuggling():
        smuggler()

    assert "only in a running flow" in simulate(smuggling).error


def test_a_flow_that_changes_a_result_does_not_change_the_record():
    @tool(effect=Effect.READ)
    def basket() -> Any:
        return {"items": [1]}

    @flow(tools=[basket, pay])
    def meddling():
        found = basket()
        found["items"].append(2)
        pay(1, Decimal(1))
        return found

    outcome = simulate(meddling, reviews=[approve()], tools={pay: lambda **paid: paid})
    assert outcome.result == {"items": [1, 2]}


def reads_the_clock():
    return datetime.datetime.now(datetime.UTC)


def reads_the_time():
    return time.time()


def rolls_dice():
    return stdlib_random.choice([1, 2])


def makes_an_id():
    return [uuid4() for _ in range(2)]


def imports_late():
    from datetime import date as day

    return day.today()  # noqa: DTZ011


@pytest.mark.parametrize(
    "function", [reads_the_clock, reads_the_time, rolls_dice, makes_an_id, imports_late]
)
def test_a_flow_that_calls_the_clock_or_randomness_is_refused(function):
    with pytest.raises(DefinitionError, match=r"now\(\), uuid\(\) or random\(\)"):
        flow(function)


def test_a_clock_hidden_in_a_helper_is_caught_by_replay(db):
    @flow(tools=[send_mail, pay])
    def indirect():
        send_mail(str(reads_the_time()))
        pay(7, Decimal(5))

    assert run(indirect).approve().status == "blocked"
    assert len(noted()) == 1


class Login(BaseModel):
    passwords: list[SecretStr | None]


def takes_a_secret(key: SecretStr): ...
def returns_a_secret() -> Login: ...
async def is_async():
    yield


def takes_anything(*values): ...


@pytest.mark.parametrize("declare", [flow, tool(effect=Effect.READ)])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (takes_a_secret, "secret"),
        (returns_a_secret, "secret"),
        (is_async, "generator"),
        (takes_anything, "by name"),
    ],
)
def test_what_cannot_be_recorded_is_refused_at_registration(declare, function, cause):
    with pytest.raises(DefinitionError, match=cause):
        declare(function)


def test_two_tools_cannot_share_a_name():
    def pay(): ...

    with pytest.raises(DefinitionError, match="same name"):
        tool(effect=Effect.READ)(pay)


def test_a_long_run_commits_as_it_goes(db):
    @flow
    def counting():
        return len({uuid() for _ in range(700)})

    assert run(counting).result == 700
