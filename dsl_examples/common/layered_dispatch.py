"""Layered MoE dispatch: by RDMA to the relays, from where the experts' ranks fetch the rows."""

import ascgen as asc
from ascgen import lib
from common.layered_layout import (
    BS,
    EXPERTS,
    GLOBAL_BS,
    INBOX,
    LANES,
    LARGEST_BS,
    MAX_BS,
    MODES,
    OUTBOX,
    SEGMENTS,
    SERVER_EXPERTS,
    SERVERS,
    TOPK,
    H,
    add_wait,
    require_one_mode,
    same_lane,
)

ALL = 512  # stands for all tokens of a launch
BOOST = 2.0**64  # for tiny rows; a power of two multiplies without rounding
CHUNK = asc.max(asc.cdiv(LARGEST_BS, 8), 8)  # tokens from one signal to the next
HEAD = asc.min(2 * CHUNK, BS)  # they keep the NIC busy while the rows are counted


def plan_of(tokens):
    """What a rank tells the relays, ahead of the tokens themselves."""
    return asc.record(
        sizes=(asc.i32, 2),  # bs, and the call: largest_bs * MODES + the mode
        # Each token's experts, ascending, then -1. V can compare the order only of floats.
        experts=(asc.f32, tokens * TOPK),
        weights=(asc.f32, tokens * TOPK),
        servers=(asc.i32, tokens),  # a bit for each that the token goes to
        scales=(asc.f32, tokens),  # of quantised rows
    )


PLAN, PLAN_ROOM = plan_of(LARGEST_BS), asc.align_up(plan_of(MAX_BS).size, 512)
OUT_PLAN = asc.window(asc.u8, 2, PLAN_ROOM)
IN_PLANS = asc.window(asc.u8, 2, SERVERS, PLAN_ROOM)
LENGTHS = asc.window(asc.i32, EXPERTS, asc.RANKS)  # of the segments
# Both hold progress(): the NIC tells the relay, and the relay tells its server.
ARRIVED = asc.flags(SERVERS)
READY = asc.flags(asc.RANKS)


@asc.func
def progress(tokens):
    """A flag's value once the plan and so many tokens of this launch are there. It only grows."""
    return asc.epoch(INBOX) * 2 * ALL + tokens


@asc.func
def first_job(before):
    """The cores take jobs in turn. Gives this core's first, of those after `before` others."""
    return (asc.core() - before) % asc.CORES


@asc.func
def plan_routes(expert_ids, expert_scales, x_active_mask, route_mask, call):
    """Phase 1: sorts the routes of this core's tokens. Gives the first bad route, or -1."""
    plan, bad = OUT_PLAN[asc.epoch(INBOX) % 2].view(PLAN), -1
    start, stop = lib.share(BS)
    low, high = start * TOPK, stop * TOPK
    ids = asc.buffer(asc.i32, BS * TOPK)[: high - low]
    experts = asc.buffer(asc.f32, BS * TOPK)[: high - low]
    weights = asc.buffer(asc.f32, BS * TOPK)[: high - low]
    servers = asc.buffer(asc.i32, BS)[: stop - start]
    asc.copy(ids, expert_ids.reshape(BS * TOPK)[low:high])
    asc.copy(weights, expert_scales.reshape(BS * TOPK)[low:high])
    asc.fill(experts, -1)
    asc.fill(servers, 0)
    asc.barrier()
    for t in range(start, stop):
        first = end = (t - start) * TOPK
        for k in range(TOPK if x_active_mask is None or x_active_mask[t] else 0):
            expert, weight, at = ids[first + k], weights[first + k], end
            if route_mask is not None and not route_mask[t, k] or expert == -1:
                continue
            while at > first and experts[at - 1] > expert:
                at -= 1
            if not 0 <= expert < SEGMENTS or at > first and experts[at - 1] == expert:
                bad = t * TOPK + k if bad == -1 else bad
                continue
            for i in range(end, at, -1):
                experts[i], weights[i] = experts[i - 1], weights[i - 1]
            experts[at], weights[at] = float(expert), weight
            servers[t - start] |= 1 << expert // SERVER_EXPERTS
            end += 1
    asc.sync(asc.S, asc.MTE3)
    asc.copy(plan.experts[low:high], experts)
    asc.copy(plan.weights[low:high], weights)
    asc.copy(plan.servers[start:stop], servers)
    if asc.core() == asc.CORES - 1:
        asc.store(plan.sizes[0], BS)
        asc.store(plan.sizes[1], call)
    asc.barrier()
    return bad


