"""Layered MoE dispatch and combine, for servers of 8 ranks.

A token crosses the network once for each server that hosts one of its experts. It goes by RDMA
to the relay, the rank with the sender's lane on that server, which copies it to the experts'
ranks. Combine runs the path backwards, and adds up at the relay. bs may differ by rank, and
launches may follow in any order. docs/layered-moe.md walks through it.
"""

from common.layered_cases import add_cases
from common.layered_operator import add_operators

import ascgen as asc

LANES = 8  # ranks of a server
CYCLES_PER_US = 50
BOOST = 2.0**64  # for tiny rows; a power of two multiplies without rounding

T = asc.dtype_var("T", asc.f16, asc.bf16)
BS = asc.dim("bs", max=512)
MAX_BS = asc.dim("max_bs", min=1, max=512, default=asc.max(BS, 1))
H = asc.dim("h", min=32, max=10240, multiple_of=32)
TOPK = asc.dim("topk", min=1, max=16)
EXPERTS = asc.dim("experts_per_rank", min=1, max=64)
SERVERS = asc.RANKS // LANES
SERVER_EXPERTS = EXPERTS * LANES
GLOBAL_BS = MAX_BS * asc.RANKS
MOST_ROWS = GLOBAL_BS * asc.min(EXPERTS, TOPK)
ROWS = asc.dim("rows", default=MOST_ROWS)
SEGMENTS = EXPERTS * asc.RANKS  # the rows of one local expert from one source rank
TABLE_WORDS = SEGMENTS + 2 * GLOBAL_BS * TOPK * SERVERS
asc.constrain(BS <= MAX_BS, ROWS >= MOST_ROWS, asc.RANKS <= 128)

# The header comes first: only the start of an RDMA write lands after the write before it.
TOKEN = asc.record(header=asc.i64, weights=(asc.f32, TOPK), row=(T, H))
TOKEN_INT8 = asc.record(
    header=asc.i64, weights=(asc.f32, TOPK), scale=asc.f32, row=(asc.i8, H)
)
# What a rank tells a relay, ahead of the tokens themselves.
PLAN = asc.record(
    sent=asc.i32,
    tokens=(asc.i16, MAX_BS),  # those that are sent, in order
    totals=(asc.i32, SERVER_EXPERTS),  # routes to each expert
    counts=(asc.i16, 1 + MAX_BS),  # bs, then each token's routes to this server
    # For each route, in ascending order: expert * GLOBAL_BS + the expert's earlier routes.
    offsets=(asc.i32, MAX_BS, TOPK),
    choices=(asc.i8, MAX_BS, TOPK),  # the k of each offset
)
# What ep_recv_counts holds.
TABLES = asc.packed(
    ends=(asc.i32, SEGMENTS),
    inner_count=(asc.i16, SERVERS, GLOBAL_BS),
    inner_offset=(asc.i32, SERVERS, GLOBAL_BS, TOPK),
    outer_count=(asc.i32, BS),
    outer_offset=(asc.i32, BS, SERVERS),
)

# Launches use the two sides in turn. Every launch hears from its whole lane and its whole
# server, so by the launch after next they have all finished with this side.
OUTBOX = asc.window(TOKEN, 2, MAX_BS)
OUT_PLANS = asc.window(PLAN, 2, SERVERS)
INBOX = asc.window(TOKEN, 2, SERVERS, MAX_BS + 1)  # with room for the end marker
IN_PLANS = asc.window(PLAN, 2, SERVERS)
SLOTS = asc.window(TOKEN, 2, asc.RANKS, MAX_BS)  # by source rank and token
ROUTES = asc.window(asc.i32, 2, EXPERTS, asc.RANKS, MAX_BS)  # token * TOPK + k
LENGTHS = asc.window(asc.i32, 2, EXPERTS, asc.RANKS)
MET = asc.flags(2, LANES)


@asc.func
def same_lane(server):
    return server * LANES + asc.rank() % LANES


@asc.func
def add_wait(performance_info, rank, start):
    """Adds the microseconds since start to the low half of that rank's entry."""
    if performance_info is not None:
        waited = (asc.cycles() - start) // CYCLES_PER_US
        asc.store(performance_info.view(asc.i32)[2 * rank], waited, atomic="add")


@asc.func
def meet_server(met, turn, performance_info):
    """One core tells the ranks of its server that this one has come, and waits for them."""
    first = asc.server() * LANES
    for lane in range(LANES):
        asc.signal(met.at(first + lane)[asc.rank() % LANES], turn)
    start = asc.cycles()
    for lane in range(LANES):
        asc.wait_until(met[lane] >= turn)
        if first + lane != asc.rank():
            add_wait(performance_info, first + lane, start)


# Dispatch


