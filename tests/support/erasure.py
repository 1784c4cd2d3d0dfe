"""Flows about people, and looking for their text wherever it could be left."""

import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

from django.conf import settings
from django.db import connection

from approvals import runs
from audit.access import operator
from audit.erasure import erasing, requests
from oversight import Effect, approve_plan, flow, name_run, tag_steps, tool
from tests.audit.stored import exported
from tests.support.driving import AGENT, Driven, work

ANN, BEN = "customer-ann", "customer-ben"
ANNS, BENS = "AnnsMarkerText", "BensMarkerText"


@tool(effect=Effect.REVERSIBLE)
def unfile(note: str) -> str:
    return f"Unfiled {note}"


@tool(effect=Effect.REVERSIBLE, undo=unfile)
def file_note(note: str) -> str:
    return f"Filed {note}"


@tool(effect=Effect.IRREVERSIBLE)
def send(note: str) -> str:
    return f"Sent {note}"


@flow(tools=[file_note])
def filing(note: str) -> str:
    return file_note(note)


@flow(tools=[send], flows=[filing])
def single(note: str, ask: bool = False) -> str:
    name_run(f"About {note}", [note])
    filing(note)
    return send(note) if ask else note


@flow(tools=[file_note], flows=[filing])
def batch(notes: dict[str, str], planned: bool = False) -> list[str]:
    name_run(", ".join(notes.values()))
    summary = " and ".join(notes.values())
    if planned:
        approve_plan(
            "File them", [file_note.step(note=note) for note in (*notes.values(), summary)]
        )
    done = []
    for person, note in notes.items():
        with tag_steps(person):
            done.append(filing(note))
    file_note(summary)
    return done


def about(person, note, **input):
    run = Driven(runs.start(AGENT, single.name, {"note": note, **input}, subjects=[person]))
    work()
    return run


def later(days):
    return datetime.now(UTC) + timedelta(days=days)


def settle(days=0):
    """Does what the scheduler will have done by then."""
    erasing.sweep(later(days))
    while erasing.carry_out(now=later(days)):
        pass


def erase(person):
    erasure_id = requests.request(operator, person)
    settle()
    return erasure_id


def tables_with(text):
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            if text in repr(cursor.fetchall()):
                found.add(table)
    return found


def places_with(text):
    """Tables, the files in the home (SQLite's among them), and a new export."""
    # In another process: closing one of SQLite's files here would drop this one's locks on it.
    search = ["grep", "-rlF", text, str(settings.OVERSIGHT_HOME)]
    files = subprocess.run(search, capture_output=True, text=True).stdout.splitlines()
    found = {Path(path).name for path in files} | tables_with(text)
    with ZipFile(exported()) as archive:
        return found | {name for name in archive.namelist() if text.encode() in archive.read(name)}
