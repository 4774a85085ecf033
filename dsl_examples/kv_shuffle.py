"""Moves blocks of a paged KV cache from each sender to its partner.

Row r of pair_list is rank r's partner and role, and is the same on all ranks. Block
src_block_table[i] of a sender replaces block dst_block_table[i] of its partner, in K and in V.
Partners and roles may change from one launch to the next, with no barrier between ranks.
"""

import numpy as np

import ascgen as asc

T = asc.dtype_var("T", asc.i8, asc.f16, asc.bf16)
BLOCKS = asc.dim("blocks")
HEADS = asc.dim("heads")
PAGE = asc.dim("page")
HEAD_DIM = asc.dim("head_dim")
MOVES = asc.dim("moves")

SEND, RECEIVE = 0, 1
TILE = 32 * 1024  # bytes in one copy
SLOTS = 4
MARKS = 8192  # blocks that a core checks for repeats at a time

# A sender's verdict on its tables is 0, or one of these and the entry at fault.
BAD_SOURCE, BAD_DESTINATION, REPEATED = 1, 2, 3
FAULTS = 4

# Each is indexed by the rank that writes it, so a new partner never meets an old one's flag.
READY = asc.flags(asc.RANKS)
DONE = asc.flags(asc.RANKS)
VERDICT = asc.flags(asc.RANKS)


@asc.func
def check_pairing(pair_list):
    """Every rank checks the whole list, so all of them stop, and none is left waiting."""
    for rank in range(asc.RANKS):
        partner, role = pair_list[rank, 0], pair_list[rank, 1]
        asc.require(
            0 <= partner < asc.RANKS,
            f"rank {rank} is paired with rank {partner}, which does not exist",
            uniform=True,
        )
        asc.require(
            role == SEND or role == RECEIVE,
            f"rank {rank} has role {role}, which is neither 0 (send) nor 1 (receive)",
            uniform=True,
        )
        asc.require(
            pair_list[partner, 0] == rank,
            f"the pairing is not mutual: rank {rank} names rank {partner}, "
            f"which names rank {pair_list[partner, 0]}",
            uniform=True,
        )
        asc.require(
            role == RECEIVE or pair_list[partner, 1] != SEND,
            f"rank {rank} and its partner, rank {partner}, are both senders",
            uniform=True,
        )


@asc.func
def first_bad_id(table, fault):
    """Checks this core's share of a table's entries."""
    share = asc.cdiv(MOVES, asc.CORES)
    for entry in range(asc.core() * share, min((asc.core() + 1) * share, MOVES)):
        if not 0 <= table[entry] < BLOCKS:
            return entry * FAULTS + fault
    return 0


@asc.func
def first_repeat(table):
    """Looks for an entry that repeats an earlier one, among this core's share of the blocks."""
    seen = asc.buffer(asc.i16, MARKS)
    for low in range(asc.core() * MARKS, BLOCKS, asc.CORES * MARKS):
        asc.fill(seen, 0)
        asc.sync(asc.V, asc.S)
        repeat = 0
        for entry in range(MOVES):
            if low <= table[entry] < min(low + MARKS, BLOCKS):
                if seen[table[entry] - low]:
                    repeat = entry * FAULTS + REPEATED
                    break
                seen[table[entry] - low] = 1
        asc.barrier()
        if repeat:
            return repeat
    return 0


@asc.func
def judge_tables(src_table, dst_table, verdicts):
    """Gives every core the same verdict, before any of them moves a byte."""
    verdict = first_bad_id(src_table, BAD_SOURCE)
    if not verdict:
        verdict = first_bad_id(dst_table, BAD_DESTINATION)
    if not verdict:
        verdict = first_repeat(dst_table)
    asc.store(verdicts[asc.core()], verdict)
    asc.sync_cores()

    found = asc.buffer(asc.i64, asc.CORES)
    asc.copy(found, verdicts)
    asc.sync(asc.MTE2, asc.S)
    verdict = 0
    for core in range(asc.CORES):
        if not verdict:
            verdict = found[core]
    asc.barrier()
    return verdict


@asc.func
def send_blocks(k, v, src_table, dst_table, partner):
    """Cuts the blocks into tiles, which the cores take in turn. Later tiles load while one stores."""
    staged = asc.buffer(asc.u8, SLOTS, TILE)
    loaded = asc.event(asc.MTE2, asc.MTE3, slots=SLOTS)
    stored = asc.event(asc.MTE3, asc.MTE2, slots=SLOTS)
    for each in range(SLOTS):
        stored[each].set()

    # A few large blocks still give every core its part, though no tile is cut below 512 bytes.
    block_bytes = k.shape[1]
    fair_share = asc.cdiv(2 * MOVES * block_bytes, asc.CORES)
    tile = min(TILE, asc.align_up(max(fair_share, 1), 512))
    tiles = asc.cdiv(block_bytes, tile)
    slot = 0
    for job in range(asc.core(), MOVES * 2 * tiles, asc.CORES):
        entry = job // (2 * tiles)
        src, dst = src_table[entry], dst_table[entry]
        start = job % tiles * tile
        size = min(tile, block_bytes - start)
        if job % (2 * tiles) < tiles:
            send_tile(
                k,
                src,
                dst,
                start,
                partner,
                staged[slot, :size],
                loaded[slot],
                stored[slot],
            )
        else:
            send_tile(
                v,
                src,
                dst,
                start,
                partner,
                staged[slot, :size],
                loaded[slot],
                stored[slot],
            )
        slot = (slot + 1) % SLOTS

    for each in range(SLOTS):
        stored[each].wait()


