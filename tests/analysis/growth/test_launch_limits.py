"""The launch in which a growing value stops being exact."""

import textwrap

import numpy as np
import pytest
from support import source_line, write_kernel

import ascgen as asc
from ascgen.analysis.growth.launch_limits import launch_limits
from ascgen.driver import commands
from ascgen.driver.loader import load
from ascgen.driver.options import Options

FILE = """
N = asc.dim("n", min=1, max=1024)
asc.constrain(asc.RANKS == 2)
U8 = asc.window(asc.u8, 64)
I16 = asc.window(asc.i16, 32)
I32 = asc.window(asc.i32, 16)
F16 = asc.window(asc.f16, 32)
BF16 = asc.window(asc.bf16, 32)
F32 = asc.window(asc.f32, 16)
FLAG = asc.flags(2)
NOTE = asc.record(turn=asc.i64, count=asc.i64)
NOTES = asc.window(NOTE, 2)

@asc.func
def put(word, value):
    asc.store(word[0], value)

@asc.func
def wrapped(value):
    if value > 255:
        return 0
    return value

@asc.kernel(cores=4)
def k(x: asc.In[asc.i32, N], first: asc.i64):
    e, peer = asc.epoch(), 1 - asc.rank()
    a, h, note = asc.buffer(asc.i32, 16), asc.buffer(asc.f16, 16), asc.buffer(NOTE)
{}
"""
ADD = 'atomic="add"'

