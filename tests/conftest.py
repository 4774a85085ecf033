import gc
import os
import shutil

import pytest
from support import CXXFLAGS

from ascgen.base.garbage import seldom_collected


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """One cache for the whole run, apart from the user's, and strict C++ flags."""
    run = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run = run.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCGEN_CACHE", os.environ.get("ASCGEN_CACHE", str(run / "cache")))
        patch.setenv("CXXFLAGS", CXXFLAGS)
        if os.environ.get("PYTHONDONTWRITEBYTECODE"):
            # Or every command that a test starts would compile ascgen anew.
            patch.delenv("PYTHONDONTWRITEBYTECODE")
            patch.setenv("PYTHONPYCACHEPREFIX", str(run / "bytecode"))
        gc.freeze()  # the collected tests
        with seldom_collected():
            yield


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that skips")


def pytest_ignore_collect(collection_path, config):
    """An optional file may import what is not installed, so only `-m optional` or its name loads it."""
    if collection_path.match("test_*.py") and config.option.markexpr != "optional":
        return (
            "\npytestmark = pytest.mark.optional" in collection_path.read_text("utf-8")
            or None
        )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    has_compiler = shutil.which("cmake") and shutil.which("c++")
    for item in items:
        if item.get_closest_marker("native"):
            item.add_marker("slow")
            if not has_compiler:
                item.add_marker(pytest.mark.skip("needs CMake and a C++ compiler"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
