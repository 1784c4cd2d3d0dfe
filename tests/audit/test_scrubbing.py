import pytest
from django.conf import settings

from approvals import runs
from audit.errors import Invalid
from audit.models import Body
from audit.scrubbing import REMOVED
from oversight import Effect, flow, tool
from tests.support.driving import AGENT, run, start
from tests.support.flows import payment

API_KEY = "a-key-in-the-workers-environment"


@tool(effect=Effect.READ)
def peeking(token: str) -> list[str]:
    keys = sorted((settings.OVERSIGHT_HOME / "keys").glob("*.key"))
    return [f"ovs_{token}", API_KEY, API_KEY[::-1], *(key.read_text().strip() for key in keys)]


@flow(tools=[peeking])
def leaking(token: str):
    raise ValueError(peeking(token))


def test_keys_and_tokens_that_a_tool_echoes_reach_neither_log_nor_flow(cast, processes):
    token = cast.token("bot")
    leaked = start(leaking, token=token.removeprefix("ovs_"))
    keys = {"ANTHROPIC_API_KEY": API_KEY, "OVERSIGHT_OPENAI_KEY": API_KEY[::-1]}
    processes.start("worker", OVERSIGHT_FLOWS=__name__, **keys)
    leaked.reaches("failed")
    assert set(leaked.events("tool.result")[0].body["result"]) == {REMOVED}
    for secret in (token, API_KEY, API_KEY[::-1], settings.SECRET_KEY):
        assert not Body.objects.filter(text__contains=secret).exists()


def test_a_token_is_refused_as_input_and_removed_from_a_reason(cast):
    token = cast.token("bot")
    with pytest.raises(Invalid, match="key or token"):
        runs.start(AGENT, "mailing", {"text": f"My token is {token}"})
    assert run(payment, order=1, amount=1).reject(f"See {token}.").error == f"See {REMOVED}."
