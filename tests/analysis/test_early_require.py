"""A requirement that may end one rank or core while another waits for it."""

import textwrap

import numpy as np
import pytest
from support import reports, source_line, write_kernel

import ascgen as asc
from ascgen.analysis.early_require import early_requirements
from ascgen.driver import commands
from ascgen.driver.loader import load
from ascgen.driver.options import Options

FILE = """
from ascgen import lib

N = asc.dim("n")
SAME = asc.dim("same", uniform=True)
ROOM = asc.dim("room", min=8)
FLAG = asc.flags(2)
DATA = asc.window(asc.i32, ROOM)
MET = asc.flags(asc.RANKS)

@asc.func
def meet():
    asc.signal(FLAG.at(1 - asc.rank())[0], asc.epoch())
    asc.wait_until(FLAG[0] >= asc.epoch())

@asc.func
def positive(value):
    asc.require(value > 0)

@asc.func
def any_negative(values):
    for i in range(8):
        if values[i] < 0:
            return 1
    return 0

@asc.kernel(cores=2)
def k(x: asc.In[asc.i32, 8], v: asc.In[asc.i32, N], w: asc.In[asc.i32, SAME], root: asc.i32):
    peer = 1 - asc.rank()
    a = asc.buffer(asc.f32, 8)
{}
"""
WAIT = "asc.wait_until(DATA[0] > 0)"

WARNED = {
    "asc.require(x[0] > 0)\nmeet()": "x, which may differ between ranks",
    "asc.require(root > 0)\nmeet()": "root",
    "asc.require(N > 0)\nmeet()": "n",
    "asc.require(len(v[1:]) > 0)\nmeet()": "n",
    "asc.require(asc.rank() < 2)\nmeet()": "asc.rank()",
    "positive(x[0])\nlib.sync_ranks(MET)": "x",
    "asc.require(not any_negative(x))\nmeet()": "x",
    "if x[0] < 0:\n    asc.require(False)\nmeet()": "x",
    "bad = 0\nif x[0] < 0:\n    bad = 1\nasc.require(not bad)\nmeet()": "x",
    "asc.copy(a, x.view(asc.f32))\nasc.require(asc.reduce_max(a) > 0)\nmeet()": "x",
    "for i in range(2):\n    meet()\n    asc.require(x[i] > 0)": "x",
    "t = 1\nfor i in range(2):\n    asc.require(t > 0)\n    t = x[i]\nmeet()": "x",
    "for i in range(2):\n    if x[i]:\n        asc.require(SAME > i)\n        break\nmeet()": "x",
    f"asc.require(x[0] > 0)\nasc.store(DATA.at(peer)[0], 1, atomic='add')\n{WAIT}": "x",
    f"asc.require(x[0] > 0)\nasc.copy(DATA.at(peer)[:8].view(asc.f32), a)\n{WAIT}": "x",
    f"asc.require(x[0] > 0)\nasc.rdma_signal(DATA.at(peer)[0], 1)\n{WAIT}": "x",
    "asc.require(x[0] > 0)\nasc.signal(DATA[0], 1)\nwhile asc.poll(DATA.at(peer)[0]) == 0:\n    pass": "x",
    "asc.require(x[0] > 0)\nasc.signal(DATA.at(peer)[3], 1)\nwhile a[3] == 0:\n    asc.copy(a.view(asc.i32), DATA[:8], poll=True)": "x",
    "asc.copy(a.view(asc.i32), DATA.at(0)[:8], poll=True)\nasc.require(a[0] > 0)\nasc.sync_cores()": "a polling load",
    f"if asc.rank():\n    asc.require(SAME > 0)\n    asc.signal(DATA.at(0)[0], 1)\nelse:\n    {WAIT}": "asc.rank()",
    "asc.require(x[asc.core()] > 0)\nasc.sync_cores()": "asc.core(), which may differ between cores",
    "asc.require(x[asc.core()] > 0, uniform=True)\nasc.sync_cores()": "asc.core()",
    "if asc.core() == 0:\n    asc.require(SAME > 0)\nasc.sync_cores()": "asc.core()",
    f"if asc.core():\n    {WAIT}\n    return\nasc.require(x[0] > 0)\nasc.signal(DATA[0], 1)": "asc.core()",
}
SAFE = [
    "meet()\nasc.require(x[0] > 0)",
    "asc.require(asc.RANKS == 2 and asc.CORES > 1 and asc.epoch() < 9)\nmeet()",
    "asc.require(SAME > 0 and ROOM > 9 and len(w[1:]) > 0)\nmeet()\nDATA[0] = 1",
    "positive(SAME)\nmeet()\npositive(x[0])",
    "asc.require(x[0] > 0, uniform=True)\nmeet()",
    "asc.require(DATA.at(0)[1] > 0)\nmeet()",
    "a[0] = SAME\nasc.require(a[0] > 0)\nmeet()",
    "asc.require(x[0] > 0)\nasc.sync_cores()",
    "for i in range(asc.core(), 8):\n    a[i] = 0\nfor i in range(8):\n    asc.require(x[i] > 0)\nasc.sync_cores()",
    "if asc.core() == 0:\n    asc.require(SAME > 0)\n    meet()",
    "if asc.core():\n    return\nasc.require(SAME > 0)\nmeet()",
    "if x[0]:\n    meet()\nelse:\n    meet()\n    asc.require(x[1] > 0)",
    "if x[0]:\n    meet()\n    asc.require(x[1] > 0)\n    return\nmeet()",
    "if x[0] < 0:\n    asc.signal(FLAG.at(peer)[0], asc.epoch())\n    asc.require(False)\nmeet()",
    "meet()\nasc.require(x[0] > 0)\nasc.store(DATA.at(peer)[0], 1)",
    "meet()\nasc.require(x[0] > 0)\nasc.signal(FLAG.at(peer)[1], 1)",
    "asc.require(x[0] > 0)\nasc.signal(DATA.at(peer)[0], 1)\na[0] = asc.poll(DATA[0])",
    f"asc.require(x[0] > 0)\nif asc.core():\n    {WAIT}\nelse:\n    asc.signal(DATA[0], 1)",
]


