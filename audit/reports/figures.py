"""Every figure is a condition on entries. Its count and the list behind it share that condition."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import DateTimeField, Exists, ExpressionWrapper, OuterRef, Q
from django.db.models.lookups import Exact

from audit.errors import NotFound
from audit.models import EntryQuerySet
from audit.reports import teams
from audit.reports.scope import Field, Scope, has, in_same_run

QUICK = timedelta(seconds=10)
STAND_IN = "stand-in:"
MODEL, TEAM = "model", "team"
TEAM_VERDICTS = {"approve": "Approved", "reject": "Rejected"}
# Events of these families belong to a run. All others concern the whole installation.
OF_RUNS = ("run", "flow", "model", "tool", "step", "guard", "checkpoint", "undo")


class Figure(NamedTuple):
    label: str
    type: str = ""  # Empty: any.
    verdicts: tuple[str, ...] = ()
    more: Q | None = None  # What the columns cannot tell. It costs a query of its own.

    @property
    def of_runs(self) -> bool:
        return self.type.partition(".")[0] in OF_RUNS

    def among(self, entries: EntryQuerySet) -> EntryQuerySet:
        return entries.filter(
            Q(type=self.type) if self.type else Q(),
            Q(verdict__in=self.verdicts) if self.verdicts else Q(),
            self.more or Q(),
        )

    def counts(self, type: str, verdict: str) -> bool:
        return self.type in ("", type) and (not self.verdicts or verdict in self.verdicts)


def _same(field: str) -> Q:
    return Q(Exact(Field(field), Field(field, OuterRef("line"))))


def _request() -> EntryQuerySet:
    """The event that opened the checkpoint of the outer query's decision."""
    opened = in_same_run("checkpoint.opened")
    return opened.filter(_same("checkpoint"))


_FIRST_TRY = ~has("retry")
_UNASKED = _FIRST_TRY & ~has("checkpoint")


def _automatic(label: str, effect: str) -> Figure:
    return Figure(label, "tool.intent", more=has("effect", effect) & _UNASKED)


_JUST_ASKED = ExpressionWrapper(OuterRef("time") - QUICK, DateTimeField())
_QUICKLY = Q(Exists(_request().filter(time__gte=_JUST_ASKED)))
_DECIDED = "checkpoint.decided"

