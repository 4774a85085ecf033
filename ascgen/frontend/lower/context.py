"""The state of one function while it is lowered: its names, and the block that is being written."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ascgen.base.names import unused_name
from ascgen.frontend.api.source import Source
from ascgen.frontend.lower.module_builder import ModuleBuilder
from ascgen.frontend.lower.values import Value
from ascgen.ir import nodes as n
from ascgen.ir import scalars, views
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType
from ascgen.ir.walk import find, head, rewrite
from ascgen.sizes.nodes import Scalar

V = TypeVar("V", bound=Value)


@dataclass(frozen=True)
class Variable:
    """A scalar variable. `size` is its value, if that is a size and never changes."""

    var: n.Var
    depth: int  # of the block that declares it
    size: n.Expr | None = None


@dataclass(frozen=True)
class Unusable:
    """A name that Python would still know, and the error for reading it."""

    why: str
    help: str


Names = dict[str, "Variable | Unusable | Value"]


class OpenRegion(NamedTuple):
    """A with statement around the current line."""

    start: n.Profile | n.Distinct
    loops: int  # around the with statement


@dataclass(eq=False)
class Context:
    module: ModuleBuilder
    source: Source
    dtypes: Mapping[str, DType]  # the choice for each dtype variable
    # Lowering is recursive. Through this, any module can lower an expression inside its own node.
    lower_expression: Callable[[Context, ast.expr], Value]
    call_stack: tuple[Source, ...] = ()  # the helpers being lowered; none in a kernel

    names: Names = field(default_factory=dict)
    out: list[n.Stmt] = field(default_factory=list)
    depth: int = 0
    facts: frozenset[n.Expr] = frozenset()  # they tell which tensors are not None
    visible: set[str] = field(default_factory=set)  # the IR names in scope
    # For each loop around the current line, the names at each of its breaks.
    loops: list[list[Names]] = field(default_factory=list)
    regions: list[OpenRegion] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.outside = self.source.outside
        self.loc = self.source.loc
        self._spellings: dict[tuple[str, object], list[str]] = {}
        self._commented = self.loc.line - 1

    def value(self, node: ast.expr) -> Value:
        with self.at(node):
            return self.lower_expression(self, node)

    @contextlib.contextmanager
    def at(self, node: ast.expr | ast.stmt | ast.arg) -> Iterator[None]:
        """A rule that is broken inside the block is reported at `node`."""
        try:
            yield
        except Invalid as error:
            raise error.at(self.source.place(node)) from None

    def emit(self, stmt: n.Stmt) -> None:
        for const in find(head(stmt), n.Const):
            scalars.literal(const.value)  # folding may pass through larger numbers
        self.out.append(stmt)

    @contextlib.contextmanager
    def emitting_at(self, index: int) -> Iterator[None]:
        later, self.out[index:] = self.out[index:], []
        yield
        self.out += later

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
        saved = self.names, self.out, self.visible, self.loc, self.facts
        if condition:
            self.assume(condition)
        self.names, self.out, self.visible = dict(self.names), [], set(self.visible)
        self.depth += 1
        yield self.out
        self.depth -= 1
        self.names, self.out, self.visible, self.loc, self.facts = saved

    def assume(self, condition: n.Expr) -> None:
        """`condition` holds for the rest of this block."""
        match condition:
            case n.Apply("and", parts):
                for part in parts:
                    self.assume(part)
            case n.Apply("not", (n.Apply("or", parts),)):
                for part in parts:
                    self.assume(scalars.negation(part))
            case _:
                self.facts |= {condition}

    def new_name(self, name: str, kind: object) -> str:
        """An IR name for Python's `name`. One spelling has one `kind` in a function."""
        spellings = self._spellings.setdefault((name, kind), [])
        free = [each for each in spellings if each not in self.visible]
        if not free:
            taken = {each for names in self._spellings.values() for each in names}
            taken |= set(self.source.stores) - {name}
            spellings.append(unused_name(name, taken))
        self.visible.add(chosen := free[0] if free else spellings[-1])
        return chosen

    def temporary(self, hint: str, kind: Scalar) -> n.Var:
        name = unused_name(hint, self.source.stores)
        return n.Var(self.new_name(name, object()), kind)

    def hold(self, hint: str, value: n.Expr) -> n.Var:
        """A temporary with the value that `value` has at this point."""
        var = self.temporary(hint, scalars.type_of(value))
        self.emit(n.Assign(n.Target(var, True), value, self.loc))
        return var

    def name_view(self, name: str, view: n.View) -> n.Ref:
        name = self.new_name(name, "view")
        ref = n.Ref(name, views.named_type(name, views.view_type(view)))
        self.emit(n.NameView(ref, view, self.loc))
        return ref

    def inline_sizes(self, value: V) -> V:
        """`value`, with the variables that merely name a size replaced by that size."""
        variables = (each for each in self.names.values() if isinstance(each, Variable))
        sizes = {each.var: each.size for each in variables if each.size}
        return rewrite(value, lambda e: sizes.get(e, e) if isinstance(e, n.Var) else e)
