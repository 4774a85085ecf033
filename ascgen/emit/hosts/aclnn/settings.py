"""What an operator's settings mean, and the operator that a kernel is by default.

Each attribute is declared as a formula of the kernel's sizes, as each axis of an input is.
Those are equations. An operator's host code solves them for the sizes, and then checks them all.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from ascgen.base.names import unused_name
from ascgen.emit.hosts.formulas import Formulas, check_value_counts
from ascgen.emit.peers import has_ranks
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, blaming, listing, suggestion
from ascgen.ir.kernel_usage import as_declared, needed_dims
from ascgen.ir.scalars import FLOAT, INT, literal, type_of
from ascgen.ir.types import DType
from ascgen.ir.walk import find, rewrite
from ascgen.sizes.nodes import (
    CORES,
    RANK,
    RANKS,
    RANKS_PER_SERVER,
    Scalar,
    unknowns,
)
from ascgen.sizes.ranges import Bounds
from ascgen.sizes.solver import Equation, Solution, candidates, isolate, solve_all

GROUP = "group"  # the value of the attribute that names the HCCL group
DEFAULT_CORES = n.Var("default cores", INT)
_UNSET = -1  # the default of an attribute that the declaration has left out
_Size = n.Dim | n.Builtin | n.Var
_VALUE_COUNTS = {"name": 1} | dict.fromkeys("attr default unset choice".split(), 2)
# The vendor's tools turn this into the name of a file and of an entry, and agree on no other form.
_NAME = re.compile(r"([A-Z][a-z0-9]+)+")


@dataclass(unsafe_hash=True)
class Attribute:
    name: str
    kind: Scalar | None  # None for a text
    default: int | float | str | None = field(default=None, hash=False)
    choices: tuple[str, ...] = ()

    @property
    def given(self) -> n.Var:
        """What the caller has passed. No name of the user's has a dot."""
        return n.Var(f".{self.name}", self.kind or INT)


def needs_group(module: n.Module) -> bool:
    """Whether the file has peers, or state that outlives a launch. Both are in a group's windows."""
    return has_ranks(module) or any(find(module, n.Epoch))


def is_input(param: n.TensorParam) -> bool:
    """Only an input can be left out, so an optional tensor is one even if it is written."""
    return param.role is not n.Role.OUT or param.optional


def is_output(param: n.TensorParam) -> bool:
    return param.role is not n.Role.IN and not param.optional


class Variant:
    """One kernel of an operator, with one choice of dtypes."""

    def __init__(self, module: n.Module, kernel: n.Kernel) -> None:
        self.kernel, self.dims = kernel, needed_dims(module, kernel)
        self.tensors = {p.name: p for p in kernel.tensors}
        self.scalars = {n.Var(p.name, p.dtype.scalar): p for p in kernel.scalars}
        self.values: dict[Attribute, Equation] = {}
        self.dtypes: dict[Attribute, DType] = {}  # those that no input shows
        self.steps: dict[n.Expr, n.Expr] = {}  # each size in turn, and how to find it
        self.axes = [
            Equation(n.Measure(param.name, "shape", axis), size)
            for param in self.shown
            for axis, size in enumerate(param.ref.type.shape)
        ]

    @property
    def shown(self) -> list[n.TensorParam]:
        """The inputs that every call has."""
        return [p for p in self.tensors.values() if is_input(p) and not p.optional]

    @property
    def constants(self) -> dict[Attribute, int | float]:
        """With the dtypes, these choose it among the variants of its operator."""
        return {
            attribute: each.formula.value
            for attribute, each in self.values.items()
            if isinstance(each.formula, n.Const)
        }

    def differs_from(self, other: Variant) -> bool:
        theirs = other.constants
        return (
            any(theirs.get(key, own) != own for key, own in self.constants.items())
            or any(other.dtypes.get(key, t) != t for key, t in self.dtypes.items())
            or [p.ref.type.dtype for p in self.shown]
            != [p.ref.type.dtype for p in other.shown]
        )

    def solve_directly(self, missing: list[n.Expr], bounds: Bounds) -> bool:
        """Adds a step for a size that stands once in a formula, under `+`, `-` and `*`."""
        equations = [*self.axes, *self.values.values()]
        for size, equation in candidates(equations, _with_server_size(missing)):
            value, rest = isolate(equation, size, bounds)
            if rest in missing:
                self.steps[size] = value
                return True
        return False

    def ask(self, size: n.Expr, attribute: Attribute, unset: n.Expr | None) -> None:
        """Takes `size` from `attribute`, which is optional if there is an `unset` to stand in."""
        if unset is not None:
            attribute.default = _UNSET
        self.values[attribute] = _equation(attribute, size, unset)

    def infer_if_unset(
        self, dim: n.Dim, attribute: Attribute, default: n.Expr | None, bounds: Bounds
    ) -> None:
        """Lets a caller leave `attribute` out, if the rest of the call tells `dim`."""
        if self.steps[dim] != self.values[attribute].given:
            return
        others = {a: each for a, each in self.values.items() if a != attribute}
        order = list(self.steps)
        missing = _with_server_size(order[order.index(dim) :])
        found = solve_all([*self.axes, *others.values()], missing, bounds)
        if dim not in found:
            return
        value, conditions = found[dim]
        # Another dim's attribute may be left out too, and then it tells nothing.
        given = [
            n.Apply("!=", (each.given, n.Const(_UNSET)))
            for each in others.values()
            if isinstance(each.formula, n.Dim)
            and isinstance(each.given, n.Var)
            and each.given in unknowns(value)
        ]
        solution = Solution(value, (*given, *conditions))
        self.ask(dim, attribute, solution.or_else(default or n.Const(_UNSET)))
        self.steps[dim] = self.values[attribute].given


