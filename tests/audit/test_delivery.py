import re
from base64 import b64decode
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256

import orjson
import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from audit import keys, log, sealer
from audit.access import operator
from audit.models import Body, Entry, Watch
from audit.proof.handovers import succession
from audit.proof.notes import open_seal
from audit.rotation import rotate
from audit.witness.delivery import deliver_seals
from audit.witness.destinations import from_environment
from tests.audit.outside import Authority, mail_server, web_server
from tests.audit.stored import fill, verified
from tests.support.backend import ROOT
from tests.support.servers import free_port, wait_for

MAIL = {"SMTP": "smtp://127.0.0.1", "MAIL_FROM": "log@example.org", "MAIL_TO": "a@example.org"}


def environment(**values):
    return {f"OVERSIGHT_SEAL_{name}": str(value) for name, value in values.items()}


@pytest.fixture
def configure(db, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    fill("a", 3)
    return lambda **values: monkeypatch.setattr(
        settings, "OVERSIGHT_SEALS", from_environment(environment(**values))
    )


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


def later(times=1):
    """The scheduler's rounds, once each destination is due again."""
    for _ in range(times):
        Watch.objects.update(due=datetime.now(UTC))
        sealer.seal()
        deliver_seals()


def logged():
    return [(each.type.removeprefix("seal."), each.body["to"]) for each in log.read("seals")]


def test_a_timestamped_seal_reaches_every_destination(configure, authority, tmp_path, cast):
    first = keys.verifier_key()
    key = rotate(operator)
    with web_server() as hook, web_server(authority.answer) as tsa, mail_server() as mail:
        configure(
            **MAIL | {"SMTP": mail.url},
            FOLDER=tmp_path,
            WEBHOOK=f"{hook.url}/s3cret?key=s3cret",
            TSA=tsa.url,
            TSA_ROOTS=authority.roots,
        )
        later(4)
    kinds = ["folder", "webhook", "mail"]
    assert logged() == [("timestamped", "timestamp"), *(("delivered", kind) for kind in kinds)]
    files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    [letter], [(path, posted)] = mail.received, hook.received
    assert {part.get_filename(): part.get_content() for part in letter.iter_attachments()} == files
    [note], [token] = tmp_path.glob("*.txt"), tmp_path.glob("*.tsr")
    posted = orjson.loads(posted)
    assert (path, posted["seal"]) == ("/s3cret?key=s3cret", note.read_text())
    assert b64decode(posted["timestamp"]) == token.read_bytes()
    assert succession(posted["handovers"], first).keys[-1] == key
    assert verified(open_seal(note.read_bytes(), key)).entries > posted["size"]
    [command] = re.findall(r"^openssl (.+)", (ROOT / "docs/witnesses.md").read_text(), re.MULTILINE)
    command = command.replace("SEAL", str(note.with_suffix("")))
    assert b"Verification: OK" in authority.openssl(command)
    page = cast.client("carla").get("/proof").text
    assert page.count("with its timestamp") == 3 and "s3cret" not in page


def test_seals_keep_to_the_schedule(configure, tmp_path):
    configure(FOLDER=tmp_path)
    later()
    fill("a")
    sealer.seal()
    deliver_seals()
    assert len(logged()) == 1
    later()
    assert len(logged()) == len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("status", [500, 307])
def test_a_failure_is_logged_once_and_retried(configure, authority, tmp_path, caplog, status):
    with web_server(lambda _: (status, b"s3cret")) as hook, web_server(authority.answer) as tsa:
        url = hook.url.replace("//", "//me:s3cret@") + "/s3cret"
        configure(WEBHOOK=url, FOLDER=tmp_path, TSA=tsa.url, TSA_ROOTS=authority.roots)
        later(3)
        deliver_seals()
        assert (len(hook.received), len(tsa.received)) == (3, 1)
        assert logged()[1:] == [("delivered", "folder"), ("delivery_failed", "webhook")]
        assert log.read("seals")[-1].body["cause"] == f"The server answered {status}."
        hook.answer = lambda _: (200, b"")
        later(2)
    assert logged()[3:] == [("delivered", "webhook")]
    assert orjson.loads(hook.received[-1][1])["timestamp"]
    assert not Watch.objects.exclude(fault="").exists()
    assert not Body.objects.filter(text__contains="s3cret").exists() and "s3cret" not in caplog.text


def test_what_cannot_be_reached_holds_up_nothing_else(configure, tmp_path, cast):
    with mail_server() as mail:
        configure(
            **MAIL | {"SMTP": mail.url, "MAIL_TO": "nobody@example.org, b@example.org"},
            FOLDER=tmp_path / "unmounted",
            WEBHOOK=f"http://127.0.0.1:{free_port()}/s3cret",
        )
        later()
    assert [letter["To"] for letter in mail.received] == ["b@example.org"]
    causes = [each.body["cause"] for each in log.read("seals")]
    assert causes == [
        "The folder does not exist.",
        "The request failed: ConnectError.",
        "The mail was not sent: SMTPRecipientsRefused.",
    ]
    assert cast.client("carla").get("/proof").text.count("Failing") == 3


def test_mail_that_must_be_encrypted_is_not_sent_in_the_clear(configure):
    with mail_server() as mail:
        configure(**MAIL | {"SMTP": mail.url.replace("smtp://", "smtp+tls://me:s3cret@")})
        later()
    assert (mail.received, logged()) == ([], [("delivery_failed", "mail")])


def test_a_false_timestamp_is_refused_and_the_seal_goes_without(configure, authority, tmp_path):
    (tmp_path / "other").mkdir()

    def other_imprint(query):
        return authority.answer(query.replace(sha256(keys.last_seal().note).digest(), bytes(32)))

    def other_nonce(query):
        return authority.answer(query[:-4] + bytes([query[-4] ^ 1]) + query[-3:])

    answers = [
        ("Mismatch between messages", other_imprint),
        ("Nonce mismatch", other_nonce),
        ("verifying certificates", Authority(tmp_path / "other").answer),
        ("a refusal", lambda _: authority.answer(b"no query")),
        ("verifying certificates", partial(authority.answer_signed_by, "mail")),
        ("not a timestamp", lambda _: (200, b"<html>")),
        ("too long", lambda _: (200, bytes(2**20 + 1))),
    ]
    with web_server() as tsa:
        configure(FOLDER=tmp_path, TSA=tsa.url, TSA_ROOTS=authority.roots)
        for cause, tsa.answer in answers:
            later()
            assert cause in Watch.objects.get(name="timestamp").fault
        # The same reply as that of "mail", but for the certificate's key usage.
        tsa.answer = partial(authority.answer_signed_by, "tsa")
        later()
    assert [type for type, _ in logged()] == ["delivery_failed", "delivered", "timestamped"]
    assert [path.suffix for path in tmp_path.glob("seal-*")] == [".txt"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"WEBHOK": "x"}, "WEBHOK is not a setting"),
        ({"WEBHOOK": "ftp://127.0.0.1/s3cret"}, "WEBHOOK must be a URL"),
        ({"WEBHOOK": "https://127.0.0.1:s3cret"}, "WEBHOOK must be a URL"),
        ({"FOLDER": "seals"}, "absolute"),
        ({"SECONDS": "0"}, "whole number"),
        ({"SECONDS": "1h"}, "whole number"),
        ({"MAIL_TO": "a@example.org"}, "SMTP is needed too"),
        (MAIL | {"MAIL_TO": "a@example.org\nBcc: b@example.org"}, "plain mail address"),
        (MAIL | {"SMTP": "smtp://me:s3cret@127.0.0.1"}, "unencrypted"),
        ({"TSA": "http://127.0.0.1"}, "TSA_ROOTS is needed too"),
        ({"TSA": "http://127.0.0.1", "TSA_ROOTS": __file__}, "PEM certificates"),
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(values, message):
    with pytest.raises(ImproperlyConfigured, match=message) as refusal:
        from_environment(environment(**values))
    assert "s3cret" not in str(refusal.value)


def test_the_scheduler_seals_checks_and_delivers(processes, tmp_path):
    refused = processes.run("scheduler", **environment(SECONDS="soon"))
    assert refused.returncode == 1 and "cannot start: OVERSIGHT_SEAL_SECONDS" in refused.stderr
    fill("a", 3)
    Body.objects.filter(seq=2).delete()
    processes.start("scheduler", **environment(FOLDER=tmp_path, SECONDS=1))
    wait_for(lambda: list(tmp_path.glob("seal-*.txt")), "a seal in the folder")
    wait_for(Entry.objects.filter(type="incident.opened").exists, "an incident")
