"""Typed numbers, forms from schemas, differences and look-alikes, each without a page."""
# ruff: noqa: RUF001

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import pytest
from django import forms
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter

from approvals.inbox import differences, numbers, sentences
from approvals.inbox.inputs import ABSENT, Place, part_for
from audit.errors import Invalid
from audit.language import speaking
from audit.pages import lookalikes
from audit.pages.text import visible


@pytest.mark.parametrize(
    ("language", "readings"),
    [
        ("de", {"12,50": "12.50", "1.250,00": "1250.00", "1.250.000": "1250000", "12.50": "12.50"}),
        ("de", {" -0,125 ": "-0.125", "1250,125": "1250.125", "1,2500": "1.2500", ",5": "0.5"}),
        ("en", {"12.50": "12.50", "1,250.00": "1250.00", "1,250,000": "1250000", "+7": "7"}),
    ],
)
def test_numbers_are_read_in_the_reviewers_language(language, readings):
    with speaking(language):
        assert {typed: str(numbers.read(typed)) for typed in readings} == readings


@pytest.mark.parametrize(("language", "foreign"), [("de", "1,250.00"), ("en", "12,50")])
def test_a_doubtful_number_is_never_guessed(language, foreign):
    ambiguous = ["1.250", "1,250", "-999,000"]
    malformed = ["", "1.25.0", "12.50,0", "1e3", "NaN", "5 €", "1_000", "\u0665", "5,", "9" * 41]
    with speaking(language):
        for typed in [*ambiguous, *malformed, foreign]:
            with pytest.raises(Invalid) as refusal:
                numbers.read(typed)
            assert (f"{typed} " in str(refusal.value)[:9] and bool(typed)) == (typed in ambiguous)


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from(["de", "en"]))
def test_an_amount_as_written_reads_back(amount, language):
    with speaking(language):
        assert numbers.read(numbers.written(amount)) == amount


def filled(annotation, proposed=ABSENT, typed=()):
    """The value and the faults, once the form is sent with this typed into it."""
    form = forms.Form(dict(typed))
    part = part_for(Place(form, "v", "V", proposed), TypeAdapter(annotation).json_schema())
    form.is_valid()
    return part.value(), {name: faults[0] for name, faults in form.errors.items()}, part


class Line(BaseModel):
    text: str
    count: int = Field(1, ge=1, le=9)


class Tree(BaseModel):
    child: "Tree | None" = None


class Order(BaseModel):
    total: Decimal
    weight: float
    gift: bool
    way: Literal["card", "bank"] | None
    due: date | None
    sent: datetime
    first: Line | None
    lines: list[Line]
    extra: dict[str, Any]


SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text()
SCALARS |= st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5)


@given(JSON, st.sampled_from([Any, Order, list[str], Decimal, datetime, int | str, Tree]))
def test_inputs_left_alone_give_back_any_value_whatever_its_type(value, annotation):
    as_a_browser_sends_them = {
        each.name: re.sub(r"\r\n?|\n", "\r\n", each.field.initial).replace("\0", "\ufffd")
        for each in filled(annotation, value)[2].inputs()
    }
    again, faults, part = filled(annotation, value, as_a_browser_sends_them)
    assert (again, type(again), faults, part.changed) == (value, type(value), {}, False)


ORDER = {"total": "5.10", "weight": 1.5, "gift": False, "way": "card", "due": None}
ORDER |= {"sent": "2027-01-01T10:00:00.5Z", "first": None, "extra": {}}
ORDER |= {"lines": [{"text": "pen", "count": 2}, {"text": "ink", "count": 1}]}


@pytest.mark.parametrize(
    ("typed", "changes"),
    [
        ({"v.total": "1.250,00", "v.weight": "0,25"}, {"total": "1250.00", "weight": 0.25}),
        ({"v.gift": "true", "v.way": ""}, {"gift": True, "way": None}),
        ({"v.due": "2027-03-31"}, {"due": "2027-03-31"}),
        ({"v.sent": "2027-07-01T12:00"}, {"sent": "2027-07-01T12:00:00+02:00"}),
        ({"v.first:switch": "on", "v.first.text": "007"}, {"first": {"text": "007"}}),
        ({"v.extra": '{"a":\r\n1}'}, {"extra": {"a": 1}}),
        (
            {"v.lines.0:remove": "on", "v.lines.2:added": "on", "v.lines.2.text": "pad"},
            {"lines": [{"text": "ink", "count": 1}, {"text": "pad"}]},
        ),
    ],
)
def test_an_edit_changes_only_its_own_part(typed, changes):
    with speaking("de", "Europe/Berlin"):
        assert filled(Order, ORDER, typed)[:2] == (ORDER | changes, {})


