"""Keyword rules that answer when no model is named. They read plain English and nothing subtle."""

import re
from decimal import Decimal
from typing import Literal

from oversight.shop.answers import AccountRoute, Claim, Enquiry, Marketing, Route

REFUND = r"refund\w*|reimburs\w*|money back|(pay|give|want|have|get|like)( \S+){1,4} back"
MAILS = r"marketing|newsletters?|(un|re)?subscribe\w*|promotion\w*|advert\w*|spam|offers"
CLOSE = r"(clos|delet|remov|eras)(e|ing)( \w+){0,2} account(?! from)|cancel my account"
ORDERS = r"orders?|deliver\w*|parcels?|packages?|ship\w*|track\w*|arriv\w*"
INVOICES = r"invoices?|bills?|receipts?"
NOT = r"not|never|no|don['\u2019]?t"
OFF = rf"{NOT}|off|stop|unsubscribe|cancel|remove|disable|opt out"
ON = r"(re)?subscribe|sign (me )?up|(turn|switch)( \w+){0,4} on|enable|opt in"
ALL = r"all of it|all my money|everything|in full|full (refund|amount)|whole (order|amount)"
PART = r"half|part|partial\w*|some|percent|one of"

ORDER_ID = re.compile(r"(?:\bA-?|#|\border (?:number |no\.? )?)([0-9]{4})\b", re.I)
# With its sign and the words beside it, which say whether it is money.
NUMBER = re.compile(
    r"(?P<verb>\brefund (?:me |of )?)?(?P<before>-?€ ?|\beur )?[-$£]?(?P<digits>[0-9][0-9.,]*)"
    r"(?P<after> ?(?:€|%|eur\b|euros?\b|back\b))?(?P<noun> (?!for|of|on|from|please)[a-z])?",
    re.I,
)
# 1250, 1,250.00 and 1.250,00 are the same amount.
EUROS = re.compile(r"([0-9]{1,8}|[1-9][0-9]{0,2}(?:[.,][0-9]{3}))(?:[.,]([0-9]{1,2}))?")


def route_by_keywords(message: str) -> Route:
    if _asks(message, REFUND):
        return Route.REFUND
    if _says(message, MAILS, "account") or (_says(message, "e?-?mails?") and _says(message, OFF)):
        return Route.ACCOUNT
    if _says(message, ORDERS, INVOICES) or ORDER_ID.search(message):
        return Route.LOOKUP
    return Route.CLARIFY


def account_by_keywords(message: str) -> AccountRoute:
    return AccountRoute.CLOSE_ACCOUNT if _asks(message, CLOSE) else AccountRoute.PREFERENCES


def leaving_by_keywords(message: str) -> bool:
    return _says(message, "(clos|delet|remov|eras)(e|ing)", "cancel")


def marketing_by_keywords(message: str) -> Marketing:
    if not _says(message, MAILS, "e?-?mails?"):
        return Marketing.UNCLEAR
    if _says(message, OFF):
        return Marketing.OFF
    return Marketing.ON if _says(message, ON) else Marketing.UNCLEAR


def enquiry_by_keywords(message: str) -> Enquiry:
    about: Literal["invoices", "orders"] = "invoices" if _says(message, INVOICES) else "orders"
    return Enquiry(about=about, order_id=_order_id(message))


def claim_by_keywords(message: str) -> Claim:
    return Claim(order_id=_order_id(message), amount=_amount(ORDER_ID.sub("order", message)))


def _says(message: str, *patterns: str) -> bool:
    words = " ".join(message.split())
    return any(re.search(rf"\b({pattern})\b", words, re.I) for pattern in patterns)


def _asks(message: str, pattern: str) -> bool:
    declined = rf"({NOT})( (want|need|wish|asking|for|you|to|a|the|my))* ({pattern})"
    return _says(message, pattern) and not _says(message, declined)


def _order_id(message: str) -> str | None:
    numbers = set(ORDER_ID.findall(message))
    return f"A-{numbers.pop()}" if len(numbers) == 1 else None


def _amount(text: str) -> Decimal | Literal["all"] | None:
    """None makes the flow ask, which is better than a guess about money."""
    if _asks(text, ALL):
        return "all"
    numbers = list(NUMBER.finditer(text))
    if not numbers:
        return None if _says(text, PART, ALL) else "all"
    amounts = {amount for number in numbers if (amount := _euros(number))}
    return amounts.pop() if len(amounts) == 1 else None


def _euros(number: re.Match[str]) -> Decimal | None:
    parts = EUROS.fullmatch(number["digits"].rstrip(".,"))
    if parts is None or re.search("[-$£%]", number[0]):
        return None
    whole, cents = re.sub("[.,]", "", parts[1]), parts[2] or ""
    # "Refund 2" is money, and "refund 2 cups" is not.
    bare = number["verb"] and not number["noun"]
    is_money = bare or number["before"] or number["after"] or len(cents) == 2
    return Decimal(f"{whole}.{cents:0<2}") if is_money else None
