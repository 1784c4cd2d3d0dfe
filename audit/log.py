"""Appending to streams and reading them back."""

from collections.abc import Iterable, Sequence

from django.db import transaction

from audit import database
from audit.events import Event, Head, Link, entry_hash, link
from audit.statements import Change, Row, Statement, marks
from audit.values import canonical

MAX_GROUPED_BYTES = 100_000

# Moving the head takes the stream's row lock, and fails if anyone else appended first.
MOVE_HEAD = Statement(
    "name text, before int, seq int, hash text",
    """UPDATE audit_stream AS s SET seq = g.seq, hash = g.hash
    FROM given g WHERE s.name = g.name AND s.name {among:name} AND s.seq = g.before""",
)
OPEN_STREAM = Statement(
    MOVE_HEAD.columns,
    """INSERT INTO audit_stream (name, seq, hash) SELECT name, seq, hash FROM given WHERE true
    ON CONFLICT (name) DO UPDATE SET seq = excluded.seq, hash = excluded.hash
    WHERE audit_stream.seq = 0""",
)
QUEUE_FOR_SEALING = Statement(
    "id bigint", "INSERT INTO audit_unsealed (entry_id) SELECT id FROM given", required=False
)
ADD_ENTRY = Statement(
    """stream text, seq int, type text, at timestamptz, actor text,
    root text, flow text, tool text, verdict text, line text""",
    """INSERT INTO audit_entry (stream, seq, type, time, actor, root, flow, tool, verdict, line)
    SELECT * FROM given""",
    required=False,
    then=QUEUE_FOR_SEALING,
)
ADD_BODY = Statement(
    "stream text, seq int, salt text, text text",
    "INSERT INTO audit_body (stream, seq, salt, text) SELECT * FROM given",
    required=False,
)
LOCK_STREAM = """
    INSERT INTO audit_stream (name, seq) VALUES (?, 0)
    ON CONFLICT (name) DO UPDATE SET seq = audit_stream.seq RETURNING seq, hash"""
READ_HEAD = "SELECT seq, hash FROM audit_stream WHERE name = ?"
READ_LINE = "SELECT line FROM audit_entry WHERE stream = ? AND seq = ?"
READ_EVENTS = """
    SELECT e.stream, e.line,
        (SELECT text FROM audit_body b WHERE b.stream = e.stream AND b.seq = e.seq)
    FROM audit_entry e WHERE """
PICK_EVENTS = """
    SELECT p.stream, p.seq,
        (SELECT line FROM audit_entry e WHERE e.stream = p.stream AND e.seq = p.seq),
        (SELECT text FROM audit_body b WHERE b.stream = p.stream AND b.seq = p.seq)
    FROM ({places}) p"""
_COLUMNS = ("type", "time", "actor", "root", "flow", "tool", "verdict")
_BLANKS = [""] * len(_COLUMNS)


def chain(head: Head, events: Iterable[Event]) -> list[Link]:
    links = []
    for event in events:
        links.append(made := link(head, event))
        head = made.head
    return links


def append(head: Head, links: Sequence[Link], *changes: Change) -> Head:
    """Commits the events and the changes together.

    Raises `Conflict` if the stream has moved past `head`, so whatever the caller concluded from
    reading the stream still holds when the commit lands.
    """
    if not links:
        database.apply(changes)
        return head
    end = links[-1].head
    move = MOVE_HEAD if head.seq else OPEN_STREAM
    commit: list[tuple[Statement, Row]] = [(move, (end.stream, head.seq, end.seq, end.hash))]
    commit += changes
    size = 0
    for entry, line, salt, body, (stream, seq, _) in links:
        commit.append((ADD_ENTRY, (stream, seq, *map(entry.get, _COLUMNS, _BLANKS), line)))
        commit.append((ADD_BODY, (stream, seq, salt, body)))
        size += len(body)
    database.apply(commit, large=size > MAX_GROUPED_BYTES)
    return end


def unmoved(head: Head) -> Change:
    """The first condition of an append, for a commit without events."""
    return Change(MOVE_HEAD, (head.stream, head.seq, head.seq, head.hash))


def record(stream: str, *events: Event) -> Head:
    """Appends inside the caller's transaction, so a change and its record commit together."""
    with transaction.atomic():
        head = lock(stream)
        return append(head, chain(head, events))


def lock(stream: str) -> Head:
    """Holds the stream still until the caller's transaction ends."""
    return Head(stream, *database.rows(LOCK_STREAM, stream)[0])


def head_of(stream: str) -> Head:
    found = database.rows(READ_HEAD, stream)
    return Head(stream, *found[0]) if found else Head(stream)


def holds(link: Link) -> bool:
    """Whether this very entry is stored: the answer to a commit whose reply was lost."""
    return database.rows(READ_LINE, link.head.stream, link.head.seq) == [(link.line,)]


def head_after(event: Event) -> Head:
    return Head(event.entry["stream"], event.entry["seq"], entry_hash(canonical(event.entry)))


def read_many(streams: Sequence[str]) -> dict[str, list[Event]]:
    sql = f"{READ_EVENTS} e.stream IN {marks(len(streams))} ORDER BY e.stream, e.seq"
    found: dict[str, list[Event]] = {stream: [] for stream in streams}
    for stream, line, body in database.rows(sql, *streams):
        found[stream].append(Event.parse(line, body))
    return found


def read(stream: str, first: int = 1, last: int = 2**31 - 1) -> list[Event]:
    sql = f"{READ_EVENTS} e.stream = ? AND e.seq BETWEEN ? AND ? ORDER BY e.seq"
    return [Event.parse(line, body) for _, line, body in database.rows(sql, stream, first, last)]


def pick(places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Event]:
    """The events at (stream, sequence number). A page of index rows takes one query."""
    wanted = [*set(places)]
    found = database.rows(PICK_EVENTS, canonical(wanted).decode()) if wanted else []
    return {(stream, seq): Event.parse(line, body) for stream, seq, line, body in found if line}
