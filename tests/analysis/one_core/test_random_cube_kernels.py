"""On seeded random kernels for a cube core, the static checker and auto sync are held against real runs."""

import os

import numpy as np
import pytest
import random_tiles as tiles
from both_ways import launch_all
from support import write_kernel

from ascgen.analysis.one_core.budget import Budget
from ascgen.analysis.verdicts import check_module
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("ASCGEN_SEED", 0))


def reports(compiled, name, rng):
    sim = target(compiled, "sim", DEFAULT_CHIP)
    for values in tiles.inputs(rng):
        request = Request(compiled.variants(name), [values])
        found, _ = sim.run(Binder(1, DEFAULT_CHIP).bind([request]), lambda *_: None)
        yield from (diagnostic for diagnostic, _ in found)


def test_every_race_and_wrong_shape_of_a_run_was_foreseen(tmp_path):
    rng = np.random.default_rng(SEED)
    sources = {
        f"k{i}": tiles.program(rng, f"k{i}", 1 - i % 3 * 0.2, ragged=i % 2 * 0.4)
        for i in range(24)
    }
    path = write_kernel(tmp_path, tiles.header(True) + "\n".join(sources.values()))
    proved, codes = 0, set()
    with load(str(path)) as compiled:
        for name, verdict in check_module(compiled.module)[0].items():
            for found in reports(compiled, name, rng):
                is_foreseen = verdict.foresees(found)
                if found.code == "tile-shape":
                    is_foreseen = found.loc in verdict.unproved_shapes
                assert is_foreseen, f"{found}\n{sources[name]}"
                codes.add(found.code)
            proved += verdict.proved and not verdict.unproved_shapes
    assert proved and codes == {"pipe-race", "tile-shape"}


# Seed 12 has a kernel whose proof is lost if its short loops are unrolled.
@pytest.mark.parametrize("serial, seed", [(False, SEED), (True, SEED), (False, 12)])
def test_auto_sync_gives_a_kernel_that_is_clean_and_right(
    tmp_path, monkeypatch, serial, seed
):
    if serial:
        monkeypatch.setattr("ascgen.passes.auto_sync.Budget", lambda: Budget(100))
    rng, head = np.random.default_rng([seed, serial]), tiles.header(False)
    sources = {f"k{i}": tiles.program(rng, f"k{i}") for i in range(3 if serial else 6)}
    calls = [(name, values) for name in sources for values in tiles.inputs(rng)]
    path = write_kernel(tmp_path, head + "\n".join(sources.values()))
    with load(str(path)) as compiled:
        verdicts, warnings = check_module(compiled.module)
        assert all(verdict.proved for verdict in verdicts.values())
        assert len(warnings) == serial * len(sources)
        assert compile_ir(compiled.text, "again.ir").text == compiled.text
        outputs = launch_all(compiled, "sim", calls)
    for (name, values), output in zip(calls, outputs, strict=True):
        for key, expected in tiles.in_numpy(
            head + sources[name], name, **values
        ).items():
            assert np.array_equal(output[key], expected), sources[name]
