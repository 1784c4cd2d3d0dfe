"""Periods that people ask for by name. Both ends count."""

from datetime import date, timedelta

from django.utils.translation import gettext_lazy

PERIODS = {
    "today": gettext_lazy("Today"),
    "last_7_days": gettext_lazy("Last 7 days"),
    "last_30_days": gettext_lazy("Last 30 days"),
    "last_month": gettext_lazy("Last month"),
    "this_quarter": gettext_lazy("This quarter"),
    "last_quarter": gettext_lazy("Last quarter"),
    "this_year": gettext_lazy("This year"),
    "last_year": gettext_lazy("Last year"),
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
