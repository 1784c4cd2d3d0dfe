import enum
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any
from uuid import UUID, uuid4

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, HttpUrl, PlainSerializer

from audit.access import operator
from audit.errors import Invalid
from audit.export import export_zip
from audit.values import plain
from oversight import Effect, flow, tool
from oversight.engine.codecs import Codec
from oversight.testing import approve, simulate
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


class Refund(BaseModel):
    order: int


class Cancel(BaseModel):
    order: int


class UrgentRefund(Refund):
    by: str


class Hidden(BaseModel):
    dry_run: bool = Field(False, exclude=True)


class Masked(BaseModel):
    card: Annotated[str, PlainSerializer(lambda card: card[-2:])]


class Euros(BaseModel):
    amount: Annotated[Decimal, AfterValidator(lambda cents: cents / 100)]


CHANGING = [
    (Refund | Cancel, Cancel(order=1)),
    (Refund, UrgentRefund(order=1, by="Ada")),
    (Hidden, Hidden(dry_run=True)),
    (Masked, Masked(card="4111")),
    (Euros, Euros(amount=5000)),
    (Decimal | str, Decimal("1.5")),
]


@pytest.mark.parametrize(("annotation", "value"), [*CHANGING, (dict[str, Any], {"n": Decimal(5)})])
def test_an_argument_that_the_log_would_change_is_refused(annotation, value):
    with pytest.raises(Invalid, match="would come back from the log as another value"):
        Codec(annotation, "It").final(value, "it")


@pytest.mark.parametrize(("annotation", "value"), CHANGING)
def test_a_result_that_the_log_would_change_is_not_passed_on(annotation, value):
    @tool(effect=Effect.READ)
    def changing() -> annotation:
        return value

    @flow(tools=[changing])
    def trusting():
        changing()

    assert simulate(trusting).status == "blocked"


def test_a_partial_update_stays_partial_and_a_random_default_strands_nothing():
    class Patch(BaseModel):
        id: UUID = Field(default_factory=uuid4)
        email: str | None = None
        phone: str | None = None
        fax: str | None = None

    @tool(effect=Effect.IRREVERSIBLE)
    def update(patch: Patch) -> list[str]:
        return sorted(patch.model_dump(exclude_unset=True))

    @flow(tools=[update])
    def updating():
        return update(Patch(email="a@example.com", fax=None))

    assert simulate(updating, reviews=[approve()]).result == ["email", "fax", "id"]


def test_an_async_tool_behind_a_decorator_is_awaited():
    async def hidden():
        return 7

    @tool(effect=Effect.REVERSIBLE)
    def wrapped():
        return hidden()

    @flow(tools=[wrapped])
    def calling():
        return wrapped()

    assert simulate(calling).result == 7


class Site(BaseModel):
    url: HttpUrl = "https://example.com"

    @cached_property
    def length(self):
        return len(str(self.url))


@dataclass
class Loose:
    id: UUID
    price: Decimal


def test_ordinary_untidy_values_are_accepted():
    site, loose = Site(), Loose(str(UUID(int=1)), 19.99)
    assert site.length
    assert Codec(Site, "It").final(site, "it")[0] == {"url": "https://example.com"}
    assert Codec(Loose, "It").final(loose, "it")[1]["price"] == 19.99
    assert Codec(list[str], "It").encode_result({"a": 1}.keys()) == ["a"]
