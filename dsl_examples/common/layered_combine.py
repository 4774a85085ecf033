"""Layered MoE combine: the relays add up their servers' rows, and send the sums back."""

import ascgen as asc
from common.layered_layout import (
    BS,
    EXPERTS,
    GLOBAL_BS,
    INBOX,
    LANES,
    MAX_BS,
    MET,
    ROW_CAPACITY,
    SEGMENTS,
    SERVER_EXPERTS,
    SERVERS,
    TABLES,
    H,
    T,
    meet_server,
    same_lane,
)

RESULT = asc.record(weight=asc.f32, row=(T, H))
PARTIAL = asc.record(row=(T, H))

# The first two have one side, which halves the largest window. So combine ends on a barrier.
RESULTS = asc.window(RESULT, ROW_CAPACITY)
STARTS = asc.window(asc.i32, SERVERS, SERVER_EXPERTS)  # in RESULTS of the expert's rank
OUT_SUMS = asc.window(PARTIAL, 2, SERVERS, MAX_BS)
IN_SUMS = asc.window(PARTIAL, 2, SERVERS, MAX_BS)
SUMMED = asc.flags(SERVERS)


@asc.func
def offer_results(expand_x, expand_scales, tables):
    """Puts the experts' rows where the relays can read them, and tells each where to look."""
    result = asc.buffer(RESULT)
    for segment in range(asc.core(), SEGMENTS, asc.CORES):
        source = segment % asc.RANKS
        expert = asc.rank() % LANES * EXPERTS + segment // asc.RANKS
        first = tables.ends[segment - 1] if segment else 0
        starts = STARTS.at(asc.server() * LANES + source % LANES)
        asc.store(starts[source // LANES, expert], first)
        for row in range(first, tables.ends[segment]):
            asc.copy(result.row, expand_x[row])
            result.weight = expand_scales[row]
            asc.barrier()
            asc.copy(RESULTS[row], result)
            asc.sync(asc.MTE3, asc.S)


@asc.func
def accumulate(total, row, weight):
    """Adds a row in f32. The next row may be loaded as soon as this one has been widened."""
    term = asc.buffer(asc.f32, H)
    asc.barrier(asc.V)
    asc.cast(term, row)
    asc.sync(asc.V, asc.MTE2)
    if weight is not None:
        asc.barrier(asc.V)
        asc.mul(term, term, weight)
    asc.barrier(asc.V)
    asc.add(total, total, term)


@asc.func
def store_rounded(row, total):
    rounded = asc.buffer(T, H)
    asc.barrier(asc.V)
    asc.cast(rounded, total, round="even")
    asc.sync(asc.V, asc.MTE3)
    asc.copy(row, rounded)
    asc.barrier()


@asc.func
def sum_experts(server, member, team, side, tables):
    """A team of cores adds up this server's share of each token of one rank of its lane."""
    result, total = asc.buffer(RESULT), asc.buffer(asc.f32, H)
    counts, offsets = tables.inner_count[server], tables.inner_offset[server]
    i = 0
    for t in range(counts[0]):
        count = counts[1 + t]
        if count and i % team == member:
            asc.fill(total, 0)
            for j in range(count):
                expert, place = offsets[t, j] // GLOBAL_BS, offsets[t, j] % GLOBAL_BS
                peer = asc.server() * LANES + expert // EXPERTS
                asc.copy(result, RESULTS.at(peer)[STARTS[server, expert] + place])
                asc.sync(asc.MTE2, asc.S)
                accumulate(total, result.row, result.weight)
            store_rounded(OUT_SUMS[side, server, i].row, total)
        i += count > 0


@asc.func
def send_sums(server, turn, tables):
    counts, owner, side = tables.inner_count[server], same_lane(server), turn % 2
    rows = 0
    for t in range(counts[0]):
        rows += counts[1 + t] > 0
    sums = OUT_SUMS[side, server, :rows]
    asc.rdma_put(IN_SUMS.at(owner)[side, asc.server(), :rows], sums)
    asc.rdma_signal(SUMMED.at(owner)[asc.server()], turn)


@asc.func
def dispatched(tables):
    """This rank's bs in the dispatch. The outer tables cannot be read with another."""
    return tables.inner_count[asc.server(), 0]


@asc.func
def sum_servers(x, turn, tables):
    """The cores take this rank's tokens in turn, and add up what each server made of them."""
    partial, total = asc.buffer(PARTIAL), asc.buffer(asc.f32, H)
    for server in range(SERVERS):
        if server != asc.server():
            asc.wait_until(SUMMED[server] >= turn)
    if dispatched(tables) != BS:
        return
    side = turn % 2
    for t in range(asc.core(), BS, asc.CORES):
        asc.fill(total, 0)
        for j in range(tables.outer_count[t]):
            offset = tables.outer_offset[t, j]
            if offset // BS == asc.server():
                asc.copy(partial, OUT_SUMS[side, asc.server(), offset % BS])
            else:
                asc.copy(partial, IN_SUMS[side, offset // BS, offset % BS])
            asc.sync(asc.MTE2, asc.V)
            accumulate(total, partial.row, None)
        store_rounded(x[t], total)


@asc.func
def combine(expand_x, ep_send_counts, expand_scales, x):
    tables, turn = ep_send_counts.view(TABLES), asc.epoch(INBOX)
    offer_results(expand_x, expand_scales, tables)
    asc.sync_cores()
    if asc.core() == 0:
        meet_server(MET[0], turn, None)
    asc.sync_cores()

    team = max(asc.CORES // SERVERS, 1)
    for job in range(asc.core(), SERVERS * team, asc.CORES):
        sum_experts(job % SERVERS, job // SERVERS, team, turn % 2, tables)
    asc.sync_cores()

    for server in range(asc.core(), SERVERS, asc.CORES):
        if server != asc.server():
            send_sums(server, turn, tables)
    sum_servers(x, turn, tables)
    if asc.core() == 0:
        meet_server(MET[1], turn, None)
        bs = dispatched(tables)
        asc.require(bs == BS, f"bs is {BS}, but ep_send_counts is for {bs} tokens")
