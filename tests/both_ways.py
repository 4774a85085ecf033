"""Runs the kernels of a file in the interpreter and in the CPU build."""

import os

import numpy as np

from ascgen.driver.running.targets import target
from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

# What the broad tests of the operations compile for.
ARCH = CHIPS[os.environ.get("ASCGEN_TEST_SOC", DEFAULT_CHIP.name)].arch


def chip_for(compiled):
    """The first chip of the architecture that it was compiled for."""
    return next(chip for chip in CHIPS.values() if chip.arch is compiled.module.arch)


def launch_all(compiled, on, calls):
    """The outputs of each (kernel name, values), launched in turn on one rank."""
    requests = [Request(compiled.variants(name), [values]) for name, values in calls]
    outputs = [None] * len(calls)

    def collect(index, rank, arrays):
        outputs[index] = {name: np.array(array) for name, array in arrays.items()}

    chip = chip_for(compiled)
    launches = Binder(1, chip).bind(requests)
    chosen = target(compiled, on, chip, poisons_partial=False)
    found, _ = chosen.run(launches, collect)
    assert not found, "\n".join(str(compiled.locate(each)) for each, _ in found)
    return outputs


def same_bits(a, b):
    """Whether each element has the same bits. All NaNs count as one."""
    bits = f"u{a.itemsize}"
    with np.errstate(all="ignore"):
        return (a.view(bits) == b.view(bits)) | ((a != a) & (b != b))
