"""The controls in force at the end of a period, folded from the events that set them."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from functools import cached_property
from typing import NamedTuple

from django.conf import settings
from django.urls import reverse
from django.utils.module_loading import import_string

from audit.events import Event
from audit.incidents.standing import STANDING_TYPES, Standing
from audit.reports import teams
from audit.reports.scope import Scope
from audit.values import Json

DIALS = {
    "plan_only": "may plan, and may not write",
    "ask_every_write": "asks before every write",
    "plan_first": "needs an approved plan before it writes",
    "policy": "follows the policy",
}


class Said(NamedTuple):
    text: str
    source: Event | None = None

    def plain(self) -> dict[str, str]:
        return {"text": self.text, "link": link_to(self.source)}


def link_to(source: Event | None) -> str:
    return reverse("event", args=[source.entry["stream"], source.entry["seq"]]) if source else ""


def day(when: date) -> str:
    return f"{when.day} {when:%B %Y}"


def several(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class InForce:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.end = min(scope.end, datetime.now(UTC))

    def events(self, *types: str) -> Iterator[Event]:
        found = self.scope.so_far().filter(type__in=types).with_bodies().order_by("stream", "seq")
        return (entry.event() for entry in found.iterator(chunk_size=50))

    def latest(self, *types: str) -> Event | None:
        found = self.scope.so_far().filter(type__in=types).with_bodies().order_by("-time").first()
        return found.event() if found else None

    def latest_by(self, field: str, *types: str) -> dict[str, Event]:
        return {each.body[field]: each for each in self.events(*types) if not each.erased}

    @cached_property
    def layers(self) -> dict[str, Event]:
        return self.latest_by("layer", "policy.published")

    @cached_property
    def reviewers(self) -> int:
        return sum(groups is not None for groups in teams.reviewers(self.scope).values())

    @cached_property
    def period_set(self) -> Event | None:
        latest = self.latest("retention.set")
        return latest if latest and latest.entry.get("months") else None

    def unacknowledged(self) -> int:
        last = self.latest("deploy.acknowledged")
        changed = self.scope.so_far().filter(type="deploy.changed")
        return changed.filter(seq__gt=last.entry["through"] if last else 0).count()

    def incidents(self) -> list[Standing]:
        latest = {each.entry["stream"]: each.entry for each in self.events(*STANDING_TYPES)}
        return [Standing.of(entry) for entry in latest.values()]

    def rules(self) -> list[dict[str, Json]]:
        """Policy belongs to an app above this one, which lends its wording through a setting."""
        in_words = import_string(settings.POLICY_IN_WORDS)
        return [
            {
                "title": f"{layer.replace(':', ' ').capitalize()} layer",
                "published": Said(_published(source), source).plain(),
                "rules": in_words(source.body["text"], layer) or ["No rules."],
            }
            for layer, source in self.layers.items()
        ]


def _published(source: Event) -> str:
    return f"Version {source.entry['versions']['policy']}, published on {day(source.time)}."


def _policy(state: InForce) -> Iterator[Said]:
    if latest := state.latest("policy.published"):
        earlier = latest.time < state.scope.start
        span = "It held for the whole period." if earlier else "It held for part of the period."
        yield Said(f"Policy: {_published(latest)} {span} The annex lists its rules.", latest)
    else:
        yield Said("No policy had been published, so only the defaults applied.")


def _guards(state: InForce) -> Iterator[Said]:
    latest = state.latest("deploy.recorded", "deploy.changed")
    if not latest or latest.erased:
        yield Said("The log holds no record of the guards and tools in use.")
        return
    guards, tools = (latest.body["state"][kind] for kind in ("guard", "tool"))
    names = [
        f"{name} (rests on a model)" if guard["probabilistic"] else name
        for name, guard in sorted(guards.items())
    ]
    final = sorted(name for name, tool in tools.items() if tool["effect"] == "irreversible")
    text = (
        f"Guards: {', '.join(names) or 'none'}. Irreversible tools: {', '.join(final) or 'none'}."
    )
    yield Said(text, latest)


def _dials(state: InForce) -> Iterator[Said]:
    for flow, source in state.latest_by("scope", "dial.set").items():
        setting = DIALS.get(source.body["after"], source.body["after"])
        yield Said(f"Dial: {flow} {setting}, since {day(source.time)}.", source)


def _halts(state: InForce) -> Iterator[Said]:
    def what(source: Event) -> str:
        return "Every flow" if source.body["scope"] == "*" else f"The flow {source.body['scope']}"

    def frozen(source: Event) -> bool:
        start, end = (source.body.get(name) for name in ("start", "end"))
        begun = bool(start) and datetime.fromisoformat(str(start)) <= state.end
        return begun and (not end or state.end < datetime.fromisoformat(end))

    halts = state.latest_by("scope", "halt.set", "halt.lifted").values()
    freezes = state.latest_by("id", "freeze.set", "freeze.lifted").values()
    said = [
        Said(f"{what(each)} was halted, since {day(each.time)}.", each)
        for each in halts
        if each.type == "halt.set"
    ]
    said += [Said(f"{what(each)} was frozen.", each) for each in freezes if frozen(each)]
    yield from said or [Said("Nothing was halted or frozen at the end of the period.")]


def _retention(state: InForce) -> Iterator[Said]:
    if source := state.period_set:
        yield Said(f"A run's content is kept for {source.entry['months']} months.", source)
    else:
        yield Said("No retention period was set, so nothing expired.")
    minimums = {each.entry["flow"]: each for each in state.events("retention.minimum_set")}
    for flow, source in minimums.items():
        if months := source.entry.get("months"):
            kept = f"Runs of {flow} are kept for at least {several(months, 'month')}."
            yield Said(f"{kept} Legal basis: {source.body.get('basis', 'erased')}", source)


def _sealing(state: InForce) -> Iterator[Said]:
    if sent := state.latest("seal.delivered"):
        yield Said(f"A seal last left this installation on {day(sent.time)}.", sent)
    if stamped := state.latest("seal.timestamped"):
        yield Said(f"A seal was last timestamped on {day(stamped.time)}.", stamped)


def _reviewers(state: InForce) -> Iterator[Said]:
    yield Said(f"Only reviewers decide. The role was held by {several(state.reviewers, 'user')}.")


CONTROLS: dict[str, Callable[[InForce], Iterator[Said]]] = {
    "policy": _policy,
    "guards": _guards,
    "dials": _dials,
    "halts": _halts,
    "retention": _retention,
    "sealing": _sealing,
    "reviewers": _reviewers,
}
