"""The commit that makes a run."""

from typing import Any

from approvals import sql
from approvals.signals import run_ready
from approvals.words import new_id, stream_of
from audit import log
from audit.events import Head, event
from audit.statements import Change, Statement

TAG_SUBJECT = Statement(
    "key text, stream text",
    "INSERT INTO audit_subject (key, stream, step) SELECT *, '' FROM given",
    required=False,
)


def begin(
    flow: str,
    body: dict[str, Any],
    started_by: str,
    on_behalf_of: str = "",
    idempotency_key: str = "",
    subjects: frozenset[str] = frozenset(),
    undoes: str | None = None,
) -> str:
    """Returns the run's id. The key and the subjects are keyed hashes."""
    run_id = new_id()
    head = Head(stream_of(run_id))
    about = {"on_behalf_of": on_behalf_of or None, "undoes": undoes}
    started = event("run.started", body, started_by, root=flow, flow=flow, **about)
    row = (run_id, flow, started_by, on_behalf_of, idempotency_key, started.time)
    tags = [Change(TAG_SUBJECT, (subject, head.stream)) for subject in subjects]
    log.append(head, log.chain(head, [started]), Change(sql.START_RUN, row), *tags)
    run_ready.send(None)
    return run_id
