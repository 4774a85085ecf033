"""Which loads auto sync issues an iteration ahead, and which it must leave where they are."""

import re
import textwrap

import numpy as np
import pytest
from both_ways import launch_all
from cli.calling import ascgen
from support import shared, write_kernel

from ascgen.analysis.one_core.budget import Budget
from ascgen.analysis.verdicts import check_module
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load

HEAD = """
N = asc.dim("n", max=8)
BOX, FLAG = asc.window(asc.f32, 8, 8), asc.flags(8)

@asc.func
def scale_rows(x, y, a, other):
    for i in range(N):
        asc.copy(a[i % 2], x[i])
        asc.add(a[i % 2], a[i % 2], other[(i + 1) % 2, 0] + a[i % 2, 0])
        asc.copy(y[i], a[i % 2])

@asc.kernel(cores=1, sync="auto")
def k(x: asc.In[asc.f32, N, 8], y: asc.InOut[asc.f32, 9, 8], ids: asc.In[asc.i32, 8]):
    a = asc.buffer(asc.f32, 2, 8)
    b = asc.buffer(asc.f32, 3, 8)
    f = asc.buffer(asc.f32, 2, 1)
    own = asc.buffer(asc.i32, 2, 8)
    asc.fill(a, 1)
    asc.fill(b, 2)
"""
X = np.arange(40, dtype=np.float32).reshape(5, 8)
Y = np.arange(72, dtype=np.float32).reshape(9, 8) * 100
IDS = np.int32([3, 0, 4, 1, 2, 0, 0, 0])
ROWS = X + X[:, :1]


def loop(source="x[i]", bounds="N", before="", between="", after=""):
    """It adds each row's first element to the row."""
    lines = [
        before,
        f"asc.copy(a[i % 2], {source})",
        between,
        "asc.add(a[i % 2], a[i % 2], a[i % 2, 0])",
        "asc.copy(y[i], a[i % 2])",
        after,
    ]
    return f"for i in range({bounds}):\n" + textwrap.indent("\n".join(lines), "    ")


@pytest.fixture
def run(tmp_path):
    """The buffers that are loaded ahead, and the first rows of `y`."""

    def run(body, rows=5):
        source = HEAD + textwrap.indent(textwrap.dedent(body), "    ") + "\n"
        with load(str(write_kernel(tmp_path, source))) as compiled:
            verdicts, warnings = check_module(compiled.module)
            assert verdicts["k"].proved and not warnings
            values = {"x": X[:rows], "y": Y, "ids": IDS}
            [output] = launch_all(compiled, "sim", [("k", values)])
            run.text = compiled.text
        assert compile_ir(run.text, "again.ir").text == run.text
        ahead = re.findall(r"asc\.copy\((\w+)\[\w+_next", run.text)
        return ahead, output["y"][:5]

    return run


