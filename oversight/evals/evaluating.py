"""Runs an eval and logs its result, for the command and for a page's job alike."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from django.contrib.auth import get_user_model
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from approvals import control
from approvals.control import Control
from approvals.visibility import SEE_ALL
from approvals.words import new_id
from audit import jobs, log
from audit.access import Actor, Role
from audit.errors import Invalid
from audit.events import event
from audit.models import Job
from audit.values import Json
from oversight.evals import figures, regressions, results
from oversight.evals.cases import Suite, flow_named
from oversight.evals.figures import Graded
from oversight.evals.grading import Failure, detail
from oversight.evals.regressions import Stored
from oversight.evals.running import Eval, Options, Report

KIND = "eval"
CASES_IN_EVENT = 500
_DOING = gettext_noop("Playing cases")


def stored_cases(flow: str, only: str = "") -> list[Stored]:
    found = [case for case in regressions.active(flow) if only in ("", case.run)]
    if not found:
        raise Invalid(_("The flow %(flow)s has no regression cases.") % {"flow": flow})
    return found


def run_stored(
    stored: Sequence[Stored], options: Options, rules: Control, progress: Callable[[int, int], None]
) -> Report:
    """A case that a deploy has outdated fails by itself, and holds up no other."""
    _files = regressions.held_files([each.run for each in stored])
    cases, unfit, trials = [], [], options.trials
    for each in stored:
        try:
            cases.append(regressions.checked(each, each.state.body["case"]))
        except Invalid as error:
            failure = Failure("unfit", detail=detail(str(error)))
            unfit.append(Graded(each.run, "", [each.flow] * trials, [], 0, 0, [], [failure]))
    suite = Suite("", flow_named(stored[0].flow), cases)
    report = Eval(suite, options, rules, regressions.being_erased).run(progress)
    return report._replace(cases=[*report.cases, *unfit])


def keep(by: Actor, report: Report, policy: int | None, stored: Sequence[Stored] = ()) -> str:
    """What a failure quotes goes only into a regression case's own stream, where it is erased."""
    result_id, flow = new_id(), report.flow
    summary = {key: getattr(report, key) for key in ("suite", "model", "version", "candidate")}
    summary |= {"cases": len(report.cases), "trials": report.trials, "cost": report.cost}
    summary |= {"passes": figures.passes(report.cases), "policy": policy}
    summary["complete"] = not report.unplayed
    events = [event(results.FINISHED, summary, by.id, flow=flow)]
    for start in range(0, len(report.cases), CASES_IN_EVENT):
        rows = [case.without_content() for case in report.cases[start : start + CASES_IN_EVENT]]
        events.append(event("eval.graded", {"cases": rows}, by.id, flow=flow))
    graded = {case.name: case for case in report.cases}
    with transaction.atomic():
        log.record(results.stream_of(result_id), *events)
        for each in sorted(stored, key=lambda each: each.run):
            if each.run in graded:
                regressions.note_trial(by, each, graded[each.run], result_id)
    return result_id


def start(by: Actor, flow: str, options: Options, only: str = "") -> Job:
    by.require(*((Role.ADMIN,) if options.model else SEE_ALL))
    stored_cases(flow, only)
    Eval(Suite("", flow_named(flow), []), options, control.current())  # Refuses what the job would.
    chosen = {"trials": options.trials, "model": options.model, "candidate": options.candidate}
    request = {"flow": flow, "only": only, "by": by.id, "dollars": str(options.dollars)}
    return jobs.start(by, KIND, request | {"options": chosen}, about=only or flow)


def job(request: Json, progress: jobs.Progress) -> Json:
    by = get_user_model().objects.get(pseudonym=request["by"]).actor
    stored, rules = stored_cases(request["flow"], request["only"]), control.current()
    options = Options(dollars=Decimal(request["dollars"]), **request["options"])
    report = run_stored(stored, options, rules, lambda done, of: progress(_DOING, done, of))
    return {"eval": keep(by, report, rules.policy.version, stored)}
