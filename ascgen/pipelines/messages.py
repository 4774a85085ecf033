"""What a pipeline's cases are made of."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from ascgen.ir.diagnostics import Invalid, listing, suggestion
from ascgen.ir.types import DTYPES, DType
from ascgen.pipelines.nodes import check_integer
from ascgen.pipelines.tasks import GE_DTYPES, MAX_AXES

Array = np.ndarray[Any, Any]

_BY_NUMPY_NAME = {
    DTYPES[name].numpy_name: DTYPES[name] for name in DTYPES if name in GE_DTYPES
}
_U32, _U64 = (0, (1 << 32) - 1), (0, (1 << 64) - 1)
# The fields of a head, with their limits.
HEAD = {
    "trans_id": _U64,
    "time": _U64,
    "end_time": _U64,
    "label": _U32,
    "step": _U32,
    "code": (-(1 << 31), (1 << 31) - 1),
    "null": (0, 1),
    "eos": (0, 1),
}
STATUS = "code", "null", "eos"


@dataclass(frozen=True, eq=False)
class Message:
    """One mbuf. `data` is an array, or a list of them for a fused mbuf.

    In an input, None stands for 0, for `time` as `end_time`, and for an empty tensor as `data`.
    In an expectation, what is None is not compared.
    """

    data: Any = None
    _: KW_ONLY
    trans_id: int | None = None
    time: int | None = None
    end_time: int | None = None
    label: int | None = None
    step: int | None = None
    code: int = 0
    null: bool = False
    eos: bool = False

    @property
    def tensors(self) -> list[Any]:
        return self.data if isinstance(self.data, list) else [self.data]


@dataclass(frozen=True, eq=False)
class Burst:
    """Messages for the input queues, and those that the output queues should then deliver.

    Both are dicts by the queue's name, and a bare array stands for a Message. `inputs` also
    holds the arrays that are on no queue. The pipeline comes to rest before the next burst.
    Time stands still, except that `after_ms` passes before this one. `left` is how many
    messages are still inside after it. Without it, that is any number, but none after the last.
    """

    inputs: Mapping[str, Any]
    expect: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    _: KW_ONLY
    after_ms: int = 0
    left: int | None = None
    rtol: float = 0.0
    atol: float = 0.0


@dataclass(frozen=True)
class BurstResult:
    """How a burst ends. An NPU gives no counts, and only the interpreter gives reasons."""

    delivered: dict[str, list[Message]]
    # Messages that are not consumed yet, as for lack of a partner.
    left: int | None
    # Mbufs that alignment has skipped so far. It frees none before the model is unloaded.
    displaced: int | None
    refusals: Sequence[str] = ()  # why the executor answered with a code of its own
    waits: Sequence[str] = ()


def dtype_of(array: Array) -> DType:
    return _BY_NUMPY_NAME[array.dtype.name]


def _as_tensor(what: str, value: Any) -> Array:
    """A copy of `value`, in C order and native byte order."""
    if not isinstance(value, (np.ndarray, np.generic)):
        raise Invalid(f"{what} must be a NumPy array, not {type(value).__name__}")
    if value.dtype.name not in _BY_NUMPY_NAME:
        choices = listing(list(_BY_NUMPY_NAME), "or")
        advice = f"convert it with .astype(...) to {choices}"
        raise Invalid(f"{what} has the dtype {value.dtype.name}", advice)
    if value.ndim > MAX_AXES:
        raise Invalid(f"{what} has more axes than the {MAX_AXES} of a descriptor")
    return np.array(value, value.dtype.newbyteorder("="), order="C")


def checked(
    burst: Burst,
    inputs: Sequence[str],
    residents: Sequence[str],
    outputs: Sequence[str],
) -> Burst:
    """A copy that shares no array with `burst`. Its inputs have no None left."""
    for name, bound in ("rtol", burst.rtol), ("atol", burst.atol):
        if not (isinstance(bound, numbers.Real) and 0 <= float(bound) < math.inf):
            message = f"{name} must be a number that is not negative, not {bound!r}"
            raise Invalid(message)
    given, expect = dict[str, Any](), dict[str, list[Message]]()
    for name, value in _by_name("inputs", burst.inputs, [*inputs, *residents]).items():
        if name in residents:
            given[name] = _as_tensor(name, value)
        else:
            given[name] = [_completed(name, each) for each in _messages(name, value)]
    for name, value in _by_name("expect", burst.expect, outputs).items():
        messages = _messages(name, value)
        expect[name] = [replace(each, data=_copied(each.data)) for each in messages]
    after_ms = check_integer("after_ms", burst.after_ms, *_U32, repr)
    if (left := burst.left) is not None:
        left = check_integer("left", left, *_U32, repr)
    return replace(burst, inputs=given, expect=expect, after_ms=after_ms, left=left)


def _copied(data: Any) -> Any:
    if isinstance(data, (list, tuple)) and all(hasattr(a, "dtype") for a in data):
        return [each.copy() for each in data]
    try:
        return None if data is None else np.ma.array(data, copy=True)
    except ValueError:
        raise Invalid("an expected message's data is not an array") from None


def _by_name(what: str, given: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise Invalid(f"{what} must be a dict by the queue's name")
    for name in given:
        if name not in names:
            raise Invalid(
                f"{what} has {name!r}, but takes {listing(names) or 'nothing'}",
                suggestion(str(name), names),
            )
    return given


def _messages(queue: str, given: Any) -> list[Message]:
    if not isinstance(given, (list, tuple)):
        raise Invalid(f"{queue} takes a list of messages, not {type(given).__name__}")
    messages = [m if isinstance(m, Message) else Message(m) for m in given]
    for message in messages:
        for name, limits in HEAD.items():
            if (value := getattr(message, name)) is not None:
                what = f"the {name} of a message in {queue}"
                check_integer(what, value, *limits, repr)
    return messages


def _completed(queue: str, message: Message) -> Message:
    head: dict[str, Any] = {name: int(getattr(message, name) or 0) for name in HEAD}
    if message.end_time is None:
        head["end_time"] = head["time"]
    data = np.zeros(0, np.float32) if message.data is None else message.data
    parts = data if isinstance(data, (list, tuple)) and data else [data]
    return Message([_as_tensor(f"a message in {queue}", p) for p in parts], **head)


def delivered(tensors: Sequence[Array], head: Mapping[str, Any]) -> Message:
    """An mbuf as the caller gets it."""
    flags = {name: bool(head[name]) for name in ("null", "eos")}
    data = tensors[0] if len(tensors) == 1 else list(tensors)
    return Message(data, **{**head, **flags})
