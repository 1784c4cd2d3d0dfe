"""Every route against every role. A new route needs a row in `ROUTES`; axe visits each page.

A `{placeholder}` names a real object from `tests/support/world.py`.
"""

import time
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from string import Formatter
from urllib.parse import urlsplit

import pytest
from django.core.management import call_command
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from approvals.accounts.sign_in import HALFWAY
from oversight.api.routes import api
from tests.support import world as worlds

HOLDERS = {"reviewer": "rita", "compliance": "carla", "admin": "adam", "agent": "bot"}
REVIEWER, COMPLIANCE, ADMIN, AGENT = ({role} for role in HOLDERS)
STAFF = COMPLIANCE | ADMIN
PEOPLE = REVIEWER | STAFF
OPERATING = REVIEWER | ADMIN | AGENT
ANYONE = PEOPLE | AGENT | {"anonymous"}


@dataclass
class Row:
    kind: str
    method: str
    address: str
    roles: set[str]
    status: tuple[int, ...]  # What those roles get.
    data: dict = field(default_factory=dict)

    def filled(self, world, who):
        return self.address.format(**world, factor=world["factors"].get(who, 1))


def page(address, roles):
    return Row("page", "GET", address, roles, (200,))


def get(address, roles, status=200):
    """A fragment, a file or a redirect."""
    return Row("other", "GET", address, roles, (status,))


def post(address, roles, **data):
    """An incomplete form may be refused as such: it has then passed the check of the role."""
    return Row("other", "POST", address, roles, (200, 302, 409, 422), data)


def call(method, address, roles, status=200, **data):
    return Row("api", method, f"/api/v1{address}", roles, (status,), data)


