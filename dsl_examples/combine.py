"""MoE combine: returns the experts' rows to their tokens, and sums them with weights.

assist_info and ep_recv_count are what dispatch wrote. A token's result is the sum over k, in
that order and from zero, of its row times its scale in f32. It is converted once: to a float
with ties to even, and to i32 toward zero. An id of -1 is padding, and adds no term.

Ranks first swap their expert_ids, which also says that their windows are free. So a rank can
hold each row against its token's own routing before it sends it, and no slot ever has two
writers, whatever the tables hold. bs may differ by rank, and launches need no barrier between
ranks.
"""

import numpy as np
from common.moe import (
    BAD_COUNT,
    BAD_ROUTE,
    BAD_TOTAL,
    BS,
    EXPERTS,
    MAX_BS,
    MAX_RANKS,
    MAX_ROWS,
    MISPLACED,
    NOTE,
    PADDING,
    REPEATED,
    SLOTS,
    TILE,
    TOKENS,
    TOPK,
    H,
    T,
    blame,
    count_routes,
    exchange,
    explain,
    move_row,
    require_good_ids,
    rows_received,
    share_of,
)
from common.moe_cases import (
    SHAPES,
    TRAFFIC,
    random_ids,
    random_rows,
    random_scales,
    routing,
)
from common.moe_program import declare_program

import ascgen as asc

asc.constrain(asc.RANKS <= MAX_RANKS)

SUM_TILE = 4096  # elements of a row that are summed at a time

RETURNED = asc.window(T, MAX_BS, TOPK, H)
PEER_IDS = asc.window(asc.i32, asc.RANKS, MAX_BS, TOPK)
COMBINE_NOTES = asc.window(asc.i64, 2, asc.RANKS, NOTE)
COMBINE_TURN = asc.flags(asc.RANKS)


@asc.func
def clear(table):
    zeros = asc.buffer(asc.i32, TILE)
    first, last = share_of(len(table))
    asc.fill(zeros[: min(TILE, last - first)], 0)
    asc.sync(asc.V, asc.MTE3)
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        asc.copy(table[start : start + size], zeros[:size])
    asc.barrier()


@asc.func
def send_ids(ids):
    """Gives every rank a copy. The cores take the ranks in turn."""
    staged = asc.buffer(asc.i32, TILE)
    if asc.core() >= asc.RANKS:
        return
    for start in range(0, len(ids), TILE):
        size = min(TILE, len(ids) - start)
        asc.copy(staged[:size], ids[start : start + size])
        asc.sync(asc.MTE2, asc.MTE3)
        for peer in range(asc.core(), asc.RANKS, asc.CORES):
            table = PEER_IDS.at(peer)[asc.rank()].reshape(MAX_BS * TOPK)
            asc.copy(table[start : start + size], staged[:size])
        asc.barrier()


@asc.func
def check_counts(ep_recv_count, rows):
    """The counts must rise to the number of routes that the ranks say they sent here."""
    segments = len(ep_recv_count)
    if ep_recv_count[segments - 1] != rows:
        return blame(BAD_TOTAL, rows)
    first, last = share_of(segments)
    for segment in range(first, last):
        previous = ep_recv_count[segment - 1] if segment else 0
        if not previous <= ep_recv_count[segment] <= rows:
            return blame(BAD_COUNT, segment)
    return 0


@asc.func
def claim_routes(assist_info, rows, notes, claims):
    """Counts how many rows name each route. A core checks the rows that it will return."""
    for row in range(asc.core(), rows, asc.CORES):
        owner, token, k = assist_info[row, 0], assist_info[row, 1], assist_info[row, 2]
        if not 0 <= owner < asc.RANKS:
            return blame(BAD_ROUTE, row)
        if not (0 <= token < notes[owner, TOKENS] and 0 <= k < TOPK):
            return blame(BAD_ROUTE, row)
        asc.store(claims[owner, token, k], 1, atomic="add")
    return 0


