"""Each rank swaps a number with its partner, or passes it round the ring."""

import ascgen as asc

WIDTH = asc.dim("width", min=1, default=4)
INBOX = asc.window(asc.i64, WIDTH)


@asc.func
def pass_to(peer, out):
    with asc.profile("send"):
        asc.signal(INBOX.at(peer)[0], asc.epoch(INBOX) * 100 + asc.rank())
    with asc.profile("receive"):
        out[0] = asc.wait_until(INBOX[0] >= asc.epoch(INBOX) * 100)
    out[1] = asc.comm_flags()


@asc.kernel(cores=1)
def with_partner(out: asc.Out[asc.i64, 2]):
    pass_to(asc.rank() ^ 1, out)


@asc.kernel(cores=1)
def round_the_ring(out: asc.Out[asc.i64, 2]):
    pass_to((asc.rank() + 1) % asc.RANKS, out)


@asc.kernel(cores=1)
def stops():
    asc.require(asc.rank() < 0, "no further")
