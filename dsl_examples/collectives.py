"""All-gather, all-to-all, reduce-scatter, broadcast and all-reduce, for messages of any size.

A message goes through the window in steps. In each step the ranks fill one half of their
windows, meet, and read that half. The halves take turns from meeting to meeting, whichever kernel
holds it. Whoever fills a half has therefore met all its last readers since, so the kernels can be
launched in any sequence. All ranks must launch the same sequence, with the same n, dtype and
root. They compare these when they meet, and all report a difference.
"""

import numpy as np

import ascgen as asc
from ascgen import lib

T = asc.dtype_var("T", asc.f32, asc.f16, asc.bf16, asc.i32)
N = asc.dim("n", max=1 << 40, uniform=True)
SLOT_BYTES = asc.dim("slot_bytes", min=32, multiple_of=32, default=512 * 1024)
GRAIN = 512  # bytes: GM serves one core at a time within this many
SWITCH = 1 << 3  # the communicator's flag bit for LCCL_DETERMINISTIC
ALL_GATHER, ALL_TO_ALL, BROADCAST, REDUCE_SCATTER, ALL_REDUCE = range(5)
N_SHIFT = 20  # bits of a call that lie below n

STAGE = asc.window(asc.u8, 2, asc.RANKS, SLOT_BYTES)
SUMS = asc.window(asc.u8, SLOT_BYTES)
MET = asc.flags(asc.RANKS)
CALLS = asc.flags(2, asc.RANKS)  # what each rank was asked to do, for each half


@asc.func
def free_half():
    """The half to fill before the first meeting of this launch."""
    return MET[asc.rank()] % 2


@asc.func
def describe(collective, dtype, root=0):
    """This launch as one word: n, and below it all else that the ranks must agree on."""
    if dtype.itemsize == 4:
        element = 0 if dtype == asc.f32 else 1
    else:
        element = 2 if dtype == asc.f16 else 3
    return N << N_SHIFT | root << 5 | element << 3 | collective


@asc.func
def meet(half, call):
    """Afterwards, `half` can be read. Gives a rank's call that is not this one's, or else `call`.

    If any two calls differ, every core of every rank learns it in the same meeting.
    """
    for peer in range(asc.core(), asc.RANKS, asc.CORES):
        asc.signal(CALLS.at(peer)[half, asc.rank()], call)
    lib.sync_ranks(MET)
    for peer in range(asc.RANKS):
        asc.flush(CALLS[half, peer])
        if CALLS[half, peer] != call:
            return CALLS[half, peer]
    return call


@asc.func
def require_same(call, theirs):
    """Comes last, when no rank waits any more."""
    n = theirs >> N_SHIFT
    asc.require(n == N, f"n is {N} on this rank, but {n} on another")
    asc.require(theirs == call, "the ranks differ in their collective, dtype or root")


