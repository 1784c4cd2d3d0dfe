"""Replays the recorded tau-bench retail trials as a flow, for a worker to load."""

import os
from contextlib import suppress
from typing import Any

from oversight import NotDone, Rejected, flow
from tests.support.tau import Recorded

RECORDED = Recorded(os.environ["TAU_RETAIL"])


def new_function():
    def replay(trial: int, place: int, arguments: dict[str, Any]) -> str:
        return RECORDED.play(trial, place, arguments)

    return replay


TOOLS = RECORDED.tools(new_function)


@flow(tools=list(TOOLS.values()))
def retail(trial: int) -> None:
    for place, call in enumerate(RECORDED.trials[trial]):
        with suppress(NotDone, Rejected):
            TOOLS[call["name"]](trial, place, call["arguments"])
