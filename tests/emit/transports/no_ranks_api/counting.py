"""A kernel with no ranks that needs all that a context keeps for it."""

import ascgen as asc


@asc.kernel(cores=2)
def count(y: asc.Out[asc.i64, 1], most: asc.i64):
    handed = asc.workspace(asc.i64, 1)
    with asc.profile("all"):
        if asc.core() == 1:
            asc.signal(handed[0], asc.epoch())
        asc.sync_cores()
    if asc.core() == 0:
        y[0] = asc.poll(handed[0])
        asc.require(asc.epoch() <= most, f"launch {asc.epoch()} is too late")
