"""An augmented call: one decision point that looks things up, with notes kept between runs."""

import re
from typing import Any

from django.utils.translation import gettext_lazy
from pydantic import BaseModel, Field

from oversight import Effect, decide, flow, name_run, propose, tool
from oversight.notes import MAX_CHARACTERS, read_notes, write_note
from oversight.shop.example import Example

HELP = {
    "care clean wash dishwasher teapot cups": "Wash stoneware by hand, in warm water.",
    "descale scale lime kettle espresso": "Descale once a month, with citric acid.",
    "return returns unused send back": "You can return anything unused within 30 days.",
    "delivery shipping parcel long days": "Parcels take two to four working days.",
}


class Advice(BaseModel):
    reply: str
    note: str | None = Field(
        max_length=MAX_CHARACTERS, description="A lasting fact that the customer told us, if any."
    )


@tool(effect=Effect.READ)
def search_help(query: str) -> list[str]:
    """The shop's help texts that fit the query, the best first."""
    words = set(re.findall(r"\w+", query.lower()))
    shared = {text: len(words.intersection(keys.split())) for keys, text in HELP.items()}
    return sorted(filter(shared.get, shared), key=lambda text: -shared[text])[:2]


@flow(tools=[search_help, read_notes, write_note])
def advise(customer_id: str, message: str) -> str:
    name_run(f"Advice for {customer_id}", references=[customer_id])
    advice: Advice = decide(
        Advice,
        "Answer this customer of a shop from its help texts.",
        data={"message": message, "notes": read_notes()},
        tools=[search_help],
        stand_in=advice_by_keywords,
    )
    if advice.note:
        write_note(advice.note)
    return advice.reply


def advice_by_keywords(data: dict[str, Any], heard: list[Any]) -> Any:
    if not heard:
        return propose(search_help, query=data["message"])
    texts = heard[0].get("result") or ["Our help texts say nothing of this."]
    earlier = [f"You told us earlier: {note}" for note in data["notes"][-1:]]
    fact = re.search(r"\b(I have|I own|I live|Our water)\b[^.?!]{1,200}\.", data["message"])
    return Advice(reply=" ".join([*texts, *earlier]), note=fact and fact[0])


EXAMPLE = Example(
    advise,
    gettext_lazy("Augmented call: advice from help texts and notes"),
    "Our water is very hard. How do I descale my kettle?",
)
