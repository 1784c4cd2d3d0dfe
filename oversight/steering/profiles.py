"""What applies to a flow: its own settings, and those of the flows that it runs inside."""

from functools import cached_property
from typing import Any, NamedTuple, cast

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import catalog
from approvals.control import EVERYTHING, Control
from approvals.policy.rules import CHECKPOINTS
from approvals.policy.sentences import any_of, sentence
from approvals.policy.verdicts import DEFAULTS, Bounds, Ground
from approvals.words import Dial, Effect, Verdict
from audit.events import Event
from audit.language import Words
from audit.models import Entry
from oversight.flows import Flow
from oversight.guards import DECIDE, Guard
from oversight.steering.measures import Measure, measures


class Setting(NamedTuple):
    dial: Dial
    label: Words
    in_sentence: Words
    consequence: Words


SETTINGS = {
    setting.dial: setting
    for setting in (
        Setting(
            Dial.PLAN_ONLY,
            gettext_lazy("Plan only"),
            gettext_lazy("plan only"),
            gettext_lazy(
                "Nothing is written. Runs can read, ask a model and propose a plan, and every "
                "write is denied."
            ),
        ),
        Setting(
            Dial.ASK_EVERY_WRITE,
            gettext_lazy("Ask before every write"),
            gettext_lazy("ask before every write"),
            gettext_lazy(
                "A person approves each write, even one that policy allows or that can be undone."
            ),
        ),
        Setting(
            Dial.PLAN_FIRST,
            gettext_lazy("Plan first"),
            gettext_lazy("plan first"),
            gettext_lazy(
                "Writes are denied until a person has approved the run's plan. Then policy decides."
            ),
        ),
        Setting(
            Dial.POLICY,
            gettext_lazy("By policy alone"),
            gettext_lazy("by policy alone"),
            gettext_lazy(
                "The rules decide. Where none matches, only an irreversible write asks a person."
            ),
        ),
    )
}


class ShownRule(NamedTuple):
    verdict: Verdict
    sentence: str
    layer: str
    inside: str | None  # It holds only while the flow runs inside this one.


class ShownTool(NamedTuple):
    name: str
    effect: Effect
    undo: str | None
    once: tuple[str, ...]
    idempotent: bool
    preview: bool
    rules: list[ShownRule]
    free_choice: str  # Why an agent may choose it, if it is irreversible.

    @property
    def default(self) -> Ground:
        return DEFAULTS[self.effect]


class ShownGuard(NamedTuple):
    name: str
    point: str
    watched: str
    inside: str  # Unless empty, it watches only while the flow runs inside one of these.
    probabilistic: bool


