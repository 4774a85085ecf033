"""The entry point: lowers each dtype variant of each kernel, and gathers them into a module."""

from __future__ import annotations

import ast
import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.kernels import Kernel
from ascgen.frontend.api.sizes import file_constraints
from ascgen.frontend.api.source import Source
from ascgen.frontend.api.tensors import TensorAnnotation, declared_type
from ascgen.frontend.lower.context import ChosenDTypes, Context
from ascgen.frontend.lower.expressions import lower_expression
from ascgen.frontend.lower.final_names import final_names
from ascgen.frontend.lower.module_builder import ModuleBuilder
from ascgen.frontend.lower.record_rows import settled
from ascgen.frontend.lower.statements import function_body
from ascgen.frontend.lower.values import OptionalView, Value
from ascgen.hw.arch import Arch, CoreKind
from ascgen.ir import nodes as n
from ascgen.ir import validation, views
from ascgen.ir.core_kinds import SHARED, joined_body
from ascgen.ir.diagnostics import HazardError, Invalid, blaming, distinct
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import size_names
from ascgen.ir.limits import too_deep
from ascgen.ir.types import DType
from ascgen.sizes.evaluator import try_evaluate

MAX_VARIANTS = 256  # of one kernel; each is compiled and emitted


def lower(kernels: Sequence[Kernel], file: str, arch: Arch, doc: str = "") -> n.Module:
    """The module of `kernels`. Its places name files as Python does."""
    named: dict[str, Kernel] = {}
    for kernel in kernels:
        if named.setdefault(kernel.name, kernel) is not kernel:
            raise Invalid(
                f"there are two kernels called {kernel.name}",
                "give each function its own name, or each kernel its own file",
            ).at(kernel.source.loc)
    first = ModuleBuilder(arch)
    module = _module(kernels, first, file, doc)
    if first.helpers.differing:
        # One function can serve views of several shapes, unless it sizes a buffer by them.
        with contextlib.suppress(HazardError):
            shared = ModuleBuilder(arch, first, shared=True)
            return _finished(_module(kernels, shared, file, doc), kernels)
    if first.has_late_constraint:
        module = _module(kernels, ModuleBuilder(arch, first), file, doc)
    return _finished(module, kernels)


def _module(
    kernels: Sequence[Kernel], builder: ModuleBuilder, file: str, doc: str
) -> n.Module:
    lowered, errors = [], []
    for kernel in kernels:
        builder.consider(file_constraints(kernel.source.function))
        try:
            for dtypes in _dtype_variants(kernel.source):
                lowered.append(_variant(builder, kernel, dtypes))
        except HazardError as error:
            errors += error.diagnostics
        except RecursionError:
            errors += too_deep().at(kernel.source.loc).diagnostics
    if errors:
        raise HazardError(distinct(errors))
    constraints = tuple(builder.constraints)  # which may add a constant
    if builder.uses_counter_rate:
        _check_on_chip(constraints, builder.arch)
    return n.Module(
        file,
        builder.arch,
        doc,
        tuple(builder.dims.values()),
        tuple(builder.constants.values()),
        constraints,
        tuple(sorted(builder.windows.values(), key=lambda each: each.loc.line)),
        tuple(builder.helpers.functions.values()),
        tuple(lowered),
        uses_counter_rate=builder.uses_counter_rate,
    )


def _check_on_chip(constraints: Sequence[n.Constraint], arch: Arch) -> None:
    """With a constraint that never holds, every launch is refused and every proof is empty."""
    for each in constraints:
        if not size_names(each) and not try_evaluate(each.condition, {}):
            raise Invalid(
                f"{readable(each.condition)} does not hold on {arch.name}, "
                f"where asc.CYCLES_PER_US is {arch.counter_mhz}",
                "choose another chip with --soc",
                "unsupported-chip",
            ).at(each.loc)


def _finished(module: n.Module, kernels: Sequence[Kernel]) -> n.Module:
    programs = tuple(filter(None, (kernel.declared_program for kernel in kernels)))
    operators = tuple(filter(None, (kernel.declared_operator for kernel in kernels)))
    return replace(final_names(module), programs=programs, operators=operators)


