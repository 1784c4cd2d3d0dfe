import enum
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from audit.access import operator
from audit.export import export_zip
from audit.values import plain
from oversight import Effect, flow, tool
from oversight.engine.codecs import Codec
from tests.support.driving import run
from tests.support.flows import pay
from tests.support.ledger import note, noted

AWKWARD = {
    "nul": "a\0b",
    "surrogate": "a\ud800b",
    "nan": float("nan"),
    "huge": 2**80,
    "bytes": b"\xff\x00",
    (1, 2): {3: None},
    "set": {2, 1},
}
STORED = {
    "nul": "a\0b",
    "surrogate": "a\\ud800b",
    "nan": "nan",
    "huge": str(2**80),
    "bytes": {"$bytes": "/wA="},
    "[1,2]": {"3": None},
    "set": [1, 2],
}


def returning(value):
    @tool(effect=Effect.REVERSIBLE)
    def awkward() -> Any:
        note("ran")
        return value

    @flow(tools=[awkward, pay])
    def relaying():
        result = awkward()
        pay(1, Decimal(1))
        return result

    return relaying


def test_what_json_or_postgresql_dislike_is_stored_in_a_defined_form(db, processes, tmp_path):
    assert run(returning(AWKWARD)).approve().result == STORED
    assert len(noted("ran")) == 1
    with (tmp_path / "log.zip").open("wb") as out:
        export_zip(out, operator)
    key = processes.run("audit", "key").stdout.strip()
    assert processes.run("audit", "verify", "log.zip", "--key", key).returncode == 0


def circle():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize("make", [circle, lambda: "x" * 5_000_000])
def test_a_result_that_cannot_be_stored_blocks_the_run_and_is_not_repeated(db, make):
    blocked = run(returning(make()))
    assert blocked.status == "blocked"
    assert "ran, but its result cannot be stored" in blocked.error
    assert len(noted("ran")) == 1


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass
class Line:
    price: Decimal
    photo: bytes


class Invoice(BaseModel, strict=True):
    id: UUID
    number: int = Field(alias="No")
    day: date
    colour: Colour
    weight: float
    tags: frozenset[str]
    lines: dict[int, tuple[Line, ...]]


prices = st.decimals(allow_nan=False, allow_infinity=False)
lines = st.lists(st.builds(Line, price=prices), max_size=2).map(tuple)


@given(
    st.builds(
        Invoice,
        No=st.integers(),
        weight=st.floats(allow_nan=False),
        lines=st.dictionaries(st.integers(), lines, max_size=2),
    )
)
def test_a_typed_value_comes_back_from_the_log_unchanged(invoice):
    codec = Codec(Invoice, "An invoice")
    assert codec.decode(orjson.loads(orjson.dumps(codec.encode(invoice)))) == invoice


leaves = st.none() | st.floats() | st.integers() | st.binary() | st.text(st.characters())


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(leaves, inner)))
def test_a_stored_value_is_stored_again_as_itself(value):
    stored = plain(value)
    assert plain(stored) == stored == orjson.loads(orjson.dumps(stored))