AHEAD = {
    "upwards": (loop(), ROWS),
    "downwards": (loop(bounds="N - 1, -1, -1"), ROWS),
    "from a start of either parity": (loop(bounds="ids[1], N"), ROWS),
    "constant bounds": (loop(bounds="5"), ROWS),
    "rows that the loop writes afterwards": (loop("y[i]"), Y[:5] + Y[:5, :1]),
    "rows that an input picks": (loop("x[ids[i]]"), ROWS[IDS[:5]]),
    "rows that UB picks": (
        "asc.copy(own[0], ids)\n" + loop("x[own[0, i]]"),
        ROWS[IDS[:5]],
    ),
    "a row that is counted": ("at = 4\n" + loop("x[at]", after="at -= 1"), ROWS[::-1]),
    "an input beside a wait": (loop(before="asc.wait_until(FLAG[0] >= 0)"), ROWS),
    "after a polling load": (
        "seen = asc.buffer(asc.i64, 8, 1)\nasc.copy(seen, FLAG, poll=True)\n" + loop(),
        ROWS,
    ),
    "in a helper": ("scale_rows(x, y, a, b)", ROWS + 2),
    "in an outer loop": ("for j in range(N):\n" + textwrap.indent(loop(), "  "), ROWS),
}
# What the row before holds first, once 1 and all rows before it have been added.
LAST_ROW = np.add.accumulate([1, *X[:, 0]])[:5, None]
STAYS = {
    "S does not wait": (loop().replace("a[i % 2, 0]", "x[i, 0]"), ROWS),
    "one part": (loop().replace("i % 2", "0"), ROWS),
    "each part twice": (loop().replace("i % 2", "i // 2 % 2"), ROWS),
    "the other part is read": (
        loop().replace("a[i % 2, 0]", "a[(i + 1) % 2, 0]"),
        X + LAST_ROW,
    ),
    "the other part has another name": (
        "scale_rows(x, y, a, a)",
        ROWS + 2 * LAST_ROW - 1,
    ),
    "the other part is written": (loop(after="asc.fill(a[(i + 1) % 2], 7)"), ROWS),
    "the part is written first": (loop(before="asc.fill(a[i % 2], 7)"), ROWS),
    "the next row is written": (
        loop("y[i]", after="asc.copy(y[i + 1], b[0])"),
        [Y[0], *[[4] * 8] * 4],
    ),
    "the index is written": (
        "own[0, 0] = 0\n" + loop("x[own[0, 0]]", after="own[0, 0] = i + 1"),
        ROWS,
    ),
    "the index is in GM that is written": (
        loop("x[int(BOX[0, 0])]", after="BOX[0, 0] = i + 1.0")
        + "\nasc.flush(BOX[0, 0])",
        ROWS,
    ),
    "the index is set in a branch": (
        "at = 0\n" + loop("x[at]", after="if x[i, 0] >= 0:\n    at += 1"),
        ROWS,
    ),
    "a wait guards the source": (
        loop("BOX[i]", before="asc.wait_until(FLAG[i] >= 0)"),
        X * 0,
    ),
    "a requirement guards the source": (loop(before='asc.require(i < N, "")'), ROWS),
    "a break guards the source": (
        loop(bounds="8", before="if i == N:\n    break"),
        ROWS,
    ),
    "a return guards the source": (
        loop(bounds="8", after="if i == N - 1:\n    return"),
        ROWS,
    ),
    "a continue guards the source": (
        loop(bounds="8", before="if i >= N:\n    continue"),
        ROWS,
    ),
    "the bound changes": ("stop = N\n" + loop(bounds="stop", after="stop -= 1"), ROWS),
    "the step has either sign": (loop(bounds="N - 1, -1, ids[0] - 4"), ROWS),
    "the step leads away from the stop": (
        "step = -asc.CORES\n" + loop(bounds="0, N, step") + "\nasc.copy(y[:2], a)",
        [[1] * 8, [1] * 8, *Y[2:5]],
    ),
    "a poll guards the source": (
        "seen = asc.buffer(asc.i64, 8, 1)\n"
        + loop("BOX[i]", before="asc.copy(seen, FLAG, poll=True)"),
        X * 0,
    ),
    "it would enter the block of asc.distinct that writes its source": (
        """
        for i in range(N):
            with asc.distinct(y):
                asc.copy(y[i + 1], b[0])
                asc.copy(a[i % 2], y[i])
                asc.add(b[0], b[0], a[i % 2, 1])
        """,
        [Y[0], *([value] * 8 for value in (2, 102, 104, 206))],
    ),
    "a later load would queue behind it": (
        loop(after="asc.copy(b[0], x[i])\nasc.signal(FLAG[i], 1)"),
        ROWS,
    ),
    "sync of its own": (loop(between="asc.sync(asc.MTE2, asc.S)"), ROWS),
}


@pytest.mark.parametrize("name", AHEAD)
def test_a_load_goes_ahead(run, name):
    body, expected = AHEAD[name]
    ahead, y = run(body)
    assert ahead == ["a"] and np.array_equal(y, expected)


@pytest.mark.parametrize("name", STAYS)
def test_a_load_stays(run, name):
    body, expected = STAYS[name]
    ahead, y = run(body)
    assert not ahead and np.array_equal(y, expected)


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_nothing_is_loaded_beyond_the_last_iteration(run, rows):
    _, y = run(loop(), rows)
    assert np.array_equal(y, [*ROWS[:rows], *Y[rows:5]])


def test_a_print_shows_no_row_of_the_next_iteration(run, capsys):
    run(loop(after="asc.print(a[:, 1])"), rows=2)
    assert "[1 1]" in capsys.readouterr().out.splitlines()[0]


SCALED = """
    for i in range(N):
        asc.copy(a[i % 2], x[i])
        # The scale.
        asc.copy(f[{part}], x[i, :1])
        asc.add(b[i % 2], a[i % 2], f[{part}, 0])
        asc.copy(y[i], b[i % 2])
    """


