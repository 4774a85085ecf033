"""Dtype variables, which each launch picks a dtype for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ascgen.frontend.api.call_site import user_line
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.types import DType


@dataclass(frozen=True)
class DTypeVar:
    name: str
    choices: tuple[DType, ...]

    def __repr__(self) -> str:
        return self.name


def dtype_var(name: str, *choices: DType) -> DTypeVar:
    """A dtype that each launch picks from `choices`. The kernel is built for all of them."""
    named = isinstance(name, str) and name.isidentifier()
    if not (named and choices and all(isinstance(each, DType) for each in choices)):
        raise Invalid(
            "asc.dtype_var takes a name and the dtypes to choose from",
            'write asc.dtype_var("T", asc.f16, asc.f32)',
        ).at(user_line())
    return DTypeVar(name, tuple(dict.fromkeys(choices)))


def resolve_dtype(dtype: DType | DTypeVar, chosen: Mapping[str, DType]) -> DType:
    if isinstance(dtype, DType):
        return dtype
    if chosen.get(dtype.name) not in dtype.choices:
        raise Invalid(
            f"no parameter of this kernel has the dtype {dtype.name}",
            "a launch picks a dtype variable through the kernel's tensors",
        )
    return chosen[dtype.name]
