import re

from django.core.management import call_command
from django.test import Client
from django.urls import URLResolver, get_resolver

OPEN = {
    "healthz",
    "sign-in",
    "sign-in/second-factor",
    "sign-in/sso",
    "sign-in/sso/callback",
    "invitation/<slug:secret>",
}
HOLDERS = {"reviewer": "rita", "compliance": "carla", "admin": "adam", "agent": "bot"}


def routes(patterns=None, prefix=""):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern), each.callback


def test_every_page_checks_a_role(cast):
    pages = [
        (path, view) for path, view in routes() if not path.startswith("api/") and path not in OPEN
    ]
    assert [path for path, view in pages if not getattr(view, "roles", None)] == []
    clients = {role: cast.client(name) for role, name in HOLDERS.items()}
    for path, view in pages:
        address = "/" + re.sub(r"<[^>]+>", "1", path)
        assert Client().get(address).status_code == 302, address
        for role in HOLDERS.keys() - set(view.roles):
            answers = {
                clients[role].get(address).status_code,
                clients[role].post(address).status_code,
            }
            assert answers - {405} == {403}, (address, role)


def test_only_admins_manage_people_and_each_person_their_own_account():
    roles = {"people": {"admin"}, "account": {"reviewer", "compliance", "admin"}}
    roles["confirm"] = roles["password"] = roles["sign-out"] = roles["account"]
    for path, view in routes():
        assert not view.__module__.startswith("allauth"), path
        if view.__module__.startswith("approvals.accounts") and path not in OPEN:
            assert set(view.roles) == roles[path.partition("/")[0]], path


def test_the_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True)