FIGURES = {
    "events": Figure("Events recorded"),
    "runs": Figure("Runs started", "run.started"),
    "runs_completed": Figure("Runs completed", "run.completed"),
    "runs_rejected": Figure("Runs ended by a rejection", "run.rejected"),
    "runs_denied": Figure("Runs ended by a denial", "run.denied"),
    "runs_expired": Figure("Runs ended by an expiry", "run.expired"),
    "runs_stopped": Figure("Runs stopped", "run.stopped"),
    "runs_failed": Figure("Runs failed", "run.failed"),
    "runs_blocked": Figure("Times a run was blocked", "run.blocked"),
    "runs_held": Figure("Times a halt held a run", "run.held"),
    "flows_entered": Figure("Nested flows entered", "flow.entered"),
    "model_calls": Figure("Requests at decision points", "model.intent"),
    "model_answers": Figure("Valid answers at decision points", "model.answered"),
    "model_errors": Figure("Failed attempts of a model", "model.error"),
    "model_failed": Figure("Decision points that failed for good", "model.failed"),
    "tool_calls": Figure("Tool calls started, retries included", "tool.intent"),
    "tool_errors": Figure("Failed attempts of a tool", "tool.error"),
    "tool_failed": Figure("Tool calls that failed for good", "tool.failed"),
    "reconciled": Figure("Unknown outcomes looked up by code", "tool.reconciled"),
    "late": Figure("Results that came after a stop or timeout", "step.late"),
    "automatic": Figure("Calls allowed automatically", "tool.intent", more=_UNASKED),
    "auto_reads": _automatic("Reads allowed automatically", "read"),
    "auto_reversible": _automatic("Reversible calls allowed automatically", "reversible"),
    "auto_irreversible": _automatic("Irreversible calls allowed automatically", "irreversible"),
    "ran_approved": Figure(
        "Calls run on a person's approval", "tool.intent", (), _FIRST_TRY & has("checkpoint")
    ),
    "denied": Figure("Calls denied automatically", "step.refused", ("deny",)),
    "guard_objections": Figure("Results that a guard objected to", "guard.ruled", ("deny",)),
    "asked": Figure("Checkpoints opened", "checkpoint.opened"),
    "asked_plan": Figure("Plans put to a person", "checkpoint.opened", (), has("kind", "plan")),
    "asked_action": Figure("Calls put to a person", "checkpoint.opened", (), has("kind", "action")),
    "asked_in_doubt": Figure(
        "Unknown outcomes put to a person", "checkpoint.opened", (), has("kind", "in_doubt")
    ),
    "decided": Figure("Checkpoints decided by a person", _DECIDED),
    "approved": Figure("Approved by a person", _DECIDED, ("approve",)),
    "rejected": Figure("Rejected by a person", _DECIDED, ("reject",)),
    "doubts_settled": Figure(
        "Unknown outcomes settled by a person", _DECIDED, ("happened", "not_happened")
    ),
    "edited": Figure("Approved with changed arguments", _DECIDED, ("approve",), has("edited")),
    "approved_quickly": Figure(
        f"Approved within {QUICK.seconds} seconds of being asked", _DECIDED, ("approve",), _QUICKLY
    ),
    "votes": Figure("Approvals that awaited a further reviewer", "checkpoint.voted"),
    "expired": Figure("Expired with nobody deciding", "checkpoint.expired"),
    "withdrawn": Figure("Checkpoints withdrawn undecided", "checkpoint.withdrawn"),
    "undos": Figure("Undos asked for", "undo.requested"),
    "explanations": Figure("Explanations produced", "run.explained"),
    "policies": Figure("Policy versions published", "policy.published"),
    "proposals_approved": Figure("Policy changes approved by a second admin", "policy.approved"),
    "proposals_declined": Figure("Policy changes declined", "policy.declined"),
    "policy_files_refused": Figure("Managed policy files refused", "policy.file_refused"),
    "dials": Figure("Changes of a flow's dial", "dial.set"),
    "halts": Figure("Halts", "halt.set"),
    "freezes": Figure("Freezes", "freeze.set"),
    "deploys": Figure("Changes to guards or tools", "deploy.changed"),
    "deploys_acknowledged": Figure("Acknowledgements of such changes", "deploy.acknowledged"),
    "users_added": Figure("Users added", "user.added"),
    "users_changed": Figure("Changes to users", "user.changed"),
    "sign_ins_failed": Figure("Failed sign-ins", "user.sign_in_failed"),
    "tokens_added": Figure("Tokens created", "token.added"),
    "tokens_revoked": Figure("Tokens revoked", "token.revoked"),
    "exports": Figure("Exports", "log.exported"),
    "erasures_asked": Figure("Erasures asked for", "erasure.requested"),
    "erasures": Figure("Erasures completed", "erasure.completed"),
    "holds": Figure("Legal holds placed", "hold.placed"),
    "readings": Figure("Readings of the log's content", "log.read"),
    "checks_failed": Figure("Faults that a check of the log found", "check.failed"),
    "seals_sent": Figure("Seals sent outside", "seal.delivered"),
    "seals_stamped": Figure("Seals timestamped by an authority", "seal.timestamped"),
    "seals_failed": Figure("Failures to send or timestamp a seal", "seal.delivery_failed"),
    "incidents": Figure("Incidents opened", "incident.opened"),
    "incidents_reported": Figure(
        "Reports to an authority", "incident.reported", (), has("told", "authority")
    ),
    "incident_notes": Figure("Notes on incidents", "incident.noted"),
    "incidents_closed": Figure("Incidents closed", "incident.closed"),
}


def of_model(name: str) -> Figure:
    named = Q(Exact(Field("versions.model"), name))
    return Figure(f"Requests to {name}", "model.intent", more=named)


def of_team(team: str, members: set[str], verdict: str) -> Figure:
    label = f"{TEAM_VERDICTS[verdict]} by {teams.title(team)}"
    return Figure(label, _DECIDED, (verdict,), Q(actor__in=members))


def named(key: str, scope: Scope) -> Figure:
    """A key of `FIGURES`, `model:NAME` or `team:VERDICT:NAME`."""
    family, _, name = key.partition(":")
    verdict, _, team = name.partition(":")
    if key in FIGURES:
        return FIGURES[key]
    if family == MODEL and name.isprintable():
        return of_model(name)
    if family == TEAM and verdict in TEAM_VERDICTS and team in (found := teams.at_end_of(scope)):
        return of_team(team, found[team], verdict)
    raise NotFound("The report has no such figure.")
