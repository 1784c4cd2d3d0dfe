"""The docs' examples run, and their tables are complete."""

import re
import subprocess
import sys

import pytest

from approvals.policy.parse import parse
from audit.types import TYPES
from tests.support.backend import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def save_named(page, folder):
    """Saves each Python example whose first line names a file."""
    for block in blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", block):
            (folder / name[1]).write_text(block)


def test_the_guides_pass_their_own_tests_with_nothing_set_up(tmp_path):
    save_named("docs/flows.md", tmp_path)
    save_named("docs/guards.md", tmp_path)
    save_named("docs/agents.md", tmp_path)
    save_named("docs/shapes.md", tmp_path)
    save_named("docs/plan-and-execute.md", tmp_path)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    clean = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    tested = subprocess.run(command, cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert "8 passed" in tested.stdout, tested.stdout
    assert not (tmp_path / ".oversight").exists()


def test_the_policy_examples_are_valid():
    examples = blocks("docs/policy.md", "yaml")
    assert examples
    assert all(parse(example, "organisation") for example in examples)


def test_every_event_type_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [type for type in TYPES if f"`{type}`" not in text] == []


def test_every_setting_is_documented():
    source = "".join(path.read_text() for path in ROOT.glob("oversight/**/*.py"))
    documented = (ROOT / "docs/settings.md").read_text()
    names = set(re.findall(r'"(OVERSIGHT_[A-Z_]*[A-Z])"', source))
    assert names
    assert [name for name in names if f"`{name}`" not in documented] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
