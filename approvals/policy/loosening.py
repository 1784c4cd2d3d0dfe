"""Whether a change to one layer may let more through. What it cannot prove harmless, it reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice

from approvals.policy import clauses
from approvals.policy.clauses import Clause
from approvals.policy.difference import rule_changes
from approvals.policy.rules import ANY_TOOL, DEFAULT_EXPIRY, Layer, Rule, flow_of
from approvals.policy.sentences import sentence, span
from approvals.policy.verdicts import DEFAULT_MAX_SPEND, DEFAULT_MAX_STEPS
from approvals.words import Verdict

MAX_CANDIDATES = 100  # Rules tried as a stand-in for one that changed, to keep the work linear.
_EXACT_BELOW = 2**53
_WIDER_WHEN_LOWER = {(">", ">"), (">=", ">"), (">=", ">=")}
_WIDER_WHEN_HIGHER = {("<", "<"), ("<=", "<"), ("<=", "<=")}


def may_loosen(old: Layer, new: Layer) -> list[str]:
    """The reasons. If there are none, then whatever the other layers say, no call gets a looser
    verdict, fewer approvers or a later expiry, and no run a higher ceiling or another provider.
    """
    earlier, later = _Index(old), _Index(new)
    reasons = []
    for before, after in rule_changes(old, new):
        causes: list[str] = []
        guarded = before and before.verdict is not Verdict.ALLOW
        if before and guarded and not any(_keeps(r, before) for r in later.near(before, after)):
            causes += _weakenings(before, after)
        if after and not causes:
            causes += _openings(after, earlier.near(after, before))
        if causes and (rule := before or after):
            reasons.append(f"“{sentence(rule).removesuffix('.')}”: {'; '.join(causes)}.")
    return reasons + list(_looser_settings(old, new))


class _Index:
    def __init__(self, layer: Layer) -> None:
        self._by_tool: dict[str, list[Rule]] = defaultdict(list)
        for rule in layer.rules:
            self._by_tool[rule.tool.casefold()].append(rule)

    def near(self, rule: Rule, likeliest: Rule | None) -> Iterator[Rule]:
        named = (self._by_tool[rule.tool.casefold()], self._by_tool[ANY_TOOL])
        return islice(chain(filter(None, [likeliest]), *named), MAX_CANDIDATES)


def _keeps(new: Rule, old: Rule) -> bool:
    return not any(_weakenings(old, new))


def _weakenings(old: Rule, new: Rule | None) -> Iterator[str]:
    """The ways in which `new` does less than the deny or ask rule `old`."""
    if new is None:
        yield f"this {old.verdict} rule is removed"
        return
    if new.verdict not in (old.verdict, Verdict.DENY):
        yield f"{old.verdict} becomes {new.verdict}"
    yield from _narrowings(old, new)
    if old.verdict is new.verdict is Verdict.ASK:
        if new.quorum < old.quorum:
            yield f"the quorum falls from {old.quorum} to {new.quorum}"
        if old.reviewers not in (None, new.reviewers):
            yield f"{new.reviewers or 'any reviewer'} approves in place of {old.reviewers}"
        if _expiry(new) > _expiry(old):
            yield f"the expiry grows from {span(_expiry(old))} to {span(_expiry(new))}"


def _openings(new: Rule, earlier: Iterable[Rule]) -> Iterator[str]:
    """The ways in which a rule lifts what holds when no rule matches."""
    covering = (old for old in earlier if not any(_narrowings(new, old)))
    if new.verdict is Verdict.ALLOW:
        if not new.flow and not any(old.verdict is Verdict.ALLOW for old in covering):
            yield "calls that were not allowed before may now run without a person"
    elif _expiry(new) > DEFAULT_EXPIRY and all(old.verdict is Verdict.ALLOW for old in covering):
        yield f"an expiry of {span(_expiry(new))} is beyond the default of {span(DEFAULT_EXPIRY)}"


def _narrowings(old: Rule, new: Rule) -> Iterator[str]:
    """The ways in which `new` may miss a call that `old` matches."""
    if new.tool.casefold() not in (old.tool.casefold(), ANY_TOOL):
        yield "it covers another tool"
    if new.over is not None:
        yield from _looser_limit(old, new, new.over)
    elif not _implies(old.when, new.when):
        yield "its condition may match fewer calls"
    if new.unless_after and not (
        new.unless_after.casefold() == (old.unless_after or "").casefold()
        and old.same in (None, new.same)
    ):
        yield "an earlier step may now lift it"


def _looser_limit(old: Rule, new: Rule, over: Decimal) -> Iterator[str]:
    if old.over is None:
        yield "it now applies only above a limit"
        return
    if over > old.over:
        yield f"the limit rises from {old.over:,f} to {over:,f}"
    if _counted(old) != _counted(new):
        yield "the limit's count starts again from zero"
    before, after = old.within, new.within
    if isinstance(before, timedelta) and isinstance(after, timedelta) and after < before:
        yield f"the limit's window shrinks from {span(before)} to {span(after)}"


def _counted(rule: Rule) -> tuple[object, ...]:
    """What `approvals.gate.tallies` keys a count by."""
    return (rule.tool.casefold(), rule.when, rule.sum, rule.per, type(rule.within))


def _expiry(rule: Rule) -> timedelta:
    return rule.expires or DEFAULT_EXPIRY


def _implies(narrow: str | None, wide: str | None) -> bool:
    """Whether `wide` is true wherever `narrow` is, and false only where `narrow` is false too."""
    if wide in (None, narrow):
        return True
    given, needed = clauses.read(narrow or ""), clauses.read(wide or "")
    if not given or not needed:
        return False
    return all(any(_covers(clause, each) for each in given) for clause in needed)


def _covers(wide: Clause, narrow: Clause) -> bool:
    low, high = wide.value, narrow.value
    if wide.subject != narrow.subject or type(low) is not type(high):
        return False
    if not (isinstance(low, Decimal) and isinstance(high, Decimal)):
        return wide == narrow
    if max(abs(low), abs(high)) >= _EXACT_BELOW:
        return wide.cel == narrow.cel
    signs = (wide.comparison, narrow.comparison)
    return (
        wide == narrow
        or (signs in _WIDER_WHEN_LOWER and low <= high)
        or (signs in _WIDER_WHEN_HIGHER and low >= high)
    )


def _looser_settings(old: Layer, new: Layer) -> Iterator[str]:
    listed, lists = old.settings.providers, new.settings.providers
    if listed is not None and (lists is None or lists - listed):
        added = "any provider" if lists is None else " and ".join(sorted(lists - listed))
        yield f"Data may now go to {added}."
    for name, words, default in (
        ("max_steps", "steps", DEFAULT_MAX_STEPS),
        ("max_spend", "model spend", DEFAULT_MAX_SPEND),
    ):
        before, after = getattr(old.settings, name), getattr(new.settings, name)
        # Only a flow's layer cannot raise a ceiling above its default.
        bound = default if before is None and not flow_of(old.name) else before
        if before is not None and after is None:
            yield f"The ceiling of {before:,} on {words} is removed."
        elif None not in (bound, after) and after > bound:
            yield f"The ceiling on {words} rises from {bound:,} to {after:,}."
