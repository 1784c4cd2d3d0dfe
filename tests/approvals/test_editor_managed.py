"""The layer that follows a file."""

import pytest
from django.test import override_settings

from approvals import control
from approvals.policy import managed, versions
from audit import log
from audit.errors import Forbidden
from oversight.site.scheduler import DUTIES
from tests.support.servers import free_port

FIRST, SECOND = "rules:\n  - deny: pay\n", "rules:\n  - deny: pay\n  - deny: send_mail\n"


def rounds(count=2):
    [duty] = [duty for duty, _ in DUTIES if duty is managed.follow]
    for _ in range(count):
        duty()
    return versions.in_force("managed")


def test_the_layer_follows_its_file_and_outlasts_a_fault(cast, tmp_path):
    file, admin = tmp_path / "managed.yaml", cast.client("adam")
    file.write_text(FIRST)
    with override_settings(OVERSIGHT_MANAGED_POLICY=str(file)):
        managed.load()
        managed.load()
        file.write_text(FIRST + "  - denny: x\n")
        assert rounds(3) == FIRST
        assert "Line 3: unknown key" in admin.get("/runs").text
        assert "unknown key" not in cast.client("rita").get("/runs").text
        file.unlink()
        assert rounds() == FIRST
        assert "No such file" in admin.get("/runs").text
        file.write_text("rules: []\n")  # As seen for a moment, while it is being written.
        assert rounds(1) == FIRST
        file.write_bytes(SECOND.replace("\n", "\r\n").encode())
        assert (rounds(), managed.fault()) == (SECOND, "")
    managed.load()
    assert rounds() == SECOND
    published, refused = ("policy.published", "operator"), ("policy.file_refused", "system")
    events = [(event.type, event.entry["actor"]) for event in log.read("policy")]
    assert events == [published, refused, refused, published]
    with pytest.raises(Forbidden):
        versions.publish(cast.adam.actor, FIRST, "Mine.", "managed")


@pytest.mark.parametrize(("command", "text"), [("worker", None), ("serve", "rules: [")])
def test_a_missing_or_broken_file_refuses_start_up(processes, tmp_path, command, text):
    file = tmp_path / "managed.yaml"
    if text:
        file.write_text(text)
    port = ["--port", free_port()] if command == "serve" else []
    ended = processes.run(command, *port, OVERSIGHT_MANAGED_POLICY=str(file))
    assert ended.returncode == 1
    assert "OVERSIGHT_MANAGED_POLICY names a file that cannot be used" in ended.stderr
    assert control.current().layers == {}
