"""On seeded random kernels, the static checker and auto sync are held against real runs."""

import os

import numpy as np
import pytest
import random_pipelines as pipelines
from both_ways import launch_all
from support import write_kernel

from ascgen.analysis.one_core import walker
from ascgen.analysis.one_core.budget import Budget
from ascgen.analysis.one_core.context import Context
from ascgen.analysis.verdicts import check_module
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("ASCGEN_SEED", 0))


def inputs(rng):
    for n in range(pipelines.ROWS):
        x, y = rng.integers(-9, 9, (2, pipelines.ROWS, pipelines.WIDTH), dtype=np.int32)
        yield {"x": x, "y": y, "n": n}


def reports(compiled, name, values, collect=lambda *_: None):
    launches = Binder(1, DEFAULT_CHIP).bind(
        [Request(compiled.variants(name), [values])]
    )
    found, _ = target(compiled, "sim", DEFAULT_CHIP).run(launches, collect)
    return [diagnostic for diagnostic, _ in found]


def merge_every_loop(monkeypatch):
    """As if each were the outer loop of a deep nest, and with no thorough walk to follow."""
    monkeypatch.setattr(walker, "_MAX_NEST", 0)
    monkeypatch.setattr(walker, "_INNERMOST", 0)
    quick = "ascgen.analysis.verdicts.Context"
    monkeypatch.setattr(quick, lambda *given: Context(*given[:3], thorough=False))


@pytest.mark.parametrize("merged", [False, True])
def test_every_race_of_a_run_was_suspected(tmp_path, monkeypatch, merged):
    if merged:
        merge_every_loop(monkeypatch)
    rng = np.random.default_rng(SEED)
    sources = {
        f"k{i}": pipelines.program(rng, f"k{i}", 0.97 - i % 3 * 0.1, declares=i % 2)
        for i in range(30)
    }
    path = write_kernel(tmp_path, pipelines.header(True) + "\n".join(sources.values()))
    proved = raced = 0
    with load(str(path)) as compiled:
        verdicts, _ = check_module(compiled.module)
        for name, verdict in verdicts.items():
            found = [
                each
                for values in inputs(rng)
                for each in reports(compiled, name, values)
                if each.code != "not-distinct"
            ]
            for diagnostic in found:
                assert verdict.foresees(diagnostic), f"{diagnostic}\n{sources[name]}"
            proved, raced = proved + verdict.proved, raced + bool(found)
    assert proved >= 5 and raced >= 5


@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_auto_sync_gives_a_kernel_that_is_clean_and_right(tmp_path, on):
    rng, head = np.random.default_rng([SEED, on == "cpu"]), pipelines.header(False)
    sources = {f"k{i}": pipelines.program(rng, f"k{i}") for i in range(8)}
    calls = [(name, values) for name in sources for values in inputs(rng)]
    with load(
        str(write_kernel(tmp_path, head + "\n".join(sources.values())))
    ) as compiled:
        verdicts, warnings = check_module(compiled.module)
        assert not warnings and all(verdict.proved for verdict in verdicts.values())
        outputs = launch_all(compiled, on, calls)
    for (name, values), output in zip(calls, outputs, strict=True):
        expected = pipelines.in_numpy(head + sources[name], name, **values)
        assert np.array_equal(output["y"], expected), sources[name]


@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_loads_that_go_ahead_change_no_value(tmp_path, on):
    rng, head = np.random.default_rng([SEED, 5, on == "cpu"]), pipelines.header(False)
    names = [f"k{i}" for i in range(16 if on == "sim" else 8)]
    sources = {name: pipelines.program(rng, name, streams=True) for name in names}
    calls = [(name, values) for name in sources for values in inputs(rng)]
    path = write_kernel(tmp_path, head + "\n".join(sources.values()))
    with load(str(path)) as compiled:
        verdicts, warnings = check_module(compiled.module)
        assert not warnings and all(verdict.proved for verdict in verdicts.values())
        assert "let i_next" in compiled.text
        assert compile_ir(compiled.text, "again.ir").text == compiled.text
        outputs = launch_all(compiled, on, calls)
    for (name, values), output in zip(calls, outputs, strict=True):
        expected = pipelines.in_numpy(head + sources[name], name, **values)
        assert np.array_equal(output["y"], expected), sources[name]


@pytest.mark.parametrize("limit", ["budget", "nest"])
def test_auto_sync_is_right_at_its_limits(tmp_path, monkeypatch, limit):
    if limit == "nest":
        merge_every_loop(monkeypatch)
    else:  # enough for some, and others stop in the middle of their rounds
        monkeypatch.setattr("ascgen.passes.auto_sync.Budget", lambda: Budget(2500))
    rng, head = np.random.default_rng([SEED, 3]), pipelines.header(False)
    sources = {f"k{i}": pipelines.program(rng, f"k{i}") for i in range(8)}
    calls = [(name, values) for name in sources for values in inputs(rng)]
    path = write_kernel(tmp_path, head + "\n".join(sources.values()))
    with load(str(path)) as compiled:
        verdicts, warnings = check_module(compiled.module)
        assert all(verdict.proved for verdict in verdicts.values())
        assert len(warnings) == sum(each.serial for each in compiled.module.kernels)
        assert len(warnings) >= 4 if limit == "budget" else not warnings
        outputs = launch_all(compiled, "sim", calls)
    for (name, values), output in zip(calls, outputs, strict=True):
        expected = pipelines.in_numpy(head + sources[name], name, **values)
        assert np.array_equal(output["y"], expected), sources[name]


def test_a_declaration_gives_right_values_or_is_reported(tmp_path):
    rng, head = np.random.default_rng([SEED, 2]), pipelines.header(False)
    sources = {f"k{i}": pipelines.program(rng, f"k{i}", 0, True) for i in range(10)}
    held = broken = 0
    outputs = []

    def collect(launch, rank, arrays):
        outputs.append(arrays["y"].tolist())

    with load(
        str(write_kernel(tmp_path, head + "\n".join(sources.values())))
    ) as compiled:
        verdicts, _ = check_module(compiled.module)
        for name, source in sources.items():
            assert verdicts[name].proved, source
            for values in inputs(rng):
                codes = [d.code for d in reports(compiled, name, values, collect)]
                expected = pipelines.in_numpy(head + source, name, **values)
                if expected is None:
                    assert codes == ["not-distinct"], source
                    broken += 1
                else:
                    assert not codes and outputs[-1] == expected.tolist(), source
                    held += "asc.distinct" in source
    assert held and broken and any(each.assumes_rows for each in verdicts.values())
