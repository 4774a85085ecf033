"""Ranks that talk only within their server, in a file without RDMA."""

import ascgen as asc

ARRIVED = asc.flags(1)


@asc.kernel(cores=1, ranks_per_server=2)
def greet(x: asc.In[asc.i32, 1], y: asc.Out[asc.i32, 1]):
    asc.signal(ARRIVED.at(asc.rank() ^ 1)[0], x[0])
    y[0] = asc.wait_until(ARRIVED[0] >= 1)


@asc.kernel(cores=1)
def alone(y: asc.Out[asc.i32, 1]):
    """It declares no servers, and needs none."""
    y[0] = asc.rank()
