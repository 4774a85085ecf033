"""What holds of every timeline, and what the model says of the examples."""

import itertools

import numpy as np
import pytest
from support import EXAMPLES, ROOT, example
from trace_tools import timeline

from ascgen.driver import tracing
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.trace.costs import Costs

pytestmark = pytest.mark.slow

NOISE = 1e-6


def check(run):
    path = run.path
    assert path[0].start == 0 and path[-1].end == run.time
    assert all(a.end == b.start for a, b in itertools.pairwise(path))
    assert all(source.end <= wait.start for source, wait in run.arrows())
    for bars in run.lanes.values():
        assert all(0 <= bar.start <= bar.end + NOISE for bar in bars)
        for a, b in itertools.pairwise(bars):  # only a transfer's latency overlaps
            assert (a.steps[0] if a.size else a).end <= b.start + NOISE
    assert all(0 <= share <= 1 for each in run.busy().values() for share in each)
    assert not run.bound() or run.bound().time < run.time


@pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem
)
def test_every_kernel_of_the_examples_has_a_sound_timeline(path):
    with load(str(path)) as compiled:
        names = [kernel.name for kernel in compiled.kernels if kernel.cases]
        assert names
        for inputs in map(tracing.Inputs, names):
            check(tracing.estimate(compiled, inputs, DEFAULT_CHIP, Costs()).timeline)


@pytest.fixture(scope="module")
def estimates():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        from benchmarks import estimates
    return estimates


def test_the_model_meets_the_published_timings_of_large_tiles(estimates):
    """The two with small tiles take longer, and are left to the benchmarks."""
    single, double = (run.estimate(Costs()) for run in estimates.PUBLISHED[2:])
    assert double == pytest.approx(264.02, rel=0.005)
    assert double < single == pytest.approx(268.5, rel=0.1)


def test_auto_sync_costs_the_add_nothing():
    inputs = [dict.fromkeys("xy", np.zeros(1 << 20, np.float16))]
    auto, by_hand = (
        timeline(getattr(example(name), name), inputs).time
        for name in ("add_auto", "add")
    )
    assert auto <= 1.02 * by_hand


def test_the_kv_shuffle_keeps_its_link_busy():
    module, cache = example("kv_shuffle"), np.zeros((8, 8, 128, 128), np.int8)
    inputs = {
        "k_cache": cache,
        "v_cache": cache,
        "pair_list": np.array([[1, module.SEND], [0, module.RECEIVE]]),
        "src_block_table": np.arange(8),
        "dst_block_table": np.arange(8),
    }
    run = timeline(module.kv_shuffle, [inputs] * 2)
    assert run.traffic()[0, 1, False] == 2 * cache.nbytes
    assert run.bound().port == "link from rank 0 to rank 1"
    assert run.time <= 1.25 * 2 * cache.nbytes / Costs.link_gbps
