"""Whether a change to one layer may let more through. What it cannot prove harmless, it reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice

from django.contrib.humanize.templatetags.humanize import intcomma
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.policy import clauses
from approvals.policy.clauses import Clause
from approvals.policy.difference import rule_changes
from approvals.policy.rules import ANY_TOOL, CHECKPOINTS, DEFAULT_EXPIRY, Layer, Rule, flow_of
from approvals.policy.sentences import OF_CHECKPOINTS, all_of, gist, span
from approvals.policy.verdicts import DEFAULT_MAX_SPEND, DEFAULT_MAX_STEPS
from approvals.words import Kind, Verdict

MAX_CANDIDATES = 100  # Rules tried as a stand-in for one that changed, to keep the work linear.
_EXACT_BELOW = 2**53
_WIDER_WHEN_LOWER = {(">", ">"), (">=", ">"), (">=", ">=")}
_WIDER_WHEN_HIGHER = {("<", "<"), ("<=", "<"), ("<=", "<=")}
_BECOMES = {
    (Verdict.DENY, Verdict.ASK): gettext_lazy("deny becomes ask"),
    (Verdict.DENY, Verdict.ALLOW): gettext_lazy("deny becomes allow"),
    (Verdict.ASK, Verdict.ALLOW): gettext_lazy("ask becomes allow"),
}


def may_loosen(old: Layer, new: Layer) -> list[str]:
    """The reasons. If there are none, then whatever the other layers say, no call gets a looser
    verdict, fewer reviewers or a later expiry, nobody may stand in where a rule did not let them,
    and no run gets a higher ceiling or another provider.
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
            said = {"rule": gist(rule), "causes": "; ".join(causes)}
            reasons.append(_("“%(rule)s”: %(causes)s.") % said)
    return [*reasons, *_displacements(old, new), *_looser_settings(old, new)]


class _Index:
    def __init__(self, layer: Layer) -> None:
        self._by_tool: dict[str, list[Rule]] = defaultdict(list)
        for rule in layer.rules:
            self._by_tool[rule.key].append(rule)

    def near(self, rule: Rule, likeliest: Rule | None) -> Iterator[Rule]:
        named = (
            self._by_tool[key] for key in dict.fromkeys((rule.key, rule.pattern.name, ANY_TOOL))
        )
        return islice(chain(filter(None, [likeliest]), *named), MAX_CANDIDATES)


def _keeps(new: Rule, old: Rule) -> bool:
    return not any(_weakenings(old, new))


def _weakenings(old: Rule, new: Rule | None) -> Iterator[str]:
    """The ways in which `new` does less than the deny or ask rule `old`."""
    if new is None:
        yield (
            _("this deny rule is removed")
            if old.verdict is Verdict.DENY
            else _("this ask rule is removed")
        )
        return
    if new.verdict not in (old.verdict, Verdict.DENY):
        yield str(_BECOMES[old.verdict, new.verdict])
    yield from _narrowings(old, new)
    # Where a deny's pattern only may match, any one reviewer is asked.
    if old.verdict is Verdict.ASK and (new.verdict is Verdict.ASK or new.pattern.specifier):
        if new.quorum < old.quorum:
            yield _("the quorum falls from %(before)s to %(after)s") % {
                "before": old.quorum,
                "after": new.quorum,
            }
        if old.reviewers not in (None, new.reviewers):
            groups = {"before": old.reviewers, "after": new.reviewers or _("any reviewer")}
            yield _("%(after)s approves in place of %(before)s") % groups
        if _expiry(new) > _expiry(old):
            before, after = span(_expiry(old)), span(_expiry(new))
            yield _("the expiry grows from %(before)s to %(after)s") % {
                "before": before,
                "after": after,
            }
        yield from _shortcuts(old, new)
        yield from _weaker_proof(old, new)


def _shortcuts(old: Rule | None, new: Rule) -> Iterator[str]:
    """The ways in which `new` accepts something in place of its reviewers, and `old` does not."""
    if new.satisfied_by and not (old and old.satisfied_by):
        yield _("approving a plan may now stand for approving the call")
    if not new.escalate:
        return
    if not (old and old.escalate and old.escalate_to == new.escalate_to):
        yield _("%(group)s may now decide after an escalation") % {"group": new.escalate_to}
    elif new.escalate < old.escalate:
        times = {"before": span(old.escalate), "after": span(new.escalate)}
        yield _("it escalates after %(after)s instead of %(before)s") % times


def _weaker_proof(old: Rule, new: Rule) -> Iterator[str]:
    if new.deputies and not old.deputies:
        yield _("a deputy may now decide")
    before, after = old.authenticated_within, new.authenticated_within
    if before and not after:
        yield _("approving no longer needs fresh authentication")
    elif before and after and after > before:
        times = {"before": span(before), "after": span(after)}
        yield _("authentication counts as fresh for %(after)s instead of %(before)s") % times


