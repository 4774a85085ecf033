"""The table of the DSL's functions that exist only inside a kernel.

Each function below is one entry. Its name, its docstring and its parameters after the `/` are
what the user sees, and its body is the lowering. The op table gives the other entries.
"""

from __future__ import annotations

import ast
import enum
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Literal

from ascgen.frontend.api.call_site import user_line
from ascgen.frontend.api.records import Record
from ascgen.frontend.lower import values
from ascgen.frontend.lower.conditions import condition as lower_condition
from ascgen.frontend.lower.context import Context
from ascgen.frontend.lower.op_calls import op_call, op_signature
from ascgen.frontend.lower.operands import argument_nodes, arguments, as_shape
from ascgen.frontend.lower.texts import printed_parts, text_pieces
from ascgen.frontend.lower.values import NONE, Static, Value, as_scalar, as_static
from ascgen.hw.parts import UB, Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.types import U8, DType
from ascgen.ops.spec import OpSpec
from ascgen.ops.table import callable_ops
from ascgen.sizes import nodes as sizes
from ascgen.sizes.evaluator import constant

Default = Any  # a parameter's default is a Python object, and arrives as a Value


class Placement(enum.Enum):
    """Where a call may stand."""

    ANYWHERE = enum.auto()
    # `name = call` or `name = call[...]`. The lowering also takes the name.
    DECLARATION = enum.auto()
    WITH = enum.auto()  # `with call:`; the lowering gives the start of the region


class Intrinsic:
    """`lower` takes the context and the call. `misuse` is the error if it stands elsewhere."""

    def __init__(
        self,
        name: str,
        signature: inspect.Signature,
        doc: str,
        lower: Callable[..., Any],
        placement: Placement = Placement.ANYWHERE,
        misuse: tuple[str, str] | None = None,
    ) -> None:
        self.__name__, self.__signature__, self.__doc__ = name, signature, doc
        self.lower, self.placement = lower, placement
        unnamed = f"this {name} needs a name", f"write name = asc.{name}(...)"
        self.misuse = misuse or unnamed

    def __call__(self, *args: object, **kwargs: object) -> Any:
        raise Invalid(
            f"asc.{self.__name__} only works inside a kernel",
            "mark this function with @asc.kernel or @asc.func",
        ).at(user_line())

    def __repr__(self) -> str:
        return f"asc.{self.__name__}"


def intrinsic_of(callee: Value, placement: Placement) -> Intrinsic | None:
    found = callee.value if isinstance(callee, Static) else None
    fits = isinstance(found, Intrinsic) and found.placement is placement
    return found if fits else None


def _from_op_table(spec: OpSpec) -> Intrinsic:
    signature = op_signature(spec)
    lower = functools.partial(op_call, spec, signature)
    return Intrinsic(spec.name, signature, spec.doc, lower)


INTRINSICS = {spec.name: _from_op_table(spec) for spec in callable_ops()}


def _entry(
    placement: Placement = Placement.ANYWHERE,
    misuse: tuple[str, str] | None = None,
    as_written: bool = False,
) -> Callable[[Callable[..., Any]], None]:
    """With `as_written`, the lowering takes the arguments as AST nodes, and not as values."""

    def register(lowering: Callable[..., Any]) -> None:
        own = inspect.signature(lowering).parameters.values()
        taken = [p for p in own if p.kind is not p.POSITIONAL_ONLY]
        signature = inspect.Signature(taken)

        def lower(ctx: Context, node: ast.Call, *name: str) -> Any:
            if as_written:
                bound = argument_nodes(signature, node)
            else:
                bound = arguments(ctx, signature, node)
            return lowering(ctx, *name, *bound.args, **bound.kwargs) or NONE

        # An entry takes ** only in order to refuse it in words of its own.
        shown = inspect.Signature(
            [p.replace(annotation=p.empty) for p in taken if p.kind != p.VAR_KEYWORD]
        )
        name, doc = lowering.__name__[1:], " ".join((lowering.__doc__ or "").split())
        INTRINSICS[name] = Intrinsic(name, shown, doc, lower, placement, misuse)

    return register


@_entry(Placement.DECLARATION)
def _buffer(
    ctx: Context, name: str, /, dtype: Value, *shape: Value, at: Default = UB
) -> Value:
    """Memory of this core's own, in the local memory `at`."""
    arch = ctx.module.arch
    element, lengths, record = _elements(ctx, dtype, shape)
    space = as_static(
        at, Space, f"a memory: {_one_of((ctx.kind or arch.core).memories)}"
    )
    layout = ctx.module.buffer(space, element, lengths, ctx.loc)
    ref = n.Ref(ctx.new_name(name, ("buffer", record)), layout.type)
    ctx.emit(n.Buffer(ref, layout.size, ctx.loc, None, layout.has_strides))
    return ctx.with_record(ref, record)


