"""A kernel with every kind of size that the host code has to check."""

import ascgen as asc

ROWS = asc.dim("rows", min=2, max=64, multiple_of=2)
WIDTH = asc.dim("width", default=8)
USED = asc.dim("used")
PARTS = asc.dim("parts", default=USED + 1)
asc.constrain(USED <= ROWS)

INBOX = asc.window(asc.i32, ROWS, WIDTH)
ARRIVED = asc.flags(1)


@asc.kernel(cores=2)
def greet(
    pool: asc.Shared[asc.i32, ROWS],
    x: asc.In[asc.i32, USED // PARTS, PARTS, PARTS],
    out: asc.Out[asc.i64, 2],
    limit: asc.i32,
):
    if asc.core() == 0:
        right = (asc.rank() + 1) % asc.RANKS
        asc.signal(ARRIVED.at(right)[0], asc.epoch())
        asc.wait_until(ARRIVED[0] >= asc.epoch())
        out[0], out[1] = INBOX[ROWS - 1, WIDTH - 1], PARTS
    asc.require(asc.rank() < limit, f"rank {asc.rank()} is not below {limit}")


@asc.kernel
def idle():
    if asc.core() < 0:
        return


@asc.kernel(cores=1, sync="auto")
def total(
    a: asc.In[asc.i32, USED],
    b: asc.In[asc.i32, USED] | None,
    sums: asc.InOut[asc.i32, 2],
    last: asc.Out[asc.i32, 1] | None,
):
    kept = asc.workspace(asc.i32, 1)
    kept[0] = 1
    sums[0] = 0
    for i in range(USED):
        sums[0] += a[i] & 255
        if b is not None:
            sums[0] += b[i] & 255
    if last is not None:
        last[0] = kept[0]
