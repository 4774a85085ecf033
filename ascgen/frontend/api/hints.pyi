"""The values within a kernel, as an editor sees them. They have no classes at run time."""

from typing import Any

from ascgen.frontend.api.dtype_vars import DTypeVar
from ascgen.frontend.api.records import Record
from ascgen.ir.types import DType

AnyDType = DType | DTypeVar | Record

# Indexing may give a scalar, and records have fields of their own, so a view can be anything.
class View(Any):  # type: ignore[misc]
    """Elements in UB or GM, indexed as in NumPy. A slice is not clipped."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""

    @property
    def dtype(self) -> DType:
        """The type of the elements. It is known at compile time."""

    def at(self, rank: int) -> View:
        """The same part of a window or a shared tensor, on another rank."""

    def view(self, dtype: AnyDType) -> View:
        """The same bytes as elements of dtype. The last axis grows or shrinks to fit."""

    def reshape(self, *shape: int | tuple[int, ...]) -> View:
        """The same elements in another shape. The view must have no gaps. One size may be -1."""

    def __getitem__(self, index: Any) -> View: ...
    def __setitem__(self, index: Any, value: float) -> None: ...
    def __len__(self) -> int: ...

class Event:
    """One bit between two pipes, or the counter of a hand-off, for each of its slots. `event[i]` picks a slot."""

    def set(self) -> None:
        """Marks the source pipe's work so far."""

    def wait(self) -> None:
        """Holds the destination pipe until the marked work is done."""

    def __getitem__(self, slot: int) -> Event: ...
