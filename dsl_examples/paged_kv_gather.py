"""Gathers the sequences of a batch from a paged KV cache, and lays them end to end."""

import numpy as np

import ascgen as asc
from ascgen import lib

T = asc.dtype_var("T", asc.f16, asc.bf16, asc.i8)
BLOCKS, PAGE = asc.dim("blocks"), asc.dim("page", min=1)
HEADS, HEAD_DIM = asc.dim("heads"), asc.dim("head_dim")
BATCH, MAX_PAGES = asc.dim("batch"), asc.dim("max_pages")
TOKENS = asc.dim("tokens")

Cache = asc.In[T, BLOCKS, PAGE, HEADS, HEAD_DIM]
Packed = asc.PartialOut[T, TOKENS, HEADS, HEAD_DIM]  # there may be room to spare


@asc.kernel(cores=8)
def paged_kv_gather(
    k_cache: Cache,
    v_cache: Cache,
    block_table: asc.In[asc.i32, BATCH, MAX_PAGES],
    seq_lens: asc.In[asc.i32, BATCH],
    k: Packed,
    v: Packed,
):
    """Token t of sequence s is row t % page of block block_table[s, t // page]."""
    done = 0  # tokens of the earlier sequences
    turn = 0  # the cores take the batch's pages in turn
    for seq in range(BATCH):
        length = seq_lens[seq]
        asc.require(
            0 <= length <= MAX_PAGES * PAGE,
            f"sequence {seq} has {length} tokens, and its table holds {MAX_PAGES * PAGE}",
        )
        asc.require(
            done + length <= TOKENS,
            f"sequence {seq} ends at token {done + length}, and the outputs hold {TOKENS}",
        )
        pages = asc.cdiv(length, PAGE)
        for page in range((asc.core() - turn) % asc.CORES, pages, asc.CORES):
            block = block_table[seq, page]
            asc.require(
                0 <= block < BLOCKS,
                f"page {page} of sequence {seq} is block {block}, of {BLOCKS}",
            )
            start, size = done + page * PAGE, min(PAGE, length - page * PAGE)
            lib.move(k[start : start + size], k_cache[block, :size])
            lib.move(v[start : start + size], v_cache[block, :size])
        done += length
        turn += pages


def random_batch(rng, dtype, lengths, shape):
    """Sequences may share blocks, and a table's unused entries are -1."""
    blocks, page = shape[:2]
    table = rng.integers(0, blocks, (len(lengths), 6), np.int32)
    table[np.arange(6) * page >= np.array(lengths, int)[:, None]] = -1
    k_cache, v_cache = rng.integers(-99, 99, (2, *shape)).astype(dtype.numpy)
    return {
        "k_cache": k_cache,
        "v_cache": v_cache,
        "block_table": table,
        "seq_lens": np.array(lengths, np.int32),
    }


@paged_kv_gather.case(
    dtype=T.choices, shape=[(9, 16, 2, 64), (4, 3, 1, 5), (2, 128, 2, 80)]
)
def ragged(rng, dtype, shape):
    page = shape[1]
    lengths = rng.permutation([0, 1, page, 2 * page + 1, 6 * page])
    inputs = random_batch(rng, dtype, lengths, shape)
    seq = np.repeat(np.arange(len(lengths)), lengths)
    token = np.concatenate([np.arange(length) for length in lengths])
    where = inputs["block_table"][seq, token // page], token % page
    return asc.Case(
        inputs, {"k": inputs["k_cache"][where], "v": inputs["v_cache"][where]}
    )


@paged_kv_gather.case()
def room_to_spare(rng):
    inputs = random_batch(rng, asc.f16, [3], (5, 4, 1, 16))
    k = np.ma.masked_all((8, 1, 16), np.float16)
    k[:3] = inputs["k_cache"][inputs["block_table"][0, 0], :3]
    return asc.Case(inputs, {"k": k})


@paged_kv_gather.case()
def bad_tables(rng):
    for lengths, tokens, error in [
        ([3, 25], 99, "sequence 1 has 25 tokens"),
        ([-1], 99, "sequence 0 has -1 tokens"),
        ([8, 8], 15, "sequence 1 ends at token 16"),
    ]:
        inputs = random_batch(rng, asc.f16, lengths, (5, 4, 1, 16))
        yield asc.Case(inputs, dims={"tokens": tokens}, error=error)
    inputs["block_table"][1, 1] = 5
    yield asc.Case(inputs, dims={"tokens": 16}, error="page 1 of sequence 1 is block 5")
