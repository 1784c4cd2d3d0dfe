"""The register as plain data in the reader's language, for its pages and for the report."""

from collections.abc import Mapping, Sequence
from datetime import date
from textwrap import shorten

from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext, pgettext_lazy

from approvals import catalog, control
from audit.events import Event
from audit.language import number
from audit.reports.controls import day
from audit.reports.scope import Scope
from audit.values import Json
from oversight.register import firings, records, shapes, source, standing
from oversight.register.firings import Fired
from oversight.register.standing import Checked, Standing, Status
from oversight.register.words import CONTROLS, NEEDS, Need

STATUSES = {
    Status.WISH: (pgettext_lazy("requirement", "Wish"), "bad"),
    Status.UNFIT: (gettext_lazy("No fitting control"), "warn"),
    Status.CHANGED: (gettext_lazy("Check again"), "warn"),
    Status.ENFORCED: (pgettext_lazy("requirement", "Enforced"), "good"),
}
IN_SUMMARY = 100  # Characters of a requirement. The report's summary has one page.
Counts = Mapping[tuple[str, str], Fired]


def for_report(scope: Scope) -> Json:
    firings.follower.read_on()
    register = records.read()
    chosen = {*scope.flows}
    chosen |= {each.name for name in scope.flows for each in _running(name)}
    names = [name for name in flows_in(register) if name in chosen or not scope.flows]
    flows = sheets(register, names, scope.since, scope.until)
    gap = _("Requirement %(number)s on %(flow)s is not known to be enforced: %(text)s")
    pressing = [each for flow in flows for each in flow["requirements"] if each["pressing"]]
    notes = [
        _(
            "The register and the configuration as they stand today. Staff state the requirements "
            "and reasons, and choose the links. The counts are those of the period."
        )
    ]
    if firings.follower.behind():
        notes.append(_("The log is still being read, so the counts may be too low."))
    return {
        "flows": flows,
        "note": " ".join(notes),
        "gaps": [gap % (each | {"text": shorten(each["text"], IN_SUMMARY)}) for each in pressing],
    }


def flows_in(register: records.Register) -> list[str]:
    return sorted({*register.autonomy, *(each.flow for each in register.requirements.values())})


def sheets(
    register: records.Register, flows: Sequence[str], since: date = date.min, until: date = date.max
) -> list[Json]:
    """Each flow with its requirements, the weakest first."""
    counts = firings.fired(flows, since, until)
    found = standing.check_all(r for r in register.requirements.values() if r.flow in flows)
    found.sort(key=lambda each: [*Status].index(each.status))
    return [
        {
            "name": name,
            "loaded": name in catalog.flows,
            "requirements": [described(s, counts) for s in found if s.requirement.flow == name],
            "shape": _shape(name),
            "autonomy": _autonomy(register.autonomy[name]) if name in register.autonomy else None,
        }
        for name in flows
    ]


def described(found: Standing, counts: Counts) -> Json:
    requirement, status = found.requirement, found.status
    label, tone = STATUSES[status]
    guidance = requirement.need is Need.GUIDANCE
    return {
        "number": requirement.number,
        "flow": requirement.flow,
        "text": requirement.text,
        "link": reverse("requirement", args=[requirement.number]),
        "need": str(NEEDS[requirement.need]),
        "incident": _("Yes") if requirement.incident else _("No"),
        "decidable": _("Yes") if requirement.decidable else _("No"),
        "status": status.value,
        "label": str(label),
        "tone": "plain" if guidance and status is Status.WISH else tone,
        "pressing": not guidance and status is not Status.ENFORCED,
        "why": _why(found),
        "controls": [linked(each, requirement.flow, counts) for each in found.links],
    }


def _why(found: Standing) -> str:
    need = found.requirement.need
    if found.requirement.flow not in catalog.flows:
        return _("The flow is not loaded, so none of its controls can be found.")
    if found.status is Status.ENFORCED:
        return _("It is linked to a control that is in force and asks no model.")
    if found.status is Status.CHANGED:
        return _("Its control has changed since it was linked. Check that it still does the job.")
    if found.status is Status.UNFIT and need is Need.CHECKPOINT:
        return _("It needs a person's judgement, and none of its controls asks a person.")
    if found.status is Status.UNFIT:
        return _("None of its controls can hold this kind of invariant.")
    if any(each.now is None for each in found.links):
        return _("What enforced it is gone.")
    if need is Need.GUIDANCE:
        return _("Nothing makes it certain, which is acceptable for guidance.")
    if found.links:
        return _("It rests on a model alone, which makes it likely but not certain.")
    return _("No control is linked to it.")


def kind_of(key: str) -> str:
    return str(CONTROLS[key.partition(":")[0]][0])


def linked(checked: Checked, flow: str, counts: Counts) -> Json:
    link, now = checked.link, checked.now
    state = "", ""
    if not checked.stands:
        state = (_("Changed"), "warn") if now else (_("No longer in force"), "bad")
    changed = now if now and not checked.stands else None
    return {
        "token": link.token,
        "kind": kind_of(link.key),
        "title": checked.title,
        "state": state[0],
        "tone": state[1],
        "successor": changed.token if changed else "",
        "becomes": changed.title if changed and changed.rule else "",
        "fired": how_often(link.key, flow, counts),
        "gaps": now.gaps if now else [],
        "uncovered": link.uncovered,
    }


def how_often(key: str, flow: str, counts: Counts) -> str:
    kind, _colon, name = key.partition(":")
    if kind in ("prompt", "judgement"):
        return _("The log cannot show whether it had an effect.")
    if kind in ("arguments", "sandbox"):  # The log has no event for what these two stop.
        times = counts.get((flow, f"calls:{name}"), Fired()).times
        words = ngettext("Applied to %(count)s call.", "Applied to %(count)s calls.", times)
        return words % {"count": number(times)}
    keys = [key]
    if kind == "plan":  # It binds the nested flows too.
        keys += [f"plan:{each.name}" for each in _running(name)[1:]]
    found = [counts[flow, each] for each in keys if (flow, each) in counts]
    if not found:
        return _("It has not fired.")
    times, last = sum(each.times for each in found), max(each.last or date.min for each in found)
    words = ngettext(
        "Fired %(count)s time, on %(day)s.", "Fired %(count)s times, last on %(day)s.", times
    )
    return words % {"count": number(times), "day": day(last)}


def _running(name: str) -> list[source.AnyFlow]:
    return source.running(name, control.current())


def _shape(name: str) -> str:
    if not (flows := _running(name)):
        return _("Not known")
    shape, where = shapes.actual(flows)
    nested = _("%(shape)s, in %(flow)s") % {"shape": shapes.NAMES[shape], "flow": where}
    return str(shapes.NAMES[shape]) if where == name else nested


def _autonomy(recorded: Event) -> Json:
    answers, flows = recorded.body, _running(recorded.entry["flow"])
    shape, why = shapes.suggested(answers)
    return {
        "answers": [
            [str(asked.label), str(asked.choices[answers[name]])]
            for name, asked in shapes.QUESTIONS.items()
        ],
        "reason": answers["reason"],
        "suggested": str(shapes.NAMES[shape]),
        "why": " ".join(why),
        "objections": [*shapes.objections(flows, answers)] if flows else [],
        "recorded": day(recorded.time),
    }
