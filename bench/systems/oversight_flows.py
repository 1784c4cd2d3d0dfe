"""The module in OVERSIGHT_FLOWS, which every Oversight process of the benchmark loads."""

import os
import socket

from django.conf import settings

from bench.work import payload
from oversight import Effect, anything, approve_plan, decide, flow, tool

# Keeps these wake-ups and those of real workers on the same Redis apart.
settings.CELERY_BROKER_TRANSPORT_OPTIONS["global_keyprefix"] = os.environ["BENCH_KEY_PREFIX"]

ORDER = 7
ENDINGS = "BENCH_ENDINGS"  # A port on which the benchmark hears that a flow returns.
_port, _out = int(os.environ.get(ENDINGS, 0)), socket.socket(type=socket.SOCK_DGRAM)


@tool(effect=Effect.READ)
def read(order: int, text: str) -> str:
    return payload(text)


@tool(effect=Effect.REVERSIBLE)
def write(order: int, text: str) -> str:
    return payload(text)


@tool(effect=Effect.IRREVERSIBLE)
def pay(order: int, text: str) -> str:
    return payload(text)


TOOLS = {each.name: each for each in (read, write, pay)}


@flow(tools=[read, write, pay], plan_first=True)
def follow(steps: list[str], laps: int, text: str) -> str:
    for step in steps * laps:
        if step == "write":
            plan = [each.step(order=ORDER, text=anything) for each in (write, pay)]
            approve_plan("Write, then pay", plan)
        if step == "model":
            text = decide(str, "What follows from this?", data=text, stand_in=payload)
        else:
            text = TOOLS[step](ORDER, text)
    if _port:
        _out.sendto(b".", ("127.0.0.1", _port))
    return text


def policy() -> str:
    """A hundred rules, five for each of twenty tools. Every call evaluates its tool's five."""
    names = [*TOOLS, *(f"other_{number}" for number in range(20 - len(TOOLS)))]
    rules = [
        f"- {verdict}: {name}\n  when: {condition}\n"
        for name in names
        for verdict, condition in [
            ("deny", 'root != "follow"'),
            ("deny", "args.order < 0"),
            ("ask", "args.order > 1000"),
            ("ask", 'effect == "irreversible" && args.order > 5'),
            ("allow", "args.order in [1, 2, 3]"),
        ]
    ]
    return f"rules:\n{''.join(rules)}"
