"""The benchmarks compare like with like. No test here looks at a clock."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from support import ROOT, reports, write_kernel

import ascgen as asc

sys.path.append(str(ROOT))

from benchmarks import all_to_all, layered  # noqa: E402
from benchmarks.__main__ import ROWS  # noqa: E402
from benchmarks.measure import Figure  # noqa: E402
from benchmarks.report import PAGE, line, with_table  # noqa: E402


@pytest.mark.slow
def test_numpy_makes_the_same_bytes_as_the_layered_dispatch():
    work = layered.Dispatch(layered.Size(24, 2, 3, 32, 3, 2))
    outputs = work.interpreted()
    work.check(outputs)
    outputs[5]["ep_recv_counts"][50] += 1
    with pytest.raises(AssertionError, match="ep_recv_counts"):
        work.check(outputs)


def test_the_all_to_all_is_right_and_its_races_would_be_found(tmp_path, monkeypatch):
    x = all_to_all.sent()
    all_to_all.check(x, all_to_all.interpreted(x))
    source = (ROOT / "benchmarks/kernels/all_to_all.py").read_text()
    write_kernel(tmp_path, source.replace("] == 1)", "] >= 0)"), "unwaited.py")
    monkeypatch.syspath_prepend(tmp_path)
    found = reports(__import__("unwaited").all_to_all, [{"x": each} for each in x])
    assert {each.code for each in found} == {"rank-race"}


def test_an_output_is_freed_without_the_cycle_collector():
    @asc.kernel(cores=1)
    def mark(y: asc.PartialOut[asc.i32, 1 << 16]):
        y[0] = 1

    simulator = asc.Simulator()
    gc.disable()
    try:
        array = simulator.launch(mark, {})["y"]
        while isinstance(array, np.ndarray):
            array = array.base
        pages = weakref.ref(array.obj)
        del array
        assert pages() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "value, verdict", [(3, "met"), (3.01, "MISSED"), (float("nan"), "MISSED")]
)
def test_a_figure_is_held_to_its_target(value, verdict):
    assert line(Figure("time", value, "x", at_most=3)).endswith(f"3x: {verdict})")
    assert Figure("speed", -value, "x", at_least=-3).missed == (verdict != "met")


def test_the_page_takes_a_new_table_and_keeps_its_prose():
    page = PAGE.read_text("utf-8")
    new = with_table(page, {"tokens": [Figure("time", 13.0, "x", "13 s", 12)]})
    assert "| [tokens](#tokens) | time | 13.00x | at most 12x: MISSED | 13 s |" in new
    assert new.count("| [tokens]") == 1 and "| [launches]" not in new
    assert with_table(new, {}) == with_table(page, {})
    for name in ROWS:
        assert f"\n### {name}\n" in new
    with pytest.raises(ValueError, match="needs the lines"):
        with_table("# Benchmarks", {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "words, message",
    [(["fastest"], "there is no row fastest"), (["--page", "tokens"], "takes no rows")],
)
def test_bad_arguments_are_refused(words, message):
    command = sys.executable, "-m", "benchmarks", *words
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr
