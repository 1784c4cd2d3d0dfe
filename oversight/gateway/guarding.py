"""Guards on an outside agent. Only a flow can ask a model, so only guards in plain code run."""

from dataclasses import replace
from functools import cache

from approvals.catalog import Arguments
from approvals.gate.passage import Guards
from approvals.gate.steps import Call, Guarded
from approvals.policy.verdicts import Ground
from approvals.words import Verdict
from audit.language import gettext_noop
from audit.values import Json, plain
from oversight.engine.codecs import comparable, limited
from oversight.engine.guarding import ALL, CODE, MODELS, GuardFailed, Guarding, Kinds
from oversight.gateway.journal import Conversation
from oversight.guards import Point

_CANNOT_RUN = gettext_noop("A guard that asks a model cannot check an outside agent's call.")


class _Guarding(Guarding):
    def __init__(self, talk: Conversation, point: Point, name: str, kinds: Kinds = CODE) -> None:
        self.watch(talk, (talk.agent,), point, name, kinds)


def before(talk: Conversation, call: Call) -> Guards:
    watching = _Guarding(talk, "before", call.tool, ALL).guards
    watching += _Guarding(talk, "after", call.tool, MODELS).guards
    if not watching:
        return Guarded
    # A person checks in place of a guard that cannot. After the call it would be too late.
    unchecked = tuple(
        Ground(Verdict.ASK, f"guard:{guard.name}", _CANNOT_RUN)
        for guard in watching
        if guard.probabilistic
    )

    def guarded() -> Guarded:
        try:
            found = _Guarding(talk, "before", call.tool).before(call, dict, _rewritten)
        except GuardFailed as failure:
            return Guarded((Ground(Verdict.DENY, "guard", str(failure)),))
        return found._replace(grounds=found.grounds + unchecked)

    return cache(guarded)


def _rewritten(call: Call, changes: dict[str, Json]) -> Call:
    stored = call.arguments.stored | limited(comparable(changes))
    return replace(call, arguments=Arguments(stored, stored), preview=None)


def after(talk: Conversation, tool: str, arguments: dict[str, Json], result: Json) -> Json:
    """The body of `tool.result`. The agent has the result already, so this guards the log."""
    guarding = _Guarding(talk, "after", tool)
    if not guarding.guards:
        return {"result": result}
    try:
        value, notes, objection = guarding.after(arguments, result, plain)
    except GuardFailed as failure:
        return {"error": f"its result is withheld for good. {failure}"}
    if objection:
        return {"guards": notes, "error": f"its result is withheld. {objection.reason}"}
    return {"guards": notes, "result": value}


def before_finish(talk: Conversation, last_words: str) -> dict[str, Json]:
    """What the note of a stop records. A guard that fails objects."""
    try:
        checked = _Guarding(talk, "before_finish", talk.agent).after({}, last_words, plain)
    except GuardFailed as failure:
        return {"objection": str(failure)}
    found: dict[str, Json] = {"guards": checked.notes} if checked.notes else {}
    return found | ({"objection": checked.objection.reason} if checked.objection else {})
