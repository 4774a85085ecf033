"""Generic traversal and rewriting of IR nodes."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, get_args

from ascgen.ir import nodes as n

T = TypeVar("T")
Node = TypeVar("Node")
Function = TypeVar("Function", n.Kernel, n.Helper)
_Expansion = Callable[[n.Stmt], Iterable[n.Stmt]]
_FIELDS: dict[type, tuple[str, ...]] = {
    kind: tuple(field.name for field in fields(kind))
    for kind in vars(n).values()
    if isinstance(kind, type)
    and kind.__module__ in (n.__name__, n.Expr.__module__)
    and is_dataclass(kind)
}
# The fields of a record are plain, since no kernel needs the sizes in them to run.
_PLAIN = set("Fields None str int float bool Loc Pipe Space DType Scalar Arch".split())
# The fields that may hold nodes.
_PARTS = {
    kind: tuple(
        field.name
        for field in fields(kind)
        if not _PLAIN.issuperset(str(field.type).split(" | "))
    )
    for kind in _FIELDS
}
_SHARED = {*n.Expr.__subclasses__(), *get_args(n.Arg), n.ViewType, n.Slice}
_NESTING = {*_FIELDS, tuple}
_INDEXED = n.Kernel, n.Helper, n.For, n.While  # searched often, and for many kinds


def remembered(function: Callable[[Node], T]) -> Callable[[Node], T]:
    """Keeps `function`'s result in the node that it is given. Nobody may change that result.

    `functools.cache` would confuse statements that are equal, and keep every module alive.
    """
    key = f"{function.__module__}.{function.__qualname__}"

    @functools.wraps(function)
    def remembering(node: Node) -> T:
        memo: dict[str, T] = node.__dict__
        if key not in memo:
            memo[key] = function(node)
        return memo[key]

    return remembering


def _gather(root: Any, found: list[Any]) -> list[Any]:
    if (parts := _PARTS.get(type(root))) is not None:
        found.append(root)
        if parts:
            found += _below(root)
    elif isinstance(root, (tuple, list)):
        for each in root:
            _gather(each, found)
    return found


@remembered
def _below(node: object) -> list[Any]:
    found: list[Any] = []
    for name in _PARTS[type(node)]:
        _gather(getattr(node, name), found)
    return found


@remembered
def _by_kind(root: object) -> dict[type, list[Any]]:
    found = defaultdict(list)
    for node in walk(root):
        found[type(node)].append(node)
    return found


def children(node: object) -> Iterator[Any]:
    """The nodes that `node` holds directly."""
    for name in _PARTS[type(node)]:
        part = getattr(node, name)
        each = part if isinstance(part, tuple) else (part,)
        yield from (child for child in each if type(child) in _PARTS)


def walk(root: object) -> Iterator[Any]:
    """Every node in `root`, parents first, in source order."""
    return iter(_gather(root, []))


def find(root: object, kind: type[T]) -> Iterator[T]:
    """The nodes of that kind in `root`, in the order of `walk`."""
    if type(root) in _INDEXED and kind in _FIELDS:
        return iter(_by_kind(root).get(kind, ()))
    if type(root) is n.Module:  # passes make many modules of the same functions
        root = [getattr(root, name) for name in _PARTS[n.Module]]
    if isinstance(root, (tuple, list)):
        return iter([node for each in root for node in find(each, kind)])
    return iter([node for node in _gather(root, []) if isinstance(node, kind)])


def contains(root: object, *kinds: type) -> bool:
    if type(root) is n.Module:
        root = [getattr(root, name) for name in _PARTS[n.Module]]
    if isinstance(root, (tuple, list)):
        return any(contains(each, *kinds) for each in root)
    found = _by_kind(root) if type(root) in _INDEXED else set(map(type, walk(root)))
    return any(issubclass(kind, kinds) for kind in found)


def rewrite(root: T, change: Callable[[Any], Any], expressions: bool = True) -> T:
    """A copy of `root` with `change` applied to each node, children first.

    Statements are always new, since passes tell them apart by their ids. An expression or a view
    that is used in many places is visited once, and stays the same object if it does not change.
    Without `expressions`, neither is visited at all.
    """
    done: dict[int, Any] = {}
    visited = _NESTING if expressions else _NESTING - _SHARED

    def visit(node: Any) -> Any:
        if (kind := type(node)) not in visited:
            return node
        if kind is tuple:
            return tuple(map(visit, node))
        if id(node) in done:
            return done[id(node)]
        old = [getattr(node, name) for name in _FIELDS[kind]]
        new = [visit(each) if type(each) in visited else each for each in old]
        if kind not in _SHARED:
            return change(kind(*new))
        done[id(node)] = change(node if new == old else kind(*new))
        return done[id(node)]

    result: T = visit(root)
    return result


def renamed(function: Function, helpers: Mapping[str, str]) -> Function:
    """`function` with new names for those helpers, and for its calls of them. It may be the same object."""

    def change(node: Any) -> Any:
        if isinstance(node, (n.Call, n.Helper)) and node.name in helpers:
            return replace(node, name=helpers[node.name])
        return node

    is_named = isinstance(function, n.Helper) and function.name in helpers
    if is_named or any(call.name in helpers for call in find(function, n.Call)):
        return rewrite(function, change, expressions=False)
    return function


def statements(block: n.Block) -> Iterator[n.Stmt]:
    """Every statement in `block`, nested ones too, in source order."""
    left = list(reversed(block))
    while left:
        yield (stmt := left.pop())
        if isinstance(stmt, n.If):
            left += reversed(stmt.then + stmt.otherwise)
        elif isinstance(stmt, (n.For, n.While)):
            left += reversed(stmt.body)


def inner_blocks(stmt: n.Stmt) -> tuple[n.Block, ...]:
    if isinstance(stmt, n.If):
        return stmt.then, stmt.otherwise
    return (stmt.body,) if isinstance(stmt, (n.For, n.While)) else ()


def head(stmt: n.Stmt) -> n.Stmt:
    """`stmt` without the statements inside it."""
    if isinstance(stmt, n.If):
        return n.If(stmt.condition, (), (), stmt.loc)
    if isinstance(stmt, (n.For, n.While)):
        return replace(stmt, body=())
    return stmt


def expand(block: n.Block, change: _Expansion) -> n.Block:
    """`block` with each statement replaced by what `change` gives for it, outer ones first."""
    result: list[n.Stmt] = []
    for stmt in itertools.chain.from_iterable(map(change, block)):
        if isinstance(stmt, n.If):
            then, otherwise = expand(stmt.then, change), expand(stmt.otherwise, change)
            stmt = replace(stmt, then=then, otherwise=otherwise)
        elif isinstance(stmt, (n.For, n.While)):
            stmt = replace(stmt, body=expand(stmt.body, change))
        result.append(stmt)
    return tuple(result)


def map_bodies(module: n.Module, change: Callable[[n.Function], n.Block]) -> n.Module:
    """`module` with the body that `change` gives for each function."""
    helpers = tuple(replace(each, body=change(each)) for each in module.helpers)
    kernels = tuple(replace(each, body=change(each)) for each in module.kernels)
    return replace(module, helpers=helpers, kernels=kernels)


def expand_all(module: n.Module, change: _Expansion) -> n.Module:
    return map_bodies(module, lambda function: expand(function.body, change))


def names_in(root: object) -> set[str]:
    return {node.name for node in walk(root) if hasattr(node, "name")}


def assigned(block: n.Block) -> set[str]:
    """The variables that `block` gives a second value."""
    targets: list[n.Target | None] = []
    for stmt in statements(block):
        if isinstance(stmt, (n.Assign, n.Op)):
            targets.append(stmt.target)
        elif isinstance(stmt, n.Call):
            targets += stmt.targets
    return {target.var.name for target in targets if target and not target.new}


def falls_through(block: n.Block) -> bool:
    """Whether control can reach the end of `block`."""
    for stmt in block:
        match stmt:
            case n.Return() | n.Break() | n.Continue():
                return False
            case n.If() if not (
                falls_through(stmt.then) or falls_through(stmt.otherwise)
            ):
                return False
            case n.While(n.Const(True)) if not _breaks(stmt.body):
                return False
    return True


def _breaks(block: n.Block) -> bool:
    return any(
        isinstance(stmt, n.Break)
        or (isinstance(stmt, n.If) and _breaks(stmt.then + stmt.otherwise))
        for stmt in block
    )
