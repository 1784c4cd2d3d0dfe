"""What a flow may catch, and what its author is told at registration."""


class DefinitionError(ValueError):
    """A flow, tool or plan is written in a way that Oversight cannot hold to its promises."""


class NotAllowed(Exception):
    """The call did not run. Uncaught, this ends the run with the status of the same name."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Rejected(NotAllowed):
    """A reviewer said no."""


class SentBack(Rejected):
    """A reviewer wants the plan or result made again. `reason` says what to change."""


class Denied(NotAllowed):
    """A rule said no."""


class Expired(NotAllowed):
    """Nobody decided in time, or the approval ran out before the call."""


class ToolError(Exception):
    """A tool failed, and is known to have changed nothing."""


class NotDone(ToolError):
    """Raised by a tool that is certain that its effect did not happen. It is not retried."""


class ModelError(Exception):
    """A decision point got no valid answer."""


class OverBudget(ModelError):
    """An agent used up its steps, tokens, money or time."""
