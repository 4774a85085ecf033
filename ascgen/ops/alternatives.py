"""What to write in place of a name from NumPy, PyTorch, Triton or Ascend C that the DSL lacks."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir.diagnostics import suggestion


class Way(NamedTuple):
    """`names` are those that people try. The tests compile `code`."""

    names: str
    words: str
    code: str = ""

    def __str__(self) -> str:
        return f"{self.words}: {self.code}" if self.code else self.words


def _write(names: str, code: str) -> Way:
    return Way(names, "write", code)


_NO_INSTRUCTION = "the vector unit has no such instruction"
_ALONG_ROWS = (
    Way(
        "sort argsort msort Sort Sort32 MrgSort",
        "top-k with values as long as src sorts each row in descending order",
        "asc.topk(values, indices, src)",
    ),
    Way(
        "argmax",
        "take the top 1 of each row",
        "asc.topk(values[:, :1], indices[:, :1], src)",
    ),
    Way(
        "argmin",
        "take the top 1 of each negated row",
        "asc.mul(tmp, src, -1); asc.topk(values[:, :1], indices[:, :1], tmp)",
    ),
    Way(
        "partition argpartition kthvalue median",
        "take the k largest of each row, in descending order",
        "asc.topk(values[:, :k], indices[:, :k], src)",
    ),
    Way(
        "sum reduce WholeReduceSum BlockReduceSum RepeatReduceSum",
        "asc.reduce_sum(src) gives one scalar; for each row, write",
        "asc.reduce_sum(src, axis=-1, out=sums)",
    ),
    Way(
        "amax WholeReduceMax BlockReduceMax",
        "asc.reduce_max(src) gives one scalar; for each row, write",
        "asc.reduce_max(src, axis=-1, out=peaks)",
    ),
    Way(
        "amin WholeReduceMin BlockReduceMin",
        "asc.reduce_min(src) gives one scalar; for each row, write",
        "asc.reduce_min(src, axis=-1, out=peaks)",
    ),
    Way(
        "mean average reduce_mean",
        "divide the sums",
        "asc.reduce_sum(src, axis=-1, out=sums); asc.div(sums, sums, src.shape[-1])",
    ),
    Way(
        "softmax log_softmax logsumexp",
        "build it from the steps of a softmax",
        "asc.reduce_max(src, axis=-1, out=peaks); asc.sub(dst, src, peaks[:, None]); asc.exp(dst, dst); "
        "asc.reduce_sum(dst, axis=-1, out=sums); asc.div(dst, dst, sums[:, None])",
    ),
    Way(
        "norm var std rms_norm layer_norm normalize",
        "start from each row's sum of squares",
        "asc.mul(tmp, src, src); asc.reduce_sum(tmp, axis=-1, out=sums)",
    ),
    Way(
        "mm bmm mv dot vdot inner einsum linear Mmad",
        "a cube core multiplies matrices with asc.matmul, as docs/cube.md shows; "
        "for a matrix times a vector on a vector core, write",
        "asc.mul(tmp, src, row); asc.reduce_sum(tmp, axis=-1, out=sums)",
    ),
    Way(
        "any all count_nonzero reduce_any reduce_all",
        "count the elements that pass a test",
        "asc.compare(mask, a > b); count = asc.gather_mask(tmp, a, mask)",
    ),
    _write("associative_scan scan accumulate", "asc.cumsum(dst, src)"),
    _write("iota linspace range CreateVecIndex ArithProgression", "asc.arange(row, 0)"),
    Way(
        "prod cumprod reduce_prod bincount histogram histc unique searchsorted",
        f"{_NO_INSTRUCTION}; loop over the elements with scalar loads and stores",
    ),
)
_ELEMENTWISE = (
    _write("Adds", "asc.add(dst, a, 2)"),
    _write("subtract Subs rsub", "asc.sub(dst, a, b)"),
    _write("multiply Muls", "asc.mul(dst, a, b)"),
    _write("divide true_divide fdiv div_rn Divs", "asc.div(dst, a, b)"),
    _write("Max Maxs fmax clamp_min", "asc.maximum(dst, a, b)"),
    _write("Min Mins fmin clamp_max", "asc.minimum(dst, a, b)"),
    _write("absolute fabs", "asc.abs(dst, src)"),
    _write("log", "asc.ln(dst, src)"),
    _write("log2", "asc.ln(dst, src); asc.mul(dst, dst, 1 / math.log(2))"),
    _write("log10", "asc.ln(dst, src); asc.mul(dst, dst, 1 / math.log(10))"),
    _write("log1p", "asc.add(dst, src, 1); asc.ln(dst, dst)"),
    _write("exp2", "asc.mul(dst, src, math.log(2)); asc.exp(dst, dst)"),
    _write("expm1", "asc.exp(dst, src); asc.sub(dst, dst, 1)"),
    _write("neg negative", "asc.mul(dst, src, -1)"),
    _write("square", "asc.mul(dst, src, src)"),
    Way(
        "pow power float_power",
        "multiply for a small whole exponent; for a positive base, write",
        "asc.ln(dst, a); asc.mul(dst, dst, b); asc.exp(dst, dst)",
    ),
    _write(
        "clip clamp hardtanh", "asc.maximum(dst, src, low); asc.minimum(dst, dst, high)"
    ),
    _write("expit logistic", "asc.sigmoid(dst, src)"),
    _write("silu swish", "asc.sigmoid(tmp, src); asc.mul(dst, src, tmp)"),
    _write("swiglu", "asc.sigmoid(tmp, a); asc.mul(tmp, tmp, a); asc.mul(dst, tmp, b)"),
    _write(
        "tanh",
        "asc.mul(dst, src, 2); asc.sigmoid(dst, dst); asc.mul(dst, dst, 2); asc.sub(dst, dst, 1)",
    ),
    Way(
        "gelu FasterGelu",
        "this approximates it to about 0.02",
        "asc.mul(tmp, src, 1.702); asc.sigmoid(tmp, tmp); asc.mul(dst, src, tmp)",
    ),
    _write("leaky_relu", "asc.mul(tmp, src, 0.01); asc.maximum(dst, src, tmp)"),
    Way(
        "fma addcmul MulAddDst FusedMulAdd",
        "asc.axpy takes a scalar factor; for two views, write",
        "asc.mul(tmp, a, b); asc.add(dst, dst, tmp)",
    ),
    Way(
        "sin cos tan sinh cosh sinc erf asin acos atan arcsin arccos arctan",
        f"{_NO_INSTRUCTION}; pass a table as an input, or build a polynomial with asc.mul and asc.add",
    ),
    Way(
        "rand randn randint random",
        "a kernel has no random numbers; pass them as an input",
    ),
    _write("floor", 'asc.cast(dst, src, round="floor")'),
    _write("ceil", 'asc.cast(dst, src, round="ceil")'),
    _write("trunc fix", 'asc.cast(dst, src, round="trunc")'),
    _write("round rint around", 'asc.cast(dst, src, round="even")'),
    Way(
        "floor_divide floordiv mod remainder fmod",
        "only scalars have // and %; for integers and a power of two, such as 8, write",
        "asc.right_shift(dst, src, 3); asc.bitwise_and(tmp, src, 7)",
    ),
    _write("And logical_and", "asc.bitwise_and(dst, a, b)"),
    _write("Or logical_or", "asc.bitwise_or(dst, a, b)"),
    _write("Not invert bitwise_invert", "asc.bitwise_not(dst, src)"),
    Way(
        "logical_not",
        "asc.bitwise_not inverts a mask of bits; for elements of 0 and 1, write",
        "asc.sub(dst, 1, src)",
    ),
    _write(
        "xor bitwise_xor logical_xor",
        "asc.bitwise_and(tmp, a, b); asc.bitwise_not(tmp, tmp); asc.bitwise_or(dst, a, b); asc.bitwise_and(dst, dst, tmp)",
    ),
    _write("shift_left lshift bitwise_left_shift", "asc.left_shift(dst, src, 3)"),
    _write("shift_right rshift bitwise_right_shift", "asc.right_shift(dst, src, 3)"),
    Way(
        "astype to type convert float half int long",
        "convert into a buffer of the other dtype",
        "asc.cast(halves, src)",
    ),
    Way("bitcast ReinterpretCast", "keep the bits", "bits = src.view(asc.u32)"),
)
_MASKS = (
    _write(
        "where masked_fill putmask sign",
        "asc.compare(mask, a > b); asc.select(dst, mask, a, b)",
    ),
    Way(
        "greater less equal not_equal greater_equal less_equal gt lt eq ne ge le CompareScalar Compares",
        "make a mask of bits",
        "asc.compare(mask, a > b)",
    ),
    Way(
        "isnan isfinite isinf nan_to_num",
        "only a NaN differs from itself, so this replaces NaN",
        "asc.compare(mask, a == a); asc.select(dst, mask, a, 0)",
    ),
    _write(
        "take take_along_axis take_along_dim index_select embedding",
        "asc.gather(row, table, order)",
    ),
    _write(
        "compress extract masked_select nonzero flatnonzero argwhere",
        "count = asc.gather_mask(dst, src, mask)",
    ),
    Way(
        "scatter put put_along_axis index_put index_copy",
        "store each row or element at its own index",
        "asc.copy(y[order[i]], src[i])",
    ),
    _write("scatter_add index_add", 'asc.copy(y[order[i]], src[i], atomic="add")'),
    Way(
        "transpose T mT t permute swapaxes moveaxis trans flip roll TransDataTo5HD",
        "no view reorders its elements; gather them, with the position of each in order",
        "asc.gather(row, src.reshape(-1), order)",
    ),
)
_SHAPES = (
    Way(
        "broadcast broadcast_to expand expand_as tile repeat repeat_interleave Brcb",
        "operands broadcast by themselves, and None adds an axis",
        "asc.mul(dst, src, row); asc.copy(tmp, sums[:, None])",
    ),
    Way("unsqueeze expand_dims newaxis", "index with None", "column = sums[:, None]"),
    Way("squeeze", "index that axis with 0", "line = src[:1][0]"),
    Way("reshape view", "it is a method of a view", "flat = src.reshape(-1)"),
    _write("flatten ravel", "flat = src.reshape(-1)"),
    Way("split chunk narrow slice", "slice the view", "left = src[:, :32]"),
    Way(
        "cat concat concatenate stack hstack vstack join",
        "copy each part into a slice of one buffer",
        "asc.copy(dst[:4], a[:4]); asc.copy(dst[4:], b[:4])",
    ),
    Way("pad", "load into a larger view", "asc.copy(dst, x[:, :50], pad=0)"),
    _write("size numel nelement GetSize", "count = src.shape[0] * src.shape[1]"),
    _write("ndim", "axes = len(src.shape)"),
    _write("itemsize element_size nbytes", "size = src.dtype.itemsize"),
    Way("item GetValue", "index one element", "value = src[0, 0]"),
    Way("SetValue", "assign to one element", "dst[0, 0] = 1"),
)
_MEMORY = (
    Way(
        "empty empty_like alloc allocate malloc array tensor ndarray "
        "LocalTensor AllocTensor InitBuffer TBuf TPipe",
        "declare a buffer in UB, or an asc.workspace in GM",
        "tile = asc.buffer(asc.f32, 8, 64)",
    ),
    Way(
        "zeros zeros_like ones ones_like full full_like",
        "declare a buffer, and fill it",
        "tile = asc.buffer(asc.f32, 8, 64); asc.fill(tile, 0)",
    ),
    _write("zero memset Duplicate", "asc.fill(dst, 0)"),
    Way("free FreeTensor", "a helper's buffers are released when it returns"),
    Way(
        "GlobalTensor SetGlobalBuffer data_ptr make_block_ptr pointer_type",
        "a parameter such as x: asc.In[asc.f32, N] is a tensor in GM; index it as in NumPy",
    ),
    Way(
        "load move memcpy copyto clone contiguous DataCopy DataCopyPad",
        "copy between GM and a buffer, or between buffers",
        "asc.copy(dst, x)",
    ),
    _write("atomic_add SetAtomicAdd", 'asc.copy(y, src, atomic="add")'),
    Way(
        "atomic_max atomic_min atomic_cas atomic_xchg",
        "only an add can be atomic; let each core write its own part, and combine them after asc.sync_cores()",
    ),
    _write("DataCacheCleanAndInvalid dcci", "asc.flush(y[0, 0])"),
)
_SYNC = (
    Way(
        "SetFlag WaitFlag HardEvent FetchEventID AllocEventID",
        "use an event",
        "e = asc.event(asc.MTE2, asc.V); e.set(); e.wait()",
    ),
    Way(
        "TQue EnQue DeQue queue",
        'give asc.kernel sync="auto", or order two pipes yourself',
        "asc.sync(asc.MTE2, asc.V)",
    ),
    _write("PipeBarrier debug_barrier", "asc.barrier(asc.V)"),
    _write("SyncAll syncthreads synchronize", "asc.sync_cores()"),
    Way(
        "notify set signal_op IBSet",
        "between cores or ranks, write a flag",
        "asc.signal(FLAGS.at(peer)[0], asc.epoch())",
    ),
    Way(
        "wait signal_wait_until IBWait",
        "between cores or ranks, wait for a flag",
        "asc.wait_until(FLAGS[0] >= asc.epoch())",
    ),
    Way(
        "send recv putmem getmem remote symm_at",
        "copy to or from a peer's window",
        "asc.copy(INBOX.at(peer), src)",
    ),
    Way(
        "all_reduce",
        "after from ascgen import lib, and between two calls of lib.sync_ranks, write",
        "lib.sum_ranks(y, INBOX)",
    ),
    Way("barrier_all", "after from ascgen import lib, write", "lib.sync_ranks(MET)"),
)
_KERNELS = (
    _write("program_id block_idx GetBlockIdx core_id", "core = asc.core()"),
    _write("num_programs block_dim GetBlockNum num_cores", "cores = asc.CORES"),
    _write("my_pe get_rank rank_id", "rank = asc.rank()"),
    _write("n_pes world_size get_world_size num_ranks", "ranks = asc.RANKS"),
    _write("GetSystemCycle clock", "now = asc.cycles()"),
    _write("ceil_div ceildiv", "tiles = asc.cdiv(k, 8)"),
    _write("round_up align", "length = asc.align_up(k, 8)"),
    _write("printf device_print DumpTensor", 'asc.print("row", row)'),
    _write("device_assert static_assert", 'asc.require(k > 0, "k is 0")'),
    Way(
        "static_range unroll",
        "loop over a tuple",
        "for k in (1, 2): asc.add(dst, dst, k)",
    ),
    Way("jit", "mark a kernel with @asc.kernel, and a helper with @asc.func"),
    Way("constexpr", "annotate a helper's parameter with asc.Const"),
    _write("inf", "asc.fill(dst, math.inf)"),
    _write("nan", "asc.fill(dst, math.nan)"),
    Way("float64 f64 double", "the widest float is asc.f32"),
    Way("float32 fp32", "it is asc.f32"),
    Way("float16 fp16", "it is asc.f16"),
    Way("bfloat16", "it is asc.bf16"),
    Way("float8_e4m3fn float8_e4m3 fp8_e4m3fn_t float8e4nv e4m3", "it is asc.f8e4m3"),
    Way("float8_e5m2 fp8_e5m2_t float8e5 e5m2", "it is asc.f8e5m2"),
    Way("float8 fp8 f8", "it is asc.f8e4m3 or asc.f8e5m2, on chips that have fp8"),
    Way("int1 i1", "it is asc.bool"),
    *(
        Way(f"{kind}{bits}", f"it is asc.{kind[0]}{bits}")
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    ),
    *(Way(f"PIPE_{pipe}", f"it is asc.{pipe}") for pipe in DEFAULT_CHIP.arch.pipes),
)
_CUBE = (
    Way("LoadData LoadDataWithTranspose", "use asc.copy from L1 to L0A or L0B"),
    Way("Fixpipe", "use asc.copy from L0C to GM, with scale= to dequantise"),
    Way(
        "CrossCoreSetFlag CrossCoreWaitFlag set_cross_flag wait_cross_flag",
        "declare an asc.handoff, and call its .set() and .wait()",
    ),
    Way("ASCEND_IS_AIC is_aic", "write a block with asc.on_cube():"),
    Way("ASCEND_IS_AIV is_aiv", "write a block with asc.on_vector():"),
    Way("GetSubBlockIdx sub_block_idx", "it is asc.core() % 2"),
    Way("A1 B1 C1", "it is asc.L1"),
    Way("A2", "it is asc.L0A"),
    Way("B2", "it is asc.L0B"),
    Way("CO1", "it is asc.L0C"),
)
WAYS = (
    _ALONG_ROWS + _ELEMENTWISE + _MASKS + _SHAPES + _MEMORY + _SYNC + _KERNELS + _CUBE
)


def _plain(name: str) -> str:
    """ReduceSum, reduce_sum and PyTorch's reduce_sum_ are one name."""
    return name.replace("_", "").lower()


_BY_NAME = {name: way for way in WAYS for name in way.names.split()}
_BY_PLAIN_NAME = {_plain(name): way for name, way in _BY_NAME.items()}


def way_for(name: str) -> str:
    """Empty if the table lacks `name`."""
    way = _BY_NAME.get(name) or _BY_PLAIN_NAME.get(_plain(name))
    return str(way or "").replace("write: ", "write ")


def instead_of(name: str, known: Collection[str]) -> str:
    """Advice for `asc.name`, which is not among the `known` names."""
    if name not in _BY_NAME:
        for each in known:
            if _plain(each) == _plain(name):
                return f"did you mean {each}?"
    # What NumPy has is no slip of the finger, however like one of ours it looks.
    typo = "" if name in dir(np) else suggestion(name, known)
    return way_for(name) or typo or "docs/operations.md lists all operations"
