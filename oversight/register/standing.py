"""Checks requirements against the live configuration, or against a draft of the policy."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from django.utils.translation import gettext as _

from approvals import catalog, control
from approvals.attention.rules import key_of, rules_at
from approvals.policy.losses import Loss
from approvals.policy.rules import Rule
from approvals.policy.sentences import sentence
from oversight.register import controls, records
from oversight.register.controls import Control
from oversight.register.records import Link, Requirement
from oversight.register.words import Need


class Status(StrEnum):
    """From the weakest."""

    WISH = "wish"
    UNFIT = "unfit"
    CHANGED = "changed"
    ENFORCED = "enforced"


class Checked(NamedTuple):
    link: Link
    now: Control | None  # What has become of it. None: it is gone.
    was: Rule | None = None  # Of a rule that is no longer there as it was linked.

    @property
    def stands(self) -> bool:
        return self.now is not None and self.now.token == self.link.token

    @property
    def title(self) -> str:
        """As it was linked."""
        if self.now and self.stands:
            return self.now.title
        return sentence(self.was) if self.was else controls.title(self.link.key) or self.link.key


class Standing(NamedTuple):
    requirement: Requirement
    links: list[Checked]

    @property
    def status(self) -> Status:
        need = self.requirement.need
        firm = [(each.now.fits, each.stands) for each in self.links if each.now and each.now.fits]
        fitting = [stands for fits, stands in firm if need is Need.GUIDANCE or need in fits]
        if not fitting:
            return Status.UNFIT if firm else Status.WISH
        return Status.ENFORCED if any(fitting) else Status.CHANGED


def check(requirement: Requirement, offered: Mapping[str, Control]) -> Standing:
    return Standing(requirement, [_check(link, offered) for link in requirement.links])


def check_all(requirements: Iterable[Requirement]) -> list[Standing]:
    state = control.current()
    offered = cache(lambda flow: controls.offered(flow, state))
    return [check(each, offered(each.flow)) for each in requirements]


def _check(link: Link, offered: Mapping[str, Control]) -> Checked:
    kind, _colon, name = link.key.partition(":")
    if link.key in offered or kind != "rule":
        return Checked(link, offered.get(link.key))
    layer = {key_of(rule): rule for rule in rules_at(name.partition("#")[0], link.policy)}
    was = layer.get(name)
    return Checked(link, _successor(was, layer, offered.values()) if was else None, was)


def _successor(
    was: Rule, earlier: Mapping[str, Rule], offered: Iterable[Control]
) -> Control | None:
    """The most alike of the layer's new rules on that tool, or the same rule in another layer."""
    layer, _mark, said = key_of(was).partition("#")
    found = []
    for each in offered:
        if each.rule and each.rule.tool == was.tool and (key := key_of(each.rule)) not in earlier:
            if key.endswith(said):
                return each
            if key.startswith(f"{layer}#"):
                differences = sum(mine != old for mine, old in zip(each.rule, was, strict=True))
                found.append((differences, each))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def losses(text: str, layer: str) -> Iterator[Loss]:
    """The requirements that would lose their last control if this text were published."""
    now = control.current()
    then = now.with_layer(layer, text)

    @cache
    def offered(flow: str, state: control.Control) -> dict[str, Control]:
        # A command may run without the flows, and must still warn.
        return controls.offered(flow, state) if flow in catalog.flows else controls.of_policy(state)

    messages = {
        Status.WISH: _(
            "This removes the last control of requirement %(number)s on %(flow)s, which becomes a "
            "wish: %(text)s"
        ),
        Status.UNFIT: _(
            "This removes the last control that fits requirement %(number)s on %(flow)s: %(text)s"
        ),
        Status.CHANGED: _(
            "This changes the last control of requirement %(number)s on %(flow)s, so someone must "
            "check it again: %(text)s"
        ),
    }
    for each in records.read().requirements.values():
        before, after = (check(each, offered(each.flow, state)).status for state in (now, then))
        if [*Status].index(after) < [*Status].index(before):
            yield Loss(each.number, messages[after] % each._asdict())
