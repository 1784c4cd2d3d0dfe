"""`oversight init`, which writes a small working project (docs/tutorial.md)."""

import shlex
import sys
from argparse import ArgumentParser
from pathlib import Path

HERE = Path(__file__).parent
FILES = ("invoices.py", "policy.yaml", "test_invoices.py")
IGNORE = ".oversight/\n__pycache__/\n"
NEXT = """\
Wrote {names} in {folder}. Next:

{enter}  python -m pip install pytest && python -m pytest
  export OVERSIGHT_FLOWS=invoices
  oversight user add rita --role reviewer --group finance
  oversight user add bot --role agent
  oversight policy load policy.yaml
  export TOKEN=$(oversight token add bot)
  oversight serve &
  curl -s --retry 60 --retry-connrefused --retry-delay 1 http://127.0.0.1:8000/api/v1/runs \\
    -H "Authorization: Bearer $TOKEN" -H "Content-Type: application/json" -d '{{
      "flow": "settle_invoice",
      "input": {{"supplier": "acme", "text": "Invoice 4711. Total: 240.00 EUR"}}}}'

Then sign in as rita at http://127.0.0.1:8000, where the payment waits."""


def main(arguments: list[str]) -> None:
    parser = ArgumentParser("oversight init", description="Write a flow, a policy and a test.")
    parser.add_argument("folder", nargs="?", default=".", type=Path, metavar="DIR")
    folder = parser.parse_args(arguments).folder
    try:
        _write(folder)
    except OSError as error:
        sys.exit(f"{error.filename or folder} cannot be written: {error.strerror}.")
    enter = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    print(NEXT.format(names=", ".join(FILES), folder=folder.resolve(), enter=enter))


def _write(folder: Path) -> None:
    if taken := [
        name for name in FILES if (folder / name).exists() or (folder / name).is_symlink()
    ]:
        sys.exit(f"Nothing was written, because {folder} already has {', '.join(taken)}.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        with (folder / name).open("xb") as file:
            file.write((HERE / f"{name}-tpl").read_bytes())
    try:
        with (folder / ".gitignore").open("x") as ignore:
            ignore.write(IGNORE)
    except FileExistsError:
        print("Add .oversight/ to your .gitignore: it will hold keys and the database.\n")
