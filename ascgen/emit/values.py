"""The scalars, views and events of one device function, as C++."""

from __future__ import annotations

from ascgen.emit.expressions import PRODUCT, Code, Expressions
from ascgen.emit.names import Names, element_type
from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.expr_printer import MARK
from ascgen.ir.types import BF16, F32, I64, DType
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ZERO, Scalar
from ascgen.sizes.ranges import Bounds


def tensor_type(kind: n.ViewType) -> str:
    space = "Local" if kind.space is UB else "Global"
    return f"{space}Tensor<{element_type(kind.dtype)}>"


def epoch_name(names: Names, epoch: n.Epoch) -> str:
    return names.of(f"epoch_of_{epoch.window}", epoch) if epoch.window else "epoch"


class Values(Expressions):
    """`declared` maps each local name to its declaration, and `used` collects those read."""

    def __init__(self, names: Names, bounds: Bounds) -> None:
        super().__init__(names, bounds)
        self.declared: dict[object, object] = {}
        self.used: set[object] = set()
        self.aliases: dict[n.Expr, n.Expr] = {}  # what needs no variable of its own
        self.events: dict[str, str] = {}

    def local(self, name: str) -> str:
        self.used.add(self.declared.get(name))
        return self.names.of(name)

    def invent(self, hint: str, kind: Scalar, key: object) -> n.Var:
        """A variable that the IR does not have."""
        var = n.Var(f"{hint}{MARK}{key}", kind)
        self.names.of(hint, var.name)
        return var

    def measure_name(self, measure: n.Measure) -> str:
        what = "length" if measure.what == "shape" else "stride"
        return self.names.of(f"{measure.view}_{what}{measure.axis or ''}", measure)

    def leaf(self, expr: n.Expr) -> Code:
        if expr in self.aliases:
            return self.code(self.aliases[expr])
        match expr:
            case n.Builtin(name):
                return Code(name)
            case n.Epoch():
                return Code(epoch_name(self.names, expr))
            case n.Given(name):
                return Code(f"IsGiven({self.local(name)})")
            case n.Measure():
                self.used.add(self.declared[expr])
                return Code(self.measure_name(expr))
            case n.Load(view):
                return Code(f"Get({self.element(view)})")
        assert isinstance(expr, (n.Var, n.Dim, n.Named))
        return Code(self.local(expr.name))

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
        self.used.add(self.declared[event.name])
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
