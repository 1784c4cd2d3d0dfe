"""The wheel, outside the checkout, with no more than `requirements.txt` beside it."""

import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import httpx2
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.backend import ROOT
from tests.support.programs import program
from tests.support.remote import PLAIN, Remote
from tests.support.servers import free_port, wait_for
from tests.support.terminal import terminal

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGES = ("oversight", "oversight_client", "approvals", "audit")
# Runs in each process of the installation, and notes every file of the checkout that it opens.
WATCHER = """
import sys

def watch(event, arguments):
    if event == "open" and (path := str(arguments[0])).startswith({root!r}):
        if not path.startswith({borrowed!r}):
            with open({notes!r}, "a") as notes:
                print(path, file=notes)

sys.addaudithook(watch)
"""


def applies(requirement, extras=()):
    marker = requirement.marker
    return not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))


def pins(file):
    lines = (ROOT / file).read_text().splitlines()
    pinned = (Requirement(line) for line in lines if not line.startswith("-r "))
    return {canonicalize_name(pin.name): str(pin.specifier) for pin in pinned if applies(pin)}


def resolved(lines, extras=(), seen=None):
    """What these requirements bring, at the installed versions, which must satisfy them."""
    found, seen = {}, set() if seen is None else seen
    for wanted in map(Requirement, lines):
        if not applies(wanted, extras) or str(wanted) in seen or wanted.name == "oversight":
            continue
        seen.add(str(wanted))
        installed = distribution(wanted.name)
        assert wanted.specifier.contains(installed.version, prereleases=True), wanted
        found[canonicalize_name(wanted.name)] = f"=={installed.version}"
        found |= resolved(installed.requires or (), wanted.extras, seen)
    return found


def declared(*extras):
    optional = PROJECT["optional-dependencies"]
    return [*PROJECT["dependencies"], *(line for extra in extras for line in optional[extra])]


def test_the_requirements_pin_exactly_what_is_declared():
    assert pins("requirements.txt") == resolved(declared())
    everything = resolved(declared(*PROJECT["optional-dependencies"]))
    assert pins("requirements.txt") | pins("requirements-dev.txt") == everything


def test_whatever_is_imported_is_declared():
    source = "".join(path.read_text() for name in PACKAGES for path in (ROOT / name).rglob("*.py"))
    imported = set(re.findall(r"^ *from (\w+)[\w.]* import ", source, re.M))
    imported |= set(re.findall(r"^ *import (\w+)[\w.]*(?: as \w+)?$", source, re.M))
    imported -= {*sys.stdlib_module_names, *PACKAGES, "django_stubs_ext"}  # The last is for mypy.
    for_users = declared(*PROJECT["optional-dependencies"].keys() - {"dev"})
    names = {canonicalize_name(Requirement(line).name) for line in for_users}
    homes = packages_distributions()
    assert "django" in imported
    assert [name for name in imported if not names & {*map(canonicalize_name, homes[name])}] == []


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_under_our_own_names(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for name in (*PACKAGES, "templates") for path in (ROOT / name).rglob("[!.]*"))
    ours = {
        str(path.relative_to(ROOT)) for path in files if path.is_file() and ".pyc" not in path.name
    }
    assert {re.sub(r"^templates/", "oversight/templates/", name) for name in ours} == packed
    assert {"oversight/templates/base.html", *(f"{name}/py.typed" for name in PACKAGES)} <= packed
    assert {name.partition("/")[0] for name in packed} == set(PACKAGES)


def install(wheel, folder, notes):
    """The dependencies are links to those installed here, which saves a minute and the network."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", folder / "bin/python"]
    alone = ["--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-q", *alone, wheel], check=True, cwd=folder, env={})
    (packages,) = folder.glob("lib/*/site-packages")
    borrowed = sysconfig.get_path("purelib")
    tops = {file.parts[0] for name in pins("requirements.txt") for file in distribution(name).files}
    for top in tops - {"..", "__pycache__"}:
        (packages / top).symlink_to(Path(borrowed, top))
    watcher = WATCHER.format(root=f"{ROOT}/", borrowed=borrowed, notes=str(notes))
    (packages / "watcher.py").write_text(watcher)
    (packages / "watcher.pth").write_text("import watcher\n")
    return folder / "bin"


def test_the_installed_wheel_completes_a_refund_and_opens_nothing_in_the_checkout(wheel, tmp_path):
    opened, port = tmp_path / "opened.txt", free_port()
    url = f"http://127.0.0.1:{port}"
    with terminal(tmp_path, install(wheel, tmp_path / "environment", opened)) as typed:
        typed(f"oversight demo --no-history --port {port} &")
        wait_for(lambda: "Ctrl-C" in typed.screen.read_text() or not typed("jobs -r"))
        assert f"running at {url}" in typed.screen.read_text()
        agent = Remote(url, re.search(r"ovs_\S+", typed.screen.read_text())[0])
        reviewer = Remote(url, re.search(r"ovs_\S+", typed("oversight token add reviewer"))[0])

        request = {"customer_id": "C-1", "message": "Please refund €12.50 of order A-1001."}
        run = agent("/runs", {"flow": "support", "input": request})["id"]
        assert [reviewer.approve(run)["kind"] for _ in range(2)] == ["plan", "action"]
        assert "We have refunded €12.50" in str(agent.at_rest(run)["result"])

        with httpx2.Client(base_url=url, **PLAIN) as browser:
            page = browser.get("/sign-in", headers={"Accept-Language": "de"}).text
            assert "Anmelden" in page
            parts = re.findall(r'"(/static/[^"#]+)', page)
            assert {".css", ".js", ".svg"} <= {Path(part).suffix for part in parts}
            assert {browser.get(part).status_code for part in parts} == {200}
        typed("oversight audit report --language de --out report.pdf")
        assert "Zusammenfassung" in typed(f"{program('pdftotext')} report.pdf -")

        proxy = f"oversight mcp-proxy --name n --url {url} --upstream {url}"
        assert "needs the extra" in typed(f"OVERSIGHT_TOKEN=ovs_x {proxy} || true")
        assert not opened.exists(), opened.read_text()
        typed(f"python -c \"open('{ROOT}/README.md')\"")
        assert opened.exists()