@asc.func
def quantise(token, row):
    """Scales the row so that its largest magnitude is 127. A row of zeros stays zeros."""
    wide, scratch = asc.buffer(asc.f32, H), asc.buffer(asc.f32, H)
    asc.cast(wide, row)
    asc.barrier(asc.V)
    asc.abs(scratch, wide)
    asc.barrier(asc.V)
    largest = asc.reduce_max(scratch)
    boost = 1.0
    if largest < 1 / BOOST:  # 127 / largest could overflow
        boost = BOOST
        asc.mul(wide, wide, boost)
        asc.barrier(asc.V)
    factor = 127 / (largest * boost) if largest else 0.0
    token.scale = 1 / factor / boost if largest else 0.0
    asc.mul(wide, wide, factor)
    asc.barrier(asc.V)
    # No cast goes from f32 to i8. After the first step the values are whole, and stay exact.
    asc.cast(wide, wide, round="even")
    asc.barrier(asc.V)
    asc.cast(scratch.view(asc.f16)[:H], wide)
    asc.barrier(asc.V)
    asc.cast(token.row, scratch.view(asc.f16)[:H])
    asc.barrier()


@asc.func
def pack_tokens(layout, x, expert_scales, turn):
    """Phase 1: the cores take tokens in turn, and write their records to the outbox."""
    token, row = asc.buffer(layout), asc.buffer(T, H)
    for t in range(asc.core(), BS, asc.CORES):
        token.header = turn
        asc.copy(token.weights, expert_scales[t])
        if layout is TOKEN_INT8:
            asc.copy(row, x[t])
            asc.barrier()
            quantise(token, row)
        else:
            asc.copy(token.row, x[t])
            asc.barrier()
        asc.copy(OUTBOX[turn % 2, t].view(layout), token)
        asc.sync(asc.MTE3, asc.S)


@asc.func
def make_plan(server, expert_ids, side):
    """Phase 1: sorts the routes to one server. A repeated id counts once."""
    plan = asc.buffer(PLAN)
    latest = asc.buffer(asc.i32, SERVER_EXPERTS)  # the last token to choose each expert
    totals, offsets, choices = plan.totals, plan.offsets, plan.choices
    asc.fill(latest, -1)
    asc.fill(totals, 0)
    asc.fill(offsets, -1)
    asc.sync(asc.V, asc.S)
    sent = 0
    for t in range(BS):
        count = 0
        for k in range(TOPK):
            expert = expert_ids[t, k] - server * SERVER_EXPERTS
            if 0 <= expert < SERVER_EXPERTS and latest[expert] != t:
                offset = expert * GLOBAL_BS + totals[expert]
                totals[expert] += 1
                latest[expert] = t
                j = count
                while j > 0 and offsets[t, j - 1] > offset:
                    offsets[t, j], choices[t, j] = offsets[t, j - 1], choices[t, j - 1]
                    j -= 1
                offsets[t, j], choices[t, j] = offset, k
                count += 1
        plan.counts[1 + t] = count
        if count:
            plan.tokens[sent] = t
            sent += 1
    plan.sent, plan.counts[0] = sent, BS
    asc.sync(asc.S, asc.MTE3)
    asc.copy(OUT_PLANS[side, server], plan)
    asc.barrier()


@asc.func
def write_outer_tables(expert_ids, tables):
    """Phase 1: where each token's partial sums will be. Gives the first bad route, or -1."""
    counts, offsets = asc.buffer(asc.i32, BS), asc.buffer(asc.i32, BS * SERVERS)
    sent, latest = asc.buffer(asc.i32, SERVERS), asc.buffer(asc.i32, SEGMENTS)
    asc.fill(offsets, -1)
    asc.fill(sent, 0)
    asc.fill(latest, -1)
    asc.sync(asc.V, asc.S)
    bad = -1
    for t in range(BS):
        servers = 0  # a bit for each
        for k in range(TOPK):
            expert = expert_ids[t, k]
            if 0 <= expert < SEGMENTS and latest[expert] != t:
                latest[expert] = t
                servers |= 1 << expert // SERVER_EXPERTS
            elif bad < 0:
                bad = t * TOPK + k
        count = 0
        for server in range(SERVERS):
            if servers >> server & 1:
                offsets[t * SERVERS + count] = server * BS + sent[server]
                sent[server] += 1
                count += 1
        counts[t] = count
    asc.sync(asc.S, asc.MTE3)
    asc.copy(tables.outer_count, counts)
    asc.copy(tables.outer_offset.reshape(BS * SERVERS), offsets)
    asc.barrier()
    return bad


@asc.func
def send_tokens(layout, server, turn):
    """Phase 2: the plan, a write for each token, and a last header as the end marker."""
    side, relay = turn % 2, same_lane(server)
    plan, arrivals = OUT_PLANS[side, server], INBOX[side, asc.server()]
    asc.rdma_put(IN_PLANS.at(relay)[side, asc.server()], plan)
    sent = plan.sent
    for i in range(sent):
        token = OUTBOX[side, plan.tokens[i]].view(layout)
        asc.rdma_put(arrivals.at(relay)[i].view(layout), token)
    asc.rdma_signal(arrivals.at(relay)[sent].header, turn)


