"""Lowers whole kernels and helpers, and gathers them into a module."""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.kernels import Helper, Kernel
from ascgen.frontend.api.sizes import FILE_CONSTRAINTS, DeclaredConstraint
from ascgen.frontend.api.source import Source
from ascgen.frontend.api.tensors import TensorAnnotation, declared_type
from ascgen.frontend.frame import Local
from ascgen.frontend.naming import final_names
from ascgen.frontend.statements import Statements
from ascgen.frontend.unit import Unit, resolve
from ascgen.frontend.values import Value
from ascgen.frontend.wrappers import Maybe, Records, unwrapped
from ascgen.hw.arch import Arch
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.diagnostics import HazardError, Invalid, Loc, counted, distinct
from ascgen.ir.expr_printer import MARK
from ascgen.ir.limits import too_deep
from ascgen.ir.promotion import common_type, convert
from ascgen.ir.types import DType
from ascgen.ir.walk import falls_through, find, rewrite

_MAX_CALL_DEPTH = 32

MAX_VARIANTS = 256  # of one kernel; each is compiled and emitted


class _Function(Statements):
    def _lowered(self, params: Mapping[str, Value]) -> n.Block:
        for name, value in params.items():
            for param in _signature([value]):
                kind = param.type if isinstance(param, n.Var) else "parameter"
                self.new_name(param.name, kind)
            self.names[name] = Local(value, 0) if isinstance(value, n.Var) else value
        self.body(self.source.node.body)
        return tuple(self.out)

    def kernel(self, kernel: Kernel) -> n.Kernel:
        loc = self.loc
        found = [self._parameter(arg) for arg in self.source.parameters]
        params = [param for param, _ in found]
        values = {param.name: value for param, value in found}
        return n.Kernel(
            kernel.name,
            tuple(self.dtypes.items()),
            tuple(params),
            self._lowered(values),
            loc,
            kernel.cores,
            kernel.ranks_per_server,
            self.source.doc,
            kernel.auto_sync,
        )

    def _parameter(self, arg: ast.arg) -> tuple[n.TensorParam | n.ScalarParam, Value]:
        declared = declared_type(self.source.annotation(arg))
        with self.at(arg):
            if isinstance(declared, (DType, DTypeVar)):
                dtype = resolve(declared, self.dtypes)
                return n.ScalarParam(arg.arg, dtype), n.Var(arg.arg, dtype.scalar)
            if not isinstance(declared, TensorAnnotation):
                given = arg.annotation and f", not {ast.unparse(arg.annotation)}"
                raise Invalid(
                    f"the parameter {arg.arg} needs one of ascgen's types{given or ''}",
                    "annotate a tensor as asc.In[asc.f16, N] or asc.Out[...], and a scalar as asc.i32",
                )
            dtype = resolve(declared.tensor.dtype, self.dtypes)
            shape, record = self.unit.shape(declared.tensor), declared.tensor.record
            ref = n.Ref(arg.arg, views.gm_type(dtype, shape, declared.role))
            param = n.TensorParam(ref, declared.role, declared.optional, declared.whole)
            tensor = Records(ref, record) if record else ref
            if not declared.optional:
                return param, tensor
            validation.check_optional(declared.role)
            return param, Maybe(tensor, n.Given(arg.arg))

    def specialise(self, helper: Helper, params: dict[str, Value]) -> n.Helper:
        unit = self.unit
        if helper in unit.calling or len(unit.calling) >= _MAX_CALL_DEPTH:
            raise Invalid(
                f"{helper.source.name} calls itself, or helpers nest over {_MAX_CALL_DEPTH} deep",
                "the device has no recursion: write a loop",
                "syntax",
            )
        key = helper, tuple(params.values()), tuple(self.dtypes.items())
        if key not in unit.helpers:
            unit.consider(_constraints_of(helper.source))
            unit.calling.append(helper)
            try:
                made = _Function(unit, helper.source, self.dtypes)._helper_of(params)
            except HazardError as error:
                note = f"{helper.source.name} is called from line {self.loc.line}"
                if helper.source.file != self.source.file:
                    note += f" of {os.path.basename(self.source.file)}"
                found = (replace(d, notes=(*d.notes, note)) for d in error.diagnostics)
                raise HazardError(found) from None
            finally:
                unit.calling.pop()
            # Arguments that make no difference to the code share one function.
            twins = (
                h for h in unit.helpers.values() if replace(h, name=made.name) == made
            )
            marked = replace(made, name=f"{made.name}{MARK}{len(unit.helpers)}")
            unit.helpers[key] = next(twins, marked)
        return unit.helpers[key]

    def _helper_of(self, params: dict[str, Value]) -> n.Helper:
        loc, name = self.loc, self.source.name
        body = self._lowered(params)
        returns = list(find(body, n.Return))
        count = max((len(each.values) for each in returns), default=0)
        short = [each.loc for each in returns if len(each.values) != count]
        if short or (count and falls_through(body)):
            raise Invalid(
                f"{name} returns {counted(count, 'value')} on one path, but not on all",
                "end every path with a return of as many values",
            ).at(short[0] if short else loc)
        results = tuple(
            common_type(*(r.values[i] for r in returns)) for i in range(count)
        )

        def promote(node: Any) -> Any:
            if not isinstance(node, n.Return):
                return node
            return replace(node, values=tuple(map(convert, node.values, results)))

        signature = _signature(params.values())
        body = rewrite(body, promote)
        return n.Helper(name, tuple(signature), results, body, loc, self.source.doc)


