"""The flows and tools that this process has loaded, as far as the gate needs to know them."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from django.utils.translation import gettext as _

from approvals.words import Effect
from audit.errors import Invalid
from audit.events import Event
from audit.values import Json

if TYPE_CHECKING:
    from approvals.control import Control


class Arguments(NamedTuple):
    """Final, validated arguments."""

    stored: dict[str, Json]  # What is shown, approved, logged and then given to the tool.
    values: dict[str, Json]  # The same with decimals as numbers, for conditions and bounds.


class ToolSpec(Protocol):
    name: str
    effect: Effect
    repeatable: bool
    editable: tuple[str, ...]
    once: tuple[str, ...]

    @property
    def preview(self) -> object: ...

    @property
    def undo(self) -> "ToolSpec | None": ...

    def argument_schemas(self) -> dict[str, dict[str, Any]]:
        """Each argument's JSON Schema."""

    def final_arguments(self, given: Mapping[str, Any]) -> Arguments:
        """Raises `Invalid`."""

    def final_argument(self, name: str, given: Any) -> tuple[Json, Json]:
        """One argument, as stored and as compared. Raises `Invalid`."""

    def stored_result(self, given: Json) -> Json:
        """Checks a result that a person reports. Raises `Invalid`."""

    def result_schema(self) -> dict[str, Any]: ...


class FlowSpec(Protocol):
    name: str
    version: str  # A hash of its source.
    plan_first: bool
    free_choice: dict[str, str]  # Why an agent may choose an irreversible tool, by its name.

    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    @property
    def flows(self) -> Sequence["FlowSpec"]: ...

    @property
    def entry(self) -> bool:
        """Whether it can be started from outside."""

    def stored_input(self, given: Mapping[str, Any]) -> dict[str, Json]:
        """Raises `Invalid`."""


class GuardSpec(Protocol):
    name: str
    version: str  # A hash of its source.
    targets: frozenset[str]
    flows: frozenset[str]  # Empty: every flow.
    probabilistic: bool

    @property
    def point(self) -> str: ...

    def watches(self, point: str, name: str, flows: Sequence[str]) -> bool: ...


class Rehearsal(NamedTuple):
    events: list[Event]  # From the start of a made-up run to its first checkpoint.
    explanation: str


class DrillSpec(Protocol):
    name: str

    @property
    def flow(self) -> FlowSpec: ...

    def rehearse(self, dice: Random, model: str, state: "Control", sender: str) -> Rehearsal: ...


drills: dict[str, DrillSpec] = {}
tools: dict[str, ToolSpec] = {}
flows: dict[str, FlowSpec] = {}
guards: dict[str, GuardSpec] = {}
candidates: dict[str, FlowSpec] = {}  # By their function's name. Each has its baseline's `name`.


def loaded_tool(name: str) -> ToolSpec:
    if name not in tools:
        cause = _("The tool %(tool)s is no longer loaded, so its values cannot be checked.")
        raise Invalid(cause % {"tool": name})
    return tools[name]
