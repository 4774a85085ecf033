"""Cube kernels on every transport and host. `.ci/transports` runs this."""

import re
from pathlib import Path

import numpy as np
import pytest
from projects import cmake_build, run_ranks
from support import EXAMPLES, write_kernel

from ascgen.cli.main import main
from ascgen.driver.running.native_run import Native

pytestmark = pytest.mark.optional

PRODUCTS = Path(__file__).parent / "kernels" / "products.py"
STALLED = PRODUCTS.with_name("stalled.py")
WAYS = {
    "shmem": "--transport shmem",
    "ipc-process": "--transport ipc",
    "ipc-thread": "--transport ipc --ipc-mode thread",
    "hccl": "--transport hccl",
}


def passes(capsys, path, options):
    status = main(["test", str(path), "--on", "cpu", *options.split()])
    assert status == 0, capsys.readouterr().err


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("example", ["matmul_all_reduce", "all_gather_matmul"])
def test_a_fused_example_passes_on_each_transport(example, way, capsys):
    passes(capsys, EXAMPLES / f"{example}.py", WAYS[way])


@pytest.mark.parametrize("example", ["matmul", "grouped_matmul"])
def test_an_example_without_ranks_passes_as_an_operator(example, capsys):
    passes(capsys, EXAMPLES / f"{example}.py", "--layout aclnn")


@pytest.mark.parametrize(
    "path, way",
    [(EXAMPLES / "matmul_all_reduce.py", "shmem"), (PRODUCTS, "hccl")],
    ids=["library", "operator"],
)
def test_the_watchdog_leaves_sound_hand_offs_alone(path, way, capsys):
    passes(capsys, path, f"{WAYS[way]} --watchdog 60")


@pytest.mark.parametrize("way", ["shmem", "hccl"])
def test_the_watchdog_names_a_hand_off_that_never_comes(way, tmp_path, capsys):
    def run(skipper):
        options = f"--on cpu {WAYS[way]} --watchdog 2 skipper={skipper}".split()
        status = main(["run", str(STALLED), "-o", str(tmp_path), *options])
        return status, capsys.readouterr().err

    status, report = run(1)
    assert (
        "core 2 and 1 more waited 2 s for the hand-off there from cube core 1" in report
    )
    assert status == 1 and "# the vector core's wait" in report
    status, report = run(2)
    assert "cube core 1 waited 2 s for the hand-off back from core 3" in report
    assert status == 1 and "# the cube's wait" in report
    assert run(0) == (0, "")


@pytest.mark.parametrize(
    "pattern, replacement, code",
    [
        (r"m == 1 \? FRACTAL_ROWS : m", "m", "wrong-value"),
        (r"< 10;", "< 0;", "pipe-race"),
        (r"params.dstGap = 1;", "params.dstGap = 2;", "wrong-value"),
        (r"pitch <= 0xFFFF;", "pitch <= 0x1FFFF;", "wrong-value"),
        (r"pipe_.Destroy\(\);", "", "event-misuse"),
    ],
)
def test_the_cpu_build_notices_what_a_routine_leaves_out(
    pattern, replacement, code, monkeypatch, capsys
):
    intact = Native.sources

    def edited(self):
        before = intact(self)
        after = {k: re.sub(pattern, replacement, text) for k, text in before.items()}
        assert after != before
        return after

    monkeypatch.setattr(Native, "sources", edited)
    assert main(["test", "--on", "cpu", str(PRODUCTS)]) == 1
    assert f"error[{code}]" in capsys.readouterr().err


SQUARES = """
KEPT = asc.window(asc.f32, asc.CUBES, 16, 16)

@asc.kernel(cubes=2, sync="auto")
def square(x: asc.In[asc.f16, 16, 16], y: asc.Out[asc.f32, asc.CUBES, 16, 16]):
    with asc.on_cube():
        x1 = asc.buffer(asc.f16, 16, 16, at=asc.L1)
        a, b = asc.buffer(asc.f16, 16, 16, at=asc.L0A), asc.buffer(asc.f16, 16, 16, at=asc.L0B)
        acc = asc.buffer(asc.f32, 16, 16, at=asc.L0C)
        asc.copy(x1, x)
        asc.copy(a, x1)
        asc.copy(b, x1)
        asc.matmul(acc, a, b)
        asc.copy(y[asc.cube()], acc)
        asc.copy(KEPT[asc.cube()], acc)

@asc.kernel(cores=4, sync="auto")
def last(y: asc.Out[asc.f32, asc.CORES]):
    asc.store(y[asc.core()], KEPT[asc.core() // 2, 15, 15])
"""
PROGRAM = """
square.program(
    args=["ranks", "rank", "address", "cubes"], read={"x": "x.bin"}, write={"y": "y_{cubes}_{cores}.bin"}
)
"""


def test_a_program_takes_cubes_up_to_those_of_its_chip(tmp_path):
    path = write_kernel(tmp_path, SQUARES + PROGRAM)
    assert main(["build", str(path), "--soc", "910B4", "-o", str(tmp_path)]) == 0
    program = cmake_build(tmp_path / "kernel", tmp_path / "build") / "square"
    x = np.arange(256).reshape(16, 16) % 7
    x.astype(np.float16).tofile(tmp_path / "x.bin")
    assert run_ranks(program, 1, 20, cwd=tmp_path) == [(0, "", "")]
    y = np.fromfile(tmp_path / "y_20_40.bin", np.float32).reshape(20, 16, 16)
    assert (y == x @ x).all()
    for cubes in 0, 21, 2**62:
        [(status, _, error)] = run_ranks(program, 1, cubes, cwd=tmp_path)
        assert status == 1 and re.search(f"cubes .*{cubes}", error), error


IN_TURN = """
@square.case(cubes=[1, 3])
def squared(rng, cubes):
    x = rng.integers(0, 9, (16, 16))
    return asc.Case({"x": x.astype(np.float16)}, {"y": np.float32([x @ x] * cubes)}, cubes=cubes)

@last.case()
def zeroed(rng):
    return asc.Case({}, {"y": np.zeros(4, np.float32)})
"""


@pytest.mark.parametrize("way", ["shmem", "hccl"])
def test_both_kinds_of_kernel_share_a_window_that_cubes_size(way, tmp_path, capsys):
    passes(capsys, write_kernel(tmp_path, SQUARES + IN_TURN), WAYS[way])


SERVED = """
served = asc.Pipeline("served")
served.serve(square, {"x": served.queue("x"), "y": served.queue("y")}, values={"cubes": 3})

@served.case()
def once(rng):
    x = rng.integers(0, 9, (16, 16))
    yield asc.Burst({"x": [asc.Message(x.astype(np.float16))]}, {"y": [asc.Message(np.float32([x @ x] * 3))]})
"""


def test_a_pipeline_serves_a_cube_kernel(tmp_path, capsys):
    passes(capsys, write_kernel(tmp_path, SQUARES + SERVED), "")
