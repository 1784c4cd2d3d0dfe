"""Reads a policy's YAML. Every fault names its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import yaml
from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from pydantic import BaseModel, ValidationError

from approvals.policy.faults import cause_of
from approvals.policy.rules import Layer, Rule, Settings
from approvals.words import Verdict
from audit.errors import Invalid, TooLarge

MAX_CHARACTERS = 2_000_000
MAX_NESTING = 10
VERDICTS = [str(verdict) for verdict in Verdict]
OPTIONS = [name for name in Rule.model_fields if name not in ("id", "line", "verdict", "tool")]
QUOTE_IT = gettext_lazy(
    "Put quotes around a value that starts with *, ! or &, or that holds a colon."
)
_PASTED = {
    "\t": gettext_lazy("Indent with spaces, not tabs."),
    "\xa0": gettext_lazy(
        "There is a no-break space on this line or the one before. Type a plain space."
    ),
    "```": gettext_lazy("Remove the ``` lines around the text."),
}

Fields = dict[str, yaml.Node]
M = TypeVar("M", bound=BaseModel)


class Fault(Invalid):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(_("Line %(line)s: %(cause)s") % {"line": line, "cause": cause})
        self.line, self.cause = line, cause


class Reading(NamedTuple):
    layer: Layer  # Without the rules that have faults.
    faults: list[Fault]
    lines: dict[str, dict[str, int]]  # Where each key stands, by rule id.


@lru_cache(maxsize=256)  # It keeps no exception, and so no fault in one reader's language.
def parse(text: str, layer: str) -> Layer:
    reading = read(text, layer)
    if reading.faults:
        raise reading.faults[0]
    return reading.layer


def read(text: str, layer: str) -> Reading:
    """Goes on after a fault wherever it can. Raises only `TooLarge`."""
    faults: list[Fault] = []
    rules: list[Rule] = []
    lines: dict[str, dict[str, int]] = {}
    settings = None
    with noting(faults):
        root = compose(text)
        if root is None:
            raise Fault(
                1, _("The policy is empty. To publish one without rules, write `rules: []`.")
            )
        fields = fields_of(root, ["rules", *Settings.model_fields], faults)
        listed = fields.pop("rules", None)
        misspelt = listed is None and bool(faults)
        with noting(faults):
            settings = _build(Settings, root, fields, faults)
        if isinstance(listed, yaml.SequenceNode):
            for place, node in enumerate(listed.value, 1):
                with noting(faults):
                    if found := _rule(node, f"{layer}:{place}", faults):
                        rules.append(found[0])
                        lines[found[0].id] = found[1]
        elif not misspelt:
            raise fault(
                listed or root, _("`rules` must be a list: `[]`, or a dash before each rule.")
            )
    faults.sort(key=lambda each: each.line)
    return Reading(Layer(layer, tuple(rules), settings or Settings()), faults, lines)


@contextmanager
def noting(faults: list[Fault]) -> Iterator[None]:
    try:
        yield
    except Fault as found:
        faults.append(found.with_traceback(None))


def compose(text: str, nesting: int = MAX_NESTING) -> yaml.Node | None:
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(
            _("The text may have at most %(most)s characters.") % {"most": intcomma(MAX_CHARACTERS)}
        )
    try:
        _refuse_tricks(text, nesting)
        # The base loader leaves every value as text, so `no` and `010` stay what was typed.
        root: yaml.Node | None = yaml.compose(text, Loader=yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "".join(text.split("\n")[max(line - 1, 0) : line + 1])
        advice = next((_PASTED[odd] for odd in _PASTED if odd in near), QUOTE_IT)
        raise Fault(line + 1, f"{error.problem}. {advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise Fault(
            line + 1, _("this is not YAML: %(reason)s.") % {"reason": error.reason}
        ) from None
    return root


def _refuse_tricks(text: str, nesting: int) -> None:
    """A tag would silently swallow the `!` of a condition, and an alias can multiply the size."""
    depth = 0
    for token in yaml.parse(text, Loader=yaml.CBaseLoader):
        if getattr(token, "tag", None) or getattr(token, "anchor", None):
            raise fault(
                token, _("YAML tags and aliases are not read. %(advice)s") % {"advice": QUOTE_IT}
            )
        depth += isinstance(token, yaml.CollectionStartEvent)
        depth -= isinstance(token, yaml.CollectionEndEvent)
        if depth > nesting:
            raise fault(token, _("nested more than %(most)s levels deep.") % {"most": nesting})


def fields_of(node: yaml.Node, known: list[str], faults: list[Fault]) -> Fields:
    if not isinstance(node, yaml.MappingNode):
        raise fault(node, _("expected `%(key)s: …` here.") % {"key": known[0]})
    fields: Fields = {}
    for key, value in node.value:
        name = key.value.strip().lower() if isinstance(key, yaml.ScalarNode) else "…"
        if name not in known:
            faults.append(
                fault(
                    key,
                    _("unknown key `%(name)s`. The keys are %(names)s.")
                    % {"name": name, "names": ", ".join(known)},
                )
            )
        elif name in fields:
            faults.append(
                fault(
                    key,
                    _("`%(name)s` is given twice. Is a dash missing before it?") % {"name": name},
                )
            )
        else:
            fields[name] = value
    return fields


def _rule(node: yaml.Node, rule_id: str, faults: list[Fault]) -> tuple[Rule, dict[str, int]] | None:
    earlier = len(faults)
    fields = fields_of(node, VERDICTS + OPTIONS, faults)
    verdicts = [name for name in fields if name in VERDICTS]
    if not verdicts and len(faults) > earlier:  # The misspelt key is probably the verdict.
        return None
    if len(verdicts) != 1:
        raise fault(node, _("a rule needs exactly one of deny, ask and allow."))
    fields["tool"] = fields.pop(verdicts[0])
    rule = _build(Rule, node, fields, faults, id=rule_id, line=line_of(node), verdict=verdicts[0])
    if rule is None or len(faults) > earlier:
        return None
    return rule, {name: line_of(value) for name, value in fields.items()}


def _build(
    model: type[M], node: yaml.Node, fields: Fields, faults: list[Fault], **known: Any
) -> M | None:
    given = {name: text_of(value, name == "providers") for name, value in fields.items()}
    try:
        return model(**given, **known)
    except ValidationError as error:
        for each in error.errors():
            name = str(each["loc"][0]) if each["loc"] else ""
            label = known["verdict"] if name in ("", "tool") else name
            cause = cause_of(each["msg"])
            faults.append(fault(fields.get(name, node), f"{label}: {cause}."))
        return None


def text_of(node: yaml.Node, many: bool = False) -> Any:
    if many and isinstance(node, yaml.SequenceNode):
        return [text_of(item) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        raise fault(node, _("expected a single value, not a list or mapping."))
    return [node.value] if many else node.value


def line_of(node: Any) -> int:
    return int(node.start_mark.line) + 1


def fault(node: Any, cause: str) -> Fault:
    return Fault(line_of(node), cause)
