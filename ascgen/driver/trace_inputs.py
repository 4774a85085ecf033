"""What `ascgen trace` runs: which case, and what the words NAME=VALUE change."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ascgen.driver import UsageError
from ascgen.driver.compiled import Compiled
from ascgen.driver.constants import Constant, Constants
from ascgen.driver.loader import top_level_names
from ascgen.driver.running import run_files
from ascgen.driver.running.case_calls import launches_in
from ascgen.frontend.api.kernels import Case, CaseMaker, Kernel
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.types import BOOL, DTYPES, DType
from ascgen.sim.request import count_names, take_cores

_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Inputs:
    """What to run: a case, with `values` for its parameters, or the files that they name."""

    kernel: str | None = None
    case: str | None = None
    ranks: int | None = None
    values: Sequence[str] = ()


def value_like(old: Any, name: str, text: str, any_number: bool = False) -> Any:
    """`text` as a value of the kind that `name` has had so far."""
    if isinstance(old, str):
        return text
    if isinstance(old, DType):
        if (dtype := DTYPES.get(text.removeprefix("asc."))) is None:
            raise UsageError(f"{name}={text}: expected a dtype, such as {old}")
        return dtype
    if isinstance(old, bool) and text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    kinds = bool, numbers.Integral, numbers.Real, (tuple, list), object
    kind = next(each for each in kinds if isinstance(old, each))
    if kind is numbers.Integral and any_number:
        kind = numbers.Real
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError):
        if isinstance(value := ast.literal_eval(text), kind):
            return value
    raise UsageError(f"{name}={text}: expected a value such as {old!r}")


def with_value(constant: Constant, name: str, text: str) -> Constant:
    """`SCALE = 1` may stand for a float. Where a whole number is needed, the compiler says so."""
    value = value_like(constant.value, name, text, any_number=True)
    return constant._replace(value=value)


def _parameters(maker: CaseMaker) -> dict[str, Any]:
    declared = list(inspect.signature(maker.function).parameters.values())[1:]
    defaults = {p.name: p.default for p in declared if p.default is not p.empty}
    return defaults | maker.params


def constants_of(path: str) -> Constants:
    """The file's top-level constants, but for those whose name a kernel or a case also takes."""
    kernels, names = top_level_names(path)
    taken = {"cores", "cubes"}
    for kernel in kernels:
        taken.update(parameter.arg for parameter in kernel.source.parameters)
        taken.update(name for maker in kernel.cases for name in _parameters(maker))
    return {
        name: constant
        for name, constant in names.items()
        if isinstance(constant.value, (numbers.Real, str, DType, tuple, list))
        and not (name in taken or name.startswith("__"))
    }


def chosen_case(compiled: Compiled, inputs: Inputs) -> tuple[Kernel, CaseMaker] | None:
    """None if the inputs come from files."""
    if inputs.kernel is not None:
        run_files.variants_of(compiled, inputs.kernel)
    kernels = [k for k in compiled.kernels if inputs.kernel in (None, k.name)]
    choices = [(kernel, maker) for kernel in kernels for maker in kernel.cases]
    if inputs.case is None:
        tensors = {t for k in compiled.module.kernels for t in run_files.tensors_of(k)}
        tensors -= set(choices[0][1].params if choices else ())
        files = any(value.partition("=")[0] in tensors for value in inputs.values)
        return None if files or not choices else choices[0]
    for kernel, maker in choices:
        if inputs.case in (maker.name, maker.label):
            return kernel, maker
    names = list(dict.fromkeys(maker.name for _, maker in choices))
    raise UsageError(
        f"--case must name {listing(names, 'or') or 'a case, and there is none'}"
    )


def _launch_values(compiled: Compiled, kernel: Kernel) -> dict[str, Any]:
    """The dims and scalars that a launch takes, each with a value of its kind."""
    values: dict[str, Any] = {}
    for code in compiled.variants(kernel.name):
        values |= {dim.name: 8 for dim in code.usage.dims}
        for scalar in code.kernel.scalars:
            number = 0.5 if scalar.dtype.is_float else 8
            values[scalar.name] = True if scalar.dtype == BOOL else number
    return values


def _with(values: Any, new: Mapping[str, Any], dropped: Collection[str]) -> Any:
    """For a dict of a case, or its list of them. The case's own checks refuse anything else."""
    if isinstance(values, Mapping):
        return {k: v for k, v in values.items() if k not in dropped} | dict(new)
    if isinstance(values, (list, tuple)):
        return [_with(each, new, dropped) for each in values]
    return values


def one_round(
    compiled: Compiled,
    kernel: Kernel,
    maker: CaseMaker,
    assignments: Sequence[str],
    other_names: Sequence[str] = (),
) -> CaseMaker:
    """`maker` with other values. It gives launches only the first time that it is called.

    `other_names` could have been assigned too, so an error offers them.
    """
    own = _parameters(maker)
    declared = compiled.variants(kernel.name)[0].kernel
    known = (
        dict.fromkeys(count_names(declared), 8) | _launch_values(compiled, kernel) | own
    )
    pairs = run_files.pairs_of(assignments, [*known, *other_names])
    given = {name: value_like(known[name], name, text) for name, text in pairs.items()}
    launch = {name: given.pop(name) for name in pairs if name not in own}
    try:
        cores = take_cores(declared, launch)
    except Invalid as error:
        raise UsageError(error.message) from None
    rounds = iter([True])

    def changed(case: Any) -> Any:
        if isinstance(case, Case) and cores is not None:
            case = replace(case, cores=cores)
        if isinstance(case, Case) and case.kernel in (None, kernel) and launch:
            inputs, dims = _with(case.inputs, launch, ()), _with(case.dims, {}, launch)
            case = replace(case, inputs=inputs, dims=dims)
        return case

    @functools.wraps(maker.function)
    def function(*args: Any, **params: Any) -> Iterator[Any]:
        made = maker.function(*args, **params) if next(rounds, False) else []
        yield from map(changed, launches_in(made))

    return replace(maker, function=function, params=maker.params | given)
