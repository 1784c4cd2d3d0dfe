"""Data subjects: the people whom a run's content is about."""

import unicodedata
from typing import TYPE_CHECKING

from django.db.models import Exists, ExpressionWrapper, OuterRef, Q, TextField, Value
from django.db.models.functions import Concat

from audit.errors import Invalid
from audit.key_files import keyed_hash

if TYPE_CHECKING:
    from audit.models import EntryQuerySet

MAX_NAME = 255
MAX_SUBJECTS = 100
WHOLE_RUN = ""
# What follows a step's key in the entries of that step, its nested steps and its guards' steps.
_AFTER_KEY = ('"', ".", "~")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def subject_key(name: str) -> str:
    """The same for any spelling of the name that differs in letter case or outer spaces."""
    return keyed_hash("subject", folded(name))


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME:
        raise Invalid(f"A data subject is named by a text of 1 to {MAX_NAME} characters.")


def checked_key(name: str) -> str:
    check_name(name)
    return subject_key(name)


def covering(step: str) -> list[str]:
    """The tags that cover a step, short of the whole run: its own and those of steps around it."""
    return [step[:end] for end, sign in enumerate(f"{step}.") if end and sign in _AFTER_KEY]


def entries_of(key: str) -> "EntryQuerySet":
    """The entries of the runs and steps that are tagged with this subject."""
    # Flows import this module, and may do so before Django is set up.
    from audit.models import Entry, Subject

    tags = Subject.objects.filter(key=key)
    covers = Q(step=WHOLE_RUN)
    for sign in _AFTER_KEY:
        covers |= Q(entry_line__contains=Concat(Value('"step":"'), "step", Value(sign)))
    line = ExpressionWrapper(OuterRef("line"), TextField())
    here = tags.filter(stream=OuterRef("stream")).alias(entry_line=line).filter(covers)
    return Entry.objects.filter(Exists(here), stream__in=tags.values("stream"))
