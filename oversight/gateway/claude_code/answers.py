"""The gate's answer to each of Claude Code's hook events, in its protocol."""

import json
from collections.abc import Callable
from dataclasses import replace

from approvals import control
from audit.access import Actor
from audit.errors import Invalid
from oversight.gateway import calls, conversations, journal
from oversight.gateway.calls import Answer
from oversight.gateway.claude_code import AGENT
from oversight.gateway.claude_code.events import PLAN, HookEvent, call_of
from oversight.gateway.mcp.definitions import as_last_listed
from oversight_client.claude_code_hook import BEFORE_TOOL, PROMPT, STOP, Object, decision

POLL = 20  # Seconds. Less than the hook command's patience.
HOLD = 570  # Less than the 600 s after which Claude Code gives up on a hook and runs the call.
STILL_HELD = decision("deny", "Not run, because the call still waits for a reviewer.")
FAILED = "PostToolUseFailure"
END = "SessionEnd"
# Claude Code itself rewrites their input after the hook has seen it.
_REWRITTEN = (PLAN, "AskUserQuestion")

Caller = Callable[[], Actor]


def answer(actor: Actor, event: HookEvent, waiting: str, caller: Caller) -> Object:
    """`waiting` is how the hook command waits for a held call, and empty for an HTTP hook."""
    name = event.hook_event_name
    if name == END and (run := conversations.find(actor, AGENT, event.session_id)):
        conversations.end(actor, run)
    if name not in EVENTS or name == END:
        return {}
    run = conversations.of(actor, AGENT, event.session_id)
    if name == BEFORE_TOOL:
        return _before_tool(actor, run, event, waiting, caller)
    return _HANDLERS[name](actor, run, event)


def _before_tool(actor: Actor, run: str, event: HookEvent, waiting: str, caller: Caller) -> Object:
    if (arguments := event.tool_input) is None:
        raise Invalid("tool_input is missing.")
    call = as_last_listed(actor, call_of(event, arguments))
    if waiting == "cancel":
        calls.cancel(actor, run, call.id)
        return decision("deny", "The call was withdrawn.")
    given = calls.ask(actor, run, call if waiting else replace(call, patience=HOLD))
    if given.verdict == "pending" and waiting != "ask":
        given = (
            calls.wait(caller, run, call.id, POLL, "")
            if waiting
            else _hold(caller, actor, run, call.id)
        )
    if given.verdict == "pending":
        return STILL_HELD
    if given.verdict == "deny":
        who = "A reviewer rejected this in Oversight" if given.by_person else "Denied by Oversight"
        # Ending the agent does not by itself keep the call from running.
        return decision("deny", f"{who}: {given.reason}") | _ending(actor, run)
    return _allowed(given, arguments)


def _hold(caller: Caller, actor: Actor, run: str, id: str) -> Answer:
    try:
        given = calls.wait(caller, run, id, HOLD, "")
    finally:
        calls.cancel(actor, run, id)  # It leaves a call that was settled as it is.
    unreviewed = Answer("deny", reason=f"Nobody reviewed the call within {HOLD} s.")
    return unreviewed if given.verdict == "pending" else given


def _allowed(given: Answer, proposed: Object) -> Object:
    changed: Object = {}
    if (final := given.arguments) is not None:
        edits = {name: value for name, value in final.items() if proposed.get(name) != value}
        told = f"These arguments were changed in Oversight before the call ran: {json.dumps(edits)}"
        changed = {"updatedInput": final, "additionalContext": told}
    if given.by_person:
        # Claude Code takes a plan as approved only if its input comes back.
        approved = {"updatedInput": proposed} | changed
        return decision("allow", "A reviewer approved this in Oversight.", **approved)
    # No decision: `allow` would skip a prompt that Claude Code would otherwise show.
    return {"hookSpecificOutput": {"hookEventName": BEFORE_TOOL, **changed}} if changed else {}


def _after_tool(actor: Actor, run: str, event: HookEvent) -> Object:
    tool, error = event.tool_name, event.error if event.hook_event_name == FAILED else None
    ran = None if tool in _REWRITTEN else event.tool_input
    calls.report(actor, run, event.call_id, event.tool_response, error, tool=tool, arguments=ran)
    return _ending(actor, run)


def _prompt(actor: Actor, run: str, event: HookEvent) -> Object:
    calls.note(actor, run, "prompt", event.prompt)
    ending = _ending(actor, run)
    return {"decision": "block", "reason": ending["stopReason"]} if ending else {}


def _stop(actor: Actor, run: str, event: HookEvent) -> Object:
    objection = calls.note(actor, run, "stop", event.last_assistant_message or "")
    if objection is None or _ending(actor, run):
        return {}
    if event.stop_hook_active:  # Sending it back each time could go on for ever.
        return {"systemMessage": f"A guard in Oversight still objects: {objection}"}
    return {"decision": "block", "reason": f"A guard in Oversight objects: {objection}"}


def _subagent_stop(actor: Actor, run: str, event: HookEvent) -> Object:
    calls.note(actor, run, "subagent_stop", event.last_assistant_message or "")
    return {}


def _ending(actor: Actor, run: str) -> Object:
    """Ends the agent's turn under a halt, or once its run is over."""
    state = control.current()
    if (scope := state.halt_on((AGENT,))) is not None:
        cause = f"Halted in Oversight: {state.halts[scope]['reason']}"
    elif journal.own(actor, run).ended:
        cause = "This conversation was ended in Oversight. Start a new one with /clear."
    else:
        return {}
    return {"continue": False, "stopReason": cause}


_HANDLERS = {
    PROMPT: _prompt,
    "PostToolUse": _after_tool,
    FAILED: _after_tool,
    STOP: _stop,
    "SubagentStop": _subagent_stop,
}
EVENTS = (BEFORE_TOOL, *_HANDLERS, END)
