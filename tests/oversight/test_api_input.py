"""Bad input to the API is refused in one shape, with its cause, and changes nothing."""

import json
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from audit.errors import Invalid, Refused
from audit.models import Entry
from oversight.api.bodies import MAX_BYTES, MAX_DEPTH, parse
from tests.oversight.test_api import PAYMENT, failure, get, post
from tests.support.driving import Driven


def paying(amount):
    return b'{"flow": "payment", "input": {"order": 7, "amount": %s}}' % amount


def mailing(text):
    return b'{"flow": "mailing", "input": {"text": "%s"}}' % text


BODIES = [
    (b"", 422, "body: Field required"),
    (b'{"flow": ', 400, "line 1 column 10"),
    (b"flow=payment", 400, "not JSON"),
    (b"null", 422, "JSON object"),
    (b"[]", 422, "JSON object"),
    ('{"flow": "payment"}'.encode("utf-16"), 400, "not UTF-8"),
    (b'{"flow": "payment", "flow": "mailing"}', 422, "'flow' appears twice"),
    ({"flow": 7}, 422, "body.flow"),
    ({"flow": "nowhere"}, 422, "There is no flow 'nowhere'"),
    ({"flow": "payment", "input": {"order": 7}}, 422, "needs a value for amount"),
    (PAYMENT | {"inputs": {}}, 422, "body.inputs: Extra"),
    (PAYMENT | {"x" * 100_000: 1}, 422, "body.xxx"),
    (PAYMENT | {"input": []}, 422, "body.input"),
    (PAYMENT | {"subjects": "customer:1"}, 422, "body.subjects"),
    (PAYMENT | {"on_behalf_of": "nobody"}, 422, "must name a user"),
    (PAYMENT | {"on_behalf_of": "x" * 100_000}, 422, "at most 255"),
    (paying(b'"much"'), 422, "amount"),
    (paying(b'"NaN"'), 422, "finite"),
    (paying(b"NaN"), 400, "NaN"),
    (paying(b"-Infinity"), 400, "-Infinity"),
    (paying(b"1e999"), 422, "too many digits"),
    (paying(b"1e-99999999999999999999"), 422, "too many digits"),
    (paying(b"20.000000000000000001"), 422, "too many digits"),
    (paying(b'"20.000000000000000001"'), 422, "too many digits"),
    (paying(b"9" * 10_000), 422, "too many digits"),
    (paying(b"[" * MAX_DEPTH + b"]" * MAX_DEPTH), 422, "nested more than 32"),
    (paying(b"[" * 1_000_000), 422, "nested more than 32"),
    (mailing(b"\xff"), 400, "not UTF-8, at byte 39"),
    (mailing(rb"\ud800"), 422, "lone surrogate"),
    (rb'{"\udc00": 1}', 422, "lone surrogate"),
    (mailing(rb"\u0000"), 422, "NUL"),
    (mailing(b"x" * 2**20), 413, "input may have at most"),
    (mailing(b"x" * MAX_BYTES), 413, "body may have at most 2,097,152"),
]


def test_a_bad_body_starts_nothing(cast):
    bot, entries = cast.api("bot"), Entry.objects.count()
    for body, expected, cause in BODIES:
        status, message = failure(post(bot, "/runs", body))
        assert (status, cause in message, len(message) <= 1000) == (expected, True, True), message
    assert Entry.objects.count() == entries


def test_a_bad_body_stops_nothing(cast):
    bot = cast.api("bot")
    run = Driven(post(bot, "/runs", PAYMENT).json()["id"])
    path = f"/runs/{run.id}/stop"
    for body in ({"why": "No."}, {"reason": "x" * 10_001}):
        assert failure(post(bot, path, body))[0] == 422
    assert failure(post(bot, path, headers={"Transfer-Encoding": "chunked"}))[0] == 411
    assert run.status == "queued"


def test_a_bad_address_or_method_is_explained(cast):
    bot = cast.api("bot")
    for path, expected, cause in [
        ("/", 404, "Nothing has this address"),
        ("/run", 404, "Nothing has this address"),
        ("/runs/7", 404, "no such run"),
        ("/runs/%ff", 404, "no such run"),
        ("/runs/%00", 400, "NUL"),
        ("/runs?flow=%00", 400, "NUL"),
        ("/runs?status=done", 422, "'completed'"),
        ("/runs?limit=101", 422, "limit"),
        (f"/runs?after={'f' * 33}", 422, "no place in this list"),
        ("/checkpoints?state=pending", 422, "no parameter 'state'"),
        ("/checkpoints?status=pending&status=expired", 422, "only once"),
        ("/runs/7/stop", 405, "takes POST"),
    ]:
        status, message = failure(get(bot, path))
        assert (status, cause in message) == (expected, True), (path, message)
    reply = bot.delete("/api/v1/runs")
    assert (failure(reply)[0], reply["Allow"]) == (405, "GET, POST")


@pytest.mark.parametrize("amount", ["0.1", "1234567890123.45", "1e2", '"12.50"'])
def test_a_number_reaches_a_decimal_argument_exactly(cast, amount):
    run = Driven(post(cast.api("bot"), "/runs", paying(amount.encode())).json()["id"])
    assert Decimal(run.events()[0].body["input"]["amount"]) == Decimal(amount.strip('"'))


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,20})?(e-?[0-9]{1,2})?", fullmatch=True))
@example("1.234567890123457e18")
def test_a_number_is_exact_or_refused(text):
    try:
        number = parse(f'{{"n": {text}}}'.encode())["n"]
    except Invalid:
        assert len(Decimal(text).as_tuple().digits) > 15
        return
    assert TypeAdapter(Decimal).validate_python(number) == Decimal(text)
    if number % 1 == 0 and abs(number) < 2**63:
        assert TypeAdapter(int).validate_python(number) == Decimal(text)


TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1))
LEAVES = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15) | TEXT
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


@given(VALUES, st.integers(0, 60), st.binary(max_size=3))
def test_ordinary_json_is_kept_and_damage_raises_only_refusals(value, place, damage):
    body = json.dumps({"value": value}).encode()
    assert parse(body) == {"value": value}
    damaged = body[:place] + damage + body[place + 1 :]
    try:
        assert parse(damaged).keys() == json.loads(damaged).keys()
    except Refused as refusal:
        assert str(refusal)
