"""Which shapes broadcast, and how the interpreter follows races and undefined bytes in tiles."""

import textwrap

import numpy as np
import pytest
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request

KERNEL = """
@asc.kernel(cores=1)
def k(x: asc.In[asc.f32, 4, 6, 16], n: asc.i32, y: asc.PartialOut[asc.f32, 4, 6, 16]):
    t, u = asc.buffer(asc.f32, 4, 6, 16), asc.buffer(asc.f32, 4, 6, 16)
    new = asc.buffer(asc.f32, 6, 16)
    asc.copy(t, x)
    asc.copy(u, x)
    asc.barrier()
{body}
    asc.barrier()
    asc.copy(y, t)
"""
X = np.arange(4 * 6 * 16, dtype=np.float32).reshape(4, 6, 16)


@pytest.fixture
def run(tmp_path):
    """Gives the reports, and `t` after the body."""

    def run(body, n=0):
        text = KERNEL.format(body=textwrap.indent(body, "    "))
        outputs = []
        try:
            with load(str(write_kernel(tmp_path, text))) as compiled:
                request = Request(compiled.variants("k"), [{"x": X, "n": n}])
                pairs = Machine(compiled.module.arch, 1).run(
                    Binder(1, DEFAULT_CHIP).bind([request]),
                    lambda launch, rank, arrays: outputs.append(np.array(arrays["y"])),
                )
                found = [diagnostic for diagnostic, _ in pairs]
        except asc.HazardError as error:
            found = error.diagnostics
        return list(found), outputs[0] if outputs else None

    return run


@pytest.mark.parametrize(
    "dst, b",
    [
        ("t", "u[1, 2]"),
        ("t", "u[1]"),
        ("t", "u[:, :1]"),
        ("t", "u[:, :, :1]"),
        ("t", "u[1, :, :1]"),
        ("t", "u[0, 1, :4, None, None]"),
        ("t[:, :5, :9]", "u[0, 1, :4, None, None]"),
        ("t[:, :2, :1]", "u[0, 1, :4, None, None]"),
        ("t[:, :2, :9]", "u[:, :1, :1]"),
        ("t", "u[0, 1, :6, None]"),
        ("t", "u[:, 1, :6, None]"),
        ("t", "u[3, 3, 8:9]"),
        ("t[:, ::3, :5]", "u[2, 2, :5]"),
        ("t[:n, :n, :n]", "u[0, 1, :n, None]"),
        ("t[0, :, :1]", "u[0, 1, :6, None]"),
        ("t[0, :, 0]", "u[0, 1, :6]"),
        ("t[0, :n]", "u[:1, :1]"),
        ("t", "u[:, :, n : n + 1]"),
        ("t", "u[3, 3, n : n + 1]"),
        ("t[0]", "u[0, 0, 1:13:2, None]"),
        ("t[:, :5]", "u[1].reshape(-1)[3:23].reshape(4, 5, 1)"),
    ],
)
def test_shapes_broadcast_as_in_numpy(run, dst, b):
    names = {"t": X.copy(), "u": X, "n": 3}
    target, source = eval(dst, names), eval(b, names)
    np.copyto(target, source - target)
    found, t = run(f"asc.sub({dst}, {b}, {dst})", n=3)
    assert not found and np.array_equal(t, names["t"])


def test_axes_of_size_one_are_ignored_where_the_other_axes_agree(run):
    """NumPy would refuse (4, 16) for (4, 1, 16)."""
    found, t = run("asc.add(t[:, 2:3], u[:, 0], u[:, 1:2])")
    assert not found and np.array_equal(t[:, 2], X[:, 0] + X[:, 1])


def test_a_comparison_of_one_row_sets_every_row_of_a_mask(run):
    found, t = run(
        "mask = new.view(asc.u8)[:, :8]\nasc.compare(mask, u[0, 0][None] < 3)\n"
        "asc.barrier(asc.V)\nasc.select(t[0], mask, 0, t[0])"
    )
    assert not found and np.array_equal(t[0], np.where(X[0, 0] < 3, 0, X[0]))


def test_a_single_element_is_computed_by_v_alone(run):
    found, t = run(
        "asc.fill(t, 2)\nasc.barrier(asc.V)\nasc.add(t[0, 0, 0], t[0, 0, 0], 1)"
    )
    assert not found and t[0, 0, :2].tolist() == [3, 2]


def test_an_element_as_first_operand_is_a_scalar(run):
    found, t = run("asc.sub(t, u[0, 0, 5], t)")
    assert not found and np.array_equal(t, 5 - X)


