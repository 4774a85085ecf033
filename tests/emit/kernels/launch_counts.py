"""Every core writes its epoch, in launches whose number of cores goes up and down."""

import numpy as np

import ascgen as asc

MOST = 48
LAUNCHES = 51  # of the case, which is run more than once


@asc.kernel(cores=MOST)
def count(y: asc.InOut[asc.i64, MOST, 8]):
    y[asc.core(), 0] = (asc.epoch() - 1) % LAUNCHES


@count.case(ranks=1)
def changing_cores(rng, ranks):
    counts = [1, 3, 3, 2, MOST, 1, 1, 2, 3, MOST, MOST, *rng.integers(1, 7, 40)]
    for launch, cores in enumerate(counts):
        y = np.full((MOST, 8), -1, np.int64)
        expected = y.copy()
        expected[:cores, 0] = launch
        yield asc.Case([{"y": y}], [{"y": expected}], cores=int(cores))
