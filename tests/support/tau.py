"""Replays recorded tau-bench retail trials (Sierra, MIT licence) as a flow."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from oversight import Effect, NotDone, Rejected, flow, tool
from tests.support.ledger import note

DATA = Path(os.environ["TAU_RETAIL"])
TRIALS = [
    [message["tool_call"] for message in json.loads(line)["messages"] if "tool_call" in message]
    for line in (DATA / "trajectories.jsonl").read_text().splitlines()
]


def recorded_tool(name, effect):
    def replay(trial: int, place: int, arguments: dict[str, Any]) -> str:
        note("ran", trial, place, arguments)
        call = TRIALS[trial][place]
        if call["status"] == "error":
            raise NotDone(call["result"])
        return call["result"]

    replay.__name__ = name
    return tool(effect=Effect.IRREVERSIBLE if effect == "write" else Effect.READ)(replay)


TOOLS = {
    described["name"]: recorded_tool(described["name"], described["effect"])
    for described in json.loads((DATA / "tools.json").read_text())
}


@flow(tools=list(TOOLS.values()))
def retail(trial: int) -> None:
    for place, call in enumerate(TRIALS[trial]):
        with suppress(NotDone, Rejected):
            TOOLS[call["name"]](trial, place, call["arguments"])