class Operator:
    """The kernels that have declared one name, or a kernel that has declared none."""

    def __init__(self, module: n.Module, declared: list[n.Program]) -> None:
        self.name, self._module = _name_of(declared[0]), module
        self.attributes: list[Attribute] = []
        self.group: Attribute | None = None
        self.variants: list[Variant] = []
        self._grouped = needs_group(module)
        self._added: dict[tuple[str, Scalar | None], Attribute] = {}
        for each in declared:
            with blaming(each.loc):
                self._declare(each)
        for each in declared:
            with blaming(each.loc):
                self._complete(
                    [f for f in self.variants if f.kernel.name == each.kernel]
                )
        first = self.variants[0]
        self.inputs = [name for name, p in first.tensors.items() if is_input(p)]
        self.outputs: list[str] = []
        for variant in self.variants:
            place = 0
            for name in (name for name, p in variant.tensors.items() if is_output(p)):
                if name not in self.outputs:
                    self.outputs.insert(place, name)
                place = self.outputs.index(name) + 1

    def _declare(self, declared: n.Program) -> None:
        kernels = [k for k in self._module.kernels if k.name == declared.kernel]
        if not kernels:
            raise Invalid(f"there is no kernel called {declared.kernel}")
        for kernel in kernels:
            variant, attributes = Variant(self._module, kernel), list[Attribute]()
            for name, value in declared.values("attr"):
                taken = [*variant.tensors, *(each.name for each in attributes)]
                if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name in taken:
                    raise Invalid(
                        f"{name!r} cannot name an attribute", "use a new identifier"
                    )
                attributes.append(self._attribute(variant, declared, name, value))
            if self.variants:
                self._check_alike(variant, attributes)
            self.attributes = attributes
            self.variants.append(variant)
        names = [each.name for each in self.attributes]
        for setting in declared.settings:
            if setting.key != "name" and setting.values[0] not in names:
                raise Invalid(f"there is no attribute {setting.values[0]}")

    def _check_alike(self, variant: Variant, attributes: list[Attribute]) -> None:
        first = self.variants[0]
        lead = f"{first.kernel.name} and {variant.kernel.name} are both {self.name}, so"
        if attributes != self.attributes:
            raise Invalid(f"{lead} their attributes need the same names and defaults")
        own, theirs = (
            [(p.name, p.role, p.optional) for p in f.tensors.values() if is_input(p)]
            for f in (variant, first)
        )
        if own != theirs:
            raise Invalid(f"{lead} they need the same inputs")

    def _attribute(
        self, variant: Variant, declared: n.Program, name: str, value: str
    ) -> Attribute:
        default, unset = (declared.option(key, name) for key in ("default", "unset"))
        choices = tuple(word for of, word in declared.values("choice") if of == name)
        sizes = self._sizes(variant)
        if unset is not None and default is None:
            raise Invalid(f"{name} needs a default for its unset= to stand for")
        if choices or (value == GROUP and GROUP not in sizes):
            if unset is not None or (choices and value != name):
                raise Invalid(f"{name} is a text, so it cannot have a formula")
            if choices and default not in (None, *choices):
                raise Invalid(f"the default of {name} is none of its choices")
            attribute = Attribute(name, None, default, choices)
            if not choices:
                if self.group not in (None, attribute):
                    raise Invalid("only one attribute can name the group")
                self.group = attribute
            return attribute
        formula = sizes.get(value)
        kind = type_of(formula) if formula else INT
        attribute = Attribute(name, kind, _number(default, kind, name))
        variant.values[attribute] = _equation(
            attribute,
            formula or _formula(value, sizes),
            None if unset is None else _formula(unset, sizes),
        )
        if kind is FLOAT and unset is not None:
            raise Invalid(f"{name} is a float, so it cannot have unset=")
        return attribute

    def _sizes(self, variant: Variant) -> dict[str, n.Expr]:
        """What a formula can name."""
        of_group = [RANKS, RANK, RANKS_PER_SERVER] if self._grouped else []
        named: list[_Size] = [*of_group, CORES, *variant.scalars]
        named += [n.Dim(dim.name) for dim in variant.dims]
        return {each.name: each for each in named}

    def _add(self, name: str, kind: Scalar | None) -> Attribute:
        """An attribute for what the declaration has left open."""
        if (name, kind) not in self._added:
            taken = [each.name for each in self.attributes]
            taken += [tensor for variant in self.variants for tensor in variant.tensors]
            self._added[name, kind] = Attribute(unused_name(name, taken), kind)
            self.attributes.append(self._added[name, kind])
        return self._added[name, kind]

    def _complete(self, variants: list[Variant]) -> None:
        if self._grouped and self.group is None:
            self.group = self._add(GROUP, None)
        for index, (variable, _) in enumerate(variants[0].kernel.dtypes):
            if not _is_shown(variants, index):
                for variant in variants:
                    variant.dtypes[self._add(variable, INT)] = variant.kernel.dtypes[
                        index
                    ][1]
        for variant in variants:
            self._solve(variant)
            for other in self.variants[: self.variants.index(variant)]:
                if not variant.differs_from(other):
                    raise Invalid(
                        f"{self.name} cannot tell {variant.kernel.symbol} from {other.kernel.symbol}",
                        'give an attribute a different constant in each: asc.Attr("mode", 1)',
                    )

    def _solve(self, variant: Variant) -> None:
        """Fills in `variant.steps`, with an attribute for each size that has no direct solution.

        Callers pass the attributes by position. So the rule for which sizes get one cannot change,
        and a dim that takes more algebra keeps its attribute, as an optional one.
        """
        bounds = Bounds(self._module.dims, self._module.constraints)
        bounds.known[RANKS] = variant.kernel.ranks_per_server or 1, math.inf
        defaults: dict[n.Expr, n.Expr | None] = {RANKS: None} if self._grouped else {}
        defaults |= {n.Dim(dim.name): dim.default for dim in as_declared(variant.dims)}
        defaults |= dict.fromkeys(variant.scalars) | {CORES: DEFAULT_CORES}
        wanted = [
            *defaults,
            *_sizes_in(each.formula for each in variant.values.values()),
        ]
        added: dict[n.Expr, tuple[Attribute, n.Expr | None]] = {}
        while missing := [each for each in wanted if each not in variant.steps]:
            if variant.solve_directly(missing, bounds):
                continue
            size = self._next_to_ask(variant, missing)
            unset = defaults.get(size)
            if unset and not _sizes_in([unset]) <= {*defaults, DEFAULT_CORES}:
                unset = None
            added[size] = self._add(size.name, type_of(size)), unset
            variant.ask(size, *added[size])
        for dim, (attribute, unset) in added.items():
            if isinstance(dim, n.Dim):
                variant.infer_if_unset(dim, attribute, unset, bounds)
        # It is the least likely to be given.
        if cores := self._added.get((CORES.name, INT)):
            self.attributes.remove(cores)
            self.attributes.append(cores)

    def _next_to_ask(self, variant: Variant, missing: list[n.Expr]) -> _Size:
        stated = [each.formula for each in variant.values.values()]
        sizes = [each for each in dict.fromkeys(missing) if isinstance(each, _Size)]
        if not (free := [each for each in sizes if each not in stated]):
            names = listing([each.name for each in sizes])
            raise Invalid(f"the attributes of {self.name} define {names} in a circle")
        in_attributes = _sizes_in(stated)
        in_axes = _sizes_in(each.formula for each in variant.axes) - {RANKS}
        # One that no equation has comes first, for the others may follow from it.
        return min(free, key=lambda each: (each in in_attributes, each in in_axes))


