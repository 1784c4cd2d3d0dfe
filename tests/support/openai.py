"""A stand-in for POST /v1/chat/completions, on loopback, for the real SDK to call."""

import json

from tests.support.claude import MockClaude

KEY = "dummy-key-for-the-endpoint"
USAGE = {"prompt_tokens": 100, "completion_tokens": 20}


class MockOpenAI(MockClaude):
    path = "/v1/chat/completions"

    def _environment(self, url):
        return {"OVERSIGHT_OPENAI_URL": f"{url}/v1", "OVERSIGHT_OPENAI_KEY": KEY}

    def reply(self, content, finish_reason=None, *, calls=(), usage=USAGE, refusal=None):
        """Like some real servers, it numbers the calls afresh in each reply."""
        listed = [
            {"id": f"{name}:{n}", "type": "function"}
            | {"function": {"name": name, "arguments": _text(arguments)}}
            for n, (name, arguments) in enumerate(calls)
        ]
        message = {"content": _text(content), "refusal": refusal, "tool_calls": listed or None}
        reason = finish_reason or ("tool_calls" if calls else "stop")
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}

        def respond(to):
            body = {"model": to.body["model"], "choices": [choice], "usage": usage}
            to.send(200, "application/json", json.dumps(body), {"x-request-id": to.request_id})

        self._queue.append(respond)

    def redirect(self, url):
        self._queue.append(lambda to: to.send(307, "text/plain", "", {"location": url}))


def _text(value):
    return value if isinstance(value, str | None) else json.dumps(value)
