"""A little of everything, for the fuzzer to break."""

import ascgen as asc

N = asc.dim("n", min=1, max=16)
T = asc.dtype_var("T", asc.f16, asc.f32)
SIZE = asc.align_up(N, 8) + 8
TOKEN = asc.record(header=asc.i64, row=(asc.f32, 8))
OUTBOX = asc.window(TOKEN, 2)
INBOX = asc.window(TOKEN, asc.RANKS)
ARRIVED = asc.flags(asc.RANKS)
asc.constrain(asc.RANKS <= 4)


@asc.func
def scaled(row, by: asc.Const = 2.0):
    asc.mul(row, row, by)
    return len(row) // 2, by


@asc.kernel(cores=2, sync="auto")
def mix(x: asc.In[T, N], bias: asc.In[T, N] | None, y: asc.Out[T, N], a: asc.f32):
    row, more = asc.buffer(T, SIZE), asc.buffer(T, N)
    if asc.core() > 0:
        return
    asc.copy(row[:N], x)
    if bias is not None:
        asc.copy(more, bias)
        asc.axpy(row[:N], more, a)
    half, _ = scaled(row[:N])
    while half > 1 and not half % 2:
        half >>= 1
    asc.require(half < 99, f"half is {half}")
    with asc.profile("store"):
        asc.copy(y, row[:N])


@asc.kernel(cores=1, sync="auto", ranks_per_server=1)
def send(y: asc.PartialOut[asc.i64, 1]):
    if asc.epoch() > 1:
        return
    token = asc.buffer(TOKEN)
    asc.fill(token.row, 0.5)
    token.header = asc.cycles()
    asc.copy(OUTBOX[0], token)
    asc.barrier()
    for peer in range(asc.RANKS):
        if peer != asc.rank():
            asc.rdma_put(INBOX.at(peer)[asc.rank()], OUTBOX[0])
            asc.rdma_signal(ARRIVED.at(peer)[asc.rank()], asc.epoch())
            y[0] = asc.wait_until(ARRIVED[peer] >= asc.epoch())
    asc.print("sent", token.row[:2], N)


mix.operator("Mix", ["n", asc.Attr("a", default=1.0)])
