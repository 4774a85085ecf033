"""Cube cores and hand-offs, against times that are worked out by hand, and in the files of a trace."""

import json

import numpy as np
import pytest
from cli.calling import ascgen
from cube_tools import SIDE, SQUARED, A, Square, move_half, store_square
from hand_timing import CYCLE, about, run, time
from support import write_kernel
from trace_tools import page_data

import ascgen as asc
from ascgen.trace.costs import Costs


def chained(dtype, m, n, k, calls=1):
    @asc.kernel(cubes=1)
    def kernel():
        with asc.on_cube():
            a0, b0 = asc.buffer(dtype, m, k, at=asc.L0A), asc.buffer(
                dtype, k, n, at=asc.L0B
            )
            acc = asc.buffer(asc.f32 if dtype.is_float else asc.i32, m, n, at=asc.L0C)
            for i in range(calls):
                asc.matmul(acc, a0, b0, add=i > 0)

    return kernel


@pytest.mark.parametrize(
    "dtype, shape, cycles",
    [
        (asc.f16, (32, 48, 64), 24),
        (asc.i8, (32, 48, 64), 12),
        (asc.bf16, (1, 17, 33), 6),
    ],
)
def test_a_matmul_takes_a_cycle_for_each_pair_of_fractals(dtype, shape, cycles):
    got = time(chained(dtype, *shape), {}, matmul_cycles=7)
    assert got == about((cycles + 7) * CYCLE)


@pytest.mark.parametrize("n, published", [(256, 4217), (128, 2172)])
def test_matmul_cycles_fits_the_vendor_s_eight_chained_calls(n, published):
    got = time(chained(asc.f16, 128, n, 64, 8), {}, matmul_cycles=Costs.matmul_cycles)
    assert got / CYCLE == pytest.approx(published, rel=0.01)


def test_the_rate_of_fix_fits_the_vendor_s_profile():
    """24 cores store 128 MiB in 47 us. That is 85 1/3 tiles for each."""

    @asc.kernel(cubes=1)
    def kernel():
        stage = asc.workspace(asc.f16, 128, 256)
        with asc.on_cube():
            acc = asc.buffer(asc.f32, 128, 256, at=asc.L0C)
            asc.copy(stage, acc)

    assert time(kernel, {}) * 2048 / 24 == pytest.approx(47_000, rel=0.01)


@pytest.mark.parametrize("right", [False, True])
def test_an_operand_takes_its_fractals_at_the_rate_of_its_memory(right):
    memory = asc.L0B if right else asc.L0A

    @asc.kernel(cubes=1)
    def kernel():
        with asc.on_cube():
            tile = asc.buffer(asc.f16, 17, 40, at=asc.L1)
            operand = asc.buffer(asc.f16, 17, 40, at=memory)
            asc.copy(operand, tile)

    assert time(kernel, {}) == about(2 * 3 * 512 / (128 if right else 256) * CYCLE)


@asc.kernel(cubes=1)
def loaded_twice(x: asc.In[asc.f16, 64, 256]):
    with asc.on_cube():
        tile = asc.buffer(asc.f16, 64, 256, at=asc.L1)
        for _ in range(2):
            asc.copy(tile, x)
            asc.barrier()


def test_a_load_into_l1_has_the_cube_core_s_rate_and_finds_its_lines_in_l2():
    x = {"x": np.zeros((64, 256), np.float16)}
    at_full_rate = 32768 / 78 * CYCLE
    assert time(loaded_twice, x, dma_ns=300, l2_ns=20) == about(2 * at_full_rate + 320)
    assert time(loaded_twice, x, hbm_gbps=1) == about(32768 + at_full_rate)


@asc.kernel(cubes=2)
def there_and_back(a: Square, y: asc.Out[asc.f32, asc.CUBES, SIDE, SIDE]):
    stage = asc.workspace(asc.f32, asc.CUBES, SIDE, SIDE)
    made, taken = asc.handoff(asc.FIX), asc.handoff(asc.MTE3)
    with asc.on_cube():
        store_square(stage[asc.cube()], a)
        made.set()
        taken.wait()
    with asc.on_vector():
        made.wait()
        for _ in range(1 + asc.core() % 2):
            move_half(y[asc.cube()], stage[asc.cube()])
            asc.barrier()
        taken.set()


