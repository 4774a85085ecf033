"""One function while it is lowered: its names, and the block that is being written.

Python scopes a name to the function, and the IR scopes it to a block, as C++ does. A scalar
that every path through a statement assigns is declared before that statement. Any other
name that a block binds is unusable after it.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ascgen.base.names import unused_name
from ascgen.frontend.api.source import Source
from ascgen.frontend.unit import Unit
from ascgen.frontend.values import Value
from ascgen.frontend.wrappers import facts
from ascgen.ir import nodes as n
from ascgen.ir import scalars, views
from ascgen.ir.diagnostics import Invalid, Loc, listing
from ascgen.ir.promotion import convert
from ascgen.ir.types import DType
from ascgen.ir.walk import find, head, rewrite
from ascgen.sizes.nodes import ZERO, Scalar

V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Local:
    """A scalar variable. `size` is its value, if that is a size and never changes."""

    var: n.Var
    depth: int
    size: n.Expr | None = None


@dataclass(frozen=True)
class Unusable:
    why: str
    help: str


Names = dict[str, "Local | Unusable | Value"]


class Frame:
    def __init__(self, unit: Unit, source: Source, dtypes: Mapping[str, DType]) -> None:
        self.unit, self.source, self.dtypes = unit, source, dtypes
        self.outside = source.outside
        self.names: Names = {}
        self.out: list[n.Stmt] = []
        self.depth = 0
        self.facts: frozenset[n.Expr] = frozenset()  # they tell what is not None
        self.loc = Loc(source.file, source.node.lineno)
        self._visible: set[str] = set()
        self._spellings: dict[tuple[str, object], list[str]] = {}
        self._commented = source.node.lineno - 1

    @contextlib.contextmanager
    def at(self, node: ast.expr | ast.stmt | ast.arg) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            raise error.at(self.source.place(node)) from None

    def emit(self, stmt: n.Stmt) -> None:
        for const in find(head(stmt), n.Const):
            scalars.literal(const.value)  # folding may pass through larger numbers
        self.out.append(stmt)

    def keep_comments(self, through: int) -> None:
        for line in range(self._commented + 1, through + 1):
            if line in self.source.comments:
                self.out.append(n.Comment(self.source.comments[line]))
        self.skip_comments(through)

    def skip_comments(self, through: int) -> None:
        self._commented = max(self._commented, through)

    @contextlib.contextmanager
    def block(self, condition: n.Expr | None = None) -> Iterator[list[n.Stmt]]:
        """A nested block, entered if `condition`. The names that it binds end with it."""
        saved = self.names, self.out, self._visible, self.loc, self.facts
        if condition:
            self.facts |= facts(condition)
        self.names, self.out, self._visible = dict(self.names), [], set(self._visible)
        self.depth += 1
        yield self.out
        self.depth -= 1
        self.names, self.out, self._visible, self.loc, self.facts = saved

    def new_name(self, name: str, kind: object) -> str:
        """An IR name for Python's `name`. One spelling has one `kind` in a function."""
        spellings = self._spellings.setdefault((name, kind), [])
        free = [each for each in spellings if each not in self._visible]
        if not free:
            taken = {each for names in self._spellings.values() for each in names}
            taken |= set(self.source.stores) - {name}
            spellings.append(unused_name(name, taken))
        self._visible.add(chosen := free[0] if free else spellings[-1])
        return chosen

    def temporary(self, hint: str, kind: Scalar) -> n.Var:
        name = unused_name(hint, self.source.stores)
        return n.Var(self.new_name(name, object()), kind)

    def hold(self, hint: str, value: n.Expr) -> n.Var:
        """A temporary with the value that `value` has now."""
        var = self.temporary(hint, scalars.type_of(value))
        self.emit(n.Assign(n.Target(var, True), value, self.loc))
        return var

    def name_view(self, name: str, view: n.View) -> n.Ref:
        name = self.new_name(name, "view")
        ref = n.Ref(name, views.named_type(name, views.view_type(view)))
        self.emit(n.NameView(ref, view, self.loc))
        return ref

    def as_size(self, expr: V) -> V:
        """`expr`, with the variables that merely name a size replaced by that size."""
        sizes = {
            each.var: each.size
            for each in self.names.values()
            if isinstance(each, Local) and each.size
        }
        return rewrite(expr, lambda e: sizes.get(e, e) if isinstance(e, n.Var) else e)

    def join(
        self, stmt: n.Stmt, node: ast.stmt, ends: list[Names], inside: list[Names]
    ) -> None:
        """Emits `stmt`, which control leaves with one of `ends`, having bound `inside`."""
        what = "the if" if isinstance(stmt, n.If) else "the loop"
        for name in dict.fromkeys(name for names in inside + ends for name in names):
            before = self.names.get(name)
            kept = all(names.get(name) is before for names in ends or inside)
            if kept and before is not None:
                continue
            found = [names.get(name) for names in ends]
            variables = [each.var for each in found if isinstance(each, Local)]
            everywhere = found and len(variables) == len(found)
            if everywhere and self.source.is_read_after(name, node):
                stmt = self._hoist(name, stmt, list(dict.fromkeys(variables)))
            else:
                self.names[name] = Unusable(
                    f"{name} gets its value inside {what} on line {node.lineno}, "
                    "and cannot be used after it",
                    f"give a scalar its first value before {what}; "
                    "use a view inside, or choose only its index there and take the view afterwards",
                )
        self.emit(stmt)

    def _hoist(self, name: str, stmt: n.Stmt, variables: list[n.Var]) -> n.Stmt:
        var = variables[0]
        types = list(dict.fromkeys(each.type.value for each in variables))
        if len(types) > 1:
            self.names[name] = Unusable(
                f"{name} has the types {listing(types)} on different paths",
                "give it one type, with int(...) or float(...)",
            )
            return stmt

        def assign(node: Any) -> Any:
            if isinstance(node, n.Var) and node in variables:
                return var  # a path that changed the type and back has spelled it anew
            return replace(node, new=False) if node == n.Target(var, True) else node

        zero = convert(ZERO, var.type)
        self.emit(n.Assign(n.Target(var, True), zero, self.loc))
        self._visible.add(var.name)
        self.names[name] = Local(var, self.depth)
        return rewrite(stmt, assign)
