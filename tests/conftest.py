import gc
import os
from contextlib import contextmanager

import django
import hypothesis
import pytest

from tests.support.backend import Backend
from tests.support.processes import Processes

pytest_plugins = ["tests.support.fixtures"]

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    # No test depends on how fast the machine is.
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# By default the collector spends a sixth of the suite's time walking code that is never garbage.
gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["embedded", "servers"], default="embedded")


def pytest_configure(config):
    only_distributes = config.getoption("numprocesses") and not hasattr(config, "workerinput")
    config.backend = Backend("embedded" if only_distributes else config.getoption("backend"))
    config.add_cleanup(config.backend.remove)
    django.setup()

    from django.conf import settings

    settings.ALLOWED_HOSTS.append("testserver")


def pytest_collection_modifyitems(config, items):
    """A test needs the second pass only if its outcome can depend on the database or the broker."""

    def belongs(item):
        uses = set(item.fixturenames)
        if config.backend.name == "embedded":
            return not item.get_closest_marker("servers")
        if item.get_closest_marker("once"):
            return False
        # The queries behind each page are tested without a browser too.
        return "db" in uses and ("page" not in uses or "processes" in uses)

    items[:] = filter(belongs, items)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def db(request):
    """A freshly migrated database. Tests commit for real, so other processes see their work."""
    request.config.backend.reset()
    return request.config.backend


@pytest.fixture
def processes(db, tmp_path):
    started = Processes(db, tmp_path)
    yield started
    started.kill()
    for process in started.started:
        print(f"--- {process.log.name}\n{process.log.read_text()[-4000:]}")


def catalogs():
    from approvals import catalog

    return (catalog.tools, catalog.flows, catalog.guards, catalog.drills, catalog.candidates)


@contextmanager
def catalog_restored():
    before = [dict(names) for names in catalogs()]
    yield
    for names, known in zip(catalogs(), before, strict=True):
        names.clear()
        names.update(known)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """The flows, tools and guards of a test module are known only to its own tests."""
    with catalog_restored():
        return (yield)


def register(defined):
    from oversight import Drill, Flow, Tool
    from oversight.guards import Guard

    *kinds, candidates = catalogs()
    for kind, names in zip((Tool, Flow, Guard, Drill), kinds, strict=True):
        if getattr(defined, "candidate", ""):
            candidates[defined.candidate] = defined
        elif isinstance(defined, kind):
            names[defined.name] = defined
    if isinstance(defined, Flow):
        for part in (*defined.tools, *defined.flows):
            register(part)
    if isinstance(defined, Tool):
        register(defined.undo)


@pytest.fixture(autouse=True)
def own_catalog(request):
    with catalog_restored():
        for defined in vars(request.module).values():
            if type(defined).__module__.startswith("oversight."):
                register(defined)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI: {report.longrepr}"
    return report
