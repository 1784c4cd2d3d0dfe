"""What is missing: evidence that could exist and does not, and facts that need an answer."""

import re
from collections.abc import Iterator
from datetime import date, datetime

from django.utils.translation import gettext as _
from django.utils.translation import ngettext, pgettext_lazy

from audit import language, rotation
from audit.models import Entry
from audit.reports.controls import InForce, day
from audit.reports.duties import duties
from audit.reports.figures import STAND_IN
from audit.reports.record import Record
from audit.values import Json

RECORD = "record"
MANY_APPROVALS = 20
LACKING = {
    "name": pgettext_lazy("in a list of fields", "name"),
    "purpose": pgettext_lazy("in a list of fields", "purpose"),
    "risk_class": pgettext_lazy("in a list of fields", "risk class"),
    "role": pgettext_lazy("in a list of fields", "our role"),
    "owner": pgettext_lazy("in a list of fields", "owner"),
    "models": pgettext_lazy("in a list of fields", "models used"),
}

Gap = tuple[str, str]  # A paragraph or `RECORD`, and the words.


def find(counted: Json, state: InForce, record: Record) -> list[Gap]:
    """The gravest first, since the summary has room for only a few."""
    return [
        *_of_incidents(state),
        *_of_restores(state),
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
        yield (
            "73(1)",
            ngettext(
                "Overdue: %(count)s serious incident, with no report yet.",
                "Overdue: %(count)s serious incidents, with no report yet.",
                overdue,
            )
            % language.count(overdue),
        )
    if late := sum(each.in_time is False for each in recent):
        yield (
            "73(1)",
            ngettext(
                "Reported after the deadline: %(count)s serious incident.",
                "Reported after the deadline: %(count)s serious incidents.",
                late,
            )
            % language.count(late),
        )
    if closed := sum(each.closed and not each.reported_at for each in recent):
        yield (
            "73(1)",
            ngettext(
                "Closed with no report to an authority: %(count)s serious incident.",
                "Closed with no report to an authority: %(count)s serious incidents.",
                closed,
            )
            % language.count(closed),
        )


def _of_restores(state: InForce) -> Iterator[Gap]:
    """A restore after the period counts too, if its backup was made before the period's end."""
    later = Entry.objects.filter(type=rotation.RESTORED, time__gte=state.scope.start)
    for entry in later.with_bodies().order_by("time"):
        made = entry.event().body.get("made")
        if made and (backed_up := datetime.fromisoformat(made)) < state.end:
            words = _(
                "On %(restored)s the log was restored from a backup of %(made)s. "
                "What was logged in between is lost."
            )
            yield "12(1)", words % {"restored": day(entry.time), "made": day(backed_up)}


def _of_proof(counted: Json, state: InForce) -> Iterator[Gap]:
    counts = counted["counts"]
    if fault := counted["seal"].get("fault"):
        yield "12(1)", _("This report rests on no seal. %(fault)s") % {"fault": fault}
    checks = state.latest_by("by", "check.failed", "check.recovered").values()
    if any(each.type == "check.failed" for each in checks):
        yield "12(1)", _("The log was failing its check at the end of the period.")
    elif failed := counts["checks_failed"]:
        yield (
            "12(1)",
            ngettext(
                "Checks of the log found %(count)s fault in the period.",
                "Checks of the log found %(count)s faults in the period.",
                failed,
            )
            % language.count(failed),
        )
    if not counts["seals_sent"] and state.latest("seal.delivered"):
        yield (
            "12(1)",
            _("No seal was sent outside in the period, so a rewritten log might go unnoticed."),
        )
    elif not counts["seals_sent"]:
        yield (
            "12(1)",
            _(
                "No seal was sent outside up to the end of the period, so a rewritten log might "
                "go unnoticed."
            ),
        )
    if not counts["runs"]:
        yield "12(1)", _("No run of these flows started in the period.")


def _of_record(counted: Json, record: Record) -> Iterator[Gap]:
    empty = [str(words) for name, words in LACKING.items() if not record.values[name]]
    if not record.changed:
        yield RECORD, _("The system has no record, so nothing says which duties are ours.")
    elif empty:
        yield RECORD, _("The system's record lacks: %(fields)s.") % {"fields": ", ".join(empty)}
    models = [name for name, _requests in counted["models"] if not name.startswith(STAND_IN)]
    if record.changed and (unnamed := [name for name in models if not is_named(name, record)]):
        yield (
            RECORD,
            ngettext(
                "The log shows %(count)s model that the record does not name.",
                "The log shows %(count)s models that the record does not name.",
                len(unnamed),
            )
            % language.count(len(unnamed)),
        )


def _of_controls(counted: Json, state: InForce) -> Iterator[Gap]:
    if stand_ins := sum(number for name, number in counted["models"] if name.startswith(STAND_IN)):
        yield (
            "15(1)",
            ngettext(
                "Rule-based stand-ins took %(count)s request. Those are no evidence about a model.",
                "Rule-based stand-ins took %(count)s requests. Those are no evidence about a "
                "model.",
                stand_ins,
            )
            % language.count(stand_ins),
        )
    if not state.layers:
        yield "9(2)", _("No policy had been published.")
    if not state.period_set:
        for paragraph in ("19(1)", "26(6)"):
            yield paragraph, _("No retention period was set.")
    if not state.reviewers:
        yield "26(2)", _("Nobody held the reviewer's role.")
    if waiting := state.unacknowledged():
        yield (
            "14(4)(a)",
            ngettext(
                "No admin had acknowledged %(count)s change to guards or tools.",
                "No admin had acknowledged %(count)s changes to guards or tools.",
                waiting,
            )
            % language.count(waiting),
        )


def _of_decisions(counts: dict[str, int]) -> Iterator[Gap]:
    if counts["runs"] and not counts["decided"]:
        yield "14(1)", _("No person decided anything in the period.")
    if expired := counts["expired"]:
        yield (
            "14(1)",
            ngettext(
                "Nobody decided %(count)s checkpoint before the deadline.",
                "Nobody decided %(count)s checkpoints before the deadline.",
                expired,
            )
            % language.count(expired),
        )
    if counts["approved"] >= MANY_APPROVALS and not counts["rejected"] + counts["edited"]:
        yield "14(4)(b)", _("Every proposal that a person decided was approved unchanged.")
    if not counts["runs_stopped"] + counts["halts"] + counts["freezes"]:
        yield (
            "14(4)(e)",
            _("Nothing was stopped, halted or frozen, so the period shows no test of that."),
        )


def _of_attestations(record: Record, until: date) -> Iterator[Gap]:
    attested = {
        each.body["paragraph"] for each in record.standing if each.body["date"] <= str(until)
    }
    for paragraph, duty in duties().items():
        if duty.attest and paragraph not in attested and duty.ours(record)[0] is not False:
            yield (
                paragraph,
                _("No attestation, dated by the period's end, that %(attest)s.")
                % {"attest": _(duty.attest)},
            )
