"""Exports built without a database, in a form that tests can tamper with."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

import orjson

from audit.events import Head, event, link
from audit.proof.merkle import leaf_hash, root_of
from audit.proof.notes import SignerKey, sign_seal
from audit.proof.verify import verify
from audit.values import canonical

SIGNER = SignerKey("example.org/log", bytes(range(32)))
KEY = SIGNER.verifier()


class Export:
    """Each letter of `streams` appends one event to the stream of that name."""

    def __init__(self, streams=""):
        self.entries, self.bodies, self.heads = [], [], {}
        for stream in streams:
            self.add(stream, "tool.result", {"amount": 100 + len(self.entries)})
        self.sign()

    def add(self, stream, type, body, **fields):
        made = link(self.heads.get(stream, Head(stream)), event(type, body, **fields))
        self.heads[stream] = made.head
        self.entries.append(made.line.encode())
        self.bodies.append(orjson.dumps({"salt": made.salt, "body": made.body}))

    def sign(self, key=SIGNER):
        seal = sign_seal(len(self.entries), root_of(map(leaf_hash, self.entries)), key)
        self.note = seal.note
        return seal

    def change(self, line, **fields):
        self.entries[line - 1] = canonical(orjson.loads(self.entries[line - 1]) | fields)

    def keep(self, *lines):
        self.entries = [self.entries[line - 1] for line in lines]
        self.bodies = [self.bodies[line - 1] for line in lines]

    def recompute_chains(self):
        last = {}
        for index, line in enumerate(self.entries):
            stream = orjson.loads(line)["stream"]
            self.change(index + 1, prev=last.get(stream))
            last[stream] = leaf_hash(self.entries[index]).hex()

    def members(self):
        return [
            ("entries.jsonl", b"".join(line + b"\n" for line in self.entries)),
            ("bodies.jsonl", b"".join(line + b"\n" for line in self.bodies)),
            ("seal.txt", self.note),
        ]

    def verify(self, *since):
        return verify(zipped(self.members()), KEY, since)


def zipped(members, method=ZIP_DEFLATED):
    file = io.BytesIO()
    with ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return file