@asc.func
def quantise(small, row):
    """Scales the row so that its largest magnitude is 127, and gives the scale."""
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
    asc.mul(wide, wide, factor)
    asc.barrier(asc.V)
    # No cast goes from f32 to i8. After the first step the values are whole, and stay exact.
    asc.cast(wide, wide, round="even")
    asc.barrier(asc.V)
    asc.cast(scratch.view(asc.f16)[:H], wide)
    asc.barrier(asc.V)
    asc.cast(small, scratch.view(asc.f16)[:H])
    asc.barrier()
    return 1 / factor / boost if largest else 0.0


@asc.func
def pack_rows(x, dtype: asc.Const):
    """Phase 1: puts each row in the outbox for the NIC, and in the inbox for this server."""
    side, row = asc.epoch(INBOX) % 2, asc.buffer(dtype, H)
    outbox = OUTBOX[side, 0].reshape(MAX_BS * 2 * H).view(dtype)
    inbox = INBOX[side, asc.server()].reshape(MAX_BS * 2 * H).view(dtype)
    # From the last core down: in a small batch, the first cores are busy with the routes.
    for t in range(asc.CORES - 1 - asc.core(), BS, asc.CORES):
        if dtype == asc.i8:
            plain = asc.buffer(x.dtype, H)
            asc.copy(plain, x[t])
            asc.sync(asc.MTE2, asc.V)
            asc.store(OUT_PLAN[side].view(PLAN).scales[t], quantise(row, plain))
        else:
            asc.copy(row, x[t])
            asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(outbox[t * H : (t + 1) * H], row)
        asc.copy(inbox[t * H : (t + 1) * H], row)
        asc.barrier()


@asc.func
def send_tokens(server, low, high, dtype: asc.Const):
    """Each run of tokens for that server is one write. A signal comes before each chunk."""
    side, relay, here = asc.epoch(INBOX) % 2, same_lane(server), asc.server()
    servers = asc.buffer(asc.i32, BS)
    outbox = OUTBOX[side, 0].reshape(MAX_BS * 2 * H).view(dtype)
    inbox = INBOX[side, here].reshape(MAX_BS * 2 * H).view(dtype)
    asc.copy(servers, OUT_PLAN[side].view(PLAN).servers[:BS])
    asc.sync(asc.MTE2, asc.S)
    for start in range(low, high, CHUNK):
        if start:
            asc.rdma_signal(ARRIVED.at(relay)[here], progress(start))
        first, stop = start, min(start + CHUNK, high)
        for t in range(start, stop + 1):
            if t == stop or not servers[t] >> server & 1:
                if first < t:
                    run = outbox[first * H : t * H]
                    asc.rdma_put(inbox.at(relay)[first * H : t * H], run)
                first = t + 1


@asc.func
def announce(server, tokens):
    """Tells this server how many tokens from that server are in the inbox."""
    for lane in range(LANES):
        ready = READY.at(asc.server() * LANES + lane)
        asc.signal(ready[same_lane(server)], progress(tokens), nonblocking=True)
    asc.barrier()


@asc.func
def relay_plan(server):
    """Phase 2: makes the plan of a rank of this lane known to this server."""
    side = asc.epoch(INBOX) % 2
    if server == asc.server():
        lib.move(IN_PLANS[side, server, : PLAN.size], OUT_PLAN[side, : PLAN.size])
        announce(server, ALL)
    else:
        asc.wait_until(ARRIVED[server] >= progress(0))
        announce(server, 0)


