"""Voting: three readings of a message at once. Unless they all agree, a person decides."""

import re
from functools import partial

from django.utils.translation import gettext_lazy

from oversight import ask_person, decide, flow, name_run, vote
from oversight.shop.example import Example

QUESTION = "Does this message report a product that could hurt someone?"
# Each voter's angle, and the words that its stand-in looks for.
ANGLES = {
    "Read it as an electrician.": r"spark|smoke|shock|fire|hot",
    "Read it as a doctor.": r"burn|cut|hurt|shock|fire|hot",
    "Read it as the shop's lawyer.": r"burn|cut|hurt|shock|fire",
}


def is_dangerous(message: str, angle: str) -> bool:
    dangerous: bool = decide(
        bool,
        f"{QUESTION} {angle}",
        data=message,
        stand_in=lambda text: bool(re.search(rf"\b({ANGLES[angle]})", text, re.I)),
    )
    return dangerous


@flow
def screen_for_danger(customer_id: str, message: str) -> str:
    name_run(f"Safety report from {customer_id}", references=[customer_id])
    dangerous = vote(
        (partial(is_dangerous, message, angle) for angle in ANGLES),
        needed=len(ANGLES),
        split=lambda votes: ask_person(bool, QUESTION, data={"message": message, "votes": votes}),
    )
    return "Please stop using it, and send it back." if dangerous else "Thank you for telling us."


EXAMPLE = Example(
    screen_for_danger,
    gettext_lazy("Voting: is a product dangerous?"),
    "The handle of my kettle gets rather hot.",
)
