"""What the tests of `.ci/browser` share."""

import contextlib
import functools
import os
import shutil

import pytest
from support import EXAMPLES

from ascgen.driver import tracing
from ascgen.driver.loader import load
from ascgen.emit.transports.table import HCCL, SHMEM
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.trace.costs import Costs

_LAYERED = tracing.Inputs(case="there_and_back", values=["cores=3"])
_DISPATCH = tracing.Inputs(case="even_load", values=["bs=8", "h=7168", "cores=2"])
# Deep enough that the vector cores stall on their cube.
_FUSED = tracing.Inputs(values=["ranks=2", "m=512", "n=512", "k=2048", "cubes=2"])
RUNS = {
    "layered_moe": ("layered_moe.py", _LAYERED, SHMEM),
    "dispatch": ("dispatch.py", _DISPATCH, SHMEM),
    "matmul_all_reduce": ("matmul_all_reduce.py", _FUSED, SHMEM),
    # This transport does not wait after a put, so RDMA writes overlap.
    "layered_moe_hccl": ("layered_moe.py", _LAYERED, HCCL),
}


@functools.cache
def report_of(example):
    file, inputs, transport = RUNS[example]
    with load(str(EXAMPLES / file)) as compiled:
        return tracing.estimate(compiled, inputs, DEFAULT_CHIP, Costs(), transport)


@contextlib.contextmanager
def chromium():
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        pytest.skip("needs chromium, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
