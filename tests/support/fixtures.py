"""Shared fixtures: a familiar cast, the site and a model on loopback, and a browser."""

import time

import pytest

from tests.support import browser
from tests.support.claude import MockClaude

CAST = {
    "rita": ("reviewer", []),
    "rob": ("reviewer", []),
    "fiona": ("reviewer", ["finance"]),
    "frank": ("reviewer", ["finance"]),
    "carla": ("compliance", []),
    "adam": ("admin", []),
    "ada": ("admin", []),
    "bot": ("agent", []),
    "bot2": ("agent", []),
}


class Cast:
    """`cast.rita` is a `User`. Nobody has a password, because hashing one is slow on purpose."""

    def __init__(self):
        from django.db import transaction

        from approvals.accounts.users import add_user
        from audit.access import operator

        with transaction.atomic():
            for name, (role, groups) in CAST.items():
                setattr(self, name, add_user(operator, name, [role], groups))

    def _user(self, who):
        return getattr(self, who) if isinstance(who, str) else who

    def token(self, who, flows=()):
        from approvals.accounts.tokens import add_token
        from audit.access import operator

        return add_token(operator, self._user(who), flows)

    def client(self, who, **options):
        """A Django test client with a session, for a name or a user."""
        from django.test import Client

        client = Client(**options)
        client.force_login(self._user(who))
        return client

    def confirmed(self, who, seconds_ago=0):
        """Like `client`, for a person who has just proved who they are."""
        from audit.access import AUTHENTICATED

        client = self.client(who)
        session = client.session
        session[AUTHENTICATED] = time.time() - seconds_ago
        session.save()
        return client

    def api(self, who, flows=()):
        """A Django test client that sends a new token."""
        from django.test import Client

        return Client(headers={"Authorization": f"Bearer {self.token(who, flows)}"})

    def sign_in(self, page, who):
        """Gives the browser a session, on every port of 127.0.0.1."""
        session = self.client(who).cookies["sessionid"].value
        cookie = {"name": "sessionid", "value": session, "domain": "127.0.0.1", "path": "/"}
        page.context.add_cookies([cookie])


@pytest.fixture
def cast(db):
    return Cast()


@pytest.fixture
def site(db):
    """The address of the WSGI application, served by threads of this process."""
    with browser.serve() as address:
        yield address


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with browser.launch(tmp_path_factory.mktemp("browser")) as launched:
        yield launched


@pytest.fixture
def page(chromium, monkeypatch):
    """A Chromium tab. Add to `page.expected_statuses` before opening an error page."""
    # Playwright keeps an event loop in this thread, which Django mistakes for async code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    with browser.open_page(*chromium) as opened:
        yield opened
    assert not opened.problems


@pytest.fixture
def claude(monkeypatch):
    with MockClaude() as mock:
        for name, value in mock.environment.items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture
def told(cast, monkeypatch):
    """Empties the outbox, and returns who was in it by topic. No duty here delivers anything."""
    from django.conf import settings

    from approvals.models import Notification, User
    from approvals.notifications import destinations

    mail = destinations.Destinations(mail=object())
    monkeypatch.setattr(settings, "OVERSIGHT_NOTIFY", mail)
    User.objects.update(email="someone@example.com")

    def take():
        found = {}
        for each in Notification.objects.order_by("user__username"):
            found.setdefault(each.topic, []).append(each.user.username)
        Notification.objects.all().delete()
        return found

    return take
