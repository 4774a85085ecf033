"""Lowers calls: of the DSL's functions, of helpers, and of a few of Python's own."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ascgen.frontend import sizes
from ascgen.frontend.expressions import Expressions
from ascgen.frontend.functions import Helper, Kernel
from ascgen.frontend.intrinsics import INTRINSICS, Intrinsic
from ascgen.frontend.tensors import Const
from ascgen.frontend.values import NONE, Static, Value, describe, known
from ascgen.ir import algebra, rules, scalars, views
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.promotion import COMPARISONS, convert, operate
from ascgen.ir.scalars import BOOL, FLOAT, INT, constant, type_of
from ascgen.ir.spell import spell
from ascgen.ir.types import DType, Pipe, Space
from ascgen.ops.spec import OpSpec, Use
from ascgen.ops.table import OPS, check_op

_FOLDS = {min: "min", max: "max", sizes.smallest: "min", sizes.largest: "max"}
_PLAIN = {abs: "abs", sizes.cdiv: "cdiv", sizes.align_up: "align_up"}
_CONVERSIONS = {int: INT, float: FLOAT, bool: BOOL}
_ADVICE = {
    "print": "write the value to an asc.Out tensor, or into the message of asc.require",
    "range": "use it in a for loop",
    "sum": "use asc.reduce_sum, or a loop",
    "divmod": "write a // b, a % b",
    "round": "write int(x + 0.5), or round a view with asc.cast",
    "pow": "multiply, or shift with <<",
    "window": "declare it outside the kernel",
    "flags": "declare them outside the kernel",
    "dim": "declare it outside the kernel",
    "constrain": "call it outside the kernel, or use asc.require",
}


class Calls(Expressions):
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
            return self._intrinsic(callee.value, node)
        if isinstance(callee.value, Helper):
            return self._helper(callee.value, node)
        return self._builtin(callee.value, node)

    def _arguments(
        self, function: Any, node: ast.Call, places: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """The values by parameter name. Those of `places` are not loaded."""
        signature = inspect.signature(function)
        keywords = {keyword.arg or "": keyword.value for keyword in node.keywords}
        by_name = dict(zip(signature.parameters, node.args, strict=False)) | keywords
        kept = [by_name[name] for name in places if name in by_name]
        values = self.operands([*node.args, *keywords.values()], kept)
        split = len(values) - len(keywords)
        named = dict(zip(keywords, values[split:], strict=True))
        bound = self._bind(signature, node, values[:split], named)
        return {
            name: bound[name] if name in bound else self.imported(parameter.default)
            for name, parameter in signature.parameters.items()
            if name in bound or parameter.kind is not parameter.VAR_POSITIONAL
        }

    def _bind(
        self,
        signature: inspect.Signature,
        node: ast.Call,
        args: Any,
        named: dict[str, Any],
    ) -> dict[str, Any]:
        try:
            return dict(signature.bind(*args, **named).arguments)
        except TypeError as error:
            name, params = ast.unparse(node.func), ", ".join(signature.parameters)
            raise Invalid(f"{name}: {error}", f"it is {name}({params})") from None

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
            return self.imported(self._python(function, *fixed.value))
        match args:
            case [value] if function in _CONVERSIONS:
                return convert(self.as_scalar(value), _CONVERSIONS[function])
            case [tuple(items)] if function is len:
                return n.Const(len(items))
            case [view] if function is len and isinstance(view, n.View):
                return (views.view_type(view).shape or (scalars.ONE,))[0]
        hint = "on views, use operations such as asc.sqrt and asc.reduce_max"
        raise Invalid(f"{name} cannot take these run-time arguments", hint)

    def _method(self, base: Value, name: str, node: ast.Call) -> Value:
        if isinstance(base, n.EventRef) and name in ("set", "wait"):
            self._arguments(lambda: None, node)
            rules.need_one_slot(base)
            self.emit((n.SetEvent if name == "set" else n.WaitEvent)(base, self.loc))
            return NONE
        if not isinstance(base, (n.View, n.Load)) or name not in (
            "at",
            "view",
            "reshape",
        ):
            self.attribute(base, name)
            raise Invalid(f".{name} is not a method", "leave out the parentheses")
        view: n.View = self.as_view(base)
        if name == "at":
            rank = self._arguments(lambda rank: None, node)["rank"]
            view = n.At(view, self.as_scalar(rank))
        elif name == "view":
            dtype = self._arguments(lambda dtype: None, node)["dtype"]
            view = n.Reinterpret(view, _static(dtype, DType, "a dtype"))
        else:
            shape = self._arguments(lambda *shape: None, node).get("shape", ())
            view = _reshape(view, self._shape(shape))
        return view if views.view_type(view).shape else n.Load(view)

    def _shape(self, values: tuple[Value, ...]) -> views.Shape:
        if len(values) == 1 and isinstance(values[0], tuple):
            values = values[0]
        return tuple(self.as_size(self.as_scalar(value)) for value in values)

    def _intrinsic(self, function: Intrinsic, node: ast.Call) -> Value:
        name = function.__name__
        if name == "require":
            return self._require(**self._nodes(function, node))
        if name in OPS:
            return self._operation(OPS[name], function, node)
        args = self._arguments(function, node)
        if name in scalars.BUILTINS:
            return scalars.BUILTINS[name]
        if name == "epoch":
            return self._epoch(args["window"])
        if name == "profile":
            raise Invalid(
                "asc.profile times a block", 'write with asc.profile("name"):', "syntax"
            )
        if name == "barrier":
            pipe = None if args["pipe"] == NONE else _pipe(args["pipe"])
            rules.check_barrier(pipe)
            self.emit(n.Barrier(pipe, self.loc))
        elif name == "sync":
            pair = rules.event_type(_pipe(args["src"]), _pipe(args["dst"]))
            self.emit(n.Sync(pair.src, pair.dst, self.loc))
        else:
            raise Invalid(
                f"this {name} needs a name", f"write name = asc.{name}(...)", "syntax"
            )
        return NONE

    def region(self, node: ast.expr) -> str | None:
        """The name in `node`, if that is a call of asc.profile."""
        profile = INTRINSICS["profile"]
        if not isinstance(node, ast.Call) or self.value(node.func) != Static(profile):
            return None
        return str(_static(self._arguments(profile, node)["name"], str, "a string"))

    def _nodes(self, function: Intrinsic, node: ast.Call) -> dict[str, Any]:
        keywords = {keyword.arg or "": keyword.value for keyword in node.keywords}
        return self._bind(function.__signature__, node, node.args, keywords)

    def declaration(self, name: str, node: ast.expr) -> n.Ref | n.EventRef | None:
        """Declares the buffer, workspace or event that `node` makes, if it makes one."""
        if not isinstance(node, ast.Call):
            return None
        path = node.func
        while isinstance(path, ast.Attribute):
            path = path.value
        if not isinstance(path, ast.Name) or path.id in self.source.stores:
            return None
        if isinstance(node.func, ast.Attribute) and not known(
            self.value(node.func.value)
        ):
            return None
        callee = self.value(node.func)
        function = callee.value if isinstance(callee, Static) else None
        what = function.__name__ if isinstance(function, Intrinsic) else ""
        if what not in ("buffer", "workspace", "event"):
            return None
        with self.at(node):
            args = self._arguments(function, node)
            name = self.new_name(name, what)
            if what == "event":
                slots = constant(self.as_size(self.as_scalar(args["slots"])))
                if slots is None:
                    raise Invalid("the number of slots must be a constant")
                event = rules.event_type(_pipe(args["src"]), _pipe(args["dst"]), slots)
                self.emit(n.Event(name, event, self.loc))
                return n.EventRef(name, event)
            dtype = _static(args["dtype"], DType, "a dtype")
            return self._memory(what, name, dtype, self._shape(args.get("shape", ())))

    def _memory(self, what: str, name: str, dtype: DType, shape: views.Shape) -> n.Ref:
        if what == "buffer":
            kind, size = views.buffer_type(
                dtype, shape, self.unit.bounds(shape, self.loc)
            )
            self.emit(n.Buffer(ref := n.Ref(name, kind), size, self.loc))
        elif self.unit.calling:
            raise Invalid(
                "only a kernel can declare a workspace", "pass it to this helper"
            )
        else:
            self.emit(
                n.Workspace(ref := n.Ref(name, views.gm_type(dtype, shape)), self.loc)
            )
        return ref

    def _epoch(self, window: Value) -> n.Epoch:
        if window == NONE:
            return n.Epoch()
        for each in self.unit.windows.values():
            if window == each.ref:
                return n.Epoch(each.ref.name)
        raise Invalid("asc.epoch takes a window, by the name that it was declared with")

    def _require(self, condition: ast.expr, message: ast.expr | None = None) -> Value:
        test = self.condition(condition)
        parts: list[str | n.Expr] = []
        pieces = message.values if isinstance(message, ast.JoinedStr) else [message]
        with self.block() as effects:
            for piece in pieces:
                show: Callable[[object], str] = str
                if isinstance(piece, ast.FormattedValue):
                    show = {ord("r"): repr, ord("a"): ascii}.get(piece.conversion, str)
                    if piece.format_spec:
                        raise Invalid(
                            "a message cannot have format specs",
                            "write {value}",
                            "syntax",
                        )
                    piece = piece.value
                value = self.value(piece) if piece else NONE
                if value == NONE and not isinstance(message, ast.JoinedStr):
                    value = Static(f"{ast.unparse(condition)} is false")
                fixed = known(value)
                part = show(fixed.value) if fixed else self.as_scalar(value)
                if isinstance(part, str) and parts and isinstance(parts[-1], str):
                    parts[-1] += part
                else:
                    parts.append(part)
        if effects:
            raise Invalid(
                "a message cannot call anything", "compute the value on a line before"
            )
        rules.check_message(tuple(parts))
        self.emit(n.Require(test, tuple(parts), self.loc))
        return NONE

    def _operation(self, spec: OpSpec, function: Intrinsic, node: ast.Call) -> Value:
        mode = None
        if spec.mode == "comparison":
            mode, values = self._comparison(self._nodes(function, node)["condition"])
        else:
            places = [
                each.name for each in spec.operands if each.use in (Use.READ, Use.WRITE)
            ]
            given = self._arguments(function, node, tuple(places))
            if spec.mode and (chosen := given.pop(spec.mode)) != NONE:
                mode = _static(chosen, str, "a string") or repr("")
            values = list(given.values())
        args: list[n.Expr | n.View] = []
        for operand, value in zip(spec.operands, values, strict=True):
            if operand.optional and value == NONE:
                continue
            if operand.use in (Use.READ, Use.WRITE) or isinstance(value, n.View):
                args.append(self.as_view(value))
            else:
                args.append(self.element(value, self.as_view(args[0])))
        op = n.Op(spec.name, tuple(args), self.loc, mode)
        result = check_op(op)
        var = result and self.temporary(
            spec.name.removeprefix("reduce_") + "_value", result
        )
        self.emit(replace(op, target=n.Target(var, True)) if var else op)
        return var or NONE

    def element(self, value: Value, view: n.View) -> n.Expr:
        """`value` as a scalar for the elements of `view`."""
        expr, dtype = self.as_scalar(value), views.view_type(view).dtype
        if type_of(expr) is FLOAT and not dtype.is_float:
            raise Invalid(
                f"{spell(view)} holds {dtype}, but this value is a float",
                "convert it with int(...), or divide with //",
            )
        return convert(expr, dtype.scalar)

    def _comparison(self, node: ast.expr) -> tuple[str, list[Value]]:
        match node:
            case ast.Compare(a, [op], [b]) if type(op) in COMPARISONS:
                symbol = COMPARISONS[type(op)]
                sides = self.operands([a, b], [a, b])
                if len(sides) == 2 and max(map(_waitable, sides)):
                    word, bound = sides
                    if _waitable(bound) > _waitable(word):
                        word, bound, symbol = bound, word, scalars.MIRRORED[symbol]
                    if isinstance(bound, n.View) and not views.view_type(bound).shape:
                        bound = n.Load(bound)
                    return symbol, [word, bound]
        raise Invalid(
            "asc.wait_until takes one comparison of one element",
            "write asc.wait_until(flags[i] >= n), once for each flag",
            "syntax",
        )

    def _helper(self, helper: Helper, node: ast.Call) -> Value:
        source = helper.source
        if source.node.args.vararg or source.node.args.kwarg:
            wrong = Invalid(
                "a helper cannot take * or **", "name each parameter", "syntax"
            )
            raise wrong.at(source.place(source.node))
        given = self._arguments(source.function, node)
        params: dict[str, Value] = {}
        args: list[n.Arg] = []
        for arg in source.parameters:
            value = given[arg.arg]
            if isinstance(value, (Static, tuple)) or source.annotation(arg) is Const:
                params[arg.arg] = self._compile_time(arg.arg, value)
            else:
                params[arg.arg] = self.unit.parameter(helper, arg.arg, value)
                args.append(value)
        made = self.specialise(helper, params)
        results = [
            self.temporary(f"{source.name}_value", kind) for kind in made.results
        ]
        targets = tuple(n.Target(var, True) for var in results)
        self.emit(n.Call(made.name, tuple(args), targets, self.loc))
        return tuple(results) if len(results) > 1 else results[0] if results else NONE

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


def _waitable(value: Value) -> int:
    """How fit a side of a comparison is to be the word that someone else writes."""
    if not isinstance(value, n.View):
        return 0
    kind = views.root(value).type
    return 1 + (kind.space is Space.GM) * (1 + kind.writable)


def _is(value: Value, kind: type) -> bool:
    return isinstance(value, Static) and isinstance(value.value, kind)


def _static(value: Value, kind: type, what: str) -> Any:
    if isinstance(value, Static) and _is(value, kind):
        return value.value
    raise Invalid(f"expected {what}, not {describe(value)}")


def _pipe(value: Value) -> Pipe:
    return Pipe(_static(value, Pipe, "a pipe: asc.S, asc.V, asc.MTE2 or asc.MTE3"))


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
