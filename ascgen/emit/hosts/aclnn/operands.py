"""The inputs and the outputs of an operator's prototype, and what each is to one kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ascgen.emit.hosts.aclnn.attributes import SizesByName, formula_of
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.expr_printer import shape_text
from ascgen.ir.types import DTYPES, FP8, DType
from ascgen.ir.views import need_countable

# The settings that say more about the input or the output before them, and how many values each has.
DETAILS = {"tensor": None, "optional": 0, "dtype": 1, "shape": None, "refused": 1}
_Details = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Operand:
    """It has no `tensors` if the kernel does not use it. Of several, the number of axes picks one."""

    name: str
    dtype: DType
    shape: tuple[n.Expr, ...] | None  # None if it may have any, or one of several
    tensors: tuple[n.TensorParam, ...] = ()
    optional: bool = False
    refusal: str | None = None  # why a call must leave it out

    @property
    def is_written(self) -> bool:
        return any(each.role is not n.Role.IN for each in self.tensors)

    @property
    def is_needed(self) -> bool:
        """Whether the kernel cannot do without it, whatever the prototype says."""
        return any(not each.optional for each in self.tensors)


def data_type(dtype: DType) -> str:
    special = {"float32": "FLOAT", "bfloat16": "BF16"}
    return f"ge::DT_{special.get(dtype.numpy_name, dtype.numpy_name.upper())}"


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII))


def _is_input(param: n.TensorParam) -> bool:
    """Only an input can be left out, so an optional tensor is one even if it is written."""
    return param.role is not n.Role.OUT or param.optional


def _is_output(param: n.TensorParam) -> bool:
    return param.role is not n.Role.IN and not param.optional


_FITS = {"input": _is_input, "output": _is_output}


def _of_tensors(name: str, tensors: Sequence[n.TensorParam], optional: bool) -> Operand:
    kind = tensors[0].ref.type
    shape = kind.shape if len(tensors) == 1 else None
    return Operand(
        name, kind.dtype, shape, tuple(tensors), optional or tensors[0].optional
    )


def own_operands(kernel: n.Kernel, direction: str) -> list[Operand]:
    """The inputs or the outputs of a kernel that declares none."""
    return [
        _of_tensors(p.name, [p], False) for p in kernel.tensors if _FITS[direction](p)
    ]


def declared_operands(
    declared: n.Program, kernel: n.Kernel, direction: str, sizes: SizesByName
) -> list[Operand]:
    """The inputs or the outputs of a whole prototype, which must have each tensor once."""
    operands: list[Operand] = []
    for own, name, details in _listed(declared):
        if own != direction:
            continue
        if not is_name(name) or name in (each.name for each in operands):
            raise Invalid(
                f"{name!r} cannot name an {direction}", "use a new identifier"
            )
        operands.append(_operand(name, details, kernel, direction, sizes))
    for param in filter(_FITS[direction], kernel.tensors):
        if sum(each.tensors.count(param) for each in operands) != 1:
            raise Invalid(
                f"{param.name} of {kernel.name} must be among the {direction}s once"
            )
    return operands


def check_shared_names(inputs: list[Operand], outputs: list[Operand]) -> None:
    """aclnn takes an input and an output of one name for one tensor."""
    for output in outputs:
        for each in inputs:
            same = bool(output.tensors) and each.tensors == output.tensors
            if same != (each.name == output.name):
                raise Invalid(
                    f"the input {each.name} and the output {output.name} must "
                    + ("have one name" if same else "have different names"),
                    "an input and an output share their name just if they are one asc.InOut",
                )


def _listed(declared: n.Program) -> Iterator[tuple[str, str, _Details]]:
    found: list[tuple[str, str, _Details]] = []
    for setting in declared.settings:
        if setting.key in _FITS:
            found.append((setting.key, setting.values[0], {}))
        elif setting.key in DETAILS:
            if not found:
                raise Invalid(
                    f"{setting.key} follows no input or output", code="syntax"
                )
            found[-1][2][setting.key] = setting.values
    return iter(found)


def _operand(
    name: str, details: _Details, kernel: n.Kernel, direction: str, sizes: SizesByName
) -> Operand:
    params = {param.name: param for param in kernel.tensors}
    names = details.get("tensor") or (name,)
    (refusal,) = details.get("refused", (None,))
    optional = "optional" in details or refusal is not None
    if optional and direction == "output":
        raise Invalid(
            f"the output {name} cannot be optional or refused",
            "only an input can be left out",
        )
    dtype = _dtype(details["dtype"][0], kernel) if "dtype" in details else None
    shape = None
    if "shape" in details:
        shape = tuple(formula_of(each, sizes) for each in details["shape"])
        need_countable(shape)
    if dtype is not None and not any(each in params for each in names):
        if shape is None and direction == "output":
            raise Invalid(f"the output {name} needs a shape= for its inference")
        return Operand(name, dtype, shape, (), optional, refusal)
    for each in names:
        if each not in params:
            hint = (
                suggestion(each, params)
                or "give dtype= for a tensor that it does not use"
            )
            raise Invalid(f"{kernel.name} has no tensor called {each}", hint)
        if refusal is not None:
            raise Invalid(f"{name} cannot be refused, since {kernel.name} takes it")
        if not _FITS[direction](params[each]):
            other = "input" if direction == "output" else "output"
            raise Invalid(
                f"{each} of {kernel.name} cannot be an {direction}",
                f"list it among the {other}s",
            )
        kind = params[each].ref.type
        same_axes = shape is None or len(shape) == len(kind.shape)
        if dtype not in (None, kind.dtype) or not same_axes:
            raise Invalid(
                f"{each} of {kernel.name} is {kind.dtype}{shape_text(kind.shape)}, "
                f"but the {direction} {name} says otherwise",
                "write dtype= and shape= as the kernel does, or leave them out",
            )
    tensors = [params[each] for each in names]
    if len(tensors) > 1 and not _can_share(tensors):
        raise Invalid(
            f"{listing(list(names))} cannot be the one {direction} {name}",
            "they must be optional, with one dtype and different numbers of axes",
        )
    return _of_tensors(name, tensors, optional)


def _can_share(tensors: list[n.TensorParam]) -> bool:
    kinds = [each.ref.type for each in tensors]
    return (
        all(each.optional for each in tensors)
        and len({kind.dtype for kind in kinds}) == 1
        and len({len(kind.shape) for kind in kinds}) == len(kinds)
    )


def _dtype(name: str, kernel: n.Kernel) -> DType:
    known = {**DTYPES, **dict(kernel.dtypes)}
    if name not in known:
        raise Invalid(f"{name} is no dtype, and no dtype variable of {kernel.name}")
    if known[name] in FP8:
        raise Invalid(f"an aclnn operator cannot take {name}")
    return known[name]
