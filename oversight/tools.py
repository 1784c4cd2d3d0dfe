"""`@tool`: a function that touches the world. Calling it is the gated call."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from approvals import catalog
from approvals.catalog import Arguments
from approvals.words import Effect
from audit.errors import Invalid
from audit.values import Json
from oversight.engine.calls import ToolStep, running_key
from oversight.engine.codecs import Signature
from oversight.engine.frames import current
from oversight.engine.registry import register
from oversight.errors import DefinitionError
from oversight.guards import DECIDE
from oversight.guidance import Sources, guidance_from
from oversight.plans import PlannedStep, planned_step
from oversight.previews import Preview
from oversight.providers.base import Offered

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    def __init__(
        self,
        function: Callable[P, R],
        effect: Effect,
        idempotent: bool,
        preview: Callable[..., Preview | str] | None,
        editable: Sequence[str],
        once: Sequence[str] | str,
        undo: Callable[..., Any] | None,
        reconcile: Callable[..., Any] | None,
        timeout: float,
        retries: int,
        guidance: Sources,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name = function, function.__name__
        declared = getattr(function, "declared_signature", None)  # By an MCP server's schema.
        self.signature: Signature = declared or Signature(function, may_await=True)
        self.effect, self.editable = Effect(effect), tuple(editable)
        self.repeatable = idempotent or self.effect is Effect.READ
        self.preview, self.reconcile = preview, reconcile
        self.timeout, self.retries = timeout, retries
        self.once = (once,) if isinstance(once, str) else tuple(once)
        self.guidance = guidance_from(guidance, f"tool:{self.name}")
        self._check()
        self.undo = undo and self._undoing(undo)
        register(catalog.tools, self)

    def _check(self) -> None:
        if not (0 < self.timeout <= 86_400 and 0 <= self.retries <= 100):
            raise DefinitionError(
                f"{self.name} needs a timeout between 0 and 86,400 seconds and 0 to 100 retries."
            )
        if unknown := set(self.editable) - set(self.signature.codecs):
            raise DefinitionError(
                f"{self.name} has no parameter {min(unknown)!r} to make editable."
            )
        if unknown := set(self.once) - set(self.signature.codecs):
            raise DefinitionError(f"{self.name} has no parameter {min(unknown)!r} for once=.")
        if self.name == DECIDE:
            raise DefinitionError("A tool cannot be called decide, which names the model's calls.")
        for option, companion in (("preview", self.preview), ("reconcile", self.reconcile)):
            if companion is None:
                continue
            if isinstance(companion, Tool):
                raise DefinitionError(f"The {option} of {self.name} must be a plain function.")
            try:
                inspect.signature(companion).bind(**dict.fromkeys(self.signature.codecs))
            except TypeError as error:
                raise DefinitionError(
                    f"The {option} of {self.name} must take the tool's arguments: {error}."
                ) from None

    def _undoing(self, undo: Callable[..., Any]) -> "Tool[..., Any]":
        """An undo is a tool like any other, so it passes the gate and is logged."""
        if self.effect is not Effect.REVERSIBLE:
            raise DefinitionError(f"{self.name} is not reversible, so it cannot have an undo.")
        undoing = undo if isinstance(undo, Tool) else tool(effect=Effect.REVERSIBLE)(undo)
        if undoing.effect is Effect.READ:
            raise DefinitionError(f"The undo of {self.name} writes, so it cannot be a read.")
        offered = {*self.signature.codecs, "result"} & set(undoing.signature.codecs)
        try:
            undoing.signature.complete(dict.fromkeys(offered))
        except Invalid as error:
            raise DefinitionError(
                f"The undo of {self.name} gets only that tool's arguments and `result`. {error}"
            ) from None
        return undoing

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        frame = current(f"The tool {self.name}")
        return cast(R, ToolStep(frame, self, self.signature.bind(args, kwargs)).outcome())

    def step(
        self, bounds: Mapping[str, Any] | None = None, /, *, times: int = 1, **named: Any
    ) -> PlannedStep:
        """A step for `approve_plan`. An argument that is itself called `times` goes in `bounds`."""
        return planned_step(self, {**(bounds or {}), **named}, times)

    def offered(self) -> Offered:
        """As a model is told of it."""
        return Offered(self.name, inspect.getdoc(self.function) or "", self.signature.schema())

    def final_arguments(self, given: Mapping[str, Any]) -> Arguments:
        return self.signature.final(given)

    def final_argument(self, name: str, given: Any) -> tuple[Json, Json]:
        if name not in self.signature.codecs:
            raise Invalid(f"{name}: {self.name} no longer has this argument.")
        return self.signature.codecs[name].final(given, name)

    def argument_schemas(self) -> dict[str, dict[str, Any]]:
        return {name: codec.schema() for name, codec in self.signature.codecs.items()}

    def stored_result(self, given: Json) -> Json:
        return self.signature.result.encode(self.signature.result.validate(given, "result"))

    def result_schema(self) -> dict[str, Any]:
        return self.signature.result.schema()


class _Declare(Protocol):
    """A flow calls an `async def` tool like any other."""

    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


def tool(
    *,
    effect: Effect,
    idempotent: bool = False,
    preview: Callable[..., Preview | str] | None = None,
    editable: Sequence[str] = (),
    once: Sequence[str] | str = (),
    undo: Callable[..., Any] | None = None,
    reconcile: Callable[..., Any] | None = None,
    timeout: float = 60,
    retries: int = 3,
    guidance: Sources = (),
) -> _Declare:
    """Declares a tool. `preview` and `reconcile` take the tool's arguments by name."""

    def declare(function: Callable[..., Any]) -> Any:
        return Tool(
            function,
            effect,
            idempotent,
            preview,
            editable,
            once,
            undo,
            reconcile,
            timeout,
            retries,
            guidance,
        )

    return declare


def idempotency_key() -> str:
    """Inside a tool or its `reconcile`: the same text for every attempt at this call."""
    try:
        return running_key.get()
    except LookupError:
        raise RuntimeError("idempotency_key() works only in a running tool.") from None


def last_call() -> dict[str, Any]:
    """The arguments with which the last tool really ran, after defaults and a reviewer's edits."""
    arguments = current("last_call()").branch.last_call
    if arguments is None:
        raise RuntimeError("No tool has returned in this run yet.")
    return arguments()
