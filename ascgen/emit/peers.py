"""Whether a file has to do with other ranks, which of them a kernel touches, and by what means."""

from __future__ import annotations

from collections.abc import Container, Hashable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ascgen.ir import nodes as n
from ascgen.ir.origins import follow_calls, with_origins
from ascgen.ir.scalars import FLOAT, type_of
from ascgen.ir.walk import assigned, find, head, rewrite, walk
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import effects_of
from ascgen.sizes.nodes import (
    BUILTIN_SIZES,
    CORE,
    CORES,
    RANK,
    RANKS_PER_SERVER,
    SERVER,
)

_LONGEST = 100  # nodes in a formula; substitution can double it at each step


class RdmaWrite(NamedTuple):
    """`dst` and `src` name tensors. A signal has no `src`."""

    op: n.Op
    dst: str
    src: str | None = None


def asks_ranks(root: object) -> bool:
    """Whether `root` uses the number of a rank or a server, or how many there are."""
    return any(each not in (CORE, CORES) for each in find(root, n.Builtin))


def has_shared(module: n.Module) -> bool:
    return any(p.role is n.Role.SHARED for p in find(module.kernels, n.TensorParam))


def has_ranks(module: n.Module) -> bool:
    """Whether anything would differ if there were other ranks."""
    servers = any(kernel.ranks_per_server for kernel in module.kernels)
    return bool(module.windows) or servers or has_shared(module) or asks_ranks(module)


def rdma_writes(module: n.Module) -> list[RdmaWrite]:
    if not any(effects_of(op).posted for op in find(module.functions, n.Op)):
        return []
    return [
        RdmaWrite(stmt, *(origins.of(view).tensor.name for view in view_operands(stmt)))
        for kernel in module.kernels
        for stmt, origins in with_origins(module, kernel)
        if isinstance(stmt, n.Op) and effects_of(stmt).posted
    ]


@dataclass
class _Formulas:
    """The scope that knows the variables whose value is a formula of the rank and the sizes."""

    known: dict[str, n.Expr]
    changing: set[str]  # the variables of this function that are assigned again

    def key(self) -> Hashable:
        return tuple(self.known.items())

    def of(self, expr: n.Expr) -> n.Expr | None:
        found = rewrite(
            expr, lambda e: self.known.get(e.name, e) if type(e) is n.Var else e
        )
        nodes = list(islice(walk(found), _LONGEST + 1))
        plain = all(
            node in (RANK, SERVER, *BUILTIN_SIZES)
            or (
                isinstance(node, (n.Const, n.Named, n.Dim, n.Apply))
                and type_of(node) is not FLOAT
            )
            for node in nodes
        )
        return found if plain and len(nodes) <= _LONGEST else None

    def advance(self, stmt: n.Stmt) -> None:
        bound = {target.var.name for target in find(head(stmt), n.Target)}
        if isinstance(stmt, n.For):
            bound.add(stmt.var.name)
        for name in bound:
            self.known.pop(name, None)
        if isinstance(stmt, n.Assign) and stmt.target.var.name not in self.changing:
            if formula := self.of(stmt.value):
                self.known[stmt.target.var.name] = formula

    def inside(self, helper: n.Helper, call: n.Call) -> _Formulas:
        changing, known = assigned(helper.body), {}
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.Expr) and param.name not in changing:
                known[param.name] = self.of(arg)
        return _Formulas({name: each for name, each in known.items() if each}, changing)


def peer_ranks(
    module: n.Module, kernel: n.Kernel, fixed: Container[str]
) -> list[n.Expr] | None:
    """The rank of each `.at()`, or None if one depends on more than the rank and `fixed`."""
    found: list[n.Expr] = []
    known = RANK.name, SERVER.name, RANKS_PER_SERVER.name
    start = _Formulas({}, assigned(kernel.body))
    for stmt, formulas in follow_calls(module, kernel, start):
        for at in find(head(stmt), n.At):
            formula = formulas.of(at.rank)
            sizes = (e.name for e in walk(formula) if isinstance(e, (n.Dim, n.Builtin)))
            if not (formula and all(name in fixed or name in known for name in sizes)):
                return None
            found.append(formula)
    return list(dict.fromkeys(found))
