"""Charts as plain data. Shares are percentages of the longest bar, ready to draw."""

from collections.abc import Sequence

from django.urls import reverse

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
        "shown": f"{number:,}",
        "link": f"{reverse('report-events')}?{scope.query(figure=key)}",
        "installation": bool(scope.flows) and not of_runs,
    }


def listed(scope: Scope, key: str, number: int) -> dict[str, Json]:
    return figure(scope, key, FIGURES[key].label, number, FIGURES[key].of_runs or key == "events")


def bars(title: str, tones: dict[str, str], scope: Scope, counts: dict[str, int]) -> Json:
    most = max(1, *(counts[key] for key in tones))
    rows = [
        listed(scope, key, counts[key]) | {"tone": tone, "share": _share(counts[key], most)}
        for key, tone in tones.items()
    ]
    return {"title": title, "bars": rows, "alt": f"Bar chart. {_in_words(rows)}."}


def trend(scope: Scope, by_slice: Sequence[Sequence[int]]) -> Json:
    most, columns = max(1, *map(sum, by_slice)), []
    slices = scope.slices()
    for part, numbers in zip(slices, by_slice, strict=True):
        stack = [
            listed(part, key, number)
            | {"tone": CALLS[key], "share": _share(number, most)}
            | {"top": _share(most - sum(numbers[: place + 1]), most)}
            for place, (key, number) in enumerate(zip(TRENDS, numbers, strict=True))
        ]
        label = f"{part.since.day} {part.since:%b}"
        whole = f"{label} {part.since.year}"
        columns.append({"label": label, "day": whole, "total": f"{sum(numbers):,}", "stack": stack})
    days = (slices[0].until - slices[0].since).days + 1
    told = ". ".join(f"From {each['day']}, {_in_words(each['stack'])}" for each in columns)
    return {
        "title": f"Checkpoints settled, {'by day' if days == 1 else f'in spans of {days} days'}",
        "columns": columns,
        "legend": [{"label": FIGURES[key].label, "tone": CALLS[key]} for key in TRENDS],
        "alt": f"Column chart. {told}.",
    }


def _share(number: int, most: int) -> float:
    return round(100 * number / most, 2)


def _in_words(figures: Sequence[Json]) -> str:
    return "; ".join(f"{each['label']}: {each['shown']}" for each in figures)
