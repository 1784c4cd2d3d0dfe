"""What a policy says about a call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from approvals.policy import conditions
from approvals.policy.rules import ANY_TOOL, DEFAULT_EXPIRY, Rule
from approvals.words import Effect, Verdict
from audit.values import Json

DEFAULT = "default"


class Ground(NamedTuple):
    """One reason for a verdict: a rule, or something that holds without one."""

    verdict: Verdict
    rule: str
    reason: str
    when: str | None = None
    unevaluated: bool = False
    reviewers: str | None = None
    quorum: int = 1
    expires: timedelta | None = None

    def stored(self) -> dict[str, Json]:
        names = ("rule", "reason", "when", "unevaluated")
        return {name: value for name in names if (value := getattr(self, name))}


@dataclass(frozen=True)
class Ruling:
    """The strictest verdict among some grounds, with all the grounds that gave it."""

    verdict: Verdict
    grounds: tuple[Ground, ...]

    @classmethod
    def of(cls, grounds: Sequence[Ground]) -> "Ruling":
        found = {ground.verdict for ground in grounds}
        strictest = next(verdict for verdict in Verdict if verdict in found)
        return cls(strictest, tuple(dict.fromkeys(g for g in grounds if g.verdict is strictest)))

    @property
    def rule(self) -> str:
        return self.grounds[0].rule

    @property
    def reason(self) -> str:
        return self.grounds[0].reason or f"Rule {self.rule} says {self.verdict}."

    @property
    def why(self) -> list[dict[str, Json]]:
        return [ground.stored() for ground in self.grounds]

    @property
    def needs(self) -> dict[str, int]:
        """How many approvals each group must give. The empty name stands for any reviewer."""
        needs: dict[str, int] = {}
        for ground in self.grounds:
            group = ground.reviewers or ""
            needs[group] = max(needs.get(group, 0), ground.quorum)
        return needs

    @property
    def expires(self) -> timedelta:
        return min(filter(None, (g.expires for g in self.grounds)), default=DEFAULT_EXPIRY)


_DEFAULTS = {
    Effect.READ: Ground(Verdict.ALLOW, DEFAULT, "Reads run unless a rule says otherwise."),
    Effect.REVERSIBLE: Ground(
        Verdict.ALLOW, DEFAULT, "Reversible tools run unless a rule says otherwise."
    ),
    Effect.IRREVERSIBLE: Ground(Verdict.ASK, DEFAULT, "This cannot be undone."),
}


class Policy:
    def __init__(self, rules: Iterable[Rule] = (), version: int = 0) -> None:
        self.rules = tuple(rules)
        self.version = version
        # A verdict looks only at the rules that name its tool, however many others there are.
        self._by_tool: dict[str, list[Rule]] = defaultdict(list)
        for rule in self.rules:
            self._by_tool[rule.tool.casefold()].append(rule)

    def judge(
        self,
        tool: str,
        effect: Effect,
        flows: Sequence[str],
        args: dict[str, Json],
        facts: dict[str, Json],
    ) -> Ruling:
        """`flows` runs from the outermost flow to the innermost."""
        context = {"args": args, "facts": facts, "tool": tool, "effect": effect.value}
        context |= {"flow": flows[-1], "root": flows[0]}
        rules = (*self._by_tool.get(tool.casefold(), ()), *self._by_tool.get(ANY_TOOL, ()))
        grounds = [ground for rule in rules if (ground := _match(rule, context))]
        return Ruling.of(grounds or [_DEFAULTS[effect]])


def _match(rule: Rule, context: dict[str, Any]) -> Ground | None:
    holds = conditions.evaluate(rule.when, context) if rule.when else True
    if holds is False or (holds is None and rule.verdict is Verdict.ALLOW):
        return None
    asked = (rule.reviewers, rule.quorum, rule.expires)
    return Ground(rule.verdict, rule.id, rule.reason, rule.when, holds is None, *asked)
