import gc
import os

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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
