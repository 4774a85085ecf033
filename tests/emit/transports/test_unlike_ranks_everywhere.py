"""Ranks that differ in a dtype, a mode or a size, in the CPU build. `.ci/transports` runs this."""

import pytest
import unlike_ranks as unlike
from support import EXAMPLES

from ascgen.driver.loader import load
from ascgen.driver.options import Options
from ascgen.driver.running.native_run import Native
from ascgen.hw.chips import DEFAULT_CHIP

pytestmark = pytest.mark.optional


def built(compiled, transport):
    options = Options(transport=transport).emit_options
    return Native(compiled, "cpu", DEFAULT_CHIP, options)


def check(native, mismatch):
    failure, ended = unlike.in_cpu_build(native, mismatch.launches)
    assert failure is None
    for (first, second), message in zip(ended, mismatch.messages, strict=True):
        assert first.failure.endswith(message) and not second.failure
    mismatch.check_outputs([second.outputs for _, second in ended])


@pytest.mark.parametrize("transport", ["shmem", "hccl"])
def test_layered_ranks_that_differ_in_dtype_or_quantisation(transport):
    with load(str(EXAMPLES / "layered_moe.py")) as compiled:
        native = built(compiled, transport)
        for name in unlike.LAYERED:
            check(native, unlike.layered(compiled, name))


@pytest.mark.parametrize("transport", ["shmem", "ipc", "hccl"])
@pytest.mark.parametrize("kernel", unlike.PRODUCTS)
def test_fused_matmul_ranks_that_differ_in_a_size(kernel, transport):
    with load(str(EXAMPLES / f"{kernel}.py")) as compiled:
        native = built(compiled, transport)
        for sizes in unlike.PRODUCTS[kernel]:
            check(native, unlike.product(compiled, kernel, *sizes))


def test_all_reduce_norm_ranks_that_differ_in_their_tokens():
    with load(str(EXAMPLES / "all_reduce_norm.py")) as compiled:
        native = built(compiled, "shmem")
        for batches in unlike.BATCHES:
            check(native, unlike.norm(compiled, *batches))
