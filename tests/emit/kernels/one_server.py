"""Kernels that declare no servers."""

import ascgen as asc

GREETED = asc.flags(1)


@asc.kernel(cores=1)
def greet():
    asc.signal(GREETED.at((asc.rank() + 1) % asc.RANKS)[0], 1)
    asc.wait_until(GREETED[0] >= 1)


@asc.kernel(cores=1)
def greet_by_rdma():
    if asc.rank() == 0:
        asc.rdma_signal(GREETED.at(1)[0], 1)


@asc.kernel(cores=1)
def number(own: asc.Out[asc.i32, 1]):
    asc.store(own[0], asc.rank())
