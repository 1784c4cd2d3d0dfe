"""The API's routes: what they do, and who may call them."""

import pytest
from django.db import connection
from django.test import Client

from approvals.accounts.tokens import revoke_token
from approvals.models import Run, Token
from audit.access import operator
from oversight.api.routes import api
from tests.support import driving, flows, ledger
from tests.support.driving import Driven, publish, work

PAYMENT = {"flow": "payment", "input": {"order": 7, "amount": "50.00"}}


def post(client, path, body="", **options):
    return client.post(f"/api/v1{path}", body, "application/json", **options)


def get(client, path):
    return client.get(f"/api/v1{path}")


def failure(reply):
    assert reply.json().keys() == {"code", "message"}
    return reply.status_code, reply.json()["message"]


def pending(client, run_id):
    [checkpoint] = get(client, f"/checkpoints?status=pending&run={run_id}").json()["items"]
    return checkpoint


def decide(client, checkpoint, verdict="approve", **more):
    body = {"verdict": verdict, "digest": checkpoint["digest"], **more}
    return post(client, f"/checkpoints/{checkpoint['id']}/decision", body)


def waiting(client, **more):
    run_id = post(client, "/runs", PAYMENT | more).json()["id"]
    work()
    return pending(client, run_id)


def test_a_run_goes_through_its_plan_and_its_action(cast):
    bot, rita = cast.api("bot"), cast.api("rita")
    started = post(bot, "/runs", {"flow": "repayment", "input": {"message": "7 50"}})
    assert (started.status_code, started.json()["status"]) == (201, "queued")
    run_id = started.json()["id"]
    work()

    plan = pending(rita, run_id)
    assert (plan["kind"], plan["tool"], plan["plan"]["title"]) == ("plan", None, "Repay the order")
    assert (plan["title"], plan["input"]) == ("Repayment of order 7", {"message": "7 50"})
    assert decide(rita, plan).json() == plan | {"status": "approved"}
    work()

    action = pending(rita, run_id)
    assert (action["tool"], action["arguments"]) == ("pay", {"order": 7, "amount": "50"})
    assert action["preview"]["summary"] == "Pays €50 for order 7"
    assert (action["needs"], action["why"][0]["rule"]) == ({"": 1}, "default")
    assert action["deadline"] > action["opened"]
    assert get(bot, f"/checkpoints/{action['id']}").json() == action
    assert decide(rita, action, arguments={"amount": 19.99}).status_code == 200
    work()

    run = get(bot, f"/runs/{run_id}").json()
    assert (run["flow"], run["status"], run["error"]) == ("repayment", "completed", None)
    assert run["result"] == {"order": 7, "amount": "19.99"}


def test_a_decision_must_be_fresh_and_well_formed(cast):
    rita, checkpoint = cast.api("rita"), waiting(cast.api("bot"))
    assert failure(decide(rita, checkpoint, digest="0" * 64))[0] == 409
    assert failure(decide(rita, checkpoint, "reject")) == (422, "A rejection needs a reason.")
    assert "approve or reject" in failure(decide(rita, checkpoint, "happened"))[1]
    assert "order cannot be edited" in failure(decide(rita, checkpoint, arguments={"order": 8}))[1]
    assert decide(rita, checkpoint, "reject", reason="Too much.").json()["status"] == "rejected"
    assert failure(decide(rita, checkpoint)) == (409, "This checkpoint is settled: rejected.")
    work()
    run = get(rita, f"/runs/{checkpoint['run']}").json()
    assert (run["status"], "Too much." in run["error"]) == ("rejected", True)


def test_nobody_decides_on_their_own_run(cast):
    checkpoint = waiting(cast.api("rita"), on_behalf_of="rob")
    for name in ("rita", "rob", "bot"):
        assert failure(decide(cast.api(name), checkpoint))[0] == 403
    assert decide(cast.api("fiona"), checkpoint).status_code == 200


def test_a_quorum_is_for_its_group_and_pending_until_it_is_met(cast):
    publish("rules:\n- ask: pay\n  reviewers: finance\n  quorum: 2")
    checkpoint = waiting(cast.api("bot"))
    assert failure(decide(cast.api("rita"), checkpoint))[0] == 404
    assert decide(cast.api("fiona"), checkpoint).json()["status"] == "pending"
    assert decide(cast.api("frank"), checkpoint).json()["status"] == "approved"


def test_a_call_in_doubt_is_settled_with_its_result(cast):
    rita, action = cast.api("rita"), waiting(cast.api("bot"))
    ledger.set_switch("bank", "errs")
    decide(rita, action)
    work()
    doubt = pending(rita, action["run"])
    assert (doubt["kind"], "The line dropped" in doubt["cause"]) == ("in_doubt", True)
    assert failure(decide(rita, doubt, "happened", result={"order": 7}))[0] == 422
    decide(rita, doubt, "happened", result={"order": 7, "amount": "50.00"})
    work()
    assert Driven(action["run"]).result == {"order": 7, "amount": "50.00"}


