from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from approvals import catalog, control
from approvals.gate.history import History
from approvals.gate.versions import promoted, version_of
from approvals.visibility import SEE_ALL
from approvals.words import is_id, stream_of
from audit import log
from audit.access import Actor, Role, role_required
from audit.errors import NotFound
from audit.pages.names import names_of
from audit.pages.paging import page_of
from audit.reading import note_read
from oversight.candidates import canary, deciding, figures, loaded, shadow, trials, tried, wording
from oversight.candidates.forms import CanaryForm, CandidateForm, ShadowForm
from oversight.candidates.recording import SAME, ending_of, recorded_arguments
from oversight.candidates.trials import CANARY, Trial
from oversight.flows import Flow
from oversight.steering.control_views import form_page
from oversight.steering.forms import ReasonForm

SHOWN = 50


@role_required(*SEE_ALL)
@require_safe
@never_cache
def candidates(request: HttpRequest, actor: Actor) -> HttpResponse:
    decisions = [each for each in tried() if each.type.startswith("candidate.")][::-1][:SHOWN]
    context = {
        "versions": [row for flow in sorted(catalog.flows) for row in _versions(flow)],
        "trials": sorted(trials.every(), key=lambda each: each.ended is not None)[:SHOWN],
        "decisions": decisions,
        "names": names_of(each.actor for each in decisions),
        "may_steer": actor.has(Role.ADMIN),
    }
    return render(request, "oversight/candidates/list.html", context)


def _versions(flow: str) -> list[dict[str, Any]]:
    root = cast(Flow[..., Any], catalog.flows[flow])
    in_force, found = promoted(control.current(), flow), loaded(flow) if root.entry else {}
    rows = []
    for name in dict.fromkeys([*in_force, *found]):
        row = {"flow": flow, "candidate": name, "promoted": name in in_force}
        if version := found.get(name):
            baseline = cast(Flow[..., Any], catalog.flows[version.name])
            gained = sorted(tool.name for tool in version.routes().keys() - baseline.routes())
            row |= {"replaces": version.name, "gained": ", ".join(gained)}
            row["freed"] = ", ".join(_freed(baseline, version))
        rows.append(row)
    return rows


def _freed(baseline: Flow[..., Any], version: Flow[..., Any]) -> list[str]:
    """The tools that it reaches past a nested flow, and so past that flow's rules and dial."""
    before = [*_ways(baseline)]
    return sorted(
        {
            tool
            for tool, inside in _ways(version)
            if (earlier := [flows for name, flows in before if name == tool])
            and not any(flows <= inside for flows in earlier)
        }
    )


def _ways(flow: Flow[..., Any]) -> Iterator[tuple[str, set[str]]]:
    yield from ((tool.name, set()) for tool in flow.tools)
    for inner in flow.flows:
        yield from ((tool, {inner.name, *inside}) for tool, inside in _ways(inner))


@role_required(*SEE_ALL)
@require_safe
@never_cache
def trial(request: HttpRequest, actor: Actor, trial_id: str) -> HttpResponse:
    found = trials.get(trial_id)
    events = filter(None, (found.started, found.ended))
    context = {
        "trial": found,
        "names": names_of(each.entry["actor"] for each in events),
        "may_steer": actor.has(Role.ADMIN),
        "promoted": found.candidate in promoted(control.current(), found.flow),
        "outdated": found.version != version_of(found.candidate),
    }
    context |= _canary(found) if found.kind == CANARY else _shadow(request, found)
    return render(request, f"oversight/candidates/{found.kind}.html", context)


def _canary(found: Trial) -> dict[str, Any]:
    ended, measures = canary.figures(found)
    rows = [
        {
            "label": wording.HARMS.get(each.kind),
            "measure": each,
            "arms": [
                (runs, 100 * runs / total if total else None)
                for runs, total in zip((each.baseline, each.candidate), ended, strict=True)
            ],
        }
        for each in measures
    ]
    return {"ended": ended, "rows": rows}


