"""Reading where notifications go."""

import os
from base64 import b64encode

import pytest
import yaml
from django.core.exceptions import ImproperlyConfigured

from approvals.notifications.destinations import from_environment
from audit.witness import destinations as seals
from tests.test_docs import blocks

SITE = "http://testserver"
SECRET, NEXT_SECRET = (f"whsec_{b64encode(byte * 32).decode()}" for byte in (b"a", b"b"))


def read(tmp_path, shared, **more):
    (tmp_path / "to.yaml").write_text(shared if isinstance(shared, str) else yaml.dump(shared))
    file = {"OVERSIGHT_URL": SITE, "OVERSIGHT_NOTIFY": str(tmp_path / "to.yaml")}
    return from_environment(file | more)


def mail_settings(url):
    return {"OVERSIGHT_SMTP": url, "OVERSIGHT_MAIL_FROM": "oversight@example.org"}


HOOK = {"name": "a", "webhook": "https://127.0.0.1/s3cret", "secret": SECRET}


@pytest.mark.parametrize(
    ("shared", "cause"),
    [
        ("- chat: [s3cret", "not YAML at line 1"),
        ("chat: s3cret", "must be a list"),
        (["s3cret"], "destination 1: it needs either chat or webhook"),
        ([HOOK, HOOK], "destination 2: its name is taken"),
        ([HOOK | {"name": "mail"}], "its name is taken"),
        ([HOOK | {"name": "s3cret://"}], "name must be"),
        ([HOOK | {"s3cret": "x"}], "only the keys"),
        ([HOOK | {"webhook": "ftp://s3cret"}], "begin http or https"),
        ([HOOK | {"secret": []}], "needs a secret"),
        ([HOOK | {"secret": "whsec_s3cret00"}], "24 to 64"),
        ([HOOK | {"topics": ["decided"]}], "topics must be"),
        ([HOOK | {"groups": [["s3cret"]]}], "groups must be text"),
        ([{"name": "a", "chat": "s3cret"}], "chat must be a URL"),
        ([{"name": "a", "chat": "json://s3cret", "time_zone": "Mars"}], "time_zone must be"),
    ],
)
def test_a_bad_destination_is_refused_without_repeating_it(tmp_path, shared, cause):
    with pytest.raises(ImproperlyConfigured, match=cause) as refusal:
        read(tmp_path, shared)
    assert "s3cret" not in str(refusal.value)


def test_settings_that_go_together(tmp_path):
    mail = mail_settings("smtp://127.0.0.1")
    for environment, cause in [
        (mail, "OVERSIGHT_URL is needed"),
        ({"OVERSIGHT_SMTP": "smtp://127.0.0.1"}, "OVERSIGHT_MAIL_FROM is needed"),
        ({"OVERSIGHT_NOTIFY": os.fspath(tmp_path / "absent")}, "cannot be read"),
    ]:
        with pytest.raises(ImproperlyConfigured, match=cause):
            from_environment(environment)
    [example] = blocks("docs/notifications.md", "yaml")
    assert read(tmp_path, example, **mail).names == ["mail", "finance-chat", "tickets"]


def test_seals_share_the_mail_server_but_their_own_notifies_nobody():
    site, to = mail_settings("smtp://127.0.0.1:1"), {"OVERSIGHT_SEAL_MAIL_TO": "a@example.org"}
    own = {"OVERSIGHT_SEAL_SMTP": "smtp://127.0.0.1:2", "OVERSIGHT_SEAL_MAIL_FROM": "b@example.org"}
    assert seals.from_environment(site).kinds == []
    assert seals.from_environment(site | to).mail.url.port == 1
    assert seals.from_environment(site | to | own).mail.url.port == 2
    assert from_environment(to | own).names == []