ROUTES = [
    get("/", PEOPLE, 302),
    get("/healthz", ANYONE),
    Row("other", "GET", "/healthz/work", ANYONE, (200, 503)),
    get("/metrics", ANYONE, 404),  # It has no token.
    # Signing in, and one's own account
    page("/sign-in", ANYONE),
    page("/sign-in/second-factor", ANYONE),
    get("/sign-in/sso", ANYONE, 404),  # No provider is configured.
    get("/sign-in/sso/callback", ANYONE, 404),
    page("/invitation/{secret}", ANYONE),
    post("/sign-out", PEOPLE),
    page("/confirm", PEOPLE),
    page("/password", PEOPLE),
    page("/account", PEOPLE),
    page("/account/app", PEOPLE),
    page("/account/passkey", PEOPLE),
    page("/account/recovery-codes", PEOPLE),
    page("/account/factors/{factor}/remove", PEOPLE),
    page("/notifications", PEOPLE),
    # People
    page("/people", ADMIN),
    page("/people/{person}", ADMIN),
    post("/people/{person}/disable", ADMIN),
    post("/people/{person}/enable", ADMIN),
    page("/people/invite", ADMIN),
    post("/people/invitations/{invitation}/withdraw", ADMIN),
    page("/people/agents/new", ADMIN),
    page("/people/groups", ADMIN),
    page("/people/groups/new", ADMIN),
    page("/people/groups/{group}", ADMIN),
    page("/people/tokens", ADMIN),
    page("/people/tokens/new", ADMIN),
    post("/people/tokens/{token}/revoke", ADMIN),
    page("/outbox", ADMIN),
    # Reviewing
    page("/inbox", REVIEWER),
    page("/checkpoints/{action}", PEOPLE),
    page("/checkpoints/{plan}", PEOPLE),
    page("/checkpoints/{batch}", PEOPLE),
    page("/checkpoints/{departure}", PEOPLE),
    page("/checkpoints/{result}", PEOPLE),
    page("/checkpoints/{question}", PEOPLE),
    page("/checkpoints/{in_doubt}", PEOPLE),
    page("/checkpoints/{decided}", PEOPLE),
    page("/checkpoints/{invoice}", PEOPLE),
    page("/files/{file}", PEOPLE),
    get("/files/{file}/pages/1", PEOPLE),
    get("/files/{file}/download", PEOPLE),
    post("/checkpoints/{action}", REVIEWER, verdict="approve", digest="{digest}"),
    get("/checkpoints/{action}/team", PEOPLE, 302),
    post("/checkpoints/{action}/team", REVIEWER, do="claim"),
    page("/absences", REVIEWER),
    post("/absences/{absence}/end", REVIEWER | ADMIN),
    page("/teams", STAFF),
    post("/teams", ADMIN),
    page("/monitoring", STAFF),
    page("/monitoring/guidance/{guidance}", STAFF),
    page("/monitoring/dismiss/{guidance}", ADMIN),
    post("/monitoring/rules/{proposed_rule}/draft", ADMIN),
    page("/attention", STAFF),
    post("/attention/draft", ADMIN),
    page("/attention/people", ADMIN),
    page("/attention/drills", ADMIN),
    post("/attention/drills/end", ADMIN),
    page("/drills/{drill}", PEOPLE),
    # Runs
    page("/runs", PEOPLE),
    post("/runs/search", PEOPLE, words="order 7"),
    page("/runs/{run}", PEOPLE),
    page("/runs/{finished}", PEOPLE),
    get("/runs/{run}/events/1", PEOPLE),
    page("/runs/{run}/stop", REVIEWER | ADMIN),
    post("/runs/{run}/retry", ADMIN),
    get("/runs/{run}/undo", REVIEWER | ADMIN),
    page("/runs/{undoable}/undo", REVIEWER | ADMIN),
    # Policy
    page("/policy", STAFF),
    page("/policy/history", STAFF),
    page("/policy/versions/2", STAFF),
    post("/policy/versions/1/roll-back", ADMIN),
    page("/policy/proposals/{proposal}", ADMIN),
    page("/policy/layers/{layer}", STAFF),
    page("/policy/layers/{layer}/history", STAFF),
    get("/policy/layers/{layer}/download", STAFF),
    page("/policy/layers/{layer}/draft", ADMIN),
    page("/policy/layers/{layer}/draft/yaml", ADMIN),
    page("/policy/layers/{layer}/draft/settings", ADMIN),
    page("/policy/layers/{layer}/draft/rules/new", ADMIN),
    page("/policy/layers/{layer}/draft/rules/{rule}", ADMIN),
    post("/policy/layers/{layer}/draft/rules/{rule}/remove", ADMIN),
    page("/policy/layers/{layer}/draft/review", ADMIN),
    get("/trials/tester", STAFF),
    get("/trials/tester?draft={proposal}", ADMIN),
    get("/trials/replay/{proposal}", ADMIN),
    # Steering
    page("/register", STAFF),
    page("/register/flows/support", STAFF),
    page("/register/flows/support/new", STAFF),
    post("/register/flows/support/new", STAFF),
    page("/register/flows/support/autonomy", STAFF),
    post("/register/flows/support/autonomy", STAFF),
    page("/register/3", STAFF),
    post("/register/3", STAFF),
    page("/register/3/edit", STAFF),
    post("/register/3/edit", STAFF),
    post("/register/3/accept", STAFF),
    page("/flows", STAFF),
    page("/flows/refund", STAFF),
    post("/flows/refund", ADMIN),
    page("/controls", STAFF),
    get("/controls/banners", PEOPLE),
    post("/controls/halt", ADMIN),
    page("/controls/halts/mailing/lift", ADMIN),
    page("/controls/freeze", ADMIN),
    page("/controls/freezes/{freeze}/lift", ADMIN),
    page("/candidates", STAFF),
    page("/candidates/shadow", ADMIN),
    page("/candidates/canary", ADMIN),
    page("/candidates/promote", ADMIN),
    page("/candidates/retire", ADMIN),
    page("/candidates/{shadow}", STAFF),
    page("/candidates/{canary}", STAFF),
    page("/candidates/{canary}/stop", ADMIN),
    page("/candidates/{shadow}/runs/{shadowed}", STAFF),
    page("/mcp-tools", STAFF),
    page("/mcp-tools/{definition}", STAFF),
    post("/mcp-tools/{definition}/confirm", ADMIN, effect="read"),
    page("/deploys", ADMIN),
    post("/deploys/{deploy}/acknowledge", ADMIN),
    # Evidence
    page("/log", STAFF),
    page("/log/run/{run}/1", STAFF),
    page("/report", STAFF),
    get("/report/counting", STAFF),
    page("/report/events?figure=runs", STAFF),
    post("/report/pdf", STAFF),
    page("/report/record", STAFF),
    page("/proof", STAFF),
    page("/evals", STAFF),
    page("/evals/{eval}", STAFF),
    page("/evals/{eval}/comparison?with={other}", STAFF),
    page("/evals/flows/support", STAFF),
    page("/evals/cases/{case}", STAFF),
    post("/evals/cases/{case}", STAFF, action="run", trials=1),
    post("/evals/cases/{finished}/make", STAFF),
    page("/evals/jobs/{eval_job}", STAFF),
    page("/exports", STAFF),
    page("/exports/{export}", STAFF),
    get("/exports/{export}/file", STAFF),
    page("/subjects", STAFF),
    post("/subjects", COMPLIANCE, do="hold", name="C-1", reason="A claim."),
    page("/subjects/erasures/{erasure}", STAFF),
    page("/subjects/retention", STAFF),
    post("/subjects/retention", COMPLIANCE, do="period"),
    page("/incidents", STAFF),
    page("/incidents/new", STAFF),
    page("/incidents/{incident}", STAFF),
    post("/incidents/{incident}/note", STAFF, text="Seen."),
    post("/incidents/{incident}/dossier", COMPLIANCE),
    page("/runs/{finished}/explanations", COMPLIANCE),
    page("/runs/{finished}/explanations/{explanation}", COMPLIANCE),
    get("/runs/{finished}/explanations/{explanation}.pdf", COMPLIANCE),
    # The shop
    page("/shop", PEOPLE),
    get("/shop/C-1/live", PEOPLE),
    post("/shop/C-1/messages", PEOPLE),
    # The API
    page("/api/v1/docs", PEOPLE),
    call("GET", "/", ANYONE, 404),
    call("GET", "/openapi.json", PEOPLE | AGENT),
    call("POST", "/runs", OPERATING, 201, flow="payment", input={"order": 1, "amount": 1}),
    call("GET", "/runs", PEOPLE | AGENT),
    call("GET", "/runs/{run}", PEOPLE | AGENT),
    call("POST", "/runs/{run}/stop", OPERATING),
    call("POST", "/runs/{run}/signals", ADMIN | AGENT, name="paid", value=1),
    call("POST", "/files", OPERATING, 422),  # It lacks a File-Name.
    call("GET", "/files/{file}", PEOPLE | AGENT),
    call("POST", "/gate/ask", AGENT, 422),  # These lack the name of an agent.
    *(call("POST", f"/gate/{what}", AGENT, 422) for what in ("wait", "report", "cancel", "note")),
    *(call("POST", f"/gate/mcp/{what}", AGENT, 422) for what in ("tools", "ask")),
    call("POST", "/gate/end", AGENT, agent="helper", conversation="one"),
    call("POST", "/hooks/claude-code", AGENT, hook_event_name="SessionStart"),
    call("GET", "/checkpoints", PEOPLE | AGENT),
    call("GET", "/checkpoints/{action}", PEOPLE | AGENT),
    call("POST", "/checkpoints/{action}/decision", REVIEWER, verdict="approve", digest="{digest}"),
]


