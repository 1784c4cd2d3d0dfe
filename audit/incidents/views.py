from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from audit import exports, language, log
from audit.access import Actor, Role, role_required
from audit.errors import NotFound
from audit.incidents import forms, records, story
from audit.incidents.records import STAFF, Incident
from audit.incidents.standing import DUTY, Standing, by_deadline, latest_entries, open_entries
from audit.pages.paging import PAGE_SIZE
from audit.reading import note_read

Place = tuple[str, int | None]


class Change(NamedTuple):
    form: type[forms.OnceForm]
    make: Callable[..., None]
    button: language.Words
    done: language.Words


def _add_evidence(by: Actor, incident_id: str, place: Place, submission: str) -> None:
    records.add_evidence(by, incident_id, *place)


CHANGES = {
    "note": Change(
        forms.NoteForm,
        records.add_note,
        gettext_lazy("Add the note"),
        gettext_lazy("The note is added."),
    ),
    "evidence": Change(
        forms.EvidenceForm,
        _add_evidence,
        gettext_lazy("Add evidence"),
        gettext_lazy("It is added, under a legal hold."),
    ),
    "report": Change(
        forms.ReportForm,
        records.record_report,
        gettext_lazy("Record a report"),
        gettext_lazy("The report is recorded."),
    ),
    "reassess": Change(
        forms.ReassessForm,
        records.reassess,
        gettext_lazy("Change severity or awareness"),
        gettext_lazy("It is changed."),
    ),
    "close": Change(
        forms.CloseForm,
        records.close,
        gettext_lazy("Close the incident"),
        gettext_lazy("It is closed. Its holds stay."),
    ),
    "release": Change(
        forms.ReleaseForm,
        records.release_holds,
        gettext_lazy("Release the holds"),
        gettext_lazy("The holds are released."),
    ),
    "reopen": Change(
        forms.ReopenForm,
        records.reopen,
        gettext_lazy("Reopen the incident"),
        gettext_lazy("It is open again."),
    ),
}


@role_required(*STAFF)
@require_safe
def incidents(request: HttpRequest, actor: Actor) -> HttpResponse:
    page = Paginator(by_deadline(latest_entries()), PAGE_SIZE).get_page(request.GET.get("page"))
    note_read(actor, "list of incidents")
    context = {"page": page, "rows": _rows(list(page))}
    return render(request, "audit/incidents/list.html", context)


@role_required(*STAFF)
@require_http_methods(["GET", "HEAD", "POST"])
def new(request: HttpRequest, actor: Actor) -> HttpResponse:
    def open_incident(place: Place | None, **fields: Any) -> str:
        stream, seq = place or (None, None)
        return records.open_incident(actor, stream=stream, seq=seq, **fields)

    about = request.GET.get("about", "")
    posted = request.POST if request.method == "POST" else None
    form = forms.OpenForm(posted, initial={"place": about})
    if posted is not None and (incident_id := form.carry_out(open_incident)):
        return redirect("incident", incident_id)
    others = _rows(by_deadline(open_entries())[:PAGE_SIZE]) if about else []
    if others:
        note_read(actor, "list of incidents")
    context = {"form": form, "about": about, "rows": others, "duty": _(DUTY)}
    return render(request, "audit/incidents/new.html", context, status=form.status)


@role_required(*STAFF)
@require_safe
@never_cache
def incident(request: HttpRequest, actor: Actor, incident_id: str) -> HttpResponse:
    shown = records.get(incident_id)
    if "HX-Request" in request.headers:
        return render(request, "audit/incidents/deadline.html", _deadline(shown.standing))
    return _page(request, actor, shown, {})


@role_required(*STAFF)
@require_POST
def change(request: HttpRequest, actor: Actor, incident_id: str, name: str) -> HttpResponse:
    if name not in CHANGES:
        raise NotFound(_("An incident has no such action."))
    form = CHANGES[name].form(request.POST, auto_id=f"{name}_%s")
    form.carry_out(partial(CHANGES[name].make, actor, incident_id))
    if form.errors:
        return _page(request, actor, records.get(incident_id), {name: form}, form.status)
    messages.success(request, str(CHANGES[name].done))
    return redirect("incident", incident_id)


@role_required(Role.COMPLIANCE)
@require_POST
def dossier(request: HttpRequest, actor: Actor, incident_id: str) -> HttpResponse:
    return redirect("export", exports.start(actor, "dossier", {"incident": incident_id}).id)


def _page(
    request: HttpRequest,
    actor: Actor,
    shown: Incident,
    refused: dict[str, forms.OnceForm],
    status: int = 200,
) -> HttpResponse:
    standing, held = shown.standing, shown.held()
    note_read(actor, "incident", stream=standing.stream)
    assessed = {"severity": standing.severity.value, "aware_at": standing.aware_at}
    # A refused form stays, with its text, even if the incident no longer offers it.
    names = {*_offered(actor, standing, bool(held)), *refused}
    offered = {
        name: {
            "name": name,
            "button": each.button,
            "form": refused.get(name) or each.form(initial=assessed, auto_id=f"{name}_%s"),
        }
        for name, each in CHANGES.items()
        if name in names
    }
    context = {
        **_deadline(standing),
        "opened": shown.events[0],
        "title": story.title_of(shown.events[0]),
        "facts": story.facts(shown),
        "history": story.history(shown),
        "evidence": [
            (stream, seq, story.place_words(stream, seq), stream in held)
            for stream, seq in shown.evidence
        ],
        "note": offered.pop("note"),
        "changes": offered.values(),
        "refused": min(refused, default=None),
    }
    return render(request, "audit/incidents/incident.html", context, status=status)


def _offered(actor: Actor, standing: Standing, holding: bool) -> list[str]:
    if not actor.has(Role.COMPLIANCE):
        return ["note"] if standing.closed else ["note", "evidence"]
    if standing.closed:
        return ["note", "reopen", "release"] if holding else ["note", "reopen"]
    return ["note", "evidence", "report", "reassess", "close"]


def _deadline(standing: Standing) -> dict[str, Any]:
    words, tone = story.deadline_words(standing), story.tone_of(standing)
    return {"standing": standing, "words": words, "tone": tone, "duty": _(DUTY)}


def _rows(standings: list[Standing]) -> list[dict[str, Any]]:
    opened = log.pick((each.stream, 1) for each in standings)
    return [
        _deadline(each) | {"title": story.title_of(opened[each.stream, 1])} for each in standings
    ]
