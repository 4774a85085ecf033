"""Lowers Python expressions, apart from calls and logic."""

from __future__ import annotations

import ast
import numbers
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.base.names import unused_name
from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.sizes import Size
from ascgen.frontend.api.tensors import Window
from ascgen.frontend.frame import Frame, Local, Unusable
from ascgen.frontend.unit import resolve
from ascgen.frontend.values import NONE, Static, Value, describe, known, unsupported
from ascgen.frontend.wrappers import Maybe, Records
from ascgen.hw.parts import Pipe
from ascgen.ir import nodes as n
from ascgen.ir import scalars, validation, views
from ascgen.ir.diagnostics import HazardError, Invalid, counted, listing, suggestion
from ascgen.ir.expr_printer import as_text
from ascgen.ir.promotion import (
    ARITHMETIC,
    convert,
    foldable,
    operate,
)
from ascgen.ir.scalars import BOOL, negation, type_of
from ascgen.ir.walk import contains
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant

_PURE = (min, max, abs, len, int, float)
_VECTOR_OPS = {"+": "add", "-": "sub", "*": "mul", "/": "div"}


def _need_given(value: Value) -> None:
    if isinstance(value, Maybe):
        tensor = value.value
        name = as_text(tensor.view if isinstance(tensor, Records) else tensor)
        raise Invalid(
            f"{name} may be None here", f"use it under `if {name} is not None:`"
        )


