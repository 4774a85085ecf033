"""For tests of small kernels against times that are worked out by hand, in nanoseconds."""

import numpy as np
import pytest
from trace_tools import timeline

import ascgen as asc
from ascgen.emit.transports.table import SHMEM
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.trace.costs import costs_of, parameters

CYCLE = 1 / 1.85
LOAD_RATE, STORE_RATE = 59 / CYCLE, 109 / CYCLE
SIZE = 4096
NAMES = [each.name for each in parameters(DEFAULT_CHIP)]
NO_LATENCY = {name: 0 for name in NAMES if name.endswith(("_ns", "_cycles"))}

Bytes = asc.In[asc.u8, SIZE]
X = {"x": np.zeros(SIZE, np.uint8)}


def run(
    kernel,
    inputs=X,
    ranks=1,
    launches=1,
    cores=None,
    chip=DEFAULT_CHIP,
    transport=SHMEM,
    **costs,
):
    """With no latency but those that are named."""
    costs = costs_of(chip, **NO_LATENCY | costs)
    return timeline(kernel, [inputs] * ranks, launches, cores, chip, costs, transport)


def time(*args, **named):
    return run(*args, **named).time


def about(ns):
    return pytest.approx(ns, rel=1e-6)
