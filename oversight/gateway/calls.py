"""An outside agent's call: ask, wait, report. Each is safe to repeat, from any web process."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Literal, NamedTuple, TypeVar

from approvals import control, sql
from approvals.catalog import Arguments
from approvals.checkpoints import decisions, requests
from approvals.gate import gate, standing
from approvals.gate.journal import Journal
from approvals.gate.steps import Call, Guarded, Step
from approvals.models import CallPlace
from approvals.policy.verdicts import Ground, Proposal
from approvals.words import Effect, Kind, Verdict
from audit import database
from audit.access import Actor
from audit.errors import Invalid, NotFound, Stale, TooLarge
from audit.events import Event, event
from audit.incidents.records import open_incident
from audit.incidents.standing import Severity
from audit.key_files import keyed_hash
from audit.language import gettext_noop
from audit.values import Json, canonical, plain
from oversight.engine.codecs import limited
from oversight.engine.preparing import on_record
from oversight.gateway import guarding, holding, journal
from oversight.gateway.conversations import check_id
from oversight.gateway.journal import Conversation, Elsewhere
from oversight.previews import Preview, stored_preview

MAX_HELD = 100  # In one conversation.
MAX_TEXT = 100_000  # Characters of a note or an error, and of a result that is too large.
MAX_TITLE = 100
SLACK = 10  # Seconds past its patience, so that an agent which is still there withdraws first.
VERSION = "outside"  # Stands where a flow's version does.
_TOOL = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./-]{0,199}")
_REPORTS = ("tool.result", "tool.failed", "step.late", "step.unallowed")
_KEPT = ("call_id", "key", "context", "asks", "patience")
_ERASED = "The conversation's content has been erased."
_CANCELLED = gettext_noop("The agent no longer waits for this call.")
_UNALLOWED = gettext_noop("An outside agent reported a call that was never allowed.")

T = TypeVar("T")


@dataclass(frozen=True)
class OutsideCall:
    """`effect` and a preview's facts steer the verdict, so neither may come from the agent."""

    id: str
    tool: str
    arguments: dict[str, Json]
    effect: Effect = Effect.IRREVERSIBLE
    preview: Preview | str | None = None
    editable: tuple[str, ...] = ()
    context: dict[str, str] = field(default_factory=dict)
    kind: Kind = Kind.ACTION  # Or PLAN, for a call that presents a plan in prose.
    asks: dict[str, str] = field(default_factory=dict)  # Reasons to ask in any case, by name.
    patience: float | None = None  # Seconds that the agent will wait for a person.


class Answer(NamedTuple):
    verdict: Literal["allow", "deny", "pending"]
    by_person: bool = False
    reason: str = ""
    arguments: dict[str, Json] | None = None  # All of them, if an edit or a guard changed any.
    checkpoint: str | None = None


def ask(actor: Actor, run: str, call: OutsideCall, attempt: str = "") -> Answer:
    """`attempt` names one try at making the call. Only one try is ever told `allow`."""
    _check_tool(call.tool)
    arguments = plain(call.arguments)
    limited(arguments)
    match, asking = _match(call.tool, arguments), journal.own(actor, run)

    def asked(talk: Conversation, key: str) -> Answer:
        if key in talk.calls or len(talk.history.pending) >= MAX_HELD:
            talk.look()
        step = _step(talk, key, call.tool, match)
        if step.events and not _is_same(step, call.tool, arguments):
            raise Stale("This id was used before, for another call.")
        # The call may be in another agent's conversation, which this agent's halt does not cover.
        if talk is not asking and (halted := _halted(asking)):
            return Answer("deny", reason=halted)
        if step.events or _over(talk):
            return _advance(talk, step, attempt)
        if len(talk.history.pending) >= MAX_HELD:
            raise holding.TooManyHeld(f"A conversation may have {MAX_HELD} calls held at once.")
        notes: dict[str, Json] = {"call_id": call.id, "key": key, "context": call.context}
        if call.patience is not None:
            notes["patience"] = call.patience + SLACK
        first = Call(
            call.tool,
            call.effect,
            Arguments(arguments, arguments),
            key,
            repeatable=False,
            editable=tuple(name for name in call.editable if name in arguments),
            preview=stored_preview(call.preview) if call.preview else None,
            notes=notes | {"attempt": attempt} | ({"asks": call.asks} if call.asks else {}),
        )
        return _admit(talk, step, first, call.kind)

    return _at_call(actor, run, call.id, asked)


