"""A for loop over a tuple is written out, and does what Python's does."""

import textwrap

import numpy as np
import pytest
from frontend.harness import X, compiled, kernel_of, kernel_text, run

import ascgen as asc
from ascgen.ir import nodes as n
from ascgen.ir.walk import find

ABOVE = """
STEPS, PAIRS, FEW = (3, 1, 2), [[1, 2], [3, 4]], range(3)

@asc.func
def twice(v):
    return 2 * v

@asc.func
def bump(t):
    t[0] += 1
    return t[0]
"""
BODIES = {
    "numbers": "for k in (3, 1, -1):\n out[k] = x[k] * k",
    "from outside": "for k in STEPS:\n out[k] = k\nfor k in FEW:\n out[4 + k] = k",
    "lists": "for a, b in [[5, 6], (7, 8)]:\n out[a] = b\nfor a, b in PAIRS:\n out[a] = b",
    "empty": "for k in ():\n out[0] = 1\nelse:\n out[1] = 1",
    "views": "for i, (dst, src) in enumerate(((out, x), (out[8:], x[2:]))):\n dst[i] = src[1]",
    "helpers and texts": """
        for name, f in zip(("a", "b", "c"), (twice, abs)):
            out[0 if name == "a" else 1] = f(x[1])
    """,
    "enumerate from": "for i, k in enumerate(reversed(STEPS), start=4):\n out[i] = k",
    "items keep their first values": """
        t = x[0]
        out[1] = 5
        for v in (t, t + 1, out[1], out[1] * t):
            t += v
            out[1] = t
    """,
    "a view keeps its first index": """
        i = x[2]
        for v in (x[i:], x[i + 1 :]):
            i += 2
            out[i] = v[0]
    """,
    "a call among the items": """
        out[0] = 4
        for a, b in zip((out[0], 1), (bump(out), 2)):
            out[b] = a
    """,
    "the name is assigned": "for k in STEPS:\n if x[k] < 0:\n  k += 10\n out[k] = 1",
    "the name outlives the loop": "for k in STEPS:\n pass\nout[0] = k",
    "the name is a variable outside": "k = 9\nif x[0]:\n for k in STEPS:\n  pass\nout[0] = k",
    "a size in each iteration": """
        for i, k in enumerate(STEPS):
            half = k - 1
            out[i] = STEPS[half] + half
    """,
    "the previous iteration": """
        for i, k in enumerate(STEPS):
            if i:
                out[i] = last
            last = k
    """,
    "a constant that a later iteration may replace": """
        for i in (3, 1, 2):
            if i == 3 or x[i] > x[3]:
                best = i
        out[0] = best
    """,
    "break, continue and else": """
        for k in (1, 2, 3, 4):
            if k == 2:
                continue
            out[k] = k
            if k == 3:
                break
        else:
            out[0] = 1
        for k in STEPS:
            continue
        else:
            out[5] = 1
    """,
    "inside and around other loops": """
        total = 0
        for i in range(4):
            for k in STEPS:
                for j in range(8):
                    if x[j] < 0:
                        break
                    total += i * k
            else:
                if total > 10:
                    break
        out[0] = total
    """,
    "return": "for k in STEPS:\n if x[k] < 0:\n  return\n out[k] = 1\nout[0] = 1",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_loop_does_what_python_does(tmp_path, body):
    names, out = {}, np.zeros(16, np.int64)
    python = textwrap.indent(textwrap.dedent(body), "    ")
    exec(ABOVE.replace("@asc.func", "") + f"def k(x, out):\n{python}", names)
    names["k"](np.array(X), out)
    assert out.any() and run(tmp_path, body, ABOVE) == out.tolist()


def test_each_iteration_has_its_own_dtype_buffer_and_event(tmp_path):
    body = """
        for (src, dst), dtype, size in zip(((a, b), (c, d)), (asc.f16, asc.i32), (3, 9)):
            # One row.
            row = asc.buffer(dtype, size)
            loaded = asc.event(asc.MTE2, asc.MTE3)
            asc.copy(row, src)
            loaded.set()
            loaded.wait()
            asc.copy(dst, row)
    """
    signature = "a: asc.In[asc.f16, 3], b: asc.Out[asc.f16, 3], c: asc.In[asc.i32, 9], d: asc.Out[asc.i32, 9]"
    text = kernel_text(body, "", signature)
    inputs = {"a": np.float16([1, 2, 3]), "c": np.arange(9, dtype=np.int32)}
    got = asc.simulate(kernel_of(tmp_path, text), inputs)
    assert got["b"].tolist() == [1, 2, 3] and got["d"].tolist() == list(range(9))
    made = compiled(tmp_path, text)
    assert [each.size for each in find(made.module, n.Buffer)] == [32, 64]
    assert "asc.copy(d, row_2)" in made.text and made.text.count("# One row.") == 2


def test_a_break_ends_the_regions_inside_the_loop_only(tmp_path):
    body = """
        with asc.profile("all"):
            for name in ("a", "b", "c"):
                with asc.profile(name):
                    if name == "b":
                        break
            out[0] = 1
    """
    regions = find(compiled(tmp_path, kernel_text(body)).module, n.Profile)
    marks = [each.name + "-+"[each.starts] for each in regions]
    assert marks == ["all+", "a+", "a-", "b+", "b-", "all-"]


def test_an_optional_tensor_is_tested_under_the_loops_name(tmp_path):
    body = "for i, t in enumerate((a, b)):\n if t is not None:\n  out[i] = t[0]"
    optional = "asc.In[asc.i64, 1] | None"
    text = kernel_text(
        body, "", f"a: {optional}, b: {optional}, out: asc.PartialOut[asc.i64, 2]"
    )
    got = asc.simulate(kernel_of(tmp_path, text), {"b": np.array([7])})
    assert got["out"].tolist() == [0, 7]