class Profile:
    """Hands out plain values only, because a template would call a flow, tool or guard."""

    def __init__(self, name: str, state: Control) -> None:
        self.name, self.state = name, state
        self._flow = cast(Flow[..., Any], catalog.flows[name])
        self.entry, self.plan_first = self._flow.entry, self._flow.plan_first

    @property
    def nested(self) -> list["Profile"]:
        return [Profile(flow.name, self.state) for flow in self._flow.flows]

    @property
    def reach(self) -> list[str]:
        return sorted(tool.name for tool in self._flow.routes())

    @cached_property
    def callers(self) -> list[str]:
        flows = cast(dict[str, Flow[..., Any]], catalog.flows)
        return [name for name, flow in flows.items() if self._flow in flow.flows]

    @cached_property
    def ancestors(self) -> list["Profile"]:
        found = {name: Profile(name, self.state) for name in self.callers}
        waiting = list(found.values())
        while waiting:
            for name in waiting.pop().callers:
                if name not in found:
                    found[name] = Profile(name, self.state)
                    waiting.append(found[name])
        return list(found.values())

    @property
    def scopes(self) -> list[str]:
        return [*(ancestor.name for ancestor in self.ancestors), self.name]

    @property
    def summary(self) -> str:
        """The first paragraph of its docstring."""
        return (self._flow.function.__doc__ or "").strip().partition("\n\n")[0]

    @property
    def setting(self) -> Setting:
        """The dial, raised to what the code demands."""
        dial = self.state.dials.get(self.name, Dial.POLICY)
        return SETTINGS[Dial.PLAN_FIRST if dial is Dial.POLICY and self.plan_first else dial]

    @property
    def inherited(self) -> list["Profile"]:
        return [each for each in self.ancestors if each.setting.dial is not Dial.POLICY]

    @property
    def measures(self) -> list[Measure]:
        scopes = {EVERYTHING, *self.scopes}
        return [each for each in measures(self.state) if each.scope in scopes]

    @cached_property
    def last_set(self) -> Event | None:
        # Not by the column `flow`, whose index would lead through every step of the flow's runs.
        settings = Entry.objects.filter(type="dial.set", line__contains=f'"flow":"{self.name}"')
        last = self.name in self.state.dials and settings.with_bodies().order_by("-time").first()
        return last.event() if last else None

    @property
    def tools(self) -> list[ShownTool]:
        return [
            ShownTool(
                tool.name,
                tool.effect,
                tool.undo.name if tool.undo else None,
                tool.once,
                tool.repeatable,
                tool.preview is not None,
                self._rules(tool.name),
                self._flow.free_choice.get(tool.name, ""),
            )
            for tool in self._flow.tools
        ]

    @property
    def deciders(self) -> list[ShownRule]:
        return [rule for checkpoint in CHECKPOINTS for rule in self._rules(checkpoint)]

    def _rules(self, tool: str) -> list[ShownRule]:
        rules = self.state.policy.rules_for(tool, self.scopes)
        if tool in CHECKPOINTS:
            rules = [rule for rule in rules if rule.tool == tool]
        return [
            ShownRule(
                rule.verdict,
                sentence(rule),
                rule.id.rpartition(":")[0],
                None if rule.flow == self.name else rule.flow,
            )
            for rule in sorted(rules, key=lambda rule: list(Verdict).index(rule.verdict))
        ]

    @property
    def guards(self) -> list[ShownGuard]:
        calls, scopes = [*(tool.name for tool in self._flow.tools), DECIDE], self.scopes
        found = []
        for guard in cast(dict[str, Guard], catalog.guards).values():
            names = [self.name] if guard.point == "before_finish" else calls
            if watched := [name for name in names if guard.watches(guard.point, name, scopes)]:
                inside = [] if self.name in guard.flows else sorted(guard.flows & {*scopes})
                calls_in_words = ", ".join(
                    _("each decision point") if name == DECIDE else name for name in watched
                )
                found.append(
                    ShownGuard(
                        guard.name, guard.point, calls_in_words, any_of(inside), guard.probabilistic
                    )
                )
        return found

    @property
    def bounds(self) -> dict[str | None, Bounds]:
        """Its own under None, and those inside each ancestor that narrows them."""
        own = self.state.policy.bounds((self.name,))
        inside = {a.name: self.state.policy.bounds((a.name, self.name)) for a in self.ancestors}
        return {None: own, **{name: each for name, each in inside.items() if each != own}}


class AgentProfile(Profile):
    """An outside agent, whose code Oversight does not know."""

    outside = True
    nested: list[Profile] = []
    callers: list[str] = []
    reach: list[str] = []
    tools: list[ShownTool] = []

    def __init__(self, name: str, state: Control) -> None:
        self.name, self.state, self.entry, self.plan_first = name, state, True, False

    @property
    def summary(self) -> str:
        return _("An outside agent, which asks the gate before each call.")

    @property
    def guards(self) -> list[ShownGuard]:
        return [
            ShownGuard(guard.name, guard.point, ", ".join(watched), "", guard.probabilistic)
            for guard in cast(dict[str, Guard], catalog.guards).values()
            if (watched := self._watched_by(guard))
        ]

    def _watched_by(self, guard: Guard) -> list[str]:
        finishing = guard.point == "before_finish"
        names = {self.name} if finishing else guard.targets - {DECIDE, *catalog.tools}
        return sorted(name for name in names if guard.watches(guard.point, name, self.scopes))
