import json
from enum import Enum, IntEnum, StrEnum

import orjson
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from audit.errors import Invalid
from audit.values import canonical, plain, plain_with_json
from tests.support.shared import shared_data

# What an entry may hold: ASCII keys, no floats, and integers that a double holds exactly.
keys = st.text(st.characters(codec="ascii"))
values = st.recursive(
    st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner),
    max_leaves=10,
)


@given(st.dictionaries(keys, values, max_size=6))
def test_entries_are_rfc_8785(entry):
    assert canonical(entry) == rfc8785.dumps(entry)


class Text(str):
    pass


odd_leaves = [
    Enum("A", {"a": "x"}).a,
    IntEnum("B", "b").b,
    StrEnum("C", "c").c,
    Text("t"),
    "\ud800",
]
anything = st.recursive(
    st.one_of(
        *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary()),
        *(st.decimals(), st.datetimes(), st.uuids(), st.sampled_from([*odd_leaves, 2**63])),
    ),
    lambda inner: st.one_of(
        st.lists(inner), st.tuples(inner), st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=4,
)


@given(anything)
def test_the_quick_copy_of_a_body_is_its_stored_form(value):
    copy, text = plain_with_json({"value": value}, 64)
    expected = plain({"value": value})
    assert (repr(copy), text) == (repr(expected), orjson.dumps(expected))


def test_the_quick_copy_keeps_to_the_limit_on_nesting():
    with pytest.raises(Invalid, match="nested"):
        plain_with_json([[[[[1]]]]], 3)


def test_every_character_is_written_as_rfc_8785_says():
    text = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    assert canonical(text) == rfc8785.dumps(text)


# The other published cases hold floats, or keys that UTF-16 sorts differently.
@pytest.mark.parametrize("name", ["arrays", "french", "unicode"])
def test_published_cases(name):
    folder = shared_data("vectors/rfc8785")
    value = json.loads((folder / "input" / f"{name}.json").read_bytes())
    assert canonical(value) == (folder / "output" / f"{name}.json").read_bytes()
