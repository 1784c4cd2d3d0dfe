"""What is missing: evidence that could exist and does not, and facts that need an answer."""

import re
from collections.abc import Iterator
from datetime import date

from audit.reports.controls import InForce, several
from audit.reports.duties import duties
from audit.reports.figures import STAND_IN
from audit.reports.record import FIELDS, Record
from audit.values import Json

RECORD = "record"
MANY_APPROVALS = 20

Gap = tuple[str, str]  # A paragraph or `RECORD`, and the words.


def find(counted: Json, state: InForce, record: Record) -> list[Gap]:
    """The gravest first, since the summary has room for only a few."""
    return [
        *_of_incidents(state),
        *_of_proof(counted, state),
        *_of_record(counted, record),
        *_of_controls(counted, state),
        *_of_decisions(counted["counts"]),
        *_of_attestations(record, state.scope.until),
    ]


def is_named(model: str, record: Record) -> bool:
    """With or without its provider, as a whole word."""
    words = {word.strip(".") for word in re.split(r"[\s,;()]+", record.values["models"].lower())}
    return not words.isdisjoint({model.lower(), model.lower().partition(":")[2]})


def _of_incidents(state: InForce) -> Iterator[Gap]:
    overdue, recent = 0, []
    for each in state.incidents():
        if each.deadline and each.deadline < state.end:
            overdue += not (each.reported_at or each.closed)
            if (each.reported_at or each.deadline) >= state.scope.start:
                recent.append(each)
    if overdue:
        yield "73(1)", f"Overdue: {several(overdue, 'serious incident')}, with no report yet."
    if late := sum(each.in_time is False for each in recent):
        yield "73(1)", f"Reported after the deadline: {several(late, 'serious incident')}."
    if closed := sum(each.closed and not each.reported_at for each in recent):
        yield (
            "73(1)",
            f"Closed with no report to an authority: {several(closed, 'serious incident')}.",
        )


def _of_proof(counted: Json, state: InForce) -> Iterator[Gap]:
    counts = counted["counts"]
    if fault := counted["seal"].get("fault"):
        yield "12(1)", f"This report rests on no seal. {fault}"
    checks = state.latest_by("by", "check.failed", "check.recovered").values()
    if any(each.type == "check.failed" for each in checks):
        yield "12(1)", "The log was failing its check at the end of the period."
    elif failed := counts["checks_failed"]:
        yield "12(1)", f"Checks of the log found {several(failed, 'fault')} in the period."
    if not counts["seals_sent"]:
        when = "in the period" if state.latest("seal.delivered") else "up to the end of the period"
        yield "12(1)", f"No seal was sent outside {when}, so a rewritten log might go unnoticed."
    if not counts["runs"]:
        yield "12(1)", "No run of these flows started in the period."


def _of_record(counted: Json, record: Record) -> Iterator[Gap]:
    empty = [label.lower() for name, label in FIELDS.items() if not record.values[name]]
    if not record.changed:
        yield RECORD, "The system has no record, so nothing says which duties are ours."
    elif empty:
        yield RECORD, f"The system's record lacks: {', '.join(empty)}."
    models = [name for name, _ in counted["models"] if not name.startswith(STAND_IN)]
    if record.changed and (unnamed := [name for name in models if not is_named(name, record)]):
        yield (
            RECORD,
            f"The log shows {several(len(unnamed), 'model')} that the record does not name.",
        )


def _of_controls(counted: Json, state: InForce) -> Iterator[Gap]:
    if stand_ins := sum(number for name, number in counted["models"] if name.startswith(STAND_IN)):
        asked = several(stand_ins, "request")
        yield "15(1)", f"Rule-based stand-ins took {asked}. Those are no evidence about a model."
    if not state.layers:
        yield "9(2)", "No policy had been published."
    if not state.period_set:
        for paragraph in ("19(1)", "26(6)"):
            yield paragraph, "No retention period was set."
    if not state.reviewers:
        yield "26(2)", "Nobody held the reviewer's role."
    if waiting := state.unacknowledged():
        yield (
            "14(4)(a)",
            f"No admin had acknowledged {several(waiting, 'change')} to guards or tools.",
        )


def _of_decisions(counts: dict[str, int]) -> Iterator[Gap]:
    if counts["runs"] and not counts["decided"]:
        yield "14(1)", "No person decided anything in the period."
    if expired := counts["expired"]:
        yield "14(1)", f"Nobody decided {several(expired, 'checkpoint')} before the deadline."
    if counts["approved"] >= MANY_APPROVALS and not counts["rejected"] + counts["edited"]:
        yield "14(4)(b)", "Every proposal that a person decided was approved unchanged."
    if not counts["runs_stopped"] + counts["halts"] + counts["freezes"]:
        yield (
            "14(4)(e)",
            "Nothing was stopped, halted or frozen, so the period shows no test of that.",
        )


def _of_attestations(record: Record, until: date) -> Iterator[Gap]:
    attested = {
        each.body["paragraph"] for each in record.standing if each.body["date"] <= str(until)
    }
    for paragraph, duty in duties().items():
        if duty.attest and paragraph not in attested and duty.ours(record)[0] is not False:
            yield paragraph, f"No attestation, dated by the period's end, that {duty.attest}."
