"""Every figure is a condition on entries. Its count and the list behind it share that condition."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import DateTimeField, Exists, ExpressionWrapper, OuterRef, Q
from django.db.models.lookups import Exact
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, gettext_noop

from audit import language
from audit.errors import NotFound
from audit.models import EntryQuerySet
from audit.reports import teams
from audit.reports.scope import Field, Scope, has, in_same_run

QUICK = timedelta(seconds=10)  # A figure's label names it.
STAND_IN = "stand-in:"
MODEL, TEAM = "model", "team"
TEAM_VERDICTS = {"approve": gettext_noop("Approved"), "reject": gettext_noop("Rejected")}
# Events of these families belong to a run. All others concern the whole installation.
OF_RUNS = ("run", "flow", "model", "tool", "step", "guard", "checkpoint", "undo")


class Figure(NamedTuple):
    label: language.Words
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


def _automatic(label: language.Words, effect: str) -> Figure:
    return Figure(label, "tool.intent", more=has("effect", effect) & _UNASKED)


_JUST_ASKED = ExpressionWrapper(OuterRef("time") - QUICK, DateTimeField())
_QUICKLY = Q(Exists(_request().filter(time__gte=_JUST_ASKED)))
_DECIDED = "checkpoint.decided"

FIGURES = {
    "events": Figure(gettext_lazy("Events recorded")),
    "runs": Figure(gettext_lazy("Runs started"), "run.started"),
    "runs_completed": Figure(gettext_lazy("Runs completed"), "run.completed"),
    "runs_rejected": Figure(gettext_lazy("Runs ended by a rejection"), "run.rejected"),
    "runs_denied": Figure(gettext_lazy("Runs ended by a denial"), "run.denied"),
    "runs_expired": Figure(gettext_lazy("Runs ended by an expiry"), "run.expired"),
    "runs_stopped": Figure(gettext_lazy("Runs stopped"), "run.stopped"),
    "runs_failed": Figure(gettext_lazy("Runs failed"), "run.failed"),
    "runs_blocked": Figure(gettext_lazy("Times a run was blocked"), "run.blocked"),
    "runs_held": Figure(gettext_lazy("Times a halt held a run"), "run.held"),
    "flows_entered": Figure(gettext_lazy("Nested flows entered"), "flow.entered"),
    "model_calls": Figure(gettext_lazy("Requests at decision points"), "model.intent"),
    "model_answers": Figure(gettext_lazy("Valid answers at decision points"), "model.answered"),
    "model_errors": Figure(gettext_lazy("Failed attempts of a model"), "model.error"),
    "model_failed": Figure(gettext_lazy("Decision points that failed for good"), "model.failed"),
    "tool_calls": Figure(gettext_lazy("Tool calls started, retries included"), "tool.intent"),
    "tool_errors": Figure(gettext_lazy("Failed attempts of a tool"), "tool.error"),
    "tool_failed": Figure(gettext_lazy("Tool calls that failed for good"), "tool.failed"),
    "reconciled": Figure(gettext_lazy("Unknown outcomes looked up by code"), "tool.reconciled"),
    "late": Figure(gettext_lazy("Results that came after a stop or timeout"), "step.late"),
    "automatic": Figure(gettext_lazy("Calls allowed automatically"), "tool.intent", more=_UNASKED),
    "auto_reads": _automatic(gettext_lazy("Reads allowed automatically"), "read"),
    "auto_reversible": _automatic(
        gettext_lazy("Reversible calls allowed automatically"), "reversible"
    ),
    "auto_irreversible": _automatic(
        gettext_lazy("Irreversible calls allowed automatically"), "irreversible"
    ),
    "ran_approved": Figure(
        gettext_lazy("Calls run on a person's approval"),
        "tool.intent",
        (),
        _FIRST_TRY & has("checkpoint"),
    ),
    "denied": Figure(gettext_lazy("Calls denied automatically"), "step.refused", ("deny",)),
    "guard_objections": Figure(
        gettext_lazy("Results that a guard objected to"), "guard.ruled", ("deny",)
    ),
    "asked": Figure(gettext_lazy("Checkpoints opened"), "checkpoint.opened"),
    "asked_plan": Figure(
        gettext_lazy("Plans put to a person"), "checkpoint.opened", (), has("kind", "plan")
    ),
    "asked_action": Figure(
        gettext_lazy("Calls put to a person"), "checkpoint.opened", (), has("kind", "action")
    ),
    "asked_in_doubt": Figure(
        gettext_lazy("Unknown outcomes put to a person"),
        "checkpoint.opened",
        (),
        has("kind", "in_doubt"),
    ),
    "decided": Figure(gettext_lazy("Checkpoints decided by a person"), _DECIDED),
    "approved": Figure(gettext_lazy("Approved by a person"), _DECIDED, ("approve",)),
    "rejected": Figure(gettext_lazy("Rejected by a person"), _DECIDED, ("reject",)),
    "doubts_settled": Figure(
        gettext_lazy("Unknown outcomes settled by a person"), _DECIDED, ("happened", "not_happened")
    ),
    "edited": Figure(
        gettext_lazy("Approved with changed arguments"), _DECIDED, ("approve",), has("edited")
    ),
    "approved_quickly": Figure(
        gettext_lazy("Approved within 10 seconds of being asked"), _DECIDED, ("approve",), _QUICKLY
    ),
    "votes": Figure(gettext_lazy("Approvals that awaited a further reviewer"), "checkpoint.voted"),
    "expired": Figure(gettext_lazy("Expired with nobody deciding"), "checkpoint.expired"),
    "withdrawn": Figure(gettext_lazy("Checkpoints withdrawn undecided"), "checkpoint.withdrawn"),
    "undos": Figure(gettext_lazy("Undos asked for"), "undo.requested"),
    "explanations": Figure(gettext_lazy("Explanations produced"), "run.explained"),
    "policies": Figure(gettext_lazy("Policy versions published"), "policy.published"),
    "proposals_approved": Figure(
        gettext_lazy("Policy changes approved by a second admin"), "policy.approved"
    ),
    "proposals_declined": Figure(gettext_lazy("Policy changes declined"), "policy.declined"),
    "policy_files_refused": Figure(
        gettext_lazy("Managed policy files refused"), "policy.file_refused"
    ),
    "dials": Figure(gettext_lazy("Changes of a flow's dial"), "dial.set"),
    "halts": Figure(gettext_lazy("Halts"), "halt.set"),
    "freezes": Figure(gettext_lazy("Freezes"), "freeze.set"),
    "deploys": Figure(gettext_lazy("Changes to guards or tools"), "deploy.changed"),
    "deploys_acknowledged": Figure(
        gettext_lazy("Acknowledgements of such changes"), "deploy.acknowledged"
    ),
    "users_added": Figure(gettext_lazy("Users added"), "user.added"),
    "users_changed": Figure(gettext_lazy("Changes to users"), "user.changed"),
    "sign_ins_failed": Figure(gettext_lazy("Failed sign-ins"), "user.sign_in_failed"),
    "tokens_added": Figure(gettext_lazy("Tokens created"), "token.added"),
    "tokens_revoked": Figure(gettext_lazy("Tokens revoked"), "token.revoked"),
    "exports": Figure(gettext_lazy("Exports"), "log.exported"),
    "erasures_asked": Figure(gettext_lazy("Erasures asked for"), "erasure.requested"),
    "erasures": Figure(gettext_lazy("Erasures completed"), "erasure.completed"),
    "holds": Figure(gettext_lazy("Legal holds placed"), "hold.placed"),
    "readings": Figure(gettext_lazy("Readings of the log's content"), "log.read"),
    "checks_failed": Figure(gettext_lazy("Faults that a check of the log found"), "check.failed"),
    "seals_sent": Figure(gettext_lazy("Seals sent outside"), "seal.delivered"),
    "seals_stamped": Figure(gettext_lazy("Seals timestamped by an authority"), "seal.timestamped"),
    "seals_failed": Figure(
        gettext_lazy("Failures to send or timestamp a seal"), "seal.delivery_failed"
    ),
    "incidents": Figure(gettext_lazy("Incidents opened"), "incident.opened"),
    "incidents_reported": Figure(
        gettext_lazy("Reports to an authority"), "incident.reported", (), has("told", "authority")
    ),
    "incident_notes": Figure(gettext_lazy("Notes on incidents"), "incident.noted"),
    "incidents_closed": Figure(gettext_lazy("Incidents closed"), "incident.closed"),
}


def of_model(name: str) -> Figure:
    named = Q(Exact(Field("versions.model"), name))
    return Figure(_("Requests to %(name)s") % {"name": name}, "model.intent", more=named)


def of_team(team: str, members: set[str], verdict: str) -> Figure:
    if verdict == "approve":
        label = _("Approved by the team %(team)s") if team else _("Approved by other reviewers")
    else:
        label = _("Rejected by the team %(team)s") if team else _("Rejected by other reviewers")
    return Figure(label % {"team": team}, _DECIDED, (verdict,), Q(actor__in=members))


def named(key: str, scope: Scope) -> Figure:
    """A key of `FIGURES`, `model:NAME` or `team:VERDICT:NAME`."""
    family, _colon, name = key.partition(":")
    verdict, _colon, team = name.partition(":")
    if key in FIGURES:
        return FIGURES[key]
    if family == MODEL and name.isprintable():
        return of_model(name)
    if family == TEAM and verdict in TEAM_VERDICTS and team in (found := teams.at_end_of(scope)):
        return of_team(team, found[team], verdict)
    raise NotFound(_("The report has no such figure."))
