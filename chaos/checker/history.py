"""An export, the ledger of effects, people's receipts, and the status of each run."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

Row = dict[str, Any]


@dataclass
class History:
    lines: list[bytes]
    bodies: list[Row]
    seal: str
    key: str
    events: list[Row]  # Entries in tree order, each with its parsed body as `content`.
    effects: list[Row]
    receipts: list[Row]
    statuses: dict[str, str]

    def of(self, *types: str) -> list[Row]:
        return [event for event in self.events if event["type"] in types]

    def runs(self) -> dict[str, list[Row]]:
        runs = defaultdict(list)
        for event in self.events:
            if event["stream"].startswith("run/"):
                runs[event["stream"].removeprefix("run/")].append(event)
        return runs

    def counts(self) -> Counter[str]:
        counts = Counter(f"runs {status}" for status in self.statuses.values())
        told = ("policy.published", "halt.set", "checkpoint.voted", "step.late", "run.held")
        counts.update(event["type"] for event in self.of(*told))
        counts.update(f"checkpoints: {e['kind']}" for e in self.of("checkpoint.opened"))
        counts.update(f"decisions: {e['verdict']}" for e in self.of("checkpoint.decided"))
        counts.update(f"tool errors: {e['content']['cause']}" for e in self.of("tool.error"))
        return counts + Counter(events=len(self.events), effects=len(self.effects))


def place(event: Row) -> str:
    return f"{event['stream']} #{event['seq']}"


def read(folder: Path) -> History:
    with ZipFile(folder / "log.zip") as export:
        lines = export.read("entries.jsonl").splitlines()
        bodies = _rows(export.read("bodies.jsonl"))
        seal = export.read("seal.txt").decode()
    pairs = zip(lines, bodies, strict=True)
    return History(
        lines,
        bodies,
        seal,
        key=(folder / "key.txt").read_text(),
        events=[json.loads(line) | {"content": json.loads(body["body"])} for line, body in pairs],
        effects=_rows((folder / "effects.jsonl").read_bytes()),
        receipts=_rows((folder / "receipts.jsonl").read_bytes()),
        statuses=json.loads((folder / "runs.json").read_text()),
    )


def _rows(lines: bytes) -> list[Row]:
    return [json.loads(line) for line in lines.splitlines()]