def wait(caller: Callable[[], Actor], run: str, id: str, seconds: float, attempt: str) -> Answer:
    """Answers `pending` if nobody has decided in that time. The call stays in the inbox.

    `caller` is asked at each look, so that a token which was revoked meanwhile collects nothing.
    """
    until = time.monotonic() + seconds

    def look(talk: Conversation, key: str) -> tuple[Answer, Callable[[float], bool]]:
        revision = control.current().revision
        answer = _advance(talk, _known(talk, key), attempt)
        return answer, partial(holding.sleep, talk.head, revision)

    while True:
        answer, sleep = _at_call(caller(), run, id, look)
        left = until - time.monotonic()
        if answer.verdict != "pending" or left <= 0 or not sleep(left):
            return answer


def cancel(actor: Actor, run: str, id: str) -> None:
    """Takes back a call that has not been allowed yet. An approval that it has is lost."""

    def cancelled(talk: Conversation, key: str) -> None:
        step = _known(talk, key)
        if not (talk.ended or step.all("tool.intent") or _refusal(step)):
            body, versions = {"reason": _CANCELLED}, {"policy": control.current().policy.version}
            talk.commit(step.event("step.refused", body, versions, verdict="withdrawn"))

    _at_call(actor, run, id, cancelled)


def report(
    actor: Actor,
    run: str,
    id: str,
    result: Json = None,
    error: str | None = None,
    *,
    tool: str | None = None,
    arguments: dict[str, Json] | None = None,
) -> bool:
    """Logs how a call ended. False, and an incident, if that call was never allowed.

    `tool` and `arguments` say what really ran, and are held against what was allowed.
    """
    if tool is not None:
        _check_tool(tool)

    def reported(talk: Conversation, key: str) -> bool:
        step = _step(talk, key, tool)
        if not step.all("tool.intent"):
            talk.look()
            step = _step(talk, key, tool)
        if not talk.history.whole:
            raise Stale(_ERASED)
        if earlier := [each for each in step.events if each.type in _REPORTS]:
            return earlier[0].type != "step.unallowed"
        allowed = next((each.body for each in step.all("tool.intent")), None)
        ran = allowed["arguments"] if allowed and arguments is None else _cut(arguments or {})
        name = tool or step.tool or ""
        body = {"error": error[:MAX_TEXT], "not_done": False} if error is not None else None
        body = body or guarding.after(talk, name, ran, _cut(result))
        if allowed and (name, ran) == (allowed["tool"], allowed["arguments"]):
            type = "tool.result" if error is None else "tool.failed"
            late = talk.ended and step.event("step.late", {"type": type, **body})
            talk.commit(late or step.event(type, body))
            return True
        _open_incident(talk, step, key)
        body |= {"call_id": id, "key": key, "reason": _UNALLOWED, "ran_with": ran}
        talk.commit(step.event("step.unallowed", body))
        return False

    return _at_call(actor, run, id, reported)


def note(actor: Actor, run: str, kind: str, text: str = "") -> str | None:
    """Logs a prompt, a stop or the like. For a `stop`, returns a finish guard's objection."""
    if not re.fullmatch("[a-z_]{1,40}", kind):
        raise Invalid("A note's kind has 1 to 40 of a-z and _.")
    talk = journal.own(actor, run)
    about = {"root": talk.agent, "flow": talk.agent}

    def noted() -> str | None:
        if talk.ended:
            return None
        if kind == "prompt" and text.strip() and not talk.history.named:
            title = " ".join(text[:MAX_TEXT].split())
            title = title if len(title) <= MAX_TITLE else f"{title[:MAX_TITLE]}…"
            talk.commit(event("run.named", {"title": title, "references": []}, **about))
        body = {"note": kind, "text": text[:MAX_TEXT]} | ({"cut": True} if text[MAX_TEXT:] else {})
        body |= guarding.before_finish(talk, text) if kind == "stop" else {}
        talk.commit(event("conversation.noted", body, actor.id, **about))
        return str(body["objection"]) if "objection" in body else None

    return talk.change(noted)


