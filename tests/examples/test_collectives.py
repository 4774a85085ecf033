"""What the collectives' own cases cannot say: when sums are reproducible, and what if ranks disagree."""

import runpy

import numpy as np
import pytest
from support import EXAMPLES, example, reports

import ascgen as asc
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request

pytestmark = pytest.mark.slow


def test_only_a_deterministic_all_reduce_has_the_same_bits_on_any_cores_and_window(
    monkeypatch,
):
    all_reduce = runpy.run_path(str(EXAMPLES / "collectives.py"))["all_reduce"]
    x = np.random.default_rng(0).standard_normal((4, 2000)).astype(np.float32)

    def results(deterministic):
        found = set()
        for cores, slot_bytes in (1, 4096), (3, 4096), (2, 1024):
            outputs = asc.simulate(
                all_reduce,
                [{"x": row} for row in x],
                cores=cores,
                slot_bytes=slot_bytes,
                deterministic=deterministic,
            )
            np.testing.assert_allclose(outputs[0]["y"], x.sum(axis=0), atol=1e-5)
            (bits,) = {output["y"].tobytes() for output in outputs}
            found.add(bits)
        return found

    assert results(1) == {(x[0] + x[1] + x[2] + x[3]).tobytes()}
    assert len(results(0)) == 3
    for switch, fixed in ("1", 1), ("0", 0):
        monkeypatch.setenv("LCCL_DETERMINISTIC", switch)
        assert results(-1) == results(fixed)


@pytest.fixture(scope="module")
def undeclared():
    """The collectives as a device runs them: nothing compares n before the launch."""
    with load(str(EXAMPLES / "collectives.py")) as compiled:
        assert compiled.text.count(" uniform") == 1
        return compile_ir(compiled.text.replace(" uniform", ""), "collectives.ir")


@pytest.mark.parametrize("lengths", [(8, 8, 5), (3, 70, 3), (0, 4, 4)], ids=str)
@pytest.mark.parametrize(
    "name", ["all_gather", "all_to_all", "broadcast", "reduce_scatter", "all_reduce"]
)
def test_every_rank_reports_that_the_lengths_differ_and_the_next_launch_is_sound(
    undeclared, name, lengths
):
    rows = (3,) if name in ("all_to_all", "reduce_scatter") else ()
    scalars = {"root": 1} if name == "broadcast" else {}
    scalars |= {"deterministic": 1} if "reduce" in name else {}
    bad = [
        {"x": np.ones((*rows, n), "f4"), "slot_bytes": 32, **scalars} for n in lengths
    ]
    good = [{"x": np.full(9, rank, "f4"), "deterministic": 1} for rank in (1, 2, 4)]
    requests = [
        Request(undeclared.variants(name), bad, 2),
        Request(undeclared.variants("all_reduce"), good, 2),
    ]
    sums = []

    def collect(launch, rank, arrays):
        sums.extend(arrays["y"].tolist() if launch else [])

    [(found, launch)] = Machine(DEFAULT_CHIP.arch, 3).run(
        Binder(3, DEFAULT_CHIP).bind(requests), collect
    )
    assert (found.code, found.ranks, launch) == ("requirement", (0, 1, 2), 1)
    other = next(n for n in lengths if n != lengths[0])
    assert found.message == f"n is {lengths[0]} on this rank, but {other} on another"
    assert sums == [7] * 27


def test_a_launch_with_different_lengths_is_refused():
    inputs = [{"x": np.ones(n, np.float32), "deterministic": 1} for n in (8, 5)]
    [found] = reports(example("collectives").all_reduce, inputs)
    assert found.message == "n is 8 on rank 0, but 5 on rank 1"
