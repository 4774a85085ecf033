"""The operations that move data, and those that cores and ranks talk with."""

from __future__ import annotations

from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.scalars import COMPARISONS
from ascgen.ir.types import BF16, DTYPES, F16, F32, I8, I16, I32, Pipe, Space
from ascgen.ir.views import view_type
from ascgen.ops.chips import STORE_SCRATCH
from ascgen.ops.spec import Form, Kind, Operand, OpSpec, Use, always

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
        modes=dict(zip(COMPARISONS, "LT LE GT GE EQ NE".split(), strict=True)),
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
)
