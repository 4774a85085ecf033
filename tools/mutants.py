"""Makes the mutants of a module: each has one sync statement removed, moved or retargeted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ascgen.hw.arch import CoreKind
from ascgen.hw.parts import VECTORS_PER_CUBE
from ascgen.ir import nodes as n
from ascgen.ir.core_kinds import block_kind, for_kind
from ascgen.ir.diagnostics import Loc
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.walk import contains, expand, find, rewrite, statements
from ascgen.sizes.nodes import CORE, ZERO

_SYNC_OPS = "flush", "signal", "nonblocking_signal", "wait_until", "sync_cores"


@dataclass(frozen=True)
class Edit:
    """One block of one function, before and after."""

    function: n.Function
    before: n.Block
    after: n.Block
    core: CoreKind  # that runs it


def kind_of(stmt: n.Stmt) -> str | None:
    """What the user calls `stmt`, if it is one that gets mutated."""
    if isinstance(stmt, n.Op):
        return stmt.name if stmt.name in _SYNC_OPS else None
    kinds = {
        n.SetEvent: "set",
        n.WaitEvent: "wait",
        n.SetHandoff: "set",
        n.WaitHandoff: "wait",
        n.Sync: "sync",
        n.Barrier: "barrier",
    }
    return kinds.get(type(stmt))


def as_written(module: n.Module) -> n.Module:
    """`module` without its event ids, and without the syncs that follow S's loads.

    With sync="auto", what the compiler added stays, and is mutated as well.
    """
    kernels = (kernel for kernel in module.kernels if kernel.auto_sync)
    auto = {each.name for kernel in kernels for each in reachable(module, kernel)}

    def undo(node: Any) -> Any:
        if isinstance(node, (n.Sync, n.Event)):
            return replace(node, id=None)
        if isinstance(node, (n.Kernel, n.Helper)) and node.name not in auto:
            body = expand(node.body, lambda s: [] if getattr(s, "why", "") else [s])
            return replace(node, body=body)
        return node

    return rewrite(module, undo)


def mutants(module: n.Module) -> dict[tuple[Loc, str, str], list[Edit]]:
    """By line, kind and change. A line has an edit in each specialisation of its function."""
    found: dict[tuple[Loc, str, str], list[Edit]] = {}
    for function in module.functions:
        on_line = Counter[tuple[Loc, str]]()
        for core, block in _blocks_by_core(module, function):
            for index, stmt in enumerate(block):
                if (kind := kind_of(stmt)) and not isinstance(stmt, n.Comment):
                    on_line[stmt.loc, kind] += 1
                    if on_line[stmt.loc, kind] > 1:
                        kind += f" {on_line[stmt.loc, kind]}"
                    for change, after in _changes(function, core, block, index):
                        edits = found.setdefault((stmt.loc, kind, change), [])
                        edits.append(Edit(function, block, after, core))
    return found


def applied(module: n.Module, edits: list[Edit]) -> n.Module:
    def visit(block: n.Block) -> n.Block:
        block = next((edit.after for edit in edits if edit.before is block), block)
        return tuple(map(inside, block))

    def inside(node: Any) -> Any:
        if isinstance(node, n.If):
            return replace(node, then=visit(node.then), otherwise=visit(node.otherwise))
        return replace(node, body=visit(node.body)) if hasattr(node, "body") else node

    helpers, kernels = map(inside, module.helpers), map(inside, module.kernels)
    return replace(module, helpers=tuple(helpers), kernels=tuple(kernels))


def _blocks_by_core(
    module: n.Module, function: n.Function
) -> Iterator[tuple[CoreKind, n.Block]]:
    for core in module.arch.kinds:
        if isinstance(function, n.Helper):
            own = for_kind(module, core).helpers
            bodies = [each.body for each in own if each is function]
        elif function.has_cubes:
            ifs = (each for each in function.body if isinstance(each, n.If))
            bodies = [each.then for each in ifs if block_kind(each) == core.name]
        else:
            bodies = [function.body] if core is module.arch.core else []
        yield from ((core, block) for body in bodies for block in _blocks(body))


def _blocks(body: n.Block) -> Iterator[n.Block]:
    yield body
    for stmt in statements(body):
        if isinstance(stmt, n.If):
            yield from (stmt.then, stmt.otherwise)
        elif isinstance(stmt, (n.For, n.While)):
            yield stmt.body


def _changes(
    function: n.Function, core: CoreKind, block: n.Block, index: int
) -> Iterator[tuple[str, n.Block]]:
    stmt, above, below = block[index], block[:index], block[index + 1 :]
    if not (isinstance(stmt, n.Op) and stmt.target):  # later code needs the value
        yield "remove", above + below
    if count := _distance(stmt, above[::-1], upward=True):
        yield "move up", (*above[:-count], stmt, *above[-count:], *below)
    if count := _distance(stmt, below, upward=False):
        yield "move down", (*above, *below[:count], stmt, *below[count:])
    for target, other in _retargeted(function, core, stmt):
        yield f"retarget to {target}", (*above, other, *below)
    if isinstance(stmt, (n.SetHandoff, n.WaitHandoff)) and core.name == "vector":
        second = n.Apply("%", (CORE, n.Const(VECTORS_PER_CUBE)))
        alone = n.If(n.Apply("==", (second, ZERO)), (stmt,), (), stmt.loc)
        yield "skip on the second vector core", (*above, alone, *below)


def _distance(stmt: n.Stmt, ahead: n.Block, upward: bool) -> int:
    """How far to move `stmt` so that it passes one statement that could matter, or 0."""
    for count, other in enumerate(ahead, 1):
        first, second = (other, stmt) if upward else (stmt, other)
        if _declared(first) & _used(second):
            return 0
        if isinstance(other, (n.Break, n.Continue)):
            return 0
        if isinstance(other, n.Return):
            return count if contains(other, n.Load) else 0
        if changes_operand(other, stmt) or not _is_inert(other):
            return count
    return 0


def changes_operand(other: n.Stmt, stmt: n.Stmt) -> bool:
    return bool({each.var.name for each in find(other, n.Target)} & _used(stmt))


def _is_inert(stmt: n.Stmt) -> bool:
    plain = (
        n.Comment,
        n.Assign,
        n.NameView,
        n.Buffer,
        n.Workspace,
        n.Event,
        n.Profile,
        n.Distinct,
        n.Print,
    )
    return isinstance(stmt, plain) and not contains(stmt, n.Load)


def _declared(stmt: n.Stmt) -> set[str]:
    if isinstance(stmt, (n.NameView, n.Buffer, n.Workspace)):
        return {stmt.ref.name}
    if isinstance(stmt, n.Event):
        return {stmt.name}
    if isinstance(stmt, (n.Assign, n.Op, n.Call)):
        return {each.var.name for each in find(stmt, n.Target) if each.new}
    return set()


def _used(stmt: n.Stmt) -> set[str]:
    return (
        {each.name for each in find(stmt, n.Var)}
        | {each.name for each in find(stmt, n.Ref)}
        | {each.name for each in find(stmt, n.EventRef)}
        | {each.view for each in find(stmt, n.Measure)}
    )


def _next(value: n.Expr, count: n.Expr) -> n.Expr:
    return n.Apply("%", (n.Apply("+", (value, n.Const(1))), count))


def _retargeted(
    function: n.Function, core: CoreKind, stmt: n.Stmt
) -> Iterator[tuple[str, n.Stmt]]:
    if isinstance(stmt, n.SetHandoff):
        for pipe in core.pipes[1:]:
            if pipe is not (kind := stmt.event.type).src:
                event = replace(stmt.event, type=replace(kind, src=pipe))
                yield f"source {pipe.name}", replace(stmt, event=event)
    match stmt:
        case (
            n.SetEvent(event)
            | n.WaitEvent(event)
            | n.SetHandoff(event)
            | n.WaitHandoff(event)
        ):
            if event.slot is not None and event.type.slots > 1:
                slot = _next(event.slot, n.Const(event.type.slots))
                yield "the next slot", replace(stmt, event=replace(event, slot=slot))
            elif other := _other_event(function, event, stmt.loc):
                yield "another event", replace(stmt, event=other)
        case n.Sync(src, dst):
            for pipe in (each for each in core.pipes if each not in (src, dst)):
                if (pipe, dst) in core.events:
                    yield f"source {pipe.name}", replace(stmt, src=pipe)
                if (src, pipe) in core.events:
                    yield f"destination {pipe.name}", replace(stmt, dst=pipe)
        case n.Barrier():
            for pipe in core.pipes[1:]:
                if pipe != stmt.pipe:
                    yield pipe.name, replace(stmt, pipe=pipe)
        case n.Op("sync_cores"):
            yield "this core alone", n.Barrier(None, stmt.loc)
        case n.Op(name, (n.Index() as word, *rest)):
            for target, view in _other_words(word):
                yield target, replace(stmt, args=(view, *rest))
            if name != "flush" and not isinstance(value := rest[0], n.View):
                less = n.Apply("-", (value, n.Const(1)))
                yield "one less", replace(stmt, args=(word, less))


def _other_event(
    function: n.Function, event: n.EventRef, loc: Loc
) -> n.EventRef | None:
    known = [each for each in function.params if isinstance(each, n.EventRef)]
    known += [
        n.EventRef(each.name, each.type, n.Const(0) if each.type.slots > 1 else None)
        for each in function.body
        if isinstance(each, (n.Event, n.Handoff)) and each.loc.line < loc.line
    ]
    alike = (each for each in known if each.type.to == event.type.to)
    return next((each for each in alike if each.name != event.name), None)


def _other_words(word: n.Index) -> Iterator[tuple[str, n.View]]:
    base, first = word.base, word.items[0]
    if isinstance(base, n.At):
        peer = replace(base, rank=_next(base.rank, n.Builtin("ranks")))
        yield "the next rank", replace(word, base=peer)
        base = base.base
    if isinstance(base, n.Ref) and isinstance(first, n.Expr):
        if (count := base.type.shape[0]) != n.Const(1):
            items = _next(first, count), *word.items[1:]
            yield "the next index", replace(word, items=items)
