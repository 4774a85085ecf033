"""An op is data: a row product and a square are one entry each, and pass through every stage."""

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
def products(x: asc.In[asc.f32, R, C], y: asc.Out[asc.f32, R]):
    tile = asc.buffer(asc.f32, R, C)
    total = asc.buffer(asc.f32, R)
    asc.copy(tile, x)
    asc.sync(asc.MTE2, asc.V)
    asc.square(tile, tile)
    asc.barrier(asc.V)
    asc.row_product(total, tile)
    asc.sync(asc.V, asc.MTE3)
    asc.copy(y, total)

@products.case(r=[1, 11], c=[3, 100])
def powers_of_two(rng, r, c):
    x = rng.choice(np.float32([-1, 1, 1, 0.5, -2]), (r, c))
    return asc.Case({"x": x}, {"y": (x * x).prod(axis=1)})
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
    assert "4 cases passed" in text and "products: proved for all sizes" in text


@pytest.mark.parametrize("command", ["test", "build --static"])
@pytest.mark.parametrize(
    "old, new, report",
    [
        ("asc.barrier(asc.V)", "pass", r"pipe-race\].* tile\["),
        ("asc.sync(asc.V, asc.MTE3)", "pass", r"pipe-race\].* total\["),
        # The first row changes while the others still need it.
        (
            "square(tile, tile)",
            "square(tile, tile[0])",
            r"pipe-race\].* tile\[",
        ),
    ],
)
def test_their_races_are_reported(ascgen, command, old, new, report):
    verb, *options = command.split()
    status, text = ascgen(verb, edited(old, new), *options)
    assert status == 1 and re.search(report, text), text


def test_a_product_of_undefined_elements_is_undefined(ascgen):
    kernel = edited("asc.copy(tile, x)", "asc.copy(tile[:, : C - 1], x[:, : C - 1])")
    status, text = ascgen("test", kernel)
    assert status == 1 and "error[uninitialized]" in text, text


def test_shapes_that_differ_at_run_time_are_reported(ascgen):
    status, text = ascgen(
        "test", edited("row_product(total,", "row_product(total[:1],")
    )
    assert status == 1 and "error[out-of-bounds]" in text, text


def test_the_timeline_takes_their_cost_from_the_entry(ascgen, tmp_path):
    status, text = ascgen("trace", KERNEL, "r=11", "c=100", "-o", "products.json")
    assert status == 0, text
    events = json.loads((tmp_path / "products.json").read_text())["traceEvents"]
    times = {
        name: sum(e["dur"] for e in events if e["ph"] == "X" and e["name"] == name)
        for name in ("row_product", "square")
    }
    # Each has 22 repeats. The product's take 7 cycles of 1,850 MHz, and the square's take 2.
    assert times["row_product"] >= 22 * 7 / 1850 > times["square"] >= 22 * 2 / 1850


def test_the_emitter_loops_over_rows_that_a_form_does_not_take(ascgen, tmp_path):
    status, text = ascgen("build", KERNEL)
    assert status == 0, text
    [code] = (path.read_text() for path in tmp_path.rglob("*_kernel.cpp"))
    assert (
        "Map<MulOp>(r, c, Tile(tile, 104), Tile(tile, 104), Tile(tile, 104));" in code
    )
    loop = r"for \(int\d+_t (\w+) = 0; \1 < r; \+\+\1\) \{\s*"
    assert re.search(loop + r"RowProduct\(total\[\1\], tile\[\1 \* 104\], ", code)


@pytest.mark.native
def test_the_emitted_square_gives_numpys_values(ascgen):
    kernel = edited(
        "asc.f32, R]):", "asc.f32, R, C]):",
        "    asc.barrier(asc.V)\n    asc.row_product(total, tile)\n", "",
        "asc.copy(y, total)", "asc.copy(y, tile)",
        ".prod(axis=1)", "",
    )  # fmt: skip
    status, text = ascgen("test", kernel, "--on", "cpu")
    assert status == 0 and "4 cases passed" in text, text