def _sizes_in(formulas: Iterable[n.Expr]) -> set[n.Expr]:
    """The ranks of a server are known once the ranks are."""
    found = (size for formula in formulas for size in unknowns(formula))
    return {RANKS if size == RANKS_PER_SERVER else size for size in found}


def _with_server_size(missing: Collection[n.Expr]) -> set[n.Expr]:
    return {*missing, RANKS_PER_SERVER} if RANKS in missing else set(missing)


def _name_of(declared: n.Program) -> str:
    with blaming(declared.loc):
        check_value_counts(declared, _VALUE_COUNTS, "an operator")
    names = [name for (name,) in declared.values("name")]
    if len(names) != 1 or not _NAME.fullmatch(names[0]):
        raise Invalid(
            f"{' '.join(names)!r} cannot name an operator",
            "use CamelCase with no two capitals in a row, such as MoeDispatch",
        ).at(declared.loc)
    return names[0]


def _default_name(kernel: str, taken: list[str]) -> str:
    """It ends in Custom, as the vendor's samples do, so that it hides no built-in operator."""
    letters = re.sub("[^a-z0-9_]", "", kernel.lower())
    words = re.findall(r"[a-z]_*[a-z0-9]+(?:_+(?:\d[a-z0-9]*|[a-z]$))*", letters)
    name = "".join(word.replace("_", "").capitalize() for word in words)
    name = f"{name or 'Kernel'}Custom"
    numbered = (f"{name}{i}" for i in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)