@asc.func
def find_routes(found, plan, source, first, experts):
    """Loads a rank's plan. Gives its bs, and the number of its routes to a range of experts."""
    places = asc.buffer(asc.i16, LARGEST_BS * TOPK)
    masks = asc.buffer(asc.u8, 2, asc.align_up(LARGEST_BS * TOPK, 128) // 8)
    plans = IN_PLANS.at(asc.server() * LANES + source % LANES)
    asc.copy(plan, plans[asc.epoch(INBOX) % 2, source // LANES].view(PLAN))
    asc.arange(places)
    asc.barrier()
    bs = plan.sizes[0] if plan.sizes[1] // MODES == LARGEST_BS else 0
    asc.compare(masks[0], plan.experts[: bs * TOPK] >= float(first))
    asc.compare(masks[1], plan.experts[: bs * TOPK] < float(first + experts))
    asc.barrier(asc.V)
    asc.bitwise_and(masks[0], masks[0], masks[1])
    asc.barrier(asc.V)
    return bs, asc.gather_mask(found[: bs * TOPK], places[: bs * TOPK], masks[0])


@asc.func
def count_rows(source, performance_info):
    """Phase 2: the lengths of one source's segments. Gives that rank's call."""
    plan, found = asc.buffer(PLAN), asc.buffer(asc.i16, LARGEST_BS * TOPK)
    lengths, first = asc.buffer(asc.i32, EXPERTS, 1), asc.rank() * EXPERTS
    asc.fill(lengths, 0)
    start = asc.cycles()
    asc.wait_until(READY[source] >= progress(0))
    if source // LANES == asc.server() and source != asc.rank():
        add_wait(performance_info, source, start)
    _, routes = find_routes(found, plan, source, first, EXPERTS)
    for i in range(routes):
        lengths[int(plan.experts[found[i]]) - first, 0] += 1
    asc.sync(asc.S, asc.MTE3)
    asc.copy(LENGTHS[:, source : source + 1], lengths)
    asc.barrier()
    return plan.sizes[1]


@asc.func
def relay_tokens(server, performance_info):
    """Phase 3: passes the NIC's signals on to this server."""
    start = asc.cycles()
    for stop in range(CHUNK, LARGEST_BS + CHUNK, CHUNK):
        tokens = stop if stop < LARGEST_BS else ALL
        asc.wait_until(ARRIVED[server] >= progress(tokens))
        announce(server, tokens)
    add_wait(performance_info, same_lane(server), start)


@asc.func
def load_ends(ends):
    asc.copy(ends, LENGTHS.reshape(SEGMENTS))
    asc.sync(asc.MTE2, asc.V)
    asc.cumsum(ends, ends)
    asc.barrier()


@asc.func
def fetch_rows(source, member, team, ends, expand_x, scales, dynamic_scales, call):
    """Phase 3: a team of cores reads one source's tokens as they arrive, each of them once."""
    plan, found = asc.buffer(PLAN), asc.buffer(asc.i16, LARGEST_BS * TOPK)
    placed = asc.buffer(asc.i32, EXPERTS)
    token, first = asc.buffer(expand_x.dtype, 2, H), asc.rank() * EXPERTS
    inboxes = INBOX.at(asc.server() * LANES + source % LANES)[asc.epoch(INBOX) % 2]
    inbox = inboxes[source // LANES].reshape(MAX_BS * 2 * H).view(expand_x.dtype)
    asc.fill(placed, 0)
    _, routes = find_routes(found, plan, source, first, EXPERTS)
    latest, tokens, slot = -1, 0, 0
    for i in range(routes if plan.sizes[1] == call else 0):
        route = found[i]
        t, expert = route // TOPK, int(plan.experts[route]) - first
        segment = expert * asc.RANKS + source
        row = (ends[segment - 1] if segment else 0) + placed[expert]
        placed[expert] += 1
        is_new, latest = t != latest, t
        tokens += is_new
        if tokens % team != member:
            continue
        if is_new:
            slot = 1 - slot
            asc.wait_until(READY[source] > progress(t))
            asc.copy(token[slot], inbox[t * H : (t + 1) * H])
            asc.sync(asc.MTE3, asc.MTE2)  # for the next load, into the other slot
            asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(expand_x[row], token[slot])
        asc.store(scales[row], plan.weights[route])
        if dynamic_scales is not None:
            asc.store(dynamic_scales[row], plan.scales[t])
    asc.barrier()


@asc.func
def write_inner_tables(server, tables):
    """Phase 3: where combine will find the rows of the tokens that this rank relays."""
    plan, found = asc.buffer(PLAN), asc.buffer(asc.i16, LARGEST_BS * TOPK)
    counts = asc.buffer(asc.i16, 1 + LARGEST_BS)
    offsets = asc.buffer(asc.i32, LARGEST_BS * TOPK)
    earlier, first = asc.buffer(asc.i32, SERVER_EXPERTS), asc.server() * SERVER_EXPERTS
    asc.fill(counts, 0)
    asc.fill(offsets, -1)
    asc.fill(earlier, 0)
    bs, routes = find_routes(found, plan, same_lane(server), first, SERVER_EXPERTS)
    counts[0] = bs
    for i in range(routes):
        t, expert = found[i] // TOPK, int(plan.experts[found[i]]) - first
        offsets[t * TOPK + counts[1 + t]] = expert * GLOBAL_BS + earlier[expert]
        counts[1 + t] += 1
        earlier[expert] += 1
    asc.sync(asc.S, asc.MTE3)
    asc.copy(tables.inner_count[server, : 1 + bs], counts[: 1 + bs])
    asc.copy(tables.inner_offset[server, :bs].reshape(bs * TOPK), offsets[: bs * TOPK])
    asc.barrier()


@asc.func
def write_own_tables(tables, expert_token_nums, nums_type):
    """Phase 3: the numbers of rows, and where combine will find each token's partial sums."""
    ends, nums = asc.buffer(asc.i32, SEGMENTS), asc.buffer(asc.i64, EXPERTS)
    counts, offsets = asc.buffer(asc.i32, BS), asc.buffer(asc.i32, BS * SERVERS)
    servers, sent = asc.buffer(asc.i32, BS), asc.buffer(asc.i32, SERVERS)
    asc.copy(servers, OUT_PLAN[asc.epoch(INBOX) % 2].view(PLAN).servers[:BS])
    asc.fill(offsets, -1)
    asc.fill(sent, 0)
    load_ends(ends)
    for expert in range(EXPERTS):
        before = ends[expert * asc.RANKS - 1] if nums_type and expert else 0
        nums[expert] = ends[(expert + 1) * asc.RANKS - 1] - before
    for t in range(BS):
        count = 0
        for server in range(SERVERS):
            if servers[t] >> server & 1:
                offsets[t * SERVERS + count] = server * BS + sent[server]
                sent[server] += 1
                count += 1
        counts[t] = count
    asc.sync(asc.S, asc.MTE3)
    asc.copy(expert_token_nums, nums)
    asc.copy(tables.outer_count, counts)
    asc.copy(tables.outer_offset.reshape(BS * SERVERS), offsets)
    asc.copy(tables.ends, ends)
    asc.barrier()


@asc.func
def send_and_count(dtype: asc.Const, performance_info, call):
    """Phase 2. Gives a rank's call: one that differs, if this core has seen one."""
    side, here, theirs = asc.epoch(INBOX) % 2, asc.server(), call
    asc.sync_cores()
    for server in range(first_job(0), SERVERS, asc.CORES):
        if server != here:
            relay, plan = same_lane(server), OUT_PLAN[side, : PLAN.size]
            asc.rdma_put(IN_PLANS.at(relay)[side, here, : PLAN.size], plan)
            asc.rdma_signal(ARRIVED.at(relay)[here], progress(0))
            send_tokens(server, 0, HEAD, dtype)
    for server in range(first_job(SERVERS), SERVERS, asc.CORES):
        relay_plan(server)
    for source in range(first_job(2 * SERVERS), asc.RANKS, asc.CORES):
        other = count_rows(source, performance_info)
        theirs = other if other != call else theirs
    asc.sync_cores()
    return theirs


@asc.func
def send_and_relay(dtype: asc.Const, tables, nums, nums_type, performance_info):
    """Phase 3. This rank has heard from its whole server, so it may send its last signals."""
    for server in range(first_job(0), SERVERS, asc.CORES):
        if server == asc.server():
            write_own_tables(tables, nums, nums_type)
        else:
            send_tokens(server, HEAD, BS, dtype)
            asc.rdma_signal(ARRIVED.at(same_lane(server))[asc.server()], progress(ALL))
    for server in range(first_job(SERVERS), SERVERS, asc.CORES):
        if server != asc.server():
            relay_tokens(server, performance_info)
    for server in range(first_job(2 * SERVERS), SERVERS, asc.CORES):
        write_inner_tables(server, tables)


@asc.func
def fetch_all(expand_x, scales, dynamic_scales, call):
    """Phase 3. The sources of this server come first, since their tokens are there already."""
    ends = asc.buffer(asc.i32, SEGMENTS)
    load_ends(ends)
    team = max((asc.CORES - 3 * SERVERS) // asc.RANKS, 1)
    for i in range(first_job(3 * SERVERS), asc.RANKS * team, asc.CORES):
        source = (asc.server() * LANES + i // team) % asc.RANKS
        fetch_rows(source, i % team, team, ends, expand_x, scales, dynamic_scales, call)


@asc.func
def require_good_input(expert_ids, bad, call, theirs, nums_type):
    """Comes last: what is bad was left out, so no other rank waits in vain."""
    if bad >= 0:
        t, k = bad // TOPK, bad % TOPK
        e = expert_ids[t, k]
        asc.require(
            0 <= e < SEGMENTS,
            f"expert_ids[{t}, {k}] is {e}, but must be from -1 to {SEGMENTS - 1}",
        )
        asc.require(False, f"expert_ids[{t}, {k}] repeats expert {e} of that token")
    own, other = LARGEST_BS, theirs // MODES
    asc.require(own == other, f"largest_bs is {own}, but {other} on another rank")
    require_one_mode(call | theirs)
    is_known = nums_type in (0, 1)
    asc.require(is_known, f"expert_token_nums_type must be 0 or 1, not {nums_type}")
