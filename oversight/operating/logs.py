"""Error output as JSON lines, made only of what is written in source code, and of ids.

Erasure cannot reach a log collector, and any message or argument may quote a person's data.
"""

import logging
import re
import sys
import threading
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

from audit.events import timestamp

# Their messages are constants. Any other logger's may have been formatted already.
OURS = ("oversight.", "approvals.", "audit.")
PLACEHOLDER = re.compile(r"%[sr]")
ID = re.compile(r"[0-9a-f]{32}")
WARNING = re.compile(r"[^:\n]+:\d+: \w+")  # Its file, line and class.
MAX_CAUSES, MAX_FRAMES = 5, 20

logger = logging.getLogger(__name__)


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Without `exc_info`, the exception that the caller is handling.
        error = record.exc_info[1] if record.exc_info else sys.exception()
        match = getattr(getattr(record, "request", None), "resolver_match", None)
        line = {
            "time": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname,
            "logger": record.name,
            "at": f"{record.pathname}:{record.lineno}",
            "message": _message(record),
            "duty": getattr(record, "duty", None),
            "route": match and match.route,
            "status": getattr(record, "status_code", None),
            "errors": _errors(error),
        }
        return orjson.dumps({name: value for name, value in line.items() if value}).decode()


def _message(record: logging.LogRecord) -> str:
    if record.name == "py.warnings" and (origin := WARNING.match(record.getMessage())):
        return origin[0]
    if not record.name.startswith(OURS):
        return ""
    given = (each if isinstance(each, str) else "" for each in record.args or ())
    shown = (each if ID.fullmatch(each) else "…" for each in given)
    return PLACEHOLDER.sub(lambda _: next(shown, "…"), str(record.msg))


def _errors(error: BaseException | None) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    while error is not None and len(found) < MAX_CAUSES:
        frames = [*traceback.walk_tb(error.__traceback__)][-MAX_FRAMES:]
        stack = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames]
        found.append({"type": type(error).__name__, "stack": stack})
        error = error.__cause__ or error.__context__
    return found


def capture_the_rest() -> None:
    """Python prints warnings and uncaught exceptions itself, with their messages."""
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: logger.critical("The process failed", exc_info=error)
    threading.excepthook = lambda ended: logger.error("A thread failed", exc_info=ended.exc_value)