@asc.func
def forward_tokens(layout, server, member, team, turn, tables, performance_info):
    """Phase 2: a team of cores passes on what one server's rank sends, as it arrives."""
    plan, token = asc.buffer(PLAN), asc.buffer(layout)
    side, source, first = turn % 2, same_lane(server), asc.server() * LANES
    arrivals, start = INBOX[side, server], asc.cycles()
    if server == asc.server():
        asc.copy(plan, OUT_PLANS[side, server])
    else:
        asc.wait_until(arrivals[0].header >= turn)
        asc.copy(plan, IN_PLANS[side, server])
    asc.sync(asc.MTE2, asc.S)

    for i in range(member, plan.sent, team):
        t = plan.tokens[i]
        if server == asc.server():
            asc.copy(token, OUTBOX[side, t].view(layout))
        else:
            # A record's own header says nothing about its body. The next header does.
            asc.wait_until(arrivals[i + 1].header >= turn)
            asc.copy(token, arrivals[i].view(layout))
        asc.sync(asc.MTE2, asc.MTE3)
        if i == plan.sent - 1:
            add_wait(performance_info, source, start)
        served = -1
        for j in range(plan.counts[1 + t]):
            offset = plan.offsets[t, j]
            expert, place = offset // GLOBAL_BS, offset % GLOBAL_BS
            peer, route = first + expert // EXPERTS, t * TOPK + plan.choices[t, j]
            if peer != served:
                asc.copy(SLOTS.at(peer)[side, source, t].view(layout), token)
                served = peer
            asc.store(ROUTES.at(peer)[side, expert % EXPERTS, source, place], route)
        asc.sync(asc.MTE3, asc.MTE2)

    for lane in range(member, LANES, team):
        for expert in range(EXPERTS):
            length = plan.totals[lane * EXPERTS + expert]
            asc.store(LENGTHS.at(first + lane)[side, expert, source], length)
    if member == 0:
        bs = plan.counts[0]
        asc.copy(tables.inner_count[server, : 1 + bs], plan.counts[: 1 + bs])
        asc.copy(tables.inner_offset[server, :bs], plan.offsets[:bs])
    asc.barrier()


@asc.func
def count_rows(side, tables, expert_token_nums, nums_type):
    """Phase 3: one core turns the lengths of the segments into their ends."""
    ends, nums = asc.buffer(asc.i32, SEGMENTS), asc.buffer(asc.i64, EXPERTS)
    asc.copy(ends, LENGTHS[side].reshape(SEGMENTS))
    asc.sync(asc.MTE2, asc.S)
    rows = 0
    for expert in range(EXPERTS):
        before = rows
        for segment in range(expert * asc.RANKS, (expert + 1) * asc.RANKS):
            rows += ends[segment]
            ends[segment] = rows
        nums[expert] = rows - before if nums_type else rows
    asc.sync(asc.S, asc.MTE3)
    asc.copy(tables.ends, ends)
    asc.copy(expert_token_nums, nums)


