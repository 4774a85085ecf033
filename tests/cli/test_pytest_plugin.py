"""`pytest --ascgen`, in a user's project."""

import os
import re
import sys
from pathlib import Path

import pytest
from cli.calling import BUMP, MISTYPED, ascgen, spawn
from driver.search import searched
from support import ROOT, write_kernel

pytestmark = pytest.mark.slow

# Its helper lies beside it, its case imports late, and its parameters have addresses.
SHY = "from parts import bumped\n" + BUMP.replace("asc.add(row, row, 1)", "bumped(row)")
SHY += """
@bump.case(how=[lambda: 1, lambda: 2], what=[object()])
def odd(rng, how, what):
    import late
    return asc.Case({"x": np.int32([0])}, {"y": np.int32([how() * late.ONE])})
"""


def pytest_in_project(*words):
    plugin = re.search(
        r'pytest11\]\n\w+ = "(.*)"', (ROOT / "pyproject.toml").read_text()
    )
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return spawn(sys.executable, "-m", "pytest", "-p", plugin[1], *words, env=env)


@pytest.fixture(autouse=True)
def project(own_folder):
    os.mkdir("ops")
    write_kernel("ops", SHY)
    write_kernel("ops", "@asc.func\ndef bumped(r):\n    asc.add(r, r, 1)\n", "parts.py")
    Path("ops/late.py").write_text("ONE = 1\n")
    Path("deploy.py").write_text("import ascgen\nraise SystemExit('never run this')\n")
    Path("test_own.py").write_text(
        "import sys\ndef test_own():\n    print('numpy' in sys.modules, 'loaded')\n"
    )


def test_without_the_option_it_does_nothing():
    status, out, _ = pytest_in_project("-s")
    assert status == 0 and "1 passed" in out and "False loaded" in out


def test_each_case_is_a_test_under_xdist():
    status, out, _ = pytest_in_project("--ascgen", "-p", "xdist.plugin", "-n2", "-v")
    assert status == 1 and "1 failed, 5 passed, 1 skipped" in out, out
    assert "PASSED ops/kernel.py::bump::counting[n=9]" in out
    assert "PASSED ops/kernel.py::bump::search[counting]" in out
    assert "FAILED ops/kernel.py::bump::odd[how=<lambda>,what=<object object>#2]" in out
    assert "error[wrong-value]: y[0] is 1, but the case expects 2" in out
    assert "Traceback" not in out and "cases.py" not in out


def test_the_search_reports_what_check_reports():
    write_kernel(".", searched.FLOOR, "floor.py")
    write_kernel(".", searched.TOKEN, "tokens.py")
    status, out, _ = pytest_in_project("--ascgen", "floor.py", "tokens.py")
    assert status == 1 and "1 failed, 4 passed, 1 warning" in out, out
    assert re.search("case: .*", ascgen("check", "floor.py").err)[0] in out
    assert "replayed graph" in out


def test_one_case_by_its_name():
    name = "ops/kernel.py::bump::counting[n=3]"
    status, out, _ = pytest_in_project("--ascgen", "--import-mode=importlib", name)
    assert status == 0 and "1 passed" in out, out


def test_a_case_that_compares_nothing_has_not_passed():
    idle = '@bump.case()\ndef idle(rng):\n    return asc.Case({"x": np.int32([0])})\n'
    write_kernel(".", BUMP + idle, "idle.py")
    status, out, _ = pytest_in_project(
        "--ascgen", "--ascgen-effort=0", "-rs", "idle.py"
    )
    assert status == 0 and "2 passed, 1 skipped" in out, out
    assert "compared no output" in out


def test_a_case_that_expects_the_host_to_refuse_has_passed():
    long = """
@bump.case()
def long(rng):
    return asc.Case({"x": np.zeros(65, np.int32)}, error="requirement")
"""
    write_kernel(".", BUMP + long, "long.py")
    status, out, _ = pytest_in_project("--ascgen", "--ascgen-effort=0", "long.py")
    assert status == 0 and "3 passed" in out and "skipped" not in out, out


def test_a_file_that_does_not_compile_and_the_files_setting():
    write_kernel(".", MISTYPED, "bad.py")
    status, out, _ = pytest_in_project("--ascgen")
    assert status == 2 and "--> " in out and "loader.py" not in out
    Path("pyproject.toml").write_text('[tool.ascgen]\nfiles = ["ops/k*.py"]\n')
    status, out, _ = pytest_in_project("--ascgen", "-m", "ascgen", "-k", "counting")
    assert status == 0 and "3 passed, 4 deselected" in out


def test_the_target_is_passed_on(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    status, out, _ = pytest_in_project("--ascgen-on=cpu", "-x", "ops")
    assert status == 1 and "no C++ compiler" in out
