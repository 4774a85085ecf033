"""Lowers calls: of helpers, of methods, and of a few of Python's own functions."""

from __future__ import annotations

import ast
import functools
import math
from typing import Any

from ascgen.base.names import unused_name
from ascgen.frontend.api import sizes
from ascgen.frontend.api.kernels import Helper, Kernel
from ascgen.frontend.api.records import Record
from ascgen.frontend.api.tensors import Const
from ascgen.frontend.intrinsics import Intrinsic
from ascgen.frontend.operations import Operations, static_value
from ascgen.frontend.values import NONE, Static, Value, known
from ascgen.frontend.wrappers import Maybe, Records, carved, unwrapped
from ascgen.ir import nodes as n
from ascgen.ir import scalars, validation, views
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.promotion import convert, operate
from ascgen.ir.scalars import BOOL, FLOAT, INT
from ascgen.ir.types import DType
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE

_FOLDS = {min: "min", max: "max", sizes.smallest: "min", sizes.largest: "max"}
_PLAIN = {abs: "abs", sizes.cdiv: "cdiv", sizes.align_up: "align_up"}
_CONVERSIONS = {int: INT, float: FLOAT, bool: BOOL}
_COUNTING = math.factorial, math.comb, math.perm  # not even Ctrl-C ends these
_ADVICE = {
    "print": "write asc.print(...)",
    "range": "use it in a for loop, or compare as in 0 <= i < n",
    "sum": "use asc.reduce_sum, or a loop",
    "divmod": "write a // b, a % b",
    "round": "write int(x + 0.5), or round a view with asc.cast",
    "pow": "multiply, or shift with <<",
    "window": "declare it outside the kernel",
    "flags": "declare them outside the kernel",
    "dim": "declare it outside the kernel",
    "constrain": "call it outside the kernel, or use asc.require",
}


def _is_large(value: object) -> bool:
    return isinstance(value, int) and value > 1 << 16


