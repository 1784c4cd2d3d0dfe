"""Turns a real run into a case: what it met, and what must not happen again."""

from typing import Any

from approvals.words import Effect
from audit.events import Event
from audit.values import Json
from oversight.candidates.recording import ending_of
from oversight.evals.grading import proposal_of
from oversight.playing import status_of

_OBJECTIONS = ("reject", "send_back")


def case_from(events: list[Event]) -> dict[str, Any]:
    values: dict[str, list[Json]] = {}
    for each in events:
        if each.type == "value.recorded":
            values.setdefault(each.body["kind"], []).append(each.body["value"])
    signals = (each.body for each in events if each.type == "signal.sent")
    met = {
        "input": events[0].body["input"],
        "tools": _tools(events),
        "reviews": _reviews(events),
        "signals": [{"name": each["name"], "value": each["value"]} for each in signals],
        "values": values,
    }
    return {key: value for key, value in (_expected(events) | met).items() if value}


def _expected(events: list[Event]) -> dict[str, Any]:
    """What a person refused or policy denied. Failing that, whatever the run changed or said."""
    opened = {e.entry["checkpoint"]: e for e in events if e.type == "checkpoint.opened"}
    if refused := [e for e in events if e.verdict in _OBJECTIONS and "checkpoint" in e.entry]:
        never = [*filter(None, (proposal_of(opened[e.entry["checkpoint"]]) for e in refused))]
        return {"note": refused[0].body["reason"], "never": never}
    ending = [ending_of(events)]  # A shadow, an undo or a late result may have come after it.
    if status_of(ending) in ("failed", "denied"):
        return {"status": "completed"}
    writes = [e for e in events if e.type == "tool.intent" and e.entry["effect"] != Effect.READ]
    never = [*filter(None, map(proposal_of, writes or [*opened.values()] or ending))]
    return {"never": never} if never else {"status": "completed"}


def _reviews(events: list[Event]) -> list[dict[str, Json]]:
    """Up to the first objection, which was to a request that a mended flow no longer makes."""
    reviews: list[dict[str, Json]] = []
    for each in events:
        if each.verdict in _OBJECTIONS:
            break
        if each.type in ("checkpoint.decided", "checkpoint.answered"):
            given = {key: part for key, part in each.body.items() if key in ("arguments", "result")}
            reviews.append({"verdict": each.verdict, **given})
    return reviews


def _tools(events: list[Event]) -> dict[str, list[dict[str, Json]]]:
    tools: dict[str, list[dict[str, Json]]] = {}
    called: dict[str, Json] = {}  # The arguments, by step.

    def preview(shown: dict[str, Json]) -> None:
        if shown.get("preview") and "arguments" in shown:
            recorded = {"arguments": shown["arguments"], "preview": shown["preview"]}
            if recorded not in tools.setdefault(shown["tool"], []):
                tools[shown["tool"]].append(recorded)

    for each in events:
        body, step = each.body, each.entry.get("step", "")
        if each.type == "checkpoint.opened" and "tool" not in each.entry and "plan" in body:
            for planned, proposed in zip(
                body["plan"]["steps"], proposal_of(each)["plan"], strict=True
            ):
                preview(proposed | {"preview": planned.get("preview")})
        if "tool" not in each.entry:
            continue
        preview(body | {"tool": each.entry["tool"]})
        if each.type == "tool.intent":
            called[step] = body["arguments"]
        elif step in called and (outcome := _outcome(each)):
            recorded = {"arguments": called[step], **outcome}
            tools.setdefault(each.entry["tool"], []).append(recorded)
    return tools


def _outcome(event: Event) -> dict[str, Json]:
    if event.type == "tool.failed" and event.body["not_done"]:
        return {"error": event.body["error"]}
    if event.type == "tool.error" and event.body["cause"] != "preview":
        return {"crash": event.body["error"]}
    if event.type in ("tool.result", "tool.reconciled") and "result" in event.body:
        return {"result": event.body["result"]}
    return {}
