"""Which peers a kernel touches, and by what means, through named views and helpers."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from ascgen.ir import nodes as n
from ascgen.ir.scalars import FLOAT, type_of
from ascgen.ir.walk import assigned, find, head, rewrite, statements, walk
from ascgen.ops.shapes import view_operands
from ascgen.ops.table import OPS
from ascgen.sizes.nodes import BUILTIN_SIZES, RANK, SERVER

POSTS = [name for name, spec in OPS.items() if spec.effects.posted]
# An RDMA write, the tensor that it goes to, and the one that it reads, if any.
Post = tuple[n.Op, str, str | None]
_LONGEST = 100  # nodes in a formula; substitution can double it at each step


@dataclass(frozen=True)
class Step:
    """A statement without those inside it, and what is known of the names that it uses."""

    stmt: n.Stmt
    formulas: Mapping[str, n.Expr]  # the variables that have one value
    origins: Mapping[str, tuple[str, bool]]  # of a view: its tensor, and if a peer's

    def formula(self, expr: n.Expr) -> n.Expr | None:
        """`expr` in terms of the rank and the sizes alone."""
        found = rewrite(
            expr, lambda e: self.formulas.get(e.name, e) if type(e) is n.Var else e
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

    def origin(self, view: n.View) -> tuple[str, bool]:
        remote = False
        while not isinstance(view, n.Ref):
            remote, view = remote or isinstance(view, n.At), view.base
        name, far = self.origins.get(view.name, (view.name, False))
        return name, remote or far


def steps(module: n.Module, kernel: n.Kernel) -> Iterator[Step]:
    """A helper is visited once for each different thing that is known of its arguments."""
    visited = set()

    def visit(
        function: n.Function,
        formulas: dict[str, n.Expr],
        origins: dict[str, tuple[str, bool]],
    ) -> Iterator[Step]:
        key = function.name, tuple(formulas.items()), tuple(origins.items())
        if key in visited:
            return
        visited.add(key)
        changing = assigned(function.body)
        formulas = {k: v for k, v in formulas.items() if k not in changing}
        for stmt in map(head, statements(function.body)):
            yield (step := Step(stmt, formulas, origins))
            if isinstance(stmt, n.Call):
                helper = module.helper(stmt.name)
                pairs = list(zip(helper.params, stmt.args, strict=True))
                scalars = {
                    p.name: step.formula(a) for p, a in pairs if isinstance(a, n.Expr)
                }
                yield from visit(
                    helper,
                    {name: value for name, value in scalars.items() if value},
                    {p.name: step.origin(a) for p, a in pairs if isinstance(a, n.View)},
                )
            bound = {target.var.name for target in find(stmt, n.Target)}
            bound |= {stmt.var.name} if isinstance(stmt, n.For) else set()
            formulas = {k: v for k, v in formulas.items() if k not in bound}
            match stmt:
                case n.Assign(n.Target(var), value) if var.name not in changing:
                    if known := step.formula(value):
                        formulas[var.name] = known
                case n.NameView(ref, view):
                    origins = origins | {ref.name: step.origin(view)}
                case n.Buffer(ref) | n.Workspace(ref):
                    origins = origins | {ref.name: (ref.name, False)}

    return visit(kernel, {}, {})


def posts(module: n.Module) -> Iterator[Post]:
    if not any(op.name in POSTS for op in find(module.functions, n.Op)):
        return
    for kernel in module.kernels:
        for step in steps(module, kernel):
            if isinstance(op := step.stmt, n.Op) and op.name in POSTS:
                dst, *src = (step.origin(view)[0] for view in view_operands(op))
                yield op, dst, src[0] if src else None


def peer_ranks(
    module: n.Module, kernel: n.Kernel, fixed: Container[str]
) -> list[n.Expr] | None:
    """The rank of each `.at()`, or None if one depends on more than the rank and `fixed`."""
    found: list[n.Expr] = []
    known = RANK.name, SERVER.name, "ranks_per_server"
    for step in steps(module, kernel):
        for at in find(step.stmt, n.At):
            formula = step.formula(at.rank)
            sizes = (e.name for e in walk(formula) if isinstance(e, (n.Dim, n.Builtin)))
            if not (formula and all(name in fixed or name in known for name in sizes)):
                return None
            found.append(formula)
    return list(dict.fromkeys(found))
