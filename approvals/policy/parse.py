"""Reads a policy's YAML. Every fault names its line."""

from functools import lru_cache
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from approvals.policy.rules import Layer, Rule, Settings
from approvals.words import Verdict
from audit.errors import Invalid, TooLarge

MAX_CHARACTERS = 2_000_000
MAX_NESTING = 10
VERDICTS = [str(verdict) for verdict in Verdict]
OPTIONS = [name for name in Rule.model_fields if name not in ("id", "line", "verdict", "tool")]
QUOTE_IT = "Put quotes around a value that starts with *, ! or &, or that holds a colon."

Fields = dict[str, yaml.Node]
M = TypeVar("M", bound=BaseModel)


@lru_cache(maxsize=256)
def parse(text: str, layer: str) -> Layer:
    root = _compose(text)
    if root is None:
        raise Invalid("The policy is empty. To publish one without rules, write `rules: []`.")
    fields = _fields(root, ["rules", *Settings.model_fields])
    listed = fields.pop("rules", None)
    if not isinstance(listed, yaml.SequenceNode):
        raise _fault(listed or root, "`rules` must be a list: `[]`, or a dash before each rule.")
    rules = (_rule(node, f"{layer}:{place}") for place, node in enumerate(listed.value, 1))
    return Layer(layer, tuple(rules), _build(Settings, root, fields))


def _compose(text: str) -> yaml.Node | None:
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(f"A policy may have at most {MAX_CHARACTERS:,} characters.")
    try:
        _refuse_tricks(text)
        # The base loader leaves every value as text, so `no` and `010` stay what was typed.
        root: yaml.Node | None = yaml.compose(text, Loader=yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        raise Invalid(f"{_at(error.problem_mark)}: {error.problem}. {QUOTE_IT}") from None
    except yaml.YAMLError as error:
        raise Invalid(f"The policy is not YAML: {error}") from None
    return root


def _refuse_tricks(text: str) -> None:
    """A tag would silently swallow the `!` of a condition, and an alias can multiply the size."""
    depth = 0
    for token in yaml.parse(text, Loader=yaml.CBaseLoader):
        if getattr(token, "tag", None) or getattr(token, "anchor", None):
            raise _fault(token, f"YAML tags and aliases are not read. {QUOTE_IT}")
        depth += isinstance(token, yaml.CollectionStartEvent)
        depth -= isinstance(token, yaml.CollectionEndEvent)
        if depth > MAX_NESTING:
            raise _fault(token, f"nested more than {MAX_NESTING} levels deep.")


def _fields(node: yaml.Node, known: list[str]) -> Fields:
    if not isinstance(node, yaml.MappingNode):
        raise _fault(node, f"expected `{known[0]}: …` here.")
    fields: Fields = {}
    for key, value in node.value:
        name = str(key.value).strip().lower()
        if name not in known:
            raise _fault(key, f"unknown key `{name}`. The keys are {', '.join(known)}.")
        if name in fields:
            raise _fault(key, f"`{name}` is given twice. Is a dash missing before a new rule?")
        fields[name] = value
    return fields


def _rule(node: yaml.Node, rule_id: str) -> Rule:
    fields = _fields(node, VERDICTS + OPTIONS)
    verdicts = [name for name in fields if name in VERDICTS]
    if len(verdicts) != 1:
        raise _fault(node, "a rule needs exactly one of deny, ask and allow.")
    fields["tool"] = fields.pop(verdicts[0])
    line = node.start_mark.line + 1
    return _build(Rule, node, fields, id=rule_id, line=line, verdict=verdicts[0])


def _build(model: type[M], node: yaml.Node, fields: Fields, **known: Any) -> M:
    given = {name: _text(value, name == "providers") for name, value in fields.items()}
    try:
        return model(**given, **known)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0]) if fault["loc"] else ""
        label = known["verdict"] if name in ("", "tool") else name
        cause = fault["msg"].removeprefix("Value error, ")
        raise _fault(fields.get(name, node), f"{label}: {cause}.") from None


def _text(node: yaml.Node, many: bool = False) -> Any:
    if many and isinstance(node, yaml.SequenceNode):
        return [_text(item) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        raise _fault(node, "expected a single value, not a list or mapping.")
    return [node.value] if many else node.value


def _at(mark: Any) -> str:
    return f"Line {mark.line + 1}"


def _fault(node: Any, cause: str) -> Invalid:
    return Invalid(f"{_at(node.start_mark)}: {cause}")
