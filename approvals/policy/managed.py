"""The managed layer follows a file on the server."""

from pathlib import Path

from django.conf import settings

from approvals import control
from approvals.policy import versions
from approvals.policy.parse import MAX_CHARACTERS
from approvals.policy.publishing import require_publishable
from approvals.policy.rules import MANAGED
from audit import log
from audit.access import operator
from audit.errors import Invalid
from audit.events import event
from audit.language import gettext_noop

FAULT = "managed_fault"
UNUSABLE = gettext_noop("OVERSIGHT_MANAGED_POLICY names a file that cannot be used.")
_last_read: str | None = None
_followed: str | None = None


def load() -> None:
    """At start-up. Raises `Invalid` if the file is missing or broken."""
    if settings.OVERSIGHT_MANAGED_POLICY:
        _publish(_read())


def follow() -> None:
    """The scheduler's duty. A fault leaves the last good version in force."""
    global _last_read, _followed
    earlier, _last_read = _last_read, None
    try:
        if settings.OVERSIGHT_MANAGED_POLICY:
            _last_read = _read()
            # A file that is half written can be a valid policy with rules missing.
            if _last_read != earlier:
                return
            # In a rolling deploy, an old copy of the file must not undo a newer one.
            if _last_read != _followed:
                _publish(_last_read)
                _followed = _last_read
    except Invalid as error:
        _set_fault(str(error))
    else:
        _set_fault("")


def fault() -> str:
    return str(control.current().state.get(FAULT, ""))


def _read() -> str:
    try:
        with Path(settings.OVERSIGHT_MANAGED_POLICY).open(encoding="utf-8") as file:
            return versions.tidy(file.read(MAX_CHARACTERS + 2))
    except (OSError, UnicodeDecodeError) as error:
        raise _unusable(error) from None


def _publish(text: str) -> None:
    if control.current().layers.get(MANAGED) == text:
        return
    try:
        require_publishable(text, MANAGED)
    except Invalid as error:
        raise _unusable(error) from None
    with control.changing() as state:
        if state.get("layers", {}).get(MANAGED) != text:  # Another process may have been first.
            reason = gettext_noop("The managed policy's file changed.")
            versions.put(state, operator.id, MANAGED, text, reason)
            state.pop(FAULT, None)


def _unusable(error: Exception) -> Invalid:
    return Invalid(f"{UNUSABLE} {error}")


def _set_fault(cause: str) -> None:
    if cause == fault():
        return
    with control.changing() as state:
        if cause and cause != state.get(FAULT):
            body = {"layer": MANAGED, "reason": cause}
            log.record(versions.STREAM, event("policy.file_refused", body))
        state[FAULT] = cause