@_entry(Placement.DECLARATION)
def _workspace(ctx: Context, name: str, /, dtype: Value, *shape: Value) -> Value:
    """GM for this rank's cores, undefined at launch."""
    element, lengths, record = _elements(ctx, dtype, shape)
    if ctx.call_stack:
        raise Invalid("only a kernel can declare a workspace", "pass it to this helper")
    if ctx.kind:
        _need_both_kinds(ctx, "a workspace")
    ref = n.Ref(ctx.new_name(name, "workspace"), views.gm_type(element, lengths))
    ctx.emit(n.Workspace(ref, ctx.loc))
    return ctx.with_record(ref, record)


@_entry(Placement.DECLARATION)
def _event(
    ctx: Context, name: str, /, src: Value, dst: Value, slots: Default = 1
) -> Value:
    """Orders pipe dst after pipe src: .set(), .wait()."""
    count = _slot_count(ctx, slots)
    pipes = _pipe(ctx, src), _pipe(ctx, dst)
    kind = validation.event_type(ctx.module.arch, *pipes, count)
    name = ctx.new_name(name, "event")
    ctx.emit(n.Event(name, kind, ctx.loc))
    return n.EventRef(name, kind)


@_entry(Placement.DECLARATION)
def _handoff(
    ctx: Context, name: str, /, pipe: Value, slots: Default = 1, to: Default = None
) -> Value:
    """Orders one kind of core after pipe of the other, between a cube core and its two vector
    cores: .set(), .wait(). For MTE2, which both have, to names the kind that waits."""
    _need_cubes(ctx, "asc.handoff")
    _need_both_kinds(ctx, "a hand-off")
    if isinstance(slots, values.Static) and isinstance(slots.value, Pipe):
        raise Invalid(
            "a hand-off names only the pipe that sets it",
            f"leave out {slots.value!r}: its wait holds all pipes",
        )
    waiter = None if to == NONE else as_static(to, str, '"cube" or "vector"')
    arch, count = ctx.module.arch, _slot_count(ctx, slots)
    kind = validation.handoff_type(arch, _pipe(ctx, pipe), waiter, count)
    name = ctx.new_name(name, "handoff")
    ctx.emit(n.Handoff(name, kind, ctx.loc))
    return n.EventRef(name, kind)


@_entry(Placement.WITH, ("asc.on_cube holds for a block", "write with asc.on_cube():"))
def _on_cube(ctx: Context, /) -> n.OnCore:
    """Only cube cores run the block of this with statement."""
    _need_cubes(ctx, "asc.on_cube")
    return n.OnCore("cube")


@_entry(
    Placement.WITH, ("asc.on_vector holds for a block", "write with asc.on_vector():")
)
def _on_vector(ctx: Context, /) -> n.OnCore:
    """Only vector cores run the block of this with statement."""
    _need_cubes(ctx, "asc.on_vector")
    return n.OnCore("vector")


@_entry()
def _sync(ctx: Context, /, src: Value, dst: Value) -> None:
    """An event that is set and waited for at once."""
    kind = validation.event_type(ctx.module.arch, _pipe(ctx, src), _pipe(ctx, dst))
    ctx.emit(n.Sync(kind.src, kind.dst, ctx.loc))


@_entry()
def _barrier(ctx: Context, /, pipe: Default = None) -> None:
    """Orders one pipe's own work, or that of all pipes."""
    chosen = None if pipe == NONE else _pipe(ctx, pipe)
    validation.check_barrier(ctx.module.arch, chosen)
    ctx.emit(n.Barrier(chosen, ctx.loc))


@_entry()
def _core(ctx: Context, /) -> Value:
    """This vector core's number, from 0 to asc.CORES - 1."""
    if ctx.kind not in (None, ctx.module.arch.core):
        raise Invalid(
            "asc.core() numbers the vector cores, but cube cores run this line",
            "use asc.cube(), or move it into a block with asc.on_vector():",
        )
    return sizes.CORE


@_entry()
def _cube(ctx: Context, /) -> Value:
    """This cube core's number, from 0 to asc.CUBES - 1. On a vector core, that of its cube core."""
    _need_cubes(ctx, "asc.cube")
    return sizes.CUBE


@_entry()
def _rank(ctx: Context, /) -> Value:
    """This rank's number, from 0 to asc.RANKS - 1."""
    return sizes.RANK