def _at_call(actor: Actor, run: str, id: str, work: Callable[[Conversation, str], T]) -> T:
    """Works in the conversation that first asked about this id, which is usually `run`."""
    talk = journal.own(actor, run)
    check_id(id, "A call's id")
    key = keyed_hash("call", f"{actor.id}/{id}")
    try:
        return talk.change(partial(work, talk, key))
    except Elsewhere:
        found = database.rows(sql.FIND_CALL, key)
    if not found:
        raise NotFound("There is no such call. Ask first.")
    talk = journal.own(actor, found[0][0])
    try:
        return talk.change(partial(work, talk, key))
    except Elsewhere:
        raise Stale("This id was used before, and its call has been erased.") from None


def _step(talk: Conversation, key: str, tool: str | None, match: str = "") -> Step:
    """The call's step, or else the next free one."""
    steps = talk.history.steps
    place = talk.calls.get(key) or str(len(steps) + 1)
    tool = steps[place][0].entry.get("tool") if place in steps else tool
    return Step(talk, place, (talk.agent,), VERSION, match, tool)


def _known(talk: Conversation, key: str) -> Step:
    talk.look()
    if key not in talk.calls:
        raise Elsewhere
    return _step(talk, key, None)


def _advance(talk: Conversation, step: Step, attempt: str) -> Answer:
    """For a call that has been asked about before, on a journal that has just caught up."""
    if over := _over(talk):
        return Answer("deny", reason=over)
    if refusal := _refusal(step):
        by_person = refusal.type == "checkpoint.decided"
        return Answer("deny", by_person, refusal.body["reason"])
    if intents := step.all("tool.intent"):
        lapsed = _lapsed(step, intents[0], attempt)
        return Answer("deny", reason=lapsed) if lapsed else _allowed(step, intents[0])
    opened = talk.pending(step.key)
    if opened and not _halted(talk):
        deadline = requests.deadline_of(opened)
        if deadline is None or datetime.now(UTC) < deadline:
            return _pending(opened)
        decisions.expire(opened.entry["checkpoint"])
        talk.look()
        return _advance(talk, step, attempt)
    asked = step.all("checkpoint.opened")[-1]
    return _admit(talk, step, _recorded(step, asked, attempt), Kind(asked.entry["kind"]))


def _admit(talk: Conversation, step: Step, call: Call, kind: Kind) -> Answer:
    guards = guarding.before(talk, call)
    grounds = tuple(Ground(Verdict.ASK, *each) for each in call.notes.get("asks", {}).items())

    def guarded() -> Guarded:
        found = guards()
        return found._replace(grounds=found.grounds + grounds)

    outcome = gate.admit_outside(step, call, guarded, kind)
    if outcome.type == "tool.intent":
        return _allowed(step, outcome)
    if outcome.type == "checkpoint.opened":
        return _pending(outcome)
    return Answer("deny", reason=_over(talk) or outcome.body["reason"])


def _recorded(step: Step, asked: Event, attempt: str) -> Call:
    """The call as a reviewer has left it. A preview does not outlast an edit."""
    arguments, body = on_record(step.events) or {}, asked.body
    return Call(
        body["tool"],
        Effect(asked.entry["effect"]),
        Arguments(arguments, arguments),
        body["key"],
        repeatable=False,
        editable=tuple(body.get("editable", ())),
        preview=body["preview"] if arguments == body["arguments"] else None,
        unedited_preview=body["preview"],
        notes={name: body[name] for name in _KEPT if name in body} | {"attempt": attempt},
    )


