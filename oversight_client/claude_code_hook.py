"""The command that Claude Code runs at each hook (docs/claude-code.md).

Claude Code lets a call run when its hook fails, so every failure here becomes a refusal. This file
is run by its path, isolated, and imports only the standard library: it starts twice for each call,
and nothing in the agent's folder or environment may stand in for a module.
"""

import json
import os
import signal
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

Object = dict[str, Any]

PATH = "/api/v1/hooks/claude-code"
BEFORE_TOOL = "PreToolUse"
PROMPT = "UserPromptSubmit"
STOP = "Stop"
# The server names the event in this header. Any web server might answer `{}`, which allows.
ANSWERS = "Oversight-Answers"
# For a held call, `ask` gets 202 at once and `wait` after a while. `cancel` withdraws it.
WAITING = "Oversight-Waiting"
HELD = 202
PATIENCE = 30  # Seconds for one reply.
PAUSE = 0.5
GRACE = 3  # Seconds to withdraw a call.
MAX_REPLY = 8 * 2**20
MAX_RESULT = 100_000  # Characters of JSON.


class Failure(Exception):
    pass


class Unreachable(Failure):
    """Worth another try."""


class Interrupted(Exception):
    pass


def decision(verdict: str, reason: str, **more: Any) -> Object:
    decided = {"permissionDecision": verdict, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": BEFORE_TOOL, **decided, **more}}


def refusal(event: str, cause: str) -> Object:
    """The safe answer to an event that could not be judged or logged."""
    if event == BEFORE_TOOL:
        return decision("deny", f"Not run, because Oversight gave no verdict. {cause}")
    if event == PROMPT:
        return {"decision": "block", "reason": f"Oversight could not log this prompt. {cause}"}
    return {"systemMessage": f"Oversight could not log or check this {event} event. {cause}"}


class Server:
    def __init__(self, url: str, token_file: str) -> None:
        self.url = urlsplit(url)
        try:
            # Importing pathlib would add to every call.
            with open(os.path.expanduser(token_file), encoding="ascii") as file:  # noqa: PTH111, PTH123
                self.token = file.read().strip()
        except (OSError, ValueError):
            self.token = ""
        if not self.token.isidentifier():
            raise Failure(f"{token_file} holds no token. Run `oversight connect claude-code`.")

    def post(self, payload: Object, waiting: str = "ask") -> Object | None:
        """None while the call is held."""
        status, answers, content = self._exchange(json.dumps(payload).encode(), waiting)
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        if status not in (200, HELD):
            said = str(answer.get("message", ""))[:300] if isinstance(answer, dict) else ""
            kind = Unreachable if status in (429, 502, 503, 504) else Failure
            raise kind(f"It answered with status {status}. {said}".strip())
        if answers != payload["hook_event_name"] or not _well_formed(answers, answer):
            raise Failure(f"What {self.url.netloc} sent is not an answer from Oversight.")
        return None if status == HELD else dict(answer)

    def _exchange(self, body: bytes, waiting: str) -> tuple[int, str, bytes]:
        """Follows no redirect and uses no proxy, so the token goes nowhere else."""
        kind = HTTPSConnection if self.url.scheme == "https" else HTTPConnection
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            with closing(kind(self.url.netloc, timeout=PATIENCE)) as connection:
                connection.request("POST", self.url.path + PATH, body, headers | {WAITING: waiting})
                reply = connection.getresponse()
                return reply.status, reply.getheader(ANSWERS, ""), reply.read(MAX_REPLY)
        except (OSError, HTTPException) as error:
            raise Unreachable(f"{self.url.netloc} cannot be reached: {error!s:.200}") from None


def _well_formed(event: str, answer: Any) -> bool:
    """Claude Code ignores an answer that it does not understand, and runs the call."""
    if not isinstance(answer, dict):
        return False
    if event != BEFORE_TOOL or not answer:
        return True
    specific = answer.get("hookSpecificOutput")
    if not isinstance(specific, dict) or specific.get("hookEventName") != BEFORE_TOOL:
        return False
    verdict = specific.get("permissionDecision")
    if verdict is None:
        return len(answer) == 1 and isinstance(specific.get("updatedInput"), dict)
    return verdict == "deny" or (verdict == "allow" and len(answer) == 1)


def _answer(server: Server, payload: Object, seconds: int) -> Object:
    deadline = time.monotonic() + seconds
    _limit(min(seconds, PATIENCE), "It did not answer in time.")
    if (answer := server.post(payload)) is not None:
        return answer
    try:
        _limit(deadline - time.monotonic(), f"Nobody reviewed the call within {seconds} s.")
        while True:
            with suppress(Unreachable):  # A held call outlasts a restart of the server.
                if (answer := server.post(payload, "wait")) is not None:
                    return answer
            time.sleep(PAUSE)
    except (Failure, Interrupted):
        with suppress(Failure, Interrupted):
            _limit(GRACE, "")
            server.post(payload, "cancel")
        raise


def _limit(seconds: float, otherwise: str) -> None:
    """A timer, since a reply that drips would never trip a socket's timeout."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise Interrupted(otherwise if number == signal.SIGALRM else "The hook was interrupted.")

    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, interrupt)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))


def _prepared(payload: Object) -> Object:
    """With the folders that path rules are anchored to, and small enough to be accepted."""
    folders = {"home": os.environ.get("HOME"), "project": os.environ.get("CLAUDE_PROJECT_DIR")}
    if len(result := json.dumps(payload.get("tool_response"))) > MAX_RESULT:
        payload["tool_response"] = {"characters": len(result), "beginning": result[:MAX_RESULT]}
    return payload | {name: folder for name, folder in folders.items() if folder}


def main(arguments: list[str]) -> None:
    event = BEFORE_TOOL
    try:
        url, token_file, seconds = arguments
        payload = json.load(sys.stdin.buffer)
        event = payload["hook_event_name"]
        payload["patience"] = int(seconds)
        answer = _answer(Server(url, token_file), _prepared(payload), int(seconds))
    except (Failure, Interrupted) as failure:
        answer = refusal(event, str(failure))
    except Exception as error:
        answer = refusal(event, f"Its hook failed with {type(error).__name__}.")
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(json.dumps(answer))


if __name__ == "__main__":
    main(sys.argv[1:])