def order_in_loop(text):
    body = text.split("\nkernel")[1].split("\n    for ")[1].split("\n    }")[0]
    words = r"^ *(set loads_done|wait loads_done|sync \w+ -> S|barrier|asc\.\w+\(\w)"
    return ", ".join(re.findall(words, body, re.MULTILINE)).replace("asc.", "")


def test_s_waits_for_a_small_load_only_after_it_has_issued_the_big_one(run):
    ahead, y = run(SCALED.format(part="i % 2"))
    assert ahead == ["f"] and np.array_equal(y, ROWS)
    assert (
        order_in_loop(run.text)
        == "set loads_done, copy(f, copy(a, wait loads_done, add(b, copy(y"
    )
    assert run.text.index("# The scale.") < run.text.index("let i_next")


def test_if_the_small_load_has_one_part_the_big_one_goes_ahead_behind_it(run):
    ahead, y = run(SCALED.format(part=0))
    assert ahead == ["a"] and np.array_equal(y, ROWS)
    assert (
        order_in_loop(run.text)
        == "copy(f, set loads_done, copy(a, wait loads_done, add(b, copy(y"
    )


def test_an_index_goes_ahead_of_the_load_that_needs_it(run):
    body = loop("x[own[i % 2, 0]]", before="asc.copy(own[i % 2, :1], ids[i : i + 1])")
    ahead, y = run(body.replace("a[i % 2, 0]", "1"))
    assert ahead == ["own"] and np.array_equal(y, X[IDS[:5]] + 1)


def test_a_signal_for_each_row_does_not_hold_up_the_next_load(run):
    ahead, y = run(loop(after="asc.signal(FLAG[i], 1)").replace("a[i % 2, 0]", "1"))
    assert ahead == ["a"] and np.array_equal(y, X + 1)


@pytest.mark.parametrize(
    "work, ahead",
    [
        ("asc.add(b, b, 1)\n" * 6, []),
        ("asc.add(b, b, 1)\n" * 7, ["a"]),
        ("for j in range(N):\n    asc.add(b, b, 1)", ["a"]),
    ],
)
def test_work_that_may_fill_a_queue_does_not_hold_up_the_next_load(run, work, ahead):
    moved, y = run(loop(between=work).replace("a[i % 2, 0]", "1"))
    assert moved == ahead and np.array_equal(y, X + 1)


def test_the_names_that_a_load_needs_go_with_it(run):
    _, y = run("""
        slot = 0
        for start in range(0, N, 2):
            count = min(2, N - start)
            rows = x[start : start + count]
            tile = own.view(asc.f32)[slot : slot + 1]
            asc.copy(tile, rows[:1])
            asc.add(b[:1], tile, 1)
            f[slot, 0] = asc.reduce_sum(b[0])
            asc.copy(y[start, :1], f[slot])
            slot = 1 - slot
        """)
    assert y[::2, 0].tolist() == (X[::2] + 1).sum(axis=1).tolist()
    assert "asc.copy(tile_next, rows_next[:1])" in run.text
    assert "view tile =" in run.text and "view rows =" not in run.text


def test_without_a_proof_nothing_moves(run, monkeypatch):
    monkeypatch.setattr("ascgen.passes.prefetch.Budget", lambda _: Budget(20))
    ahead, y = run(loop())
    assert not ahead and np.array_equal(y, ROWS)


def test_a_load_ahead_does_not_wait_for_the_load_before_it(run):
    """It would, through V, if V waited for that load and then told MTE2 that the part is free."""
    ahead, _ = run("""
        for i in range(N):
            asc.copy(a[i % 2], x[i])
            asc.abs(b[i % 2], a[i % 2])
            f[i % 2, 0] = 1
            asc.copy(y[i, :1], f[i % 2])
        """)
    assert ahead == ["a"] and "wait a_free" in run.text
    assert "sync V -> MTE2" not in run.text.split("    for ")[-1]


@pytest.mark.slow
def test_a_scale_for_each_row_is_estimated_as_fast_as_a_constant():
    def estimate(kernel):
        path = shared("cases", "tiles", "auto_scalar_read.py")
        out = ascgen("trace", path, "--kernel", kernel).out
        return float(re.search(r"Estimated time: (\S+) us", out)[1])

    assert estimate("scaled") < 1.03 * estimate("constant")
