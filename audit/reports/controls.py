"""The controls in force at the end of a period, folded from the events that set them."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from functools import cached_property
from typing import NamedTuple

from django.conf import settings
from django.urls import reverse
from django.utils.module_loading import import_string
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop, ngettext

from audit import language
from audit.events import Event
from audit.incidents.standing import STANDING_TYPES, Standing
from audit.reports import teams
from audit.reports.scope import Scope
from audit.values import Json

DIALS = {
    "plan_only": gettext_noop("Dial: %(flow)s may plan, and may not write, since %(day)s."),
    "ask_every_write": gettext_noop("Dial: %(flow)s asks before every write, since %(day)s."),
    "plan_first": gettext_noop(
        "Dial: %(flow)s needs an approved plan before it writes, since %(day)s."
    ),
    "policy": gettext_noop("Dial: %(flow)s follows the policy, since %(day)s."),
}


class Said(NamedTuple):
    text: str
    source: Event | None = None

    def plain(self) -> dict[str, str]:
        return {"text": self.text, "link": link_to(self.source)}


def link_to(source: Event | None) -> str:
    return reverse("event", args=[source.entry["stream"], source.entry["seq"]]) if source else ""


def day(when: date) -> str:
    """The report counts in UTC days, whatever its reader's zone."""
    return language.written(when.date() if isinstance(when, datetime) else when)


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
                "title": _layer_title(layer),
                "published": Said(_published(source), source).plain(),
                "rules": in_words(source.body["text"], layer) or [_("No rules.")],
            }
            for layer, source in self.layers.items()
        ]


def _layer_title(layer: str) -> str:
    kind, _colon, flow = layer.partition(":")
    if flow:
        return _("Flow %(flow)s layer") % {"flow": flow}
    return _("Managed layer") if kind == "managed" else _("Organisation layer")


def _published(source: Event) -> str:
    return _("Version %(version)s, published on %(day)s.") % {
        "version": source.entry["versions"]["policy"],
        "day": day(source.time),
    }


def _policy(state: InForce) -> Iterator[Said]:
    if latest := state.latest("policy.published"):
        earlier = latest.time < state.scope.start
        span = (
            _("It held for the whole period.") if earlier else _("It held for part of the period.")
        )
        yield Said(
            _("Policy: %(published)s %(span)s The annex lists its rules.")
            % {"published": _published(latest), "span": span},
            latest,
        )
    else:
        yield Said(_("No policy had been published, so only the defaults applied."))


def _guards(state: InForce) -> Iterator[Said]:
    latest = state.latest("deploy.recorded", "deploy.changed")
    if not latest or latest.erased:
        yield Said(_("The log holds no record of the guards and tools in use."))
        return
    guards, tools = (latest.body["state"][kind] for kind in ("guard", "tool"))
    names = [
        _("%(name)s (rests on a model)") % {"name": name} if guard["probabilistic"] else name
        for name, guard in sorted(guards.items())
    ]
    final = sorted(name for name, tool in tools.items() if tool["effect"] == "irreversible")
    text = _("Guards: %(guards)s. Irreversible tools: %(tools)s.") % {
        "guards": ", ".join(names) or _("none"),
        "tools": ", ".join(final) or _("none"),
    }
    yield Said(text, latest)


def _free_choices(state: InForce) -> Iterator[Said]:
    latest = state.latest("deploy.recorded", "deploy.changed")
    words = _(
        "In the flow %(flow)s, an agent may choose the irreversible tool %(tool)s. "
        "The author's reason: %(reason)s"
    )
    tools = latest.body["state"]["tool"] if latest and not latest.erased else {}
    for name, tool in sorted(tools.items()):
        reasons = tool.get("free_choice", {}) if tool["effect"] == "irreversible" else {}
        for flow, reason in sorted(reasons.items()):
            yield Said(words % {"flow": flow, "tool": name, "reason": reason}, latest)


def _dials(state: InForce) -> Iterator[Said]:
    for flow, source in state.latest_by("scope", "dial.set").items():
        yield Said(_(DIALS[source.body["after"]]) % {"flow": flow, "day": day(source.time)}, source)


def _halts(state: InForce) -> Iterator[Said]:
    def told(source: Event, of_all: str, of_one: str) -> Said:
        flow = source.body["scope"]
        return Said(
            (of_all if flow == "*" else of_one) % {"flow": flow, "day": day(source.time)}, source
        )

    def frozen(source: Event) -> bool:
        start, end = (source.body.get(name) for name in ("start", "end"))
        begun = bool(start) and datetime.fromisoformat(str(start)) <= state.end
        return begun and (not end or state.end < datetime.fromisoformat(end))

    halts = state.latest_by("scope", "halt.set", "halt.lifted").values()
    freezes = state.latest_by("id", "freeze.set", "freeze.lifted").values()
    said = [
        told(
            each,
            _("Every flow was halted, since %(day)s."),
            _("The flow %(flow)s was halted, since %(day)s."),
        )
        for each in halts
        if each.type == "halt.set"
    ]
    said += [
        told(each, _("Every flow was frozen."), _("The flow %(flow)s was frozen."))
        for each in freezes
        if frozen(each)
    ]
    yield from said or [Said(_("Nothing was halted or frozen at the end of the period."))]


def _retention(state: InForce) -> Iterator[Said]:
    if source := state.period_set:
        yield Said(
            _("A run's content is kept for %(months)s months.")
            % {"months": source.entry["months"]},
            source,
        )
    else:
        yield Said(_("No retention period was set, so nothing expired."))
    minimums = {each.entry["flow"]: each for each in state.events("retention.minimum_set")}
    for flow, source in minimums.items():
        if months := source.entry.get("months"):
            kept = ngettext(
                "Runs of %(flow)s are kept for at least %(count)s month. Legal basis: %(basis)s",
                "Runs of %(flow)s are kept for at least %(count)s months. Legal basis: %(basis)s",
                months,
            )
            basis = source.body.get("basis", _("erased"))
            yield Said(kept % {"flow": flow, "basis": basis, **language.count(months)}, source)


def _sealing(state: InForce) -> Iterator[Said]:
    if sent := state.latest("seal.delivered"):
        yield Said(
            _("A seal last left this installation on %(day)s.") % {"day": day(sent.time)}, sent
        )
    if stamped := state.latest("seal.timestamped"):
        yield Said(
            _("A seal was last timestamped on %(day)s.") % {"day": day(stamped.time)}, stamped
        )


def _reviewers(state: InForce) -> Iterator[Said]:
    yield Said(
        ngettext(
            "Only reviewers decide. The role was held by %(count)s user.",
            "Only reviewers decide. The role was held by %(count)s users.",
            state.reviewers,
        )
        % language.count(state.reviewers)
    )


CONTROLS: dict[str, Callable[[InForce], Iterator[Said]]] = {
    "policy": _policy,
    "guards": _guards,
    "free_choices": _free_choices,
    "dials": _dials,
    "halts": _halts,
    "retention": _retention,
    "sealing": _sealing,
    "reviewers": _reviewers,
}
