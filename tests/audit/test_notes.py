from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.proof.notes import (
    BadKey,
    BadNote,
    SignerKey,
    VerifierKey,
    open_note,
    open_seal,
    sign_note,
    sign_seal,
)
from tests.audit.exports import KEY, SIGNER
from tests.support.shared import shared_data

WITNESS = SignerKey("witness.example", bytes(32))
ROOT = b64encode(bytes(32)).decode()
NOTE = sign_seal(7, bytes(32), SIGNER).note


def test_the_published_note_verifies():
    folder = shared_data("vectors/signed-note")
    text, note = (folder / "example.vkey").read_text(), (folder / "example.note").read_bytes()
    key = VerifierKey.parse(text)
    assert str(key) == text.strip()
    assert open_note(note, key) == "This is an example message.\n"
    with pytest.raises(BadNote, match="does not match"):
        open_note(note.replace(b"message", b"massage"), key)


@given(st.binary(min_size=32, max_size=32), st.integers(0, 2**63 - 1))
def test_keys_and_seals_survive_their_text_form(seed, size):
    signer = SignerKey("example.org/log", seed)
    assert SignerKey.parse(signer.secret_text()) == signer
    seal = sign_seal(size, seed, signer)
    assert open_seal(seal.note, VerifierKey.parse(str(signer.verifier()))) == seal


def test_signatures_by_unknown_keys_are_skipped():
    longer = f"— post-quantum.example {b64encode(bytes(2424)).decode()}\n".encode()
    note = sign_seal(7, bytes(32), SIGNER, WITNESS).note + longer
    assert open_seal(note, KEY).size == 7
    assert open_note(note, WITNESS.verifier()) == f"example.org/log\n7\n{ROOT}\n"


def test_extension_lines_are_skipped():
    assert open_seal(sign_note(f"{KEY.name}\n7\n{ROOT}\nmore\n", SIGNER), KEY).size == 7


BAD_SEALS = {
    "changed": (NOTE.replace(b"\n7\n", b"\n8\n"), "does not match"),
    "same name, other key": (
        sign_seal(7, bytes(32), SignerKey(KEY.name, bytes(32))).note,
        "No sig",
    ),
    "also a false signature": (NOTE + SIGNER.signature_line("other\n").encode(), "does not match"),
    "unsigned": (NOTE.partition("—".encode())[0], "signature lines"),
    "no last newline": (NOTE[:-1], "newline"),
    "hyphen": (NOTE.replace("—".encode(), b"-"), "malformed"),
    "CRLF": (NOTE.replace(b"\n", b"\r\n"), "control character"),
    "not UTF-8": (b"\xff" + NOTE, "UTF-8"),
    "long": (b"a" * 2**20 + NOTE, "at most 1,048,576 bytes"),
    "many signatures": (NOTE + WITNESS.signature_line("a\n").encode() * 100, "at most 100"),
    "leading zero": (sign_note(f"{KEY.name}\n07\n{ROOT}\n", SIGNER), "a size"),
    "short root": (sign_note(f"{KEY.name}\n7\nAAAA\n", SIGNER), "a root"),
    "other origin": (sign_note(f"other\n7\n{ROOT}\n", SIGNER), "of the log 'other'"),
}


@pytest.mark.parametrize(("note", "cause"), BAD_SEALS.values(), ids=BAD_SEALS)
def test_a_bad_seal_is_refused(note, cause):
    with pytest.raises(BadNote, match=cause):
        open_seal(note, KEY)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has the form"),
        (str(KEY)[:-1], "has the form"),
        ("\udcff" + str(KEY), "has the form"),
        ("x" + str(KEY), "id does not match"),
        (f"a+00000000+{b64encode(bytes(33)).decode()}", "not an Ed25519 key"),
        (SIGNER.secret_text(), "private key"),
    ],
)
def test_a_bad_key_is_refused(text, cause):
    with pytest.raises(BadKey, match=cause):
        VerifierKey.parse(text)