class Expressions(Frame):
    def call(self, node: ast.Call) -> Value:
        raise NotImplementedError

    def logic(
        self,
        node: ast.BoolOp | ast.Compare | ast.IfExp,
        lower: Callable[[ast.expr], Value],
    ) -> Value:
        raise NotImplementedError

    def may_act(self, node: ast.AST) -> bool:
        """Whether `node` may have a call that changes memory."""
        calls = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
        return not all(
            isinstance(callee, ast.Name)
            and callee.id not in self.source.stores
            and any(self.outside.get(callee.id) is each for each in _PURE)
            for callee in calls
        )

    def value(self, node: ast.expr) -> Value:
        with self.at(node):
            match node:
                case ast.Constant(value):
                    return self.imported(value)
                case ast.Name(name):
                    return self._name(name)
                case ast.Attribute(base, name):
                    return self.attribute(self.value(base), name)
                case ast.Subscript():
                    return self._subscript(node)
                case ast.Tuple(items):
                    return tuple(self.operands(items))
                case ast.BinOp(a, op, b):
                    return self.arithmetic(op, *self.operands([a, b]))
                case ast.UnaryOp(ast.Not(), operand):
                    return negation(self.condition(operand))
                case ast.UnaryOp(ast.UAdd(), operand):
                    return self._integer(self.scalar(operand))
                case ast.UnaryOp(op, operand):
                    return operate(ARITHMETIC[type(op)], self.scalar(operand))
                case ast.BoolOp() | ast.Compare() | ast.IfExp():
                    return self.logic(node, self.value)
                case ast.Call():
                    return self.call(node)
            raise unsupported(node)

    def operands(
        self, nodes: Sequence[ast.expr], places: Sequence[ast.expr] = ()
    ) -> list[Value]:
        """The values of `nodes`, from left to right. Those in `places` are not loaded."""
        values: list[Value] = []
        for node in nodes:
            start = len(self.out)
            if isinstance(node, ast.Starred):
                if not isinstance(new := self.value(node.value), tuple):
                    raise unsupported(node)
            elif isinstance(value := self.value(node), n.Load) and node in places:
                new = (value.view,)
            else:
                new = (value,)
            # A call may change what was loaded before it.
            if effects := self.out[start:]:
                del self.out[start:]
                values = list(map(self.settled, values))
                self.out += effects
            values += new
        return values

    def settled(self, value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(self.settled, value))
        if isinstance(value, Records):
            return replace(value, view=self.as_view(self.settled(value.view)))
        if not contains(value, n.Load):
            return value
        if isinstance(value, n.View):
            return self.name_view(unused_name("part", self.source.stores), value)
        if isinstance(value, n.EventRef) and value.slot:
            return n.EventRef(value.name, value.type, self.hold("slot", value.slot))
        return self.hold("loaded", self.as_scalar(value))

    def as_scalar(self, value: Value) -> n.Expr:
        if isinstance(value, n.Expr):
            return value
        hint = "index it down to one element" if isinstance(value, n.View) else ""
        raise Invalid(f"expected a scalar, not {describe(value)}", hint)

    def as_view(self, value: Value) -> n.View:
        if isinstance(value, (n.Load, Records)):
            return value.view
        _need_given(value)
        if isinstance(value, n.View):
            return value
        hint = "an element that is named or passed on is loaded; take a slice, t[i : i + 1]"
        raise Invalid(
            f"expected a view, not {describe(value)}",
            hint if isinstance(value, n.Var) else "",
        )

    def scalar(self, node: ast.expr) -> n.Expr:
        with self.at(node):
            return self.as_scalar(self.value(node))

    def condition(self, node: ast.expr) -> n.Expr:
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                return self.truth(self.logic(node, self.condition))
            return self.truth(self.value(node))

    def truth(self, value: Value) -> n.Expr:
        if fixed := known(value):
            return n.Const(bool(self.python(bool, fixed.value)))
        return convert(self.as_scalar(value), BOOL)

    def imported(self, value: Any, name: str = "") -> Value:
        """A Python object from outside the kernel, where it is called `name`."""
        if isinstance(value, Size):
            expr = self.unit.size(value)
            compound = name and isinstance(expr, n.Apply)
            return self.unit.constant(name, expr) if compound else expr
        if isinstance(value, (bool, np.bool_)):
            return n.Const(bool(value))
        if isinstance(value, numbers.Real) and not isinstance(value, Pipe):
            number = int(value) if isinstance(value, numbers.Integral) else float(value)
            const = foldable(number)
            fits = isinstance(number, float) or abs(number) < 1 << 63
            return self.unit.constant(name, const) if name and fits else const
        if isinstance(value, Window):
            ref = self.unit.window(value, name or "WINDOW", self.dtypes)
            return Records(ref, value.tensor.record) if value.tensor.record else ref
        if isinstance(value, DTypeVar):
            return Static(resolve(value, self.dtypes))
        return (
            tuple(map(self.imported, value)) if type(value) is tuple else Static(value)
        )

    def python(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return function(*args)
        except HazardError as error:
            first = error.diagnostics[0]
            raise Invalid(first.message, first.help) from None
        except Exception as error:
            raise Invalid(f"{type(error).__name__}: {error}") from None

    def _name(self, name: str) -> Value:
        if name in self.names:
            found = self.names[name]
            if isinstance(found, Unusable):
                raise Invalid(found.why, found.help)
            if isinstance(found, Maybe) and found.given in self.facts:
                return found.value
            return found.var if isinstance(found, Local) else found
        if name in self.source.stores:
            raise Invalid(
                f"{name} may not have a value yet",
                "assign it before this line, on every path",
            )
        if name not in self.outside:
            hint = suggestion(name, [*self.names, *self.outside])
            raise Invalid(f"{name} is not defined", hint)
        return self.imported(self.outside[name], name)

    def attribute(self, base: Value, name: str) -> Value:
        if isinstance(base, Static):
            try:
                found = getattr(base.value, name)
            except AttributeError as error:
                raise Invalid(str(error), suggestion(name, dir(base.value))) from None
            except Exception as error:  # from a property
                raise Invalid(f"{type(error).__name__}: {error}") from None
            return self.imported(found, name)
        if isinstance(base, Records):
            return base.shape if name == "shape" else self._field(base, name)
        _need_given(base)
        if isinstance(base, n.View) and name in ("shape", "dtype"):
            kind = views.view_type(base)
            return kind.shape if name == "shape" else Static(kind.dtype)
        hint = "a view has .shape, .dtype, .reshape(...), .view(dtype) and .at(rank)"
        if isinstance(base, n.EventRef):
            hint = "call .set() or .wait()"
        raise Invalid(
            f"{describe(base)} has no attribute {name}",
            hint if isinstance(base, (n.View, n.EventRef)) else "",
        )

    def _field(self, base: Records, name: str) -> Value:
        record = base.record
        if name not in record.fields:
            raise Invalid(
                f"{record.name} has no field {name}",
                suggestion(name, record.fields)
                or f"it has {listing(list(record.fields))}",
            )
        field = record.fields[name]
        view = base.field(
            self.unit.named_size(f"{record.name}_{name.upper()}", field.offset),
            resolve(field.dtype, self.dtypes),
            tuple(map(self.unit.size, field.shape)),
        )
        return view if views.view_type(view).shape else n.Load(view)

    def _subscript(self, node: ast.Subscript) -> Value:
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        parts = [
            (
                [item.lower, item.upper, item.step]
                if isinstance(item, ast.Slice)
                else [item]
            )
            for item in items
        ]
        for item in items:
            if isinstance(item, ast.Starred):
                raise unsupported(item)
        given = [part for each in parts for part in each if part]
        base, *values = self.operands([node.value, *given])
        found = dict(zip(given, values, strict=True))
        keys = [[found[part] if part else None for part in each] for each in parts]
        _need_given(base)
        if isinstance(base, Records):
            if len(keys) - ([Static(...)] in keys) > len(base.shape):
                raise Invalid(
                    f"this view of {base.record.name} has {counted(len(base.shape), 'axis')}, "
                    f"but is given {counted(len(keys), 'index')}",
                    f"take a field by its name, as in .{next(iter(base.record.fields))}",
                )
            whole_record: list[Value | None] = [None, None, None]
            keys += [whole_record] * ([Static(...)] in keys)
            view = self._index(base.view, keys)
            views.layout(view)
            return replace(base, view=view)
        if isinstance(base, n.View):
            view = self._index(base, keys)
            return view if views.view_type(view).shape else n.Load(view)
        if (
            isinstance(base, n.EventRef)
            and len(values) == len(keys) == len(keys[0]) == 1
        ):
            return validation.event_slot(base, self._integer(values[0]))
        if not isinstance(base, (tuple, Static)):
            hint = "pick one slot, as in e[i]" if isinstance(base, n.EventRef) else ""
            raise Invalid(f"{describe(base)} cannot be indexed like this", hint)
        key = tuple(map(self._static_key, keys))
        whole = key[0] if len(key) == 1 else key
        if isinstance(base, Static):
            return self.imported(self.python(operator.getitem, base.value, whole))
        entry: Value = self.python(operator.getitem, base, whole)
        return entry

    def fixed(self, value: Value) -> Static | None:
        """Like `known`, and it sees through the variables that only name a constant."""
        return known(self.as_size(value))

    def _static_key(self, parts: list[Value | None]) -> Any:
        fixed = self.fixed(tuple(NONE if part is None else part for part in parts))
        if not fixed:
            raise Invalid(
                "a Python object needs an index that is a constant",
                "keep values that are chosen at run time in a tensor or an asc.buffer",
            )
        return fixed.value[0] if len(parts) == 1 else slice(*fixed.value)

    def _integer(self, value: Value) -> n.Expr:
        expr = self.as_scalar(value)
        return convert(expr, scalars.INT) if type_of(expr) is BOOL else expr

    def _index(self, base: n.View, keys: list[list[Value | None]]) -> n.View:
        shape = views.view_type(base).shape
        if [Static(...)] in keys:
            at = keys.index([Static(...)])
            keys[at : at + 1] = [[None, None, None]] * (len(shape) - len(keys) + 1)

        def position(value: Value | None, axis: int) -> n.Expr | None:
            if value is None:
                return None
            expr = self._integer(value)
            back = -(constant(self.as_size(expr)) or 0)
            if back > 0 and axis < len(shape):
                return algebra.sub(shape[axis], n.Const(back))
            return expr

        items: list[n.Expr | n.Slice] = []
        for axis, key in enumerate(keys):
            if len(key) == 1:
                items += filter(None, [position(key[0], axis)])
                continue
            start, stop, given = (None if part == NONE else part for part in key)
            step = 1 if given is None else constant(self.as_size(self._integer(given)))
            items.append(
                n.Slice(position(start, axis), position(stop, axis), step or 0)
            )
        return n.Index(base, tuple(items))

    def arithmetic(self, op: ast.operator, a: Value, b: Value) -> Value:
        if isinstance(op, ast.Pow):
            x, y = self.fixed(self.as_scalar(a)), self.fixed(self.as_scalar(b))
            if not (x and y) or abs(y.value) > 1024:
                raise Invalid(
                    "** needs small constants", "multiply, or shift with <<", "syntax"
                )
            return self.imported(self.python(pow, x.value, y.value))
        if type(op) not in ARITHMETIC:
            raise unsupported(op)
        symbol = ARITHMETIC[type(op)]
        if isinstance(a, n.View) or isinstance(b, n.View):
            name = _VECTOR_OPS.get(symbol)
            raise Invalid(
                f"`{symbol}` works on scalars, not on views",
                f"write asc.{name}(dst, a, b)" if name else "loop over the elements",
            )
        return operate(symbol, self.as_scalar(a), self.as_scalar(b))
