"""What an operator's settings mean, and the operator that a kernel is by default.

Each attribute is declared as a formula of the kernel's sizes, as each axis of an input is.
Those are equations. An operator's host code solves them for the sizes, and then checks them all.
"""

from __future__ import annotations

import math
import re

from ascgen.base.names import unused_name
from ascgen.emit.hosts.aclnn import attributes, operands
from ascgen.emit.hosts.aclnn.attributes import GROUP, Attribute, declared_attribute
from ascgen.emit.hosts.aclnn.operands import Operand
from ascgen.emit.hosts.aclnn.variant import (
    CAPACITY,
    DEFAULT_CORES,
    DEFAULT_CUBES,
    Variant,
    sizes_in,
)
from ascgen.emit.hosts.formulas import check_value_counts
from ascgen.emit.peers import has_ranks
from ascgen.emit.plan import IN_CUBES, unit_of
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, blaming, listing
from ascgen.ir.kernel_usage import as_declared, size_names
from ascgen.ir.scalars import INT, type_of
from ascgen.ir.types import DType
from ascgen.ir.walk import find
from ascgen.sizes.nodes import CORES, CUBES, RANK, RANKS, RANKS_PER_SERVER, Scalar
from ascgen.sizes.ranges import Bounds

_Size = n.Dim | n.Builtin | n.Var
# Those on which the kernels of one operator must agree, beside their attributes and operands.
_SHARED = {
    "replaces": 1,
    "capacity": 1,
    "entry": 1,
    "without": 2,
    "whole_prototype": 0,
    "all_cores": 0,
}
_VALUE_COUNTS = {
    "name": 1,
    "attr": 2,
    "input": 1,
    "output": 1,
    **_SHARED,
    **attributes.DETAILS,
    **operands.DETAILS,
}
# The vendor's tools turn this into the name of a file and of an entry, and agree on no other form.
_NAME = re.compile(r"([A-Z][a-z0-9]+)+")


def needs_group(module: n.Module) -> bool:
    """Whether the file has peers, or state that outlives a launch. Both are in a group's windows."""
    return has_ranks(module) or any(find(module, n.Epoch))