def _openings(new: Rule, earlier: Iterable[Rule]) -> Iterator[str]:
    """The ways in which a rule lifts what holds when no rule matches."""
    covering = (old for old in earlier if not any(_narrowings(new, old)))
    if new.verdict is Verdict.ALLOW:
        if not new.flow and not any(old.verdict is Verdict.ALLOW for old in covering):
            yield _("calls that were not allowed before may now run without a person")
        return
    if _expiry(new) <= DEFAULT_EXPIRY and not any(_shortcuts(None, new)):
        return
    guarding = [old for old in covering if old.verdict is not Verdict.ALLOW]
    if _expiry(new) > DEFAULT_EXPIRY and not guarding:
        times = {"expiry": span(_expiry(new)), "default": span(DEFAULT_EXPIRY)}
        yield _("an expiry of %(expiry)s is beyond the default of %(default)s") % times
    # A call that was denied has no looser way through unless that deny is reported as weakened.
    if not any(old.verdict is Verdict.DENY or not any(_shortcuts(old, new)) for old in guarding):
        yield from _shortcuts(None, new)


def _displacements(old: Layer, new: Layer) -> Iterator[str]:
    """Where only the first rule that matches counts, adding or moving one can set another aside."""
    for tool, kind in CHECKPOINTS.items():
        if kind in (Kind.QUESTION, Kind.IN_DOUBT):
            before, after = ([r for r in each.rules if r.tool == tool] for each in (old, new))
            if after and not _in_step(before, after):
                yield _(
                    "%(kind)s may now go to other people, "
                    "because only the first rule that matches counts."
                ) % {"kind": OF_CHECKPOINTS[kind]}
    before, after = ([r for r in each.rules if r.escalate_to] for each in (old, new))
    if after and len({rule.escalate_to for rule in before}) > 1 and not _in_step(before, after):
        yield _("An escalation may now go to another group, because the first rule names it.")


def _in_step(before: list[Rule], after: list[Rule]) -> bool:
    """Whether each place in the order has a rule for the same calls, and with the same groups."""

    def place(rule: Rule) -> tuple[object, ...]:
        return (rule.key, rule.when, rule.reviewers)

    return [*map(place, before)] == [*map(place, after)] and all(map(_keeps, after, before))


def _narrowings(old: Rule, new: Rule) -> Iterator[str]:
    """The ways in which `new` may miss a call that `old` matches."""
    covers_all = new.tool == ANY_TOOL and old.tool not in CHECKPOINTS
    if new.key != old.key and not covers_all:
        same = new.pattern.name == old.pattern.name and old.tool not in CHECKPOINTS
        if not same:
            yield _("it covers another tool")
        # A rule on a path also meets commands and edits that the bare tool does not.
        elif new.pattern.specifier or old.pattern.path:
            yield _("its pattern may match fewer calls")
    if new.over is not None:
        yield from _looser_limit(old, new, new.over)
    elif not _implies(old.when, new.when):
        yield _("its condition may match fewer calls")
    if new.unless_after and not (
        new.unless_after.casefold() == (old.unless_after or "").casefold()
        and old.same in (None, new.same)
    ):
        yield _("an earlier step may now lift it")


def _looser_limit(old: Rule, new: Rule, over: Decimal) -> Iterator[str]:
    if old.over is None:
        yield _("it now applies only above a limit")
        return
    if over > old.over:
        yield _("the limit rises from %(before)s to %(after)s") % {
            "before": intcomma(old.over),
            "after": intcomma(over),
        }
    if _counted(old) != _counted(new):
        yield _("the limit's count starts again from zero")
    before, after = old.within, new.within
    if isinstance(before, timedelta) and isinstance(after, timedelta) and after < before:
        yield _("the limit's window shrinks from %(before)s to %(after)s") % {
            "before": span(before),
            "after": span(after),
        }


def _counted(rule: Rule) -> tuple[object, ...]:
    """What `approvals.gate.tallies` keys a count by."""
    return (rule.key, rule.when, rule.sum, rule.per, type(rule.within))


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
        added = _("any provider") if lists is None else all_of(sorted(lists - listed))
        yield _("Data may now go to %(added)s.") % {"added": added}
    for name, what, default in (
        ("max_steps", _("steps"), DEFAULT_MAX_STEPS),
        ("max_spend", _("model spend"), DEFAULT_MAX_SPEND),
    ):
        before, after = getattr(old.settings, name), getattr(new.settings, name)
        # Only a flow's layer cannot raise a ceiling above its default.
        bound = default if before is None and not flow_of(old.name) else before
        if before is not None and after is None:
            yield _("The ceiling of %(before)s on %(what)s is removed.") % {
                "before": intcomma(before),
                "what": what,
            }
        elif None not in (bound, after) and after > bound:
            yield _("The ceiling on %(what)s rises from %(bound)s to %(after)s.") % {
                "what": what,
                "bound": intcomma(bound),
                "after": intcomma(after),
            }
