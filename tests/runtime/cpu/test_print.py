"""asc.print gives the same lines in the interpreter and in the CPU build, and changes nothing."""

import runpy

import numpy as np
import pytest
from support import reports, write_kernel

from ascgen.cli.main import main
from ascgen.driver.loader import load

SOURCE = r"""
N = asc.dim("n", min=302, max=400)

@asc.func
def show(label, view):
    asc.print(label, view.dtype, view.shape, view)

@asc.kernel(cores=2)
def k(x: asc.In[asc.f32, N], big: asc.In[asc.u64, 1], y: asc.Out[asc.f32, N]):
    if asc.core() == 0:
        return
    a, h = asc.buffer(asc.f32, N), asc.buffer(asc.bf16, 8)
    asc.copy(a, x)
    asc.print(a[:6], x[7], f"{{{N}}} 100% \"行\"", N > 3, N < 3 or N > 500, N / 3, -N)
    asc.sync(asc.MTE2, asc.V)
    asc.cast(h, a[8:16])
    asc.print(h[::3], big, a[:0])
    asc.print()
    show("rows", x[8:14].reshape(2, 3)[:, 1:])
    asc.print(x[6:], x[8:].reshape(2, 7, 21)[:1, :2, 1:2], x[int(x[9])])
    asc.print(x[8:].reshape(2, 147))
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, a)

@k.case()
def case(rng):
    x = np.arange(302, dtype=np.float32)
    x[:6] = 0.1, -0.0, -np.nan, -np.inf, 16777216, 1e-45
    return asc.Case([{"x": x, "big": np.array([2**64 - 1], np.uint64)}] * 2, {"y": x})
"""
LINES = [
    '[0.1 -0 nan -inf 16777216 1.4013e-45] 7 {302} 100% "行" True False 100.666664 -302',
    "[8 11 14] [18446744073709551615] []",
    "",
    "rows f32 (2, 2) [[9 10] [12 13]]",
    "[6 7 8 ... 299 300 301] [[[9] [30]]] 9",
    "[[8 9 10 ... 152 153 154] [155 156 157 ... 299 300 301]]",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", ["test", "check", pytest.param("test --on cpu", marks=pytest.mark.native)]
)
def test_each_of_a_cases_three_launches_prints_once(tmp_path, capsys, words):
    assert main([*words.split(), str(write_kernel(tmp_path, SOURCE))]) == 0
    printed = [line for line in capsys.readouterr().out.split("\n") if line[:1] == "["]
    assert sorted(printed, key=lambda line: line[:7]) == [
        f"[rank {rank} core 1] {line}" for rank in (0, 1) for line in 3 * LINES
    ]


def test_a_print_survives_the_ir(tmp_path):
    with load(str(write_kernel(tmp_path, SOURCE))) as compiled:
        (tmp_path / "k.ir").write_text(text := compiled.text, "utf-8")
    with load(str(tmp_path / "k.ir")) as compiled:
        assert compiled.text == text and "asc.print(x[6:], " in text


@pytest.mark.parametrize(
    "line, cause",
    [
        ('asc.print(n) "{} {}"', "one {} for each"),
        ('asc.print() "{"', "one {} for each"),
        ('asc.print(load(x[0])) "{}"', "cannot load"),
    ],
)
def test_a_malformed_print_in_the_ir_is_refused(tmp_path, capsys, line, cause):
    text = f'ascgen ir 1\nsource "k.py"\n\nkernel k(x: in f32[8], n: i32) cores 1 {{\n{line}\n}}\n'
    (tmp_path / "k.ir").write_text(text)
    assert main(["ir", str(tmp_path / "k.ir")]) == 1
    assert cause in capsys.readouterr().err


def kernel_of(folder, *lines):
    head = "F = asc.flags(1)\n@asc.kernel(cores=1)\ndef k(x: asc.In[asc.i32, 2], y: asc.Out[asc.i32, 2]):"
    source = "\n    ".join([head, "a = asc.buffer(asc.i32, 4)", *lines]) + "\n"
    return runpy.run_path(str(write_kernel(folder, source)))["k"]


X = {"x": np.array([5, 6], np.int32)}


def test_undefined_elements_are_shown_and_a_race_stays(tmp_path, capsys):
    lines = "asc.copy(a[:2], x)", "asc.print(a, y[0])", "asc.copy(y, a[:2])"
    (report,) = reports(kernel_of(tmp_path, *lines), X)
    assert report.code == "pipe-race" and "asc.print" not in str(report)
    assert capsys.readouterr().out == "[core 0] [5 6 ? ?] ?\n"


def test_a_printed_count_does_not_keep_a_dead_poll_going(tmp_path, capsys):
    lines = (
        "polls = 0",
        "while asc.poll(F[0]) == 0:",
        "    polls += 1",
        "    asc.print(polls)",
    )
    (report,) = reports(kernel_of(tmp_path, *lines), X)
    assert report.code == "deadlock"
    assert 0 < capsys.readouterr().out.count("\n") < 100


@pytest.mark.parametrize(
    "line, cause",
    [
        ("print(1)", "write asc.print"),
        ("asc.print(1, end='')", "no keyword"),
        ("asc.print(f'{x[0]:4}')", "format specs"),
        ("asc.print(a[: x[0]])", "outside a"),
    ],
)
def test_a_misused_print_is_refused(tmp_path, line, cause):
    (report,) = reports(kernel_of(tmp_path, line), X)
    assert cause in str(report) and report.line == 7


def test_auto_sync_adds_nothing_for_a_print(tmp_path):
    source = """
    @asc.kernel(cores=1, sync="auto")
    def k(x: asc.In[asc.i32, 2]):
        a = asc.buffer(asc.i32, 2)
        asc.copy(a, x)
        asc.print(a, a[1])
    """
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert "asc.print(a, a[1])" in compiled.text and "because" not in compiled.text
