"""Sends bursts through the emitted C++, and gives the same results as the interpreter does."""

from __future__ import annotations

import io
import struct
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ascgen.driver.compiled import Compiled
from ascgen.driver.native import NativeError, ranks
from ascgen.driver.running import runner
from ascgen.driver.running.native_run import Native
from ascgen.emit.hosts.context import ContextCode
from ascgen.ir.diagnostics import HazardError
from ascgen.ir.types import DTYPES
from ascgen.pipelines.emit.files import emit, emit_runner
from ascgen.pipelines.messages import (
    HEAD,
    Array,
    Burst,
    BurstResult,
    Message,
    delivered,
    dtype_of,
)
from ascgen.pipelines.nodes import Pipeline
from ascgen.pipelines.signature import Signature, signature_of
from ascgen.pipelines.tasks import GE_DTYPES
from ascgen.sizes.operators import align_up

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
) -> Iterator[BurstResult]:
    if native not in _RUNNERS:
        emitter, every = native.emitter, compiled.pipelines
        sources = runner.project(emit(emitter, every), emit_runner(emitter, every))
        _RUNNERS[native] = runner.build(sources, native.target, native.transport)
    index = compiled.pipelines.index(pipeline)
    script = _script(native.context, pipeline, index, bursts)
    with runner.exchange([script], "the runner") as folder:
        program, chip = _RUNNERS[native], native.chip.name
        failure = ranks.run_ranks(program, folder, 1, native.target, chip)
        results = io.BytesIO((folder / "0.out").read_bytes())
    try:
        for _ in bursts:
            yield _burst_result(results, pipeline)
    except struct.error:
        if not failure:
            raise NativeError("the runner's results end early") from None
    if failure:
        raise HazardError([runner.explained(failure, _FAILURES, pipeline.loc, "task")])


def _bytes(array: Array | None) -> bytes:
    data = b"" if array is None else array.tobytes()
    return runner.words(len(data)) + data


def _script(
    host: ContextCode, pipeline: Pipeline, index: int, bursts: Sequence[Burst]
) -> Iterator[bytes]:
    """What runner.cpp reads."""
    signature = signature_of(host.module, pipeline)
    yield runner.words(*_creation(host, signature), index, len(bursts))
    for burst in bursts:
        for port in signature.residents if signature else ():
            yield _bytes(burst.inputs.get(port.name))
        yield runner.words(burst.after_ms)
        for name in pipeline.inputs:
            yield runner.words(len(messages := burst.inputs.get(name, ())))
            for message in messages:
                yield _HEAD.pack(*(getattr(message, field) for field in HEAD))
                yield runner.words(len(message.tensors))
                for array in message.tensors:
                    number = GE_DTYPES[dtype_of(array).name]
                    yield runner.words(number, array.ndim, *array.shape) + _bytes(array)


def _creation(host: ContextCode, signature: Signature | None) -> Iterator[int]:
    """The fields of Sizes. No dim of a served kernel is among them."""
    yield from (align_up(dim.min, dim.multiple_of) for dim in host.fixed_dims)
    if host.fixes_cores:
        yield signature.sizes["cores"] if signature else host.unit.cores
    dtypes = {w.variable: w.ref.type.dtype for w in host.module.windows}
    dtypes.update(signature.kernel.dtypes if signature else ())
    for variable in host.dtype_variables:
        yield runner.dtype_word(dtypes[variable])


def _burst_result(results: io.BytesIO, pipeline: Pipeline) -> BurstResult:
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
    return BurstResult(queues, left, displaced)
