"""What `bench.tour` does on the command line and from Python."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from audit import keys
from bench.work import require
from oversight import testing
from oversight.shop import seed
from oversight.shop.flows import support
from tests.support import driving
from tests.support.flows import payment

COMMANDS = [
    "user list",
    "token add bot",
    "token list",
    "policy check {policy}",
    "policy test {policy} --history",
    "candidate list",
    "candidate show {canary}",
    "eval {cases}",
    "subject find C-1",
    "subject export C-1 --out subject.json",
    "subject erase C-1",
    "audit key",
    "audit check",
    "audit report --out report.pdf",
    "audit export --out log.csv",
    "audit export --out refunds.zip --flow refund",
    "audit export --out log.zip",
    "audit verify log.zip --key {key}",
    "backup --out backup.zip",
]


def of(cast: Any, world: dict[str, Any]) -> dict[str, Callable[[], object]]:
    named = {"policy": seed.POLICY, "cases": seed.POLICY.with_name("cases.yaml")}
    named |= world | {"key": keys.verifier_key()}
    bot, asking = cast.bot.actor, {"customer_id": "C-1", "message": "Where is my order A-1003?"}

    def approved() -> None:
        paid = driving.run(payment, bot, order=1, amount=50).approve(cast.rob.actor)
        require(paid.status == "completed", "the payment completed")

    def simulated() -> None:
        require(testing.simulate(support, asking).status == "completed", "the simulation completed")

    return {
        "Python: start, play and approve a run": approved,
        "Python: simulate a run": simulated,
        **{f"oversight {line}": partial(_command, line, named) for line in COMMANDS},
    }


def _command(line: str, named: dict[str, Any]) -> None:
    words = [word.format_map(named) for word in line.split()]
    if "--out" in words:
        Path(words[words.index("--out") + 1]).unlink(missing_ok=True)
    ran = subprocess.run([sys.executable, "-m", "oversight", *words], capture_output=True)
    require(ran.returncode == 0, f"`{line}` succeeds: {ran.stdout[-500:]!r} {ran.stderr[-500:]!r}")
