"""What a file declares about memory: parameter types and windows."""

from __future__ import annotations

import types
from dataclasses import dataclass, replace
from typing import Any, get_args

from ascgen.frontend.api.call_site import blame_user, user_frame, user_line
from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.records import Record
from ascgen.frontend.api.sizes import Size, as_size
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Invalid, Loc
from ascgen.ir.types import I64, U8, DType


@dataclass(frozen=True, eq=False)
class Tensor:
    dtype: DType | DTypeVar
    shape: tuple[Size, ...]
    record: Record | None = None  # if it holds records, the IR adds an axis of bytes


def _tensor(dtype: object, shape: tuple[object, ...]) -> Tensor:
    with blame_user():
        if not isinstance(dtype, (DType, DTypeVar, Record)):
            raise Invalid(
                f"expected a dtype before the shape, not {dtype!r}",
                "use one such as asc.f16 or asc.i32",
            )
        if len(shape) == 1 and isinstance(shape[0], tuple):
            shape = shape[0]
        sizes = tuple(map(as_size, shape))
        if isinstance(dtype, Record):
            return Tensor(U8, sizes, dtype)
        return Tensor(dtype, sizes)


@dataclass(frozen=True, eq=False)
class TensorAnnotation:
    """The type of a kernel's parameter, such as `asc.In[asc.f16, N]`."""

    role: n.Role
    tensor: Tensor
    optional: bool = False
    whole: bool = False  # the kernel writes every element

    def __or__(self, other: object) -> TensorAnnotation:
        if other is not None:
            wrong = Invalid("a parameter has one type", "only | None can follow it")
            raise wrong.at(user_line())
        return replace(self, optional=True)

    __ror__ = __or__


def declared_type(annotation: object) -> object:
    """`annotation`, with typing.Optional read as `| None`."""
    match get_args(annotation):
        case (TensorAnnotation() as tensor, types.NoneType):
            return tensor | None
    return annotation


class _TensorRole:
    role: n.Role
    whole = False

    def __class_getitem__(cls, items: Any) -> TensorAnnotation:
        dtype, *shape = items if isinstance(items, tuple) and items else (items,)
        return TensorAnnotation(cls.role, _tensor(dtype, tuple(shape)), whole=cls.whole)


class In(_TensorRole):
    """`In[dtype, *shape]`: a tensor in GM that the kernel only reads."""

    role = n.Role.IN


class Out(_TensorRole):
    """`Out[dtype, *shape]`: a tensor in GM of which the kernel writes every element."""

    role = n.Role.OUT
    whole = True


class PartialOut(_TensorRole):
    """`PartialOut[dtype, *shape]`: like Out, but the kernel may leave elements unwritten."""

    role = n.Role.OUT


class InOut(_TensorRole):
    """`InOut[dtype, *shape]`: a tensor in GM that the kernel reads and writes."""

    role = n.Role.INOUT


class Shared(_TensorRole):
    """`Shared[dtype, *shape]`: like InOut, and peers can reach it with `.at(rank)`."""

    role = n.Role.SHARED


class Const:
    """Marks a helper's parameter whose argument is known when the kernel is compiled."""

    def __class_getitem__(cls, item: object) -> type[Const]:
        return cls


@dataclass(frozen=True, eq=False)
class Window:
    tensor: Tensor
    flags: bool
    loc: Loc
    home: dict[str, Any]  # the globals of the module that declared it

    def __repr__(self) -> str:
        return self.name("a window")

    def name(self, used_as: str) -> str:
        """Its name in the module that declared it, so that every kernel calls it the same."""
        return next((k for k, v in self.home.items() if v is self), used_as)


def window(dtype: DType | DTypeVar | Record, *shape: Size | int) -> Window:
    """GM that peers can reach: zeroed once, kept across launches, shared by the file's kernels."""
    return Window(_tensor(dtype, shape), False, user_line(), user_frame().f_globals)


def flags(*shape: Size | int) -> Window:
    """A window of i64, each on a cache line of its own."""
    return Window(_tensor(I64, shape), True, user_line(), user_frame().f_globals)