def _shadow(request: HttpRequest, found: Trial) -> dict[str, Any]:
    compared = shadow.compared(found)
    paths = figures.by_path(compared)
    listed = shadow.comparisons(found).exclude(line__contains=f'"outcome":"{SAME}"')
    if (outcome := request.GET.get("outcome")) in wording.OUTCOMES:
        listed = shadow.comparisons(found).filter(line__contains=f'"outcome":"{outcome}"')
    chosen = next((on for on in paths if on.path == request.GET.get("path")), None)
    if chosen:
        listed = listed.filter(line__contains=f'"path":"{chosen.path}"')
    page = page_of(listed.with_bodies(), ["-id"], request.GET)
    entries = [each.event().entry for each in page.items]
    return {
        "compared": len(compared),
        "spent": sum(entry["spend"] for entry in compared),
        "paths": paths,
        "detours": figures.detours(paths),
        "outcomes": wording.OUTCOMES,
        "page": page,
        "filtered": chosen or outcome in wording.OUTCOMES,
        "listed": [
            (e["stream"].removeprefix(stream_of("")), e, wording.OUTCOMES[e["outcome"]])
            for e in entries
        ],
    }


@role_required(*SEE_ALL)
@require_safe
@never_cache
def comparison(request: HttpRequest, actor: Actor, trial_id: str, run_id: str) -> HttpResponse:
    found, events = trials.get(trial_id), log.read(stream_of(run_id)) if is_id(run_id) else []
    own = (e for e in events if e.type == shadow.COMPARED and e.entry["trial"] == found.id)
    if (compared := next(own, None)) is None:
        raise NotFound(_("This shadow has not compared that run."))
    note_read(actor, "comparison", run=run_id, trial=found.id)
    body, rows = compared.body, []
    if step := History(events).steps.get(body.get("instead_of", "")):
        before, after = recorded_arguments(step), body["proposed"]
        rows = [
            {"label": name, "before": before.get(name), "after": after.get(name)}
            for name in before | after
        ]
    context = {"trial": found, "run_id": run_id, "entry": compared.entry, "body": body}
    context |= {"rows": rows, "started": events[0], "ending": ending_of(events)}
    context |= {"outcome": wording.OUTCOMES[compared.entry["outcome"]]}
    return render(request, "oversight/candidates/comparison.html", context)


@role_required(Role.ADMIN)
@form_page
def start_shadow(request: HttpRequest, actor: Actor) -> HttpResponse:
    start = partial(trials.start_shadow, actor)
    return _form(request, "shadow", ShadowForm, start, _("The shadow has started."))


@role_required(Role.ADMIN)
@form_page
def start_canary(request: HttpRequest, actor: Actor) -> HttpResponse:
    start = partial(trials.start_canary, actor)
    return _form(request, "canary", CanaryForm, start, _("The canary has started."))


@role_required(Role.ADMIN)
@form_page
def promote(request: HttpRequest, actor: Actor) -> HttpResponse:
    named = (request.GET.get("flow"), request.GET.get("candidate"))
    evidence = [each for each in trials.every() if (each.flow, each.candidate) == named]
    done = _("It is promoted, and gets all new runs.")
    change = partial(deciding.promote, actor)
    return _form(request, "promote", CandidateForm, change, done, trials=evidence[:SHOWN])


@role_required(Role.ADMIN)
@form_page
def retire(request: HttpRequest, actor: Actor) -> HttpResponse:
    done = _("The promotion is taken back.")
    return _form(request, "retire", CandidateForm, partial(trials.retire, actor), done)


@role_required(Role.ADMIN)
@form_page
def stop(request: HttpRequest, actor: Actor, trial_id: str) -> HttpResponse:
    found = trials.get(trial_id)
    change = partial(deciding.stop, actor, found)
    return _form(request, "stop", ReasonForm, change, _("It has ended."), trials=[found])


def _form(
    request: HttpRequest,
    act: str,
    kind: type[ReasonForm],
    change: Callable[..., str | None],
    done: str,
    **context: Any,
) -> HttpResponse:
    """`change` may return the id of a trial, whose page then opens."""
    initial = {name: request.GET.get(name) for name in ("flow", "candidate")}
    form = kind(request.POST if request.method == "POST" else None, initial=initial)
    made: list[str | None] = []
    if form.carry_out(lambda **fields: made.append(change(**fields))):
        messages.success(request, done)
        return redirect("candidate-trial", made[0]) if made[0] else redirect("candidates")
    context |= {"form": form, "act": act, "loaded": sorted(catalog.candidates)}
    return render(request, "oversight/candidates/form.html", context, status=form.status)
