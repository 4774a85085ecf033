"""The scalars, views and events of one device function, as C++."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from ascgen.emit.device import integers
from ascgen.emit.device.conditions import simplified
from ascgen.emit.device.cpp_templates.tokens import AS, AS_IS
from ascgen.emit.device.declarations import Declarations
from ascgen.emit.expressions import PRODUCT, Code
from ascgen.emit.names import Names, element_type
from ascgen.hw.parts import L0A, L0B, L0C, L1, UB, Pipe
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.core_kinds import has_cubes
from ascgen.ir.expr_printer import MARK
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.scalars import INT, type_of
from ascgen.ir.types import BOOL, F32, I32, I64, DType
from ascgen.ir.value_ranges.facts import Facts, fits_32_bits
from ascgen.ir.walk import find
from ascgen.sizes import algebra
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import CUBE, CUBES, ZERO, Scalar
from ascgen.sizes.ranges import Bounds

Pair = tuple[Pipe, Pipe]  # of an event: from one pipe, to another
# The local memories that the support header has: each with its TBuf in the class Core.
MEMORIES = {UB: "ub", L1: "l1", L0A: "l0a", L0B: "l0b", L0C: "l0c"}
# In a file with cubes, Core has members for these.
CUBE_MEMBERS: dict[n.Expr, str] = {CUBE: "cube", CUBES: "cubes"}


def hard_event(src: Pipe, dst: Pipe) -> str:
    return f"HardEvent::{src}_{dst}"


def tensor_type(kind: n.ViewType) -> str:
    space = "Local" if kind.space.is_local else "Global"
    return f"{space}Tensor<{element_type(kind.dtype)}>"


def core_members(module: n.Module) -> dict[n.Expr, str]:
    """The formulas that a member of Core holds, and the constants that only name one."""
    if not has_cubes(module):
        return {}
    named = (
        each
        for each in module.constants
        if each.name == "CUBES" and each.value == CUBES
    )
    return CUBE_MEMBERS | dict.fromkeys(named, CUBE_MEMBERS[CUBES])


def epoch_name(names: Names, epoch: n.Epoch, windows: Mapping[str, str]) -> str:
    if not epoch.window:
        return "epoch"
    window = windows.get(epoch.window, epoch.window)
    return names.of(f"epoch_of_{window}", ("epoch", window))


class Values:
    """`windows` has the member that stands for all dtype variants of a window, by their names.

    `owner` goes before each name. An entry needs it, since it is no method of Program.
    `members` are the formulas that a member of Core holds.
    """

    def __init__(
        self,
        names: Names,
        sizes: Bounds,
        windows: Mapping[str, str],
        members: Mapping[n.Expr, str],
        owner: str = "",
    ) -> None:
        self._formulas = members
        self.names, self._windows, self._owner = names, windows, owner
        self._members = Facts(sizes, {})
        self.facts = self._members  # of the statement that is being written
        self.declarations = Declarations()
        self.narrow: set[n.Expr] = set()  # the variables that are int32_t
        self.casts: Counter[n.Expr] = Counter()  # as `integers.applied` counts them
        self.aliases: dict[n.Expr, n.Expr] = {}  # what needs no variable of its own
        self.spelled: dict[n.Expr, Code] = {}  # what is written in another way here
        self.events: dict[str, str] = {}
        self._sizes: dict[str, dict[n.Expr, n.Named]] = {}  # by operator and value
        # Writes `and`, `or` and `if`, whose later operands may not be evaluated.
        self.lazily: Callable[[n.Apply], Code] = self.applied

    def use_names_in(self, function: n.Function) -> None:
        """A stride has the formula of a named size. Each launch of `function` has its member set."""
        for named in dict.fromkeys(find(function, n.Named)):
            if isinstance(named.value, n.Apply) and size_names(named):
                self._sizes.setdefault(named.value.op, {}).setdefault(
                    named.value, named
                )

    def text(self, expr: n.Expr) -> str:
        """An integer is an int32_t or an int64_t."""
        return self.code(expr).text

    def int32(self, expr: n.Expr) -> str:
        """An integer that is known to fit, as an int32_t."""
        self.casts[expr] -= 1
        return integers.narrowed(self.code(expr)).text

    def code(self, expr: n.Expr) -> Code:
        expr = simplified(expr)
        if isinstance(expr, n.Const):
            return integers.number(expr.value)
        if self._formulas and expr in self._formulas:
            return Code(self._owner + self._formulas[expr], narrow=True)
        if isinstance(expr, n.Apply):
            if expr.op in self._sizes and (named := self._sizes[expr.op].get(expr)):
                return self.code(named)
            lazy = expr.op in ("and", "or", "if")
            return self.lazily(expr) if lazy else self.applied(expr)
        if expr in self.spelled:
            return self.spelled[expr]
        if expr in self.aliases:
            return self.code(self.aliases[expr])
        return Code(self._owner + self._leaf(expr), narrow=self.is_narrow(expr))

    def applied(self, expr: n.Apply) -> Code:
        return integers.applied(
            expr, list(map(self.code, expr.args)), self.facts, self.casts
        )

    def is_narrow(self, leaf: n.Expr) -> bool:
        """Whether a variable, a member or a loaded element is an int32_t."""
        if isinstance(leaf, (n.Var, n.Measure)):
            return leaf in self.narrow
        return type_of(leaf) is INT and fits_32_bits(self._members.of(leaf))

    def local(self, name: str) -> str:
        self.declarations.use(name)
        return self.names.of(name)

    def invent(self, hint: str, kind: Scalar, key: object) -> n.Var:
        """A variable that the IR does not have. An integer is taken to be an int64_t."""
        var = n.Var(f"{hint}{MARK}{key}", kind)
        self.names.of(hint, var.name)
        return var

    def measure_name(self, measure: n.Measure) -> str:
        what = "length" if measure.what == "shape" else "stride"
        return self.names.of(f"{measure.view}_{what}{measure.axis or ''}", measure)

    def _leaf(self, expr: n.Expr) -> str:
        match expr:
            case n.Builtin(name):
                return name
            case n.Epoch():
                return epoch_name(self.names, expr, self._windows)
            case n.Given(name):
                return f"IsGiven({self.local(name)})"
            case n.Measure():
                self.declarations.use(expr)
                return self.measure_name(expr)
            case n.Load(view):
                read = "IsTrue" if views.view_type(view).dtype == BOOL else "Get"
                return f"{read}({self.element(view)})"
        assert isinstance(expr, (n.Var, n.Dim, n.Named))
        return self.local(expr.name)

    def _anchor(self, anchor: n.Ref | n.At | n.Reinterpret) -> str:
        if isinstance(anchor, n.Ref) and anchor.name in self._windows:
            element = element_type(anchor.type.dtype)
            return f"Tensor<{element}>({self._windows[anchor.name]})"
        if isinstance(anchor, n.Ref):
            return self.local(anchor.name)
        if isinstance(anchor, n.At):
            return f"At({self.view(anchor.base)}, {self.text(anchor.rank)})"
        return f"ViewAs<{element_type(anchor.dtype)}>({self.view(anchor.base)})"

    def view(self, view: n.View, further: n.Expr = ZERO) -> str:
        """A tensor that starts at `view`'s first element, or `further` elements after it."""
        layout = views.layout(view)
        offset = integers.factored(algebra.add(layout.offset, further))
        tensor = self._anchor(layout.anchor)
        return tensor if constant(offset) == 0 else f"{tensor}[{self.text(offset)}]"

    def element(self, view: n.View) -> str:
        """A tensor and an index, as two arguments."""
        layout = views.layout(view)
        offset = integers.factored(layout.offset)
        return f"{self._anchor(layout.anchor)}, {self.text(offset)}"

    def event(self, event: n.EventRef) -> str:
        self.declarations.use(event.name)
        first = self.events[event.name]
        if event.slot is None or constant(event.slot) == 0:
            return first
        return f"{first} + {self.code(event.slot).above(PRODUCT)}"

    def cast(self, value: n.Expr, dtype: DType, exact: bool = True) -> str:
        """`value` with exactly the element type, as the vendor's templates need it.

        Unless `exact`, C++ may widen it by itself.
        All dtypes are spelled alike here. Once the templates are made, what is needless goes.
        """
        code = self.code(value)
        has_it = dtype in (F32, I32 if code.narrow else I64) or (
            dtype == I64 and not exact
        )
        same_kind = type_of(value) is dtype.scalar
        function = AS_IS if has_it and same_kind else AS
        return f"{function}<{element_type(dtype)}>({code.text})"
