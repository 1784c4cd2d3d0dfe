"""The report's tables of evals, and of the models and versions that were tried."""

from collections.abc import Iterator
from datetime import datetime

from django.utils.translation import gettext as _

from approvals import catalog
from approvals.attention.section import NONE, percent, table
from approvals.words import STAND_IN
from audit.language import number
from audit.reports.controls import day
from audit.reports.scope import Scope
from audit.templatetags.ui import event_words
from audit.values import Json
from oversight import candidates
from oversight.evals import results
from oversight.evals.results import Rate, Result

MOST_ROWS = 50


def evals(scope: Scope) -> Json:
    within = (each for each in _results(scope) if each.time >= scope.start)
    latest = {(e.flow, e.suite, e.model, e.candidate, e.version): e for e in within}
    rows = []
    for each in sorted(latest.values(), key=lambda each: each.time, reverse=True)[:MOST_ROWS]:
        told = [day(each.time), each.flow, each.suite or _("Regression cases"), _subject(each)]
        ends = [_rate(each.passes[n]) if each.passes else NONE for n in (0, -1)]
        rows.append([" · ".join(told), number(each.cases), number(each.trials), *ends])
    note = _(
        "The latest result for each set of cases, model and version. pass^k is the chance that "
        "all k trials of a case pass, with its confidence interval. It holds only for such cases."
    )
    head = [_("Eval"), _("Cases"), "k", "pass^1", "pass^k"]
    return table(_("Results of evals"), head, rows, _("No eval was run in this period."), note)


def changes(scope: Scope) -> Json:
    """Whatever the period's start: an exit plan rests on the latest trial, however old."""
    found = sorted([*_evaluated(scope), *_trials(scope)], reverse=True)[:MOST_ROWS]
    note = _(
        "The latest %(most)s up to the end of the period. A trial of another provider's model is "
        "evidence for an exit plan under Art. 28(8) of Regulation (EU) 2022/2554 (DORA)."
    )
    return table(
        _("Model changes tried"),
        [_("What was tried"), _("Outcome")],
        [[f"{day(time)} · {what}", outcome] for time, what, outcome in found],
        _("No other model or version has been tried."),
        note % {"most": MOST_ROWS},
    )


def _results(scope: Scope) -> list[Result]:
    return [each for each in results.tried() if _counts(scope, each.flow, each.time)]


def _evaluated(scope: Scope) -> Iterator[tuple[datetime, str, str]]:
    """One for each model and candidate, so that a nightly eval does not crowd out the rest."""
    latest = {(each.flow, each.model, each.candidate): each for each in _results(scope)}
    for each in latest.values():
        if each.passes and (each.candidate or each.model != STAND_IN):
            what = f"{each.flow} · {_subject(each)} · {_('Eval')}"
            yield each.time, what, f"pass^{each.trials} {_rate(each.passes[-1])}"


def _trials(scope: Scope) -> Iterator[tuple[datetime, str, str]]:
    for each in candidates.tried():
        if _counts(scope, each.flow, each.time):
            told = [each.flow, each.candidate, _(each.body.get("reason", ""))[:200]]
            yield each.time, " · ".join(filter(None, told)), event_words(each.type)


def _counts(scope: Scope, flow: str, time: datetime) -> bool:
    """Trying a flow tries those nested in it."""
    loaded: Json = catalog.flows.get(flow)
    chosen = any(name == flow or (loaded and loaded.reaches(name)) for name in scope.flows)
    return time < scope.end and (chosen or not scope.flows)


def _subject(result: Result) -> str:
    model = result.model
    if model == STAND_IN:
        model = _("%(model)s (rules, not a model)") % {"model": model}
    told = [result.candidate, model, "" if result.complete else _("Cut short by its spending cap")]
    return " · ".join(filter(None, told))


def _rate(rate: Rate) -> str:
    low, high = percent(rate.low, 1), percent(rate.high, 1)
    return f"{percent(rate.value, 1)} ({low}\N{EN DASH}{high})"
