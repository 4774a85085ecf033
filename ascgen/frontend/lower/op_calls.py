"""Lowers a call of an entry in the op table."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter, Signature

from ascgen.frontend.lower import values
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import argument_nodes, arguments, operands
from ascgen.frontend.lower.values import NONE, RecordView, Value, as_view
from ascgen.hw.parts import GM
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.promotion import COMPARISONS
from ascgen.ops.checks import check_op
from ascgen.ops.spec import OpSpec
from ascgen.ops.table import OPS
from ascgen.sizes.evaluator import fixed_value
from ascgen.sizes.operators import MIRRORED


def op_signature(spec: OpSpec) -> Signature:
    def parameter(name: str, optional: bool) -> Parameter:
        default = None if optional else Parameter.empty
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default)

    parameters = [parameter(each.name, each.optional) for each in spec.operands]
    if spec.compares:
        parameters[-2:] = [parameter("condition", optional=False)]
    elif spec.mode:
        parameters.append(parameter(spec.mode, optional=True))
    for name in spec.switches:
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=False))
    return Signature(parameters)


def op_call(spec: OpSpec, signature: Signature, ctx: Context, node: ast.Call) -> Value:
    mode = None
    if spec.compares:
        lower = _awaited_comparison if spec.effects.blocks else _masked_comparison
        mode, given = lower(ctx, spec, *argument_nodes(signature, node).args)
    else:
        unloaded = [each.name for each in spec.operands if each.is_view]
        bound = arguments(ctx, signature, node, unloaded)
        given = list(bound.args)
        if spec.mode and (chosen := given.pop()) != NONE:
            mode = values.as_static(chosen, str, "a string") or repr("")
        spec = _switched(spec, bound.kwargs, mode)
    op = n.Op(spec.name, _ir_arguments(spec, given), ctx.loc, mode)
    if not (result := check_op(op, ctx.module.arch)):
        ctx.emit(op)
        return NONE
    var = ctx.temporary(f"{spec.result_name or spec.name}_value", result)
    ctx.emit(replace(op, target=n.Target(var, True)))
    return var


def _switched(spec: OpSpec, switches: Mapping[str, Value], mode: str | None) -> OpSpec:
    """The entry that a call with these switches stands for."""
    for name, value in switches.items():
        is_on = fixed_value(value) if isinstance(value, n.Expr) else None
        if not isinstance(is_on, bool):
            raise Invalid(
                f"{name}= takes True or False, and must be known when the kernel is compiled",
                f"write {name}=True, or branch between two calls",
            )
        if is_on:
            chosen = OPS[spec.switches[name]]
            if mode and not chosen.mode:
                raise Invalid(
                    f"asc.{spec.name} takes {name}= or {spec.mode}=, not both"
                )
            return chosen
    return spec


def _ir_arguments(spec: OpSpec, given: list[Value]) -> tuple[n.Expr | n.View, ...]:
    args: list[n.Expr | n.View] = []
    for operand, value in zip(spec.operands, given, strict=True):
        if operand.optional and value == NONE:
            continue
        if operand.is_view or isinstance(value, n.View):
            args.append(as_view(value))
        else:
            args.append(values.as_element(value, as_view(args[-1])))
    records = {each.record for each in given if isinstance(each, RecordView)}
    if len(records) > 1:
        raise Invalid(
            f"{listing(sorted(each.name for each in records))} are different records",
            "move one field at a time, or convert with .view(record)",
        )
    return tuple(args)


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
