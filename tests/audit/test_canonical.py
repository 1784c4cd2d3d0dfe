import json

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from audit.values import canonical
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


def test_every_character_is_written_as_rfc_8785_says():
    text = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    assert canonical(text) == rfc8785.dumps(text)


# The other published cases hold floats, or keys that UTF-16 sorts differently.
@pytest.mark.parametrize("name", ["arrays", "french", "unicode"])
def test_published_cases(name):
    folder = shared_data("vectors/rfc8785")
    value = json.loads((folder / "input" / f"{name}.json").read_bytes())
    assert canonical(value) == (folder / "output" / f"{name}.json").read_bytes()
