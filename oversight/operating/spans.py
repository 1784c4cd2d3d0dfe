"""An ended run as spans, in the words of OpenTelemetry's conventions for generative AI.

Erasure cannot reach a collector. So all comes from entries, except for the fields of a body that
`_measured` and `_closed` name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from approvals.words import STAND_IN
from audit.events import Event

Attributes = dict[str, str | int]

BODIES_READ = ("model.answered", "model.error", "tool.error")
_CLOSING = {
    *BODIES_READ,
    *("tool.result", "tool.failed", "wait.ended"),
    *(f"checkpoint.{how}" for how in ("decided", "answered", "expired", "withdrawn")),
}
_OURS = ("step", "flow", "effect", "verdict", "rule", "checkpoint", "candidate", "cost")
_ERROR = "error.type"


@dataclass
class Span:
    name: str
    attributes: Attributes
    start: datetime
    end: datetime
    remote: bool = False
    children: list["Span"] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return _ERROR in self.attributes


def span_of(events: Sequence[Event]) -> Span:
    """Takes a run's events from its start to its end."""
    first, last = events[0], events[-1]
    root = _invocation(first, first.entry["flow"], agent=first.entry.get("outside", False))
    status = last.type.removeprefix("run.")
    root.end = max(root.end, last.time)
    root.attributes["oversight.status"] = status
    if status == "failed":
        root.attributes[_ERROR] = status
    holders: dict[str, Span] = {}
    unclosed: dict[tuple[str, str], Span] = {}
    for event in events[1:-1]:
        step = event.entry.get("step", "")
        around = [holders[key] for key in _keys_above(step) if key in holders]
        key = (event.entry.get("checkpoint", "") if _asks(event) else step, _subject(event))
        if event.type in _CLOSING and key in unclosed:
            _closed(unclosed.pop(key), event)
        elif span := _opened(event):
            (around[0] if around else root).children.append(span)
            unclosed[key] = span
            if event.type in ("flow.entered", "agent.started"):
                holders[step] = span
        # The log marks no end of a nested flow or an agent, so their last event stands for it.
        for holder in around:
            holder.end = max(holder.end, event.time)
    for (_, subject), span in unclosed.items():
        if subject in ("checkpoint", "wait"):  # The run was stopped meanwhile.
            span.end = max(span.end, root.end)
    return root


def _subject(event: Event) -> str:
    return event.type.partition(".")[0]


def _asks(event: Event) -> bool:
    return _subject(event) == "checkpoint"


def _keys_above(step: str) -> list[str]:
    """The nearest first."""
    parts = step.split(".")
    return [".".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]


def _opened(event: Event) -> Span | None:
    entry = event.entry
    match event.type:
        case "flow.entered":
            return _invocation(event, entry["nested"], agent=False)
        case "agent.started":
            return _invocation(event, entry["flow"], agent=True)
        case "model.intent":
            provider, _, model = entry["versions"]["model"].partition(":")
            named = {"gen_ai.provider.name": provider, "gen_ai.request.model": model}
            span = _operation(event, "chat", model, {**named, _ERROR: "no_outcome"})
            span.remote = provider != STAND_IN
            return span
        case "tool.intent":
            named = {"gen_ai.tool.name": entry["tool"], "gen_ai.tool.type": "function"}
            return _operation(event, "execute_tool", entry["tool"], {**named, _ERROR: "no_outcome"})
        case "checkpoint.opened":
            return _span(event, f"checkpoint {entry['kind']}", {})
        case "step.refused":
            return _span(event, f"refused {entry.get('tool', '')}".strip(), {})
        case "wait.started":
            return _span(event, "wait", {})
    return None


def _invocation(event: Event, name: str, agent: bool) -> Span:
    what = "agent" if agent else "workflow"
    return _operation(event, f"invoke_{what}", name, {f"gen_ai.{what}.name": name})


def _operation(event: Event, operation: str, target: str, attributes: Attributes) -> Span:
    return _span(event, f"{operation} {target}", {"gen_ai.operation.name": operation} | attributes)


def _span(event: Event, name: str, attributes: Attributes) -> Span:
    return Span(name, attributes | _ours(event), event.time, event.time)


def _ours(event: Event) -> Attributes:
    return {f"oversight.{name}": event.entry[name] for name in _OURS if name in event.entry}


def _closed(span: Span, event: Event) -> None:
    span.end = max(span.start, event.time)  # Two machines' clocks may differ.
    span.attributes.pop(_ERROR, None)
    span.attributes |= _ours(event) | _measured(event)
    if event.type.endswith((".error", ".failed")):
        span.attributes[_ERROR] = event.body.get("cause", "failed")


def _measured(event: Event) -> Attributes:
    found: Attributes = {}
    if model := event.body.get("model"):
        found["gen_ai.response.model"] = model
    if tokens := event.body.get("tokens"):
        cached = {kind: tokens[kind] for kind in ("cache_read", "cache_write") if tokens.get(kind)}
        found |= {f"gen_ai.usage.{kind}.input_tokens": count for kind, count in cached.items()}
        # The conventions count cached tokens as input, and the log does not.
        found["gen_ai.usage.input_tokens"] = tokens.get("input", 0) + sum(cached.values())
        found["gen_ai.usage.output_tokens"] = tokens.get("output", 0)
    return found
