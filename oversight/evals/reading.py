"""Reads cases from YAML, JSON Lines or a spreadsheet's CSV."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from approvals.policy.parse import compose
from audit.errors import Invalid, TooLarge, explain
from oversight.evals import sheets
from oversight.evals.attachments import Attachments
from oversight.evals.cases import Case, Part, Suite, case_of, flow_named, folded
from oversight.flows import Flow

MAX_BYTES = 20 * 2**20
MAX_CASES = 10_000
MAX_NESTING = 40
YAML, LINES, SHEETS = (".yaml", ".yml", ".json"), (".jsonl", ".ndjson"), (".csv", ".tsv", ".txt")

Placed = Iterator[tuple[str, Any]]  # Each case, after the words that say where it is.


class Head(Part):
    """What a YAML file says beside its cases."""

    flow: str = ""
    defaults: dict[str, Any] = {}
    cases: list[Any] | str
    encoding: str = ""
    columns: dict[str, str] = {}  # A sheet's own headings, and what each is here.
    routes: dict[str, str] = {}  # A sheet's own labels, and the route that each stands for.


def read(path: Path, flow: str = "", encoding: str = "") -> Suite:
    head = _head(path, encoding) if path.suffix.lower() in YAML else Head(cases=path.name)
    if not (flow or head.flow):
        raise Invalid(f"{path.name} does not say which flow it is for. Give --flow.")
    chosen, cases = flow_named(flow or head.flow), dict[str, Case]()
    head.encoding = head.encoding or encoding
    source = path.parent / head.cases if isinstance(head.cases, str) else path
    attached = Attachments(source.parent)
    for number, (place, given) in enumerate(_placed(source, head, chosen), 1):
        if number > MAX_CASES:
            raise TooLarge(f"{source.name} has more than {MAX_CASES:,} cases.")
        try:
            case = case_of(attached.put_into(_completed(given, head, number)), chosen)
            if cases.setdefault(case.name, case) is not case:
                raise Invalid(f"An earlier case is called {case.name!r} too.")
        except Invalid as error:
            raise Invalid(f"{source.name}, {place}: {error}") from None
    if not cases:
        raise Invalid(f"{source.name} has no cases.")
    return Suite(path.name, chosen, [*cases.values()], (*attached.files.values(),))


def _head(path: Path, encoding: str) -> Head:
    text = text_of(path, encoding)
    try:
        given = from_yaml(text) or []
        return Head.model_validate(_lowered(given) if isinstance(given, dict) else {"cases": given})
    except ValidationError as error:
        raise Invalid(f"{path.name}: {explain(error)}") from None
    except Invalid as error:
        raise Invalid(f"{path.name}: {error}") from None


def _placed(source: Path, head: Head, flow: Flow[..., Any]) -> Placed:
    if isinstance(head.cases, list):
        return ((f"case {number}", each) for number, each in enumerate(head.cases, 1))
    if source.suffix.lower() in LINES:
        return _lines(source.name, text_of(source, head.encoding))
    if source.suffix.lower() in SHEETS:
        return sheets.rows(source.name, text_of(source, head.encoding), flow, head.columns)
    raise Invalid(f"{source.name} must end in .yaml, .jsonl or .csv. Save a workbook as CSV.")


def text_of(path: Path, encoding: str = "") -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise TooLarge(f"{path.name} has more than {MAX_BYTES:,} bytes.")
        return data.decode(encoding or json.detect_encoding(data))
    except (OSError, LookupError) as error:
        raise Invalid(f"{path} cannot be read: {error}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(
            f"{path.name}, line {line}: this is not {error.encoding}. Save it as UTF-8, "
            "or give its encoding, such as --encoding cp1252."
        ) from None


def _lines(name: str, text: str) -> Placed:
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if line.strip():
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too long or too deep")
                raise Invalid(f"{name}, line {number}: this is not JSON: {cause}.") from None


def _completed(given: Any, head: Head, number: int) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise Invalid("A case has keys such as input and route.")
    defaults, own = _lowered(head.defaults), _lowered(given)
    case = {"name": f"case {number}", **defaults, **own}
    for key in ("input", "tools"):
        if isinstance(defaults.get(key), dict) and isinstance(own.get(key), dict):
            case[key] = defaults[key] | own[key]
    if isinstance(route := case.get("route"), str):
        labels = {folded(label): meant for label, meant in head.routes.items()}
        case["route"] = labels.get(folded(route), route)
    return case


def _lowered(given: dict[str, Any]) -> dict[str, Any]:
    lowered = {folded(key): value for key, value in given.items()}
    if len(lowered) < len(given):
        raise Invalid("A key is given twice.")
    return lowered


def from_yaml(text: str) -> Any:
    root = compose(text, MAX_NESTING)
    return root and _value(root)


def _value(node: yaml.Node) -> Any:
    """Only what JSON would read as a number, truth or null is one: `no` and `0012` are text."""
    if isinstance(node, yaml.SequenceNode):
        return [_value(each) for each in node.value]
    if isinstance(node, yaml.MappingNode):
        found = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in found:
                raise Invalid(f"Line {key.start_mark.line + 1}: a key must be text, given once.")
            found[key.value] = _value(value)
        return found
    text, bare = node.value or "null", isinstance(node, yaml.ScalarNode) and not node.style
    return json.loads(text) if bare and sheets.LITERAL.fullmatch(text) else node.value


class _Quoting(yaml.SafeDumper):
    """Writes what `from_yaml` reads back as the same value."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        quoted = sheets.LITERAL.fullmatch(text) or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if quoted else None)


_Quoting.add_representer(str, _Quoting.represent_text)


def to_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Quoting, allow_unicode=True, sort_keys=False, width=100)