def _signature(params: Iterable[Value]) -> list[n.Var | n.Ref | n.EventRef]:
    parts = (part for param in params for part in unwrapped(param))
    return [part for part in parts if isinstance(part, (n.Var, n.Ref, n.EventRef))]


def _constraints_of(source: Source) -> list[DeclaredConstraint]:
    return list(source.function.__globals__.get(FILE_CONSTRAINTS, ()))


def _variants(kernel: Kernel) -> list[dict[str, DType]]:
    """Each choice of the dtype variables in `kernel`'s parameters."""
    source = kernel.source
    signature = inspect.signature(source.function).parameters.values()
    declared = [declared_type(source.annotation(arg)) for arg in source.parameters]
    optional = {
        arg.arg
        for arg, each in zip(source.parameters, declared, strict=True)
        if isinstance(each, TensorAnnotation) and each.optional
    }
    if any(
        p.default is not (None if p.name in optional else p.empty)
        and p.default is not p.empty
        or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        for p in signature
    ):
        raise Invalid(
            "a kernel's parameters cannot have defaults, * or **",
            "name each one; a size can have a default, with asc.dim(..., default=), "
            "and a tensor can be optional, as in t: asc.In[...] | None",
            "syntax",
        ).at(Loc(source.file, source.node.lineno))
    dtypes = [
        each.tensor.dtype if isinstance(each, TensorAnnotation) else each
        for each in declared
    ]
    variables: dict[str, tuple[DType, ...]] = {}
    for arg, each in zip(source.parameters, dtypes, strict=True):
        if isinstance(each, DTypeVar):
            if variables.setdefault(each.name, each.choices) != each.choices:
                raise Invalid(
                    f"two different dtype variables are called {each.name}",
                    "give one of them another name",
                ).at(source.place(arg))
    if (forms := math.prod(map(len, variables.values()))) > MAX_VARIANTS:
        raise Invalid(
            f"the dtype variables give {forms} forms of this kernel, and the limit is {MAX_VARIANTS}",
            "use one variable for tensors that have the same dtype",
        ).at(Loc(source.file, source.node.lineno))
    choices = itertools.product(*variables.values())
    return [dict(zip(variables, choice, strict=True)) for choice in choices]


def lower(kernels: Sequence[Kernel], file: str, arch: Arch, doc: str = "") -> n.Module:
    """The module of `kernels`. Its places name files as Python does."""
    _check_distinct(kernels)
    first = Unit(arch)
    module = _lower(kernels, first, file, doc)
    if first.differing:
        # One function can serve views of several shapes, unless it sizes a buffer by them.
        with contextlib.suppress(HazardError):
            return _lower(kernels, Unit(arch, first, shared=True), file, doc)
    return _lower(kernels, Unit(arch, first), file, doc) if first.tightened else module


def _check_distinct(kernels: Sequence[Kernel]) -> None:
    named: dict[str, Kernel] = {}
    for kernel in kernels:
        if named.setdefault(kernel.name, kernel) is not kernel:
            raise Invalid(
                f"there are two kernels called {kernel.name}",
                "give each function its own name, or each kernel its own file",
            ).at(Loc(kernel.source.file, kernel.source.node.lineno))


def _lower(kernels: Sequence[Kernel], unit: Unit, file: str, doc: str) -> n.Module:
    lowered, errors = [], []
    for kernel in kernels:
        source = kernel.source
        unit.consider(_constraints_of(source))
        try:
            for dtypes in _variants(kernel):
                lowered.append(_Function(unit, source, dtypes).kernel(kernel))
        except HazardError as error:
            errors += error.diagnostics
        except RecursionError:
            errors += too_deep().at(Loc(source.file, source.node.lineno)).diagnostics
    if errors:
        raise HazardError(distinct(errors))
    module = final_names(
        n.Module(
            file,
            unit.arch,
            doc,
            tuple(unit.dims.values()),
            tuple(unit.constants.values()),
            tuple(unit.constraints),
            tuple(sorted(unit.windows.values(), key=lambda each: each.loc.line)),
            tuple({helper.name: helper for helper in unit.helpers.values()}.values()),
            tuple(lowered),
        )
    )
    programs = tuple(filter(None, (kernel.declared_program for kernel in kernels)))
    operators = tuple(filter(None, (kernel.declared_operator for kernel in kernels)))
    return replace(module, programs=programs, operators=operators)