class Calls(Operations):
    def specialise(self, helper: Helper, params: dict[str, Value]) -> n.Helper:
        raise NotImplementedError

    def call(self, node: ast.Call) -> Value:
        if any(keyword.arg is None for keyword in node.keywords):
            raise Invalid("a kernel cannot use **", "name each argument", "syntax")
        if isinstance(node.func, ast.Attribute):
            base = self.value(node.func.value)
            if not isinstance(base, Static):
                return self._method(base, node.func.attr, node)
            with self.at(node.func):
                callee = self.attribute(base, node.func.attr)
        else:
            callee = self.value(node.func)
        if not isinstance(callee, Static) or not callable(callee.value):
            hint = "convert with int(...) or float(...)" if _is(callee, DType) else ""
            raise Invalid(f"{ast.unparse(node.func)} cannot be called", hint)
        if isinstance(callee.value, Intrinsic):
            return self.intrinsic(callee.value, node)
        if isinstance(callee.value, Helper):
            return self._helper(callee.value, node)
        return self._builtin(callee.value, node)

    def _builtin(self, function: Any, node: ast.Call) -> Value:
        name = ast.unparse(node.func)
        usable = [*_FOLDS, *_PLAIN, *_CONVERSIONS, len]
        mathematical = getattr(function, "__module__", "") == "math"
        if isinstance(function, Kernel):
            raise Invalid(f"{name} is a kernel", "move the common code to an @asc.func")
        if not (mathematical or any(function is each for each in usable)):
            hint = (
                "mark a helper with @asc.func, or compute a constant outside the kernel"
            )
            raise Invalid(
                f"a kernel cannot call {name}",
                _ADVICE.get(getattr(function, "__name__", ""), hint),
                "syntax",
            )
        args = self.operands(node.args)
        if node.keywords:
            raise Invalid(f"{name} takes no keyword arguments in a kernel")
        if function in (min, max) and len(args) == 1 and isinstance(args[0], tuple):
            if len(args[0]) == 1:
                return args[0][0]
            args = list(args[0]) or args
        if function in _FOLDS and len(args) > 1:
            combine = functools.partial(operate, _FOLDS[function])
            return functools.reduce(combine, map(self.as_scalar, args))
        if function in _PLAIN:
            return operate(_PLAIN[function], *map(self.as_scalar, args))
        if fixed := known(tuple(args)) or (mathematical and self.fixed(tuple(args))):
            if function in _COUNTING and any(map(_is_large, fixed.value)):
                raise Invalid(f"{name} needs small constants", code="syntax")
            return self.imported(self.python(function, *fixed.value))
        match args:
            case [value] if function in _CONVERSIONS:
                return convert(self.as_scalar(value), _CONVERSIONS[function])
            case [value] if function is math.sqrt and isinstance(value, n.Expr):
                return operate("sqrt", value)
            case [tuple(items)] if function is len:
                return n.Const(len(items))
            case [Records() as records] if function is len and records.shape:
                return records.shape[0]
            case [view] if function is len and isinstance(view, n.View):
                return (views.view_type(view).shape or (ONE,))[0]
        hint = "on views, use operations such as asc.sqrt and asc.reduce_max"
        if mathematical and all(isinstance(arg, n.Expr) for arg in args):
            hint = "of the math functions only sqrt runs on a scalar; put it in an asc.buffer, for asc.exp and the like"
        raise Invalid(f"{name} cannot take these run-time arguments", hint)

    def _method(self, base: Value, name: str, node: ast.Call) -> Value:
        if isinstance(base, n.EventRef) and name in ("set", "wait"):
            self.arguments(lambda: None, node)
            validation.need_one_slot(base)
            self.emit((n.SetEvent if name == "set" else n.WaitEvent)(base, self.loc))
            return NONE
        methods = (
            ("at", "view") if isinstance(base, Records) else ("at", "view", "reshape")
        )
        if not isinstance(base, (n.View, n.Load, Records)) or name not in methods:
            self.attribute(base, name)
            raise Invalid(f".{name} is not a method", "leave out the parentheses")
        view: n.View = self.as_view(base)
        if name == "at":
            rank = self.arguments(lambda rank: None, node)["rank"]
            view = n.At(view, self.as_scalar(rank))
            if isinstance(base, Records):
                views.layout(view)
                return Records(view, base.record)
        elif name == "view":
            given = self.arguments(lambda dtype: None, node)["dtype"]
            dtype = static_value(given, (DType, Record), "a dtype")
            if isinstance(base, Records) and dtype is base.record:
                return base
            if isinstance(dtype, Record):
                return carved(view, dtype, self.unit.record_size(dtype))
            view = n.Reinterpret(view, dtype)
        else:
            shape = self.arguments(lambda *shape: None, node).get("shape", ())
            view = _reshape(view, self.shape(shape))
        return view if views.view_type(view).shape else n.Load(view)

    def _helper(self, helper: Helper, node: ast.Call) -> Value:
        source = helper.source
        if source.node.args.vararg or source.node.args.kwarg:
            wrong = Invalid(
                "a helper cannot take * or **", "name each parameter", "syntax"
            )
            raise wrong.at(source.place(source.node))
        given = self.arguments(source.function, node)
        params: dict[str, Value] = {}
        args: list[n.Arg] = []
        for arg in source.parameters:
            value = given[arg.arg]
            if isinstance(value, (Static, tuple)) or source.annotation(arg) is Const:
                params[arg.arg] = self._compile_time(arg.arg, value)
            else:
                params[arg.arg] = self._parameter_for(helper, arg.arg, value)
                args += unwrapped(value)
        made = self.specialise(helper, params)
        results = [
            self.temporary(f"{source.name}_value", kind) for kind in made.results
        ]
        targets = tuple(n.Target(var, True) for var in results)
        self.emit(n.Call(made.name, tuple(args), targets, self.loc))
        return tuple(results) if len(results) > 1 else results[0] if results else NONE

    def _parameter_for(self, helper: Helper, name: str, value: Any) -> Any:
        if isinstance(value, Maybe):
            given = n.Var(unused_name(f"has_{name}", helper.source.stores), BOOL)
            return Maybe(self._parameter_for(helper, name, value.value), given)
        if isinstance(value, Records):
            return Records(self._parameter_for(helper, name, value.view), value.record)
        return self.unit.parameter(helper, name, value)

    def _compile_time(self, name: str, value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(self._compile_time(name, item) for item in value)
        if isinstance(value, n.Expr):
            value = self.as_size(value)
        if isinstance(value, Static) or (
            isinstance(value, n.Expr) and scalars.is_size(value)
        ):
            return value
        raise Invalid(
            f"{name} must be a constant or a size, but is known only at run time",
            "pass each run-time value as an argument of its own, without asc.Const",
        )


def _is(value: Value, kind: type) -> bool:
    return isinstance(value, Static) and isinstance(value.value, kind)


def _reshape(view: n.View, shape: views.Shape) -> n.Reshape:
    rest = [size for size in shape if constant(size) != -1]
    if len(rest) < len(shape) - 1 or any((constant(size) or 0) < 0 for size in rest):
        raise Invalid("only one size of a reshape can be negative, and it must be -1")
    if len(rest) == len(shape):
        return n.Reshape(view, shape)
    if 0 in map(constant, rest):
        raise Invalid(
            "a reshape cannot work out -1 beside a size of 0", "give each size"
        )
    # A size on both sides cancels, so the result holds where that size is 0 too.
    own, divisors = list(views.view_type(view).shape), []
    for size in rest:
        if size in own:
            own.remove(size)
        else:
            divisors.append(size)
    missing = algebra.div(algebra.product(own), algebra.product(divisors))
    return n.Reshape(view, tuple(s if s in rest else missing for s in shape))
