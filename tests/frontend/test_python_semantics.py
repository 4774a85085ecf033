"""Scalar code gives what CPython gives."""

import textwrap

import numpy as np
import pytest
from frontend.harness import X, kernel_of, kernel_text, run
from random_scalars import LIMIT, in_cpython, program

import ascgen as asc

ABOVE = """
import math
from types import SimpleNamespace
ON, OFF, TILE, BACK = True, False, 4, -2
SIZES, TABLE = (2, 3, 5), {"a": [7, 8]}
CONFIG = SimpleNamespace(TILE=9, mode="fast")
WIDE = 1 << 70

@asc.func
def note(out, v):
    out[15] = out[15] * 10 + abs(v) % 10
    return v

@asc.func
def split(v, by=3, *, bias=0):
    return v // by + bias, v % by

@asc.func
def pick(t, other=None, mode: asc.Const = "first"):
    if other is not None:
        return other[1]
    return t[0] if mode == "first" else t[-1]

@asc.func
def search(t, v):
    for i in range(len(t)):
        with asc.profile("search"):
            if t[i] == v:
                return i
    return -1

@asc.func
def count_down(n, scale: asc.Const):
    total = 0
    while n > 0:
        n -= 1
        total += SIZES[scale]
    return total

@asc.func
def first_of(items):
    return items[0]
"""

FORMS = {
    "floor division": "for i in range(8):\n out[i], out[8 + i] = x[i] // -3, x[i] // 4",
    "modulo": "for i in range(8):\n out[i], out[8 + i] = x[i] % -3, x[i] % 4",
    "folded division": "out[0], out[1], out[2] = -7 // 2, 7 % -2, -TILE // 3",
    "shifts": "out[0], out[1], out[2] = x[1] >> 1, x[1] << 40, ~x[1] & 0xFF ^ 3 | 64",
    "extremes": "out[0], out[1] = -9223372036854775808, 2**63 - 1",
    "wide constants": "out[0] = WIDE >> 68",
    "bools as numbers": "p = x[0] > 0\nout[0], out[1], out[2] = p + p, -p, ~+p",
    "plus makes an int": "p = +(x[0] > 0)\nif x[3]:\n p = 5\nout[0] = p",
    "floats": "out[0], out[1] = int(x[1] / 2), int(max(x[0], 2.5) * 1.5)",
    "chain": "out[0] = note(out, 1) < note(out, x[0]) < note(out, x[1]) < note(out, 9)",
    "chain loads once": "out[0] = -1 < out[15] < note(out, 1)",
    "and": "out[0] = note(out, x[0]) and note(out, x[2]) and note(out, 4)",
    "or": "out[0] = note(out, x[2]) or note(out, x[1]) or note(out, 4)",
    "nested or": "out[0] = " + "(" * 30 + "x[2]" + " or x[2])" * 29 + " or x[1])",
    "in a long tuple": f"out[0], out[1] = (x[5] in {(*range(150),)}), x[1] in (0, 1)",
    "guards": "out[0] = x[2] != 0 and 5 // x[2] > 0\nout[1] = x[x[5]] if x[5] < 8 else 4",
    "choice": "out[0] = note(out, 1) if note(out, x[2]) else note(out, 2)",
    "in": "out[0], out[1], out[2] = x[0] in SIZES, x[1] not in SIZES, x[0] in ()",
    "None": "out[0], out[1], out[2] = x[0] == None, x[0] != None, x is None",
    "is": "out[0] = TABLE['a'] is TABLE['a']\nout[1] = TABLE['a'][:] is TABLE['a']",
    "load before call": "out[0] = out[15] + note(out, 3) + out[15]",
    "keywords in order": "out[0] = split(by=note(out, 2), v=note(out, 9))[0]",
    "value before target": "out[note(out, 1)] = out[15] + 5",
    "update loads first": "out[15] += note(out, 3)\nout[note(out, 2)] -= 4",
    "update keeps its place": "out[out[15]] += note(out, 3)",
    "swaps": "a, b = x[0], x[1]\na, b = b, a + b\nout[0], out[1] = a, b",
    "element swap": "out[0], out[1] = 1, 2\nout[0], out[1] = out[1], out[0]",
    "targets in order": "i = 0\ni, out[i] = 2, i + 7",
    "several targets": "a = x[0]\na = b = out[a] = a + 1\nout[0] = a * b",
    "nested targets": "(a, b), [c, d] = split(x[5]), (1, 2)\nout[0] = a + b + c + d",
    "tuples hold values": "a = x[0]\na, t = 9, (a, 1)\nout[0] = a * t[0]",
    "starred": "t = (x[1], 2)\nout[0], out[1] = split(*t)",
    "min of a tuple": "out[0], out[1] = min((x[0], x[1], 0)), max((x[3],))",
    "annotated": "a: int\na: int = x[0]\nout[0] = a",
    "type changes": "a = x[0]\na = a / 2\na = int(a * 4)\nout[0] = a",
    "type changes back in a branch": """
        if x[0] > 0:
            a = x[0]
            a = a / 2
            a = int(a * 4)
        else:
            a = 1
        out[0] = a
    """,
    "assigned in branches": """
        for i in range(8):
            if x[i] > 3:
                a = 1
            elif x[i] == 0:
                continue
            else:
                a = 2
            out[i] = a
    """,
    "assigned in an endless loop": """
        i = 0
        while True:
            v = x[i]
            i += 1
            if v > 4:
                break
        out[0], out[1] = v, i
    """,
    "call in a loop's test": """
        i = 0
        while note(out, i) < 4:
            i += 1
            if i == 2:
                continue
            out[i] = i
    """,
    "counter changed": "for i in range(4):\n i *= 3\n out[i] = i",
    "counter outlives": "i = j = 9\nfor i in range(3):\n pass\n"
    "for j in range(x[2]):\n pass\nout[0], out[1] = i, j",
    "counter shared": "for i in range(2):\n for i in range(3):\n  pass\n out[0] += i",
    "bounds once": "n = 3\nout[0] = 1\nfor i in range(0, n, out[0]):\n n += 1\n out[0] += 1",
    "run-time steps": "for i in range(7, x[1], x[4] * 3):\n out[0] = out[0] * 10 + i",
    "jumps in regions": """
        with asc.profile("all"):
            for i in range(8):
                with asc.profile("turn"):
                    if x[i] < 0:
                        continue
                    if x[i] > 9:
                        break
                    out[i] = search(x, x[i]) + search(x, 99)
            if x[0]:
                return
        out[9] = 1
    """,
    "compile-time if": """
        if OFF or CONFIG.mode != "fast":
            print(undefined)
        elif ON and TILE > 2:
            a = TILE + CONFIG.TILE
        while OFF:
            print(a)
        out[0] = a if ON else print(a)
    """,
    "constants": "out[0] = SIZES[-1] + TABLE['a'][1] + len(SIZES) + math.gcd(12, 18)",
    "named constants": "k = 2\nout[0], out[1], out[2] = SIZES[k], 3**k, math.isqrt(k * 8)",
    "negative indices": "k = -3\nout[-1], out[BACK], out[k] = x[-8], x[BACK], x[k]",
    "defaults": "out[0], out[1] = split(x[1])\nout[2], out[3] = split(x[1], 2, bias=1)",
    "None and Const": "out[0], out[1], out[2] = pick(x), pick(x, x[2:]), pick(x, mode='z')",
    "parameters are copies": "n = x[0]\nout[0] = count_down(n, 1) + count_down(n, 2) + n",
    "short-lived objects": "\n".join(
        f"out[{i}] = first_of(TABLE['a'][{i % 2}:])" for i in range(6)
    ),
    "views of several shapes": "out[0] = search(x, 5) + 10 * search(x[x[0] :: 3], 5)",
    "None in a slice": "stop = None\nout[0] = len(x[2:stop]) + 10 * len(x[None:3:None])",
    "named step": "step = 3\nout[0] = x[1::step][2]",
    "named view keeps its size": """
        i, n = x[3], x[0]
        v = x[i : i + n]
        size = len(v)
        i, n = 0, 1
        out[0], out[1], out[2] = v[0], v[-1], len(v) + size
    """,
    "views swap": "a, b = x[:2], x[4:]\na, b = b, a\nout[0], out[1] = a[1], len(b)",
    "words of the IR": "let, view, true, load, inf = 1, x[1:], 3, 4, 5\n"
    "out[0] = let + view[0] + true + load + inf",
    "names of temporaries": "loaded = note_value = part = old = 2\n"
    "out[0] = out[15] + note(out, 1) + loaded + note_value + part + old",
}


