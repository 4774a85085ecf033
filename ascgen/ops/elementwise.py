"""The form of an element-wise instruction: the vendor's call for one row, or Map for a tile.

Map is in runtime/device/vector/elementwise.inc.
"""

from __future__ import annotations

from dataclasses import replace

from ascgen.hw.arch import Arch
from ascgen.hw.parts import V
from ascgen.ir import nodes as n
from ascgen.ir.types import I16, DType
from ascgen.ir.views import view_type
from ascgen.ops.issuing import each_row
from ascgen.ops.scratch import vector_scratch
from ascgen.ops.shapes import Rows, broadcast, view_operands
from ascgen.ops.spec import Form
from ascgen.ops.tile_issues import Given, Kind, map_issues
from ascgen.sizes.evaluator import constant

# The place among an op's arguments of each name that a source can have.
_POSITIONS = {"dst": 0, "src": 1, "a": 1, "b": 2}


def is_one_row(op: n.Op) -> bool:
    """Whether its views are single runs of elements, all equally long."""
    rows = broadcast(op)
    return not (rows.axes or rows.columns)


def form(
    op: n.Op,
    arch: Arch,
    instruction: str,
    sources: str,
    last: str = "",
    *,
    lane: DType | None = None,
    mapped: bool = False,
) -> Form:
    """`instruction` takes dst, the operands that `sources` names as tensors, and the C++ `last`.

    With a `lane`, it works on their bytes as that dtype. `mapped` asks for Map even for one row.
    """
    names = ["dst", *sources.split()]
    given = [_operand(op, name)[1] for name in names]
    spreads = any(each.kind is not Kind.TILE for each in given)
    if lane == view_type(view_operands(op)[0]).dtype:
        lane = None
    if is_one_row(op) and not (spreads or lane or mapped):
        args = [*(f"{{{name}}}" for name in names), last, "{count}"]
        cpp = f"{instruction}({', '.join(filter(None, args))})"
        return Form(V, cpp, issues=each_row(instruction))
    types = f"{instruction}Op" + (f", {lane.numpy_name}_t" if lane else "")
    return Form(
        V,
        call(op, f"Map<{types}>", sources, last),
        vector_scratch(arch) if spreads else 0,
        strided=True,
        multiple=lane.itemsize if lane and lane.itemsize > given[0].itemsize else 1,
        support=support(broadcast(op)),
        issues=map_issues(instruction, given, lane.itemsize if lane else None),
        passes=(instruction,),
        routine="" if is_one_row(op) else "vector.map_tiles",
    )


def copy(op: n.Op, arch: Arch) -> Form:
    """A copy within UB, of more than one row."""
    found = form(op, arch, "Adds", "src", lane=I16)
    parts = *found.support, "vector/row_copies"
    return replace(found, cpp=call(op, "CopyRows", "src"), support=parts)


def call(op: n.Op, routine: str, sources: str, last: str = "") -> str:
    """A call of a routine that takes its operands as Map does."""
    args = [_operand(op, name)[0] for name in ("dst", *sources.split())]
    return f"{routine}({', '.join(filter(None, ['{rows}, {length}', *args, last]))})"


def operand(op: n.Op, rows: Rows, name: str, position: int) -> tuple[str, Given]:
    """An argument of `op` as Map takes it: its C++, and what the cost model needs of it."""
    if not isinstance(arg := op.args[position], n.View):
        size = view_type(view_operands(op)[0]).dtype.itemsize
        return f"Uniform({{{name}}})", Given(Kind.UNIFORM, 0, size)
    index = sum(isinstance(each, n.View) for each in op.args[:position])
    pitch = constant(rows.axes[-1].strides[index]) if rows.axes else 0
    alone, with_pitch = f"({{{name}}})", f"({{{name}}}, {{{name}_pitch}})"
    if index in rows.columns:
        kind, cpp = Kind.COLUMN, "Column" + (alone if pitch == 1 else with_pitch)
    else:
        kind, cpp = Kind.TILE, "Row" + alone if pitch == 0 else "Tile" + with_pitch
    return cpp, Given(kind, index, view_type(arg).dtype.itemsize)


def support(rows: Rows) -> tuple[str, ...]:
    """The parts of the support header that Map needs."""
    more = ("vector/columns", "vector/numbering") if rows.columns else ()
    return "vector/elementwise", *more


def _operand(op: n.Op, name: str) -> tuple[str, Given]:
    return operand(op, broadcast(op), name, _POSITIONS[name])