@pytest.mark.parametrize(
    "body, code, words",
    [
        ("asc.mul(t[0], t[0], u[0, 0, :6])", "type", "write u[0, 0, :6][:, None]"),
        ("asc.mul(t[0], t[0], u[0, :2])", "type", "only along axes of size 1"),
        ("asc.mul(t[0, 0], t[0, 0], u[0])", "type", "has shape [6, 16]"),
        ("asc.abs(t[0, :, :1], u[0])", "type", "has shape [6, 16]"),
        ("asc.bitwise_and(t, t, u)", "type", "its bits, .view(asc.i32) it"),
        ("asc.compare(new.view(asc.u8)[:, :8], t[0, 0] < 1)", "type", "row[None]"),
        ("asc.add(t, 1.0, 2.0)", "type", "both are scalars"),
        ("asc.copy(t[0], x[0, 0])", "type", "has shape [16]"),
        ("asc.copy(y[0], t[0, 0])", "type", "has shape [16]"),
        # Only a size that is 1 in every launch broadcasts.
        ("asc.mul(t[0], t[0], u[0, :n])", "out-of-bounds", "length 6"),
        ("asc.abs(t[0, :, :1], u[0, :, n : n + 1][:, :1])", "misaligned", "u[0, 0, 1]"),
    ],
)
def test_bad_shapes_are_reported(run, body, code, words):
    [report], _ = run(body, n=1)
    assert report.code == code and words in f"{report.message} {report.help}"


@pytest.mark.parametrize(
    "body",
    [
        "asc.sub(t[0], t[0], t[0, 0])",
        "asc.sub(t[0], t[0], t[0, 5])",
        "asc.sub(t[0], t[0], t[0, :, :1])",
        "asc.sub(t, t, t[3])",
        "asc.copy(t[0], t[0, 0])",
        "asc.copy(t[0], t[0, 2, :6, None])",
        "asc.abs(t[0, 1:], t[0, :5])",
        "asc.abs(t[0, :, :8], t[0, :, :8][:1])",
        # The first rows are the same bytes, and the others are not.
        "asc.abs(t[0, :4:3], t[0, :2])",
    ],
)
def test_a_source_that_overlaps_dst_is_a_race(run, body):
    [report], _ = run(body)
    assert report.code == "pipe-race" and "which it also reads" in report.message


@pytest.mark.parametrize(
    "first, second, races",
    [
        ("asc.abs(t[0, :, :8], t[0, :, 8:])", "asc.fill(t[0, 4, 8:], 0)", True),
        ("asc.abs(t[0, :, :8], u[0, :, 8:])", "asc.fill(t[0, :, 8:], 0)", False),
        (
            "asc.abs(t[0, :, :8], u[0, :, 8:])",
            "asc.abs(t[1, :, :8], t[0, 5, :8])",
            True,
        ),
        ("asc.abs(t[0], u[0, :, :1])", "u[0, 3, 0] = 0", True),
        ("asc.abs(t[0], u[0, :, :1])", "u[0, 3, 1] = 0", False),
        ("asc.abs(t[0], u[0, 0, :6, None])", "u[0, 0, 7] = 0", True),
        ("asc.abs(t[0], u[0, 0, :6, None])", "u[0, 0, 8] = 0", False),
        ("asc.abs(t[0], u[0, 0, 3:9, None])", "u[0, 0, 8] = 0", True),
        ("asc.abs(t[0], u[0, 0, 3:9, None])", "u[0, 0, 9] = 0", False),
        ("asc.abs(t[0], u[0, 0, 3:9, None])", "u[0, 0, 2] = 0", False),
    ],
)
def test_a_tile_races_only_where_it_has_elements(run, first, second, races):
    for body in f"{first}\n{second}", f"{second}\n{first}":
        found, _ = run(body)
        assert [each.code for each in found] == ["pipe-race"] * races, body


@pytest.mark.parametrize("call", ["asc.add(t[0], t[0], {})", "asc.copy(t[0], {})"])
@pytest.mark.parametrize(
    "written, source, spoiled",
    [
        ("new[0, :5]", "new[0, :6, None]", "t[0, 5]"),
        ("new[:5, :1]", "new[:, :1]", "t[0, 5]"),
        ("new[0, :8]", "new[0]", "t[0, :, 8:]"),
    ],
)
def test_an_undefined_element_spoils_just_those_that_use_it(
    run, call, written, source, spoiled
):
    body = (
        f"asc.fill({written}, 1)\nasc.barrier()\n{call.format(source)}\nasc.barrier()\n"
    )
    assert not run(body + f"asc.fill({spoiled}, 0)")[0]
    [report], _ = run(body + f"asc.fill({spoiled}[..., :7], 0)")
    assert report.code == "uninitialized"


def test_a_tile_defines_its_rows_and_not_its_gaps(run):
    body = "asc.abs(new[:, :8], u[0, 0, :8])\nasc.barrier()\n"
    assert not run(body + "asc.copy(t[0, :, :8], new[:, :8])")[0]
    [report], _ = run(body + "asc.copy(t[0, :, :9], new[:, :9])")
    assert report.code == "uninitialized"
