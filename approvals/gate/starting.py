"""The commit that makes a run."""

from collections.abc import Iterable
from typing import Any

from approvals import sql
from approvals.control import Control
from approvals.gate import versions
from approvals.signals import run_ready
from approvals.words import new_id, stream_of
from audit import log
from audit.events import Head, event
from audit.statements import Change, Statement
from audit.stored_files.store import use

TAG_SUBJECT = Statement(
    "key text, stream text, step text",
    """INSERT INTO audit_subject (key, stream, step) SELECT * FROM given WHERE true
    ON CONFLICT DO NOTHING""",
    required=False,
)


def begin(
    flow: str,
    body: dict[str, Any],
    started_by: str,
    on_behalf_of: str = "",
    idempotency_key: str = "",
    subjects: Iterable[tuple[str, str]] = (),
    undoes: str | None = None,
    files: Iterable[str] = (),
    state: Control | None = None,
    outside: bool = False,
) -> str:
    """Returns the run's id. The key is a keyed hash, and each subject one with its step.

    `state` says which version the run gets. Raises `Conflict` if it is no longer in force.
    """
    run_id = new_id()
    head = Head(stream_of(run_id))
    about = {"on_behalf_of": on_behalf_of or None, "undoes": undoes, "outside": outside or None}
    about |= versions.drawn(state, flow) if state else {}
    seen = [Change(sql.CONTROL_AS_SEEN, (state.revision,))] if state else []
    started = event("run.started", body, started_by, root=flow, flow=flow, **about)
    row = (run_id, flow, started_by, on_behalf_of, idempotency_key, started.time)
    tags = [Change(TAG_SUBJECT, (key, head.stream, step)) for key, step in subjects]
    uses = [use(digest, head.stream) for digest in files]
    log.append(head, log.chain(head, [started]), Change(sql.START_RUN, row), *seen, *tags, *uses)
    run_ready.send(None)
    return run_id
