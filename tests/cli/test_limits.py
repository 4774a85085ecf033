"""Past a limit, and on an endless loop, comes a refusal that names the place and the cause."""

import itertools
import os
import re
import sys
import time
from pathlib import Path

import pytest
from cli.calling import BUMP, ascgen
from support import ROOT, write_kernel

import ascgen as asc
from ascgen.driver import loader, timeout
from ascgen.driver.native.ranks import MAX_CPU_RANKS
from ascgen.driver.running import case_calls, simulator
from ascgen.frontend.api import kernels
from ascgen.frontend.lower.module import MAX_VARIANTS
from ascgen.ir import limits as ir_limits
from ascgen.sim import limits, memory_guard
from ascgen.sim.units import loops


def kernel(body, top="", cores=1, case="asc.Case({})"):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    head = f"@asc.kernel(cores={cores})\ndef k(y: asc.PartialOut[asc.i64, 1]):"
    return f"{top}\n{head}\n{lines}@k.case\ndef only(rng):\n    return {case}\n"


def ir(body, top=""):
    return f'ascgen ir 1\nsource "k.py"\n{top}\nkernel k(y: out i64[1]) cores 1 {{\n{body}\n}}\n'


def chain(first, link, count):
    return first + "".join(link.format(old=i, new=i + 1) for i in range(count))


def saved(text):
    if text.startswith("ascgen ir"):
        Path("k.ir").write_text(text)
        return "k.ir"
    return write_kernel(".", text).name


def refusal(text, command="check"):
    """The report, and the line that it points at."""
    status, _, err = ascgen(command, path := saved(text))
    assert status == 1, err
    line = int(re.search(rf"--> {path}:(\d+)", err)[1])
    return err, Path(path).read_text().split("\n")[line - 1].strip()


