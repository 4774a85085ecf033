"""The memory guard refuses no launch that fits, and knows most of what a simple one takes."""

import tracemalloc

import numpy as np
import pytest
from support import reports, source_line

import ascgen as asc
from ascgen.sim import memory_guard

N = asc.dim("n")
MIB = 1 << 20
W = asc.window(asc.i8, 100_000)


def with_buffer(waits):
    @asc.kernel(cores=4)
    def kernel(y: asc.Out[asc.i32, asc.CORES, 8]):
        row = asc.buffer(asc.i32, 8192)
        asc.fill(row, 1)
        asc.barrier()
        if waits:
            asc.sync_cores()
        asc.copy(y[asc.core()], row[:8])

    return kernel


@asc.kernel(cores=1)
def with_window(y: asc.Out[asc.i32, 1]):
    asc.store(W[0], 1)
    asc.store(y[0], 1)


@asc.kernel(cores=1)
def with_workspace(x: asc.In[asc.i8, N], y: asc.Out[asc.i32, 1]):
    space = asc.workspace(asc.i8, N * 1024)
    asc.store(space[0], 1)
    asc.store(y[0], 1)


def allocated(kernel, inputs):
    asc.simulate(kernel, inputs[0])  # it compiles the kernel
    tracemalloc.start()
    try:
        asc.simulate(kernel, inputs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def machine_with(monkeypatch, size):
    monkeypatch.setattr(memory_guard, "physical_memory", lambda: size)
    monkeypatch.setattr(memory_guard, "peak_memory", lambda: 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel, inputs",
    [
        (with_buffer(False), {}),
        (with_buffer(True), {}),
        (with_window, {}),
        (with_workspace, {"x": np.zeros(100, np.int8)}),
    ],
    ids=["cores in turn", "cores together", "window", "workspace"],
)
def test_the_estimate_is_between_half_of_the_peak_and_all_of_it(
    kernel, inputs, monkeypatch
):
    peak = allocated(kernel, launch := [inputs] * 200)
    machine_with(monkeypatch, peak)
    assert len(asc.simulate(kernel, launch)) == 200
    machine_with(monkeypatch, peak // 2)
    [found] = reports(kernel, launch)
    assert "this launch needs about" in found.message


def test_each_rank_counts_with_its_own_sizes(monkeypatch):
    small, large = ({"x": np.zeros(n, np.int8)} for n in (1, 1024))
    machine_with(monkeypatch, 2 * MIB)
    assert len(asc.simulate(with_workspace, [large, small, small])) == 3
    [found] = reports(with_workspace, [large, small, large])
    assert found.code == "requirement" and "asc.workspace" in source_line(found)


def test_an_earlier_peak_of_the_process_stops_no_launch(monkeypatch):
    monkeypatch.setattr(memory_guard, "physical_memory", lambda: 100 * MIB)
    monkeypatch.setattr(memory_guard, "peak_memory", lambda: 99 * MIB)
    assert len(asc.simulate(with_window, [{}] * 40)) == 40


def test_the_peak_is_in_bytes():
    held = np.ones(20 * MIB, np.int8)
    assert held.nbytes < memory_guard.peak_memory() < memory_guard.physical_memory()
