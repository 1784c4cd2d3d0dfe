"""Commands under the real bubblewrap."""

import os
import runpy
import socket
import subprocess
import sys
from contextvars import copy_context

import pytest
from django.conf import settings

from approvals import catalog
from oversight import DefinitionError, Effect, NotDone, flow
from oversight.engine.calls import running_key
from oversight.sandbox import Limits, Sandbox, changes, command_tool, running
from oversight.shop.examples.sandboxed import EXAMPLE
from oversight.testing import approve, simulate
from tests.support import driving
from tests.support.backend import ROOT
from tests.test_docs import save_named


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "tools", dict(catalog.tools))
    monkeypatch.setattr(catalog, "flows", dict(catalog.flows))
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def run(box, command):
    as_in_a_tool = copy_context()
    as_in_a_tool.run(running_key.set, "key")
    return as_in_a_tool.run(box.run, command)


def listed(result):
    return {os.path.split(file.path)[1]: file for file in result.changed_files}


def test_the_guide_and_the_shop_example_work(out, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/names.txt").write_text("b\na\n")
    save_named("docs/sandbox.md", tmp_path)
    ran = simulate(runpy.run_path(tmp_path / "reports.py")["sort_names"], reviews=[approve()])
    assert (ran.result, (out / "sorted.txt").read_text()) == ([f"{out}/sorted.txt"], "a\nb\n")
    asked = {"customer_id": "C-1", "message": EXAMPLE.message}
    assert simulate(EXAMPLE.flow, asked).result == "That comes to €218.00."


def test_a_command_has_only_what_is_declared(out, tmp_path, monkeypatch):
    monkeypatch.setenv("UNDECLARED", "1")
    for path in (out / "fixed", tmp_path / "beside"):
        path.write_text("text")
    box = Sandbox(read=[out / "fixed"], write=[out], env={"GIVEN": "1"})
    result = run(box, "cat fixed ../beside; echo more >> fixed")
    assert (result.stdout, result.changed_files) == ("text", [])
    assert "No such file" in result.stderr and "Read-only" in result.stderr
    names = {line.partition("=")[0] for line in run(box, ["env"]).stdout.split()}
    assert names == {"GIVEN", "HOME", "LANG", "PATH", "PWD"}


def test_a_command_cannot_reach_our_listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            command = ["bash", "-c", f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"]
        assert "Connection refused" in run(Sandbox(), command).stderr


def test_our_own_files_cannot_be_declared(out):
    home = settings.OVERSIGHT_HOME
    (out / "link").symlink_to(home)
    for path in (home, home / "keys", home.parent, out / "link", "/", "/proc", "relative", ""):
        with pytest.raises(DefinitionError):
            Sandbox(read=[path])
    for path in ("/dev/shm", "/dev/shm/../null"):
        with pytest.raises(DefinitionError):
            Sandbox(read=[path])
    assert Sandbox(read=["/dev/shm/a-folder"]).read
    with pytest.raises(DefinitionError, match="must not change"):
        Sandbox(write=[ROOT / "approvals"])
    with pytest.raises(DefinitionError, match="cannot be a read"):
        command_tool("shell", Sandbox(write=[out]), effect=Effect.READ)
    with pytest.raises(RuntimeError, match="only in a running tool"):
        Sandbox().run("true")
    box = Sandbox(read=[out / "later"])
    (out / "later").symlink_to(out)
    with pytest.raises(NotDone, match="has become a link"):
        run(box, "true")


def test_without_a_sandbox_nothing_runs(out, monkeypatch):
    box = Sandbox(write=[out])
    assert run(box, "exit 1").exit_code == 1
    monkeypatch.setattr(running, "_ISOLATION", f"{running._ISOLATION} --bind {out}/missing /x")
    with pytest.raises(NotDone, match="No sandbox could be set up"):
        run(box, "touch ran")
    monkeypatch.setattr(running, "BWRAP", str(out / "missing"))
    with pytest.raises(NotDone, match="cannot be started"):
        run(box, "touch ran")
    assert not [*out.iterdir()]


def test_limits_hold(out):
    def within(command, **limits):
        return run(Sandbox(write=[out], limits=Limits(**limits)), command)

    endless = within("yes", seconds=0.3, output=4)
    assert (endless.stopped_by, endless.exit_code) == ("time", None)
    counted = within("seq 99999", output=4)
    assert (counted.stdout, counted.output_cut, counted.exit_code) == ("1\n2\n", True, 0)
    hold = "dd if=/dev/zero bs=20M count=1 | sleep 60"
    assert "memory exhausted" in within("dd if=/dev/zero bs=20M count=1", memory=2**24).stderr
    assert within(f"{hold} & {hold}", memory=2**25).stopped_by == "memory"
    many = within("for n in $(seq 9); do sleep 60 & done; wait", processes=4)
    assert many.stopped_by == "processes" or "Cannot fork" in many.stderr
    assert listed(within("seq 999 > big", file_size=100))["big"].size == 100


def test_nothing_outlives_the_command_or_its_worker(out):
    os.mkfifo(out / "pipe")
    reading = os.open(out / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    run(Sandbox(write=[out]), "exec 3> pipe; setsid sleep 600 >&- 2>&- &")
    assert os.read(reading, 1) == b""  # With a writer left, this would raise.
    os.close(reading)
    script = (
        "from oversight.engine.calls import running_key; from oversight.sandbox import Sandbox;"
        f"running_key.set('key'); Sandbox(write=['{out}']).run('sleep 20 > pipe; touch survived')"
    )
    clean = {"PYTHONPATH": str(ROOT)}
    with (
        subprocess.Popen([sys.executable, "-c", script], env=clean, cwd=out.parent) as worker,
        (out / "pipe").open() as pipe,
    ):
        with pytest.raises(NotDone, match="Another command"):
            run(Sandbox(write=[out], limits=Limits(seconds=0.01)), "true")
        worker.kill()
        assert pipe.read() == ""
    assert not listed(run(Sandbox(write=[out]), "true")) and not (out / "survived").exists()


def test_changes_are_found_without_following_links(out, tmp_path):
    (tmp_path / "beside").write_text("private")
    for name, text in {"edit": "a\nb\n", "gone": "c\n", "same": "d", "big": "e" * 40_000}.items():
        (out / name).write_text(text)
    result = run(
        Sandbox(write=[out]),
        "sed -i s/b/B/ edit; rm gone; touch same; ln -s ../beside link; ln -s .. up; mkfifo pipe;"
        r"""printf '\0' > "$(printf 'odd\377')"; printf f 1<> big""",
    )
    assert {name: (f.change, f.link or f.difference) for name, f in listed(result).items()} == {
        "big": ("changed", None),
        "edit": ("changed", ["@@ -1,2 +1,2 @@", " a", "-b", "+B"]),
        "gone": ("removed", ["@@ -1 +0,0 @@", "-c"]),
        "link": ("added", "../beside"),
        "odd\\xff": ("added", None),
        "pipe": ("added", None),
        "up": ("added", ".."),
    }
    assert result.all_compared and "private" not in result.model_dump_json()


def test_a_big_tree_is_cut_short_and_says_so(out, monkeypatch):
    monkeypatch.setattr(changes, "MAX_ENTRIES", 60)
    result = run(Sandbox(write=[out]), "touch $(seq 99)")
    assert (len(result.changed_files), result.more_changes, result.all_compared) == (50, 10, False)
    result = run(Sandbox(write=[out]), "rm $(seq 30)")
    assert (result.changed_files, result.all_compared) == ([], False)


def test_the_timeline_shows_the_changes_as_text(out, cast):
    shell = command_tool("shell", Sandbox(write=[out]))
    (out / "page").write_text("old\n")

    @flow(tools=[shell])
    def edits_a_page() -> None:
        shell("echo '<b>' | tee page '<i>'; exit 3")

    page = cast.client("carla").get(f"/runs/{driving.run(edits_a_page).approve().id}").text
    assert "<del>-old</del><ins>+&lt;b&gt;</ins>" in page
    assert f"<code>{out}/&lt;i&gt;</code>" in page and "exit code 3" in page
