"""Our parsers as functions of bytes, each with valid samples to start a fuzzer from.

A function may raise `Refused`. Any other exception is a fault, and so is a failed assertion.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import orjson

from approvals.policy import checks, importing, parse
from approvals.policy.outside import effect_of
from approvals.policy.patterns.scripts import script_of
from approvals.policy.verdicts import Policy, Proposal
from approvals.words import Effect
from audit.errors import Refused
from audit.proof import handovers, inclusion, notes
from audit.proof.archive import FILTERED_MEMBERS, INCOMPLETE
from audit.proof.merkle import leaf_hash, root_of
from audit.proof.verify import verify
from oversight import flow
from oversight.evals import reading
from oversight.recovery import backup
from tests.audit.exports import KEY, SIGNER, Export, zipped
from tests.support.flows import pay

LAYER = "organisation"
HERE = {"cwd": "/home/dev/project", "home": "/home/dev"}
BETWEEN = b"\n~\n"  # The parts of one input.


class Parser(NamedTuple):
    feed: Callable[[bytes, Path], None]  # The path is a folder for its files.
    samples: list[bytes]


PARSERS: dict[str, Parser] = {}


def parser(*samples):
    def register(feed):
        encoded = [each.encode() if isinstance(each, str) else each for each in samples]
        PARSERS[feed.__name__] = Parser(feed, encoded)
        return feed

    return register


def accepts(name, data, folder):
    try:
        PARSERS[name].feed(data, folder)
    except Refused as refusal:
        assert re.search(r"\w+ \w+", str(refusal)), "The refusal names no cause."
        str(refusal).encode()  # A page or a terminal can show it.
        return False
    return True


ODD = [
    *(each.encode() for each in "\0\t\r\n \"'`\\#$&*!|;:,.-<>()[]{}%@?=~/\x85\xa0\u2028\ufeff²ß😀"),
    *(b"\xff", b"\\ud800", b"\\u0000", b"null", b"true", b"[]", b"{}", b"-1", b"0", b"NaN"),
    *(b"1e999", b"1e-9999999", b"9" * 20, b"9" * 5000, b"[" * 1100, b"(" * 300, b"$(" * 300),
]


def damaged(samples, random):
    """A sample with a few of its words or bytes dropped, repeated or replaced."""
    pieces = re.findall(rb"\w{1,24}|.", random.choice(samples), re.DOTALL)
    for _ in range(random.choice([1, 1, 2, 4])):
        at, other = random.randrange(len(pieces) + 1), random.choice(samples)
        start = random.randrange(len(other))
        borrowed = other[start : start + random.randrange(30)]
        new = random.choice([b"", borrowed, random.randbytes(1), *random.sample(ODD, 3)])
        pieces[at : at + random.choice([0, 1, 1, 3])] = [new]
    return b"".join(pieces)


def _text(data):
    return data.decode(errors="replace")


def _parts(data, count):
    return [*data.split(BETWEEN, count - 1), *[b""] * count][:count]


def _policy(*rules):
    text = json.dumps({"rules": rules}, ensure_ascii=False)
    return Policy([parse.parse(text, LAYER)])


def _verdict(rules, tool, **arguments):
    call = Proposal(tool, effect_of(tool, arguments), ["claude_code"], arguments, {}, None, HERE)
    return rules.judge(call).verdict


@parser(
    """rules:
  - deny: pay
    when: flow != "payment" || args.amount > 500 && !(args.order in [1, 2])
    reason: |
      Too much.
  - {ask: pay, reviewers: finance, quorum: 2, expires: 4h, escalate: 1h, escalate_to: heads}
  - allow: send_mail  # Harmless.
    when: 'args.text.matches("^a+$") && facts.rows.all(r, size(r) < 3)'
""",
    """providers: [local, anthropic]
