"""An operation as Python source: a call of its routine.

The routine gets the site, and then each operand: a scalar's value, or a view's memory and first
byte as a pair. Unless all views are declared as single elements, `rows` comes before the operands.
An operation on tiles gets no `rows`, and a `Matrix` for each view.
"""

from __future__ import annotations

from collections.abc import Iterator

from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ops.row_layout import one_row
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import effects_of, rows_of
from ascgen.sim.site import OpSite
from ascgen.sim.to_python.expressions import Expressions
from ascgen.sizes.evaluator import constant


def operation(python: Expressions, site: OpSite) -> Iterator[str]:
    if site.on_tiles:
        yield from _tile_operation(python, site)
        return
    op, spec = site.op, site.spec
    places: list[str] = []
    # Addresses come first, as their guards give the clearer message.
    for view in view_operands(op):
        own, peer = views.split_peer(view) if spec.effects.posted else (view, None)
        place = f"({python.place(own)})"
        if peer:
            place = f"c.nic.on_peer({place}, {python.expr(peer)})"
        places.append(f"p{len(places)}")
        yield f"{places[-1]} = {place}"
    args, left, rows = [python.constant(site)], iter(places), None
    args += [next(left) if isinstance(a, n.View) else python.expr(a) for a in op.args]
    if not all(operand.element for operand in site.operands):
        yield from _rows(python, site)
        rows = "rows"
        args.insert(1, "rows")
    call = f"c.{site.form.routine or spec.routine}({', '.join(args)})"
    if spec.effects.blocks:
        call = f"yield from {call}"
    result = python.expr(op.target.var) if op.target else "result"
    yield f"{result} = {call}"
    if python.observed:
        if site.columns:
            rows = f"rows.placed({', '.join(f'{place}[1]' for place in places)})"
        yield f"o.operation({args[0]}, [{', '.join(places)}], {rows}, {result})"


def _tile_operation(python: Expressions, site: OpSite) -> Iterator[str]:
    names: list[str] = []
    for view in view_operands(site.op):
        kind = views.view_type(view)
        rows, columns = (python.expr(size, False) for size in kind.shape)
        pitch = f"{python.expr(kind.strides[0], False)} * {kind.dtype.itemsize}"
        names.append(f"p{len(names)}")
        yield f"{names[-1]} = Matrix({python.place(view)}, {rows}, {columns}, {pitch})"
    yield from _equal_sizes(python, site)
    where, left = python.constant(site), iter(names)
    args = (
        next(left) if isinstance(a, n.View) else python.expr(a) for a in site.op.args
    )
    yield f"c.{site.spec.routine}({where}, {', '.join(args)})"
    if python.observed:
        yield f"o.tile_operation({where}, [{', '.join(names)}])"


def _equal_sizes(python: Expressions, site: OpSite) -> Iterator[str]:
    for pair in rows_of(site.op).equal:
        a, b = (python.expr(size, False) for size in pair)
        yield f"if {a} != {b}: faults.unequal({a}, {b})"


def _rows(python: Expressions, site: OpSite) -> Iterator[str]:
    """Checks the shapes, and sets the variable `rows`."""
    rows = rows_of(site.op)
    yield from _equal_sizes(python, site)
    for pair in rows.at_most:
        a, b = (python.expr(size, False) for size in pair)
        yield f"if {a} > {b}: faults.too_many({site.op.name!r}, {a}, {b})"
    yield f"length = {python.expr(rows.length, False)}"
    if (multiple := site.form.multiple) > 1:
        size = f"length * {site.codec.size}"
        yield f"if {size} % {multiple}: faults.uneven({_described(site.op)!r}, {multiple}, {size})"
    lengths = axes = ""
    for each in rows.lengths:
        same = each == rows.length
        lengths += "length, " if same else f"{python.expr(each, False)}, "
    for axis in rows.axes:
        strides = zip(axis.strides, site.dtypes, strict=True)
        steps = "".join(f"{python.expr(s, False)} * {t.itemsize}, " for s, t in strides)
        axes += f"({python.expr(axis.count, False)}, ({steps})), "
    fixed = list(map(constant, (rows.length, *rows.lengths)))
    if axes:
        yield f"rows = RowLayout(length, ({lengths}), ({axes}))"
    elif None not in fixed:
        yield f"rows = {python.constant(one_row(*fixed))}"
    else:
        yield f"rows = one_row(length, {lengths})"


def _described(op: n.Op) -> str:
    spaces = [views.view_type(view).space for view in view_operands(op)]
    dst, src = spaces[0], spaces[-1]
    if not effects_of(op).copies:
        return f"asc.{op.name}"
    return f"a {op.name} " + (f"within {dst}" if src is dst else f"from {src} to {dst}")
