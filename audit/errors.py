"""Refusals that name their cause. Pages, the API and commands all show the same message."""

from pydantic import ValidationError


class Refused(Exception):
    status = 400
    code = "refused"


class Invalid(Refused, ValueError):
    status = 422
    code = "invalid"


class TooLarge(Invalid):
    status = 413
    code = "too_large"


class Forbidden(Refused):
    status = 403
    code = "forbidden"


class Unconfirmed(Forbidden):
    """A rule wants the person to prove again who they are."""

    code = "unconfirmed"


class NotFound(Refused):
    status = 404
    code = "not_found"


class Stale(Refused):
    """The caller acted on something that has since changed or been settled."""

    status = 409
    code = "stale"


def explain(error: ValidationError, *where: str) -> str:
    """One line for a person, naming each faulty field and leaving its value out."""
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:10]:
        place = ".".join(map(str, (*where, *fault["loc"])))
        faults.append(f"{place}: {fault['msg']}" if place else fault["msg"])
    return "; ".join(faults)
