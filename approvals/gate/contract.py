"""An approved plan, and how much of it a run has used. Derived from the run's events alone."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, TypedDict

from approvals.catalog import Arguments
from approvals.gate.bounds import Plan, PlanStep, beyond, exact_step, fits
from approvals.words import Effect
from audit.events import Event
from audit.language import gettext_noop
from audit.values import Json

STRUCK = gettext_noop("A reviewer struck this step from the plan.")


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
    approval: tuple[Event, Event]  # The request and its decision.
    added: bool = False  # Approved as a departure, so it stands outside the order.
    replaced_by: "Clause | None" = None
    used: set[str] = field(default_factory=set)
    settled: set[str] = field(default_factory=set)  # Those that succeeded or were rejected.
    rejections: list[tuple[dict[str, Json], str]] = field(default_factory=list)

    @property
    def deadline(self) -> datetime:
        return datetime.fromisoformat(self.approval[0].body["deadline"])

    @property
    def struck(self) -> bool:
        return self.step.get("struck", False)

    @property
    def open(self) -> bool:
        return not (self.replaced_by or self.struck) and len(self.used) < self.step["times"]

    @property
    def passed(self) -> bool:
        """A call that failed or was denied still holds back the steps after it."""
        if self.replaced_by:
            return self.replaced_by.passed
        if self.struck or self.step["effect"] == Effect.READ:
            return True
        return bool(self.used) and self.used == self.settled

    @property
    def width(self) -> int:
        return sum(bound["limit"] != "exactly" for bound in self.step["arguments"].values())

    def rejected(self, arguments: Arguments) -> str | None:
        if self.struck:
            return self.approval[1].body["reason"] or STRUCK
        reasons = (
            why for seen, why in self.rejections if not self.open or seen == arguments.values
        )
        return next(reasons, None)


class Contract:
    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.prose = False  # Whether a plan in prose was approved.
        self.clauses: list[Clause] = []
        self._refused: list[tuple[PlanStep, Refusal]] = []
        self._drawn_on: dict[str, Clause] = {}
        self.asked_under: dict[str, int] = {}  # The plan's step that a call fitted before an edit.

    def amended(self) -> Plan:
        assert self.plan
        steps = [clause.step | {"replaced": bool(clause.replaced_by)} for clause in self.clauses]
        return {**self.plan, "steps": steps}

    def close_plan(self, opened: Event, closing: Event) -> None:
        if closing.body.get("again"):
            return
        plan = closing.body.get("plan") or opened.body["plan"]
        if plan.get("prose"):
            self.prose = closing.verdict == "approve"
            return
        departure, approval = opened.body.get("departure"), (opened, closing)
        steps = [departure["step"]] if departure else plan["steps"]
        if closing.verdict != "approve":
            refusal = Refusal(
                "expired" if closing.verdict == "expired" else "reject", closing.body["reason"]
            )
            self._refused += [(step, refusal) for step in steps]
        elif departure:
            self.clauses.append(Clause(steps[0], approval, added=True))
            if departure["replaces"]:
                self.clauses[departure["nearest"]].replaced_by = self.clauses[-1]
        else:
            self.plan, self.clauses = plan, [Clause(step, approval) for step in steps]
            self._refused, self._drawn_on = [], {}

    def draw(self, key: str, place: int) -> Clause:
        self._drawn_on[key] = clause = self.clauses[place]
        clause.used.add(key)
        return clause

    def finish(self, key: str) -> None:
        if key in self._drawn_on:
            self._drawn_on[key].settled.add(key)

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
        # What a reviewer struck must not run under a wider step that they kept.
        struck = (self.clauses[n].width for n in fitting if self.clauses[n].struck)
        widest = min(struck, default=len(arguments.values))

        def preference(n: int) -> tuple[bool, bool, int]:
            # A retry keeps its place. Otherwise the narrowest step, so that a wider one stays free.
            clause, ordered = self.clauses[n], bool(self.plan and self.plan["ordered"])
            return key not in clause.used, not clause.added, 0 if ordered else clause.width

        for n in sorted(fitting, key=preference):
            clause = self.clauses[n]
            free = clause.open and clause.rejected(arguments) is None and self._in_turn(n)
            if (free and clause.width <= widest) or key in clause.used:
                return n
        for n in fitting:
            if (reason := self.clauses[n].rejected(arguments)) is not None:
                return Refusal("reject", reason)
        return self._departure(key, exact_step(tool, effect, arguments), arguments, fitting)

    def struck_read(self, tool: str, arguments: Arguments) -> Refusal | None:
        """A read needs no step, but does not run if its narrowest step was struck."""
        fitting = (each for each in self.clauses if fits(each.step, tool, arguments.values))
        narrowest = min(fitting, key=lambda each: (each.width, each.struck), default=None)
        reason = narrowest.rejected(arguments) if narrowest else None
        return Refusal("reject", reason) if reason else None

    def _in_turn(self, place: int) -> bool:
        if self.clauses[place].added or not (self.plan and self.plan["ordered"]):
            return True
        overtaken = any(later.used and not later.added for later in self.clauses[place + 1 :])
        return not overtaken and all(earlier.passed for earlier in self.clauses[:place])

    def _departure(
        self, key: str, step: PlanStep, arguments: Arguments, fitting: list[int]
    ) -> Departure:
        alike = [n for n, clause in enumerate(self.clauses) if clause.step["tool"] == step["tool"]]
        if key in self.asked_under:
            alike = [self.asked_under[key]]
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
