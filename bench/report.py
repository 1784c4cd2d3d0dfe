"""The parts of the report workload: `python -m bench.report PART SIZE`."""

import io
import json
import sys
from datetime import UTC, datetime, timedelta

import django

from bench.evidence import cost

ASKED = {"step": "2.2.1", "checkpoint": "c", "kind": "action", "tool": "pay"}
# One run of `support`: each event's type, innermost flow and further fields. "*" is its route.
RUN = (
    ("run.started", "support", {}),
    ("model.intent", "support", {"step": "1", "versions": {"model": "a:model"}}),
    ("flow.entered", "support", {"step": "2", "nested": "*"}),
    ("tool.intent", "*", {"step": "2.1", "effect": "read", "verdict": "allow"}),
    ("flow.entered", "*", {"step": "2.2", "nested": "payout"}),
    ("checkpoint.opened", "payout", ASKED | {"rule": "default", "versions": {"policy": 0}}),
    ("checkpoint.decided", "payout", ASKED | {"verdict": "approve"}),
    ("tool.intent", "payout", {"step": "2.2.1", "checkpoint": "c", "effect": "irreversible"}),
    ("tool.result", "payout", {"step": "2.2.1"}),
    ("run.completed", "support", {}),
)
ROUTES = ("refund", *(f"other_{n}" for n in range(9)))
DAYS = 90
RUNS_IN_A_COMMIT = 100


def fill(events: int) -> dict[str, float]:
    from django.db import transaction

    from audit import commands, database, log, sealer
    from audit.events import SYSTEM, Head, event, timestamp

    commands.prepare_database()
    runs, now = range(events // len(RUN)), datetime.now(UTC)
    for start in runs[::RUNS_IN_A_COMMIT]:
        with transaction.atomic():
            for number in runs[start : start + RUNS_IN_A_COMMIT]:
                route, head, made = ROUTES[number % len(ROUTES)], Head(f"run/{number:032x}"), []
                time = timestamp(now - timedelta(DAYS * (1 - number / len(runs))))
                for type, flow, fields in RUN:
                    named = {"flow": flow, **fields}
                    named = {key: route if word == "*" else word for key, word in named.items()}
                    if "checkpoint" in named:
                        named["checkpoint"] = f"{number:032x}"
                    by, body = SYSTEM, {}
                    if type == "checkpoint.decided":
                        by, body = f"u-{number % 20}", {"seen_ms": number % 293 * 1000}
                    made.append(event(type, body, by, root="support", **named))
                    made[-1].entry["time"] = time
                log.append(head, log.chain(head, made))
                _index(f"{number:032x}", made[0].time)
    sealer.seal()
    database.rows("ANALYZE")
    return {}


def _index(id: str, time: datetime) -> None:
    from approvals.models import Checkpoint, Run

    Run.objects.create(id=id, flow="support", status="completed", created=time, updated=time)
    asked = {"kind": "action", "flow": "payout", "status": "approved"}
    Checkpoint.objects.create(id=id, run_id=id, seq=6, opened=time, closed=time, **asked)


def report(_: int) -> dict[str, float]:
    """A worker counts. A page pays only for the size check, for building, and for a list."""
    from approvals.attention import votes
    from approvals.attention.counting import Counting
    from audit.pages.paging import page_of
    from audit.reports import document, pdf, tally
    from audit.reports.figures import FIGURES
    from audit.reports.scope import Scope
    from oversight.register import firings

    today, counted = datetime.now(UTC).date(), {}
    whole = Scope(today - timedelta(DAYS), today)
    refunds = Scope(whole.since, today, ("refund",))
    figures = cost("size check", lambda: tally.is_large(whole))
    figures |= cost("index the votes, once", votes.follower.follow)
    figures |= cost("index the controls' firings, once", firings.follower.follow)
    figures |= cost("firings, all flows", lambda: firings.fired(["support", "payout", *ROUTES]))
    figures |= cost("attention, all flows", lambda: Counting(whole).figures())
    figures |= cost("attention, one nested flow", lambda: Counting(refunds).figures())
    figures |= cost("count all flows", lambda: tally.count(whole))
    figures |= cost("count one nested flow", lambda: counted.update(tally.count(refunds)))
    built = document.build(counted) | {"site": ""}  # The first also imports the site's routes.
    figures |= cost("build", lambda: document.build(counted))
    figures |= cost("PDF", lambda: pdf.render("audit/reports/report.typ", built, io.BytesIO()))
    entries = Scope.read(counted["scope"]).entries()
    for key in ("approved", "edited", "events"):  # Nothing is edited, so that list reads the most.
        rows = FIGURES[key].among(entries)
        figures |= cost(f"list {key}", lambda rows=rows: page_of(rows, ("-time", "-id"), {}))
    return figures


if __name__ == "__main__":
    django.setup()
    print(json.dumps({"fill": fill, "report": report}[sys.argv[1]](int(sys.argv[2]))))
