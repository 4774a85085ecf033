"""The operations that move data, and those that cores and ranks talk with."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.spell import spell
from ascgen.ir.types import BF16, DTYPES, F16, F32, I8, I16, I32, Pipe, Space
from ascgen.ir.views import element, split_peer, view_type
from ascgen.ops.chips import STORE_SCRATCH
from ascgen.ops.rows import rows
from ascgen.ops.spec import COMPARISON_MODES, Form, Kind, Operand, OpSpec, Use, always

ATOMIC_DTYPES = (I8, I16, I32, F16, BF16, F32)
_INTEGERS = tuple(dtype for dtype in DTYPES.values() if not dtype.is_float)
_ATOMIC = {"add": "SetAtomicAdd"}
_DST, _VALUE = Operand("dst", Use.WRITE), Operand("value", Use.SCALAR)


def _check_atomic(op: n.Op) -> None:
    assert isinstance(op.args[0], n.View)
    dst = view_type(op.args[0])
    if op.mode and dst.space is not Space.GM:
        raise Invalid("only a copy to GM can be atomic", "in UB, use asc.add")
    if op.mode and dst.dtype not in ATOMIC_DTYPES:
        raise Invalid(
            f"the hardware has no atomic add of {dst.dtype}",
            f"use {listing(ATOMIC_DTYPES, 'or')}",
        )


def _copy(op: n.Op) -> Form:
    _check_atomic(op)
    match [view_type(arg).space for arg in op.args if isinstance(arg, n.View)]:
        case [Space.UB, Space.GM]:
            return Form(Pipe.MTE2, "CopyIn({dst}, {src}, {extent})")
        case [Space.GM, Space.UB]:
            name = "AddOut" if op.mode else "CopyOut"
            return Form(Pipe.MTE3, name + "({dst}, {src}, {extent})")
        case [Space.UB, Space.UB]:
            return Form(Pipe.V, "CopyWithin({dst}, {src}, {extent})")
    raise Invalid(
        "the hardware cannot copy from GM to GM",
        "copy into an asc.buffer, call asc.sync(asc.MTE2, asc.MTE3), and copy out of it",
    )


def _store(op: n.Op) -> Form:
    _check_atomic(op)
    name = "AddElement" if op.mode else "StoreElement"
    return Form(Pipe.MTE3, name + "({dst}, {value})", STORE_SCRATCH)


def _need_peer(op: n.Op) -> n.View:
    dst = op.args[0]
    assert isinstance(dst, n.View)
    if split_peer(dst)[1] is None:
        raise Invalid(
            f"asc.{op.name} writes to a peer, but {spell(dst)} names none",
            "write .at(rank) in the call itself, on a window or a view of one",
        )
    return dst


def _rdma_put(op: n.Op) -> Form:
    dst, src = _need_peer(op), op.args[1]
    assert isinstance(src, n.View)
    if not view_type(src).symmetric:
        raise Invalid(
            f"the NIC cannot read {spell(src)}, which is not in this rank's windows",
            "copy it to an asc.window first, and call asc.sync(asc.MTE3, asc.S)",
        )
    if rows([dst, src]).axes:
        raise Invalid(
            "an RDMA write moves one run of bytes, and these views have gaps",
            "put one row at a time",
        )
    return Form(Pipe.S, "RdmaPut({dst}, {src}, {extent}, {peer})")


def _rdma_signal(op: n.Op) -> Form:
    element(_need_peer(op))
    return Form(Pipe.S, "RdmaSignal({dst}, {value}, {peer})")


OPS = (
    OpSpec(
        "copy",
        Kind.COPY,
        (_DST, Operand("src", Use.READ)),
        "Moves the elements of src to dst: by MTE2 into UB, by MTE3 into GM, by V within UB.",
        _copy,
        mode="atomic",
        modes=_ATOMIC,
    ),
    OpSpec(
        "store",
        Kind.WORD,
        (_DST, _VALUE),
        "Writes one element of GM by MTE3, past the scalar cache.",
        _store,
        mode="atomic",
        modes=_ATOMIC,
    ),
    OpSpec(
        "flush",
        Kind.WORD,
        (Operand("element", Use.READ, optional=True),),
        "Writes back and drops the scalar cache's line that holds element, or all lines.",
        lambda op: Form(Pipe.S, "FlushLine({element})" if op.args else "FlushCache()"),
    ),
    OpSpec(
        "signal",
        Kind.WORD,
        (_DST, _VALUE),
        "Stores value by S and flushes its line. It waits for no pipe.",
        always(Pipe.S, "Signal({dst}, {value})"),
        _INTEGERS,
    ),
    OpSpec(
        "wait_until",
        Kind.WORD,
        (Operand("word", Use.READ), Operand("bound", Use.SCALAR)),
        "Holds S until a comparison such as flag[i] >= n is true, and gives the value seen.",
        always(Pipe.S, "WaitUntil<Is::{mode}>({word}, {plain_bound})"),
        _INTEGERS,
        mode="comparison",
        modes=COMPARISON_MODES,
        returns=True,
        blocks=True,
    ),
    OpSpec(
        "poll",
        Kind.WORD,
        (Operand("word", Use.READ),),
        "Reads word afresh, without waiting, and gains what came before the write that it sees.",
        always(Pipe.S, "Poll({word})"),
        _INTEGERS,
        returns=True,
        blocks=True,
    ),
    OpSpec(
        "sync_cores",
        Kind.WORD,
        (),
        "Drains every pipe and waits for all cores of this rank.",
        always(Pipe.S, "SyncAll()"),
        blocks=True,
    ),
    OpSpec(
        "rdma_put",
        Kind.POST,
        (_DST, Operand("src", Use.READ)),
        "Has the NIC copy src, in a window, to dst on any other rank. It waits for no pipe, and src is read later.",
        _rdma_put,
    ),
    OpSpec(
        "rdma_signal",
        Kind.POST,
        (_DST, _VALUE),
        "Has the NIC write value to dst on any other rank, after the earlier writes to that rank.",
        _rdma_signal,
        _INTEGERS,
    ),
    OpSpec(
        "cycles",
        Kind.WORD,
        (),
        "Reads the system counter, which counts 50 times in a microsecond. It orders nothing.",
        always(Pipe.S, "GetSystemCycle()"),
        returns=True,
    ),
    OpSpec(
        "comm_flags",
        Kind.WORD,
        (),
        "Gives the communicator's flag bits, such as 8 for its deterministic switch.",
        always(Pipe.S, "CommFlags()"),
        returns=True,
    ),
)
