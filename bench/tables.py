"""One export of the tables workload: `python -m bench.tables FORMAT EVENTS`."""

import json
import sys
from pathlib import Path

import django

from bench.evidence import cost


def export(format: str, events: int) -> dict[str, float]:
    from audit.access import operator
    from audit.exports.formats import write_file

    path = Path(f"log.{format}")

    def work() -> None:
        assert (write_file(path, operator, format, {}) or 0) >= events // 10 * 10

    return cost(format, work) | {f"{format}, MB": path.stat().st_size / 10**6}


if __name__ == "__main__":
    django.setup()
    print(json.dumps(export(sys.argv[1], int(sys.argv[2]))), flush=True)