@asc.func
def check_row(row, owner, token, k, ep_recv_count, claims):
    """A row must be alone in naming its route, and lie among the rows of that route's expert."""
    expert = PEER_IDS[owner, token, k] - asc.rank() * EXPERTS
    if not 0 <= expert < EXPERTS:
        return blame(MISPLACED, row)
    segment = expert * asc.RANKS + owner
    start = ep_recv_count[segment - 1] if segment else 0
    if not start <= row < ep_recv_count[segment]:
        return blame(MISPLACED, row)
    if claims[owner, token, k] != 1:
        return blame(REPEATED, row)
    return 0


@asc.func
def return_rows(expand_x, assist_info, ep_recv_count, rows, claims):
    """Sends this core's share of the rows home. S checks one while earlier ones move."""
    staged = asc.buffer(T, SLOTS, TILE)
    loaded = asc.event(asc.MTE2, asc.MTE3, slots=SLOTS)
    stored = asc.event(asc.MTE3, asc.MTE2, slots=SLOTS)
    for each in range(SLOTS):
        stored[each].set()

    verdict, slot = 0, 0
    # Rows for one rank lie together. Taken in turn, they give each core some of every link.
    for row in range(asc.core(), rows, asc.CORES):
        owner, token, k = assist_info[row, 0], assist_info[row, 1], assist_info[row, 2]
        verdict = check_row(row, owner, token, k, ep_recv_count, claims)
        if verdict:
            break
        home = RETURNED.at(owner)[token, k]
        slot = move_row(home, expand_x[row], staged, loaded, stored, slot)

    for each in range(SLOTS):
        stored[each].wait()
    asc.barrier()
    return verdict


@asc.func
def sum_rows(expert_ids, expert_scales, x_out):
    """The cores take tiles in turn. Later terms load, and the last sum stores, while V adds."""
    staged = asc.buffer(T, SLOTS, SUM_TILE)
    term = asc.buffer(asc.f32, SUM_TILE)
    total = asc.buffer(asc.f32, SUM_TILE)
    result = asc.buffer(T, SUM_TILE)
    loaded = asc.event(asc.MTE2, asc.V, slots=SLOTS)
    widened = asc.event(asc.V, asc.MTE2, slots=SLOTS)
    stored = asc.event(asc.MTE3, asc.V)
    for each in range(SLOTS):
        widened[each].set()
    stored.set()

    # Tiles of about one size give the cores equal work.
    tiles = asc.cdiv(H, SUM_TILE)
    tile = asc.align_up(asc.cdiv(H, tiles), 256)
    slot = 0
    for job in range(asc.core(), BS * tiles, asc.CORES):
        token, start = job // tiles, job % tiles * tile
        size = min(tile, H - start)
        asc.fill(total[:size], 0.0)
        for k in range(TOPK):
            if expert_ids[token, k] == PADDING:
                continue
            widened[slot].wait()
            asc.copy(staged[slot, :size], RETURNED[token, k, start : start + size])
            loaded[slot].set()
            loaded[slot].wait()
            asc.barrier(asc.V)
            asc.cast(term[:size], staged[slot, :size])
            widened[slot].set()
            asc.barrier(asc.V)
            asc.mul(term[:size], term[:size], expert_scales[token, k])
            asc.barrier(asc.V)
            asc.add(total[:size], total[:size], term[:size])
            slot = (slot + 1) % SLOTS

        asc.barrier(asc.V)
        stored.wait()
        if x_out.dtype == asc.i32:
            asc.cast(result[:size], total[:size], round="trunc")
        else:
            asc.cast(result[:size], total[:size], round="even")
        asc.barrier(asc.V)
        asc.sync(asc.V, asc.MTE3)
        asc.copy(x_out[token, start : start + size], result[:size])
        stored.set()

    for each in range(SLOTS):
        widened[each].wait()
    stored.wait()
    asc.barrier()


@asc.func
def report(verdict):
    require_good_ids(verdict)
    fault, culprit, entry = explain(verdict)
    asc.require(
        fault != BAD_TOTAL,
        f"ep_recv_count of rank {culprit} must end in {entry}, "
        f"the number of expert_ids that name its experts",
    )
    asc.require(
        fault != BAD_COUNT,
        f"ep_recv_count[{entry}] of rank {culprit} breaks the running total",
    )
    asc.require(
        fault != BAD_ROUTE,
        f"assist_info[{entry}] of rank {culprit} names a rank, token or k that is out of range",
    )
    asc.require(
        fault != MISPLACED,
        f"assist_info[{entry}] of rank {culprit} names a route that expert_ids and "
        f"ep_recv_count put elsewhere",
    )
    asc.require(
        fault != REPEATED,
        f"assist_info[{entry}] of rank {culprit} names the same route as another row",
    )


