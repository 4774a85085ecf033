"""What the walk needs to know of the code by itself: the names that it uses, and how its loops nest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.walk import head, inner_blocks, remembered, walk
from ascgen.sizes.nodes import CORE


class Uses(NamedTuple):
    names: frozenset[str]
    loads: bool
    asks_core: bool


@remembered
def uses(code: object) -> Uses:
    """For an expression, a view, or a statement with no others inside it."""
    names, loads, asks_core = set(), False, False
    for node in walk(code):
        kind = type(node)
        if kind is n.Var or kind is n.Ref or kind is n.EventRef or kind is n.Event:
            names.add(node.name)
        elif kind is n.Measure:
            names.add(node.view)
        elif kind is n.Load:
            loads = True
        elif kind is n.Builtin:
            asks_core |= node == CORE
    return Uses(frozenset(names), loads, asks_core)


@remembered
def _names(stmt: n.Stmt) -> frozenset[str]:
    inside = (_names(each) for block in inner_blocks(stmt) for each in block)
    return uses(head(stmt)).names.union(*inside)


def _declared(stmt: n.Stmt) -> Iterator[str]:
    if isinstance(stmt, (n.NameView, n.Buffer, n.Workspace)):
        yield stmt.ref.name
    elif isinstance(stmt, n.Event):
        yield stmt.name
    elif isinstance(stmt, (n.Assign, n.Op, n.Call)):
        targets = stmt.targets if isinstance(stmt, n.Call) else (stmt.target,)
        yield from (each.var.name for each in targets if each and each.new)


class Step(NamedTuple):
    stmt: n.Stmt
    key: int  # stands for it in a trail
    last_uses: frozenset[str]  # names of its block that no later statement uses


class Blocks:
    """Auto sync makes new modules from old ones. A statement has the same key in all of them."""

    def __init__(self) -> None:
        self._keys: dict[int, tuple[int, n.Stmt]] = {}
        self._steps: dict[int, tuple[list[Step], n.Block]] = {}
        self._heights: dict[object, int] = {}

    def key(self, stmt: n.Stmt) -> int:
        # The entry keeps the statement alive, so that no other gets its id.
        return self._keys.setdefault(id(stmt), (id(stmt), stmt))[0]

    def note_rebuilt(self, old: n.Stmt, new: n.Stmt) -> None:
        """`new` is `old` with more statements inside it."""
        self._keys[id(new)] = self.key(old), new

    def steps(self, block: n.Block) -> list[Step]:
        if id(block) not in self._steps:
            unused = {name for stmt in block for name in _declared(stmt)}
            steps = []
            for stmt in reversed(block):
                if not isinstance(stmt, n.Comment):
                    last_uses = _names(stmt) & unused if unused else frozenset()
                    unused -= last_uses
                    steps.append(Step(stmt, self.key(stmt), last_uses))
            self._steps[id(block)] = steps[::-1], block
        return self._steps[id(block)][0]

    def height(self, module: n.Module, stmt: n.Stmt) -> int:
        """How deep loops nest in `stmt`, with itself and with those in its helpers."""
        if isinstance(stmt, n.Call):
            key: object = stmt.name
        elif inner_blocks(stmt):
            key = self.key(stmt)
        else:
            return 0
        if key not in self._heights:
            is_call = isinstance(stmt, n.Call)
            blocks = [module.helper(str(key)).body] if is_call else inner_blocks(stmt)
            inside = [self.height(module, each) for block in blocks for each in block]
            own = int(isinstance(stmt, (n.For, n.While)))
            self._heights[key] = own + max(inside, default=0)
        return self._heights[key]