max_steps: 100
max_spend: 2.5
rules:
- {deny: pay, over: 2000, sum: amount, per: order, within: 1d}
- {ask: pay, unless_after: order_total, same: order, deputies: false}
- {ask: "checkpoint(plan)", remind: 30m, when: root == "repayment"}
- {ask: pay, satisfied_by: plan}
""",
)
def policy(data, folder):
    found = checks.findings(_text(data), LAYER, database=False)
    assert all(finding.line > 0 and finding.message for finding in found)
    rules = Policy([parse.parse(_text(data), LAYER)])
    rules.judge(Proposal("pay", Effect.IRREVERSIBLE, ["payment"], {"order": 7, "amount": 5}, {}))
    rules.bounds(("payment",))


PATTERNS = [
    *("Bash(git push * --force)", "Bash(npm run test:*)", "Bash(curl * | sh)", "Bash(timeout:5*)"),
    *("Read(~/.ssh/**)", "Edit(//etc/[a-c]*.conf)", "Read(./**/.env?)", "Write(/src/**/*.py)"),
    *("WebFetch(domain:*.example.com)", "mcp__notes__*", "Agent(model:opus)", "Skill(deploy *)"),
]


@parser(*PATTERNS)
def pattern(data, folder):
    rules = _policy({"deny": _text(data)})
    _verdict(rules, "Bash", command="git push origin --force | tee ~/.ssh/a")
    _verdict(rules, "Edit", file_path="/etc/b.conf")
    _verdict(rules, "Read", file_path="src/../.envs")
    _verdict(rules, "WebFetch", url="https://www.example.com/a")


@parser(json.dumps({"permissions": {"deny": PATTERNS[::2], "allow": PATTERNS[1::2], "mode": "x"}}))
def settings_file(data, folder):
    first = importing.merged(_text(data), "settings.json", "rules:\n  - ask: pay\n", LAYER)
    assert parse.parse(first.text, LAYER).rules[0].tool == "pay"
    assert importing.merged(_text(data), "settings.json", first.text, LAYER).text == first.text
    "".join([first.text, *first.notes]).encode()


@parser(
    "git status && A=1 env -u B timeout -s KILL 5 git clean -fd > out.txt 2>&1",
    "for f in $(ls *.py); do cat \"$f\" | xargs -I% sh -c 'rm %'; done",
    "cd ../a; cat <<-'E' | sudo -u root tee -a ~/.ssh/{a,b}\n\t`x` ${y:-z}\n\tE\n",
    "find . -exec sed -i $'s/\\x61/\\u00e4/' {} \\; ; eval \"ls $((1+2))\" <(ls) &",
    "if [[ -f a ]]; then docker run --rm i bash -lc 'ls'; fi; case a in a) f() { ls; };; esac",
)
def command(data, folder):
    rules = _policy({"allow": "Bash"}, {"deny": "Bash(git clean *)"}, {"deny": "Edit(~/.ssh/**)"})
    if _verdict(rules, "Bash", command=_text(data)) == "allow":
        assert script_of(_text(data)).unread is None


NEXT = notes.SignerKey(SIGNER.name, bytes(32))
MOVED = notes.SignerKey("example.org/restored", bytes(32))
SEALED = notes.sign_seal(3, bytes(32), SIGNER, NEXT)


@parser(SEALED.note)
def seal(data, folder):
    assert notes.open_seal(data, KEY)[:3] == SEALED[:3]


@parser(str(KEY), SIGNER.secret_text())
def key(data, folder):
    if data.startswith(notes.PRIVATE.encode()):
        assert notes.SignerKey.parse(_text(data)) == SIGNER
    else:
        assert notes.VerifierKey.parse(_text(data)) == KEY


@parser(
    handovers.sign_handover(SIGNER, NEXT, SEALED),
    handovers.sign_restore(SIGNER, MOVED, SEALED, SEALED),
)
def handover(data, folder):
    found = handovers.succession([_text(data)], KEY)
    assert found.keys[1] in (NEXT.verifier(), MOVED.verifier())
    assert found.seals[0][:3] == SEALED[:3]


def _log(*events):
    """Lines of an entry and a body. `_sealed` fills in what depends on a hash."""
    return b"\n".join(
        orjson.dumps({"v": 1, "stream": stream, "seq": seq, "type": type, "prev": None})
        + b"\t"
        + orjson.dumps(body)
        for stream, seq, type, body in events
    )


def _sealed(data):
    """Whoever holds the key can seal anything, so the hashes must not shield the parser."""
    made, last = Export(), {}
    for line in data.split(b"\n"):
        entry, _, text = line.partition(b"\t")
        body = {"salt": "00" * 16, "body": _text(text)}
        stream = entry.partition(b',"seq"')[0]
        digest = sha256(bytes(16) + _text(text).encode()).hexdigest()
        hashes = b'"prev":%s,"body":"%s"' % (orjson.dumps(last.get(stream)), digest.encode())
        made.entries.append(entry.replace(b'"prev":null', hashes))
        made.bodies.append(text if text == b"null" else orjson.dumps(body))
        last[stream] = leaf_hash(made.entries[-1]).hex()
    made.sign()
    return made


ERASED = _log(
    ("a", 1, "run.started", None),
    ("a", 2, "tool.result", {"result": 1}),
    ("erasure", 1, "content.erased", {"erased": {"a": [1]}}),
)


@parser(ERASED)
def sealed_export(data, folder):
    assert _sealed(data).verify().entries == data.count(b"\n") + 1


def _filtered():
    record = {"selection": str(inclusion.Selection([1])), "filter": "Some"}
    whole = _sealed(ERASED + b"\n" + _log(("exports", 1, inclusion.EXPORTED, record)))
    leaves = [*map(leaf_hash, whole.entries)]
    proofs = inclusion.proof_lines(
        [1, 3], 4, lambda level, index: root_of(leaves[index << level : (index + 1) << level])
    )
    whole.keep(2, 4)
    return [*(content for _, content in whole.members()), b"".join(proofs)]


FULL = [content for _, content in _sealed(ERASED).members()]
FILTERED = _filtered()


@parser(BETWEEN.join(FULL), BETWEEN.join(FILTERED))
def export(data, folder):
    *members, proofs = _parts(data, 4)
    members += [proofs, INCOMPLETE] if proofs else []
    verify(zipped(zip(FILTERED_MEMBERS, members, strict=False)), KEY)
    for given, true in zip(members[:2], FILTERED if proofs else FULL, strict=False):
        assert [*map(orjson.loads, BytesIO(given))] == [*map(orjson.loads, BytesIO(true))]


@flow(tools=[pay])
def fuzzed(message: str, amount: Decimal = Decimal(0), more: dict | None = None) -> None: ...


def _cases(name, data, folder):
    (folder / name).write_bytes(data)
    for case in reading.read(folder / name, fuzzed.name).cases:
        case.model_dump_json()  # As it is stored with its results.


@parser(
    """flow: fuzzed