def _formula(source: str, sizes: dict[str, n.Expr]) -> n.Expr:
    if source.isidentifier() and source not in sizes:
        hint = suggestion(source, sizes) or f"there are {listing(list(sizes))}"
        raise Invalid(f"the kernel has no size or scalar called {source}", hint)
    formulas = Formulas({k: INT for k, size in sizes.items() if type_of(size) is INT})
    formula = formulas.number(source)
    return rewrite(formula, lambda e: sizes[e.name] if type(e) is n.Var else e)


def _number(text: str | None, kind: Scalar, name: str) -> int | float | None:
    try:
        number = None if text is None else float(text) if kind is FLOAT else int(text)
    except ValueError:
        noun = "a number" if kind is FLOAT else "an integer"
        raise Invalid(f"the default of {name} must be {noun}, not {text!r}") from None
    if number is not None:
        literal(number)
    return number


def _equation(attribute: Attribute, formula: n.Expr, unset: n.Expr | None) -> Equation:
    given: n.Expr = attribute.given
    if unset is not None:
        assert isinstance(attribute.default, (int, float))
        is_unset = n.Apply("==", (given, n.Const(attribute.default)))
        given = n.Apply("if", (is_unset, unset, given))
    return Equation(given, formula)


def _is_shown(variants: list[Variant], index: int) -> bool:
    """Whether the dtypes of the inputs settle that dtype variable."""
    settled: dict[tuple[DType, ...], DType] = {}
    for variant in variants:
        own = variant.kernel.dtypes[index][1]
        if (
            settled.setdefault(tuple(p.ref.type.dtype for p in variant.shown), own)
            != own
        ):
            return False
    return True


def operators_of(module: n.Module, only_declared: bool = False) -> list[Operator]:
    by_name: dict[str, list[n.Program]] = {}
    done: set[str] = set()
    for declared in module.operators:
        if declared.kernel in done:
            raise Invalid(f"{declared.kernel} is an operator already").at(declared.loc)
        done.add(declared.kernel)
        by_name.setdefault(_name_of(declared), []).append(declared)
    for kernel in () if only_declared else module.kernels:
        if kernel.name not in done:
            done.add(kernel.name)
            name = _default_name(kernel.name, list(by_name))
            settings = (n.Setting("name", (name,)),)
            by_name[name] = [n.Program(kernel.name, settings, kernel.loc)]
    return [Operator(module, each) for each in by_name.values()]