def agree(folder, text, inputs):
    kernel = kernel_of(folder, text)
    for x in inputs:
        got = asc.simulate(kernel, {"x": np.array(x)})["out"].tolist()
        assert got == in_cpython(text, "k", x), text


def zeroed(body):
    return "for each in range(16):\n    out[each] = 0\n" + textwrap.dedent(body)


@pytest.mark.parametrize("form", FORMS)
def test_a_construct_gives_what_python_gives(tmp_path, form):
    agree(tmp_path, kernel_text(zeroed(FORMS[form]), ABOVE), [X])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_gives_what_python_gives(tmp_path, seed):
    rng = np.random.default_rng(seed)
    inputs = [rng.integers(-top, top, 8) for top in (2, 9, LIMIT)]
    agree(tmp_path, program(rng, "k"), inputs)


def test_helper_with_the_name_of_a_builtin_is_ordered_like_any_call(tmp_path):
    above = "@asc.func\ndef len(out):\n    out[15] += 5\n    return 1"
    body = zeroed("out[0] = -1 < out[15] < len(out)\nout[len(out)] = out[15]")
    agree(tmp_path, kernel_text(body, above), [X])


def test_floats_are_rounded_to_f32_at_each_step(tmp_path):
    body = "a = x[0] + 16777216.0\nout[0] = int(a - 16777216.0)"
    assert run(tmp_path, body, x=[1] * 8)[0] == 0


def test_closures_keep_their_own_values():
    def make(factor):
        @asc.func
        def scaled(v):
            return v * factor

        return scaled

    double, triple, offset = make(2), make(np.int16(3)), 100

    @asc.kernel(cores=1)
    def kernel(out: asc.Out[asc.i64, 2], v: asc.i32):
        factor = 7
        out[0], out[1] = double(v) + offset, triple(v) + factor

    assert asc.simulate(kernel, {}, v=5)["out"].tolist() == [110, 22]


@pytest.mark.parametrize(
    "message, shown",
    [
        ('f"{x[1]} of {TILE} is {NAME!r}, {x.shape}"', "-7 of 4 is 'odd', (8,)"),
        ('"{braces} 100%"', "{braces} 100%"),
        ("None", "x[1] > 0 is false"),
    ],
)
def test_message_of_a_requirement(tmp_path, message, shown):
    with pytest.raises(asc.HazardError) as raised:
        run(tmp_path, f"asc.require(x[1] > 0, {message})", "TILE, NAME = 4, 'odd'")
    assert shown in raised.value.diagnostics[0].message
