"""An op is data: a row sum and a broadcast add are one entry each, and pass through every stage."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import write_kernel

pytestmark = pytest.mark.slow

KERNEL = """
R, C = asc.dim("r", min=1, max=12), asc.dim("c", min=1, max=100)

@asc.kernel(cores=1)
def sums(x: asc.In[asc.f32, R, C], bias: asc.In[asc.f32, C], y: asc.Out[asc.f32, R]):
    tile = asc.buffer(asc.f32, R, C)
    row = asc.buffer(asc.f32, C)
    total = asc.buffer(asc.f32, R)
    asc.copy(tile, x)
    asc.copy(row, bias)
    asc.sync(asc.MTE2, asc.V)
    asc.add_row(tile, tile, row)
    asc.barrier(asc.V)
    asc.row_sum(total, tile)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, total)

@sums.case(r=[1, 11], c=[3, 100])
def whole_numbers(rng, r, c):
    x, bias = (rng.integers(-9, 9, s).astype(np.float32) for s in [(r, c), c])
    return asc.Case({"x": x, "bias": bias}, {"y": (x + bias).sum(axis=1)})
"""
AUTO = re.sub(r".*asc\.(sync|barrier).*\n", "", KERNEL).replace(
    "cores=1", 'cores=1, sync="auto"'
)


@pytest.fixture
def ascgen(tmp_path):
    def run(command, kernel, *options):
        script = Path(__file__).with_name("invented_ops.py")
        words = (
            sys.executable,
            script,
            command,
            write_kernel(tmp_path, kernel),
            *options,
        )
        done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def edited(*changes):
    kernel = KERNEL
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in kernel
        kernel = kernel.replace(old, new)
    return kernel


@pytest.mark.parametrize("kernel", [KERNEL, AUTO], ids=["manual", "auto"])
def test_they_are_proved_and_give_numpys_values(ascgen, kernel):
    status, text = ascgen("check", kernel, "--strict")
    assert status == 0, text
    assert "4 cases passed" in text and "sums: proved for all sizes" in text


@pytest.mark.parametrize("command", ["test", "build --static"])
@pytest.mark.parametrize(
    "old, new, report",
    [
        ("asc.barrier(asc.V)", "pass", r"pipe-race\].* tile\["),
        ("asc.sync(asc.V, asc.MTE3)", "pass", r"pipe-race\].* total\["),
        # The first row changes while the others still need it.
        (
            "add_row(tile, tile, row)",
            "add_row(tile, tile, tile[0])",
            r"pipe-race\].* tile\[",
        ),
    ],
)
def test_their_races_are_reported(ascgen, command, old, new, report):
    verb, *options = command.split()
    status, text = ascgen(verb, edited(old, new), *options)
    assert status == 1 and re.search(report, text), text


def test_a_sum_of_undefined_elements_is_undefined(ascgen):
    kernel = edited("asc.copy(row, bias)", "asc.copy(row[: C - 1], bias[: C - 1])")
    status, text = ascgen("test", kernel)
    assert status == 1 and "error[uninitialized]" in text, text


def test_shapes_that_differ_at_run_time_are_reported(ascgen):
    status, text = ascgen("test", edited("row_sum(total,", "row_sum(total[:1],"))
    assert status == 1 and "error[out-of-bounds]" in text, text


def test_the_timeline_takes_their_cost_from_the_entry(ascgen, tmp_path):
    status, text = ascgen("trace", KERNEL, "r=11", "c=100", "-o", "sums.json")
    assert status == 0, text
    events = json.loads((tmp_path / "sums.json").read_text())["traceEvents"]
    times = {e["name"]: e["dur"] for e in events if e["ph"] == "X"}
    # 1,100 elements at one in a cycle of 1,850 MHz, against 64 in a cycle.
    assert times["row_sum"] >= 1100 / 1850 > 2 * times["add_row"] > 0


def test_the_emitter_loops_over_the_rows(ascgen, tmp_path):
    status, text = ascgen("build", KERNEL)
    assert status == 0, text
    [code] = (path.read_text() for path in tmp_path.rglob("*_kernel.cpp"))
    loop = r"for \(int64_t (\w+) = 0; \1 < r; \+\+\1\) \{\s*"
    assert re.search(loop + r"Add\(tile\[\1 \* 104\], tile\[\1 \* 104\], row, ", code)
    assert re.search(loop + r"RowSum\(total\[\1\], tile\[\1 \* 104\], ", code)


@pytest.mark.native
def test_the_emitted_broadcast_gives_numpys_values(ascgen):
    kernel = edited(
        "asc.f32, R]):", "asc.f32, R, C]):",
        "    asc.barrier(asc.V)\n    asc.row_sum(total, tile)\n", "",
        "asc.copy(y, total)", "asc.copy(y, tile)",
        ".sum(axis=1)", "",
    )  # fmt: skip
    status, text = ascgen("test", kernel, "--on", "cpu")
    assert status == 0 and "4 cases passed" in text, text
