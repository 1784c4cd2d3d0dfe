"""Periods that people ask for by name. Days are UTC, and both ends count."""

from datetime import date, timedelta

PERIODS = {
    "today": "Today",
    "last_7_days": "Last 7 days",
    "last_30_days": "Last 30 days",
    "last_month": "Last month",
    "this_quarter": "This quarter",
    "last_quarter": "Last quarter",
    "this_year": "This year",
    "last_year": "Last year",
}
DAYS = {"today": 1, "last_7_days": 7, "last_30_days": 30}
MONTHS = {"month": 1, "quarter": 3, "year": 12}


def days_of(period: str, today: date) -> tuple[date, date]:
    if period in DAYS:
        return today - timedelta(DAYS[period] - 1), today
    which, unit = period.split("_")
    last = today if which == "this" else _first_day(today, MONTHS[unit]) - timedelta(1)
    return _first_day(last, MONTHS[unit]), last


def _first_day(day: date, months: int) -> date:
    return date(day.year, day.month - (day.month - 1) % months, 1)
