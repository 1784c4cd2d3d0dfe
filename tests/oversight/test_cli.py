"""What the command does before anything is set up."""

import re
import subprocess
import sys
from argparse import _SubParsersAction

import pytest
from django.core.management import get_commands, load_command_class

from oversight import starter
from oversight.site import cli
from oversight.site.usage import USAGE
from tests.support.backend import ROOT
from tests.support.processes import Processes

OURS = {name: app for name, app in get_commands().items() if (ROOT / app.split(".")[0]).is_dir()}
LISTED = re.findall(r"^  ([a-z-]+)  ", USAGE, re.M)


@pytest.fixture
def oversight(tmp_path, monkeypatch):
    """Runs the command in this process, as far as that needs no settings of its own."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["oversight", *arguments])
        cli.main()

    return run


@pytest.mark.parametrize("arguments", [(), ("--help",), ("-h",), ("help",)])
def test_help_leads_with_our_commands(oversight, capsys, arguments):
    oversight(*arguments)
    assert re.findall(r"^  ([a-z-]+)  ", capsys.readouterr().out, re.M)[:2] == ["demo", "init"]


def test_help_lists_every_command_of_ours():
    assert set(LISTED) == {*OURS, "init", "mcp-proxy", "migrate", "check"}


def test_a_commands_help_needs_no_working_settings_and_leaves_nothing(request, tmp_path):
    broken = {"OVERSIGHT_HOME": "", "OVERSIGHT_FLOWS": "missing", "DATABASE_URL": "mysql://"}
    ran = Processes(request.config.backend, tmp_path).run("user", "add", "--help", **broken)
    assert "--role" in ran.stdout, ran.stderr
    assert list(tmp_path.iterdir()) == []


def test_every_command_and_action_is_in_the_reference():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/commands.md").read_text(), re.M)
    documented = {name: [] for name in LISTED}
    for row in rows:
        words = re.findall(r"[a-z-]+", row)
        for name in {words[0], *re.findall(r"`([a-z-]+)`", row)} & documented.keys():
            documented[name] += words
    missing = [name for name, words in documented.items() if not words]
    for name, app in OURS.items():
        parser = load_command_class(app, name).create_parser("oversight", name)
        for action in parser._actions:
            if isinstance(action, _SubParsersAction):
                missing += [f"{name} {each}" for each in action.choices.keys() - documented[name]]
    assert missing == []


def test_init_writes_nothing_beside_a_file_of_the_same_name(oversight, tmp_path):
    (tmp_path / "policy.yaml").write_text("mine")
    with pytest.raises(SystemExit, match=r"Nothing was written.* already has policy\.yaml"):
        oversight("init")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"policy.yaml": "mine"}
    with pytest.raises(SystemExit, match=r"policy\.yaml cannot be written"):
        oversight("init", "policy.yaml")


def test_init_keeps_keys_out_of_git_and_leaves_a_gitignore_alone(oversight, tmp_path, capsys):
    oversight("init", "my bills")
    assert "cd 'my bills'" in capsys.readouterr().out
    assert ".oversight/" in (tmp_path / "my bills/.gitignore").read_text().splitlines()
    (tmp_path / ".gitignore").write_text("mine")
    oversight("init")
    assert "Add .oversight/ to your .gitignore" in capsys.readouterr().out
    assert (tmp_path / ".gitignore").read_text() == "mine"
    assert all((tmp_path / name).is_file() for name in starter.FILES)


@pytest.mark.parametrize("file", ["audit.py", "approvals/__init__.py", "oversight.py"])
def test_a_users_module_with_one_of_our_names_is_named(oversight, tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    with pytest.raises(SystemExit, match=f"{file} has the name of Oversight's own package"):
        oversight("serve")


def test_a_module_that_hides_ours_is_named_on_import_and_a_plain_folder_is_not(tmp_path):
    (tmp_path / "approvals").mkdir()
    (tmp_path / "audit.py").touch()
    command = [sys.executable, "-c", "import oversight"]
    ran = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)
    assert "audit.py has the name of Oversight's own package audit. Rename it." in ran.stderr


def test_a_flow_module_that_a_library_would_replace_is_named(oversight, tmp_path, monkeypatch):
    (tmp_path / "requests.py").touch()
    monkeypatch.setenv("OVERSIGHT_FLOWS", "orders, requests")
    with pytest.raises(SystemExit, match=r"requests\.py is hidden by .*site-packages"):
        oversight("serve")
