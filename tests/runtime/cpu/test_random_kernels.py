"""Seeded random kernels give the same results, and have the same races, in the CPU build as in the interpreter."""

import itertools
import os
import re

import numpy as np
import pytest
import random_edges
import random_moves
import random_scalars
from both_ways import launch_all, same_bits
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.driver.native import toolchain
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.types import DTYPES
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

pytestmark = pytest.mark.native

SEED = int(os.environ.get("ASCGEN_SEED", 0))


@pytest.fixture
def warnings_allowed(monkeypatch):
    """Random code compares a value with itself, and the like. The library keeps its flags."""
    library = toolchain.build_runtime()
    monkeypatch.setattr(toolchain, "build_runtime", lambda: library)
    monkeypatch.setenv("CXXFLAGS", os.environ["CXXFLAGS"] + " -Wno-error")


@pytest.mark.usefixtures("warnings_allowed")
def test_scalar_code_means_what_it_does_in_python(tmp_path):
    rng = np.random.default_rng(SEED)
    sources = {
        f"scalars{i}": random_scalars.program(rng, f"scalars{i}") for i in range(12)
    }
    for name in list(sources)[::2]:  # their helpers become templates
        sources[name] = random_scalars.with_constants(rng, sources[name])
    limit = random_scalars.LIMIT
    calls = [
        (name, {"x": rng.integers(-top, top, 8)})
        for name in sources
        for top in (3, 9, limit)
    ]
    with load(str(write_kernel(tmp_path, "\n\n".join(sources.values())))) as compiled:
        sim, cpu = (launch_all(compiled, on, calls) for on in ("sim", "cpu"))
    for (name, inputs), a, b in zip(calls, sim, cpu, strict=True):
        expected = random_scalars.in_cpython(sources[name], name, inputs["x"])
        assert a["out"].tolist() == b["out"].tolist() == expected, sources[name]


@pytest.mark.usefixtures("warnings_allowed")
def test_arithmetic_near_the_limits_of_32_bits_is_exact(tmp_path):
    """The sanitizer ends the run at any overflow, also at one that leaves the result right."""
    rng = np.random.default_rng(SEED)
    sources = {f"edges{i}": random_edges.program(rng, f"edges{i}") for i in range(10)}
    calls = [(name, random_edges.inputs(rng)) for name in sources for _ in range(12)]
    text = "\n\n".join([random_edges.DIMS, *sources.values()])
    with load(str(write_kernel(tmp_path, text))) as compiled:
        outputs = launch_all(compiled, "cpu", calls)
    for (name, inputs), got in zip(calls, outputs, strict=True):
        expected = random_edges.in_cpython(sources[name], name, inputs)
        assert got["out"].tolist() == expected, (sources[name], inputs)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_copies_and_vector_operations_on_random_views(tmp_path):
    rng, sources, calls = np.random.default_rng(SEED), {}, []
    for index, dtype in enumerate(["f16", "f32", "i16", "i32"] * 6):
        name = f"moves{index}"
        sources[name] = random_moves.program(rng, name, dtype)
        for cut in 0, 1, 3:
            x, y = rng.normal(0, 4, (2, *random_moves.GM_SHAPE)).astype(
                DTYPES[dtype].numpy
            )
            calls.append((name, {"x": x, "y": y, "cut": cut}))
    with load(str(write_kernel(tmp_path, "\n\n".join(sources.values())))) as compiled:
        sim, cpu = (launch_all(compiled, on, calls) for on in ("sim", "cpu"))
    for (name, inputs), a, b in zip(calls, sim, cpu, strict=True):
        assert same_bits(a["y"], b["y"]).all(), sources[name]
        assert not same_bits(a["y"], inputs["y"]).all()


def with_optional_syncs(source):
    """The kernel with a parameter `drop`, the number of a sync to leave out; and how many it has."""
    numbers = itertools.count()
    text, count = re.subn(
        r"^( +)(asc\.(sync|barrier)\([\w., ]*\))$",
        lambda m: f"{m[1]}if drop != {next(numbers)}:\n{m[1]}    {m[2]}",
        source.replace("cut: asc.i32", "cut: asc.i32, drop: asc.i32"),
        flags=re.M,
    )
    return text, count


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_both_agree_on_whether_a_missing_sync_makes_a_race(tmp_path):
    rng, sources, calls = np.random.default_rng(SEED), {}, []
    for index, dtype in enumerate(["f16", "i32", "f32", "i16"]):
        name = f"moves{index}"
        sources[name], syncs = with_optional_syncs(
            random_moves.program(rng, name, dtype)
        )
        x, y = np.ones((2, *random_moves.GM_SHAPE), DTYPES[dtype].numpy)
        calls += [(name, {"x": x, "y": y, "cut": 1, "drop": i}) for i in range(syncs)]
    verdicts = []
    with load(str(write_kernel(tmp_path, "\n\n".join(sources.values())))) as compiled:
        both = [target(compiled, on, DEFAULT_CHIP) for on in ("sim", "cpu")]
        for name, values in calls:
            request = Request(compiled.variants(name), [values])
            launches = Binder(1, DEFAULT_CHIP).bind([request])
            sim, cpu = (
                {each.code for each, _ in on.run(launches, lambda *_: None)[0]}
                for on in both
            )
            assert sim == cpu, f"drop={values['drop']}\n{sources[name]}"
            verdicts.append(sim)
    assert {"pipe-race"} in verdicts and set() in verdicts