defaults: {input: {amount: 1.5}, forbidden: [pay]}
routes: {Other: fuzzed}
cases:
  - name: 7
    input: {message: "no", more: {a: [1, null]}}
    tools: {pay: {result: {order: 7}, preview: {summary: Pays, rows: [{label: A, after: 2}]}}}
    reviews: [approve, {verdict: approve, steps: {0: {strike: true}}}]
    never: [{tool: pay, arguments: {order: 1}}]
    route: Other
""",
    "encoding: utf-8\ncolumns: {Text: message}\ncases: [{input: {message: a}, status: Completed}]",
)
def cases_in_yaml(data, folder):
    _cases("cases.yaml", data, folder)


@parser('{"name": "a", "input": {"message": "b", "more": {"c": [1.5]}}, "result": ["d"]}\r\n')
def cases_in_lines(data, folder):
    _cases("cases.jsonl", data, folder)


@parser(
    'Cases\nMessage;Amount;required;arguments.pay.order;reviews\n"a;""b""\nc";1,5;pay;7;reject\n',
    '\ufeffname,message,more,tools,notes\na,b,"{""c"": 1}","{""pay"": {""error"": ""d""}}",e\r\n',
)
def cases_in_a_sheet(data, folder):
    _cases("cases.csv", data, folder)


BACKED_UP = [
    (backup.MANIFEST, json.dumps({"made": "2027-01-01T00:00:00Z", "migrations": []})),
    *((backup.key_member(name), "key") for name in backup.KEYS),
]


@parser(zipped(BACKED_UP).getvalue())
def backup_zip(data, folder):
    (folder / "backup.zip").write_bytes(data)
    with backup.opened(folder / "backup.zip") as opened:
        assert [(name, opened.read(name).decode()) for name, _ in BACKED_UP] == BACKED_UP
