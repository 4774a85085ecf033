"""Which tensor a view is part of, through named views and calls of helpers."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from ascgen.ir import nodes as n
from ascgen.ir.walk import statements

S = TypeVar("S", bound="Scope")


class Scope(Protocol):
    """What is known of the names in one call of a function. It changes as the walk goes on."""

    def key(self) -> Hashable:
        """Equal for scopes that know the same."""

    def advance(self, stmt: n.Stmt) -> None:
        """Moves on to the next statement in source order, which may be inside `stmt`."""

    def inside(self: S, helper: n.Helper, call: n.Call) -> S:
        """The scope in which `helper` starts."""


def follow_calls(
    module: n.Module, kernel: n.Kernel, start: S
) -> Iterator[tuple[n.Stmt, S]]:
    """Each statement that `kernel` reaches, in source order. Its scope holds until the next one.

    A helper's statements follow its call, once for each different scope that it starts in.
    """
    visited: set[tuple[str, Hashable]] = set()

    def visit(function: n.Function, scope: S) -> Iterator[tuple[n.Stmt, S]]:
        for stmt in statements(function.body):
            yield stmt, scope
            if isinstance(stmt, n.Call):
                helper = module.helper(stmt.name)
                inner = scope.inside(helper, stmt)
                if (key := (helper.name, inner.key())) not in visited:
                    visited.add(key)
                    yield from visit(helper, inner)
            scope.advance(stmt)

    return visit(kernel, start)


class Origin(NamedTuple):
    """`tensor` is a kernel's parameter, a window, a workspace or a buffer."""

    tensor: n.Ref
    remote: bool = False  # the view is of a peer's copy


@dataclass
class Origins:
    """The scope that knows the origin of each view."""

    named: dict[str, Origin] = field(default_factory=dict)

    def key(self) -> Hashable:
        return tuple(self.named.values())

    def of(self, view: n.View) -> Origin:
        if isinstance(view, n.Ref):
            return self.named.get(view.name) or Origin(view)
        base = self.of(view.base)
        return Origin(base.tensor, True) if isinstance(view, n.At) else base

    def advance(self, stmt: n.Stmt) -> None:
        if isinstance(stmt, n.NameView):
            self.named[stmt.ref.name] = self.of(stmt.view)
        elif isinstance(stmt, (n.Buffer, n.Workspace)):
            self.named[stmt.ref.name] = Origin(stmt.ref)

    def inside(self, helper: n.Helper, call: n.Call) -> Origins:
        given = zip(helper.params, call.args, strict=True)
        return Origins({p.name: self.of(a) for p, a in given if isinstance(a, n.View)})


def with_origins(
    module: n.Module, kernel: n.Kernel
) -> Iterator[tuple[n.Stmt, Origins]]:
    """Each statement that `kernel` reaches, with the origins of the views in it."""
    return follow_calls(module, kernel, Origins())
