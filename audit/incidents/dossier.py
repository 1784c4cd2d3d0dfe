"""An incident as one zip: a PDF to read, and a verifiable export of the same events."""

from datetime import UTC, datetime
from io import BytesIO
from typing import IO
from zipfile import ZipFile

import orjson
from django.db.models import Max, Q
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, gettext_noop

from audit import language
from audit.access import Actor, Role
from audit.erasure import holds
from audit.export import export_zip
from audit.exports.formats import FORMATS, Format
from audit.incidents import records, story
from audit.incidents.records import Incident
from audit.incidents.standing import DUTY
from audit.jobs import Progress
from audit.models import Entry, EntryQuerySet, Hold
from audit.pages.names import names_of
from audit.reports import pdf
from audit.templatetags.ui import event_words
from audit.values import Json

MAX_LISTED = 1000  # In the PDF. The export has every event.


def write(out: IO[bytes], actor: Actor, parameters: Json, progress: Progress) -> None:
    incident = records.get(parameters["incident"])
    progress(gettext_noop("Setting the PDF"), 0, 1)
    document = BytesIO()
    pdf.render("audit/incidents/dossier.typ", content(incident), document)
    with ZipFile(out, "w") as archive:
        archive.writestr("dossier.pdf", document.getvalue())
        with archive.open("events.zip", "w", force_zip64=True) as events, language.speaking("en"):
            export_zip(events, actor, _exported(incident), _describe(parameters), progress)


def content(incident: Incident) -> dict[str, Json]:
    standing, opened, held = incident.standing, incident.events[0], incident.held()
    evidence = _evidence(incident)
    return {
        "id": standing.id,
        "title": story.title_of(opened),
        "description": _(story.ERASED) if opened.erased else opened.body["description"],
        "made": story.when(datetime.now(UTC)),
        "facts": story.facts(incident),
        "deadline": story.deadline_words(standing),
        "tone": story.tone_of(standing),
        "duty": _(DUTY),
        "history": [
            told._asdict() | {"time": story.when(told.time)} for told in story.history(incident)
        ],
        "evidence": [
            (
                story.place_words(stream, seq),
                _("Under a legal hold") if stream in held else _("Not held"),
            )
            for stream, seq in incident.evidence
        ],
        "events": _listed(evidence),
        "count": evidence.count(),
        "versions": _versions(evidence),
    }


def _evidence(incident: Incident) -> EntryQuerySet:
    wanted = Q(pk__in=[])
    for stream, seq in incident.evidence:
        wanted |= Q(stream=stream, seq=seq) if seq else Q(stream=stream)
    return Entry.objects.filter(wanted)


def _exported(incident: Incident) -> EntryQuerySet:
    """With the holds, and the policies published up to the last of the evidence."""
    stream, evidence = incident.standing.stream, _evidence(incident)
    placed = Hold.objects.filter(source=stream).values_list("hold", flat=True)
    own = Q(stream__in=[stream, *map(holds.stream_of, placed)])
    if last := evidence.aggregate(last=Max("time"))["last"]:
        own |= Q(type="policy.published", time__lte=last)
    return Entry.objects.filter(own) | evidence


def _listed(evidence: EntryQuerySet) -> list[list[str]]:
    entries = list(evidence.order_by("time", "id").defer("line")[:MAX_LISTED])
    names = names_of(entry.actor for entry in entries)
    return [
        [
            f"{entry.time:%Y-%m-%d %H:%M:%S}",
            f"{entry.stream[-8:]} #{entry.seq}",
            ", ".join(filter(None, (event_words(entry.type), entry.tool, entry.verdict))),
            names[entry.actor],
        ]
        for entry in entries
    ]


def _versions(evidence: EntryQuerySet) -> list[tuple[str, str]]:
    seen: dict[str, dict[str, None]] = {"policy": {}, "model": {}, "flow": {}}
    for line in evidence.order_by("time", "id").values_list("line", flat=True).iterator():
        entry = orjson.loads(line)
        for name, version in entry.get("versions", {}).items():
            words = f"{entry.get('flow')} {version}" if name == "flow" else str(version)
            seen.setdefault(name, {})[words] = None
    labels = {"policy": _("Policy"), "model": _("Model"), "flow": _("Flow")}
    return [
        (labels.get(name, name.capitalize()), ", ".join(found) or _("None"))
        for name, found in seen.items()
    ]


def _describe(parameters: Json) -> str:
    return _("Incident %(incident)s, with its evidence") % {"incident": parameters["incident"]}


def _settle(parameters: Json) -> Json:
    return {"incident": records.get(str(parameters.get("incident"))).standing.id}


def install() -> None:
    roles = (Role.COMPLIANCE,)
    FORMATS["dossier"] = Format(
        gettext_lazy("Incident dossier"), "zip", write, _describe, _settle, roles, translated=True
    )
