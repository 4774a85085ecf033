"""Writes out what some statements of a loop do in its first iteration, or in its next one."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ascgen.analysis.one_core.blocks import uses
from ascgen.ir import nodes as n
from ascgen.ir.walk import find, remembered, rewrite

_Definition = n.Assign | n.NameView


@remembered
def defined(stmt: n.Stmt) -> set[str]:
    """The names to which `stmt` gives a value."""
    if isinstance(stmt, (n.NameView, n.Buffer, n.Workspace)):
        return {stmt.ref.name}
    return {target.var.name for target in find(stmt, n.Target)}


def used(stmt: n.Stmt) -> frozenset[str]:
    if isinstance(stmt, _Definition):
        return uses(stmt.value if isinstance(stmt, n.Assign) else stmt.view).names
    return uses(stmt).names


def known_ahead(loop: n.For, can_repeat: Callable[[n.Stmt], bool]) -> set[int]:
    """The positions in the body at which all operands are known an iteration ahead.

    They follow from the counter, by assignments that always run and that `can_repeat` allows.
    """
    unknown, found = set[str](), set[int]()
    for is_next in False, True:
        for position, stmt in enumerate(loop.body):
            is_simple = isinstance(stmt, (n.Assign, n.NameView, n.Op))
            is_known = is_simple and can_repeat(stmt) and unknown.isdisjoint(used(stmt))
            if is_known and is_next:
                found.add(position)
            if is_known and isinstance(stmt, _Definition):
                unknown -= defined(stmt)
            else:
                unknown |= defined(stmt)
    return found


def needed_for(wanted: Container[int], code: Sequence[n.Stmt]) -> list[int]:
    """The `wanted` positions in `code`, and those that work out their operands."""
    names, found = set[str](), []
    for position, stmt in reversed(list(enumerate(code))):
        if position in wanted or not names.isdisjoint(defined(stmt)):
            found.append(position)
            names = names - defined(stmt) | used(stmt)
    return found[::-1]


def with_new_names(code: Iterable[n.Stmt], new: Callable[[str], str]) -> list[n.Stmt]:
    """A copy of `code` that changes no name: each value that it assigns gets a `new` one."""
    names: dict[str, str] = {}

    def renamed(node: Any) -> Any:
        if isinstance(node, (n.Var, n.Ref)) and node.name in names:
            return replace(node, name=names[node.name])
        if isinstance(node, n.Measure) and node.view in names:
            return replace(node, view=names[node.view])
        return node

    copies: list[n.Stmt] = []
    for stmt in code:
        copy = rewrite(stmt, renamed)
        names |= {name: new(name) for name in defined(stmt)}
        if isinstance(stmt, n.Assign) and isinstance(copy, n.Assign):
            copy = replace(copy, target=n.Target(renamed(stmt.target.var), new=True))
        elif isinstance(stmt, n.NameView) and isinstance(copy, n.NameView):
            copy = replace(copy, ref=rewrite(stmt.ref, renamed))
        copies.append(copy)
    return copies