@pytest.mark.parametrize(
    ("name", "typed", "fault"),
    [
        ("v.total", " ", "Enter a value."),
        ("v.weight", "0.12345678901234567891", "too many digits"),
        ("v.lines.0.count", "1.5", "whole number"),
        ("v.lines.0.count", "10", "At most 9."),
        ("v.way", '"cash"', "Choose one"),
        ("v.due", "2027-02-30", "Write a date"),
        ("v.sent", "2027-10-31T02:30", "ambiguous"),
        ("v.extra", '{"a"', "not JSON"),
        ("v.extra", "[" * 500 + "]" * 500, "nested more than"),
    ],
)
def test_a_fault_is_put_at_its_field(name, typed, fault):
    with speaking("en", "Europe/Berlin"):
        faults = filled(Order, ORDER, {name: typed})[1]
    assert list(faults) == [name]
    assert fault in faults[name]


def test_a_time_is_shown_in_the_readers_zone_and_a_large_or_endless_value_as_json():
    with speaking("de", "Europe/Berlin"):
        time = datetime(2027, 1, 1, 10, tzinfo=UTC).isoformat()
        assert filled(datetime, time)[2].input.text == "2027-01-01T11:00"
    for odd in ("2027-13-45T10:00:00Z", "0001-01-01T00:00:00+14:00"):
        assert filled(datetime, odd)[2].input.text == f'"{odd}"'
    assert filled(list[int], list(range(2000)), {"v": "[1]"})[0] == [1]
    assert filled(Tree, {}, {"v.child": '{"child": {}}'})[0] == {"child": {"child": {}}}


@given(st.text("ab 1,.\n字"), st.text("ab 1,.\n字"))
def test_a_difference_holds_both_texts_whole(before, after):
    pieces = differences.words(before, after)
    assert "".join(text for fate, text in pieces if fate != "added") == before
    assert "".join(text for fate, text in pieces if fate != "removed") == after


def test_a_long_text_is_compared_line_by_line():
    middle = "".join(f"line {n} of the text\n" for n in range(900))
    pieces = differences.words(f"a\n{middle}b", f"c\n{middle}d")
    assert [text for fate, text in pieces if fate != "kept"] == ["a\n", "c\n", "b", "d"]


@pytest.mark.parametrize(
    "text",
    [
        "Größere Änderungen für Müller & Söhne, 12 m², 5 µm, Işık, Nguyễn",
        "Η παραγγελία σας από το Amazon στάλθηκε και θα φτάσει αύριο",
        "Оплата счёта ООО «Ромашка» через PayPal, а сор из дома 5а",
        "ОК",
        "请用PayPal支付１００元，订单A１２３。",
        "The angle α, 10 kΩ and 3 μm",
        "الطلب ١٢٣ رقم 45",
    ],
)
def test_plain_text_in_any_script_raises_no_alarm(text):
    assert lookalikes.places(text) == []


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("p\u0430ypal.com", [1]),
        ("D\u041589 3704", [1]),
        ("g\u03bf\u03bfgle", [1, 2]),
        ("\u0418\u0432a\u043d\u043e\u0432", [2]),
        ("to \u0430\u0440\u0440.com", [3, 4, 5]),
        ("1\u041e0", [1]),
        ("1\u06650", [1]),
        ("\U0001d429ay \uff50ay p\u0251y \u212aing", [0, 4, 9, 12]),
    ],
)
def test_a_look_alike_is_found_and_shown(text, places):
    assert lookalikes.places(text) == places
    shown = re.findall(r">U\+(\w+)<", visible(text))
    assert [int(code, 16) for code in shown] == [ord(text[place]) for place in places]


def test_a_stored_sentence_keeps_its_values_in_german():
    with speaking("de"):
        assert sentences.local("Writes are frozen: Reject\n100%").endswith(": Reject\n100%")
        assert "Writes" not in sentences.local("Writes are frozen: Reject")
        assert sentences.local("Our own\r\nwords.") == "Our own\r\nwords."


def test_the_manuals_table_of_numbers_holds():
    manual = (Path(__file__).parents[2] / "docs/deciding.md").read_text()
    rows = re.findall(r"^\| `([\d.,]+)` \| (\S+) \| (\S+) \|$", manual, re.MULTILINE)
    assert len(rows) == 7
    for typed, *readings in rows:
        for language, reading in zip(("en", "de"), readings, strict=True):
            with speaking(language):
                value, faults, _ = filled(Decimal, typed={"v": typed})
            assert ("refused" if faults else value) == reading
