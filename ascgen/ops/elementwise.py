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
from ascgen.ops.issuing import each_row, needs_option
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
        listed, issues = ", ".join(filter(None, args)), each_row(instruction)
        if needs_option(instruction, arch):
            found = Form(V, f"{instruction}Op::Issue({listed})", issues=issues)
            return passing(found, arch, instruction)
        return Form(V, f"{instruction}({listed})", issues=issues)
    types = f"{instruction}Op" + (f", {lane.numpy_name}_t" if lane else "")
    found = Form(
        V,
        call(op, f"Map<{types}>", sources, last),
        vector_scratch(arch) if spreads else 0,
        strided=True,
        multiple=lane.itemsize if lane and lane.itemsize > given[0].itemsize else 1,
        support=support(broadcast(op), arch),
        issues=map_issues(instruction, given, lane.itemsize if lane else None, arch),
        routine="" if is_one_row(op) else "vector.map_tiles",
    )
    return passing(found, arch, instruction)


def passing(found: Form, arch: Arch, *instructions: str) -> Form:
    """`found`, with a struct such as AddOp for each of the `instructions`."""
    plain = tuple(each for each in instructions if not needs_option(each, arch))
    more = () if plain == instructions else ("vector/subnormals",)
    return replace(found, passes=plain, support=(*found.support, *more))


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


def support(rows: Rows, arch: Arch) -> tuple[str, ...]:
    """The parts of the support header that Map needs."""
    if not rows.columns:
        return ("vector/elementwise",)
    how = "in_parts" if arch.vector.gathers_by_16_bits else "gathered"
    more = "vector/columns", f"vector/columns_{how}", "vector/numbering"
    return "vector/elementwise", *more


def _operand(op: n.Op, name: str) -> tuple[str, Given]:
    return operand(op, broadcast(op), name, _POSITIONS[name])
