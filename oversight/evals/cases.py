"""What a case says, and the check that it fits its flow before anything is played."""

import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, cast

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from approvals import catalog
from approvals.words import Kind, Status
from audit.errors import Invalid, explain
from oversight.files import File
from oversight.flows import Flow
from oversight.previews import Preview, Row
from oversight.tools import Tool

NO_CHECKPOINT = "none"
OUTCOMES = ("result", "error", "crash", "fake")


def folded(word: str) -> str:
    """As a name is compared: a spreadsheet capitalises it, and a person may type a space."""
    return re.sub(r"[\s-]+", "_", word.strip().casefold())


def _names(given: Any) -> Any:
    return re.findall(r"[^,;|>\s][^,;|>\n]*", given) if isinstance(given, str) else given


def _text(given: Any) -> Any:
    return str(given) if type(given) in (int, float) else given


Names = Annotated[list[str], BeforeValidator(_names)]
Text = Annotated[str, BeforeValidator(_text)]


class Part(BaseModel, extra="forbid"):
    def says(self, field: str) -> bool:
        """A result may well be null, so this is not the same as having a value."""
        return field in self.model_fields_set


class Shown(Part):
    summary: str
    rows: list[Row] = []
    warnings: list[str] = []
    facts: dict[str, Any] = {}
    button: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"summary": given} if isinstance(given, str) else given

    def preview(self) -> Preview:
        return Preview(**dict(self))


class Recorded(Part):
    """What a tool gives for the calls that have these arguments."""

    arguments: dict[str, Any] = {}
    result: Any = None
    error: str = ""  # It raises `NotDone`.
    crash: str = ""  # It raises something else, which puts a write in doubt.
    fake: str = ""
    preview: Shown | None = None

    @model_validator(mode="after")
    def _one_outcome(self) -> "Recorded":
        if sum(map(self.says, OUTCOMES)) > 1:
            raise ValueError(f"give only one of {', '.join(OUTCOMES)}")
        return self


class Review(Part):
    verdict: Literal[
        "approve", "reject", "send_back", "answer", "happened", "not_happened", "expire"
    ]
    reason: str = "The case says so."
    arguments: dict[str, Any] | None = None
    result: Any = None
    steps: dict[int, dict[str, Any]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"verdict": folded(given)} if isinstance(given, str) else given


class Proposal(Part):
    """Something that a run does, puts to a person or returns. It matches on what it names."""

    tool: str = ""
    arguments: dict[str, Any] = {}
    plan: list["Proposal"] = []
    question: str = ""
    value: Any = None


class Signal(Part):
    name: str
    value: Any = None


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


class Case(Part):
    name: Annotated[Text, Field(min_length=1, max_length=200)]
    note: Text = ""
    # What the flow meets.
    input: dict[str, Any] = {}
    tools: dict[str, Annotated[list[Recorded], BeforeValidator(_listed)]] = {}
    reviews: Annotated[list[Review], BeforeValidator(_names)] = []
    then: Review | None = None  # For every checkpoint after those.
    signals: list[Signal] = []
    values: dict[Literal["now", "uuid", "random"], list[Any]] = {}
    # What is expected of it.
    route: str = ""
    required: Names = []
    forbidden: Names = []
    order: Names = []
    arguments: dict[str, dict[str, Any]] = {}
    checkpoint: Names = []
    never: list[Proposal] = []
    status: str = ""
    result: Any = None
    contains: Text = ""
    grader: str = ""

    @property
    def code(self) -> list[str]:
        fakes = (each.fake for recorded in self.tools.values() for each in recorded)
        return [*filter(None, (self.grader, *fakes))]


class Suite(NamedTuple):
    name: str  # Empty: the flow's regression cases.
    flow: Flow[..., Any]
    cases: list[Case]
    files: tuple[File, ...] = ()  # Those that the cases name, held so that they stay in memory.


def flow_named(name: str) -> Flow[..., Any]:
    if not catalog.flows.keys() - {"oversight.undo"}:
        raise Invalid("No flow is loaded. Name its module in OVERSIGHT_FLOWS.")
    return cast(Flow[..., Any], catalog.flows[_among(name, catalog.flows, "flow")])


def case_of(given: Any, flow: Flow[..., Any], *, with_code: bool = True) -> Case:
    """A misspelt name is refused, since a tool that does not exist is never called."""
    try:
        case = Case.model_validate(given)
    except ValidationError as error:
        raise Invalid(explain(error)) from None
    try:
        case.model_dump_json()
    except ValueError:
        raise Invalid(
            "It holds half a character, such as \\ud800, or is nested too deeply."
        ) from None
    if case.code and not with_code:
        raise Invalid("A stored case cannot name a fake or a grader. Keep those in a file.")
    for name in case.code:
        function_named(name)
    flow.stored_input(case.input)
    _settle_names(case)
    return case


def _settle_names(case: Case) -> None:
    def tool(name: str) -> str:
        return _among(name, catalog.tools, "tool")

    case.required, case.forbidden, case.order = (
        [*map(tool, names)] for names in (case.required, case.forbidden, case.order)
    )
    case.tools = {tool(name): recorded for name, recorded in case.tools.items()}
    case.arguments = {tool(name): _of(tool(name), each) for name, each in case.arguments.items()}
    for each in (*case.never, *(step for whole in case.never for step in whole.plan)):
        if each.says("tool"):
            each.tool = tool(each.tool)
        if each.says("tool") and each.arguments:
            each.arguments = _of(each.tool, each.arguments)
    asked = [NO_CHECKPOINT, *map(str, Kind), *catalog.tools]
    case.checkpoint = [
        _among(name, asked, "kind of checkpoint or tool") for name in case.checkpoint
    ]
    case.status = case.status and _among(case.status, map(str, Status), "status")
    path = filter(str.strip, case.route.split("/"))
    case.route = "/".join(_among(name, catalog.flows, "flow") for name in path)


def _of(tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    takes = cast(Tool[..., Any], catalog.tools[tool]).signature.codecs
    return {_among(name, takes, f"argument of {tool}"): each for name, each in arguments.items()}


def _among(name: str, known: Iterable[str], what: str) -> str:
    names = [*known]
    if name in names:
        return name
    if found := [each for each in names if folded(each) == folded(name)]:
        return found[0]
    raise Invalid(f"There is no {what} {name[:100]!r}. There are: {', '.join(sorted(names)[:40])}.")


def function_named(name: str) -> Callable[..., Any]:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise Invalid(f"{name[:100]!r} must name a function as module:function.")
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise Invalid(f"{name} cannot be loaded. {type(error).__name__}: {error}") from None
    tools = cast(Iterable[Tool[..., Any]], catalog.tools.values())
    if any(function in (each, each.function, each.preview, each.reconcile) for each in tools):
        raise Invalid(f"{name} is part of a real tool, which an eval never runs.")
    if not callable(function):
        raise Invalid(f"{name} is not a function.")
    return function