def _allowed(step: Step, intent: Event) -> Answer:
    first, final = step.events[0].body, intent.body["arguments"]
    changed = canonical(final) != canonical(first.get("proposed", first["arguments"]))
    checkpoint = intent.entry.get("checkpoint")
    return Answer("allow", checkpoint is not None, "", final if changed else None, checkpoint)


def _pending(opened: Event) -> Answer:
    reason = opened.body["why"][0].get("reason", "")
    return Answer("pending", reason=reason, checkpoint=opened.entry["checkpoint"])


def _refusal(step: Step) -> Event | None:
    refusing = ("deny", "reject", "send_back", "expired", "withdrawn")
    refusals = (e for e in step.events if e.verdict in refusing or e.type == "step.unallowed")
    return next(refusals, None)


def _over(talk: Conversation) -> str | None:
    if not talk.history.whole:
        return _ERASED
    if talk.ended is None:
        return None
    how = "was stopped" if talk.ended.type == "run.stopped" else "has ended"
    return f"The conversation {how}. {talk.ended.body.get('error', '')}".strip()


def _halted(talk: Journal) -> str | None:
    state = control.current()
    scope = state.halt_on([talk.started.entry["flow"]])
    return scope and f"Halted: {state.halts[scope]['reason']}"


def _lapsed(step: Step, intent: Event, attempt: str) -> str | None:
    """Why an `allow` that is on record may not be given once more."""
    if step.last is not intent:
        return "This call has been made already."
    if attempt and not _belongs_to(intent, attempt):
        return "This call was allowed to an earlier attempt, which may have made it."
    if halted := _halted(step.journal):
        return halted
    now = datetime.now(UTC)
    ruling = control.current().judge(Proposal.recorded(intent.entry, intent.body), now=now)
    if ruling.verdict is Verdict.DENY:
        return ruling.reason
    asked = step.journal.history.requests.get(intent.entry.get("checkpoint", ""))
    if asked and standing.deadline(asked, ruling) <= now:
        return "The approval has run out."
    if ruling.verdict is Verdict.ASK and not asked:
        return "The policy now wants a person to see this call. Ask again under a new id."
    return None


def _belongs_to(intent: Event, attempt: str) -> bool:
    """An `allow` that was given to no attempt goes to the first that comes for it."""
    if intent.body["attempt"]:
        return bool(intent.body["attempt"] == attempt)
    mine = keyed_hash("attempt", attempt)
    free = CallPlace.objects.filter(key=intent.body["key"], attempt__in=("", mine))
    return free.update(attempt=mine) > 0


def _is_same(step: Step, tool: str, arguments: dict[str, Json]) -> bool:
    """After an edit, whoever sees the call next sees it as edited."""
    allowed = (
        _match(each.body["tool"], each.body["arguments"]) for each in step.all("tool.intent")
    )
    return _match(tool, arguments) in (step.events[0].body["match"] or step.match, *allowed)


def _match(tool: str, arguments: dict[str, Json]) -> str:
    return sha256(canonical([tool, arguments])).hexdigest()


def _check_tool(name: str) -> None:
    if not _TOOL.fullmatch(name):
        raise Invalid("A tool's name has 1 to 200 ASCII letters, digits and _ . / -")


def _cut(value: Json) -> Json:
    """The call has been made, so its size must not keep it out of the log."""
    stored = plain(value)
    try:
        return limited(stored)
    except TooLarge:
        return {"too_large": True, "beginning": canonical(stored).decode()[:MAX_TEXT]}


def _open_incident(talk: Conversation, step: Step, key: str) -> None:
    """Before the event, so that a report which is repeated after a crash still opens it."""
    if not step.events and database.rows(sql.FIND_CALL, key) not in ([], [(talk.run_id,)]):
        raise Elsewhere
    stream = talk.head.stream
    open_incident(
        None, _UNALLOWED, Severity.NOT_SERIOUS, datetime.now(UTC), stream, once_key=stream
    )
