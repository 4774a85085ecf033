"""What holds of every timeline, and what the model says of the examples."""

import itertools

import numpy as np
import pytest
from support import EXAMPLES, ROOT, example
from trace_tools import timeline

from ascgen.driver import tracing
from ascgen.driver.loader import load
from ascgen.driver.project.settings import options_for
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.costs import FITTED
from ascgen.trace.costs import Costs, costs_of, parameters

pytestmark = pytest.mark.slow

NOISE = 1e-6


def check(run):
    path = run.path
    assert path[0].start == 0 and path[-1].end == run.time
    assert all(a.end == b.start for a, b in itertools.pairwise(path))
    assert all(source.end <= wait.start for source, wait in run.arrows())
    for key, bars in run.lanes.items():
        assert all(0 <= bar.start <= bar.end + NOISE for bar in bars)
        for a, b in itertools.pairwise(bars):  # only a transfer's latency overlaps
            if key.core is not None:
                assert (a.steps[0] if a.size else a).end <= b.start + NOISE
    assert all(0 <= share <= 1 for each in run.busy().values() for share in each)
    assert not run.bound() or run.bound().time < run.time


@pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem
)
def test_every_kernel_of_the_examples_has_a_sound_timeline(path):
    chip = options_for(str(path)).chip
    with load(str(path), chip.arch) as compiled:
        names = [kernel.name for kernel in compiled.kernels if kernel.cases]
        assert names
        for inputs in map(tracing.Inputs, names):
            check(tracing.estimate(compiled, inputs, chip, Costs()).timeline)


@pytest.fixture(scope="module")
def estimates():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        from benchmarks import estimates
    return estimates


def test_the_model_meets_the_quicker_published_timings(estimates):
    """The others take longer, and are left to the benchmarks."""
    quick = (
        "on S",
        "48 cores, tiles of 16384",
        "2 KiB",
        "misaligned",
        "of 128 bytes each",
    )
    runs = [run for run in estimates.PUBLISHED if run.what.endswith(quick)]
    assert len(runs) == 5
    for run in runs:
        tolerance = 0.01 if run.fits else 0.15
        assert run.estimate(Costs()) == pytest.approx(run.us, rel=tolerance), run.what


@pytest.mark.slow
def test_the_950s_fitted_parameters_give_their_timings(estimates):
    fitted = [p.name for p in parameters(estimates.TIMED_950) if p.origin == FITTED]
    runs = [run for run in estimates.PUBLISHED_950 if run.fits]
    assert sorted(run.fits for run in runs) == sorted(fitted)
    for run in runs:
        assert run.estimate(costs_of(run.chip)) == pytest.approx(run.us, rel=0.01)


def test_the_fitted_parameters_come_from_at_most_half_of_the_timings(estimates):
    fitted = [each.name for each in parameters(DEFAULT_CHIP) if each.origin == FITTED]
    fits = [run.fits for run in estimates.PUBLISHED if run.fits]
    # test_cube_costs.py holds these two to their timings.
    assert sorted([*fits, "matmul_cycles", "fix_bytes_per_cycle"]) == sorted(fitted)
    assert 2 * len(fits) <= len(estimates.PUBLISHED)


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