@asc.func
def send_tile(cache, src, dst, start, partner, staged, loaded, stored):
    stop = start + len(staged)
    stored.wait()
    asc.copy(staged, cache[src, start:stop])
    loaded.set()
    loaded.wait()
    asc.copy(cache.at(partner)[dst, start:stop], staged)
    stored.set()


@asc.func
def send(k, v, src_table, dst_table, verdicts, partner):
    verdict = judge_tables(src_table, dst_table, verdicts)
    # The partner's host is done with its caches, and it has read the last verdict.
    asc.wait_until(READY[partner] >= asc.epoch())
    if not verdict:
        # No destination repeats, and the partner is another rank.
        with asc.distinct(k, v):
            send_blocks(k, v, src_table, dst_table, partner)
    if asc.core() == 0:
        # S has only queued the copies, so the verdict travels while they run.
        asc.signal(VERDICT.at(partner)[asc.rank()], verdict)

    # This drains every core's stores, so "done" cannot overtake the data.
    asc.sync_cores()
    if asc.core() == 0:
        asc.signal(DONE.at(partner)[asc.rank()], asc.epoch())
    return verdict


@asc.func
def receive(partner):
    asc.signal(READY.at(partner)[asc.rank()], asc.epoch())
    asc.wait_until(DONE[partner] >= asc.epoch())
    return VERDICT[partner]


@asc.func
def report(verdict, sender):
    entry, fault = verdict // FAULTS, verdict % FAULTS
    asc.require(
        fault != BAD_SOURCE,
        f"src_block_table[{entry}] of rank {sender} is out of range: there are {BLOCKS} blocks",
    )
    asc.require(
        fault != BAD_DESTINATION,
        f"dst_block_table[{entry}] of rank {sender} is out of range: there are {BLOCKS} blocks",
    )
    asc.require(
        fault != REPEATED,
        f"dst_block_table[{entry}] of rank {sender} repeats an earlier destination",
    )


@asc.kernel(cores=16)
def kv_shuffle(
    k_cache: asc.Shared[T, BLOCKS, HEADS, PAGE, HEAD_DIM],
    v_cache: asc.Shared[T, BLOCKS, HEADS, PAGE, HEAD_DIM],
    pair_list: asc.In[asc.i64, asc.RANKS, 2],
    src_block_table: asc.In[asc.i64, MOVES],
    dst_block_table: asc.In[asc.i64, MOVES],
):
    """Copies a sender's listed blocks into its partner's caches. A receiver's tables are ignored."""
    verdicts = asc.workspace(asc.i64, asc.CORES)
    k = k_cache.reshape(BLOCKS, HEADS * PAGE * HEAD_DIM).view(asc.u8)
    v = v_cache.reshape(BLOCKS, HEADS * PAGE * HEAD_DIM).view(asc.u8)

    check_pairing(pair_list)
    partner = pair_list[asc.rank(), 0]
    if pair_list[asc.rank(), 1] == SEND:
        verdict = send(k, v, src_block_table, dst_block_table, verdicts, partner)
        report(verdict, asc.rank())
    elif pair_list[partner, 1] == SEND and asc.core() == 0:
        verdict = receive(partner)
        report(verdict, partner)


# The command line and the files of the SHMEM project's kv_shuffle example.
FOLDER = "../../examples/kv_shuffle/scripts/output/"
kv_shuffle.program(
    args=[
        "ranks",
        "rank",
        "address",
        asc.Arg("blocks", default=80),
        asc.Arg("heads", default=8),
        asc.Arg("page", default=128),
        asc.Arg("head_dim", default=128),
        asc.Arg("T", default="i8"),
    ],
    device="rank % 8",
    read={
        "moves": FOLDER + "block_num_pe_{rank}.bin",
        "k_cache": FOLDER + "k_cache_input_pe_{rank}.bin",
        "v_cache": FOLDER + "v_cache_input_pe_{rank}.bin",
        "pair_list": FOLDER + "pair_list.bin",
        "src_block_table": FOLDER + "src_block_table_pe_{rank}.bin",
        "dst_block_table": FOLDER + "dst_block_table_pe_{rank}.bin",
    },
    write={
        "k_cache": FOLDER + "k_cache_output_pe_{rank}.bin",
        "v_cache": FOLDER + "v_cache_output_pe_{rank}.bin",
    },
    launches=10,
    success=["[SUCCESS] demo run success in pe {rank}"],
)


