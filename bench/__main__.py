import argparse
import json
import pkgutil
import signal
import sys
from contextlib import nullcontext
from importlib import import_module

from bench import workloads
from bench.contest import SYSTEMS
from bench.stage import Unfit, servers


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description="Measures on the servers in DATABASE_URL and REDIS_URL, in a database and a "
        "queue of its own, or on throwaway servers without them.",
    )
    names = parser.add_subparsers(dest="workload", required=True)
    for found in pkgutil.iter_modules(workloads.__path__):
        module = import_module(f"bench.workloads.{found.name}")
        options = names.add_parser(
            found.name,
            help=str(module.__doc__).partition("\n")[0],
            description=module.__doc__,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        options.add_argument("--json", action="store_true", help="print one JSON object")
        for name, (default, meaning) in module.OPTIONS.items():
            kind = {"action": "store_true"} if default is False else {"type": positive}
            options.add_argument(f"--{name}", default=default, help=meaning, **kind)
        if module.COMPARES:
            options.add_argument("--only", nargs="+", choices=SYSTEMS, default=[*SYSTEMS])
        options.set_defaults(measure=module.measure)
    return parser.parse_args(arguments)


def main() -> None:
    options = parse()
    # Unwinds, so that the processes, the database and the servers are removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    try:
        with nullcontext() if getattr(options, "sqlite", False) else servers() as found:
            figures, text = options.measure(found, options)
    except Unfit as error:
        sys.exit(f"Nothing was measured: {error}")
    print(json.dumps(figures) if options.json else text)


if __name__ == "__main__":
    main()
