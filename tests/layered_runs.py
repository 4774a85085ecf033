"""Runs launches of the layered MoE kernels back to back, in the interpreter."""

from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import distinct
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.schedules import schedule
from ascgen.sim.request import Request


def run(compiled, launches, seed=0):
    """The reports, and the outputs by launch and rank, of (kernel, case) back to back."""
    ranks = len(launches[0][1].inputs)
    requests = [
        Request(
            compiled.variants(kernel),
            [own | case.dims for own in case.inputs],
            case.cores,
            case.expect or [],
        )
        for kernel, case in launches
    ]
    outputs = [[None] * ranks for _ in launches]

    def collect(launch, rank, arrays):
        outputs[launch][rank] = arrays

    found = Machine(DEFAULT_CHIP.arch, ranks, schedule(seed)).run(
        Binder(ranks, DEFAULT_CHIP).bind(requests), collect
    )
    return distinct(compiled.locate(each) for each, _ in found), outputs
