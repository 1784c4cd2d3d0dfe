"""The OpenAPI document, its page, and the manual's example."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.test import Client

from oversight.api import schemas
from oversight.api.routes import api
from oversight.shop import seed
from tests.oversight.test_api import failure, get
from tests.support.backend import ROOT
from tests.test_docs import blocks, save_named


def test_the_document_is_for_people_and_tokens_and_the_page_for_people(cast):
    for client in (cast.client("rita"), cast.api("bot")):
        assert "/api/v1/runs" in get(client, "/openapi.json").json()["paths"]
    assert failure(get(Client(), "/openapi.json"))[0] == 401
    assert get(cast.api("bot"), "/docs").url == "/sign-in?next=/api/v1/docs"


def test_a_route_can_be_tried_in_the_browser(cast, site, page):
    cast.sign_in(page, "rita")
    loaded = page.goto(f"{site}/api/v1/docs")
    assert "unsafe" not in loaded.headers["content-security-policy"]
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill(cast.token("bot"))
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").last.click()
    page.get_by_text("List Runs").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    assert '"items": []' in page.locator(".live-responses-table").inner_text()


def test_the_manual_names_every_route_and_field():
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("http", "gateway"))
    paths = api.get_openapi_schema(path_prefix="/")["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert set(re.findall(r"^\| `((?:GET|POST) \S+)`", manual, re.M)) == routes
    shapes = (schemas.Run, schemas.Checkpoint, schemas.Start, schemas.Decision)
    assert [
        name for each in shapes for name in each.model_fields if f"`{name}`" not in manual
    ] == []


@pytest.mark.once
def test_the_example_in_the_manual_pays_a_refund(db, site, processes, tmp_path):
    seed.add_customers()
    processes.start("worker")
    save_named("docs/http.md", tmp_path)
    script = blocks("docs/http.md", "sh")[0] + "python refund_over_http.py"
    environment = db.environment(SITE=site)
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    options = {"cwd": tmp_path, "env": environment, "text": True, "timeout": 120}
    printed = subprocess.check_output(["sh", "-ec", script], **options).splitlines()
    assert [line.split()[0] for line in printed[-3:]] == ["plan", "action", "completed"]
    assert "48.00" in printed[-1]
