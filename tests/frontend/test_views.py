"""Views give the elements that NumPy gives."""

import re

import numpy as np
import pytest
from frontend.harness import compiled, kernel_of, kernel_text, run

import ascgen as asc

ABOVE = 'N, M = asc.dim("n"), asc.dim("m")'
SIGNATURE = "t: asc.In[asc.i32, N, M, 4], out: asc.PartialOut[asc.i64, 130], i: asc.i32"
FLATTEN = """
v = {view}
out[0], out[1] = v.shape
for r in range(len(v)):
    for c in range(v.shape[-1]):
        out[2 + r * v.shape[1] + c] = v[r, c]
"""


@pytest.mark.parametrize(
    "view",
    [
        "t[-1]",
        "t[:, -2]",
        "t[..., 1]",
        "t[i, ...]",
        "t[1:, ..., -4]",
        "t[0, ..., 1:, :]",
        "t[::2, 1::3, 0]",
        "t[-2:, i:-1:2, 3]",
        "t[1:][i][::2][:, 1:3]",
        "t[i:i, 0]",
        "t[:, 2, None, -1]",
        "t[None, i, :, 3]",
        "t[i, 2, ::2, None]",
        "t[..., None][1, 2]",
        "t[None, ..., -1, 0]",
        "t[0, 1, 2][None, None]",
        "t[:, None, 1:][:, 0, :, 1]",
        "t[0, :, 1, None].view(asc.u8)",
        "t[0, 0, None].view(asc.i64)",
        "t[None, 1].reshape(-1, 2)",
        "t.reshape(-1, 4)",
        "t.reshape(N, -1)[:, 3::5]",
        "t.reshape((2, -1))",
        "t[i:].reshape(-1, M)",
        "t[1].reshape(i + 1, -1)",
        "t[1].view(asc.u8)[:, 1::2]",
        "t[1].view(asc.i64)",
        "t[:, 2, 2:].view(asc.i16)",
        "t[:, :, 1].view(asc.u32)",
    ],
)
def test_a_view_picks_the_elements_that_numpy_picks(tmp_path, view):
    t = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 5, 4), np.int32)

    class Dtypes:
        u8, i16, u32, i64 = np.uint8, np.int16, np.uint32, np.int64

    want = eval(view, {"t": t, "i": 1, "N": 3, "M": 5, "asc": Dtypes})
    text = kernel_text(FLATTEN.format(view=view), ABOVE, SIGNATURE)
    out = asc.simulate(kernel_of(tmp_path, text), {"t": t}, i=1)["out"].tolist()
    assert out[: 2 + want.size] == [*want.shape, *want.ravel().tolist()]


def test_missing_size_of_a_reshape_holds_for_an_empty_dim(tmp_path):
    text = kernel_text("out[0] = len(t.reshape(-1, M))", ABOVE, SIGNATURE)
    inputs = {"t": np.zeros((3, 0, 4), np.int32)}
    assert asc.simulate(kernel_of(tmp_path, text), inputs, i=0)["out"][0] == 12


@pytest.mark.parametrize("view", ["x[x[4]]", "x[-9]", "x[2:9][0]", "x[5:2][0]"])
def test_nothing_wraps_at_run_time_and_no_slice_is_clamped(tmp_path, view):
    with pytest.raises(asc.HazardError) as raised:
        run(tmp_path, f"out[0] = {view}")
    assert [each.code for each in raised.value.diagnostics] == ["out-of-bounds"]


def test_event_slot_is_fixed_when_it_is_named(tmp_path):
    body = """
        e = asc.event(asc.S, asc.V, slots=2)
        i = x[2]
        first = e[i]
        i += 1
        first.set()
        e[0].wait()
        out[0] = i
    """
    assert run(tmp_path, body)[0] == 1


@pytest.mark.parametrize(
    "condition, word",
    [
        ("F[1] >= 3", 'F[1], 3) ">="'),
        ("3 < F[1]", 'F[1], 3) ">"'),
        ("x.shape[0] <= F[1]", 'F[1], 8) ">="'),
        ("x[0] <= F[1]", 'F[1], load(x[0])) ">="'),
        ("out[0] != F[1]", '`out`[0], load(F[1])) "!="'),
        ("ONE == 1", 'ONE, 1) "=="'),
    ],
)
def test_wait_watches_the_side_that_can_change(tmp_path, condition, word):
    above = "F, ONE = asc.flags(2), asc.flags()"
    text = kernel_text(f"asc.wait_until({condition})", above)
    assert f"asc.wait_until({word}" in compiled(tmp_path, text).text


def test_a_buffer_is_sliced_where_it_is_declared(tmp_path):
    body = """
        for n in range(2, 4):
            a, count, b = asc.buffer(asc.i64, 8)[:n], n + 1, asc.buffer(asc.i64, 8)
            a, c = asc.buffer(asc.i64, 8).reshape(2, 4)[1], asc.buffer(asc.i64, 1)[: len(a) - n + 1]
            a[0], b[0], c[0] = len(a), len(b), count
            out[n] = 100 * a[0] + 10 * b[0] + c[0]
    """
    assert run(tmp_path, body)[2:4] == [483, 484]
    text = compiled(tmp_path, kernel_text(body)).text
    names = re.findall(r"^ *buffer (\w+):", text, re.MULTILINE)
    assert names == ["a_buffer", "b", "a_buffer_2", "c_buffer"]
