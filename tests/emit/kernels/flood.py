"""Posts RDMA writes faster than the NIC takes them."""

import ascgen as asc

OUTBOX, INBOX = asc.window(asc.i32, 8), asc.window(asc.i32, 64, 8)


@asc.kernel(cores=1, ranks_per_server=1)
def flood():
    if asc.rank() == 0:
        for i in range(64):
            asc.rdma_put(INBOX.at(1)[i], OUTBOX)  # the post
