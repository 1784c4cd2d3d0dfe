"""One subject's content as a JSON file, for a request of access (docs/erasure.md)."""

import re
from typing import IO

import orjson
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, gettext_noop

from audit.access import Actor, Role
from audit.erasure.survey import Tags, content_of, events_in
from audit.errors import Invalid
from audit.events import Event
from audit.exports import FORMATS, Format
from audit.jobs import Progress
from audit.models import Subject
from audit.stored_files.exporting import write_inline
from audit.stored_files.references import Reference, references_in
from audit.types import TYPES
from audit.values import Json

FORMAT = "subject"
ENTRY_FIELDS = ("time", "type", "flow", "step", "tool", "verdict")


def write(out: IO[bytes], actor: Actor, parameters: Json, progress: Progress) -> int:
    key = parameters["key"]
    tagged = Subject.objects.filter(key=key).values_list("stream", flat=True)
    streams, count = list(tagged.distinct().order_by("stream")), 0
    out.write(b'{"runs": [')
    for done, stream in enumerate(streams):
        progress(gettext_noop("Reading runs"), done, len(streams))
        run = orjson.dumps(stream.removeprefix("run/"))
        out.write(b'%s\n{"run": %s, "events": [' % (b"," * bool(done), run))
        tags, written, withheld = Tags(stream), 0, 0
        sole = tags.everyone == tags.whole == {key}
        shared = set() if sole else _naming_others(stream, tags, key)
        files: list[Reference] = []
        for event in events_in(stream):
            own = tags.of(event) == {key} and tags.unit_of(event.entry["step"]) not in shared
            if sole or own:
                shown = orjson.dumps(_shown(event), option=orjson.OPT_INDENT_2)
                out.write(b"," * bool(written) + b"\n" + shown)
                files += references_in(content_of(event))
                written += 1
            else:
                withheld += 1
        if files:
            out.write(b'\n], "files": [')
            write_inline(out, stream, files)
        out.write(b'\n], "withheld": %d}' % withheld)
        count += written
    out.write(b"\n]}\n")
    return count


def _naming_others(stream: str, tags: Tags, key: str) -> set[str]:
    """Steps go whole: a result may be about the person whom only the arguments name."""
    naming = (event for event in events_in(stream) if not tags.named_in(event) <= {key})
    return {tags.unit_of(event.entry.get("step", "")) for event in naming}


def _shown(event: Event) -> Json:
    shown = {name: event.entry[name] for name in ENTRY_FIELDS if name in event.entry}
    what = TYPES[event.type].words if event.type in TYPES else event.type
    return {"what": what, **shown, "content": content_of(event)}


def _settle(parameters: Json) -> Json:
    if not re.fullmatch("[0-9a-f]{64}", str(parameters.get("key"))):
        raise Invalid(_("This export takes a subject's key, and never the name."))
    return {"key": parameters["key"]}


def install() -> None:
    FORMATS[FORMAT] = Format(
        gettext_lazy("Access request"),
        "json",
        write,
        lambda parameters: _("One data subject"),
        _settle,
        (Role.COMPLIANCE,),
    )
