"""Judges every intent again, by what was in force at its place in the tree.

An intent and a change of policy or halt exclude each other while they commit, so their order in
the tree is the order of their commits.
"""

import json
import operator
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from chaos.checker.effects import IDEMPOTENT
from chaos.checker.history import History, Row, place

IRREVERSIBLE = {"transfer"}
PLAN_FIRST = {"planned"}
COMPARISONS = {">": operator.gt, "<=": operator.le}


def after_a_halt(history: History) -> Iterator[str]:
    halted: set[str] = set()
    for event in history.of("halt.set", "halt.lifted", "tool.intent", "model.intent"):
        if event["type"] == "halt.set":
            halted.add(event["content"]["scope"])
        elif event["type"] == "halt.lifted":
            halted.discard(event["content"]["scope"])
        elif halted & {"*", event["root"], event["flow"]}:
            yield f"{place(event)} is an intent during a halt"


def unauthorised(history: History) -> Iterator[str]:
    approvals = {
        (row["checkpoint"], row["actor"]): row["groups"]
        for row in history.receipts
        if row["type"] == "sent" and row["verdict"] == "approve"
    }
    rules: list[Row] = []
    checkpoints, used = defaultdict(list), set()
    for event in history.events:
        if event["type"] == "policy.published":
            rules = json.loads(event["content"]["text"])["rules"]
        elif event["type"] in ("checkpoint.opened", "checkpoint.voted", "checkpoint.decided"):
            checkpoints[event["checkpoint"]].append(event)
        elif event["type"] == "tool.intent":
            checkpoint = event.get("checkpoint")
            if fault := _lacking(event, rules, checkpoints[checkpoint], approvals):
                yield f"{place(event)} {fault}"
            elif checkpoint and checkpoint in used and event["tool"] not in IDEMPOTENT:
                yield f"{place(event)} uses an approval again"
            used.add(checkpoint)


def _matching(rules: list[Row], verdict: str, intent: Row) -> list[Row]:
    def holds(condition: str) -> bool:
        name, comparison, number = condition.removeprefix("args.").split()
        return COMPARISONS[comparison](intent["content"]["arguments"][name], int(number))

    return [rule for rule in rules if rule.get(verdict) == intent["tool"] and holds(rule["when"])]


def _lacking(
    intent: Row,
    rules: list[Row],
    checkpoint: list[Row],
    approvals: dict[tuple[str, str], list[str]],
) -> str | None:
    if _matching(rules, "deny", intent):
        return "is denied by the policy"
    asking = _matching(rules, "ask", intent)
    free = intent["tool"] not in IRREVERSIBLE or _matching(rules, "allow", intent)
    if free and not (asking or checkpoint):
        return None
    if len(checkpoint) < 2 or checkpoint[-1].get("verdict") != "approve":
        return "has no approval"
    opened, *votes = checkpoint
    if (opened["stream"], opened["step"]) != (intent["stream"], intent["step"]):
        return "uses the approval of another call"
    edit = votes[-1]["content"].get("arguments")
    if (edit or opened["content"]["arguments"]) != intent["content"]["arguments"]:
        return "has other arguments than were approved"
    deadline = datetime.fromisoformat(opened["content"]["deadline"])
    if datetime.fromisoformat(intent["time"]) > deadline:
        return "comes after its approval ran out"
    # Votes before an edit were for something else, and a vote counts only if its person sent it.
    voters = {(vote["checkpoint"], vote["actor"]) for vote in (votes[-1:] if edit else votes)}
    groups = [{"", *approvals[voter]} for voter in voters if voter in approvals]
    for rule in asking or [{}]:
        if sum(rule.get("reviewers", "") in held for held in groups) < rule.get("quorum", 1):
            return "lacks the votes that the policy asks for"
    return None


def unplanned(history: History) -> Iterator[str]:
    """A write is within the bound of an approved plan, or was approved as a departure."""
    for started, *events in history.runs().values():
        if started.get("flow") not in PLAN_FIRST or started["type"] != "run.started":
            continue
        asked, approved = {}, []
        for event in events:
            if event["type"] == "checkpoint.opened":
                asked[event["checkpoint"]] = event["content"].get("arguments")
            elif event.get("kind") == "plan" and event.get("verdict") == "approve":
                approved.append(asked[event["checkpoint"]])
            elif event["type"] == "tool.intent":
                arguments = event["content"]["arguments"]
                within = arguments["amount"] <= started["content"]["input"]["most"]
                if not (approved and (within or arguments in approved)):
                    yield f"{place(event)} is outside what was approved as the plan"
