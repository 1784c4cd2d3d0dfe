"""The deployment of docs/deployment.md: nginx with TLS, five processes and two database roles."""

import re
import ssl

import httpx2
import orjson
import pytest
import yaml
from playwright.sync_api import expect

from tests.support import browser
from tests.support.deployment import DEPLOY, Deployment, unit_commands
from tests.support.servers import listening, wait_for

OPEN_SHOP = """
from oversight.shop import accounts, seed
print(*(secret for user, secret in accounts.sign_ins() if user.username == "reviewer"))
seed.publish_policy(), seed.add_customers()
"""
ALTERATIONS = [
    "UPDATE audit_entry SET line = ''",
    "DELETE FROM audit_entry",
    "TRUNCATE audit_leaf",
    "UPDATE audit_body SET text = ''",
    "ALTER TABLE audit_entry DISABLE TRIGGER USER",
    "DROP FUNCTION audit_refuse CASCADE",
    "SET session_replication_role = replica",
]


def succeeds(ended):
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture
def deployed(db, processes, tmp_path):
    site = Deployment(db, tmp_path)
    owner = site.database("oversight_owner")
    succeeds(site.psql(db.postgres.url, "-f", DEPLOY / "roles.sql"))
    succeeds(processes.run("migrate", **site.settings | {"DATABASE_URL": owner}))
    succeeds(site.psql(owner, "-f", DEPLOY / "grants.sql"))
    site.password = succeeds(processes.run("shell", "-v0", "-c", OPEN_SHOP, **site.settings))
    for command in site.commands():
        processes.start(*command, **site.settings)
    with site.nginx():
        wait_for(lambda: all(listening(int(port)) for port in site.ports.values()), "the web")
        verify = ssl.create_default_context(cafile=site.certificate)
        with httpx2.Client(base_url=site.url, verify=verify, trust_env=False, timeout=60) as client:
            site.client = client
            wait_for(lambda: client.get("/healthz/work").status_code == 200, "a worker")
            yield site


def refund(page, between_approvals):
    page.get_by_role("link", name="Shop", exact=True).click()
    page.get_by_role("button", name="Partial refund").click()
    page.get_by_role("button", name="Send message").click()
    for kind, button in [("plan", re.compile("^Approve")), ("action", "Approve €12.50 refund")]:
        page.get_by_role("link", name=f"Review the {kind}").click()
        page.get_by_role("button", name=button).click()
        page.locator(".notice.success").wait_for()
        if kind == "plan":
            between_approvals()
        page.get_by_role("link", name="Shop", exact=True).click()
    expect(page.locator(".reply").first).to_contain_text("We have refunded €12.50", timeout=60_000)
    expect(page.locator("#refunds li")).to_have_count(1)


@pytest.mark.servers
def test_a_refund_behind_nginx_by_a_role_that_cannot_alter_the_log(deployed, processes, page):
    site, client = deployed, deployed.client
    assert "no issues" in succeeds(processes.run("check", "--deploy", **site.settings))
    home = site.folder / "home"
    private = [home, home / "keys", *home.glob("keys/*")]
    assert {path.stat().st_mode & 0o777 for path in private} == {0o700, 0o600}

    worker = next(each for each in processes.started if each.name == "worker")
    # The certificate is self-signed. `client` verifies it.
    with page.context.browser.new_context(ignore_https_errors=True) as context:
        tab = browser.watch(context.new_page())
        tab.set_default_timeout(60_000)
        headers = tab.goto(site.url).headers
        tab.get_by_label("Name").fill("reviewer")
        tab.get_by_label("Password").fill(site.password.strip())
        tab.get_by_role("button", name="Sign in").click()
        refund(tab, between_approvals=worker.terminate)
        assert {cookie["secure"] for cookie in context.cookies()} == {True}
        assert not tab.problems
    assert worker.wait(60) == 0
    assert "max-age=31536000" in headers["strict-transport-security"]
    assert "default-src 'self'" in headers["content-security-policy"]
    assert not re.search(r"unsafe|\*|http", headers["content-security-policy"])
    plain = client.get(f"http://127.0.0.1:{site.ports['8001']}/sign-in")
    assert plain.status_code == 301

    token = {"Authorization": f"Bearer {site.settings['OVERSIGHT_METRICS_TOKEN']}"}
    counted = 'oversight_runs_ended_total{flow="support",status="completed"} 1.0'
    wait_for(lambda: counted in client.get("/metrics", headers=token).text, "the count")
    succeeds(processes.run("subject", "erase", "C-1", "--confirm", **site.settings))
    erased = "SELECT 'done' FROM audit_entry WHERE type = 'content.erased'"
    wait_for(lambda: "done" in site.psql(site.database("oversight_app"), "-c", erased).stdout)
    for sql in ALTERATIONS:
        refusal = site.psql(site.database("oversight_app"), "-c", sql).stderr
        assert re.search("permission denied|must be owner", refusal), sql

    requests = [*map(orjson.loads, (site.folder / "oversight.log").read_text().splitlines())]
    served = {each["upstream"].rpartition(":")[2] for each in requests}
    assert served >= {site.ports["8001"], site.ports["8002"]}
    written = "".join(process.log.read_text() for process in processes.started)
    assert "InsufficientPrivilege" not in written  # As a duty that lacked a right would say.
    lines = written.replace("worker: Warm shutdown (MainProcess)", "").splitlines()
    assert "CRITICAL" not in [orjson.loads(line)["level"] for line in lines if line]


def test_compose_runs_the_commands_of_the_units():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    default = orjson.loads(re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1])
    running = [
        service.get("command", default)[0]
        for service in services
        if service["image"] == "oversight" and service["restart"] != "no"
        for _ in range(service.get("deploy", {}).get("replicas", 1))
    ]
    assert running == [command[0] for command in unit_commands()]
