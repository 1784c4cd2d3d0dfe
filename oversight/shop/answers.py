"""What a model may answer at the shop's decision points. It reads the descriptions too."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from oversight.shop.money import Amount

OrderId = Annotated[str, Field(pattern=r"^A-[0-9]{4}$")]
ORDER_ID = "The one order that the message names by number, written like A-1001. Otherwise null."


class Route(StrEnum):
    """lookup: asks about orders, deliveries or invoices. refund: wants money back.
    account: about marketing mails or closing the account. clarify: anything else."""

    LOOKUP = "lookup"
    REFUND = "refund"
    ACCOUNT = "account"
    CLARIFY = "clarify"


class AccountRoute(StrEnum):
    """close_account: clearly asks to close or delete the whole account.
    preferences: anything else."""

    PREFERENCES = "preferences"
    CLOSE_ACCOUNT = "close_account"


class Marketing(StrEnum):
    """Whether the customer wants marketing mails. unclear: the message does not say."""

    OFF = "off"
    ON = "on"
    UNCLEAR = "unclear"


class Enquiry(BaseModel):
    about: Literal["orders", "invoices"]
    order_id: OrderId | None = Field(description=ORDER_ID)


class Claim(BaseModel):
    order_id: OrderId | None = Field(description=ORDER_ID)
    amount: Amount | Literal["all"] | None = Field(
        description="Euros claimed. 'all' for the whole order. Null for a part with no amount."
    )


def invented_order(answer: Enquiry | Claim, message: str) -> str | None:
    """A `check=`: its objection goes back to the model, which then answers again."""
    if answer.order_id and answer.order_id.removeprefix("A-") not in message:
        return f"The message does not name {answer.order_id}. Give null if it names no order."
    return None
