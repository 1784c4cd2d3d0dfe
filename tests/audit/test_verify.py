import io
import re
from contextlib import suppress
from zipfile import ZIP_BZIP2

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.proof.archive import BadExport
from audit.proof.notes import SignerKey
from audit.proof.verify import verify
from tests.audit.exports import KEY, Export, zipped

STREAMS = "abacab"


def fails(export, message, *since):
    with pytest.raises(BadExport, match=re.escape(message)):
        export.verify(*since)


def put(lines, line, content):
    lines[line - 1] = content


def shift_salt(export):
    body = orjson.loads(export.bodies[1])
    shifted = {"salt": body["salt"] + body["body"][:2].encode().hex(), "body": body["body"][2:]}
    export.bodies[1] = orjson.dumps(shifted)


@given(st.text("abc", max_size=40))
def test_an_intact_export_verifies(streams):
    seal, count, erased, *_ = Export(streams).verify()
    assert (seal.size, count, erased) == (len(streams), len(set(streams)), 0)


def test_unknown_types_and_fields_are_accepted():
    export = Export()
    export.add("a", "not.invented.yet", {}, colour=["red", {"shade": 2}])
    assert export.sign() == export.verify().seal


CORRUPTIONS = {
    "field changed": (
        lambda e: e.change(3, actor="other"),
        "line 3 (stream 'a', seq 2) does not have the hash that line 5",
    ),
    "whitespace added": (lambda e: put(e.entries, 1, e.entries[0] + b" "), "line 1 (stream 'a'"),
    "end of a stream changed": (
        lambda e: e.change(4, actor="other"),
        "line 4 (stream 'c', seq 1), line 5 (stream 'a', seq 3), line 6 (stream 'b', seq 2).",
    ),
    "first entry chained": (lambda e: e.change(2, prev="00"), "line 2 (stream 'b', seq 1) begins"),
    "entry removed": (lambda e: e.keep(1, 2, 4, 5, 6), "line 4 (stream 'a', seq 3) stands where"),
    "entry repeated": (lambda e: e.keep(1, 2, 2, 3, 4, 5), "line 3 (stream 'b', seq 1) stands"),
    "stream reordered": (lambda e: e.keep(3, 2, 1, 4, 5, 6), "line 1 (stream 'a', seq 2) stands"),
    "streams swapped": (lambda e: e.keep(2, 1, 3, 4, 5, 6), "Lines 1 to 6 do not give the sealed"),
    "stream removed": (lambda e: e.keep(1, 2, 3, 5, 6), "covers 6 entries and the export ends"),
    "tail cut": (lambda e: e.keep(1, 2, 3), "ends after line 3"),
    "entry added": (lambda e: e.add("d", "x", {}), "line 7 (stream 'd', seq 1) is beyond the 6"),
    "body changed": (
        lambda e: put(e.bodies, 2, e.bodies[1].replace(b":101", b":999")),
        "line 2 (stream 'b', seq 1) has a body that does not match",
    ),
    "body moved into the salt": (shift_salt, "line 2 (stream 'b', seq 1) has a malformed line"),
    "text added beside a body": (
        lambda e: put(e.bodies, 2, b'{"body":"Forged",' + e.bodies[1][1:]),
        "line 2 (stream 'b', seq 1) has a malformed line",
    ),
    "body removed": (lambda e: put(e.bodies, 3, b"null"), "line 3 (stream 'a', seq 2) has no body"),
    "bodies cut": (lambda e: e.bodies.pop(), "line 6 (stream 'b', seq 2) has no line in bodies"),
    "entries cut": (lambda e: e.entries.pop(), "entries.jsonl has no line 6"),
    "entry not JSON": (lambda e: put(e.entries, 2, b"\xff"), "line 2 is not JSON"),
    "entry nested deeply": (lambda e: put(e.entries, 2, b"[" * 10**5), "line 2 is not JSON"),
    "entry not an object": (lambda e: put(e.entries, 2, b"[]"), "line 2 is not in format 1"),
    "later format": (lambda e: e.change(2, v=2), "line 2 is not in format 1"),
    "seq not a number": (lambda e: e.change(2, seq=True), "line 2 lacks a valid"),
    "stream not text": (lambda e: e.change(2, stream=[]), "line 2 lacks a valid"),
    "entry too long": (lambda e: e.change(2, x="x" * 2**20), "2 of entries.jsonl is over 1 MiB"),
    "body too long": (lambda e: put(e.bodies, 2, b" " * (2**26 + 1)), "is over 64 MiB"),
    "other key": (lambda e: e.sign(SignerKey(KEY.name, bytes(32))), "seal.txt is not valid"),
}


