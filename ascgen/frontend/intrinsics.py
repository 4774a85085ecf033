"""The functions that exist only inside a kernel. Operations come from the op table."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any

from ascgen.frontend.api.call_site import user_line
from ascgen.hw.parts import UB
from ascgen.ir.diagnostics import Invalid
from ascgen.ops.spec import OpSpec
from ascgen.ops.table import OPS


class Intrinsic:
    def __init__(self, name: str, parameters: Signature, doc: str) -> None:
        self.__name__, self.__signature__, self.__doc__ = name, parameters, doc

    def __call__(self, *args: object, **kwargs: object) -> Any:
        raise Invalid(
            f"asc.{self.__name__} only works inside a kernel",
            "mark this function with @asc.kernel or @asc.func",
        ).at(user_line())

    def __repr__(self) -> str:
        return f"asc.{self.__name__}"


def _from_table(spec: OpSpec) -> Intrinsic:
    def parameter(name: str, optional: bool) -> Parameter:
        default = None if optional else Parameter.empty
        return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default)

    parameters = [parameter(each.name, each.optional) for each in spec.operands]
    if spec.mode == "comparison":
        parameters[-2:] = [parameter("condition", False)]
    elif spec.mode:
        parameters.append(parameter(spec.mode, True))
    return Intrinsic(spec.name, Signature(parameters), spec.doc)


_OWN: dict[str, tuple[Callable[..., None], str]] = {
    "buffer": (
        lambda dtype, *shape, at=UB: None,
        "Memory of this core's own, in the local memory `at`.",
    ),
    "workspace": (
        lambda dtype, *shape: None,
        "GM for this rank's cores, undefined at launch.",
    ),
    "event": (
        lambda src, dst, slots=1: None,
        "Orders pipe dst after pipe src: .set(), .wait().",
    ),
    "sync": (lambda src, dst: None, "An event that is set and waited for at once."),
    "barrier": (
        lambda pipe=None: None,
        "Orders one pipe's own work, or that of all pipes.",
    ),
    "core": (lambda: None, "This core's number, from 0 to asc.CORES - 1."),
    "rank": (lambda: None, "This rank's number, from 0 to asc.RANKS - 1."),
    "server": (lambda: None, "The number of this rank's server."),
    "epoch": (
        lambda window=None: None,
        "Counts this kernel's launches from 1, or those of all kernels that use window.",
    ),
    "profile": (
        lambda name: None,
        "Times the block of a with statement, when the host asks for it.",
    ),
    "distinct": (
        lambda *tensors: None,
        "Declares for the block of a with statement that this core uses no byte of tensors again after writing it.",
    ),
    "print": (
        lambda *values: None,
        "Prints a line of texts, scalars and views, in the interpreter and the CPU build.",
    ),
    "require": (
        lambda condition, message=None, uniform=False: None,
        "Unless condition holds, ends this core; the host then reports message. "
        "If uniform, it must fail on all ranks of a launch or on none.",
    ),
}

INTRINSICS = {name: _from_table(spec) for name, spec in OPS.items()} | {
    name: Intrinsic(name, signature(shape), doc) for name, (shape, doc) in _OWN.items()
}
