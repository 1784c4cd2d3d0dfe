"""Evaluator and optimiser: a reply is written again until code and a judge accept it."""

import re
from functools import partial
from typing import Any

from django.utils.translation import gettext_lazy
from pydantic import BaseModel, Field

from oversight import Feedback, decide, flow, name_run, refine, review
from oversight.shop.example import Example

# What the stand-in writes in each round.
DRAFTS = (
    "We will refund everything.",
    "We have passed this on to our packers.",
    "We are sorry that we let you down. We have passed this on to our packers.",
)


class Critique(BaseModel):
    objection: str | None = Field(description="What must change. Null if it can be sent.")


def write_reply(message: str, feedback: list[Feedback[str]]) -> str:
    reply: str = decide(
        str,
        "Reply to this complaint to a shop. Meet the feedback on your earlier attempts.",
        data={"complaint": message, "feedback": feedback},
        stand_in=lambda data: DRAFTS[len(data["feedback"])],
    )
    return reply


def promises_money(reply: str) -> str | None:
    return "Promise no money." if re.search(r"refund|voucher|€", reply, re.I) else None


def judge_tone(message: str, reply: str) -> str | None:
    critique: Critique = decide(
        Critique,
        "Is this reply kind, and does it answer the complaint?",
        data={"complaint": message, "reply": reply},
        stand_in=critique_by_keywords,
    )
    return critique.objection


@flow
def answer_complaint(customer_id: str, message: str) -> str:
    name_run(f"Complaint from {customer_id}", references=[customer_id])
    return refine(
        partial(write_reply, message),
        check=promises_money,
        judge=partial(judge_tone, message),
        rounds=len(DRAFTS),
        unfinished=lambda last: review(last.attempt, "Reply to a complaint", editable=True),
    )


def critique_by_keywords(data: dict[str, Any]) -> Critique:
    return Critique(objection=None if "sorry" in data["reply"] else "Apologise first.")


EXAMPLE = Example(
    answer_complaint,
    gettext_lazy("Evaluator and optimiser: reply to a complaint"),
    "The box was crushed, and nobody answered my mail.",
)