@asc.kernel(cores=40)
def combine(
    expand_x: asc.In[T, MAX_ROWS, H],
    assist_info: asc.In[asc.i32, MAX_ROWS, 3],
    ep_recv_count: asc.In[asc.i32, EXPERTS * asc.RANKS],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expert_scales: asc.In[asc.f32, BS, TOPK],
    x_out: asc.Out[T, BS, H],
):
    """Sums each token's weighted rows. After a bad id or table, no rank writes x_out."""
    verdicts = asc.workspace(asc.i64, asc.CORES)
    by_rank = asc.workspace(asc.i32, asc.CORES, asc.RANKS)
    claims = asc.workspace(asc.i32, asc.RANKS, MAX_BS, TOPK)
    sent = asc.buffer(asc.i32, asc.RANKS)
    notes = asc.buffer(asc.i64, asc.RANKS, NOTE)
    ids = expert_ids.reshape(BS * TOPK)
    turn = 2 * asc.epoch()

    with asc.profile("full_op"):
        with asc.profile("comm_only"):
            clear(claims.reshape(MAX_ROWS))
            send_ids(ids)
            verdict = count_routes(ids, by_rank, None, sent)
            verdict = exchange(
                turn - 1, verdict, sent, notes, verdicts, COMBINE_NOTES, COMBINE_TURN
            )
            rows = rows_received(notes)
            if not verdict:
                verdict = check_counts(ep_recv_count, rows)
            if not verdict:
                verdict = claim_routes(assist_info, rows, notes, claims)
            asc.sync_cores()
            if not verdict:
                # A row is sent only if no other names its route.
                with asc.distinct(RETURNED):
                    verdict = return_rows(
                        expand_x, assist_info, ep_recv_count, rows, claims
                    )
        # Every rank's rows were as many as its routes, valid and distinct: so none is missing.
        verdict = exchange(
            turn, verdict, sent, notes, verdicts, COMBINE_NOTES, COMBINE_TURN
        )
        if not verdict:
            sum_rows(expert_ids, expert_scales, x_out)
    if asc.core() == 0:
        report(verdict)


declare_program(
    combine,
    ["expand_x", "assist_info", "ep_recv_count", "expert_ids", "expert_scales"],
    ["x_out"],
)


def reference(inputs):
    h, dtype = inputs[0]["expand_x"].shape[1], inputs[0]["expand_x"].dtype
    terms = [np.zeros((*own["expert_ids"].shape, h), np.float32) for own in inputs]
    for own in inputs:
        valid = own["assist_info"][: own["ep_recv_count"][-1]]
        for row, (owner, token, k) in enumerate(valid):
            terms[owner][token, k] = own["expand_x"][row]
    outputs = []
    for own, rows in zip(inputs, terms, strict=True):
        total = np.zeros((len(rows), h), np.float32)
        for k in range(rows.shape[1]):
            routed = own["expert_ids"][:, k] != PADDING
            total[routed] += rows[routed, k] * own["expert_scales"][routed, k, None]
        outputs.append({"x_out": total.astype(dtype)})
    return outputs


def random_inputs(rng, ids, h, experts, dtype, max_bs=None):
    """Every row is different, as from experts that are not the identity."""
    return [
        {
            "expand_x": random_rows(rng, len(tables["assist_info"]), h, dtype),
            "assist_info": tables["assist_info"],
            "ep_recv_count": tables["ep_recv_count"],
            "expert_ids": own,
            "expert_scales": random_scales(rng, own),
        }
        for own, tables in zip(ids, routing(ids, experts, max_bs), strict=True)
    ]


@combine.case(dtype=[asc.f16, asc.i32, asc.bf16])
def random_routes(rng, dtype):
    inputs = random_inputs(rng, random_ids(rng, [5, 3, 4], 3, 6), 20, 2, dtype)
    return asc.Case(inputs, reference(inputs), cores=4)


