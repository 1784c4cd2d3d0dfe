"""Charts as plain data. Shares are percentages of the longest bar, ready to draw."""

from collections.abc import Sequence
from itertools import accumulate

from django.urls import reverse
from django.utils.translation import gettext as _

from audit import language
from audit.reports.figures import FIGURES
from audit.reports.scope import Scope
from audit.reports.tally import TRENDS
from audit.values import Json

CALLS = {
    "approved": "good",
    "rejected": "bad",
    "expired": "warn",
    "automatic": "plain",
    "denied": "plain",
}
RUNS = {
    "runs_completed": "good",
    "runs_rejected": "bad",
    "runs_denied": "bad",
    "runs_expired": "warn",
    "runs_stopped": "plain",
    "runs_failed": "bad",
}


def figure(
    scope: Scope, key: str, label: str, number: int, of_runs: bool = True
) -> dict[str, Json]:
    return {
        "key": key,
        "label": label,
        "count": number,
        "shown": language.number(number),
        "link": f"{reverse('report-events')}?{scope.query(figure=key)}",
        "installation": bool(scope.flows) and not of_runs,
    }


def listed(scope: Scope, key: str, number: int) -> dict[str, Json]:
    return figure(
        scope, key, str(FIGURES[key].label), number, FIGURES[key].of_runs or key == "events"
    )


def bars(title: str, tones: dict[str, str], scope: Scope, counts: dict[str, int]) -> Json:
    rows = [listed(scope, key, counts[key]) | {"tone": tone} for key, tone in tones.items()]
    return bars_of(title, rows)


def bars_of(title: str, figures: Sequence[Json]) -> Json:
    """Each figure needs a `tone`."""
    most = max(1, *(each["count"] for each in figures))
    return {
        "title": title,
        "bars": [each | {"share": _share(each["count"], most)} for each in figures],
        "alt": _("Bar chart. %(rows)s.") % {"rows": _in_words(figures)},
    }


def trend(scope: Scope, by_slice: Sequence[Sequence[int]]) -> Json:
    slices = scope.slices()
    stacks = [
        [
            listed(part, key, number) | {"tone": CALLS[key]}
            for key, number in zip(TRENDS, numbers, strict=True)
        ]
        for part, numbers in zip(slices, by_slice, strict=True)
    ]
    days = (slices[0].until - slices[0].since).days + 1
    if days == 1:
        return trend_of(_("Checkpoints settled, by day"), slices, stacks)
    title = _("Checkpoints settled, in spans of %(days)s days") % {"days": days}
    return trend_of(title, slices, stacks)


def trend_of(title: str, slices: Sequence[Scope], stacks: Sequence[Sequence[Json]]) -> Json:
    """A column for each slice, stacked from its figures."""
    heights = [list(accumulate(each["count"] for each in stack)) for stack in stacks]
    most, columns = max(1, *(each[-1] for each in heights)), []
    for part, figures, tops in zip(slices, stacks, heights, strict=True):
        stack = [
            each | {"share": _share(each["count"], most), "top": _share(most - top, most)}
            for each, top in zip(figures, tops, strict=True)
        ]
        label, whole = (language.written(part.since, pattern) for pattern in ("j M", "j M Y"))
        total = language.number(tops[-1])
        columns.append({"label": label, "day": whole, "total": total, "stack": stack})
    told = ". ".join(
        _("From %(day)s, %(stack)s") % {"day": each["day"], "stack": _in_words(each["stack"])}
        for each in columns
    )
    return {
        "title": title,
        "columns": columns,
        "legend": [{"label": each["label"], "tone": each["tone"]} for each in stacks[0]],
        "alt": _("Column chart. %(told)s.") % {"told": told},
    }


def _share(number: int, most: int) -> float:
    return round(100 * number / most, 2)


def _in_words(figures: Sequence[Json]) -> str:
    return "; ".join(f"{each['label']}: {each['shown']}" for each in figures)
