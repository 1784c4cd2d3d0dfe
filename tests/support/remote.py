"""The HTTP API of a server in another process."""

import httpx2

from tests.support.servers import wait_for


class Remote:
    def __init__(self, url, token):
        self.url, self.headers = f"{url}/api/v1", {"Authorization": f"Bearer {token}"}

    def __call__(self, path, body=None):
        method = "GET" if body is None else "POST"
        reply = httpx2.request(
            method, self.url + path, json=body, headers=self.headers, timeout=60, trust_env=False
        )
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
