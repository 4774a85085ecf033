"""What the layered dispatch and combine share: the dims, the tables and the windows."""

import ascgen as asc

LANES = 8  # ranks of a server
# A mode has one bit for the dtype, and one for the rows on the network. Modes add up with `|`.
IN_F16, IN_BF16, PLAIN, QUANTISED = 1, 2, 4, 8
MODES = 16
F16_ONE = 0x3C00

T = asc.dtype_var("T", asc.f16, asc.bf16)
BS = asc.dim("bs", max=512)
# The capacity of the windows, and the largest bs of any rank in one launch.
MAX_BS = asc.dim("max_bs", min=1, max=512, default=asc.max(BS, 1))
LARGEST_BS = asc.dim("largest_bs", min=1, max=512, default=MAX_BS, uniform=True)
H = asc.dim("h", min=32, max=10240, multiple_of=32)
TOPK = asc.dim("topk", min=1, max=16)
EXPERTS = asc.dim("experts_per_rank", min=1, max=64)
SERVERS = asc.RANKS // LANES
SERVER_EXPERTS = EXPERTS * LANES
GLOBAL_BS = LARGEST_BS * asc.RANKS
MOST_ROWS = GLOBAL_BS * asc.min(EXPERTS, TOPK)
ROW_CAPACITY = MAX_BS * asc.RANKS * asc.min(EXPERTS, TOPK)
ROWS = asc.dim("rows", default=MOST_ROWS)
SEGMENTS = EXPERTS * asc.RANKS  # the rows of one local expert from one source rank
TABLE_WORDS = SEGMENTS + 2 * GLOBAL_BS * TOPK * SERVERS
asc.constrain(BS <= LARGEST_BS, LARGEST_BS <= MAX_BS)
asc.constrain(ROWS >= MOST_ROWS, asc.RANKS <= 128)

# What ep_recv_counts holds.
TABLES = asc.packed(
    ends=(asc.i32, SEGMENTS),
    inner_count=(asc.i16, SERVERS, GLOBAL_BS),
    inner_offset=(asc.i32, SERVERS, GLOBAL_BS, TOPK),
    outer_count=(asc.i32, BS),
    outer_offset=(asc.i32, BS, SERVERS),
)

# The rows that cross the network, in both directions, by side and server. They hold no flags.
# Launches use the two sides in turn. In every launch, a rank hears from its whole server, then
# sends its last signal to each rank of its lane, and waits for theirs. So by the launch after
# next, the NIC and all ranks have finished with this side.
OUTBOX = asc.window(asc.u8, 2, SERVERS, MAX_BS, 2 * H)
INBOX = asc.window(asc.u8, 2, SERVERS, MAX_BS, 2 * H)


@asc.func
def same_lane(server):
    return server * LANES + asc.rank() % LANES


@asc.func
def mode_of(dtype: asc.Const, rows):
    """The bits of a 1 tell the dtype. So both dtypes have the same code, which is checked once."""
    one = asc.buffer(dtype, 1)
    one[0] = 1.0
    return rows | (IN_F16 if one.view(asc.i16)[0] == F16_ONE else IN_BF16)


@asc.func
def require_one_mode(modes):
    asc.require(
        not (modes & IN_F16 and modes & IN_BF16),
        "the dtype is f16 on some ranks, but bf16 on others",
    )
    asc.require(
        not (modes & PLAIN and modes & QUANTISED),
        "some ranks quantise their rows, but others do not",
    )


@asc.func
def add_wait(performance_info, rank, start):
    """Adds the microseconds since start to the low half of that rank's entry."""
    if performance_info is not None:
        waited = (asc.cycles() - start) // asc.CYCLES_PER_US
        asc.store(performance_info.view(asc.i32)[2 * rank], waited, atomic="add")
