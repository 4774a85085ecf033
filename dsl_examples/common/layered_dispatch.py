"""Layered MoE dispatch: to the relay by RDMA, and from there to the experts' ranks."""

import ascgen as asc
from common.layered_layout import (
    BS,
    EXPERTS,
    GLOBAL_BS,
    LANES,
    MAX_BS,
    MET,
    SEGMENTS,
    SERVER_EXPERTS,
    SERVERS,
    TOPK,
    H,
    T,
    add_wait,
    meet_server,
    same_lane,
)

BOOST = 2.0**64  # for tiny rows; a power of two multiplies without rounding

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
# Launches use the two sides in turn. Every launch hears from its whole lane and its whole
# server, so by the launch after next they have all finished with this side.
OUTBOX = asc.window(TOKEN, 2, MAX_BS)
OUT_PLANS = asc.window(PLAN, 2, SERVERS)
INBOX = asc.window(TOKEN, 2, SERVERS, MAX_BS + 1)  # with room for the end marker
IN_PLANS = asc.window(PLAN, 2, SERVERS)
SLOTS = asc.window(TOKEN, 2, asc.RANKS, MAX_BS)  # by source rank and token
ROUTES = asc.window(asc.i32, 2, EXPERTS, asc.RANKS, MAX_BS)  # token * TOPK + k
LENGTHS = asc.window(asc.i32, 2, EXPERTS, asc.RANKS)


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
