"""An approved plan, and how much of it a run has used. Derived from the run's events alone."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, TypedDict

from approvals.catalog import Arguments
from approvals.gate.bounds import Plan, PlanStep, beyond, exact_step, fits
from approvals.words import Effect
from audit.events import Event
from audit.values import Json


class Departure(TypedDict):
    """A write outside the plan, as a change to it that a person can approve."""

    cause: Literal["tool", "bounds", "count", "order"]
    step: PlanStep
    nearest: int | None  # The plan's step that it most resembles,
    beyond: list[str]  # the arguments that this step does not cover,
    replaces: bool  # and whether approving gives this step up in exchange.


class Refusal(NamedTuple):
    verdict: str
    reason: str


@dataclass
class Clause:
    """One step of the plan, with the run's steps that drew on it."""

    step: PlanStep
    deadline: datetime
    added: bool = False  # Approved as a departure, so it stands outside the order.
    replaced: bool = False
    used: set[str] = field(default_factory=set)
    done: bool = False
    rejections: list[tuple[dict[str, Json], str]] = field(default_factory=list)

    @property
    def open(self) -> bool:
        return not self.replaced and len(self.used) < self.step["times"]

    @property
    def passed(self) -> bool:
        """A step that failed or was denied still holds back the ones after it."""
        skippable = self.added or self.replaced or self.step["effect"] == Effect.READ
        return self.done or bool(self.rejections) or skippable

    def rejected(self, arguments: Arguments) -> str | None:
        reasons = (
            why for seen, why in self.rejections if not self.open or seen == arguments.stored
        )
        return next(reasons, None)


class Contract:
    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.clauses: list[Clause] = []
        self._refused: list[tuple[PlanStep, Refusal]] = []
        self._drawn_on: dict[str, Clause] = {}

    def amended(self) -> Plan:
        assert self.plan
        return {**self.plan, "steps": [clause.step for clause in self.clauses]}

    def close_plan(self, opened: Event, closing: Event) -> None:
        plan, departure = opened.body["plan"], opened.body.get("departure")
        deadline = datetime.fromisoformat(opened.body["deadline"])
        steps = [departure["step"]] if departure else plan["steps"]
        if closing.verdict != "approve":
            refusal = Refusal(closing.verdict or "", closing.body["reason"])
            self._refused += [(step, refusal) for step in steps]
        elif departure:
            if departure["replaces"]:
                self.clauses[departure["nearest"]].replaced = True
            self.clauses.append(Clause(steps[0], deadline, added=True))
        else:
            self.plan, self.clauses = plan, [Clause(step, deadline) for step in steps]
            self._refused, self._drawn_on = [], {}

    def draw(self, key: str, place: int) -> Clause:
        self._drawn_on[key] = clause = self.clauses[place]
        clause.used.add(key)
        return clause

    def finish(self, key: str) -> None:
        if key in self._drawn_on:
            self._drawn_on[key].done = True

    def place(
        self, key: str, tool: str, effect: Effect, arguments: Arguments
    ) -> int | Departure | Refusal | None:
        """The plan's step that covers a write, or why none does. None if no plan is approved."""
        for step, refusal in self._refused:
            if fits(step, tool, arguments.values):
                return refusal
        if self.plan is None:
            return None
        fitting = [n for n, c in enumerate(self.clauses) if fits(c.step, tool, arguments.values)]
        # A retry keeps its place, and a departure's own step goes before a wider one.
        for n in sorted(
            fitting, key=lambda n: (key not in self.clauses[n].used, not self.clauses[n].added)
        ):
            clause = self.clauses[n]
            free = clause.open and clause.rejected(arguments) is None and self._in_turn(n)
            if free or key in clause.used:
                return n
        for n in fitting:
            if (reason := self.clauses[n].rejected(arguments)) is not None:
                return Refusal("reject", reason)
        return self._departure(exact_step(tool, effect, arguments), arguments, fitting)

    def _in_turn(self, place: int) -> bool:
        if self.clauses[place].added or not (self.plan and self.plan["ordered"]):
            return True
        overtaken = any(later.used and not later.added for later in self.clauses[place + 1 :])
        return not overtaken and all(earlier.passed for earlier in self.clauses[:place])

    def _departure(self, step: PlanStep, arguments: Arguments, fitting: list[int]) -> Departure:
        alike = [n for n, clause in enumerate(self.clauses) if clause.step["tool"] == step["tool"]]
        if not alike:
            return Departure(cause="tool", step=step, nearest=None, beyond=[], replaces=False)
        excess = {n: beyond(self.clauses[n].step, arguments.values) for n in alike}
        nearest = min(alike, key=lambda n: (len(excess[n]), not self.clauses[n].open))
        clause = self.clauses[nearest]
        unused = clause.open and clause.step["times"] == 1
        return Departure(
            cause="bounds" if not fitting else "order" if clause.open else "count",
            step=step,
            nearest=nearest,
            beyond=excess[nearest],
            # Among several steps for one tool, code cannot know which a changed call stands for.
            replaces=unused and (bool(fitting) or len(alike) == 1),
        )
