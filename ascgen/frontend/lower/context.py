"""The state of one function while it is lowered: its names, and the block that is being written."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ascgen.base.names import unused_name
from ascgen.frontend.api.dtype_vars import DTypeVar, resolve_dtype
from ascgen.frontend.api.records import Record
from ascgen.frontend.api.source import Source
from ascgen.frontend.lower.module_builder import ModuleBuilder
from ascgen.frontend.lower.record_rows import RecordRows
from ascgen.frontend.lower.scopes import Bindings, Spellings
from ascgen.frontend.lower.values import RecordView, Value
from ascgen.hw.arch import CoreKind
from ascgen.ir import nodes as n
from ascgen.ir import scalars, views
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType
from ascgen.ir.validation import need_dtype
from ascgen.ir.walk import find, head, rewrite
from ascgen.sizes.nodes import Scalar
from ascgen.sizes.products import known_multiple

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


Binding: TypeAlias = "Variable | Unusable | Value"
Names = dict[str, Binding]  # those that a block has bound


class Declared(NamedTuple):
    """The name that is assigned what a call declares: the `whole` of it, or else a view of it."""

    name: str
    whole: bool


class OpenLoop(NamedTuple):
    """A loop around the current line."""

    mark: int  # of the names, where its body starts
    breaks: list[Names]
    unrolled_at: int | None = None  # the depth of its body, if that is written out


class OpenRegion(NamedTuple):
    """A with statement around the current line."""

    start: n.Profile | n.Distinct
    loops: int  # around the with statement


class ChosenDTypes(dict[str, DType]):
    """The choice for each dtype variable. Code that looks none up is the same for all choices."""

    lookups = 0

    def __getitem__(self, name: str) -> DType:
        self.lookups += 1
        return super().__getitem__(name)


@dataclass(eq=False)
class Context:
    module: ModuleBuilder
    source: Source
    dtypes: ChosenDTypes
    # Lowering is recursive. Through this, any module can lower an expression inside its own node.
    lower_expression: Callable[[Context, ast.expr], Value]
    call_stack: tuple[Source, ...] = ()  # the helpers being lowered; none in a kernel
    # A kernel with cubes is lowered once for each kind of core. Any other has None here.
    kind: CoreKind | None = None
    in_role_block: bool = False

    names: Bindings[Binding] = field(default_factory=Bindings)
    out: list[n.Stmt] = field(default_factory=list)
    depth: int = 0
    facts: frozenset[n.Expr] = frozenset()  # they tell which tensors are not None
    loops: list[OpenLoop] = field(default_factory=list)
    regions: list[OpenRegion] = field(default_factory=list)
    # The calls in the latest assignment that would have a name for what they declare.
    declarations: dict[ast.Call, Declared] = field(default_factory=dict)
    # Names with one assignment, which some unrolled iterations run and others may not.
    reassigned: set[str] = field(default_factory=set)
    unrolled: int = 0  # the iterations that have been written out

    def __post_init__(self) -> None:
        self.outside = self.source.outside
        self.loc = self.source.loc
        self.records = RecordRows(self.module)
        # In a kernel with cubes: for the counter of a loop, a number that divides all its values.
        self.counter_multiples: dict[n.Var, int] = {}
        self.spellings = Spellings(self.source.stores)
        # Python's name for each variable that names a size.
        self._sized: dict[n.Var, str] = {}
        self._commented = self.loc.line - 1

    def dtype(self, declared: DType | DTypeVar) -> DType:
        """The dtype of this variant. The chip must have it."""
        return need_dtype(self.module.arch, resolve_dtype(declared, self.dtypes))

    def value(self, node: ast.expr) -> Value:
        try:  # as `self.at`, which would take a tenth of the lowering time here
            return self.lower_expression(self, node)
        except Invalid as error:
            raise error.at(self.source.place(node)) from None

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

    def repeat_comments(self, after: int) -> None:
        self._commented = after

    @contextlib.contextmanager
    def block(self, condition: n.Expr | None = None) -> Iterator[list[n.Stmt]]:
        """A nested block, entered if `condition`. The names that it binds end with it."""
        saved = self.out, self.loc, self.facts
        if condition:
            self.assume(condition)
        self.out = []
        self.depth += 1
        with self.names.block(), self.spellings.block():
            yield self.out
        self.depth -= 1
        self.out, self.loc, self.facts = saved

    def assume(self, condition: n.Expr) -> None:
        """`condition` holds for the rest of this block."""
        match condition:
            case n.Apply("and", parts):
                for part in parts:
                    self.assume(part)
            case n.Apply("not", (n.Apply("or", parts),)):
                for part in parts:
                    self.assume(scalars.negation(part))
            case n.Given() | n.Var():
                self.facts |= {condition}

    def new_name(self, name: str, kind: object) -> str:
        """An IR name for Python's `name`. One spelling has one `kind` in a function."""
        return self.spellings.declare(name, kind)

    def new_variable(self, name: str, kind: Scalar, size: n.Expr | None) -> n.Var:
        var = n.Var(self.new_name(name, kind), kind)
        self.names[name] = Variable(var, self.depth, size)
        if size:
            self._sized[var] = name
        return var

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
        self.records.named_views[name] = view
        return ref

    def with_record(self, ref: n.Ref, record: Record | None) -> n.Ref | RecordView:
        """What the name of a tensor stands for, which may be declared to hold records."""
        if not record:
            return ref
        self.records.declare(ref, record, self.dtypes)
        return RecordView(ref, record)

    def known_multiple(self, expr: n.Expr) -> int:
        steps = {name: dim.multiple_of for name, dim in self.module.dims.items()}
        return known_multiple(self.inline_sizes(expr), steps)

    def inline_sizes(self, value: V) -> V:
        """`value`, with the variables that merely name a size replaced by that size."""

        def inline(node: Any) -> Any:
            if type(node) is n.Var and node in self._sized:
                found = self.names.get(self._sized[node])
                if isinstance(found, Variable) and found.var == node:
                    return found.size or node
            return node

        return rewrite(value, inline) if self._sized else value