@_entry()
def _server(ctx: Context, /) -> Value:
    """The number of this rank's server."""
    return sizes.SERVER


@_entry()
def _epoch(ctx: Context, /, window: Default = None) -> Value:
    """Counts this kernel's launches from 1, or those of all kernels that use window."""
    if window == NONE:
        return n.Epoch()
    view = window.view if isinstance(window, values.RecordView) else window
    for each in ctx.module.windows.values():
        if each.ref == view:
            return n.Epoch(each.ref.name)
    raise Invalid("asc.epoch takes a window, by the name that it was declared with")


@_entry(
    Placement.WITH, ("asc.profile times a block", 'write with asc.profile("name"):')
)
def _profile(ctx: Context, /, name: Value) -> n.Profile:
    """Times the block of a with statement, when the host asks for it."""
    return n.Profile(as_static(name, str, "a string"), True, ctx.loc)


@_entry(
    Placement.WITH,
    ("asc.distinct holds for a block", "write with asc.distinct(tensor):"),
)
def _distinct(ctx: Context, /, *tensors: Value) -> n.Distinct:
    """Declares for the block of a with statement that this core uses no byte of tensors again
    after writing it."""
    roots = views.distinct_tensors(list(map(values.as_view, tensors)))
    return n.Distinct(roots, True, ctx.loc)


@_entry(as_written=True)
def _print(ctx: Context, /, *values: ast.expr, **keywords: ast.expr) -> None:
    """Prints a line of texts, scalars and views, in the interpreter and the CPU build."""
    if keywords:
        raise Invalid("asc.print takes no keyword arguments", "use an f-string")
    parts: list[str | n.Expr | n.View] = []
    for value in values:
        parts.append(" ")
        for piece in text_pieces(ctx, value):
            parts += printed_parts(ctx, piece)
    ctx.emit(n.Print(validation.joined(parts[1:]), ctx.loc))


@_entry(as_written=True)
def _require(
    ctx: Context,
    /,
    condition: ast.expr,
    message: ast.expr | None = None,
    uniform: ast.expr | Literal[False] = False,
) -> None:
    """Unless condition holds, ends this core; the host then reports message.
    If uniform, it must fail on all ranks of a launch or on none."""
    is_uniform = values.known(ctx.value(uniform)) if uniform else Static(False)
    if not (is_uniform and isinstance(is_uniform.value, bool)):
        raise Invalid("uniform must be True or False")
    test = lower_condition(ctx, condition)
    with ctx.block() as effects:
        pieces = list(text_pieces(ctx, message or ast.Constant(None)))
    if effects:
        hint = "compute the value on a line before"
        raise Invalid("a message cannot call anything", hint)
    if pieces == ["None"] and not isinstance(message, ast.JoinedStr):
        pieces = [f"{ctx.source.text(condition)} is false"]
    parts = validation.joined(p if isinstance(p, str) else as_scalar(p) for p in pieces)
    validation.check_message(parts)
    ctx.emit(n.Require(test, parts, ctx.loc, is_uniform.value))


def _elements(
    ctx: Context, dtype: Value, shape: tuple[Value, ...]
) -> tuple[DType, views.Shape, Record | None]:
    """The dtype and the shape in the IR, where records are bytes, and the record."""
    element = as_static(dtype, (DType, Record), "a dtype")
    if isinstance(element, Record):
        return U8, (*as_shape(ctx, shape), ctx.module.record_size(element)), element
    return element, as_shape(ctx, shape), None


def _need_cubes(ctx: Context, name: str) -> None:
    if not ctx.kind:
        raise Invalid(
            f"{name} needs a kernel with cube cores",
            "declare it as in @asc.kernel(cubes=20)",
        )


def _need_both_kinds(ctx: Context, what: str) -> None:
    if ctx.call_stack or ctx.depth or ctx.in_role_block:
        raise Invalid(
            f"{what} belongs to both kinds of core, so it cannot be declared in a block or a helper",
            "declare it at the start of the kernel",
        )


def _slot_count(ctx: Context, slots: Value) -> int:
    if (count := constant(ctx.inline_sizes(as_scalar(slots)))) is None:
        raise Invalid("the number of slots must be a constant")
    return count


def _pipe(ctx: Context, value: Value) -> Pipe:
    pipes = (ctx.kind or ctx.module.arch.core).pipes
    pipe: Pipe = as_static(value, Pipe, f"a pipe: {_one_of(pipes)}")
    return pipe


def _one_of(parts: Iterable[Pipe | Space]) -> str:
    return listing(list(map(repr, parts)), "or")