# Each launch is worked out from the type: the first number that it cannot hold, over the rate.
LIMITS = {
    "asc.signal(U8.at(peer)[0], e)": 256,
    "U8[0] = e - 1": 257,
    "I16[0] = 2 * e": 2**14,
    "I16[0] = -e": 2**15 + 1,
    "I32[0] = e << 8 | asc.core()": 2**23,
    "I32[0] = e": 2**31,
    "I32[0] = e * N": 2**21,
    "FLAG[0] = e << 40": 2**23,
    "FLAG[0] = e << 32 | x[0]": 2**31,
    "FLAG[0] = e * e * e": 2**21,
    "FLAG[0] = 1 << e": 63,
    "U8[0] = e // 4": 1024,
    "U8[0] = e % 1000": 256,
    "F16[0] = e": 2**11 + 1,
    "BF16[0] = e": 2**8 + 1,
    "F32[0] = e": 2**24 + 1,
    "F16[0] = e * 64": 1024,
    "F32[0] = 1 / float(e)": 2**24 + 1,
    "put(U8.at(peer)[4:], asc.epoch(FLAG))": 256,
    "asc.rdma_signal(I16.at(peer)[0], e)": 2**15,
    "asc.wait_until(I16[0] >= e * asc.RANKS)": 2**14,
    "t = 0\nif x[0]:\n    t = e\nU8[0] = t": 256,
    "if e % 100 == 0:\n    U8[0] = e": 300,
    "if e > 1000000:\n    U8[0] = e": 1000001,
    "for i in range(4):\n    U8[i] = 4 * e + i": 64,
    "while asc.poll(FLAG[0]) < e:\n    pass\nU8[0] = e": 256,
    # Packed with another field
    "FLAG[0] = x[0] << 16 | e": 2**16,
    "FLAG[0] = 3 * e | x[0] << 8": 86,
    "count = x[0] << 20\nFLAG[0] = x[1] << 40 | count | e << 4": 2**16,
    # Wrapped, and compared by size
    "asc.signal(U8.at(peer)[0], e & 0xFF)\nasc.wait_until(U8[0] >= e & 0xFF)": 256,
    "t = e % 200 + 1\nput(U8.at(peer), t)\nasc.wait_until(t - 1 < U8[0])": 200,
    "asc.signal(U8.at(peer)[0], e % 50)\nwhile asc.poll(U8[0]) < e % 50:\n    pass": 50,
    "asc.store(I32.at(peer)[2], e % 60)\nwhile True:\n    asc.copy(a, I32, poll=True)\n    if a[2] >= e % 60:\n        break": 60,
    "asc.store(I32.at(peer)[2], e)\nasc.copy(a, I32, poll=True)\nU8[0] = a[2]": 256,
    "t = e & 0x7FFFFFFF\nI32.at(peer)[0] = t\nasc.wait_until(I32[0] >= t)": 2**31,
    # Through memory
    "asc.fill(h, e)": 2**11 + 1,
    "asc.mul(h, h, e)": 2**11 + 1,
    "asc.fill(a, e)\nasc.cast(h, a)": 2**11 + 1,
    "asc.fill(a, e)\nasc.mul(a, a, 1024)": 2**21,
    "asc.fill(h, e)\nasc.div(h, h, 1 / 64)": 1024,
    "asc.fill(a, e)\nasc.sub(a, -(2**30), a)": 2**30 + 1,
    "asc.fill(a, e)\nasc.left_shift(a, a, 8)": 2**23,
    "asc.fill(a, e)\nasc.right_shift(a, a, 2)\nU8[0] = a[0]": 1024,
    "a[0] = e\nasc.copy(a[8:], a[:1])\nU8[0] = a[15]": 256,
    "asc.signal(FLAG.at(peer)[0], e)\nU8[0] = asc.wait_until(FLAG[0] >= e)": 256,
    "note.turn, note.count = e, x[0]\nasc.copy(NOTES.at(peer)[0], note)\nU8[0] = NOTES[0].turn": 256,
    # Counters
    "U8[0] += 1": 256,
    "asc.signal(I16.at(peer)[0], I16[0] + 2)": 2**14,
    "for i in range(8):\n    I16[0] += 1": 2**12,
    "for i in range(8):\n    I16[i] += 1": 2**15,
    "if e == 1:\n    U8[0] = 0\nU8[0] += 1": 256,
    "U8[0] = FLAG[0]\nFLAG[0] += 1": 257,
    f"asc.store(I16[0], 1, {ADD})": 2**13,
    f"asc.store(I16[asc.core()], 1, {ADD})": 2**15,
    f"asc.store(I16[e % 2], 1, {ADD})": 2**14,
    f"asc.store(I32.at(0)[0], 1, {ADD})": 2**28,
    f"for r in range(asc.RANKS):\n    asc.store(I32.at(r)[0], 1, {ADD})": 2**28,
    f"if asc.core() == 0:\n    asc.store(I32.at(peer)[0], 1, {ADD})": 2**31,
    f"if asc.core() == 0:\n    asc.store(F16[0], 1, {ADD})": 2**11 + 1,
    f"asc.fill(a, 2)\nasc.copy(I32, a, {ADD})": 2**28,
    "asc.copy(h, F16[:16])\nasc.add(h, h, 1)\nasc.copy(F16[:16], h)": 2**11 + 1,
}
NO_LIMIT = [
    "asc.signal(FLAG.at(peer)[0], 2 * e)\nasc.wait_until(FLAG[0] >= 2 * e)",
    "U8[e % 2] = e % 2",
    "U8[0] = e & 0xFF",
    "asc.fill(a, e % 2**20)\nasc.bitwise_and(a, 0xFF, a)\nU8[0] = a[0]",
    "U8[0] = e % 255 + 1",
    "U8[0] = e - e // 256 * 256",
    "F16[0] = e % 2048",
    "U8[0] = min(e, 255)",
    "U8[0] = e if e < 256 else 0",
    "U8[0] = wrapped(e)",
    "U8[0] = e > 3",
    "U8[0] = e - first",
    "if e < 100:\n    U8[0] = e",
    "if e > 200:\n    return\nU8[0] = e",
    "asc.require(e < 256)\nU8[0] = e",
    "t = e\nwhile t > 255:\n    t -= 256\nU8[0] = t",
    "U8[0] = e - FLAG[0]\nFLAG[0] = e",
    "asc.wait_until(U8[0] >= e % 2 - 1)",
    "asc.wait_until(U8[0] <= e)",
    "asc.signal(U8.at(peer)[0], e & 0xFF)\nasc.wait_until(U8[0] == e & 0xFF)",
    "t = e % 9 + 1\nU8.at(peer)[0] = t\nasc.wait_until(U8[0] >= t)\nU8[0] = 0",
    "asc.signal(FLAG.at(peer)[0], -e)\nwhile asc.poll(FLAG[0]) > -e:\n    pass",
    "FLAG[0] = x[0] << 16 | e & 0xFFFF",
    "FLAG[0] = x[0] << 4 | ((e - 1) << 8 | x[1])",
    "FLAG[0], FLAG[1] = e, x[0]\nU8[0] = FLAG[1]",
    "note.turn, note.count = e, x[0]\nasc.copy(NOTES.at(peer)[0], note)\nU8[0] = NOTES[0].count",
    "asc.fill(a, e & 1)\nasc.cast(h, a)",
    "FLAG[0] = e\nasc.fill(a, FLAG[0] % 8)\nasc.cast(h, a)",
    "U8[0] = (U8[0] + 1) % 256",
    "U8[0] = 1 - U8[0]",
    "U8[0] = min(U8[0] + 1, 9)",
    "U8[0] = 0\nU8[0] += 1",
    f"asc.store(I16[0], 1, {ADD})\nasc.store(I16[0], -1, {ADD})",
    f"asc.store(I16[0], 1, {ADD})\nif asc.core() == 0:\n    asc.store(I16[0], 0)",
    f"asc.store(F16[0], x[0], {ADD})",
    f"asc.copy(a, x[:16])\nasc.copy(I32, a, {ADD})",
    "a[0] = 0\nfor i in range(N):\n    a[0] += 1",
]


