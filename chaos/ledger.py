"""What happened outside Oversight, in files that no fault reaches."""

import json
import os
import threading
from pathlib import Path
from typing import Any

FOLDER = "CHAOS_FOLDER"  # The variable that tells a worker's tools where they are.


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: list[dict[str, Any]] = []
        self._read = 0
        self._lock = threading.Lock()
        path.touch()

    def note(self, **row: Any) -> None:
        """One write, so that a kill leaves the whole line or none of it."""
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(row)}\n".encode())

    def rows(self) -> list[dict[str, Any]]:
        with self._lock, self.path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._rows.append(json.loads(line))
                self._read += len(line)
            return self._rows


def take_effect(tool: str, key: str, **arguments: int) -> None:
    effects = Ledger(Path(os.environ[FOLDER], "effects.jsonl"))
    effects.note(tool=tool, key=key, arguments=arguments, worker=os.getpid())
