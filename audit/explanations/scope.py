"""Which steps of a run belong in one person's explanation."""

from typing import NamedTuple

import orjson
from django.db.models import Exists
from django.utils.translation import gettext as _

from audit import language
from audit.erasure.survey import Tags
from audit.errors import Invalid, NotFound, TooLarge
from audit.models import Entry, its_body

MAX_EVENTS = 1000


class Scope(NamedTuple):
    """It names nobody, and is logged: an explanation never widens when tags are erased."""

    through: int
    steps: list[str]
    partial: bool  # Some steps are left out,
    erased_steps: bool  # and of those, some because nobody can tell any more whose they were.


def started(run_id: str) -> Entry:
    entry = Entry.objects.filter(stream=f"run/{run_id}", seq=1, type="run.started").first()
    if entry is None:
        raise NotFound(_("There is no such run."))
    return entry


def step_of(line: str) -> str:
    return str(orjson.loads(line).get("step", ""))


def several(tags: Tags) -> bool:
    """One person who is tagged on some steps only may not be the only one concerned."""
    return len(tags.everyone) > 1 or tags.everyone != tags.whole


def check_subject(tags: Tags, subject: str) -> None:
    if subject and subject not in tags.everyone:
        raise Invalid(_("Nobody of that name is a data subject of this run."))
    if not subject and several(tags):
        raise Invalid(_("This run may concern several people. Say whom the explanation is for."))


def scope_of(run_id: str, subject: str, through: int) -> Scope:
    """`subject` is a subject's key. It may be empty unless the run is about several people."""
    stream = started(run_id).stream
    tags = Tags(stream)
    check_subject(tags, subject)
    stored = Exists(its_body())
    entries = Entry.objects.filter(stream=stream, seq__lte=through).annotate(stored=stored)
    steps: list[str] = []
    partial = erased_steps = False
    for line, kept in entries.order_by("seq").values_list("line", "stored").iterator():
        owners = tags.of_step(step := step_of(line))
        # Erasing one of several people takes their tags too.
        unknown = bool(step and tags.everyone and not owners and not kept)
        owners = owners or (tags.whole if step else set())
        if unknown or (owners and several(tags) and subject not in owners):
            partial, erased_steps = True, erased_steps or unknown
        else:
            steps.append(step)
        if len(steps) > MAX_EVENTS:
            raise TooLarge(
                _(
                    "An explanation covers at most %(most)s events. This run has more that are "
                    "not tagged as someone else's."
                )
                % {"most": language.number(MAX_EVENTS)}
            )
    return Scope(through, [*filter(None, dict.fromkeys(steps))], partial, erased_steps)
