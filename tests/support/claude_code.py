"""The real Claude Code CLI, connected by `oversight connect`, in a home of its own."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from tests.support.claude import MockClaude

CLI = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"
QUIET = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
STREAMED = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]


class Model(MockClaude):
    path = "/v1/messages?beta=true"

    def then(self, act):
        """Calls `act` just before the reply that was queued last is sent."""
        respond = self._queue.pop()
        self._queue.append(lambda to: (act(), respond(to)))

    def told(self):
        """Everything that the model had been sent by its last request."""
        return json.dumps(self.requests[-1]["messages"])


class ClaudeCode:
    def __init__(self, home, model):
        self.home, self.model, self.project = home, model, home / "project"
        self.project.mkdir()
        self.prompts = []  # The tools about which Claude Code asked its own user.

    def will(self, *calls):
        """The model makes these calls, one a turn, and then says that it is done."""
        self.model.forget()
        for call in calls:
            self.model.reply(None, calls=[call])
        self.model.reply("Done.")

    def run(self, *options, meanwhile=lambda: None, **variables):
        """Returns the CLI's messages. Its user says no to every prompt."""
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "TMPDIR": str(self.home)}
        environment |= self.model.environment | dict.fromkeys(QUIET, "1") | variables
        command = [CLI, "-p", *STREAMED, "--permission-prompt-tool", "stdio", *options]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            subprocess.Popen(command, cwd=self.project, env=environment, **pipes) as process,
            ThreadPoolExecutor(1) as pool,
        ):
            messages = pool.submit(self._converse, process)
            try:
                meanwhile()
                return messages.result(60)
            finally:
                process.kill()

    def _converse(self, process):
        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        send(type="user", message={"role": "user", "content": "Tidy the project."})
        messages = []
        for message in map(json.loads, process.stdout):
            messages.append(message)
            if message["type"] == "control_request":
                self.prompts.append(message["request"]["tool_name"])
                no = {"behavior": "deny", "message": "The user said no."}
                reply = {"subtype": "success", "request_id": message["request_id"], "response": no}
                send(type="control_response", response=reply)
            elif message["type"] == "result":
                process.stdin.close()
        return messages
