"""The fixed vocabulary of runs, tools, checkpoints and policy."""

import re
import time
from enum import StrEnum

from audit.errors import Invalid
from audit.events import random_bytes

GROUP = re.compile(r"[a-z0-9][a-z0-9_-]{0,59}")  # The name of a group of reviewers.
# The provider of answers that no model gave. It sends data nowhere, so policy never bars it.
STAND_IN = "stand-in"
# Stands where a group would, for a question to whoever started the run. No group has this name.
REQUESTER = "@requester"


class Effect(StrEnum):
    READ = "read"
    REVERSIBLE = "reversible"
    IRREVERSIBLE = "irreversible"


class Verdict(StrEnum):
    DENY = "deny"
    ASK = "ask"
    ALLOW = "allow"


class Dial(StrEnum):
    """How much a flow may do by itself, from least to most."""

    PLAN_ONLY = "plan_only"
    ASK_EVERY_WRITE = "ask_every_write"
    PLAN_FIRST = "plan_first"
    POLICY = "policy"


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    REJECTED = "rejected"
    DENIED = "denied"
    EXPIRED = "expired"
    STOPPED = "stopped"
    FAILED = "failed"


LIVE = (Status.QUEUED, Status.RUNNING, Status.WAITING, Status.BLOCKED)


class Kind(StrEnum):
    PLAN = "plan"
    ACTION = "action"
    RESULT = "result"
    QUESTION = "question"
    IN_DOUBT = "in_doubt"


class CheckpointStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    SENT_BACK = "sent_back"
    ANSWERED = "answered"
    HAPPENED = "happened"
    NOT_HAPPENED = "not_happened"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


def new_id() -> str:
    """Sorts by time of creation, and cannot be guessed."""
    return id_prefix(time.time()) + random_bytes(9).hex()


def id_prefix(seconds: float) -> str:
    """How every id that was made at this time begins."""
    return f"{min(max(round(seconds * 10**6), 0), 16**14 - 1):014x}"


def stream_of(run_id: str) -> str:
    return f"run/{run_id}"


def check_signal_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,99}", name):
        raise Invalid("A signal's name has 1 to 100 ASCII letters, digits and _ . : -")


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None