def random_launch(rng, ranks, shape, dtype):
    """Random pairs, roles and tables. With an odd count, one rank is paired with itself."""
    pair_list = np.array([[rank, RECEIVE] for rank in range(ranks)])
    order = rng.permutation(ranks)
    for index, (a, b) in enumerate(zip(order[0::2], order[1::2], strict=False)):
        idle = index > 0 and rng.random() < 0.25
        pair_list[a], pair_list[b] = (b, RECEIVE if idle else SEND), (a, RECEIVE)
    inputs = []
    for _, role in pair_list:
        moves = rng.integers(shape[0] + 1) if role == SEND else 0
        k, v = rng.integers(-100, 100, (2, *shape)).astype(dtype.numpy)
        inputs.append(
            {
                "k_cache": k,
                "v_cache": v,
                "pair_list": pair_list,
                "src_block_table": rng.integers(shape[0], size=moves),
                "dst_block_table": rng.permutation(shape[0])[:moves],
            }
        )
    return inputs


def reference(inputs, senders):
    caches = ("k_cache", "v_cache")
    after = [{name: each[name].copy() for name in caches} for each in inputs]
    for rank in senders:
        own = inputs[rank]
        for name in caches:
            moved = own[name][own["src_block_table"]]
            after[own["pair_list"][rank, 0]][name][own["dst_block_table"]] = moved
    return after


def senders_of(inputs):
    return np.flatnonzero(inputs[0]["pair_list"][:, 1] == SEND)


@kv_shuffle.case(ranks=[4, 1, 5], dtype=[asc.i8, asc.f16, asc.bf16])
def changing_roles(rng, ranks, dtype):
    inputs = random_launch(rng, ranks, (12, 2, 4, 32), dtype)
    return asc.Case(inputs, reference(inputs, senders_of(inputs)))


@kv_shuffle.case(cores=[1, 3, 40], shape=[(5, 1, 3, 7), (3, 5, 129, 67)])
def odd_sizes(rng, cores, shape):
    inputs = random_launch(rng, 2, shape, asc.i8)
    return asc.Case(inputs, reference(inputs, senders_of(inputs)), cores=cores)


@kv_shuffle.case(moves=2, blocks=3, heads=1, page=4, head_dim=32)
def one_pair(rng, moves, blocks, heads, page, head_dim):
    """For ascgen trace, which can set these sizes."""
    inputs = random_launch(rng, 2, (blocks, heads, page, head_dim), asc.i8)
    for each in inputs:
        each["src_block_table"] = rng.integers(blocks, size=moves)
        each["dst_block_table"] = rng.choice(blocks, moves, replace=False)
    return asc.Case(inputs, reference(inputs, senders_of(inputs)))


@kv_shuffle.case()
def more_blocks_than_marks(rng):
    """One core looks for repeats in two rounds, and the first round's marks must not count."""
    inputs = random_launch(rng, 2, (MARKS + 3, 1, 1, 2), asc.i8)
    for each in inputs:
        each["src_block_table"] = np.array([0, MARKS + 2, 7])
        each["dst_block_table"] = np.array([1, MARKS + 1, 2])
    return asc.Case(inputs, reference(inputs, senders_of(inputs)), cores=1)


@kv_shuffle.case(fault=["source", "destination", "repeat"], moves=5, blocks=12, cores=3)
def bad_tables(rng, fault, moves, blocks, cores):
    """The faulty pair changes nothing, another pair does its work, and the next launch is sound."""
    asc.assume(2 <= moves <= blocks)
    shape = blocks, 1, 2, 32
    bad, good = (random_launch(rng, 4, shape, asc.i8) for _ in range(2))
    faulty, *others = senders_of(bad)
    src, dst = rng.integers(blocks, size=moves), rng.permutation(blocks)[:moves]
    entry = rng.integers(moves)
    if fault == "repeat":
        dst[entry - 1], error = dst[entry], "repeats an earlier destination"
    else:
        name, table = ("src", src) if fault == "source" else ("dst", dst)
        table[entry] = rng.choice([-1, blocks])
        error = f"{name}_block_table[{entry}] of rank"
    bad[faulty].update(src_block_table=src, dst_block_table=dst)
    partners = [faulty, bad[0]["pair_list"][faulty, 0]]
    refused = {"error": error, "error_ranks": partners, "certain": True}
    return [
        asc.Case(bad, reference(bad, others), cores=cores, **refused),
        asc.Case(good, reference(good, senders_of(good)), cores=cores),
    ]


BAD_PAIRS = {
    "does not exist": [[1, SEND], [0, RECEIVE], [3, RECEIVE]],
    "not mutual": [[1, SEND], [2, RECEIVE], [1, RECEIVE]],
    "both senders": [[1, SEND], [0, SEND], [2, RECEIVE]],
    "neither 0 (send) nor 1": [[1, SEND], [0, 2], [2, RECEIVE]],
}


@kv_shuffle.case(error=list(BAD_PAIRS))
def bad_pairs(rng, error):
    inputs = random_launch(rng, 3, (12, 1, 2, 32), asc.i8)
    for each in inputs:
        each["pair_list"] = np.array(BAD_PAIRS[error])
    return asc.Case(inputs, reference(inputs, []), error=error, error_ranks=range(3))
