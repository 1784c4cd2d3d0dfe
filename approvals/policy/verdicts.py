"""What a policy says about a call."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

from approvals.policy import conditions
from approvals.policy.handling import handling_of
from approvals.policy.outside import EDITORS, EFFECTS, SHELLS
from approvals.policy.patterns.matching import Subject, concerns
from approvals.policy.patterns.wildcards import Fit
from approvals.policy.rules import (
    ANY_TOOL,
    CHECKPOINTS,
    DEFAULT_EXPIRY,
    MANAGED,
    Layer,
    Rule,
    flow_of,
)
from approvals.words import Effect, Kind, Verdict
from audit.language import gettext_noop
from audit.values import Json

DEFAULT = "default"
DEFAULT_MAX_STEPS = 10_000
DEFAULT_MAX_SPEND = Decimal(10)


class Proposal(NamedTuple):
    """A call, as rules see it."""

    tool: str
    effect: Effect
    flows: Sequence[str]  # From the outermost to the innermost.
    args: dict[str, Json]
    facts: dict[str, Json]
    origins: dict[str, list[str]] | None = None  # By argument, where code has tracked them.
    context: dict[str, str] | None = None  # An outside agent's `cwd`, `home` and `project`.

    @classmethod
    def recorded(cls, entry: dict[str, Any], body: dict[str, Json]) -> "Proposal":
        """From an event of the gate. Raises `KeyError` if that holds no whole call."""
        facts = body["preview"]["facts"] if body["preview"] else {}
        args = body["arguments"] | body["numbers"]
        known = (args, facts, body.get("origins"), body.get("context"))
        return cls(body["tool"], Effect(entry["effect"]), body["flows"], *known)

    def value(self, name: str) -> Json:
        """Of `args.x` or `facts.x`. Raises `KeyError`."""
        source, _, key = name.partition(".")
        return (self.args if source == "args" else self.facts)[key]


class Past:
    """What happened before a call. This one knows of nothing, and presumes every earlier step."""

    def total(self, rule: Rule, call: Proposal, share: Decimal) -> Decimal:
        """The limit's total with this call's share added."""
        return share

    def has_returned(self, tool: str, same: dict[str, Json]) -> bool:
        return True


NO_PAST = Past()


class Ground(NamedTuple):
    """One reason for a verdict: a rule, a guard, or something that holds without either."""

    verdict: Verdict
    rule: str
    reason: str
    when: str | None = None
    unevaluated: bool = False
    reviewers: str | None = None
    quorum: int = 1
    expires: timedelta | None = None
    finding: str = ""  # What was found about this very call, as "This makes 2150, over 2000."
    mark: str = ""  # An approval stands only if its reviewer was shown a ground with this mark.
    earlier_run: str = ""
    probabilistic: bool = False
    source: Rule | None = None

    @property
    def by_plan(self) -> bool:
        return bool(self.source and self.source.satisfied_by)

    def stored(self) -> dict[str, Json]:
        values = _stored(self)
        return dict(compress(zip(_STORED, values, strict=True), values))


_STORED = (
    "rule",
    "reason",
    "when",
    "unevaluated",
    "finding",
    "mark",
    "earlier_run",
    "probabilistic",
)
_stored, _when = attrgetter(*_STORED), attrgetter("when")


class Ruling(NamedTuple):
    """The strictest verdict among some grounds, with all the grounds that gave it."""

    verdict: Verdict
    grounds: tuple[Ground, ...]

    @classmethod
    def of(cls, grounds: Sequence[Ground]) -> "Ruling":
        if len(grounds) == 1:
            return cls(grounds[0].verdict, (grounds[0],))
        found = {ground.verdict for ground in grounds}
        strictest = next(verdict for verdict in Verdict if verdict in found)
        return cls(strictest, tuple(dict.fromkeys(g for g in grounds if g.verdict is strictest)))

    def with_grounds(self, more: Sequence[Ground]) -> "Ruling":
        return Ruling.of([*self.grounds, *more]) if more else self

    @property
    def rule(self) -> str:
        return self.grounds[0].rule

    @property
    def reason(self) -> str:
        first = self.grounds[0]
        return first.reason or first.finding or f"Rule {self.rule} says {self.verdict}."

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
    def handling(self) -> dict[str, Json]:
        return handling_of([(g.reviewers, g.source) for g in self.grounds])

    @property
    def expires(self) -> timedelta:
        return min(filter(None, (g.expires for g in self.grounds)), default=DEFAULT_EXPIRY)


class Bounds(NamedTuple):
    """The settings of all the layers that apply to a flow, taken together."""

    providers: frozenset[str] | None
    max_steps: int
    max_spend: Decimal


DEFAULTS = {
    Effect.READ: Ground(
        Verdict.ALLOW, DEFAULT, gettext_noop("Reads run unless a rule says otherwise.")
    ),
    Effect.REVERSIBLE: Ground(
        Verdict.ALLOW, DEFAULT, gettext_noop("Reversible tools run unless a rule says otherwise.")
    ),
    Effect.IRREVERSIBLE: Ground(Verdict.ASK, DEFAULT, gettext_noop("This cannot be undone.")),
}
_LEAVES_PROJECT = Ground(
    Verdict.ASK, DEFAULT, gettext_noop("This changes a file outside the project.")
)
_UNREAD = Ground(Verdict.ASK, DEFAULT, gettext_noop("Part of this command cannot be read."))
_UNSURE = gettext_noop("The rule may apply: part of this call is not known before it runs.")


class _Named(NamedTuple):
    """The rules about one tool."""

    rules: list[Rule]
    needles: list[str] | None  # One for each rule, if patterns have a say.


class Policy:
    def __init__(self, layers: Iterable[Layer] = (), version: int = 0) -> None:
        # The highest layer first, so that a verdict names its rule before a lower one's.
        self.layers = sorted(
            layers, key=lambda each: (each.name != MANAGED, bool(flow_of(each.name)), each.name)
        )
        self.version = version
        # A verdict looks only at the rules that name its tool, however many others there are.
        self._by_tool: dict[str, list[Rule]] = defaultdict(list)
        self._wide: list[Rule] = []  # Those that may concern tools of other names.
        for layer in self.layers:
            for rule in layer.rules:
                # A flow's layer can only tighten, so an allow there has nothing to do.
                if rule.flow and rule.verdict is Verdict.ALLOW:
                    continue
                name = rule.tool if rule.tool in CHECKPOINTS else rule.pattern.name
                if name != ANY_TOOL and ("*" in name or rule.pattern.is_outside):
                    self._wide.append(rule)
                else:
                    self._by_tool[name].append(rule)
        self._named = lru_cache(maxsize=4096)(self._look_up)
        self._bounds: dict[tuple[str, ...], Bounds] = {}

    def rules_for(self, tool: str, flows: Sequence[str]) -> list[Rule]:
        return [rule for rule in self._named(tool).rules if rule.flow is None or rule.flow in flows]

    def _look_up(self, tool: str) -> _Named:
        named, every = self._by_tool.get(tool.casefold(), []), self._by_tool.get(ANY_TOOL, [])
        if tool in CHECKPOINTS:
            return _Named([*named, *every], None)
        rules = [*named, *(rule for rule in self._wide if concerns(rule.pattern, tool)), *every]
        if tool in EFFECTS or any(rule.pattern.specifier for rule in rules):
            return _Named(rules, [rule.pattern.needle for rule in rules])
        return _Named(rules, None)

    def grounds(self, call: Proposal, past: Past = NO_PAST) -> list[Ground]:
        """Every rule that matches, or else the default."""
        rules, needles = self._named(call.tool)
        if needles is None:
            rules = [rule for rule in rules if rule.flow is None or rule.flow in call.flows]
            return _matching(rules, call, past) or [DEFAULTS[call.effect]]
        subject = Subject(call.tool, call.args, call.context)
        if (haystack := subject.haystack()) is not None:
            rules = [r for r, needle in zip(rules, needles, strict=True) if needle in haystack]
        rules = [rule for rule in rules if rule.flow is None or rule.flow in call.flows]
        return _by_patterns(rules, subject, call, past)

    def deciders(self, kind: Kind, flows: Sequence[str], tool: str = "") -> list[Ground]:
        """The rules that say who decides this kind of checkpoint, from the highest layer down."""
        rules = [r for r in self.rules_for(f"checkpoint({kind})", flows) if r.tool in CHECKPOINTS]
        return _matching(rules, Proposal(tool, Effect.IRREVERSIBLE, flows, {}, {}), NO_PAST)

    def judge(self, call: Proposal, past: Past = NO_PAST) -> Ruling:
        return Ruling.of(self.grounds(call, past))

    def bounds(self, flows: tuple[str, ...]) -> Bounds:
        if flows not in self._bounds:
            self._bounds[flows] = self._combine(flows)
        return self._bounds[flows]

    def _combine(self, flows: tuple[str, ...]) -> Bounds:
        higher = [layer.settings for layer in self.layers if not flow_of(layer.name)]
        lower = [layer.settings for layer in self.layers if flow_of(layer.name) in flows]

        def lowest(name: str, default: Any) -> Any:
            above, below = (
                [v for s in side if (v := getattr(s, name)) is not None] for side in (higher, lower)
            )
            return min([*(above or [default]), *below])

        lists = [each.providers for each in (*higher, *lower) if each.providers is not None]
        providers = frozenset.intersection(*lists) if lists else None
        return Bounds(
            providers,
            lowest("max_steps", DEFAULT_MAX_STEPS),
            lowest("max_spend", DEFAULT_MAX_SPEND),
        )


def _by_patterns(rules: list[Rule], subject: Subject, call: Proposal, past: Past) -> list[Ground]:
    guarding = (rule for rule in rules if rule.verdict is not Verdict.ALLOW)
    fits = {r.id: subject.fit(r.pattern, r.verdict is Verdict.DENY) for r in guarding}
    found = _matching([rule for rule in rules if fits.get(rule.id) is not Fit.NO], call, past)
    grounds = [g for g in found if fits.get(g.rule) is Fit.YES]
    grounds += [
        g._replace(verdict=Verdict.ASK, finding=g.finding or _UNSURE)
        for g in found
        if fits.get(g.rule) is Fit.MAYBE
    ]
    script = subject.script
    if script and script.unread is not None and (fits or call.tool in SHELLS):
        return [*grounds, _UNREAD._replace(finding=script.unread.strip()[:200])]
    allowing = [(g, g.source.pattern) for g in found if g.source and g.rule not in fits]
    covering = subject.covering([pattern for _, pattern in allowing])
    grounds += [ground for ground, pattern in allowing if pattern in covering]
    outside = call.tool in EDITORS and subject.leaves_project
    return grounds or [_LEAVES_PROJECT if outside else DEFAULTS[call.effect]]


def _matching(rules: list[Rule], call: Proposal, past: Past) -> list[Ground]:
    if not rules:
        return []
    context: dict[str, Json] = {"args": call.args, "facts": call.facts, "tool": call.tool}
    context["origins"], context["effect"] = call.origins or {}, str(call.effect)
    context["flow"], context["root"] = call.flows[-1], call.flows[0]
    answers = conditions.evaluate_all(tuple(map(_when, rules)), context)
    return [
        ground
        for rule, holds in zip(rules, answers, strict=True)
        if holds is not False and (ground := _match(rule, call, holds, past))
    ]


def _match(rule: Rule, call: Proposal, holds: bool | None, past: Past) -> Ground | None:
    if holds is None and rule.verdict is Verdict.ALLOW:
        return None
    try:
        finding = _finding(rule, call, past)
    except (KeyError, TypeError):
        finding, holds = "", None
    if finding is None:
        return None
    asked = (rule.reviewers, rule.quorum, rule.expires or DEFAULT_EXPIRY)
    mark = f"{rule.sum}/{rule.per}/{rule.over}/{rule.unless_after}" if finding else ""
    said = (rule.verdict, rule.id, rule.reason, rule.when, holds is None)
    return Ground(*said, *asked, finding, mark, source=rule)


def _finding(rule: Rule, call: Proposal, past: Past) -> str | None:
    """None if the past keeps the rule from matching. Raises if a value that it names is unfit."""
    if rule.unless_after:
        same = {rule.same.removeprefix("args."): call.value(rule.same)} if rule.same else {}
        if past.has_returned(rule.unless_after, same):
            return None
        alike = f" with the same {min(same)}" if same else ""
        return f"{rule.unless_after} has not run before{alike}."
    if rule.over is None:
        return ""
    total = past.total(rule, call, _share(call.value(rule.sum)) if rule.sum else Decimal(1))
    if total <= rule.over:
        return None
    what = f"a total {rule.sum.partition('.')[2]} of {total:,f}" if rule.sum else f"{total:,} calls"
    return f"This would make {what}, over the limit of {rule.over:,f}."


def _share(value: Json) -> Decimal:
    if type(value) not in (int, float):
        raise TypeError("Only numbers add up.")
    # By size: a negative amount must not make room for more.
    return abs(Decimal(repr(value).removesuffix(".0")))