def routes(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern), each.callback


def route_of(row):
    anything = {name: 1 for _, name, _, _ in Formatter().parse(row.address)}
    return resolve(urlsplit(row.address.format_map(anything)).path).route


def halfway(user):
    """Nobody is signed in, but this user's password was right."""
    client = Client()
    session = client.session
    session[HALFWAY] = [user.pk, user.get_session_auth_hash(), time.time()]
    session.save()
    return client


@contextmanager
def taken_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def answer(client, row, world, who, method=None):
    """The status, or "sign in". A POST leaves the world as it was."""
    data = {k: v.format(**world) if isinstance(v, str) else v for k, v in row.data.items()}
    cookies, method = deepcopy(client.cookies), method or row.method
    sent = {"data": data} if method == "POST" else {}
    if sent and row.kind == "api":
        sent["content_type"] = "application/json"
    with taken_back() if sent else nullcontext():
        response = getattr(client, method.lower())(row.filled(world, who), **sent)
    client.cookies = cookies
    to_sign_in = response.get("Location", "").startswith("/sign-in?")
    return "sign in" if to_sign_in or response.status_code == 401 else response.status_code


@pytest.fixture
def world(cast):
    return worlds.build(cast)


def test_every_route_has_a_row():
    assert {route for route, _ in routes()} == {route_of(row) for row in ROUTES}
    listed = {(row.method, route_of(row)) for row in ROUTES}
    for path, methods in api.get_openapi_schema()["paths"].items():
        route = path[1:].replace("{", "<").replace("}", ">")
        assert {(method.upper(), route) for method in methods} <= listed


def test_each_route_admits_its_roles_and_nobody_else(cast, world):
    sessions = {role: cast.confirmed(name) for role, name in HOLDERS.items()}
    tokens = {role: cast.api(name) for role, name in HOLDERS.items()}
    nobody, wrong = halfway(cast.rita), []

    def expect(allowed, row, role, client, world=world, method=None):
        got = answer(client, row, world, HOLDERS.get(role), method)
        if got not in allowed:
            wrong.append(f"{method or row.method} {row.address} as {role}: {got}, not {allowed}")

    posted = {route_of(row) for row in ROUTES if row.method == "POST"}
    for row in ROUTES:
        expect(row.status if row.roles == ANYONE else ["sign in"], row, "anonymous", nobody)
        if row.roles == ANYONE:
            continue
        clients, others = (tokens, sessions) if row.kind == "api" else (sessions, tokens)
        for role, client in clients.items():
            expect(row.status if role in row.roles else [403], row, role, client)
            if role not in row.roles and route_of(row) not in posted:
                expect([403, 405], row, role, client, method="POST")
        # A token opens no page, and a session makes no call. The docs page reads the document.
        if not row.address.endswith("openapi.json"):
            expect(["sign in"], row, "admin by other means", others["admin"])

    # The role is not enough for a run that another agent started and another group reviews.
    foreign = world | {"run": world["finance_run"], "action": world["finance_checkpoint"]}
    for row in (row for row in ROUTES if "{run}" in row.address or "{action}" in row.address):
        for role in row.roles - STAFF:
            expect([404], row, role, (tokens if row.kind == "api" else sessions)[role], foreign)
    assert not wrong, "\n".join(wrong)


def test_no_view_of_allauth_is_served():
    assert [route for route, view in routes() if view.__module__.startswith("allauth")] == []


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True)
