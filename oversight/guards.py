"""`@guard`: the user's code at a fixed point. It can tighten a verdict, and never loosen one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from approvals import catalog
from approvals.words import GROUP
from oversight.engine.determinism import source_version
from oversight.engine.registry import register
from oversight.errors import DefinitionError

Point = Literal["before", "after", "before_finish"]
EVERY_TOOL = "*"
DECIDE = "decide"


class Returned(NamedTuple):
    tool: str
    arguments: dict[str, Any]  # As conditions see them.


@dataclass(frozen=True)
class GuardedCall:
    """What a guard is shown. It is a copy: changing it changes nothing."""

    name: str  # Of the tool or the finishing flow, or "decide".
    arguments: dict[str, Any]
    result: Any  # After a call, and before a flow finishes.
    flows: tuple[str, ...]  # From the outermost to the innermost.
    _earlier: Callable[[], list[Returned]]

    @property
    def earlier(self) -> list[Returned]:
        """The tools that have returned in this run, in order."""
        return self._earlier()


@dataclass(frozen=True)
class GuardAnswer:
    did: Literal["deny", "ask", "rewrite", "redact"]
    reason: str = ""
    reviewers: str | None = None
    quorum: int = 1
    value: Any = None


def deny(reason: str) -> GuardAnswer:
    return GuardAnswer("deny", str(reason))


def ask(reason: str, reviewers: str | None = None, quorum: int = 1) -> GuardAnswer:
    if not (reviewers is None or GROUP.fullmatch(reviewers.lower())) or quorum not in range(1, 21):
        raise ValueError("ask() takes the name of one group, and a quorum from 1 to 20.")
    return GuardAnswer("ask", str(reason), reviewers and reviewers.lower(), quorum)


def rewrite(**arguments: Any) -> GuardAnswer:
    return GuardAnswer("rewrite", value=arguments)


def redact(result: Any) -> GuardAnswer:
    """The flow and the log get this in place of the real result."""
    return GuardAnswer("redact", value=result)


Function = Callable[[GuardedCall], GuardAnswer | None]


class Guard:
    def __init__(
        self,
        function: Function,
        point: Point,
        targets: frozenset[str],
        flows: frozenset[str],
        probabilistic: bool,
        timeout: float,
    ) -> None:
        self.function, self.name, self.version = (
            function,
            function.__name__,
            source_version(function),
        )
        self.point, self.targets, self.flows = point, targets, flows
        self.probabilistic, self.timeout = probabilistic, timeout
        if inspect.iscoroutinefunction(function) or not 0 < timeout <= 3600:
            raise DefinitionError(
                f"{self.name} must not be async, and needs a timeout up to an hour."
            )
        register(catalog.guards, self, again=False)  # One that is replaced would guard nothing.

    def __call__(self, call: GuardedCall) -> GuardAnswer | None:
        return self.function(call)

    def watches(self, point: Point, name: str, flows: Sequence[str]) -> bool:
        named = name in self.targets or (EVERY_TOOL in self.targets and name != DECIDE)
        return point == self.point and named and not (self.flows and self.flows.isdisjoint(flows))


class outside(str):
    """Names an outside agent or one of its tools to `@guard`, which cannot check the spelling."""


def guard(
    *,
    before: Any = None,
    after: Any = None,
    before_finish: Any = None,
    flows: Any = (),
    asks_model: bool = False,
    timeout: float = 10,
) -> Callable[[Function], Guard]:
    """Declares a guard at one point, for every run or for those inside `flows`.

    `before` and `after` take a tool, `decide`, "*" for every tool, or a list of these.
    `before_finish` takes a flow or a list of flows.
    """
    points: dict[Point, Any] = {"before": before, "after": after, "before_finish": before_finish}
    given = [(point, target) for point, target in points.items() if target]
    if len(given) != 1:
        raise DefinitionError("A guard needs exactly one of before=, after= and before_finish=.")
    [(point, target)] = given
    if asks_model and any(
        isinstance(each, outside) for each in (*_listed(target), *_listed(flows))
    ):
        raise DefinitionError("A guard on an outside agent cannot ask a model.")
    callable_names = {EVERY_TOOL: None, DECIDE: None, **catalog.tools}
    targets = _names(target, catalog.flows if point == "before_finish" else callable_names, point)
    within = _names(flows, catalog.flows, "flows")
    return lambda function: Guard(function, point, targets, within, asks_model, timeout)


def _listed(given: Any) -> list[Any]:
    return [*given] if isinstance(given, list | tuple | set) else [given]


def _names(given: Any, known: Mapping[str, Any], option: str) -> frozenset[str]:
    listed = _listed(given)
    names = frozenset(str(getattr(each, "__name__", each)) for each in listed)
    # A misspelt name would leave the real target unguarded.
    if unknown := names - known.keys() - {each for each in listed if isinstance(each, outside)}:
        raise DefinitionError(f"A guard's {option}= cannot be {min(unknown)}.")
    return names
