"""The scalars, views and events of one device function, as C++."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from ascgen.base.graphs import closure
from ascgen.emit.expressions import FUNCTIONS, PRODUCT, Code, literal, operation
from ascgen.emit.names import Names, element_type
from ascgen.hw.parts import UB, Pipe
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.expr_printer import MARK
from ascgen.ir.types import BF16, F32, I64, DType
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ZERO, Scalar
from ascgen.sizes.ranges import Bounds

Pair = tuple[Pipe, Pipe]  # of an event: from one pipe, to another
# The local memories that the support header has: each with its TBuf in the class Core.
MEMORIES = {UB: "ub"}


def hard_event(src: Pipe, dst: Pipe) -> str:
    return f"HardEvent::{src}_{dst}"


def tensor_type(kind: n.ViewType) -> str:
    space = "Local" if kind.space.is_local else "Global"
    return f"{space}Tensor<{element_type(kind.dtype)}>"


def epoch_name(names: Names, epoch: n.Epoch) -> str:
    return names.of(f"epoch_of_{epoch.window}", epoch) if epoch.window else "epoch"


class Declarations:
    """Which of a function's declarations are used.

    A declaration comes before its uses. So the function is written as if all were used, and
    written again if `settle` finds one that is not.
    """

    def __init__(self) -> None:
        self._latest: dict[object, object] = {}  # of each key
        self._all: set[object] = set()
        self._unused: set[object] = set()
        # What the code uses, under None; and what the value of each optional declaration does.
        self._uses: dict[object, set[object]] = defaultdict(set)
        self._user: object = None

    def declare(self, key: object, place: object) -> bool:
        """Whether this declaration of `key` is taken to be used."""
        self._latest[key] = key, place
        self._all.add((key, place))
        return (key, place) not in self._unused

    def use(self, key: object) -> None:
        self._uses[self._user].add(self._latest.get(key))

    @contextlib.contextmanager
    def only_for(self, key: object) -> Iterator[None]:
        """The uses inside count only if `key` is used, since its declaration is left out otherwise."""
        self._user = self._latest[key]
        yield
        self._user = None

    def settle(self) -> bool:
        """Whether the function was written as it should be."""
        used: set[object] = closure([None], self._uses.__getitem__)
        assumed, self._unused = self._unused, self._all - used
        return assumed == self._unused


class Values:
    """`owner` goes before each name. An entry needs it, since it is no method of Program."""

    def __init__(self, names: Names, bounds: Bounds, owner: str = "") -> None:
        self.names, self.bounds, self._owner = names, bounds, owner
        self.declarations = Declarations()
        self.aliases: dict[n.Expr, n.Expr] = {}  # what needs no variable of its own
        self.events: dict[str, str] = {}

    def text(self, expr: n.Expr) -> str:
        return self.code(expr).text

    def code(self, expr: n.Expr) -> Code:
        if isinstance(expr, n.Const):
            return literal(expr.value)
        if isinstance(expr, n.Apply):
            args = list(map(self.code, expr.args))
            by_function = expr.op in FUNCTIONS and self._needs_function(expr)
            return operation(expr, args, "static_cast<int64_t>", by_function)
        if expr in self.aliases:
            return self.code(self.aliases[expr])
        return Code(self._owner + self._leaf(expr))

    def local(self, name: str) -> str:
        self.declarations.use(name)
        return self.names.of(name)

    def invent(self, hint: str, kind: Scalar, key: object) -> n.Var:
        """A variable that the IR does not have."""
        var = n.Var(f"{hint}{MARK}{key}", kind)
        self.names.of(hint, var.name)
        return var

    def measure_name(self, measure: n.Measure) -> str:
        what = "length" if measure.what == "shape" else "stride"
        return self.names.of(f"{measure.view}_{what}{measure.axis or ''}", measure)

    def _needs_function(self, expr: n.Apply) -> bool:
        """C++ divides towards zero, and may not shift a negative number left."""
        operands = expr.args[:1] if expr.op == "<<" else expr.args
        return expr.op.isidentifier() or any(self.bounds.of(a)[0] < 0 for a in operands)

    def _leaf(self, expr: n.Expr) -> str:
        match expr:
            case n.Builtin(name):
                return name
            case n.Epoch():
                return epoch_name(self.names, expr)
            case n.Given(name):
                return f"IsGiven({self.local(name)})"
            case n.Measure():
                self.declarations.use(expr)
                return self.measure_name(expr)
            case n.Load(view):
                return f"Get({self.element(view)})"
        assert isinstance(expr, (n.Var, n.Dim, n.Named))
        return self.local(expr.name)

    def _anchor(self, anchor: n.Ref | n.At | n.Reinterpret) -> str:
        if isinstance(anchor, n.Ref):
            return self.local(anchor.name)
        if isinstance(anchor, n.At):
            return f"At({self.view(anchor.base)}, {self.text(anchor.rank)})"
        return f"ViewAs<{element_type(anchor.dtype)}>({self.view(anchor.base)})"

    def view(self, view: n.View, further: n.Expr = ZERO) -> str:
        """A tensor that starts at `view`'s first element, or `further` elements after it."""
        layout = views.layout(view)
        offset = algebra.add(layout.offset, further)
        tensor = self._anchor(layout.anchor)
        return tensor if constant(offset) == 0 else f"{tensor}[{self.text(offset)}]"

    def element(self, view: n.View) -> str:
        """A tensor and an index, as two arguments."""
        layout = views.layout(view)
        return f"{self._anchor(layout.anchor)}, {self.text(layout.offset)}"

    def event(self, event: n.EventRef) -> str:
        self.declarations.use(event.name)
        first = self.events[event.name]
        if event.slot is None or constant(event.slot) == 0:
            return first
        return f"{first} + {self.code(event.slot).above(PRODUCT)}"

    def cast(self, value: n.Expr, dtype: DType) -> str:
        """`value` with exactly the element type, as the vendor's templates need it."""
        code = self.code(value)
        if dtype == F32 or (dtype == I64 and not code.narrow):
            return code.text
        if dtype == BF16:
            return f"RoundToBfloat16({code.text})"
        return f"static_cast<{element_type(dtype)}>({code.text})"
