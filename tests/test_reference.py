"""The manual leads to every page and names all that is public."""

import inspect
import re
from importlib import import_module

import pytest

from oversight.testing import simulate
from tests.support.backend import ROOT
from tests.test_docs import PAGES, blocks

MODULES = [
    "oversight",
    "oversight.testing",
    "oversight.notes",
    "oversight.patterns.planning",
    "oversight.sandbox",
    "oversight.mcp_tools",
    "oversight_client",
]


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_page_is_at_most_two_links_from_the_readme():
    near = {page for page, _ in links(ROOT / "README.md") if page in PAGES}
    assert set(PAGES[1:]) - near - {page for each in near for page, _ in links(each)} == set()


def test_the_readmes_flow_waits_for_a_reviewer():
    defined = {"__name__": __name__}
    exec(*blocks("README.md", "python"), defined)
    run = simulate(defined["cancel"], {"order": "A-7"})
    assert (run.status, run.calls) == ("waiting", [])
    assert run.checkpoints[0]["preview"]["summary"] == "Cancels order A-7 for good"


def test_links_to_a_heading_find_it():
    named = [(page, *link) for page in [*PAGES, ROOT / "CHANGELOG.md"] for link in links(page)]
    assert [link for link in named if link[2] and link[2] not in anchors(link[1])] == []


@pytest.mark.parametrize("name", MODULES)
def test_every_public_name_is_in_the_reference_with_its_parameters(name):
    module = import_module(name)
    listed = re.findall(r"`(\w+)(\(.*?\))?`", (ROOT / "docs/python.md").read_text())
    assert set(module.__all__) - {each for each, _ in listed} == set()
    for each, written in listed:
        if written and each in module.__all__:
            real = [*inspect.signature(getattr(module, each)).parameters]
            assert re.findall(r"\w+", written) == [word for word in real if word != "function"], (
                each
            )
