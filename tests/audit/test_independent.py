"""Go's sumdb/note and sumdb/tlog, as Debian packages them, judge our seals and proofs."""

import os
import shutil
import subprocess
import tempfile
from base64 import b64encode
from pathlib import Path

import orjson
import pytest

from audit import keys, sealer
from audit.access import operator
from audit.models import Leaf
from audit.proof import merkle
from audit.rotation import rotate
from tests.audit.stored import fill
from tests.audit.test_filtered import filtered, lines_of

GOPATH = Path("/usr/share/gocode")
pytestmark = pytest.mark.skipif(
    not (shutil.which("go") and (GOPATH / "src/golang.org/x/mod/sumdb").is_dir()),
    reason="Needs Debian's golang-go and golang-golang-x-mod-dev.",
)


def judged(cases, home):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "GOPATH": str(GOPATH),
        "GO111MODULE": "off",
        "GOPROXY": "off",
        "CGO_ENABLED": "0",
        # Kept between runs, as compiling takes far longer than the test.
        "GOCACHE": str(Path(tempfile.gettempdir(), f"oversight-go-cache-{os.getuid()}")),
    }
    done = subprocess.run(
        ["go", "run", Path(__file__).parent / "independent" / "main.go"],
        input=orjson.dumps(cases, default=lambda value: b64encode(value).decode()),
        env=environment,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().splitlines()


def test_go_accepts_our_seals_and_proofs_and_rejects_corrupted_ones(db, tmp_path):
    rotate(operator)
    seals = []
    for count in (1, 254, 1, 300, 477):
        fill("a", count)
        seals.append(sealer.seal())
    members = lines_of(filtered(seq__in=[1, 2, 255, 256, 700, 1033]))
    last = keys.last_seal()
    signed = {"key": str(keys.verifier_key()), "seal": last.note.decode()}
    good = [signed | {"kind": "seal", "seal": each.note.decode()} for each in seals]
    for leaf in Leaf.objects.filter(index__in=[0, 255, 256, 700, 1024, last.size - 1]):
        proof = merkle.inclusion_proof(leaf.index, last.size, sealer.subtree)
        case = {"kind": "inclusion", "index": leaf.index, "entry": leaf.entry.line, "proof": proof}
        good.append(signed | case)
    for old in seals:
        proof = merkle.consistency_proof(old.size, last.size, sealer.subtree)
        good.append(signed | {"kind": "consistency", "earlier": old.note.decode(), "proof": proof})
    steps = [orjson.loads(line) for line in members["proofs.jsonl"]]
    for step, line in zip(steps[:-1], members["entries.jsonl"], strict=True):
        step["entry"] = line.decode().removesuffix("\n")
    good.append(signed | {"kind": "filtered", "steps": steps})

    inclusion, consistency = good[6], good[-3]
    bad = [
        signed | {"kind": "seal", "seal": signed["seal"].replace(f"\n{last.size}\n", "\n7\n")},
        inclusion | {"entry": inclusion["entry"] + " "},
        inclusion | {"proof": [bytes(32), *inclusion["proof"][1:]]},
        consistency | {"proof": [*consistency["proof"][:-1], bytes(32)]},
        good[-1] | {"steps": [steps[0] | {"entry": "{}"}, *steps[1:]]},
    ]
    verdicts = judged(good + bad, tmp_path)
    assert verdicts[: len(good)] == ["ok"] * 17
    assert verdicts[len(good)].startswith("invalid signature")
    assert verdicts[len(good) + 1 :] == ["invalid transparency proof"] * 4