@combine.case(ranks=2, bs=4, h=32, topk=2, experts=2)
def even_load(rng, ranks, bs, h, topk, experts):
    """For ascgen trace, which can set these sizes."""
    ids = random_ids(rng, [bs] * ranks, topk, ranks * experts)
    inputs = random_inputs(rng, ids, h, experts, asc.f16)
    return asc.Case(inputs, reference(inputs))


@combine.case(traffic=list(TRAFFIC))
def uneven_traffic(rng, traffic):
    sizes, choices = TRAFFIC[traffic]
    inputs = random_inputs(rng, random_ids(rng, sizes, 2, choices), 9, 2, asc.f16)
    return asc.Case(inputs, reference(inputs), cores=3)


@combine.case(shape=list(SHAPES))
def odd_sizes(rng, shape):
    sizes, h, topk, experts, cores = SHAPES[shape]
    ids = random_ids(rng, sizes, topk, len(sizes) * experts)
    inputs = random_inputs(rng, ids, h, experts, asc.f16)
    return asc.Case(inputs, reference(inputs), cores=cores)


@combine.case()
def changing_batches(rng):
    ids = random_ids(rng, rng.integers(7, size=3), 2, 6)
    inputs = random_inputs(rng, ids, 9, 2, asc.i32, max_bs=8)
    cores = int(rng.integers(1, 6))
    return asc.Case(inputs, reference(inputs), dims={"max_bs": 8}, cores=cores)


# With these ids, rank 1's ep_recv_count is [2, 3, 4, 5], and its assist_info is
# [0, 0, 0], [0, 1, 1], [1, 0, 1], [0, 2, 0], [1, 1, 0].
FIXED_IDS = [[[2, 0], [1, 2], [3, 0]], [[0, 2], [3, 1]]]
# What is changed on rank 1, and the error.
DAMAGE = {
    "large id": ("expert_ids", (1, 0), 4, "expert_ids[1, 0] of rank 1 must be from 0"),
    "short total": ("ep_recv_count", 3, 4, "of rank 1 must end in 5"),
    "falling count": ("ep_recv_count", 0, -1, "ep_recv_count[0] of rank 1 breaks"),
    "no such rank": (
        "assist_info",
        2,
        (2, 0, 1),
        "assist_info[2] of rank 1 names a rank",
    ),
    "no such token": ("assist_info", 2, (1, 2, 1), "token or k that is out of range"),
    "no such k": ("assist_info", 2, (1, 0, -1), "token or k that is out of range"),
    "another rank's": ("assist_info", 0, (0, 0, 1), "put elsewhere"),
    "another expert's": ("assist_info", 0, (0, 2, 0), "put elsewhere"),
    "repeat": ("assist_info", 1, (0, 0, 0), "the same route as another row"),
}


@combine.case(damage=list(DAMAGE))
def bad_tables(rng, damage):
    """Every rank refuses, and the next launch is sound."""
    bad, good = (
        random_inputs(rng, [np.int32(own) for own in FIXED_IDS], 9, 2, asc.f16)
        for _ in range(2)
    )
    name, index, value, error = DAMAGE[damage]
    bad[1][name][index] = value
    return [
        asc.Case(bad, cores=2, error=error, error_ranks=range(2)),
        asc.Case(good, reference(good), cores=2),
    ]


@combine.case(table=["assist_info", "ep_recv_count"], step=asc.only(-1, 1), cores=2)
def off_by_one(rng, table, step, cores):
    """The ids decide every entry in use, so a change of any one of them is refused."""
    inputs = random_inputs(rng, random_ids(rng, [3, 2], 2, 4), 9, 2, asc.f16)
    rows = [own["ep_recv_count"][-1] for own in inputs]
    rank = rng.choice(np.flatnonzero(rows))
    entries = inputs[rank][table]
    if table == "assist_info":
        entries = entries[: rows[rank]].reshape(-1)
    entries[rng.integers(len(entries))] += step
    error = f"of rank {rank}"
    return asc.Case(inputs, cores=cores, error=error, error_ranks=[0, 1], certain=True)