@pytest.mark.parametrize(("corrupt", "message"), CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_a_corruption_is_named(corrupt, message):
    export = Export(STREAMS)
    corrupt(export)
    fails(export, message)


@pytest.mark.parametrize(
    "line", [b"", b"[]", b"{}", b'{"salt":1}', b'{"salt":"%s","body":1}' % (b"0" * 32)]
)
def test_a_malformed_body_is_named(line):
    export = Export(STREAMS)
    export.bodies[0] = line
    fails(export, "line 1 (stream 'a', seq 1) has a malformed line")


@given(st.integers(0, 5), st.integers(0, 10**4), st.integers(1, 255))
def test_no_changed_byte_of_an_entry_goes_unnoticed(index, at, bits):
    export = Export(STREAMS)
    line = bytearray(export.entries[index])
    line[at % len(line)] ^= bits
    export.entries[index] = bytes(line)
    with pytest.raises(BadExport):
        export.verify()


def test_the_largest_body_verifies_even_if_quoting_doubles_it():
    export = Export()
    export.add("a", "tool.result", {"text": '"' * 2**23})
    assert export.sign() == export.verify().seal


def test_a_long_list_of_suspects_is_cut_short():
    export = Export("abcdefghijklm")
    export.change(12, actor="other")
    fails(export, "line 10 (stream 'j', seq 1) or one of 3 more.")


def test_a_stream_name_cannot_steer_the_terminal():
    export = Export("a")
    export.change(1, stream="\x1b[2J\n", seq=2)
    fails(export, r"(stream '\x1b[2J\n', seq 2)")


def grown():
    export = Export()
    seals = [export.sign()]
    for stream in STREAMS:
        export.add(stream, "tool.result", {})
        seals.append(export.sign())
    return export, seals


def test_an_export_extends_each_of_its_earlier_seals():
    export, seals = grown()
    assert export.verify(*seals).seal == seals[-1]


def test_a_cut_by_the_key_holder_shows_against_an_earlier_seal():
    export, seals = grown()
    export.keep(1, 2, 3)
    assert export.sign() == export.verify().seal
    fails(export, "cut short after line 3", seals[5])


def test_earlier_seals_say_where_a_chain_was_recomputed():
    export, seals = grown()
    export.change(3, actor="other")
    export.recompute_chains()
    fails(export, "Lines 3 to 6 do not give the sealed root", seals[2])
    assert export.sign() == export.verify().seal
    fails(export, "Lines 3 to 4 are not what the earlier seal covers", seals[4], seals[2])
    fails(export, "Lines 1 to 6 are not what the earlier seal covers", seals[6])


def erasing(export, erased, *lines):
    export.add("log", "content.erased", {"erased": erased})
    export.sign()
    for line in lines:
        export.bodies[line - 1] = b"null"
    return export


def test_erased_bodies_verify():
    assert erasing(Export(STREAMS), {"a": [3, 1, 2], "c": [1]}, 1, 4, 5).verify().erased == 3


def test_an_erasure_covers_only_what_it_names():
    export = erasing(Export(STREAMS), {"a": [1], "b": [2]}, 1, 3, 5, 6)
    fails(export, "line 3 (stream 'a', seq 2) has no body")


def test_an_erasure_covers_nothing_that_comes_after_it():
    export = erasing(Export(), {"a": [1]})
    export.add("a", "tool.result", {})
    fails(erasing(export, {}, 2), "line 2 (stream 'a', seq 1) has no body")


def test_an_erasure_must_be_sealed():
    export = Export(STREAMS)
    note = export.note
    erasing(export, {"a": [1]}, 1).note = note
    fails(export, "line 7 (stream 'log', seq 1) is beyond")


@pytest.mark.parametrize("type", ["policy.published", "content.erased"])
def test_some_bodies_may_never_be_missing(type):
    export = Export()
    export.add("a", type, {"erased": {}})
    fails(erasing(export, {"a": [1]}, 1), "never erased")


@pytest.mark.parametrize("erased", [None, [], {"a": 1}, {"a": ["1"]}, {"a": [-1]}])
def test_a_malformed_erasure_is_named(erased):
    fails(erasing(Export("a"), erased), "line 2 (stream 'log', seq 1) is an erasure that does not")


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("pack", "message"),
    [
        (lambda members: io.BytesIO(b"text"), "not a readable zip"),
        (lambda members: zipped(members[:2]), "has no seal.txt"),
        (lambda members: zipped([("seal.txt", b""), *members]), "seal.txt more than once"),
        (lambda members: zipped([*members, ("./seal.txt", b"")]), "which no seal covers"),
        (lambda members: zipped(members, ZIP_BZIP2), "other than deflate"),
    ],
)
def test_a_malformed_zip_is_refused(pack, message):
    with pytest.raises(BadExport, match=message):
        verify(pack(Export(STREAMS).members()), KEY)


def test_a_damaged_zip_is_refused_or_still_holds_the_same_log():
    export = Export("a")
    seal, whole = export.sign(), zipped(export.members()).getvalue()
    for at in range(len(whole)):
        with pytest.raises(BadExport):
            verify(io.BytesIO(whole[:at]), KEY)
        for bits in (1, 255):
            damaged = whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :]
            with suppress(BadExport):
                assert verify(io.BytesIO(damaged), KEY).seal == seal
