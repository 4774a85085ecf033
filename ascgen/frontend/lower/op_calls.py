"""Lowers a call of an entry in the op table."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, Signature

from ascgen.frontend.lower import values
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import argument_nodes, arguments, operands
from ascgen.frontend.lower.padding import padded_load
from ascgen.frontend.lower.values import NONE, RecordView, Value, as_view
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Invalid, counted, listing
from ascgen.ir.expr_printer import as_text
from ascgen.ir.promotion import COMPARISONS, convert
from ascgen.ops.checks import check_arguments, check_op
from ascgen.ops.spec import OpSpec, Use
from ascgen.ops.table import OPS, rows_of, switched_operand
from ascgen.sizes.evaluator import constant, fixed_value
from ascgen.sizes.operators import MIRRORED


def op_signature(spec: OpSpec) -> Signature:
    def parameter(name: str, optional: bool, default: int | None = None) -> Parameter:
        is_needed = not optional and default is None
        given = Parameter.empty if is_needed else default
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=given)

    parameters = [parameter(o.name, o.optional, o.default) for o in spec.operands]
    if spec.compares:
        parameters[-2:] = [parameter("condition", optional=False)]
    elif spec.mode:
        parameters.append(parameter(spec.mode, optional=True))
    if spec.takes_axis:  # as in NumPy, one value comes from all axes
        parameters.append(parameter("axis", True, None if spec.returns else -1))
    for name in spec.switches:
        off = None if switched_operand(spec, name) else False
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=off))
    return Signature(parameters)


def op_call(spec: OpSpec, signature: Signature, ctx: Context, node: ast.Call) -> Value:
    mode = None
    if spec.compares:
        lower = _awaited_comparison if spec.effects.blocks else _masked_comparison
        mode, given = lower(ctx, spec, *argument_nodes(signature, node).args)
    else:
        unloaded = [each.name for each in spec.operands if each.is_view]
        switched = (switched_operand(spec, name) for name in spec.switches)
        unloaded += [each.name for each in switched if each and each.is_view]
        bound = arguments(ctx, signature, node, unloaded).arguments
        if spec.mode and bound[spec.mode] != NONE:
            mode = values.as_static(bound[spec.mode], str, "a string") or repr("")
        called, spec = spec, _switched(spec, bound, mode)
        given = [bound[each.name] for each in spec.operands]
        if called.takes_axis:
            last = [each.name for each in spec.operands if each.is_view][-1]
            _check_axis(called, spec, bound["axis"], as_view(bound[last]))
    op = n.Op(spec.name, _ir_arguments(spec, given), ctx.loc, mode)
    for name, applies in spec.variants.items():
        if applies(op):
            op = replace(op, name=name)
    if spec.effects.pads:
        padded_load(ctx, op)
        return NONE
    if spec.with_bounds:
        # These errors show the views as they are written. The form needs the bounds.
        check_arguments(op)
        rows_of(op)
        op = spec.with_bounds(op, ctx.module.bounds())
    if not (result := check_op(op, ctx.module.arch)):
        ctx.emit(op)
        return NONE
    var = ctx.temporary(f"{spec.result_name or spec.name}_value", result)
    ctx.emit(replace(op, target=n.Target(var, True)))
    return var


def _switched(spec: OpSpec, bound: Mapping[str, Value], mode: str | None) -> OpSpec:
    """The entry that a call with these arguments stands for."""
    used = []
    for name in spec.switches:
        value = bound[name]
        is_on = fixed_value(value) if isinstance(value, n.Expr) else None
        if switched_operand(spec, name):
            is_on = value != NONE
        elif not isinstance(is_on, bool):
            raise Invalid(
                f"{name}= takes True or False, and must be known when the kernel is compiled",
                f"write {name}=True, or branch between two calls",
            )
        if is_on:
            used.append(name)
    chosen = OPS[spec.switches[used[0]]] if used else spec
    if spec.mode and mode and not chosen.mode:
        used.append(spec.mode)
    if len(used) > 1:
        raise Invalid(f"asc.{spec.name} takes {used[0]}= or {used[1]}=, not both")
    return chosen


def _check_axis(called: OpSpec, chosen: OpSpec, axis: Value, src: n.View) -> None:
    """An entry that gives S a value works on all axes at once, and any other on the last."""
    name, text = f"asc.{called.name}", as_text(src)
    depth = len(views.view_type(src).shape)
    if axis == NONE:
        if depth > 1 and not chosen.returns:
            raise Invalid(
                f"{name} works along the last axis here, and {text} has {depth} axes",
                f"write axis=-1, or use {text}.reshape(-1) as one row",
            )
        return
    number = fixed_value(axis) if isinstance(axis, n.Expr) else None
    if type(number) is not int:
        raise Invalid(
            "axis= takes one integer, and must be known when the kernel is compiled",
            "write axis=-1",
        )
    if not -max(depth, 1) <= number < max(depth, 1):
        raise Invalid(
            f"{text} has {counted(depth, 'axis')}, so it has no axis {number}",
            "write axis=-1",
        )
    if number not in (-1, max(depth - 1, 0)):
        raise Invalid(
            f"{name} works only along the last axis, not along axis {number} of {text}",
            "to combine rows, loop over them with an element-wise operation, as in "
            f"asc.add(total, total, {text}[i]); or transpose with asc.gather",
        )
    if depth > 1 and chosen.returns:
        raise Invalid(
            f"{name} along an axis of {text} gives a value for each row, which needs a buffer",
            f"write {name}({text}, axis=-1, out=results)",
        )


def _ir_arguments(spec: OpSpec, given: list[Value]) -> tuple[n.Expr | n.View, ...]:
    args: list[n.Expr | n.View] = []
    for operand, value in zip(spec.operands, given, strict=True):
        if operand.optional and value == NONE:
            continue
        if operand.is_view or isinstance(value, n.View):
            args.append(as_view(value))
        elif operand.scalar:
            args.append(convert(values.as_scalar(value), operand.scalar))
        elif operand.use is Use.READ_OR_SCALAR and _stays_a_view(value, args):
            args.append(as_view(value))
        else:
            before = zip(spec.operands, args, strict=False)
            data = [arg for own, arg in before if not own.dtype]  # no mask
            last = [each for each in data if isinstance(each, n.View)][-1]
            args.append(values.as_element(value, last))
    records = {each.record for each in given if isinstance(each, RecordView)}
    if len(records) > 1:
        raise Invalid(
            f"{listing(sorted(each.name for each in records))} are different records",
            "move one field at a time, or convert with .view(record)",
        )
    return tuple(args)


def _stays_a_view(value: Value, before: list[n.Expr | n.View]) -> bool:
    """If dst is one element, so is the first source: asc.add(t[0], t[0], 1) needs no load by S."""
    if len(before) != 1 or not isinstance(value, n.Load):
        return False
    dst, source = views.view_type(as_view(before[0])), views.view_type(value.view)
    return source.space is dst.space and all(constant(size) == 1 for size in dst.shape)


def _masked_comparison(
    ctx: Context, spec: OpSpec, mask: ast.expr, condition: ast.expr
) -> tuple[str, list[Value]]:
    """The operator and the operands of `mask, a < b`, with a view on the left."""
    match condition:
        case ast.Compare(left, [op], [right]) if type(op) in COMPARISONS:
            symbol = COMPARISONS[type(op)]
            match operands(ctx, [mask, left, right], unloaded=[mask]):
                case [bits, a, b] if isinstance(a, n.View):
                    return symbol, [bits, a, b]
                case [bits, a, b]:
                    return MIRRORED[symbol], [bits, b, a]
    raise Invalid(
        f"asc.{spec.name} takes a mask and one comparison",
        f"write asc.{spec.name}(mask, a < b), where a or b is a view",
        "syntax",
    )


def _awaited_comparison(
    ctx: Context, spec: OpSpec, condition: ast.expr
) -> tuple[str, list[Value]]:
    """The operator and the operands of `word >= bound`, whichever way round it is written."""
    match condition:
        case ast.Compare(left, [op], [right]) if type(op) in COMPARISONS:
            symbol = COMPARISONS[type(op)]
            word, bound = operands(ctx, [left, right], unloaded=[left, right])
            if _likeness_to_a_flag(bound) > _likeness_to_a_flag(word):
                word, bound, symbol = bound, word, MIRRORED[symbol]
            if isinstance(bound, n.View):
                bound = values.view_or_load(bound)
            if isinstance(word, n.View):
                return symbol, [word, bound]
    raise Invalid(
        f"asc.{spec.name} takes one comparison of one element",
        f"write asc.{spec.name}(flags[i] >= n), once for each flag",
        "syntax",
    )


def _likeness_to_a_flag(value: Value) -> int:
    """How likely a side of a comparison is to be the word that another core writes."""
    if not isinstance(value, n.View):
        return 0
    kind = views.root(value).type
    if kind.space is not GM:
        return 1
    return 3 if kind.writable else 2
