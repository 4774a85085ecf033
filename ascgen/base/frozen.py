"""Frozen dataclasses that are quick to define, and that remember what was worked out about them.

The standard decorator compiles six methods for each class, which for the IR's nodes would be the
largest part of a command's start. This one shares all but `__init__`, and compiles that on first use.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["dataclass", "remembered"]

Node = TypeVar("Node")
T = TypeVar("T")


class _Frozen:
    __slots__ = ("_hash", "_memo")
    __match_args__: tuple[str, ...]
    _values: Callable[[object], object]
    _hash: int | None

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return self is other or self._values(self) == self._values(other)

    def __hash__(self) -> int:
        if (known := self._hash) is None:
            _set_hash(self, known := hash(self._values(self)))
        return known

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in self.__match_args__)
        return f"{type(self).__qualname__}({', '.join(shown)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot change the field {name!r}")

    __delattr__ = __setattr__


_set_hash, _set_memo = (vars(_Frozen)[name].__set__ for name in _Frozen.__slots__)


def _compile_init(kind: Any, defaults: tuple[object, ...]) -> None:
    names = kind.__match_args__
    scope = {f"set_{name}": vars(kind)[name].__set__ for name in names}
    scope |= {"set__hash": _set_hash, "set__memo": _set_memo}
    body = "; ".join(f"set_{name}(self, {name})" for name in names)
    unknown = "set__hash(self, None); set__memo(self, None)"
    exec(f"def __init__(self, {', '.join(names)}): {unknown}; {body}", scope)
    kind.__init__ = scope["__init__"]
    kind.__init__.__defaults__ = defaults


def _frozen(written: type) -> type:
    assert written.__bases__ == (object,) and not hasattr(written, "__post_init__")
    body = dict(vars(written))
    names = tuple(written.__annotations__)
    defaults = tuple(body.pop(name) for name in names if name in body)
    assert not any(isinstance(each, dataclasses.Field) for each in defaults)

    def first_init(self: Any, *args: object, **named: object) -> None:
        _compile_init(kind, defaults)
        kind.__init__(self, *args, **named)

    del body["__dict__"], body["__weakref__"]
    body |= {
        "__slots__": names,
        "__init__": first_init,
        "__doc__": written.__doc__ or written.__name__,
        "__annotations__": written.__annotations__,
        "_values": operator.attrgetter(*names) if names else staticmethod(type),
    }
    kind: Any = type(written.__name__, (_Frozen,), body)
    return dataclasses.dataclass(kind, init=False, repr=False, eq=False)  # type: ignore[no-any-return]


if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(*, frozen, slots=True, eq=True):
        """With `eq=False`, the class has to bring its own `__eq__` and `__hash__`."""
        assert frozen
        return _frozen


def remembered(function: Callable[[Node], T]) -> Callable[[Node], T]:
    """Keeps `function`'s result in the node that it is given. Nobody may change that result."""

    @functools.wraps(function)
    def remembering(node: Any) -> T:
        if (memo := node._memo) is None:
            _set_memo(node, memo := {})
        if function not in memo:
            memo[function] = function(node)
        result: T = memo[function]
        return result

    return remembering
