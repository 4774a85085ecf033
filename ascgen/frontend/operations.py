"""Lowers calls of the DSL's own functions."""

from __future__ import annotations

import ast
import enum
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ascgen.base.characters import plain_repr
from ascgen.frontend.api.records import Record
from ascgen.frontend.intrinsics import INTRINSICS, Intrinsic
from ascgen.frontend.logic import Logic
from ascgen.frontend.values import NONE, Static, Value, describe, known
from ascgen.frontend.wrappers import Records
from ascgen.hw.parts import GM, UB, Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.expr_printer import as_text
from ascgen.ir.promotion import COMPARISONS, convert
from ascgen.ir.scalars import FLOAT, type_of
from ascgen.ir.types import U8, DType
from ascgen.ops.checks import check_op
from ascgen.ops.spec import OpSpec
from ascgen.ops.table import OPS
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import BUILTINS
from ascgen.sizes.operators import MIRRORED


class Operations(Logic):
    def arguments(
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

    def shape(self, values: tuple[Value, ...]) -> views.Shape:
        if len(values) == 1 and isinstance(values[0], tuple):
            values = values[0]
        return tuple(self.as_size(self.as_scalar(value)) for value in values)

    def intrinsic(self, function: Intrinsic, node: ast.Call) -> Value:
        name = function.__name__
        if name == "require":
            return self._require(**self._nodes(function, node))
        if name == "print":
            return self._print(node)
        if name in OPS:
            return self._operation(OPS[name], function, node)
        args = self.arguments(function, node)
        if name in BUILTINS:
            return BUILTINS[name]
        if name == "epoch":
            return self._epoch(args["window"])
        if name == "profile":
            raise Invalid(
                "asc.profile times a block", 'write with asc.profile("name"):', "syntax"
            )
        if name == "distinct":
            raise Invalid(
                "asc.distinct holds for a block",
                "write with asc.distinct(tensor):",
                "syntax",
            )
        if name == "barrier":
            pipe = None if args["pipe"] == NONE else _pipe(args["pipe"])
            validation.check_barrier(self.unit.arch, pipe)
            self.emit(n.Barrier(pipe, self.loc))
        elif name == "sync":
            pair = validation.event_type(
                self.unit.arch, _pipe(args["src"]), _pipe(args["dst"])
            )
            self.emit(n.Sync(pair.src, pair.dst, self.loc))
        else:
            raise Invalid(
                f"this {name} needs a name", f"write name = asc.{name}(...)", "syntax"
            )
        return NONE

    def region(self, node: ast.expr) -> n.Profile | n.Distinct | None:
        """The start of a with statement's block, if `node` is a call that can have one."""
        if not isinstance(node, ast.Call):
            return None
        callee = self.value(node.func)
        if callee == Static(profile := INTRINSICS["profile"]):
            name = static_value(self.arguments(profile, node)["name"], str, "a string")
            return n.Profile(name, True, self.loc)
        if callee == Static(distinct := INTRINSICS["distinct"]):
            given = self.arguments(distinct, node).get("tensors", ())
            tensors = views.distinct_tensors(list(map(self.as_view, given)))
            return n.Distinct(tensors, True, self.loc)
        return None

    def _nodes(self, function: Intrinsic, node: ast.Call) -> dict[str, Any]:
        keywords = {keyword.arg or "": keyword.value for keyword in node.keywords}
        return self._bind(function.__signature__, node, node.args, keywords)

    def declarer(self, node: ast.expr) -> Intrinsic | None:
        """asc.buffer, asc.workspace or asc.event, if `node` calls one of them."""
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
        return function if what in ("buffer", "workspace", "event") else None

    def declaration(self, name: str, node: ast.expr) -> Value | None:
        """Declares the buffer, workspace or event that `node` makes, if it makes one."""
        if not (isinstance(node, ast.Call) and (function := self.declarer(node))):
            return None
        what = function.__name__
        with self.at(node):
            args = self.arguments(function, node)
            name = self.new_name(name, what)
            if what == "event":
                slots = constant(self.as_size(self.as_scalar(args["slots"])))
                if slots is None:
                    raise Invalid("the number of slots must be a constant")
                event = validation.event_type(
                    self.unit.arch, _pipe(args["src"]), _pipe(args["dst"]), slots
                )
                self.emit(n.Event(name, event, self.loc))
                return n.EventRef(name, event)
            dtype = static_value(args["dtype"], (DType, Record), "a dtype")
            shape = self.shape(args.get("shape", ()))
            space = static_value(args.get("at", Static(UB)), Space, "a memory: asc.UB")
            if isinstance(dtype, Record):
                shape += (self.unit.record_size(dtype),)
                return Records(self._memory(what, name, space, U8, shape), dtype)
            return self._memory(what, name, space, dtype, shape)

    def _memory(
        self, what: str, name: str, space: Space, dtype: DType, shape: views.Shape
    ) -> n.Ref:
        if what == "buffer":
            kind, size = views.buffer_type(
                self.unit.arch, space, dtype, shape, self.unit.bounds(shape, self.loc)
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
            if each.ref == (window.view if isinstance(window, Records) else window):
                return n.Epoch(each.ref.name)
        raise Invalid("asc.epoch takes a window, by the name that it was declared with")

    def _require(
        self,
        condition: ast.expr,
        message: ast.expr | None = None,
        uniform: ast.expr | None = None,
    ) -> Value:
        alike = known(self.value(uniform or ast.Constant(False)))
        if not (alike and isinstance(alike.value, bool)):
            raise Invalid("uniform must be True or False")
        test = self.condition(condition)
        with self.block() as effects:
            pieces = list(self._pieces(message or ast.Constant(None)))
        if effects:
            raise Invalid(
                "a message cannot call anything", "compute the value on a line before"
            )
        if pieces == ["None"] and not isinstance(message, ast.JoinedStr):
            pieces = [f"{self.source.text(condition)} is false"]
        parts = validation.joined(
            each if isinstance(each, str) else self.as_scalar(each) for each in pieces
        )
        validation.check_message(parts)
        self.emit(n.Require(test, parts, self.loc, alike.value))
        return NONE

    def _pieces(self, text: ast.expr) -> Iterator[str | Value]:
        """The parts of an f-string, or else the one value. What is constant becomes text."""
        for piece in text.values if isinstance(text, ast.JoinedStr) else [text]:
            show: Callable[[object], str] = _shown
            if isinstance(piece, ast.FormattedValue):
                show = {ord("r"): plain_repr, ord("a"): ascii}.get(
                    piece.conversion, _shown
                )
                if piece.format_spec:
                    raise Invalid(
                        "a message cannot have format specs", "write {value}", "syntax"
                    )
                piece = piece.value
            fixed = known(value := self.value(piece))
            yield show(fixed.value) if fixed else value

    def _print(self, node: ast.Call) -> Value:
        if node.keywords:
            raise Invalid("asc.print takes no keyword arguments", "use an f-string")
        parts: list[str | n.Expr | n.View] = []
        for index, arg in enumerate(node.args):
            parts += " " * bool(index)
            for piece in self._pieces(arg):
                parts += self._shown(piece)
        self.emit(n.Print(validation.joined(parts), self.loc))
        return NONE

    def _shown(self, value: str | Value) -> Iterator[str | n.Expr | n.View]:
        if isinstance(value, str):
            yield value
        elif fixed := known(value):
            yield repr(fixed.value)
        elif isinstance(value, tuple):
            yield "("
            for index, item in enumerate(value):
                yield ", " * bool(index)
                yield from self._shown(item)
            yield ",)" if len(value) == 1 else ")"
        elif isinstance(value, n.Expr) and not isinstance(value, n.Load):
            yield self.as_scalar(self.settled(value))
        else:
            yield self.as_view(self.settled(self.as_view(value)))

    def _operation(self, spec: OpSpec, function: Intrinsic, node: ast.Call) -> Value:
        mode = None
        if spec.effects.blocks and spec.mode == "comparison":
            mode, values = self._comparison(self._nodes(function, node)["condition"])
        elif spec.mode == "comparison":
            mode, values = self._relation(**self._nodes(function, node))
        else:
            places = [each.name for each in spec.operands if each.is_view]
            given = self.arguments(function, node, tuple(places))
            if spec.mode and (chosen := given.pop(spec.mode)) != NONE:
                mode = static_value(chosen, str, "a string") or repr("")
            values = list(given.values())
        args: list[n.Expr | n.View] = []
        for operand, value in zip(spec.operands, values, strict=True):
            if operand.optional and value == NONE:
                continue
            if operand.is_view or isinstance(value, n.View):
                args.append(self.as_view(value))
            else:
                args.append(self.element(value, self.as_view(args[-1])))
        records = {each.record for each in values if isinstance(each, Records)}
        if len(records) > 1:
            raise Invalid(
                f"{listing(sorted(each.name for each in records))} are different records",
                "move one field at a time, or convert with .view(record)",
            )
        op = n.Op(spec.name, tuple(args), self.loc, mode)
        result = check_op(op, self.unit.arch)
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
                f"{as_text(view)} holds {dtype}, but this value is a float",
                "convert it with int(...), or divide with //",
            )
        return convert(expr, dtype.scalar)

    def _relation(self, mask: ast.expr, condition: ast.expr) -> tuple[str, list[Value]]:
        match condition:
            case ast.Compare(a, [op], [b]) if type(op) in COMPARISONS:
                symbol = COMPARISONS[type(op)]
                values = self.operands([mask, a, b], [mask])
                if len(values) == 3:
                    if not isinstance(values[1], n.View):
                        return MIRRORED[symbol], [values[i] for i in (0, 2, 1)]
                    return symbol, values
        raise Invalid(
            "asc.compare takes a mask and one comparison",
            "write asc.compare(mask, a < b), where a or b is a view",
            "syntax",
        )

    def _comparison(self, node: ast.expr) -> tuple[str, list[Value]]:
        match node:
            case ast.Compare(a, [op], [b]) if type(op) in COMPARISONS:
                symbol = COMPARISONS[type(op)]
                sides = self.operands([a, b], [a, b])
                if len(sides) == 2 and max(map(_waitable, sides)):
                    word, bound = sides
                    if _waitable(bound) > _waitable(word):
                        word, bound, symbol = bound, word, MIRRORED[symbol]
                    if isinstance(bound, n.View) and not views.view_type(bound).shape:
                        bound = n.Load(bound)
                    return symbol, [word, bound]
        raise Invalid(
            "asc.wait_until takes one comparison of one element",
            "write asc.wait_until(flags[i] >= n), once for each flag",
            "syntax",
        )


def _waitable(value: Value) -> int:
    """How fit a side of a comparison is to be the word that someone else writes."""
    if not isinstance(value, n.View):
        return 0
    kind = views.root(value).type
    return 1 + (kind.space is GM) * (1 + kind.writable)


def static_value(value: Value, kind: type | tuple[type, ...], what: str) -> Any:
    if isinstance(value, Static) and isinstance(value.value, kind):
        return value.value
    raise Invalid(f"expected {what}, not {describe(value)}")


def _pipe(value: Value) -> Pipe:
    pipe: Pipe = static_value(value, Pipe, "a pipe: asc.S, asc.V, asc.MTE2 or asc.MTE3")
    return pipe


def _shown(value: object) -> str:
    """As `str`, but the same on every Python."""
    if isinstance(value, enum.IntEnum):
        return str(value.value)
    return plain_repr(value) if type(value) in (tuple, list, dict) else str(value)