@asc.func
def spread(dst, src, row=0, rows=1):
    """This core's part of a copy. Of several rows, each core gets few, so all links work at once."""
    start, stop = lib.share(len(src), GRAIN // src.dtype.itemsize, row, rows)
    if start < stop:
        lib.move(dst[start:stop], src[start:stop])


@asc.func
def reduce(dst, staged, deterministic):
    """This core's part of the sum of every rank's `staged`."""
    start, stop = lib.share(len(dst), GRAIN // dst.dtype.itemsize)
    if start == stop:
        return
    if deterministic > 0 or (deterministic < 0 and asc.comm_flags() & SWITCH):
        lib.sum_ranks(dst[start:stop], staged[start:stop])
        return
    # Each core starts at another peer, so the rounding depends on who adds an element.
    lib.move(dst[start:stop], staged[start:stop])
    for turn in range(asc.RANKS):
        peer = (asc.rank() + asc.core() + turn) % asc.RANKS
        if peer != asc.rank():
            lib.move(dst[start:stop], staged.at(peer)[start:stop], atomic="add")


# Each of these gives what `meet` gave. An empty message takes a step too, to compare the calls.


@asc.func
def gather_bytes(x, y, call):
    half = free_half()
    for start in range(0, max(len(x), 1), asc.RANKS * SLOT_BYTES):
        size = min(asc.RANKS * SLOT_BYTES, len(x) - start)
        staged = STAGE[half].reshape(-1)[:size]
        spread(staged, x[start : start + size])
        theirs = meet(half, call)
        if theirs != call:
            return theirs
        for peer in range(asc.RANKS):
            spread(y[peer, start : start + size], staged.at(peer), peer, asc.RANKS)
        half = 1 - half
    return call


@asc.func
def exchange_bytes(x, y, call):
    half = free_half()
    for start in range(0, max(x.shape[1], 1), SLOT_BYTES):
        size = min(SLOT_BYTES, x.shape[1] - start)
        staged = STAGE[half, :, :size]
        for peer in range(asc.RANKS):
            inbox = staged.at(peer)[asc.rank()]
            spread(inbox, x[peer, start : start + size], peer, asc.RANKS)
        theirs = meet(half, call)
        if theirs != call:
            return theirs
        for peer in range(asc.RANKS):
            spread(y[peer, start : start + size], staged[peer], peer, asc.RANKS)
        half = 1 - half
    return call


@asc.func
def broadcast_bytes(x, root, call):
    half = free_half()
    for start in range(0, max(len(x), 1), asc.RANKS * SLOT_BYTES):
        size = min(asc.RANKS * SLOT_BYTES, len(x) - start)
        staged = STAGE[half].reshape(-1)[:size]
        if asc.rank() == root:
            spread(staged, x[start : start + size])
        theirs = meet(half, call)
        if theirs != call or root == asc.RANKS:
            return theirs
        if asc.rank() != root:
            spread(x[start : start + size], staged.at(root))
        half = 1 - half
    return call


@asc.func
def scatter_sums(x, y, deterministic, call):
    slots = STAGE.view(T)
    half = free_half()
    for start in range(0, max(N, 1), slots.shape[2]):
        size = min(slots.shape[2], N - start)
        staged = slots[half, :, :size]
        for peer in range(asc.RANKS):
            spread(staged[peer], x[peer, start : start + size], peer, asc.RANKS)
        theirs = meet(half, call)
        if theirs != call:
            return theirs
        reduce(y[start : start + size], staged[asc.rank()], deterministic)
        half = 1 - half
    return call


@asc.func
def share_sums(x, y, deterministic, call):
    halves, sums = STAGE.reshape(2, -1).view(T), SUMS.view(T)
    half = free_half()  # a step has two meetings, so each step fills this half
    for start in range(0, max(N, 1), halves.shape[1]):
        size = min(halves.shape[1], N - start)
        staged, result = halves[half, :size], y[start : start + size]
        spread(staged, x[start : start + size])
        theirs = meet(half, call)
        if theirs != call:
            return theirs

        # Whoever read the last sums has come to that meeting since.
        low, high = piece(size, asc.rank())
        reduce(sums[: high - low], staged[low:high], deterministic)
        lib.sync_ranks(MET)
        for peer in range(asc.RANKS):
            low, high = piece(size, peer)
            spread(result[low:high], sums.at(peer)[: high - low], peer, asc.RANKS)
    return call


@asc.func
def piece(size, rank):
    """The part of a step that `rank` sums."""
    length = asc.cdiv(size, asc.RANKS)
    return min(rank * length, size), min((rank + 1) * length, size)


@asc.kernel(cores=8)
def all_gather(x: asc.In[T, N], y: asc.Out[T, asc.RANKS, N]):
    """Row r of y is rank r's x."""
    call = describe(ALL_GATHER, T)
    require_same(call, gather_bytes(x.view(asc.u8), y.view(asc.u8), call))


@asc.kernel(cores=8)
def all_to_all(x: asc.In[T, asc.RANKS, N], y: asc.Out[T, asc.RANKS, N]):
    """Row r of y is the row of rank r's x that has this rank's number."""
    call = describe(ALL_TO_ALL, T)
    require_same(call, exchange_bytes(x.view(asc.u8), y.view(asc.u8), call))


@asc.kernel(cores=8)
def broadcast(x: asc.InOut[T, N], root: asc.i32):
    """Every rank's x becomes that of the root."""
    # With a bad root, this rank still meets the others, so that they do not wait for ever.
    source = root if 0 <= root < asc.RANKS else asc.RANKS
    call = describe(BROADCAST, T, source)
    theirs = broadcast_bytes(x.view(asc.u8), source, call)
    asc.require(source < asc.RANKS, f"the root is {root}, of {asc.RANKS} ranks")
    require_same(call, theirs)


@asc.kernel(cores=8)
def reduce_scatter(
    x: asc.In[T, asc.RANKS, N], y: asc.Out[T, N], deterministic: asc.i32
):
    """y is the sum, over all ranks, of the row of x that has this rank's number."""
    call = describe(REDUCE_SCATTER, T)
    require_same(call, scatter_sums(x, y, deterministic, call))


@asc.kernel(cores=8)
def all_reduce(x: asc.In[T, N], y: asc.Out[T, N], deterministic: asc.i32):
    """y is the sum of every rank's x. Each rank sums one piece, so all get the same bits."""
    call = describe(ALL_REDUCE, T)
    require_same(call, share_sums(x, y, deterministic, call))


def sum_in_order(terms):
    wide = terms.dtype if terms.dtype == np.int32 else np.float32
    return np.add.accumulate(terms.astype(wide), dtype=wide)[-1].astype(terms.dtype)


def random_launch(rng, kernel, ranks, n, dtype, slot_bytes, in_order=1, cores=2):
    """One launch on random data, and what NumPy makes of it."""
    shape = (ranks, ranks, n) if kernel in (all_to_all, reduce_scatter) else (ranks, n)
    # Sums of small whole numbers are exact in any order. Those of the others are not.
    x = 100 * rng.standard_normal(shape) if in_order > 0 else rng.integers(-8, 8, shape)
    x = x.astype(dtype.numpy)
    output, scalars = "y", {}
    if kernel is all_gather:
        results = [x] * ranks
    elif kernel is all_to_all:
        results = x.swapaxes(0, 1)
    elif kernel is broadcast:
        output, scalars = "x", {"root": int(rng.integers(ranks))}
        results = [x[scalars["root"]]] * ranks
    else:
        scalars = {"deterministic": in_order}
        results = (
            sum_in_order(x) if kernel is reduce_scatter else [sum_in_order(x)] * ranks
        )
    return asc.Case(
        inputs=[{"x": own, **scalars} for own in x],
        expect=[{output: result} for result in results],
        dims={"slot_bytes": slot_bytes},
        kernel=kernel,
        cores=cores,
    )


KERNELS = [all_gather, all_to_all, reduce_scatter, broadcast, all_reduce]


@all_reduce.case(ranks=[2, 1, 8, 16])
def larger_than_the_window(rng, ranks):
    """All five in a random order, each in two steps."""
    for kernel in rng.permutation(KERNELS):
        n = 11 if kernel in (all_to_all, reduce_scatter) else 8 * ranks + 3
        cores = 1 if ranks > 2 else 2
        yield random_launch(rng, kernel, ranks, n, asc.f32, 32, cores=cores)


@all_reduce.case(dtype=T.choices)
def any_sequence(rng, dtype):
    """Kernel, size, cores and the order of the sums all change from launch to launch."""
    for kernel in rng.permutation([*KERNELS, reduce_scatter, all_reduce]):
        n, cores = rng.choice([0, 1, 700, 1700]), int(rng.integers(1, 5))
        yield random_launch(
            rng, kernel, 3, n, dtype, 1024, int(rng.integers(-1, 2)), cores
        )


@all_reduce.case(n=5)
def one_size(rng, n):
    """For the search, which can change n."""
    for kernel in KERNELS:
        yield random_launch(rng, kernel, 2, n, asc.f32, 32)


@all_reduce.case()
def many_tiles(rng):
    for kernel, in_order in (all_gather, 1), (all_reduce, 1), (all_reduce, 0):
        yield random_launch(rng, kernel, 2, 70_001, asc.f16, 128 * 1024, in_order, 1)


@broadcast.case()
def no_such_root(rng):
    """Every rank refuses, and the next launch is sound."""
    inputs = [{"x": np.ones(5, np.float32), "root": 2}] * 2
    yield asc.Case(
        inputs, dims={"slot_bytes": 32}, error="the root is 2", error_ranks=[0, 1]
    )
    yield random_launch(rng, broadcast, 2, 5, asc.f32, 32)


@broadcast.case(ranks=3, n=[50, 0])
def different_roots(rng, ranks, n):
    """Every rank reports it, and the next launch is sound."""
    inputs = [{"x": np.ones(n, np.float32), "root": 0} for _ in range(ranks)]
    inputs[rng.integers(ranks)]["root"] = 1
    refused = {
        "error": "the ranks differ",
        "error_ranks": range(ranks),
        "certain": True,
    }
    yield asc.Case(inputs, dims={"slot_bytes": 32}, **refused)
    yield random_launch(rng, broadcast, ranks, 5, asc.f32, 32)