def test_a_wait_ends_a_latency_after_the_last_set_and_what_its_pipe_has_stored():
    base = time(there_and_back, {"a": A})
    timeline = run(there_and_back, {"a": A}, handoff_ns=1000, write_ns=70)
    assert timeline.time == about(base + 2 * 1000 + 3 * 70)
    arrows = {
        (
            timeline.core_name(a.lane.key),
            a.lane.key.name,
            timeline.core_name(b.lane.key),
        )
        for a, b in timeline.arrows()
        if a.lane.key.core != b.lane.key.core
    }
    assert arrows == {
        *((f"cube core {core // 2}", "FIX", f"core {core}") for core in range(4)),
        ("core 1", "MTE3", "cube core 0"),
        ("core 3", "MTE3", "cube core 1"),
    }
    on_path = {pipe for _, pipe, _ in timeline.path_lines()}
    assert {"cube MTE2", "cube FIX", "MTE2", "MTE3"} <= on_path


FILE = """
from cube_tools import SIDE, SQUARED, A, Square, move_half, store_square

@asc.kernel(cubes=1)
def squares(a: Square, y: asc.Out[asc.f32, 4, SIDE, SIDE]):
    stage, made = asc.workspace(asc.f32, 4, SIDE, SIDE), asc.handoff(asc.FIX)
    for i in range(asc.cube(), 4, asc.CUBES):
        with asc.on_cube():
            store_square(stage[i], a)
            made.set()
        with asc.on_vector():
            made.wait()
            move_half(y[i], stage[i])

@squares.case()
def fixed(rng):
    return asc.Case({"a": A}, {"y": np.float32([SQUARED] * 4)})
"""


@pytest.fixture
def kernel_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_kernel(tmp_path, FILE)


def test_the_files_of_a_trace_put_each_cube_core_before_its_vector_cores(
    kernel_file, tmp_path
):
    for name in "t.json", "t.html":
        result = ascgen("trace", kernel_file, "cubes=2", "-o", name)
        assert "1 rank of 2 cube cores and 4 vector cores" in result.out, result.err
    trace = json.loads((tmp_path / "t.json").read_text())
    threads = [
        e["args"]["name"] for e in trace["traceEvents"] if e["name"] == "thread_name"
    ]
    order = [
        "cube core 0 S",
        "core 0 S",
        "core 1 S",
        "cube core 1 S",
        "core 2 S",
        "core 3 S",
    ]
    assert [name for name in threads if name.endswith(" S")] == order
    assert [each["name"] for each in trace["otherData"]["l0c"]] == ["acc"]
    page = page_data(tmp_path / "t.html")
    lanes = [(e["kind"], e["core"], e["name"]) for e in page["lanes"]]
    assert ("cube", 1, "FIX") in lanes and ("", 3, "V") in lanes
    assert [name for name, _, _ in page["memories"]] == [
        "UB",
        "L1",
        "L0A",
        "L0B",
        "L0C",
    ]


def test_a_sweep_takes_cubes(kernel_file):
    result = ascgen("trace", kernel_file, "--sweep", "cubes=1,4,25")
    one, four, many = result.out.splitlines()[1:4]
    assert "best" in four and "best" not in one and "1 to 24 cube cores" in many


def test_run_takes_cubes(kernel_file, tmp_path):
    np.save("a.npy", A)
    result = ascgen("run", kernel_file, "a=a.npy", "cubes=3", "-o", "out")
    assert result.status == 0, result.err
    assert np.array_equal(np.load(next((tmp_path / "out").iterdir())), [SQUARED] * 4)
    for words, message in [
        (["cubes=25"], "1 to 24 cube cores"),
        (["cubes=1", "cores=2"], "not both"),
    ]:
        result = ascgen("run", kernel_file, "a=a.npy", *words)
        assert result.status == 2 and message in result.err