def _dtype_variants(source: Source) -> list[dict[str, DType]]:
    """Each choice of the dtype variables in a kernel's parameters."""
    declared = {a.arg: declared_type(source.annotation(a)) for a in source.parameters}
    _refuse_defaults(source, declared)
    variables: dict[str, tuple[DType, ...]] = {}
    for arg in source.parameters:
        each = declared[arg.arg]
        dtype = each.tensor.dtype if isinstance(each, TensorAnnotation) else each
        if isinstance(dtype, DTypeVar):
            if variables.setdefault(dtype.name, dtype.choices) != dtype.choices:
                raise Invalid(
                    f"two different dtype variables are called {dtype.name}",
                    "give one of them another name",
                ).at(source.place(arg))
    if (count := math.prod(map(len, variables.values()))) > MAX_VARIANTS:
        raise Invalid(
            f"the dtype variables give {count} variants of this kernel, and the limit is {MAX_VARIANTS}",
            "use one variable for tensors that have the same dtype",
        ).at(source.loc)
    choices = itertools.product(*variables.values())
    return [dict(zip(variables, choice, strict=True)) for choice in choices]


def _refuse_defaults(source: Source, declared: dict[str, object]) -> None:
    for name, param in source.signature.parameters.items():
        kind = declared.get(name)
        optional = isinstance(kind, TensorAnnotation) and kind.optional
        allowed = param.default is param.empty or (optional and param.default is None)
        if not allowed or param.kind in (param.VAR_POSITIONAL, param.VAR_KEYWORD):
            raise Invalid(
                "a kernel's parameters cannot have defaults, * or **",
                "name each one; a size can have a default, with asc.dim(..., default=), "
                "and a tensor can be optional, as in t: asc.In[...] | None",
                "syntax",
            ).at(source.loc)


def _variant(
    builder: ModuleBuilder, kernel: Kernel, dtypes: dict[str, DType]
) -> n.Kernel:
    def run_by(kind: CoreKind | None) -> n.Kernel:
        ctx = Context(
            builder, kernel.source, ChosenDTypes(dtypes), lower_expression, kind=kind
        )
        return _kernel(ctx, kernel)

    if not kernel.has_cubes:
        return run_by(None)
    with blaming(kernel.source.loc):
        validation.need_cubes(builder.arch)
    first, *others = parts = list(map(run_by, builder.arch.kinds))
    for other in others:
        _need_same_declarations(first, other)
    names = (kind.name for kind in builder.arch.kinds)
    bodies = {name: part.body for name, part in zip(names, parts, strict=True)}
    body = joined_body(bodies, first)
    records = settled(each for part in parts for each in part.records)
    return replace(first, body=body, has_cubes=True, records=records)


def _need_same_declarations(*parts: n.Kernel) -> None:
    declared = ([s for s in part.body if isinstance(s, SHARED)] for part in parts)
    for one, other in itertools.zip_longest(*declared):
        if one != other:
            raise Invalid(
                "both kinds of core must reach this declaration, with the same name and sizes",
                "move it above the first block with asc.on_cube() or asc.on_vector()",
            ).at((one or other).loc)


def _kernel(ctx: Context, kernel: Kernel) -> n.Kernel:
    params = dict(_parameter(ctx, arg) for arg in ctx.source.parameters)
    return n.Kernel(
        kernel.name,
        tuple(ctx.dtypes.items()),
        tuple(params),
        function_body(ctx, {param.name: value for param, value in params.items()}),
        ctx.source.loc,
        kernel.cores,
        kernel.ranks_per_server,
        ctx.source.doc,
        kernel.auto_sync,
        records=settled(ctx.records.found),
        extras=kernel.extras,
    )


def _parameter(
    ctx: Context, arg: ast.arg
) -> tuple[n.TensorParam | n.ScalarParam, Value]:
    """A kernel's parameter, and what its name stands for in the body."""
    declared = declared_type(ctx.source.annotation(arg))
    with ctx.at(arg):
        if isinstance(declared, (DType, DTypeVar)):
            dtype = ctx.dtype(declared)
            return n.ScalarParam(arg.arg, dtype), n.Var(arg.arg, dtype.scalar)
        if not isinstance(declared, TensorAnnotation):
            given = f", not {ast.unparse(arg.annotation)}" if arg.annotation else ""
            raise Invalid(
                f"the parameter {arg.arg} needs one of ascgen's types{given}",
                "annotate a tensor as asc.In[asc.f16, N] or asc.Out[...], and a scalar as asc.i32",
            )
        dtype = ctx.dtype(declared.tensor.dtype)
        kind = views.gm_type(dtype, ctx.module.shape(declared.tensor), declared.role)
        ref = n.Ref(arg.arg, kind)
        param = n.TensorParam(ref, declared.role, declared.optional, declared.whole)
        tensor = ctx.with_record(ref, declared.tensor.record)
        if not declared.optional:
            return param, tensor
        validation.check_optional(declared.role)
        return param, OptionalView(tensor, n.Given(arg.arg))
