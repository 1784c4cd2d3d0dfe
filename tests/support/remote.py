"""The HTTP API of a server in another process."""

import time

import httpx2

from tests.support.servers import wait_for

# For plain HTTP on loopback: no proxy, and no time spent on loading certificates.
PLAIN = {"trust_env": False, "verify": False, "timeout": 60}


class Remote:
    def __init__(self, url, token):
        self.url, self.headers = f"{url}/api/v1", {"Authorization": f"Bearer {token}"}

    def __call__(self, path, body=None):
        if body is None:
            time.sleep(0.1)  # Polling takes the processor from the server that it waits for.
        method = "GET" if body is None else "POST"
        with httpx2.Client(headers=self.headers, **PLAIN) as client:
            reply = client.request(method, self.url + path, json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def approve(self, run, **more):
        asked, *_ = wait_for(lambda: self(f"/checkpoints?status=pending&run={run}")["items"])
        decision = {"verdict": "approve", "digest": asked["digest"], **more}
        self(f"/checkpoints/{asked['id']}/decision", decision)
        return asked

    def at_rest(self, run):
        wait_for(lambda: self(f"/runs/{run}")["status"] not in ("queued", "running"))
        return self(f"/runs/{run}")
