"""Euros, as a type for arguments and answers, and as text."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

# A tool's annotations also validate a reviewer's edits.
Amount = Annotated[Decimal, Field(gt=0, max_digits=10, decimal_places=2)]


def euros(amount: Decimal) -> str:
    return f"€{amount:,.2f}"