def source(body):
    return FILE.format(textwrap.indent(body, "    "))


def launches(tmp_path, text):
    with load(str(write_kernel(tmp_path, text))) as compiled:
        return [limit.launch for limit in launch_limits(compiled.module)]


@pytest.mark.parametrize("body", LIMITS)
def test_the_launch_is_named(tmp_path, body):
    assert launches(tmp_path, source(body))[:1] == [LIMITS[body]]


@pytest.mark.parametrize("body", NO_LIMIT)
def test_what_stays_in_range_has_no_limit(tmp_path, body):
    assert launches(tmp_path, source(body)) == []


def test_another_kernel_may_reset_a_counter(tmp_path):
    reset = "@asc.kernel(cores=1)\ndef reset():\n    U8[0] = 0\n"
    assert launches(tmp_path, source("U8[0] += 1") + reset) == []


BYTE = asc.window(asc.i8, 1)


def test_the_interpreter_fails_in_the_launch_that_is_named(tmp_path):
    @asc.kernel(cores=1)
    def kernel():
        BYTE[0] += 5

    simulator, ran = asc.Simulator(), 0
    with pytest.raises(asc.HazardError, match="does not fit i8"):
        for ran in range(1, 100):  # noqa: B007
            simulator.launch(kernel, {})
    text = "B = asc.window(asc.i8, 1)\n@asc.kernel(cores=1)\ndef k():\n    B[0] += 5"
    assert launches(tmp_path, text) == [ran] == [np.ceil(128 / 5)]


@pytest.mark.parametrize("static", [False, True])
def test_a_near_limit_is_one_warning_and_a_far_one_a_remark(tmp_path, static):
    text = """
    NEAR = asc.window(asc.i16, 1)
    FAR = asc.window(asc.i32, 1)

    @asc.kernel(cores=1)
    def k():
        asc.signal(NEAR[0], asc.epoch() * asc.RANKS)
        asc.wait_until(NEAR[0] >= asc.epoch() * asc.RANKS)
        asc.signal(FAR[0], asc.epoch())
    """
    path = str(write_kernel(tmp_path, text))
    [outcome] = commands.build([path], Options(static=static))
    [warning] = outcome.diagnostics
    assert (warning.severity, warning.code) == ("warning", "int-overflow")
    assert warning.message == "in about launch 4096, a growing value no longer fits i16"
    assert warning.notes[0] == "this is with ranks=8"
    assert source_line(warning).startswith("asc.signal(NEAR[0]")
    far = f"k: in launch {2**31}, a growing value no longer fits i32 at {path}:10"
    assert far in outcome.remarks


VARIANTS = """
T = asc.dtype_var("T", asc.f16, asc.bf16)
OWN, WIDE, NARROW = asc.window(T, 16), asc.window(asc.i32, 8), asc.window(asc.u8, 8)

@asc.kernel(cores=1)
def writer(x: asc.In[T, 16]):
    {}

@asc.kernel(cores=1)
def reader(x: asc.In[asc.dtype_var("T", asc.bf16), 16]):
    NARROW[0] = OWN.view(asc.i32)[0]
"""


@pytest.mark.parametrize(
    "line, first",
    [
        ("OWN[0] = asc.epoch()", 257),  # f16 is exact up to 2048
        ("OWN.view(asc.i32)[0] = asc.epoch()", 256),  # the reader has only one window
        ("WIDE[0] = asc.epoch()", 2**31),
    ],
)
def test_a_limit_that_only_the_second_of_two_alike_variants_has(tmp_path, line, first):
    with load(str(write_kernel(tmp_path, VARIANTS.format(line)))) as compiled:
        assert launch_limits(compiled.module)[0].launch == first
