"""Lowers the expressions that may skip an operand: and, or, comparisons and if-else."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable

from ascgen.frontend.expressions import Expressions
from ascgen.frontend.values import NONE, Static, Value, describe, known
from ascgen.frontend.wrappers import Maybe, Records
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.promotion import (
    COMPARISONS,
    common_type,
    convert,
    operate,
    select,
)
from ascgen.ir.scalars import BOOL, negation
from ascgen.ir.walk import find
from ascgen.sizes.nodes import ZERO
from ascgen.sizes.operators import OPERATORS

_MAX_REPEATED = 24  # operators in an expression that is written twice


class Logic(Expressions):
    def logic(
        self,
        node: ast.BoolOp | ast.Compare | ast.IfExp,
        lower: Callable[[ast.expr], Value],
    ) -> Value:
        """`lower` gives the value of an operand of `and` or `or`."""
        if isinstance(node, ast.BoolOp):
            return self._either(node.op, node.values, lower)
        if isinstance(node, ast.Compare):
            return self._chain(node.left, None, node.ops, node.comparators)
        return self._choice(node)

    def _either(
        self, op: ast.boolop, items: list[ast.expr], lower: Callable[[ast.expr], Value]
    ) -> Value:
        first = lower(items[0])
        if len(items) == 1:
            return first
        return self._short_circuit(
            isinstance(op, ast.And), first, lambda: self._either(op, items[1:], lower)
        )

    def _short_circuit(
        self, both: bool, first: Value, rest: Callable[[], Value]
    ) -> Value:
        if known(first):
            return rest() if self.truth(first) == n.Const(both) else first
        a = self.as_scalar(first)
        true = convert(a, BOOL)
        with self.block(true if both else negation(true)) as effects:
            b = self.as_scalar(rest())
        if effects:
            var = self.hold("outcome", convert(a, common_type(a, b)))
            effects.append(
                n.Assign(n.Target(var, False), convert(b, var.type), self.loc)
            )
            test = convert(var, BOOL)
            self.emit(
                n.If(test if both else negation(test), tuple(effects), (), self.loc)
            )
            return var
        if common_type(a, b) is not BOOL:
            a = self._repeatable(a)
            return select(convert(a, BOOL), *((b, a) if both else (a, b)))
        if isinstance(b, n.Const):
            return a if b.value == both else b
        symbol = "and" if both else "or"

        # Python's `a and b and c` is one flat list, which reads best from the left.
        def attach(left: n.Expr, right: n.Expr) -> n.Expr:
            if isinstance(right, n.Apply) and right.op == symbol:
                return n.Apply(symbol, (attach(left, right.args[0]), right.args[1]))
            return n.Apply(symbol, (left, right))

        return attach(a, b)

    def _repeatable(self, expr: n.Expr) -> n.Expr:
        """`expr` for use in two places. Nested, such copies would double at each level."""
        large = len(list(find(expr, n.Apply))) > _MAX_REPEATED
        return self.hold("tested", expr) if large else expr

    def _chain(
        self,
        node: ast.expr,
        left: Value | None,
        ops: list[ast.cmpop],
        rest: list[ast.expr],
    ) -> Value:
        if left is None:
            left, right = self.operands([node, rest[0]])
        else:
            right = self.value(rest[0])
        if len(ops) == 1:
            return self._compare(ops[0], left, right)
        if self.may_act(rest[1]):
            right = self.settled(right)
        return self._short_circuit(
            True,
            self._compare(ops[0], left, right),
            lambda: self._chain(rest[0], right, ops[1:], rest[1:]),
        )

    def _compare(self, op: ast.cmpop, a: Value, b: Value) -> n.Expr:
        if isinstance(op, (ast.IsNot, ast.NotIn)):
            positive = ast.Is() if isinstance(op, ast.IsNot) else ast.In()
            return negation(self._compare(positive, a, b))
        if isinstance(a, n.Expr) and isinstance(b, n.Expr) and type(op) in COMPARISONS:
            return operate(COMPARISONS[type(op)], a, b)
        x, y = known(a), known(b)
        if x and y and isinstance(op, ast.In):
            return n.Const(bool(self.python(operator.contains, y.value, x.value)))
        if x and y and isinstance(op, ast.Is):
            return n.Const(a == b or x == y)
        if x and y:
            meaning = OPERATORS[COMPARISONS[type(op)]].meaning
            return self.truth(Static(self.python(meaning, x.value, y.value)))
        if isinstance(op, (ast.Is, ast.Eq, ast.NotEq)) and NONE in (a, b):
            if isinstance(other := b if a == NONE else a, Maybe):
                return (
                    other.given if isinstance(op, ast.NotEq) else negation(other.given)
                )
            return n.Const(isinstance(op, ast.NotEq))
        if isinstance(op, ast.In) and isinstance(b, tuple):
            if not b:
                return n.Const(False)
            if len(b) > 16:  # in halves, which nest less deeply
                halves = b[: len(b) // 2], b[len(b) // 2 :]
                return operate("or", *(self._compare(op, a, half) for half in halves))
            found = self._compare(ast.Eq(), a, b[0])
            for item in b[1:]:
                found = operate("or", found, self._compare(ast.Eq(), a, item))
            return found
        hint = "compare scalars, with ==, < and the like, or write `in` with a tuple"
        if type(op) in COMPARISONS and any(isinstance(v, n.View) for v in (a, b)):
            hint = "compare one element, or make a mask of u8 with asc.compare(mask, a < b)"
        raise Invalid(
            f"cannot compare {describe(a)} with {describe(b)} like this", hint
        )

    def _choice(self, node: ast.IfExp) -> Value:
        test = self.condition(node.test)
        if isinstance(test, n.Const):
            return self.value(node.body if test.value else node.orelse)
        blocks, results = [], []
        for branch, holds in (node.body, test), (node.orelse, negation(test)):
            with self.block(holds) as effects, self.at(branch):
                if isinstance(value := self.value(branch), n.View | Records):
                    raise Invalid(
                        "a view cannot be chosen at run time",
                        "choose its index instead, or call a helper from an if and its else",
                    )
                blocks.append(effects)
                results.append(self.as_scalar(value))
        if not any(blocks):
            return select(test, *results)
        var = self.hold("chosen", convert(ZERO, common_type(*results)))
        for effects, result in zip(blocks, results, strict=True):
            effects.append(
                n.Assign(n.Target(var, False), convert(result, var.type), self.loc)
            )
        self.emit(n.If(test, tuple(blocks[0]), tuple(blocks[1]), self.loc))
        return var
