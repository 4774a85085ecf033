"""Which tensor a view is part of, through named views and calls of helpers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from ascgen.ir import nodes as n
from ascgen.ir.walk import statements

S = TypeVar("S", bound="Scope")


class Scope(Hashable, Protocol):
    """What is known of the names at one statement. A scope never changes."""

    def after(self: S, stmt: n.Stmt) -> S:
        """The scope of the next statement in source order, which may be inside `stmt`."""

    def inside(self: S, helper: n.Helper, call: n.Call) -> S:
        """The scope in which `helper` starts."""


def follow_calls(
    module: n.Module, kernel: n.Kernel, start: S
) -> Iterator[tuple[n.Stmt, S]]:
    """Each statement that `kernel` reaches, in source order, with its scope.

    A helper's statements follow its call, once for each different scope that it starts in.
    """
    visited: set[tuple[str, S]] = set()

    def visit(function: n.Function, scope: S) -> Iterator[tuple[n.Stmt, S]]:
        for stmt in statements(function.body):
            yield stmt, scope
            if isinstance(stmt, n.Call):
                helper = module.helper(stmt.name)
                inner = scope.inside(helper, stmt)
                if (helper.name, inner) not in visited:
                    visited.add((helper.name, inner))
                    yield from visit(helper, inner)
            scope = scope.after(stmt)

    return visit(kernel, start)


class Origin(NamedTuple):
    """`tensor` is a kernel's parameter, a window, a workspace or a buffer."""

    tensor: n.Ref
    remote: bool = False  # the view is of a peer's copy


@dataclass(frozen=True)
class Origins:
    """The scope that knows the origin of each view."""

    named: Mapping[str, Origin] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash(tuple(each.tensor.name for each in self.named.values()))

    def of(self, view: n.View) -> Origin:
        if isinstance(view, n.Ref):
            return self.named.get(view.name) or Origin(view)
        base = self.of(view.base)
        return Origin(base.tensor, True) if isinstance(view, n.At) else base

    def after(self, stmt: n.Stmt) -> Origins:
        if isinstance(stmt, n.NameView):
            return Origins({**self.named, stmt.ref.name: self.of(stmt.view)})
        if isinstance(stmt, (n.Buffer, n.Workspace)):
            return Origins({**self.named, stmt.ref.name: Origin(stmt.ref)})
        return self

    def inside(self, helper: n.Helper, call: n.Call) -> Origins:
        given = zip(helper.params, call.args, strict=True)
        return Origins({p.name: self.of(a) for p, a in given if isinstance(a, n.View)})


def with_origins(
    module: n.Module, kernel: n.Kernel
) -> Iterator[tuple[n.Stmt, Origins]]:
    """Each statement that `kernel` reaches, with the origins of the views in it."""
    return follow_calls(module, kernel, Origins())
