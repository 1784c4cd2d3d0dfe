"""Says whom a run or some of its steps are about, so that their content can be found and erased.

Tags are not steps. Each replay sets them again, so a deploy may add them to a waiting run.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from audit.connections import private
from audit.errors import Invalid
from audit.key_files import KeyUnusable
from audit.subjects import MAX_SUBJECTS, WHOLE_RUN, check_name, subject_key
from oversight.engine.frames import Frame, current


def tag_run(*subjects: str) -> None:
    """All of the run is about these people, what came before this call included."""
    frame = current("tag_run()")
    frame.replay.journal.tag(_keys(frame, subjects), WHOLE_RUN)


@contextmanager
def tag_steps(*subjects: str) -> Iterator[None]:
    """The steps inside the block are about these people, with their nested flows and guards."""
    frame = current("tag_steps()")
    outer = frame.subjects
    frame.subjects = outer | _keys(frame, subjects)
    try:
        yield
    finally:
        frame.subjects = outer


def _keys(frame: Frame, subjects: tuple[str, ...]) -> frozenset[str]:
    frame.replay.require_held()
    if len(subjects) > MAX_SUBJECTS:
        raise Invalid(f"One call may tag at most {MAX_SUBJECTS} subjects.")
    for name in subjects:
        check_name(name)
    if private.get():  # A simulation has no keys, and keeps nothing.
        return frozenset()
    try:
        return frozenset(map(subject_key, subjects))
    except KeyUnusable as error:  # Our trouble, which the flow must not catch and go on untagged.
        frame.replay.block(str(error))