@asc.func
def unpack_rows(layout, side, tables, expand_x, expand_scales, dynamic_scales):
    """Phase 4: the cores take segments in turn, and move their tokens to their rows."""
    token = asc.buffer(layout)
    for segment in range(asc.core(), SEGMENTS, asc.CORES):
        source = segment % asc.RANKS
        routes = ROUTES[side, segment // asc.RANKS, source]
        first = tables.ends[segment - 1] if segment else 0
        for row in range(first, tables.ends[segment]):
            route = routes[row - first]
            asc.copy(token, SLOTS[side, source, route // TOPK].view(layout))
            asc.sync(asc.MTE2, asc.S)
            asc.copy(expand_x[row], token.row)
            asc.store(expand_scales[row], token.weights[route % TOPK])
            if dynamic_scales is not None:
                asc.store(dynamic_scales[row], token.scale)
            asc.sync(asc.MTE3, asc.MTE2)


@asc.func
def route_tokens(layout, x, expert_ids, expert_scales, tables, performance_info):
    """Phases 1 and 2. Gives the first bad route on the core that found it, and else -1."""
    turn, bad = asc.epoch(MET), -1
    pack_tokens(layout, x, expert_scales, turn)
    for server in range(asc.core(), SERVERS, asc.CORES):
        make_plan(server, expert_ids, turn % 2)
    if asc.core() == asc.CORES - 1:
        bad = write_outer_tables(expert_ids, tables)
    asc.sync_cores()

    for server in range(asc.core(), SERVERS, asc.CORES):
        if server != asc.server():
            send_tokens(layout, server, turn)
    team = max(asc.CORES // SERVERS, 1)
    for job in range(asc.core(), SERVERS * team, asc.CORES):
        server, member = job % SERVERS, job // SERVERS
        # A plan names each token once, and gives each route a place of its own.
        with asc.distinct(SLOTS, ROUTES):
            forward_tokens(layout, server, member, team, turn, tables, performance_info)
    asc.sync_cores()
    return bad


@asc.func
def gather_counts(tables, expert_token_nums, nums_type, performance_info):
    """Phase 3: once the whole server has forwarded, every segment is complete."""
    if asc.core() == 0:
        meet_server(MET[0], asc.epoch(MET), performance_info)
        count_rows(asc.epoch(MET) % 2, tables, expert_token_nums, nums_type)
    asc.sync_cores()


@asc.func
def require_good_input(expert_ids, bad, nums_type):
    """Comes last: a bad route was left out, so no other rank waits in vain."""
    if bad >= 0:
        t, k = bad // TOPK, bad % TOPK
        expert = expert_ids[t, k]
        asc.require(
            0 <= expert < SEGMENTS,
            f"expert_ids[{t}, {k}] is {expert}, but must be from 0 to {SEGMENTS - 1}",
        )
        asc.require(
            False, f"expert_ids[{t}, {k}] repeats expert {expert} of that token"
        )
    asc.require(
        nums_type in (0, 1), f"expert_token_nums_type must be 0 or 1, not {nums_type}"
    )


@asc.kernel(cores=16, ranks_per_server=LANES)
def layered_dispatch(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expert_scales: asc.In[asc.f32, BS, TOPK],
    expand_x: asc.PartialOut[T, ROWS, H],
    expand_scales: asc.PartialOut[asc.f32, ROWS],
    expert_token_nums: asc.Out[asc.i64, EXPERTS],
    ep_recv_counts: asc.PartialOut[asc.i32, TABLE_WORDS],
    expert_token_nums_type: asc.i32,
    performance_info: asc.InOut[asc.i64, asc.RANKS] | None = None,
):
    """Gathers the tokens of this rank's experts, by (local expert, source rank, token)."""
    tables, side = ep_recv_counts.view(TABLES), asc.epoch(MET) % 2
    bad = route_tokens(TOKEN, x, expert_ids, expert_scales, tables, performance_info)
    gather_counts(tables, expert_token_nums, expert_token_nums_type, performance_info)
    unpack_rows(TOKEN, side, tables, expand_x, expand_scales, None)
    require_good_input(expert_ids, bad, expert_token_nums_type)


@asc.kernel(cores=16, ranks_per_server=LANES)
def layered_dispatch_int8(
    x: asc.In[T, BS, H],
    expert_ids: asc.In[asc.i32, BS, TOPK],
    expert_scales: asc.In[asc.f32, BS, TOPK],
    expand_x: asc.PartialOut[asc.i8, ROWS, H],
    expand_scales: asc.PartialOut[asc.f32, ROWS],
    expert_token_nums: asc.Out[asc.i64, EXPERTS],
    ep_recv_counts: asc.PartialOut[asc.i32, TABLE_WORDS],
    dynamic_scales: asc.PartialOut[asc.f32, ROWS],
    expert_token_nums_type: asc.i32,
    performance_info: asc.InOut[asc.i64, asc.RANKS] | None = None,
):
    """Like layered_dispatch, with each token quantised once, by its sender."""
    tables, side = ep_recv_counts.view(TABLES), asc.epoch(MET) % 2
    bad = route_tokens(
        TOKEN_INT8, x, expert_ids, expert_scales, tables, performance_info
    )
    gather_counts(tables, expert_token_nums, expert_token_nums_type, performance_info)
    unpack_rows(TOKEN_INT8, side, tables, expand_x, expand_scales, dynamic_scales)
    require_good_input(expert_ids, bad, expert_token_nums_type)


# Combine

RESULT = asc.record(weight=asc.f32, row=(T, H))
PARTIAL = asc.record(row=(T, H))

# The first two have one side, which halves the largest window. So combine ends on a barrier.
RESULTS = asc.window(RESULT, MOST_ROWS)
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


@asc.kernel(cores=16, ranks_per_server=LANES)
def layered_combine(
    expand_x: asc.In[T, ROWS, H],
    ep_send_counts: asc.In[asc.i32, TABLE_WORDS],
    expand_scales: asc.In[asc.f32, ROWS],
    x: asc.Out[T, BS, H],
):
    """Each token's weighted sum of its experts' rows. ep_send_counts is from a dispatch."""
    tables, turn = ep_send_counts.view(TABLES), asc.epoch(MET)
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


add_cases(layered_dispatch, layered_dispatch_int8, layered_combine)
add_operators(layered_dispatch, layered_dispatch_int8, layered_combine)
