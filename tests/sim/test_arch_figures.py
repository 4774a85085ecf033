"""The interpreter takes the hardware's figures from the module's Arch."""

from dataclasses import replace

import pytest

import ascgen as asc
from ascgen.driver.compiler import compile_kernels
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.request import Request
from ascgen.sim.to_python.program import Program

KNOWN = DEFAULT_CHIP.arch
BOX = asc.window(asc.i32, 8)


def run(kernel, arch, ranks=1):
    """The reports, and the output `y` of the last rank to end."""
    program = Program(replace(compile_kernels([kernel], __file__).module, arch=arch))
    launches = Binder(ranks, DEFAULT_CHIP).bind(
        [Request(program.kernels, [{}] * ranks)]
    )
    outputs = []
    found = Machine(arch, ranks).run(
        launches, lambda launch, rank, arrays: outputs.append(arrays["y"].tolist())
    )
    return [diagnostic for diagnostic, _ in found], outputs[-1]


@pytest.mark.parametrize("line, shared", [(64, False), (128, True)])
def test_the_cache_line(line, shared):
    @asc.kernel(cores=2)
    def kernel(y: asc.PartialOut[asc.i32, 32]):
        y[16 * asc.core()] = 1

    found, _ = run(
        kernel, replace(KNOWN, kinds=(replace(KNOWN.core, cache_line=line),))
    )
    notes = ("the scalar cache writes back a whole line of 128 bytes",)
    assert [each.notes for each in found] == ([notes] if shared else [])


@pytest.mark.parametrize("fragment, codes", [(8, ["rank-race"]), (16, [])])
def test_the_first_fragment_of_an_rdma_write(fragment, codes):
    @asc.kernel(cores=1, ranks_per_server=1)
    def kernel(y: asc.PartialOut[asc.i32, 1]):
        if asc.rank() == 0:
            asc.rdma_put(BOX.at(1)[:4], BOX[:4])
            asc.rdma_put(BOX.at(1)[:4], BOX[4:])

    found, _ = run(kernel, replace(KNOWN, rdma_fragment=fragment), ranks=2)
    assert [each.code for each in found] == codes


def test_the_counter_gains_a_microsecond_with_each_reading():
    @asc.kernel(cores=1)
    def kernel(y: asc.Out[asc.i64, 1]):
        start = asc.cycles()
        y[0] = asc.cycles() - start

    assert run(kernel, replace(KNOWN, counter_mhz=1000)) == ([], [1000])
