"""One use of an op-table entry as C++, with loops over the rows that it cannot take at once."""

from __future__ import annotations

from dataclasses import replace

from ascgen.emit.device.values import Values
from ascgen.emit.expressions import SHIFT
from ascgen.emit.text import indented, string
from ascgen.hw.arch import Arch
from ascgen.hw.parts import V
from ascgen.ir import nodes as n
from ascgen.ir import tiles, views
from ascgen.ir.scalars import BOOL, INT, type_of
from ascgen.ops.shapes import view_operands
from ascgen.ops.spec import Form
from ascgen.ops.table import OPS, data_operands, form_of, rows_of
from ascgen.sizes import algebra
from ascgen.sizes.nodes import ZERO


def instruction(values: Values, op: n.Op, arch: Arch) -> list[str]:
    spec, form, operands = OPS[op.name], form_of(op, arch), view_operands(op)
    if form.sizes:
        return [_on_tiles(values, op, form)]
    fields = {"mode": spec.modes.get(op.mode or "", "")}
    if spec.effects.posted:
        local, peer = views.split_peer(operands[0])
        assert peer
        op, fields["peer"] = replace(op, args=(local, *op.args[1:])), values.text(peer)
    offsets: list[n.Expr] = [ZERO] * len(operands)
    loops = []
    rows = rows_of(op)
    axes, length = list(rows.axes), values.text(rows.length)
    fields["count"] = values.int32(rows.length)
    fields["extent"] = length
    fields["length"], fields["rows"], pitches = length, "1", ["0"] * len(operands)
    if axes and form.strided:
        inner = axes.pop()
        fields["rows"], *pitches = map(values.text, (inner.count, *inner.strides))
        fields["extent"] = ", ".join([length, fields["rows"], *pitches])
    for depth, axis in enumerate(axes):
        row = values.invent("row", INT, depth)
        name, stop = values.text(row), values.code(axis.count).above(SHIFT)
        loops.append(f"for (int64_t {name} = 0; {name} < {stop}; ++{name}) {{")
        steps = (algebra.mul(row, stride) for stride in axis.strides)
        offsets = list(map(algebra.add, offsets, steps))
    further = zip(offsets, pitches, rows.lengths, strict=True)
    for operand, arg in zip(spec.operands, op.args, strict=False):
        if isinstance(arg, n.View):
            offset, fields[f"{operand.name}_pitch"], own = next(further)
            if f"{{{operand.name}_length}}" in form.cpp:
                fields[f"{operand.name}_length"] = values.text(own)
            fields[operand.name] = values.view(arg, offset)
        else:
            dtype = views.view_type(data_operands(op)[-1]).dtype
            fields[operand.name] = values.cast(arg, dtype)
            fields[f"minus_{operand.name}"] = values.cast(n.Apply("neg", (arg,)), dtype)
            fields[f"plain_{operand.name}"] = values.text(arg)
    lines = [form.cpp.format_map(fields) + ";"]
    for loop in reversed(loops):
        lines = [loop, *indented(lines), "}"]
    if _needs_guard(op, form, arch) and values.facts.of(rows.length)[0] <= 0:
        filled = values.text(n.Apply(">", (rows.length, ZERO)))
        lines = [f"if ({filled}) {{", *indented(lines), "}"]
    return lines


def _needs_guard(op: n.Op, form: Form, arch: Arch) -> bool:
    """Against a count of 0. A routine that takes rows or gives a value sees to that itself."""
    is_bare = form.pipe is V and not (form.strided or OPS[op.name].returns)
    return is_bare and not arch.vector.ignores_zero_count


def _on_tiles(values: Values, op: n.Op, form: Form) -> str:
    """The routines of a cube core take whole matrices, and a tile by its first byte."""
    fields = {name: values.text(size) for name, size in form.sizes.items()}
    for operand, arg in zip(OPS[op.name].operands, op.args, strict=True):
        if isinstance(arg, n.Expr):
            fields[operand.name] = values.text(arg)
        else:
            is_tile = views.view_type(arg).space.is_tiled
            fields[operand.name] = values.view(
                tiles.place(arg).origin if is_tile else arg
            )
    return form.cpp.format_map(fields) + ";"


def printed(values: Values, line: n.Print) -> str:
    def argument(part: str | n.Expr | n.View) -> str:
        if isinstance(part, str):
            return string(part)
        if isinstance(part, n.Expr):
            text = values.text(part)
            return f"static_cast<bool>({text})" if type_of(part) is BOOL else text
        kind = views.view_type(part)
        sizes = (s for axis in zip(kind.shape, kind.strides, strict=True) for s in axis)
        return f"Elements({', '.join([values.view(part), *map(values.text, sizes)])})"

    return f"ASCGEN_PRINT({', '.join(map(argument, line.parts or ['']))});"
