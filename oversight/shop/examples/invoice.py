"""Invoice extraction: a model reads a PDF, code checks the reading, and a person sees both."""

import re
from decimal import Decimal
from functools import cache

import typst
from django.utils.translation import gettext_lazy
from pydantic import BaseModel

from oversight import Effect, File, Preview, decide, flow, idempotency_key, name_run, tool
from oversight.shop.example import Example
from oversight.shop.models import SupplierPayment
from oversight.shop.money import Amount, euros

SAMPLE = """
#set page(paper: "a5", margin: 14mm)
#set text(size: 12pt)
= Invoice
Supplier: Larkfield Pottery Ltd \\
Invoice number: LP-2041 \\
Billed to: The tea and coffee shop
#table(
  columns: (1fr, auto, auto), align: (left, right, right), stroke: (x: none, y: 0.5pt),
  [*Item*], [*Count*], [*Euros*],
  [Stoneware teapot], [12], [288.00],
  [Stoneware cup], [48], [172.80],
  [Freight], [1], [24.00],
)
*Total: EUR 484.80*

IBAN: DE36 0000 0000 0000 0000 00

Payable within 30 days. This invoice is made up.
"""
LABELS = {
    "supplier": r"Supplier: *(.+)",
    "number": r"Invoice number: *(\S+)",
    "iban": r"IBAN: *([A-Z0-9 ]+)",
    "total": r"Total: *EUR *([0-9.]+)",
}


class Reading(BaseModel):
    supplier: str
    number: str
    iban: str
    total: Amount


def describe_payment(
    supplier: str, number: str, iban: str, amount: Decimal, invoice: File
) -> Preview:
    summary = f"Pays {euros(amount)} to {supplier} for invoice {number}"
    return Preview(summary, button=f"Approve {euros(amount)} payment")


# A second scan of an invoice is another file, so its supplier and number identify it.
@tool(
    effect=Effect.IRREVERSIBLE,
    idempotent=True,
    once=["supplier", "number"],
    preview=describe_payment,
    editable=["amount"],
)
def pay_supplier(supplier: str, number: str, iban: str, amount: Amount, invoice: File) -> str:
    details = {"supplier": supplier, "number": number, "iban": iban, "amount": amount}
    paid, _ = SupplierPayment.objects.get_or_create(key=idempotency_key(), defaults=details)
    return f"We have paid {euros(paid.amount)} for invoice {paid.number}."


@flow(tools=[pay_supplier])
def settle_invoice(customer_id: str, message: str, invoice: File) -> str:
    read = decide(
        Reading,
        "Read this invoice. Copy each field as it is printed.",
        data=invoice,
        check=mistyped_iban,
        stand_in=reading_by_labels,
    )
    name_run(f"Invoice {read.number} from {read.supplier}", references=[read.number])
    return pay_supplier(read.supplier, read.number, read.iban, read.total, invoice)


def mistyped_iban(read: Reading) -> str | None:
    iban = read.iban.replace(" ", "")
    if not re.fullmatch(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}", iban):
        return "That is not an IBAN."
    digits = "".join(str(int(character, 36)) for character in iban[4:] + iban[:4])
    return None if int(digits) % 97 == 1 else "The IBAN's check digits do not fit."


def reading_by_labels(invoice: File) -> Reading:
    text = invoice.text()
    found = {name: re.search(label, text) for name, label in LABELS.items()}
    return Reading.model_validate({name: at[1].strip() for name, at in found.items() if at})


@cache  # The same file each time, so that a form that is sent twice starts one run.
def sample() -> File:
    return File.of(typst.compile(SAMPLE.encode(), ignore_system_fonts=True), "LP-2041.pdf")


EXAMPLE = Example(
    settle_invoice,
    gettext_lazy("Files: pay the attached sample invoice"),
    "The pottery sent this to me by mistake. It is for you.",
    lambda: {"invoice": sample()},
)
