"""The keyword rules that answer when no model is named."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oversight.shop import stand_ins
from oversight.shop.answers import invented_order


@pytest.mark.parametrize(
    ("message", "route"),
    [
        ("Could I have 12,50 back for order 1001?", "refund"),
        ("I want my MONEY\nBACK", "refund"),
        ("I don't want a refund, only my parcel", "lookup"),
        ("It did not arrive so refund it", "refund"),
        ("Has A-1003 left yet?", "lookup"),
        ("Stop sending me emails", "account"),
        ("Nice weather", "clarify"),
    ],
)
def test_routes(message, route):
    assert stand_ins.route_by_keywords(message) == route


@pytest.mark.parametrize(
    ("message", "route", "marketing"),
    [
        ("Turn off marketing mails", "preferences", "off"),
        ("Remove my account from the newsletter", "preferences", "off"),
        ("Don't close my account, just unsubscribe me", "preferences", "off"),
        ("Turn the newsletter back on", "preferences", "on"),
        ("Change the email of my account", "preferences", "unclear"),
        ("Please delete my account", "close_account", "unclear"),
    ],
)
def test_wishes_about_an_account(message, route, marketing):
    assert stand_ins.account_by_keywords(message) == route
    assert stand_ins.marketing_by_keywords(message) == marketing


@pytest.mark.parametrize(
    ("words", "amount"),
    [
        ("12,50", Decimal("12.50")),
        ("€12.50.", Decimal("12.50")),
        ("12.5 euros", Decimal("12.50")),
        ("20", 20),
        ("1.249,00 €", 1249),
        ("EUR 1,249", 1249),
        ("all of it, I paid €48", "all"),
        ("it", "all"),
        ("€5, not all of it", 5),
        ("half", None),
        ("20%", None),
        ("2 cups", None),
        ("€10 or €20", None),
        ("€0", None),
        ("€-5", None),
        ("-€5", None),
        ("$5.00", None),
        ("€1.2.3", None),
        ("€" + "9" * 30, None),
    ],
)
def test_amounts(words, amount):
    claim = stand_ins.claim_by_keywords(f"For order A-1001, refund {words}")
    assert (claim.order_id, claim.amount) == ("A-1001", amount)


@given(
    st.integers(1, 99_999_999), st.sampled_from(["€{:.2f}", "{:,.2f} EUR", "{:.2f}"]), st.booleans()
)
def test_an_amount_reads_the_same_with_either_decimal_mark(cents, pattern, comma):
    written = pattern.format(amount := Decimal(cents) / 100)
    written = written.translate(str.maketrans(",.", ".,")) if comma else written
    assert stand_ins.claim_by_keywords(f"Order A-1001: {written} please").amount == amount


@given(
    st.lists(st.sampled_from([*"0159.,€%-# A", "refund ", "order ", "1001"]) | st.text(max_size=2))
)
def test_any_message_gets_a_claim_that_passes_its_check(parts):
    message = "".join(parts)
    assert invented_order(stand_ins.claim_by_keywords(message), message) is None