TWICE = "@asc.func\ndef f{new}(a):\n    return f{old}(f{old}(a))\n"
VARIABLES = "".join(
    f"{v} = asc.dtype_var('{v}', asc.i8, asc.u8)\n" for v in "ABCDEFGHI"
)
TYPED = ", ".join(f"{v.lower()}: asc.In[{v}, 1]" for v in "ABCDEFGHI")
# The text, what the report says, and how the line starts that it points at.
TOO_MUCH = {
    "operators": (
        kernel("y[0] = " + "+".join(["y[0]"] * 20000)),
        "nested over 100",
        "y[0] =",
    ),
    "blocks": (ir("if true {\n" * 101 + "}\n" * 101), "nested over 100", "if true"),
    "signs": (ir(f"store y[0] = {'~' * 3000}1"), "nested over 100", "store"),
    "loops": (
        ir(
            chain("", "for i{new} in range(0, 1, 1) {{\n", 21)
            + "barrier\n"
            + "}\n" * 21
        ),
        "nested too deeply",
        "for i21",
    ),
    "calls": (
        ir("", chain("func f0() {\n}\n", "func f{new}() {{\ncall f{old}()\n}}\n", 200)),
        "calls are nested over 100",
        "func f100(",
    ),
    "doubled calls": (
        kernel(
            "y[0] = f30(1)",
            chain("@asc.func\ndef f0(a):\n    return a + 1\n", TWICE, 30),
        ),
        "over 100000 statements",
        "def f15(",
    ),
    "doubled size": (
        kernel("pass", "S = asc.dim('n')\nfor _ in range(60):\n    S = S * S + S"),
        "over 10000 operators",
        "S = S * S",
    ),
    "doubled constant": (
        ir("", chain("dim c0\n", "const c{new} = c{old} + c{old}\n", 60)),
        "over 10000 operators",
        "const c14 ",
    ),
    "chained constant": (
        ir("", chain("dim c0\n", "const c{new} = c{old} + 1\n", 3000)),
        "nested over 100",
        "const c51 ",
    ),
    "power": (kernel("y[0] = 10**10**10"), "small constants", "y[0] ="),
    "factorial": (
        kernel("y[0] = math.factorial(10**9)", "import math"),
        "small constants",
        "y[0] =",
    ),
    "forms": (
        f"{VARIABLES}@asc.kernel\ndef k({TYPED}):\n    pass\n",
        "512 variants",
        "def k(",
    ),
    "cases": (
        BUMP.replace("[3, 9]", "range(10**12)"),
        "over 100000 combinations",
        "@bump.case",
    ),
    "launches": (
        kernel("pass", case="iter(lambda: asc.Case({}), 0)"),
        "over 10000 launches",
        "@k.case",
    ),
    "ranks": (
        kernel("pass", case="asc.Case([{}] * 16385)"),
        "the limit is 16384",
        "@k.case",
    ),
    "cores": (
        kernel("i = asc.core()", cores=40000, case="asc.Case([{}] * 2)"),
        "65536 cores in all",
        "def k(",
    ),
    "window": (
        kernel("W[0] = 1", "W = asc.window(asc.i8, 1 << 50)"),
        "this machine",
        "",
    ),
    "workspace": (
        kernel("w = asc.workspace(asc.i8, 1 << 50)"),
        "this machine has",
        "w = ",
    ),
    "range": (
        kernel("for i in range(1 << 60):\n    y[0] = i"),
        "limit is 16777216",
        "for i",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much(name):
    text, cause, place = TOO_MUCH[name]
    report, line = refusal(text)
    assert cause in report and line.startswith(place)


def test_cores_that_wait_keep_their_buffers_and_would_not_fit(monkeypatch):
    monkeypatch.setattr(memory_guard, "physical_memory", lambda: 1 << 30)
    body = "i = asc.core()\nb = asc.buffer(asc.i8, 100_000)\nasc.sync_cores()"
    report, line = refusal(kernel(body, cores=48, case="asc.Case([{}] * 256)"))
    assert "race detector, and this machine has 1.0 GiB" in report
    assert line.startswith("def k(")


def test_a_launch_that_fills_the_memory_is_stopped(monkeypatch):
    peaks = itertools.count(0, 1 << 28)
    monkeypatch.setattr(memory_guard, "physical_memory", lambda: 1 << 30)
    monkeypatch.setattr(memory_guard, "peak_memory", lambda: next(peaks))
    body = "i = asc.core()\nfor j in range(100):\n    asc.sync_cores()"
    report, line = refusal(kernel(body, cores=2), "test")
    assert "had taken 1.0 GiB, and this machine has 1.0 GiB" in report
    assert line.startswith("def k(")


@pytest.mark.parametrize("machine, step", [(1 << 10, 0), (1 << 30, 1 << 28)])
def test_a_lack_of_memory_is_not_the_requirement_that_a_case_expects(
    monkeypatch, machine, step
):
    peaks = itertools.count(0, step)
    monkeypatch.setattr(memory_guard, "physical_memory", lambda: machine)
    monkeypatch.setattr(memory_guard, "peak_memory", lambda: next(peaks))
    body = "i = asc.core()\nfor j in range(100):\n    asc.sync_cores()"
    text = kernel(body, cores=2, case="asc.Case({}, error='requirement')")
    assert "and this machine has" in refusal(text, "test")[0]


ENDLESS = {
    "idle": ("pass", "changes nothing"),
    "computing": ("i += 1", "has run 32768 times"),
    "working": (
        "i += 1\n    asc.barrier()\n    asc.store(y[0], i)",
        "has run 4096 times",
    ),
    "waiting": ("i += 1\n    asc.sync_cores()", "has run 1024 times"),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_loop(name, monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", loops.MAX_STEPS // 64)
    body, cause = ENDLESS[name]
    report, line = refusal(kernel(f"i = 0\nwhile i != -1:\n    {body}"), "test")
    assert "error[deadlock]" in report and cause in report and line == "while i != -1:"


@pytest.mark.slow
@pytest.mark.parametrize(
    "test, step",
    [("True", "i += 1"), ("i < 5", "pass"), ("i < 5", "i -= 1"), ("0 <= i", "i += 2")],
)
def test_a_loop_that_nothing_can_end_is_refused_early(test, step):
    body = f"i = 0\nwhile {test}:\n    asc.store(y[0], i)\n    asc.sync_cores()\n    {step}"
    report, line = refusal(kernel(body), "test")
    assert "4096 times, and nothing in it" in report and line == f"while {test}:"


@pytest.mark.slow
@pytest.mark.parametrize(
    "test, step",
    [
        ("i < 5000", "i += 1"),
        ("i < 5000", "i += asc.CORES"),
        ("i != 7 and -5000 < i", "i -= 1"),
        ("i < 5000", "i -= 1\n    i += 2"),
        ("i < 5000", "i -= -asc.CORES"),
        ("i >= 0", "i += 1\n    if i == 5000:\n        i = -1"),
        ("True", "i += 1\n    if i == 5000:\n        break"),
    ],
)
def test_a_long_loop_with_waits_ends(test, step, monkeypatch):
    if (
        "\n" not in step and "-asc" not in step
    ):  # it counts, so it gets the larger budget
        monkeypatch.setattr(loops, "MAX_STEPS", loops.MAX_STEPS // 64)
    text = kernel(f"i = 0\nwhile {test}:\n    asc.sync_cores()\n    {step}")
    assert ascgen("test", saved(text)).status == 0


@pytest.mark.parametrize(
    "body",
    [
        "i = 0\nwhile i < 5000:\n    i += 1",
        "for i in range(150):\n    for j in range(150):\n        pass",
        "for i in range(1 << 60):\n    if i == 20000:\n        break",
    ],
)
def test_a_long_loop_that_ends_can_be_allowed(body, monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", 1 << 14)
    assert "raise ASCGEN_MAX_STEPS" in refusal(kernel(body), "test")[0]
    monkeypatch.setenv("ASCGEN_MAX_STEPS", "100000")
    assert ascgen("test", "kernel.py").status == 0


@pytest.mark.slow
def test_compiling_comes_to_an_end(monkeypatch):
    monkeypatch.setattr(timeout, "SECONDS", 0.3)
    first = "@asc.func\ndef f0(c: asc.Const):\n    pass\n"
    link = "@asc.func\ndef f{new}(c: asc.Const):\n    f{old}(2 * c)\n    f{old}(2 * c + 1)\n"
    report, _ = refusal(kernel("f30(1)", chain(first, link, 30)))
    assert "takes over 0.3 s of CPU time" in report


@pytest.mark.slow
def test_the_time_limit_outlasts_a_finaliser_that_swallows_it(monkeypatch):
    class Endless:
        def __del__(self):
            while True:
                pass

    swallowed = []
    monkeypatch.setattr(timeout, "SECONDS", 0.01)
    monkeypatch.setattr(sys, "unraisablehook", lambda each: swallowed.append(1))
    with pytest.raises(asc.HazardError, match="takes over 0.01 s"):
        with timeout.time_limit("k.py"):
            Endless()
            end = time.process_time() + 10
            while time.process_time() < end:
                sum(range(10_000))
    assert swallowed


@pytest.mark.parametrize("name, text, most", [("k.py", "", 1), ("k.ir", ir(""), 4)])
def test_the_size_of_a_file(name, text, most):
    start = (text or f"import ascgen as asc\n{kernel('pass')}") + "#"
    Path(name).write_text(start.ljust(most << 20, "x"))
    assert ascgen("ir", name).status == 0
    Path(name).write_text(start.ljust((most << 20) + 1, "x"))
    status, _, err = ascgen("ir", name)
    assert status == 2 and f"{name} is over the limit of {most} MiB" in err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for():
    os.mkfifo("k.py")
    assert ascgen("ir", "k.py") == (
        2,
        "",
        "ascgen: k.py: expected a file, not a pipe\n",
    )
    status, _, err = ascgen("check", saved(ir('store y[0] = 1 // core()  @"k.py":7')))
    assert status == 1 and "--> k.py:7" in err


def test_a_kernel_file_is_run_and_an_ir_file_is_not():
    write_kernel(".", f"open('ran', 'w').close()\n{BUMP}")
    Path("k.ir").write_text(ascgen("ir", "kernel.py").out)
    os.remove("ran")
    assert ascgen("check", "k.ir").status == ascgen("build", "k.ir").status == 0
    assert not os.path.exists("ran")


def test_the_manual_has_the_real_limits():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    for row, value in {
        "A `.py` file": loader.MAX_BYTES[".py"] >> 20,
        "An `.ir` file": loader.MAX_BYTES[".ir"] >> 20,
        "Blocks and operators": ir_limits.MAX_NESTING,
        "Statements": ir_limits.MAX_STATEMENTS,
        "Operators of a size": ir_limits.MAX_OPERATORS,
        "Dtype variants": MAX_VARIANTS,
        "Compiling": int(timeout.SECONDS),
        "Combinations": kernels.MAX_CASES,
        "Launches": case_calls.MAX_LAUNCHES,
        "Ranks in the CPU build": MAX_CPU_RANKS,
        "Ranks": simulator.MAX_RANKS,
        "Cores": limits.MAX_CORES_IN_ALL,
        "Iterations of all loops": loops.MAX_STEPS,
    }.items():
        assert re.search(rf"^\| {re.escape(row)}[^|]*\| {value:,}\b", page, re.M), row
