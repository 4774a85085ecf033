"""The operations that move data, and those that cores and ranks talk with."""

from __future__ import annotations

from dataclasses import replace

from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM, MTE2, MTE3, UB, S, V
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.expr_printer import as_text
from ascgen.ir.types import BF16, F16, F32, I8, I16, I32, INTEGERS
from ascgen.ir.validation import need_feature
from ascgen.ir.views import element, split_peer, view_type
from ascgen.ops import cube, elementwise
from ascgen.ops.issuing import each_row
from ascgen.ops.scratch import STORE_SCRATCH
from ascgen.ops.shapes import Rows, broadcast, rows, same_shape, view_operands
from ascgen.ops.spec import (
    COMPARISON_MODES,
    Effects,
    Form,
    Operand,
    OpSpec,
    Use,
    always,
)
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import Scalar

ATOMIC_DTYPES = (I8, I16, I32, F16, BF16, F32)
_ATOMIC = {"add": "SetAtomicAdd"}
DETERMINISTIC = 1 << 3  # among the bits that asc.comm_flags gives

_DST, _SRC = Operand("dst", Use.WRITE, None), Operand("src", Use.READ, None)
_VALUE = Operand("value", Use.SCALAR)
_ELEMENT = Operand("dst", Use.WRITE, GM, element=True)
_WORD = Operand("word", Use.WATCH, GM, element=True)

# Each copy that the hardware has, by the memory that it reads and the one that it writes.
COPIES = {
    (GM, UB): Form(MTE2, "CopyIn({dst}, {src}, {extent})", strided=True),
    (UB, GM): Form(MTE3, "CopyOut({dst}, {src}, {extent})", strided=True),
    (UB, UB): Form(
        V,
        "CopyWithin({dst}, {src}, {extent})",
        multiple=2,
        issues=each_row("Adds", lane=2),
    ),
}


def _check_atomic(op: n.Op) -> None:
    dst = view_type(view_operands(op)[0])
    if op.mode and dst.space is not GM:
        advice = "in UB, use asc.add" if dst.space is UB else "remove atomic="
        raise Invalid("only a copy to GM can be atomic", advice)
    if op.mode and dst.dtype not in ATOMIC_DTYPES:
        raise Invalid(
            f"the hardware has no atomic add of {dst.dtype}",
            f"use {listing(ATOMIC_DTYPES, 'or')}",
        )


def _copy(op: n.Op, arch: Arch) -> Form:
    _check_atomic(op)
    dst, src = (view_type(view).space for view in view_operands(op))
    if src.is_tiled or dst.is_tiled:
        raise cube.no_such_copy(src, dst)
    if (src, dst) not in COPIES:
        raise Invalid(
            f"the hardware cannot copy from {src} to {dst}",
            "copy into an asc.buffer, call asc.sync(asc.MTE2, asc.MTE3), and copy out of it",
        )
    if op.mode:
        return replace(COPIES[src, dst], cpp="AddOut({dst}, {src}, {extent})")
    if _is_within_ub(op) and not elementwise.is_one_row(op):
        return elementwise.copy(op, arch)
    return COPIES[src, dst]


def _is_within_ub(op: n.Op) -> bool:
    return all(view_type(view).space is UB for view in view_operands(op))


def _copied_rows(op: n.Op) -> Rows:
    return broadcast(op) if _is_within_ub(op) else same_shape(op)


def _polling_load(op: n.Op, arch: Arch) -> Form:
    dst, src = (view_type(view).space for view in view_operands(op))
    if dst.is_tiled:
        raise Invalid(
            f"a copy into {dst} cannot poll", "let a vector core wait, and hand off"
        )
    if src is not GM or dst is GM:
        raise Invalid(
            f"only a copy from GM to a buffer can poll, and this is from {src} to {dst}",
            "remove poll=True, or put it on the load that reads the flags",
        )
    cpp = "PollIn({dst}, {src}, {extent})"
    return replace(_copy(op, arch), cpp=cpp, support=("polling",))


def _padded_load(op: n.Op, arch: Arch) -> Form:
    dst, src = map(view_type, view_operands(op))
    if dst.space.is_tiled:
        raise Invalid(
            f"a copy into {dst.space} cannot pad",
            "slice the tiles to the source's shape: asc.matmul takes ragged sizes",
        )
    if src.space is not GM or dst.space is GM:
        raise Invalid(
            f"only a copy from GM to a buffer can pad, and this is from {src.space} to {dst.space}",
            "call asc.fill on a buffer first, and copy into a slice of it",
        )
    pad = op.args[1]
    if dst.dtype.itemsize == 8 and not (isinstance(pad, n.Expr) and constant(pad) == 0):
        raise Invalid(
            f"the hardware pads {dst.dtype} only with 0",
            "store the other elements one by one after the load, as in tile[i] = value",
        )
    return replace(_copy(op, arch), cpp="CopyInPadded({dst}, {src}, {pad}, {extent})")


def _store(op: n.Op, arch: Arch) -> Form:
    _check_atomic(op)
    name = "AddElement" if op.mode else "StoreElement"
    return Form(MTE3, name + "({dst}, {value})", STORE_SCRATCH, follows_scalar=True)


def _rdma_target(op: n.Op, arch: Arch) -> n.View:
    need_feature(arch, "RDMA", lambda each: each.has_rdma)
    dst = view_operands(op)[0]
    if split_peer(dst)[1] is None:
        raise Invalid(
            f"asc.{op.name} writes to a peer, but {as_text(dst)} names none",
            "write .at(rank) in the call itself, on a window or a view of one",
        )
    return dst


