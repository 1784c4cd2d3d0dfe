"""Proposes a rule for each write that an open incident has as evidence."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from approvals import catalog, control
from approvals.editor import changes
from approvals.models import Draft
from approvals.policy import drafts, splicing, versions
from approvals.policy.parse import parse
from approvals.policy.rules import ORGANISATION, Rule
from approvals.words import Effect
from audit.access import Actor
from audit.incidents.standing import PREFIX, open_entries
from audit.models import Entry
from audit.values import Json

RULE = "rule"
MOST_ASKED = 20  # The largest quorum that a rule may have.


def evidence() -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Each open incident's id, with the entries of a run that it has as evidence."""
    own = Entry.objects.filter(stream__in=open_entries().values("stream"))
    added = own.sifted("incident.evidence_added")
    for entry in map(orjson.loads, added.order_by("id").values_list("line", flat=True)):
        if entry["evidence"].startswith("run/"):
            lines = Entry.objects.filter(stream=entry["evidence"]).values_list("line", flat=True)
            yield entry["stream"].removeprefix(PREFIX), [*map(orjson.loads, lines)]


def proposed(incident: str, entries: list[dict[str, Any]]) -> Iterator[tuple[str, Json]]:
    """By flow. One more person than let the write through, unless a rule has asked that since."""
    requests = {e["checkpoint"]: e for e in entries if e["type"] == "checkpoint.opened"}
    writes = (e for e in entries if e["type"] == "tool.intent" and e.get("effect") != Effect.READ)
    in_force = {
        (rule.tool, rule.when, rule.quorum)
        for layer in control.current().policy.layers
        for rule in layer.rules
        if rule.verdict == "ask"
    }
    for write in writes:
        approval = write.get("checkpoint")
        votes = sum(
            e["type"] == "checkpoint.voted" and e["checkpoint"] == approval for e in entries
        )
        approved = votes + 1 if approval in requests else 0
        found = {"incident": incident, "tool": write["tool"], "approved": approved}
        rule = rule_of(write["flow"], found)
        if write["tool"] in catalog.tools and (rule.tool, rule.when, rule.quorum) not in in_force:
            yield write["flow"], found


def rule_of(flow: str, found: Json) -> Rule:
    return parse(splicing.add_rule(versions.EMPTY, _keys(flow, found)), ORGANISATION).rules[0]


def draft(by: Actor, flow: str, found: Json) -> Draft:
    """Adds the rule to the admin's own draft. It publishes nothing."""
    add = partial(changes.add, ORGANISATION, rule_of(flow, found), _keys(flow, found))
    return drafts.edit(by, ORGANISATION, add)


def _keys(flow: str, found: Json) -> dict[str, str]:
    # No value from the run: a policy is never erased.
    keys = {"ask": found["tool"], "when": f'flow == "{flow}"'}
    keys |= {"quorum": str(min(found["approved"] + 1, MOST_ASKED))} if found["approved"] else {}
    return keys | {"reason": f"Added after incident {found['incident']}."}