def test_an_idempotency_key_starts_one_run_for_each_user(cast):
    bot, key = cast.api("bot"), {"headers": {"Idempotency-Key": "order-7"}}
    first, again = post(bot, "/runs", PAYMENT, **key), post(bot, "/runs", PAYMENT, **key)
    assert (again.status_code, again.json()) == (201, first.json())
    other = PAYMENT | {"input": {"order": 7, "amount": 51}}
    assert failure(post(bot, "/runs", other, **key))[0] == 409
    assert failure(post(bot, "/runs", other, headers={"Idempotency-Key": ""}))[0] == 422
    assert Run.objects.count() == 1
    assert post(cast.api("bot2"), "/runs", PAYMENT, **key).json()["id"] != first.json()["id"]


@pytest.mark.parametrize(("body", "error"), [("", None), ({}, None), ({"reason": "No."}, "No.")])
def test_stopping_withdraws_the_checkpoint(cast, body, error):
    bot = cast.api("bot")
    checkpoint = waiting(bot)
    run = post(bot, f"/runs/{checkpoint['run']}/stop", body).json()
    assert (run["status"], run["error"]) == ("stopped", error)
    assert failure(decide(cast.api("rita"), checkpoint))[0] == 409


def test_other_agents_and_limited_tokens_find_nothing(cast):
    checkpoint = waiting(cast.api("bot"))
    run = f"/runs/{checkpoint['run']}"
    for outsider in (cast.api("bot2"), cast.api("bot", ["mailing"]), cast.api("adam", ["mailing"])):
        for path in (run, f"/checkpoints/{checkpoint['id']}"):
            assert failure(get(outsider, path))[0] == 404
        for path in ("/runs", "/checkpoints", f"/checkpoints?run={checkpoint['run']}"):
            assert get(outsider, path).json() == {"items": [], "next": None}
        assert failure(post(outsider, f"{run}/stop"))[0] == 404
    assert failure(post(cast.api("bot", ["mailing"]), "/runs", PAYMENT))[0] == 403


def pages(client, path):
    while path:
        page = client.get(path).json()
        yield page["items"]
        path = page["next"]


def test_following_next_gives_each_item_once_and_keeps_the_filter(cast):
    ids = []
    for order in range(5):
        ids.append(driving.run(flows.payment, order=order, amount=1).id)
        driving.run(flows.mailing, text="Hello")
    carla = cast.api("carla")
    for query in ("flow=payment", "status=waiting"):
        found = [
            [run["id"] for run in page] for page in pages(carla, f"/api/v1/runs?limit=2&{query}")
        ]
        assert found == [ids[:2:-1], ids[2:0:-1], ids[:1]]
    listed = pages(carla, "/api/v1/checkpoints?limit=2&status=pending")
    assert [checkpoint["run"] for page in listed for checkpoint in page] == ids


ALLOWED = {
    "POST /runs": {"bot", "rita", "adam"},
    "GET /runs": {"bot", "rita", "adam", "carla"},
    "GET /runs/{id}": {"bot", "rita", "adam", "carla"},
    "POST /runs/{id}/stop": {"bot", "rita", "adam"},
    "POST /runs/{id}/signals": {"bot", "rita", "adam"},
    "GET /checkpoints": {"bot", "rita", "adam", "carla"},
    "GET /checkpoints/{id}": {"bot", "rita", "adam", "carla"},
    "POST /checkpoints/{id}/decision": {"bot", "rita", "adam"},
    "POST /files": {"bot", "rita", "adam"},
    "GET /files/{digest}": {"bot", "rita", "adam", "carla"},
    "POST /gate/ask": {"bot"},
    "POST /gate/wait": {"bot"},
    "POST /gate/report": {"bot"},
    "POST /gate/cancel": {"bot"},
    "POST /gate/note": {"bot"},
    "POST /gate/end": {"bot"},
    "POST /gate/mcp/tools": {"bot"},
    "POST /gate/mcp/ask": {"bot"},
    "POST /hooks/claude-code": {"bot"},
}


def test_every_route_needs_a_live_token_and_a_role(cast):
    revoked = cast.api("rita")
    revoke_token(operator, Token.objects.get().pk)
    strangers = [Client(), cast.client("rita"), revoked, Client(headers={"Authorization": "Basic"})]
    callers = {name: cast.api(name) for name in ("bot", "rita", "adam", "carla")}
    found = {}
    for path, methods in api.get_openapi_schema()["paths"].items():
        for method in map(str.upper, methods):
            address = path.format(id="0" * 32, digest="0" * 64)
            for stranger in strangers:
                reply = stranger.generic(method, address)
                assert (failure(reply)[0], reply["WWW-Authenticate"]) == (401, "Bearer")
            found[f"{method} {path.removeprefix('/api/v1')}"] = {
                name for name, c in callers.items() if c.generic(method, address).status_code != 403
            }
    assert found == ALLOWED


def test_a_token_needs_no_csrf_check_and_its_replies_are_not_cached(cast):
    bot = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {cast.token('bot')}"})
    reply = post(bot, "/runs", PAYMENT)
    assert (reply.status_code, "no-store" in reply["Cache-Control"]) == (201, True)


def test_a_fault_in_the_server_has_the_same_shape_and_is_logged(cast, caplog):
    bot = cast.api("bot")
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE approvals_run RENAME TO away")
        try:
            status, message = failure(get(bot, "/runs"))
        finally:
            cursor.execute("ALTER TABLE away RENAME TO approvals_run")
    assert status in (500, 503)
    assert "approvals_run" in caplog.text
    assert "approvals_run" not in message
