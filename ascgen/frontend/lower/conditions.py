"""Lowers conditions, and the expressions that may skip an operand: and, or, a < b < c and if-else."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable

from ascgen.frontend.lower import values
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.operands import (
    may_write_memory,
    operands,
    run_python,
    snapshot,
)
from ascgen.frontend.lower.values import NONE, Static, Value, as_scalar, known
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.promotion import COMPARISONS, common_type, convert, operate, select
from ascgen.ir.scalars import BOOL, negation
from ascgen.ir.walk import find
from ascgen.sizes.nodes import ZERO
from ascgen.sizes.operators import OPERATORS

_MAX_REPEATED = 24  # operators in an expression that is written twice


def condition(ctx: Context, node: ast.expr) -> n.Expr:
    with ctx.at(node):
        if isinstance(node, ast.BoolOp):
            return _truth(and_or(ctx, node, functools.partial(condition, ctx)))
        return _truth(ctx.value(node))


def _truth(value: Value) -> n.Expr:
    if fixed := known(value):
        return n.Const(run_python(bool, fixed.value))
    return convert(as_scalar(value), BOOL)


def and_or(ctx: Context, node: ast.BoolOp, lower: Callable[[ast.expr], Value]) -> Value:
    """`lower` gives the value of an operand."""

    def chain(first: ast.expr, *rest: ast.expr) -> Value:
        if not rest:
            return lower(first)
        is_and = isinstance(node.op, ast.And)
        return _short_circuit(ctx, is_and, lower(first), lambda: chain(*rest))

    return chain(*node.values)


def _short_circuit(
    ctx: Context, is_and: bool, first: Value, rest: Callable[[], Value]
) -> Value:
    def needs_rest(value: n.Expr) -> n.Expr:
        return convert(value, BOOL) if is_and else negation(convert(value, BOOL))

    if known(first):
        return rest() if _truth(first) == n.Const(is_and) else first
    a = as_scalar(first)
    with ctx.block(needs_rest(a)) as effects:
        b = as_scalar(rest())
    if effects:
        var = ctx.hold("outcome", convert(a, common_type(a, b)))
        ctx.emit(n.If(needs_rest(var), (*effects, _set(ctx, var, b)), (), ctx.loc))
        return var
    if common_type(a, b) is not BOOL:
        # `a` is written twice. Nested, such copies would double at each level.
        if len(list(find(a, n.Apply))) > _MAX_REPEATED:
            a = ctx.hold("tested", a)
        return select(convert(a, BOOL), *((b, a) if is_and else (a, b)))
    if isinstance(b, n.Const):
        return a if b.value == is_and else b
    return _from_the_left("and" if is_and else "or", a, b)


def _from_the_left(symbol: str, left: n.Expr, right: n.Expr) -> n.Expr:
    """`a and (b and c)` as `(a and b) and c`, which needs no parentheses."""
    if isinstance(right, n.Apply) and right.op == symbol:
        middle, right = right.args
        left = _from_the_left(symbol, left, middle)
    return n.Apply(symbol, (left, right))


def _set(ctx: Context, var: n.Var, value: n.Expr) -> n.Assign:
    return n.Assign(n.Target(var, False), convert(value, var.type), ctx.loc)


def comparison(ctx: Context, node: ast.Compare) -> Value:
    def chain(index: int, left: Value, right: Value) -> Value:
        if index + 1 == len(node.ops):
            return _compare(node.ops[index], left, right)
        following = node.comparators[index + 1]
        if may_write_memory(ctx, following):
            right = snapshot(ctx, right)
        first = _compare(node.ops[index], left, right)
        return _short_circuit(
            ctx, True, first, lambda: chain(index + 1, right, ctx.value(following))
        )

    return chain(0, *operands(ctx, [node.left, node.comparators[0]]))


def _compare(op: ast.cmpop, a: Value, b: Value) -> n.Expr:
    if isinstance(op, (ast.IsNot, ast.NotIn)):
        positive = ast.Is() if isinstance(op, ast.IsNot) else ast.In()
        return negation(_compare(positive, a, b))
    if isinstance(a, n.Expr) and isinstance(b, n.Expr) and type(op) in COMPARISONS:
        return operate(COMPARISONS[type(op)], a, b)
    if (x := known(a)) and (y := known(b)):
        if isinstance(op, ast.In):
            return n.Const(run_python(operator.contains, y.value, x.value))
        if isinstance(op, ast.Is):
            return n.Const(a == b or x == y)
        meaning = OPERATORS[COMPARISONS[type(op)]].meaning
        return _truth(Static(run_python(meaning, x.value, y.value)))
    if isinstance(op, (ast.Is, ast.Eq, ast.NotEq)) and NONE in (a, b):
        other = b if a == NONE else a
        given = other.given if isinstance(other, values.OptionalView) else n.Const(True)
        return given if isinstance(op, ast.NotEq) else negation(given)
    if isinstance(op, ast.In) and isinstance(b, tuple):
        return _is_among(a, b)
    hint = "compare scalars, with ==, < and the like, or write `in` with a tuple"
    if type(op) in COMPARISONS and any(isinstance(v, n.View) for v in (a, b)):
        hint = "compare one element, or make a mask of u8 with asc.compare(mask, a < b)"
    raise Invalid(
        f"cannot compare {values.describe(a)} with {values.describe(b)} like this", hint
    )


def _is_among(value: Value, items: tuple[Value, ...]) -> n.Expr:
    if len(items) > 16:  # in halves, which nest less deeply
        halves = items[: len(items) // 2], items[len(items) // 2 :]
        return operate("or", *(_compare(ast.In(), value, half) for half in halves))
    tests = [_compare(ast.Eq(), value, item) for item in items] or [n.Const(False)]
    return functools.reduce(functools.partial(operate, "or"), tests)


def if_else(ctx: Context, node: ast.IfExp) -> Value:
    test = condition(ctx, node.test)
    if isinstance(test, n.Const):
        return ctx.value(node.body if test.value else node.orelse)

    def branch(node: ast.expr, holds: n.Expr) -> tuple[list[n.Stmt], n.Expr]:
        with ctx.block(holds) as effects, ctx.at(node):
            if isinstance(value := ctx.value(node), n.View | values.RecordView):
                raise Invalid(
                    "a view cannot be chosen at run time",
                    "choose its index instead, or call a helper from an if and its else",
                )
            return effects, as_scalar(value)

    then, a = branch(node.body, test)
    otherwise, b = branch(node.orelse, negation(test))
    if not (then or otherwise):
        return select(test, a, b)
    var = ctx.hold("chosen", convert(ZERO, common_type(a, b)))
    blocks = (*then, _set(ctx, var, a)), (*otherwise, _set(ctx, var, b))
    ctx.emit(n.If(test, *blocks, ctx.loc))
    return var
