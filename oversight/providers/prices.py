"""What a model's tokens cost. A price that is not known is never guessed."""

import os
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Decimal
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from audit.errors import Invalid, explain

Dollars = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class Price(BaseModel, extra="forbid", frozen=True):
    """US dollars per million tokens, which is also millionths of a dollar per token."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    # A prompt of more tokens than a key is charged, as a whole, at that key's price.
    over: dict[int, "Price"] = {}

    def cost(self, tokens: dict[str, int], shares: Mapping[str, Decimal] | None = None) -> int:
        """Millionths of a dollar. Cached tokens without a rate cost their share of the input's."""
        prompt = sum(count for kind, count in tokens.items() if kind != "output")
        passed = [size for size in self.over if prompt > size]
        price = self.over[max(passed)] if passed else self
        total = Decimal(0)
        for kind, count in tokens.items():
            rate = getattr(price, kind)
            total += count * (price.input * (shares or {}).get(kind, 1) if rate is None else rate)
        return int(total.to_integral_value(ROUND_HALF_UP))


_TABLE = TypeAdapter(dict[str, Price])

# List prices from https://platform.claude.com/docs/en/about-claude/pricing and the models' own
# pages there. Cache writes are at the five-minute rate.
PUBLISHED = _TABLE.validate_python(
    {
        "claude-fable-5-2": {"input": 8, "output": 40},
        "claude-fable-5-1": {"input": 10, "output": 50, "cache_read": 0.25, "cache_write": 12.5},
        "claude-opus-5-6": {"input": 4, "output": 20, "cache_write": 5},
        "claude-opus-5-5": {"input": 4, "output": 20, "cache_read": 0.2, "cache_write": 5},
        "claude-opus-5": {"input": 5, "output": 25, "cache_read": 0.5, "cache_write": 6.25},
        "claude-sonnet-5-6": {"input": 2, "output": 10},
        "claude-sonnet-5-5": {"input": 2, "output": 10},
        "claude-sonnet-5": {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5},
        "claude-haiku-5-5": {
            "input": 0.1,
            "output": 0.5,
            "cache_write": 0.125,
            "over": {100_000: {"input": 0.5, "output": 2.5, "cache_write": 0.625}},
        },
        "claude-haiku-4-5": {"input": 1, "output": 5},
    }
)


def price_of(name: str) -> Price | None:
    """The price under exactly this name. One in OVERSIGHT_PRICES replaces the published one."""
    try:
        own = _TABLE.validate_json(os.environ.get("OVERSIGHT_PRICES") or "{}")
    except ValidationError as error:
        raise Invalid(
            f"{explain(error, 'OVERSIGHT_PRICES')}. Give dollars per million tokens as JSON, "
            'such as {"claude-sonnet-5-6": {"input": 2, "output": 10}}.'
        ) from None
    return (PUBLISHED | own).get(name)
