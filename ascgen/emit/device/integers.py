"""Scalar arithmetic on a core: in 32 bits where the ranges prove that this is exact, else in 64."""

from __future__ import annotations

from collections import Counter

from ascgen.emit.expressions import Code, literal, operation
from ascgen.emit.names import SCALAR_TYPES
from ascgen.ir import nodes as n
from ascgen.ir.scalars import BOOL, INT, type_of
from ascgen.ir.value_ranges.facts import DIVISIONS, Facts, fits_32_bits
from ascgen.sizes.nodes import Scalar

_COMMUTATIVE = "+", "*"


def scalar_type(kind: Scalar, narrow: bool) -> str:
    return "int32_t" if kind is INT and narrow else SCALAR_TYPES[kind]


def number(value: int | float | bool) -> Code:
    """C++ reads -2147483648 as a minus before a 64-bit literal."""
    code = literal(value)
    return code if abs(value) < 1 << 31 else code._replace(narrow=False)


def narrowed(code: Code) -> Code:
    """For a value that is known to fit."""
    if code.narrow:
        return code
    return Code(f"static_cast<int32_t>({code.text})", narrow=True)


def converted(code: Code, narrow: bool) -> str:
    """`code` for a variable that holds it. C++ widens by itself."""
    return narrowed(code).text if narrow else code.text


def applied(
    expr: n.Apply, args: list[Code], facts: Facts, casts: Counter[n.Expr]
) -> Code:
    """`expr` over the code of its operands.

    `casts` counts how many casts each operand would save if it were an int64_t.
    """
    op = expr.op
    if op == "int" and type_of(expr.args[0]) is BOOL:
        return narrowed(args[0]._replace(narrow=False))
    if type_of(expr) is not INT or op in ("int", "if"):
        return operation(expr, args, None, op.isidentifier())
    deciding = args[:1] if op in ("<<", ">>") else args  # of the type of the result
    if op in DIVISIONS:
        division = facts.division(expr)
        narrow, by_function = division.bits == 32, division.floors
        if narrow:
            args = list(map(narrowed, args))
            casts.subtract(expr.args)
    else:
        # C++ may not shift a negative number left, nor any number by its width.
        shifts_sign = op == "<<" and facts.of(expr.args[0])[0] < 0
        too_far = op in ("<<", ">>") and facts.of(expr.args[1])[1] > 31
        if shifts_sign:
            return operation(expr, args, None, True)
        narrow = all(arg.narrow for arg in deciding) and not too_far
        narrow, by_function = narrow and fits_32_bits(facts.of(expr)), op.isidentifier()
    if not narrow and all(arg.narrow for arg in deciding):
        at = int(op in _COMMUTATIVE and isinstance(expr.args[0], n.Const))
        if isinstance(expr.args[0], n.Load) and deciding[-1].text.isdigit():
            args[1] = Code(f"{args[1].text}L")
        else:
            at = next(
                (i for i in range(len(deciding)) if isinstance(expr.args[i], n.Var)), at
            )
            args[at] = Code(f"static_cast<int64_t>({args[at].text})")
            casts[expr.args[at]] += 1
    return operation(expr, args, None, by_function)._replace(narrow=narrow)


def factored(offset: n.Expr) -> n.Expr:
    """`a * m * k + b * k` as `(a * m + b) * k`: fewer products, and fewer of them to widen."""
    if not (isinstance(offset, n.Apply) and offset.op == "+"):
        return offset
    return _sum(factored(offset.args[0]), offset.args[1])


def _sum(a: n.Expr, b: n.Expr) -> n.Expr:
    match a, b:
        case n.Apply("*", [left, factor]), n.Apply("*", [right, same]) if (
            factor == same
        ):
            return n.Apply("*", (_sum(left, right), factor))
    return n.Apply("+", (a, b))
