"""What a person is asked, and the rows that index it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from approvals import sql
from approvals.checkpoints.risk import risk_of
from approvals.words import CheckpointStatus, Kind, new_id
from audit.events import SYSTEM, Event, event, random_bytes, timestamp
from audit.statements import Change
from audit.values import Json, canonical

# What a decision is bound to.
_DIGESTED = ("salt", "tool", "arguments", "preview", "plan", "departure")
_DIGESTED_IF_ASKED = ("title", "value", "before", "question", "data", "schema")
_PAST: dict[str | None, str] = {"approve": "approved", "reject": "rejected", "answer": "answered"}
_PAST |= {"send_back": "sent_back", None: "withdrawn"}
_INHERITED = ("root", "flow", "step", "tool", "effect", "checkpoint", "kind", "digest", "versions")


def digest_of(request: Mapping[str, Json]) -> str:
    """Salted, because it stays in the entry after the arguments are erased."""
    names = [*_DIGESTED, *filter(request.__contains__, _DIGESTED_IF_ASKED)]
    return sha256(canonical({name: request.get(name) for name in names})).hexdigest()


def ask(
    kind: Kind, shown: dict[str, Json], needs: dict[str, int], expires: timedelta | None
) -> tuple[dict[str, Json], dict[str, Json]]:
    """The body and the entry's fields of a `checkpoint.opened` event."""
    deadline = timestamp(datetime.now(UTC) + expires) if expires else None
    body = {**shown, "needs": needs, "deadline": deadline, "salt": random_bytes(16).hex()}
    return body, {"checkpoint": new_id(), "kind": kind.value, "digest": digest_of(body)}


def about(
    opened: Event, type: str, body: dict[str, Any], actor: str = SYSTEM, **fields: Any
) -> Event:
    inherited = {name: opened.entry.get(name) for name in (*_INHERITED, "drill")}
    return event(type, body, actor, **inherited | fields)


def is_attempt(event: Event) -> bool:
    """An intent, or the doubt that stands in for one which a restore may have lost."""
    return event.type == "tool.intent" or "restored" in event.entry


def deadline_of(opened: Event) -> datetime | None:
    deadline = opened.body["deadline"]
    return datetime.fromisoformat(deadline) if deadline else None


def deciding_groups(needs: Mapping[str, int]) -> list[str]:
    """Empty if every reviewer's vote can count."""
    named = {group: quorum for group, quorum in needs.items() if group}
    return sorted(named) if needs.get("", 0) <= max(named.values(), default=0) else []


def marked_groups(needs: Mapping[str, int]) -> str:
    """As a checkpoint's row holds them."""
    return f",{','.join(groups)}," if (groups := deciding_groups(needs)) else ""


def handling_of(opened: Event) -> dict[str, Any]:
    return dict(opened.body.get("handling", {}))


def open_row(run_id: str, entry: dict[str, Any], opened: Event) -> Change:
    names = (entry["checkpoint"], run_id, entry["seq"], entry["kind"], entry["flow"])
    marked = marked_groups(opened.body["needs"])
    urgency = (opened.time, deadline_of(opened), int(risk_of(opened)))
    deputies = handling_of(opened).get("deputies", True)
    return Change(sql.OPEN_CHECKPOINT, (*names, entry.get("tool", ""), marked, *urgency, deputies))


def close_row(closing: Event) -> Change:
    status = CheckpointStatus(_PAST.get(closing.verdict) or closing.entry["verdict"])
    return Change(sql.CLOSE_CHECKPOINT, (status.value, closing.time, closing.entry["checkpoint"]))