def _rdma_put(op: n.Op, arch: Arch) -> Form:
    dst, src = _rdma_target(op, arch), view_operands(op)[1]
    if not view_type(src).symmetric:
        raise Invalid(
            f"the NIC cannot read {as_text(src)}, which is not in this rank's windows",
            "copy it to an asc.window first, and call asc.sync(asc.MTE3, asc.S)",
        )
    if rows([dst, src]).axes:
        raise Invalid(
            "an RDMA write moves one run of bytes, and these views have gaps",
            "put one row at a time",
        )
    return Form(S, "RdmaPut({dst}, {src}, {extent}, {peer})")


def _rdma_signal(op: n.Op, arch: Arch) -> Form:
    element(_rdma_target(op, arch))
    return Form(S, "RdmaSignal({dst}, {value}, {peer})")


OPS = (
    OpSpec(
        "copy",
        "Moves the elements of src to dst: by MTE2 into UB, by MTE3 into GM, by V within UB. "
        "With poll=True, a load from GM does not race with the writes that it may see. "
        "With pad=, a load may have a larger dst, and the rest of dst gets that value. "
        "On a cube core it moves a tile: by MTE2 into L1, by MTE1 into L0A or L0B, by FIX from L0C into GM. "
        "There, transpose=True takes [n, k] into L0B, and scale= stores i32 as f16.",
        (_DST, _SRC),
        _copy,
        shape=_copied_rows,
        effects=Effects(copies=True),
        routine="dma.copy",
        mode="atomic",
        modes=_ATOMIC,
        switches={
            "poll": "poll_copy",
            "pad": "padded_copy",
            "transpose": "transposed_load",
            "scale": "scaled_store",
        },
        variants=cube.COPY_VARIANTS,
    ),
    OpSpec(
        "padded_copy",
        "Loads src, and sets the rest of each row's last block to pad.",
        (_DST, Operand("pad", Use.SCALAR), _SRC),
        _padded_load,
        effects=Effects(copies=True, pads=True),
        routine="dma.padded_copy",
    ),
    OpSpec(
        "poll_copy",
        "Loads src without a race, and gains for its pipe what came before the writes that it sees.",
        (_DST, _SRC),
        _polling_load,
        effects=Effects(copies=True, blocks=True, polls=True),
        routine="polling.load",
    ),
    OpSpec(
        "store",
        "Writes one element of GM on MTE3, without the scalar cache.",
        (_ELEMENT, _VALUE),
        _store,
        routine="dma.store",
        mode="atomic",
        modes=_ATOMIC,
    ),
    OpSpec(
        "flush",
        "Writes back and drops the scalar cache's line that holds element, or all lines.",
        (Operand("element", Use.WATCH, GM, element=True, optional=True),),
        lambda op, arch: Form(S, "FlushLine({element})" if op.args else "FlushCache()"),
        routine="scalar.flush",
        on_any_core=True,
    ),
    OpSpec(
        "signal",
        "Stores value by S and flushes its line. It waits for no pipe. "
        "With nonblocking=True, MTE3 sends it, and S does not wait for it to arrive.",
        (_ELEMENT, _VALUE),
        always(S, "Signal({dst}, {value})"),
        effects=Effects(signals=True),
        routine="scalar.signal",
        dtypes=INTEGERS,
        switches={"nonblocking": "nonblocking_signal"},
    ),
    OpSpec(
        "nonblocking_signal",
        "Writes value on MTE3. Such signals travel at the same time, in no order.",
        (_ELEMENT, _VALUE),
        _store,
        effects=Effects(signals=True),
        routine="dma.store",
        dtypes=INTEGERS,
    ),
    OpSpec(
        "wait_until",
        "Holds S until a comparison such as flag[i] >= n is true, and gives the value seen.",
        (_WORD, Operand("bound", Use.SCALAR)),
        always(S, "WaitUntil<Is::{mode}>({word}, {plain_bound})"),
        effects=Effects(blocks=True),
        routine="waits.wait_until",
        dtypes=INTEGERS,
        returns=Scalar.INT,
        mode="comparison",
        modes=COMPARISON_MODES,
    ),
    OpSpec(
        "poll",
        "Reads word from memory, without waiting. It is ordered after the write that it sees.",
        (_WORD,),
        always(S, "Poll({word})"),
        effects=Effects(blocks=True, polls=True),
        routine="waits.poll",
        dtypes=INTEGERS,
        returns=Scalar.INT,
    ),
    OpSpec(
        "sync_cores",
        "Drains every pipe and waits for all cores of this rank.",
        (),
        always(S, "SyncAll()"),
        effects=Effects(blocks=True, meets_cores=True),
        routine="waits.sync_cores",
    ),
    OpSpec(
        "rdma_put",
        "The NIC copies src, in a window, to dst on any other rank. It waits for no pipe, and src is read later.",
        (_DST, _SRC),
        _rdma_put,
        effects=Effects(copies=True, posted=True),
        routine="nic.put",
    ),
    OpSpec(
        "rdma_signal",
        "The NIC writes value to dst on any other rank, after the earlier writes to that rank.",
        (_DST, _VALUE),
        _rdma_signal,
        effects=Effects(signals=True, posted=True),
        routine="nic.signal",
        dtypes=INTEGERS,
    ),
    OpSpec(
        "cycles",
        "Reads the system counter, which gains asc.CYCLES_PER_US in a microsecond. It orders nothing.",
        (),
        always(S, "GetSystemCycle()"),
        effects=Effects(reads_time=True),
        routine="scalar.cycles",
        on_any_core=True,
        returns=Scalar.INT,
    ),
    OpSpec(
        "comm_flags",
        "Gives the communicator's flag bits, such as 8 for its deterministic switch.",
        (),
        lambda op, arch: Form(S, "CommFlags()", support=("comm_flags",)),
        routine="scalar.comm_flags",
        returns=Scalar.INT,
    ),
)