class Operator:
    """The kernels that have declared one name, or a kernel that has declared none."""

    def __init__(self, module: n.Module, declared: list[n.Program]) -> None:
        self.name, self._module = _name_of(declared[0]), module
        self._first = first = declared[0]
        self.loc = first.loc
        self.replaces = (
            _name_of(first, "replaces") if first.values("replaces") else None
        )
        self.is_whole = bool(
            first.values("whole_prototype")
        )  # so nothing is added to it
        self.all_cores = bool(first.values("all_cores"))
        self.attributes: list[Attribute] = []
        self.group: Attribute | None = None
        self.variants: list[Variant] = []
        self._grouped = needs_group(module)
        self._added: dict[tuple[str, Scalar | None], Attribute] = {}
        with blaming(first.loc):
            self.capacity = self._capacity()
        for each in declared:
            with blaming(each.loc):
                self._declare(each)
        for each in declared:
            with blaming(each.loc):
                self._complete(
                    [f for f in self.variants if f.kernel.name == each.kernel]
                )
        self._align_outputs()
        with blaming(first.loc):
            self.entries = self._entries()

    def _capacity(self) -> n.DimDecl | None:
        for (name,) in self._first.values("capacity"):
            dims = {dim.name: dim for dim in self._module.dims}
            if name not in dims or name not in size_names(self._module.windows):
                raise Invalid(f"{name} cannot be a capacity: it is no dim of a window")
            if dims[name].max is None:
                raise Invalid(f"the capacity {name} needs a max=")
            return dims[name]
        return None

    def _entries(self) -> dict[str, set[str]]:
        """Each version, with the arguments that it lacks."""
        entries: dict[str, set[str]] = {}
        for (version,) in self._first.values("entry"):
            if not re.fullmatch("(V[0-9]+)?", version) or version in entries:
                raise Invalid(
                    f"{version!r} cannot be the version of an entry",
                    'use each of "", "V2", "V3", ... once',
                )
            entries[version] = set()
        optional = [each.name for each in self.attributes if each.default is not None]
        optional += [
            same[0].name
            for same in zip(*(each.inputs for each in self.variants), strict=True)
            if same[0].optional and not all(each.is_needed for each in same)
        ]
        for version, name in self._first.values("without"):
            if version not in entries or name not in optional:
                raise Invalid(
                    f"the entry {version!r} cannot do without {name}",
                    "it can lack only optional inputs, and attributes with a default",
                )
            entries[version].add(name)
        return entries

    def _align_outputs(self) -> None:
        """An output that only other variants have is empty, and is not written."""
        merged: list[Operand] = []
        for variant in self.variants:
            place = 0
            for each in variant.outputs:
                if each.name not in _names(merged):
                    merged.insert(place, Operand(each.name, each.dtype, (n.Const(0),)))
                place = _names(merged).index(each.name) + 1
        for variant in self.variants:
            own = {each.name: each for each in variant.outputs}
            variant.outputs = [own.get(each.name, each) for each in merged]

    def _declare(self, declared: n.Program) -> None:
        kernels = [k for k in self._module.kernels if k.name == declared.kernel]
        if not kernels:
            raise Invalid(f"there is no kernel called {declared.kernel}")
        for kernel in kernels:
            variant = Variant(self._module, kernel)
            own = self._declare_attributes(variant, declared)
            self._declare_operands(variant, declared, own)
            if self.variants:
                self._check_alike(variant, declared, own)
            self.attributes = own
            self.variants.append(variant)
        names = [each.name for each in self.attributes]
        for setting in declared.settings:
            if setting.key in attributes.DETAILS and setting.values[0] not in names:
                raise Invalid(f"there is no attribute {setting.values[0]}")

    def _declare_attributes(
        self, variant: Variant, declared: n.Program
    ) -> list[Attribute]:
        listed = [*declared.values("input"), *declared.values("output")]
        taken = [*variant.tensors, *(name for (name,) in listed)]
        own, sizes = list[Attribute](), self._sizes(variant)
        for name, value in declared.values("attr"):
            if not operands.is_name(name) or name in taken:
                raise Invalid(
                    f"{name!r} cannot name an attribute", "use a new identifier"
                )
            attribute, equation = declared_attribute(declared, name, value, sizes)
            if equation:
                variant.values[attribute] = equation
            if attribute.names_group:
                if self.group not in (None, attribute):
                    raise Invalid("only one attribute can name the group")
                self.group = attribute
            taken.append(name)
            own.append(attribute)
        return own

    def _declare_operands(
        self, variant: Variant, declared: n.Program, own: list[Attribute]
    ) -> None:
        # The shape of a tensor that the kernel does not use may name an attribute too.
        sizes = {
            each.name: each.given for each in own if each.kind is INT
        } | self._sizes(variant)
        variant.inputs, variant.outputs = (
            (
                operands.declared_operands(declared, variant.kernel, direction, sizes)
                if declared.values("whole_prototype")
                else operands.own_operands(variant.kernel, direction)
            )
            for direction in ("input", "output")
        )
        operands.check_shared_names(variant.inputs, variant.outputs)

    def _check_alike(
        self, variant: Variant, declared: n.Program, own: list[Attribute]
    ) -> None:
        first = self.variants[0]
        lead = f"{first.kernel.name} and {variant.kernel.name} are both {self.name}, so"
        if variant.kernel.has_cubes != first.kernel.has_cubes:
            raise Invalid(f"{lead} both or neither must have cubes")
        if own != self.attributes:
            raise Invalid(f"{lead} their attributes need the same names and defaults")
        ours, theirs = (
            [(each.name, each.optional, each.is_written) for each in f.inputs]
            for f in (variant, first)
        )
        if ours != theirs:
            raise Invalid(f"{lead} they need the same inputs")
        if self.is_whole and _names(variant.outputs) != _names(first.outputs):
            raise Invalid(f"{lead} they need the same outputs")
        if any(declared.values(key) != self._first.values(key) for key in _SHARED):
            raise Invalid(
                f"{lead} they need the same entries, capacity, all_cores and replaces"
            )

    def _sizes(self, variant: Variant) -> dict[str, n.Expr]:
        """What a formula can name."""
        of_group = [RANKS, RANK, RANKS_PER_SERVER] if self._grouped else []
        named: list[_Size] = [*of_group, CORES, *variant.scalars]
        named += [n.Dim(dim.name) for dim in variant.dims]
        cubes = {IN_CUBES.name: CUBES} if variant.kernel.has_cubes else {}
        return {**cubes, **{each.name: each for each in named}}

    def _add(self, name: str, kind: Scalar | None) -> Attribute:
        """An attribute for what the declaration has left open."""
        if self.is_whole:
            raise Invalid(
                f"nothing in the prototype of {self.name} gives {name}",
                "declare an attribute for it, or a required input that shows it",
            )
        if (name, kind) not in self._added:
            taken = [each.name for each in self.attributes]
            taken += [tensor for variant in self.variants for tensor in variant.tensors]
            self._added[name, kind] = Attribute(unused_name(name, taken), kind)
            self.attributes.append(self._added[name, kind])
        return self._added[name, kind]

    def _complete(self, variants: list[Variant]) -> None:
        if self._grouped and self.group is None:
            self.group = self._add(GROUP, None)
            self.group.names_group = True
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
        stated = [each.formula for each in variant.values.values()]
        for each in *variant.inputs, *variant.outputs:
            stated += () if each.tensors else each.shape or ()
        given = {each.given for each in self.attributes}
        wanted = [*defaults, *(sizes_in(stated) - given)]
        # The capacity comes last and has no default, since it depends on the other sizes.
        capacity = self.capacity and n.Dim(self.capacity.name)
        defaults = {size: value for size, value in defaults.items() if size != capacity}
        added: dict[n.Expr, tuple[Attribute, n.Expr | None]] = {}
        while missing := [each for each in wanted if each not in variant.steps]:
            if set(missing) == {capacity}:
                variant.steps[missing[0]] = CAPACITY
                break
            if variant.solve_directly(missing, bounds):
                continue
            if self.is_whole and variant.solve_or_default(missing, defaults, bounds):
                continue
            size = self._next_to_ask(
                variant, [each for each in missing if each != capacity]
            )
            if size == CORES and variant.kernel.has_cubes:
                variant.ask(CUBES, self._add(IN_CUBES.name, INT), DEFAULT_CUBES)
                continue
            unset = defaults.get(size)
            if unset and not sizes_in([unset]) <= {*defaults, DEFAULT_CORES}:
                unset = None
            added[size] = self._add(size.name, type_of(size)), unset
            variant.ask(size, *added[size])
        if capacity and variant.steps[capacity] != CAPACITY:
            raise Invalid(
                f"{capacity.name} cannot be a capacity: a shape or an attribute gives it"
            )
        shapes = (size for each in variant.outputs for size in each.shape or ())
        if self.all_cores and CORES in sizes_in(shapes):
            raise Invalid(
                f"{self.name} cannot have all_cores: the cores shape an output",
                "inference does not know how many cores the device has",
            )
        for dim, (attribute, unset) in added.items():
            if isinstance(dim, n.Dim):
                unset = unset and variant.make_room(dim, attribute, unset, bounds)
                variant.infer_if_unset(dim, attribute, unset, bounds)
        # It is the least likely to be given.
        if cores := self._added.get((unit_of(variant.kernel).name, INT)):
            self.attributes.remove(cores)
            self.attributes.append(cores)

    def _next_to_ask(self, variant: Variant, missing: list[n.Expr]) -> _Size:
        stated = [each.formula for each in variant.values.values()]
        sizes = [each for each in dict.fromkeys(missing) if isinstance(each, _Size)]
        if not (free := [each for each in sizes if each not in stated]):
            names = listing([each.name for each in sizes])
            raise Invalid(f"the attributes of {self.name} define {names} in a circle")
        in_attributes = sizes_in(stated)
        in_axes = sizes_in(each.formula for each in variant.axes) - {RANKS}
        # One that no equation has comes first, for the others may follow from it.
        return min(free, key=lambda each: (each in in_attributes, each in in_axes))


def _name_of(declared: n.Program, key: str = "name") -> str:
    with blaming(declared.loc):
        check_value_counts(declared, _VALUE_COUNTS, "an operator")
    names = [name for (name,) in declared.values(key)]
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


def _names(listed: list[Operand]) -> list[str]:
    return [each.name for each in listed]


def _is_shown(variants: list[Variant], index: int) -> bool:
    """Whether the dtypes of the inputs settle that dtype variable."""
    settled: dict[tuple[DType, ...], DType] = {}
    for variant in variants:
        own = variant.kernel.dtypes[index][1]
        if settled.setdefault(tuple(each.dtype for each in variant.shown), own) != own:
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
