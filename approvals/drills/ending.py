"""Whatever settles a drill's checkpoint ends its run, in the same commit."""

from approvals import sql
from approvals.checkpoints import requests
from approvals.words import Status, stream_of
from audit import log
from audit.events import Event, Head, event
from audit.language import gettext_noop
from audit.statements import Change

OVER = gettext_noop("This was a drill. Nothing was carried out.")


def end(head: Head, closing: Event, *conditions: Change) -> None:
    """Raises `Conflict` if the stream has moved past `head`, or a condition is not met."""
    root, run_id = closing.entry["root"], head.stream.removeprefix(stream_of(""))
    stopped = event("run.stopped", {"error": OVER}, root=root, flow=root, drill=True)
    links = log.chain(head, [closing, stopped])
    row = (stopped.time, Status.STOPPED.value, None, links[-1].head.seq, run_id)
    log.append(head, links, Change(sql.TAKE_RUN, row), requests.close_row(closing), *conditions)
