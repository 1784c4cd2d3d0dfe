"""The report's tables under Articles 15 and 72."""

from datetime import datetime

from django.utils.translation import gettext as _

from approvals.attention.section import table
from audit.language import number
from audit.reports.scope import Scope
from audit.templatetags.ui import BADGES
from audit.values import Json
from oversight.monitoring import changes, drift, index, sums, tried, wording
from oversight.monitoring.facts import ENDED
from oversight.monitoring.models import Change
from oversight.monitoring.tried import MOST_ROWS


def count(scope: Scope) -> dict[str, Json]:
    """Numbers and names from code, so a job may keep them."""
    index.follower.follow()
    drift.measure()
    fields = ("flow", "what", "before", "after", "drift")
    changed = (
        {name: getattr(each, name) for name in fields} | {"time": each.time.isoformat()}
        for each in changes.within(scope)
        if not scope.flows or {each.flow, *(part["flow"] for part in each.what)} & {*scope.flows}
    )
    return {"flows": sums.by_flow(scope), "changes": [*changed][:MOST_ROWS]}


def build(scope: Scope, counted: Json, paragraph: str) -> list[Json]:
    match paragraph:
        case "15(1)":
            return [tried.evals(scope), tried.changes(scope), _drift(counted["changes"])]
        case "72(2)":
            return _paths(counted["flows"])
    return []


def _paths(flows: list[Json]) -> list[Json]:
    named = []
    for flow in flows:
        named.append((flow["name"], flow))
        if any(each["name"] for each in flow["paths"]):
            shown = flow["paths"][: sums.MOST_PATHS]
            named += [(f"{flow['name']}: {wording.path(each['name'])}", each) for each in shown]
    first, empty = _("Flow and path"), _("No run ended in this period")
    outcomes = [
        [name, *(number(row["counts"].get(key, 0)) for key in ("runs", *ENDED))]
        for name, row in named
    ]
    return [
        table(
            _("Outcomes by flow and path"),
            [first, _("Runs"), *(str(BADGES[status]) for status in ENDED)],
            outcomes,
            empty,
            _("A flow's row counts all its paths. The %(most)s most common are shown apart.")
            % {"most": sums.MOST_PATHS},
        ),
        table(
            _("People, retries, cost and latency"),
            [first, *wording.effort_labels()],
            [[name, *wording.effort(row)] for name, row in named],
            empty,
            _(
                "A run counts on the UTC day on which it ended. Latency leaves out waits for "
                "people and signals."
            ),
        ),
    ]


def _drift(changed: list[Json]) -> Json:
    rows = []
    for each in changed:
        shown = wording.change(Change(**each | {"time": datetime.fromisoformat(each["time"])}))
        told = [shown[part] for part in ("time", "flow", "what", "standing")]
        told += [_("No drift found")] if shown["steady"] else []
        rows += [[" · ".join(told), "", ""], *shown["drift"]]
    return table(
        _("Drift after changes"),
        [_("Change, and what moved beyond chance"), _("Before"), _("After")],
        rows,
        _("No run met another model, prompt or policy in this period."),
        _(
            "At most %(most)s changes are listed, those with drift first. Drift shows that runs "
            "differ, not why: the inputs may have changed as well."
        )
        % {"most": MOST_ROWS},
    )
