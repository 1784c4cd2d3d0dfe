"""Orchestrator and workers: the model splits a message, and a worker answers each part."""

import re
from functools import partial
from typing import Any

from django.utils.translation import gettext_lazy

from oversight import decide, delegate, flow, name_run, propose
from oversight.shop.example import Example
from oversight.shop.examples.augmented import search_help
from oversight.shop.stand_ins import ORDER_ID
from oversight.shop.tools import list_orders

MOST = 4


# A flow of its own, so that a worker can reach these two reads and nothing else.
@flow(tools=[list_orders, search_help])
def answer_one_question(customer_id: str, question: str) -> str:
    answer: str = decide(
        str,
        "Answer this customer of a shop, from their orders or the help texts.",
        data={"question": question, "orders": list_orders(customer_id)},
        tools=[search_help],
        stand_in=answer_by_keywords,
    )
    return answer


@flow(flows=[answer_one_question])
def answer_questions(customer_id: str, message: str) -> str:
    name_run(f"Questions from {customer_id}", references=[customer_id])
    answers = delegate(
        str,
        "Split this customer's message into questions that stand alone.",
        partial(answer_one_question, customer_id),
        data=message,
        most=MOST,
        stand_in=lambda text: [each.strip() for each in re.findall(r"[^.?!]+\?", text)[:MOST]],
    )
    return "\n".join(answers) or "What would you like to know?"


def answer_by_keywords(data: dict[str, Any], heard: list[Any]) -> Any:
    named = {f"A-{number}" for number in ORDER_ID.findall(data["question"])}
    if orders := [order for order in data["orders"] if order["id"] in named]:
        return " ".join(f"Order {order['id']} is {order['delivery']}." for order in orders)
    if not heard:
        return propose(search_help, query=data["question"])
    return " ".join(heard[0].get("result") or ["We have no answer to this."])


EXAMPLE = Example(
    answer_questions,
    gettext_lazy("Orchestrator and workers: several questions at once"),
    "Where is order {order}? How do I wash the cups? Can I return something?",
)