def source(body):
    return FILE.format(textwrap.indent(body, "    "))


def warnings(tmp_path, text):
    with load(str(write_kernel(tmp_path, text))) as compiled:
        return early_requirements(compiled.module)


@pytest.mark.parametrize("body", WARNED)
def test_a_requirement_that_may_differ_is_warned_of(tmp_path, body):
    [warning] = warnings(tmp_path, source(body))
    assert warning.notes[0].startswith(f"it depends on {WARNED[body]}")


@pytest.mark.parametrize("body", SAFE)
def test_one_that_leaves_nobody_waiting_is_not(tmp_path, body):
    assert warnings(tmp_path, source(body)) == []


def test_the_waiter_may_be_another_kernel(tmp_path):
    sends = source("asc.require(x[0] > 0)\nasc.signal(DATA.at(peer)[0], 1)")
    assert not warnings(tmp_path, sends)
    assert warnings(
        tmp_path, f"{sends}@asc.kernel(cores=1)\ndef receive():\n    {WAIT}"
    )


@pytest.mark.parametrize("static", [False, True])
def test_build_shows_the_three_lines(tmp_path, static):
    body = "if asc.core() == 0:\n    asc.require(x[0] > 0)\n    meet()"
    path = str(write_kernel(tmp_path, source(body)))
    [outcome] = commands.build([path], Options(static=static))
    [warning] = (each for each in outcome.diagnostics if each.code == "deadlock")
    assert warning.severity == "warning"
    lines = [source_line(each).split("(")[0] for each in (warning, *warning.related)]
    assert lines == ["asc.require", "asc.signal", "asc.wait_until"]


def test_the_interpreter_checks_that_a_requirement_is_uniform():
    @asc.kernel(cores=1)
    def kernel(x: asc.In[asc.i32, 1]):
        asc.require(x[0] > 0, "not positive", uniform=True)

    good, bad = {"x": np.int32([1])}, {"x": np.int32([0])}
    assert [each.code for each in reports(kernel, [bad, bad])] == ["requirement"]
    assert [each.message for each in reports(kernel, [bad, good])] == [
        "not positive",
        "this requirement is declared uniform, but it fails while rank 1 goes on",
    ]


def test_uniform_is_a_constant(tmp_path):
    path = write_kernel(tmp_path, source("asc.require(x[0] > 0, uniform=root > 0)"))
    [error] = commands.ir(str(path), Options()).diagnostics
    assert error.message == "uniform must be True or False"
