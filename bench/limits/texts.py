"""The limits of what Oversight parses, each in the shapes that cost it most."""

import json
from functools import partial
from pathlib import Path

from approvals.policy import checks, importing
from approvals.policy.outside import effect_of
from approvals.policy.parse import parse
from approvals.policy.patterns.scripts import script_of
from approvals.policy.verdicts import Policy, Proposal
from audit.errors import Refused
from audit.proof import handovers, notes
from bench.limits import MIB, filled, limit
from oversight.api import bodies
from oversight.evals import reading
from tests.audit.exports import KEY, SIGNER, Export

LAYER = "organisation"
HERE = {"cwd": "/home/dev/project", "home": "/home/dev"}
GUARDED = "rules: [{allow: Bash}, {deny: Bash(git * -f *)}, {deny: Edit(**/keys/**/*.pem)}]"


def judge(policy: str, tool: str, **arguments: object) -> str:
    call = Proposal(tool, effect_of(tool, arguments), ["claude_code"], arguments, {}, None, HERE)
    return Policy([parse(policy, LAYER)]).judge(call).verdict


def check_policy(text: str) -> None:
    judge(text, "take", value=1)
    checks.findings(text, LAYER)


@limit("A policy, characters", 2_000_000)
def _policy(size: int) -> None:
    rule = "- ask: take\n  when: args.value > @\n  reason: Such an amount needs a second look.\n"
    check_policy(filled(size, rule, "rules:\n"))


@limit("A policy of unknown tools, characters", 2_000_000)
def _unknown(size: int) -> None:
    rule = "- deny: tool_@\n  reason: This tool is not to be used by any of our flows.\n"
    check_policy(filled(size, rule, "rules:\n"))


def condition(piece: str, before: str, after: str, size: int) -> None:
    when = filled(size, piece, before, after)
    check_policy(json.dumps({"rules": [{"ask": "take", "when": when}]}))


for shape, parts in {
    "sums": ("+1", "args.value", ">0"),
    "alternatives": ("||args.value==@", "false", "||false"),
    "fields": (".a", "args.value", ">0"),
    "indexes": ("[0]", "args.value", ">0"),
    "negations": ("!", "!", "true"),
}.items():
    limit(f"A condition of {shape}, characters", 2000)(partial(condition, *parts))


def pattern(tool: str, piece: str, size: int) -> None:
    rules = json.dumps({"rules": [{"deny": filled(size, piece, f"{tool}(", "b)", "a")}]})
    judge(rules, tool, command="a " * 5000, file_path="/home/dev/project/" + "a" * 30 + "/a" * 90)


limit("A command pattern, characters", 1000)(partial(pattern, "Bash", "a *"))
limit("A path pattern, characters", 1000)(partial(pattern, "Edit", "**/*a*/"))


def command(text: str) -> None:
    """Past a limit a command is not refused, but put to a person."""
    if judge(GUARDED, "Bash", command=text) != "allow":
        raise Refused(script_of(text).unread)


limit("A command of words, characters", 10_000)(lambda n: command(filled(n, " a", "git")))
limit("A command of quotes, characters", 10_000)(lambda n: command(filled(n, "'a'\"b\"", "echo ")))
limit("Parts of a command", 200)(lambda n: command(" | ".join(["git status"] * n)))
limit("Nesting of a command", 8)(lambda n: command("eval " * n + "ls"))
limit("Files of a command", 200)(lambda n: command("cat" + " a/b" * n))
limit("Here-documents", 20)(lambda n: command("cat <<E\na\nE\n" * n))


def path(text: str) -> None:
    if (verdict := judge(GUARDED, "Edit", file_path=text)) != "allow":
        raise Refused(verdict)


limit("A path, characters", 4096)(lambda n: path(filled(n, "a", f"{HERE['cwd']}/")))
limit("Names in a path", 100)(lambda n: path(HERE["cwd"] + "/keys" * (n - 3)))


@limit("Rules in a list of a settings file", 5000)
def _settings(size: int) -> None:
    text = json.dumps({"permissions": {"deny": [f"Bash(run {size} {n} *)" for n in range(size)]}})
    first = importing.merged(text, "settings.json", "rules: []\n", LAYER).text
    importing.merged(text.replace("run", "go"), "settings.json", first, LAYER)


def cases(name: str, text: str) -> None:
    Path(name).write_text(text)
    reading.read(Path(name), "receiving")


limit("Cases in a sheet", 10_000)(lambda n: cases("a.csv", "value\n" + "1\n" * n))
limit("Cases in lines", 10_000)(lambda n: cases("a.jsonl", '{"input": {"value": 1}}\n' * n))
limit("A sheet of long cases, bytes", 20 * MIB)(
    lambda n: cases("a.csv", filled(n, "a" * min(n // 2, 200_000) + "\n", "value\n", pad="\n"))
)
limit("Cases in YAML, characters", 2_000_000)(
    lambda n: cases("a.yaml", filled(n, f"- input: {{value: [{'word, ' * 40}]}}\n"))
)
limit("Nesting of a request", 32)(lambda n: bodies.parse(b'{"a":' * n + b"1" + b"}" * n))

SEAL = notes.sign_seal(0, bytes(32), SIGNER)


@limit("A seal, bytes", MIB)
def _seal(size: int) -> None:
    text = SEAL.note.decode().partition("\n\n")[0] + "\n"
    note = notes.sign_note(
        filled(size - len(SEAL.note), "a\n", after="a\n", pad="a").join([text, ""]), SIGNER
    )
    notes.open_seal(note, KEY)


@limit("Signatures of a seal", 100)
def _signatures(size: int) -> None:
    notes.open_seal(notes.sign_seal(0, bytes(32), *[SIGNER] * size).note, KEY)


@limit("Hand-overs", 1000)
def _handovers(size: int) -> None:
    keys = [SIGNER, *(notes.SignerKey(SIGNER.name, n.to_bytes(32)) for n in range(size))]
    handovers.succession(map(partial(handovers.sign_handover, last=SEAL), keys, keys[1:]), KEY)


def export(member: str, size: int) -> None:
    made = Export("a")
    lines = getattr(made, member)
    lines[0] = lines[0][:-1].ljust(size - 1) + b"}"
    made.sign()
    made.verify()


limit("A line of entries.jsonl, bytes", MIB)(partial(export, "entries"))
limit("A line of bodies.jsonl, bytes", 64 * MIB)(partial(export, "bodies"))
