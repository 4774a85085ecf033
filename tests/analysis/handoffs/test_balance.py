"""The proof that a hand-off has as many waits as sets."""

import itertools
import os

import numpy as np
import pytest
import random_tiles as tiles
from support import write_kernel

from ascgen.analysis.handoffs.balance import balance_of
from ascgen.driver.loader import load
from ascgen.hw.chips import DEFAULT_CHIP

SEED = int(os.environ.get("ASCGEN_SEED", 0))
HEAD = 'N = asc.dim("n")\n'


@pytest.mark.slow
def test_what_is_proved_holds_when_python_counts(tmp_path):
    rng = np.random.default_rng(SEED)
    sources = {f"k{i}": tiles.handoffs(rng, f"k{i}") for i in range(40)}
    path = write_kernel(tmp_path, HEAD + "\n".join(k for k, _ in sources.values()))
    launches = list(itertools.product(range(9), ([2, 0, 3], [1, 4, -1]), (1, 3)))
    proved = 0
    with load(str(path)) as compiled:
        for kernel in compiled.module.kernels:
            if not balance_of(compiled.module, kernel, DEFAULT_CHIP, 1).unproved:
                proved += 1
                text = sources[kernel.name][1]
                for each in launches:
                    assert tiles.counts_match(text, kernel.name, *each), (text, each)
    assert 5 <= proved <= 35
