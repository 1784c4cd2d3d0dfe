"""Runs guards, and turns what they answer into grounds for the gate."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from copy import deepcopy
from typing import Any, NamedTuple, cast

from approvals import catalog
from approvals.gate.journal import Journal
from approvals.gate.steps import Call, Guarded, Step
from approvals.policy.verdicts import Ground, Proposal, Ruling
from approvals.words import Verdict
from audit.events import Event
from audit.values import Json
from oversight.engine.codecs import Codec
from oversight.engine.frames import Frame
from oversight.engine.replay import error_text
from oversight.engine.threads import Ended, attempt
from oversight.guards import Guard, GuardAnswer, GuardedCall, Point, Returned

MAX_QUESTIONS = 10
Kinds = tuple[bool, ...]  # The values of `probabilistic` to include.
CODE, MODELS, ALL = (False,), (True,), (False, True)
_MAY = {
    "before": ("deny", "ask", "rewrite"),
    "after": ("deny", "redact"),
    "before_finish": ("deny",),
}

# In a guard's thread: the answers so far to its decision points. None if it may ask no model.
_answers: ContextVar[dict[str, Ended] | None] = ContextVar("guard_answers")


class GuardFailed(Exception):
    """A guard crashed, hung or gave no usable answer, so the run is blocked."""


class _Unanswered(BaseException):
    def __init__(self, question: str, ask: Callable[[Frame, Step], Any]) -> None:
        self.question, self.ask = question, ask


def inside_guard() -> bool:
    return _answers.get(False) is not False


def answer_in_guard(question: str, ask: Callable[[Frame, Step], Any]) -> Any:
    """A guard's thread may be abandoned, so it takes no step itself. It unwinds, the run's own
    thread asks the model, and the guard starts again with the answer at hand."""
    answers = _answers.get()
    if answers is None:
        raise RuntimeError("A guard that calls decide() must say asks_model=True.")
    if question not in answers:
        raise _Unanswered(question, ask)
    if error := answers[question].error:
        raise error
    return deepcopy(answers[question].value)


class Checked(NamedTuple):
    """What the guards made of a result."""

    value: Any
    notes: list[dict[str, Json]]
    objection: Ruling | None = None


class Guarding:
    """The guards at one point of one step."""

    def __init__(self, frame: Frame, key: str, point: Point, name: str, kinds: Kinds = ALL) -> None:
        self.frame, self.key = frame, key
        self.watch(frame.replay.journal, frame.flows, point, name, kinds)

    def watch(
        self, journal: Journal, flows: tuple[str, ...], point: Point, name: str, kinds: Kinds
    ) -> None:
        """Enough for the guards that ask no model, which take no step of their own."""
        self.journal, self.flows, self.name = journal, flows, name
        self.guards: list[Guard] = []
        if not catalog.guards:
            return
        known = cast(Sequence[Guard], catalog.guards.values())
        watching = (each for each in known if each.watches(point, name, flows))
        # Code first: what it denies is never shown to a model.
        self.guards = sorted(
            (each for each in watching if each.probabilistic in kinds),
            key=lambda each: each.probabilistic,
        )

    def before(
        self,
        call: Call,
        decode: Callable[[dict[str, Json]], dict[str, Any]],
        rewritten: Callable[[Call, dict[str, Any]], Call] | None,
    ) -> Guarded:
        """Each guard sees the call as proposed, and again as it will run if that differs."""
        grounds: list[Ground] = []
        did: dict[Guard, str] = {}

        def consult(guard: Guard, form: Call) -> GuardAnswer | None:
            answer = self._consult(guard, decode(form.arguments.stored))
            if answer and answer.did != "rewrite":
                grounds.append(_ground(guard, answer))
            did[guard] = answer.did if answer else did.get(guard, "pass")
            return answer

        def denied() -> bool:
            return any(ground.verdict is Verdict.DENY for ground in grounds)

        def turn(guard: Guard, form: Call) -> Call:
            answer = None if denied() else consult(guard, form)
            if answer and answer.did == "rewrite" and rewritten:
                changed: Call = self._usable(guard, rewritten, form, answer.value)
                return changed if changed.arguments != form.arguments else form
            return form

        final, left = call, {}
        for guard in self.guards:
            # A guard that asks a model must not send it what an earlier guard has taken out.
            if final is not call and not guard.probabilistic and not denied():
                consult(guard, call)
            final = left[guard] = turn(guard, final)
        for guard in self.guards if final is not call else ():
            # A cap is content with its own work, unlike a footer, which would add itself again.
            if turn(guard, final) is not final and turn(guard, left[guard]) is left[guard]:
                raise _failed(guard, "A later guard's rewrite undoes what it requires.")
        changed = final.arguments != call.arguments
        notes = tuple(_note(guard, what) for guard, what in did.items())
        return Guarded(tuple(grounds), notes, final if changed else None)

    def after(
        self, arguments: dict[str, Any], value: Any, validate: Callable[[Any], Any]
    ) -> Checked:
        notes = []
        for guard in self.guards:
            answer = self._consult(guard, arguments, value)
            notes.append(_note(guard, answer.did if answer else "pass"))
            if answer and answer.did == "deny":
                return Checked(None, notes, Ruling.of([_ground(guard, answer)]))
            if answer:
                value = self._usable(guard, validate, answer.value)
        return Checked(value, notes)

    def on_record(
        self, arguments: Callable[[], dict[str, Any]], value: Any, codec: Codec | None
    ) -> Event | None:
        """Checks a result in a step of its own, so that a replay meets the same outcome."""
        replay, step = self.frame.replay, self.frame.aside(self.key, "result")
        # With steps still to replay, the run got past here before the guard was deployed.
        if step.last or not self.guards or self.frame.retracing:
            return step.last
        self.frame.go_live()
        try:
            checked = self.after(
                arguments(), value, lambda new: codec and codec.validate(new, "result")
            )
        except GuardFailed as failure:
            replay.block(str(failure))
        step = self.frame.aside(self.key, "result")  # Questions to a model took the first places.
        body: dict[str, Json] = {"guards": checked.notes}
        if objection := checked.objection:
            body |= {"reason": objection.reason, "why": objection.why}
            step.add("guard.ruled", body, verdict="deny", rule=objection.rule)
        else:
            body |= (
                {"result": codec.encode(checked.value)}
                if codec and checked.value is not value
                else {}
            )
            step.add("guard.ruled", body, verdict="allow")
        return step.last

    def _consult(
        self, guard: Guard, arguments: dict[str, Any], result: Any = None
    ) -> GuardAnswer | None:
        answers: dict[str, Ended] = {}

        def run() -> Any:
            _answers.set(answers if guard.probabilistic else None)
            shown = deepcopy((arguments, result))
            return guard(GuardedCall(self.name, *shown, self.flows, self._earlier))

        while isinstance((ended := attempt(run, guard.timeout)).error, _Unanswered):
            if len(answers) >= MAX_QUESTIONS:
                raise _failed(guard, f"It asked a model more than {MAX_QUESTIONS} questions.")
            answers[ended.error.question] = self._ask_model(ended.error)
        if ended.error:
            raise _failed(guard, error_text(ended.error, private=guard.point == "after"))
        answer, may = ended.value, _MAY[guard.point]
        if answer is None or (isinstance(answer, GuardAnswer) and answer.did in may):
            return answer
        raise _failed(guard, f"It must return None or one of {'(), '.join(may)}().")

    def _ask_model(self, unanswered: _Unanswered) -> Ended:
        # Retrying a blocked run asks anew, since a failed question may be what blocked it.
        retries = self.frame.replay.journal.history.retries
        step = self.frame.aside(self.key, f"{unanswered.question}/{retries}")
        try:
            return Ended(unanswered.ask(self.frame, step))
        except Exception as error:
            return Ended(error=error)

    def _usable(self, guard: Guard, use: Callable[..., Any], *given: Any) -> Any:
        try:
            return use(*given)
        except ValueError as error:
            raise _failed(guard, f"Its value does not fit: {error}") from None

    def _earlier(self) -> list[Returned]:
        returned = self.journal.history.returned.values()
        intents = sorted((each for tool in returned for each in tool), key=lambda each: each.time)
        calls = (Proposal.recorded(intent.entry, intent.body) for intent in intents)
        return [Returned(call.tool, deepcopy(call.args)) for call in calls]


def objection_to_finish(frame: Frame, key: str, result: Any) -> str | None:
    guarding = Guarding(frame, key, "before_finish", frame.flow.name)
    ruled = guarding.on_record(lambda: frame.arguments, result, None)
    return ruled.body["reason"] if ruled and ruled.verdict == "deny" else None


def _ground(guard: Guard, answer: GuardAnswer) -> Ground:
    rule = f"guard:{guard.name}"
    return Ground(
        Verdict(answer.did),
        rule,
        answer.reason,
        reviewers=answer.reviewers,
        quorum=answer.quorum,
        mark=f"{rule}/{answer.reason}",
        probabilistic=guard.probabilistic,
    )


def _note(guard: Guard, did: str) -> dict[str, Json]:
    return {
        "name": guard.name,
        "version": guard.version,
        "probabilistic": guard.probabilistic,
        "did": did,
    }


def _failed(guard: Guard, cause: str) -> GuardFailed:
    return GuardFailed(
        f"The {'probabilistic ' * guard.probabilistic}guard {guard.name} failed. {cause}"
    )
