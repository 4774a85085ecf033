"""Sends bursts through the emitted C++, and gives the same results as the interpreter does."""

from __future__ import annotations

import io
import re
import struct
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ascgen.driver import pipelines
from ascgen.driver.compiler import Compiled
from ascgen.driver.running.native_run import Native
from ascgen.emit.files import support_files
from ascgen.emit.host import Host
from ascgen.emit.plan import Plan
from ascgen.ir.diagnostics import Diagnostic, HazardError
from ascgen.ir.types import DTYPES, align_up
from ascgen.native import NativeError, ranks
from ascgen.native.toolchain import build_runner
from ascgen.pipelines.emit.files import emit_runner
from ascgen.pipelines.messages import (
    HEAD,
    Array,
    Burst,
    Message,
    Rest,
    delivered,
    dtype_of,
)
from ascgen.pipelines.nodes import Pipeline
from ascgen.pipelines.signature import Signature
from ascgen.pipelines.tasks import GE_DTYPES

_STEM = "kernels"
_HEAD = struct.Struct("<QQQqqqqq")  # the fields of HEAD
_DTYPES = {number: DTYPES[name] for name, number in GE_DTYPES.items()}
# The code for a failure, by the words in it.
_FAILURES = {
    "lost the handles": "mbuf-leak",
    "uses an mbuf": "mbuf-misuse",
    "out of range": "out-of-bounds",
}
_RUNNERS: weakref.WeakKeyDictionary[Native, Path] = weakref.WeakKeyDictionary()


def serve_natively(
    compiled: Compiled, pipeline: Pipeline, bursts: Sequence[Burst], native: Native
) -> Iterator[Rest]:
    plan = Plan(compiled.module, _STEM, native.chip, native.flavor)
    if native not in _RUNNERS:
        _RUNNERS[native] = _build(compiled, plan, native)
    index = compiled.pipelines.index(pipeline)
    try:
        with tempfile.TemporaryDirectory(prefix="ascgen-") as name:
            folder = Path(name)
            with open(folder / "0.in", "wb") as file:
                file.writelines(_script(plan, pipeline, index, bursts))
            (folder / "0.out").touch()
            runner, chip = _RUNNERS[native], native.chip.name
            failure = ranks.run_ranks(runner, folder, 1, native.target, chip)
            results = io.BytesIO((folder / "0.out").read_bytes())
    except OSError as error:
        raise NativeError(f"cannot pass the data to the runner: {error}") from None
    try:
        for burst in bursts:
            yield _rest(results, pipeline, burst)
    except struct.error:
        if not failure:
            raise NativeError("the runner's results end early") from None
    if failure:
        raise HazardError([_failure(pipeline, failure)])


def _build(compiled: Compiled, plan: Plan, native: Native) -> Path:
    files = pipelines.emit(compiled, _STEM, native.chip, native.flavor)
    sources = {f"generated/{name}": text for name, text in files.items()}
    sources |= emit_runner(plan, compiled.pipelines)
    transport = plan.transport
    return build_runner(
        sources, native.target, transport.has_heap, support_files(transport)
    )


def _word(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _bytes(array: Array | None) -> bytes:
    data = b"" if array is None else array.tobytes()
    return _word(len(data)) + data


def _script(
    plan: Plan, pipeline: Pipeline, index: int, bursts: Sequence[Burst]
) -> Iterator[bytes]:
    """What runner.cpp reads."""
    executor = pipeline.executor
    signature = Signature(plan.module, executor) if executor else None
    yield _word(*_creation(Host(plan), signature), index, len(bursts))
    for burst in bursts:
        for port in signature.residents if signature else ():
            yield _bytes(burst.inputs.get(port.name))
        yield _word(burst.after_ms)
        for name in pipeline.inputs:
            yield _word(len(messages := burst.inputs.get(name, ())))
            for message in messages:
                yield _HEAD.pack(*(getattr(message, field) for field in HEAD))
                yield _word(len(message.tensors))
                for array in message.tensors:
                    number = GE_DTYPES[dtype_of(array).name]
                    yield _word(number, array.ndim, *array.shape) + _bytes(array)


def _creation(host: Host, signature: Signature | None) -> Iterator[int]:
    """The fields of Sizes. No dim of a served kernel is among them."""
    yield from (align_up(dim.min, dim.multiple_of) for dim in host.fixed_dims)
    if "cores" in host.plan.fixed:
        yield signature.sizes["cores"] if signature else 1
    dtypes = {w.variable: w.ref.type.dtype for w in host.module.windows}
    dtypes.update(signature.kernel.dtypes if signature else ())
    for variable in host.variables:
        yield 1 + list(DTYPES.values()).index(dtypes[variable])


def _rest(results: io.BytesIO, pipeline: Pipeline, burst: Burst) -> Rest:
    def word() -> int:
        return int(struct.unpack("<q", results.read(8))[0])

    def words() -> list[int]:
        return [word() for _ in range(word())]

    def tensor() -> Array:
        dtype, shape, size = _DTYPES[word()], words(), word()
        [data] = struct.unpack(f"{size}s", results.read(size))
        return np.frombuffer(data, dtype.numpy).reshape(shape)

    queues: dict[str, list[Message]] = {name: [] for name in pipeline.outputs}
    while (queue := word()) >= 0:
        head = dict(zip(HEAD, _HEAD.unpack(results.read(_HEAD.size)), strict=True))
        tensors = [tensor() for _ in range(word())]
        queues[pipeline.outputs[queue]].append(delivered(tensors, head))
    # An NPU cannot count its mbufs.
    left, displaced = words() or (None, None)
    return Rest(queues, left, displaced)


def _failure(pipeline: Pipeline, failure: ranks.Failure) -> Diagnostic:
    message = re.sub(r"\A(ascgen-cpu: |\[ERROR\] |=+\n)", "", failure.message)
    first, *rest = message.split("\n")
    if failure.status in (ranks.NO_SETUP, ranks.NOT_LOADED):
        raise NativeError(first)
    code = next((c for words, c in _FAILURES.items() if words in first), "wrong-value")
    code = "deadlock" if failure.status in (None, ranks.HANG) else code
    advice = (
        "ascgen check runs the same case in the interpreter, which can name the task"
    )
    return Diagnostic(code, first, pipeline.loc, notes=tuple(rest[:12]), help=advice)
