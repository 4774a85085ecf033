"""Makes launches with the emitted C++, and gives the same results as the interpreter does."""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ascgen.driver.compiled import Compiled
from ascgen.driver.native import ranks
from ascgen.driver.running import runner
from ascgen.emit.files import Emitter
from ascgen.emit.options import DEFAULT_OPTIONS, EmitOptions
from ascgen.emit.watchdog import Wait
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Diagnostic
from ascgen.ir.walk import contains
from ascgen.ops.flags import awaited_words
from ascgen.sim.host import Collect
from ascgen.sim.launch import Launch
from ascgen.sizes.evaluator import evaluate
from ascgen.sizes.operators import align_up

_ABSENT = -1  # as the bytes of an optional tensor
# What an output holds before the launch, in the first and in the second half of the launches.
# No expected value is near both: they are NaN or -1, and a huge number.
_POISONS = b"\xff", b"\x7b"
# The code for a refusal of the CPU build, by the words in it.
_REFUSALS = {
    "misaligned": "misaligned",
    "out of range|no rank": "out-of-bounds",
    "another server|no RDMA queue": "unreachable-peer",
    "CrossCore|cross-core": "handoff-misuse",
    "SetFlag|WaitFlag|still set": "event-misuse",
    "dst at UB": "pipe-race",
    "SIGFPE": "int-overflow",
}
_OVERDUE = re.compile(
    r"^(rank \d+, (?:cube )?core [\w ]+): (.+):(\d+): (waited .*)\n?", re.M
)


def _tensors(
    launch: Launch, rank: int
) -> Iterator[tuple[n.TensorParam, tuple[int, ...], int]]:
    """Each tensor parameter, with its shape and its bytes."""
    for param in launch.code.kernel.params:
        if isinstance(param, n.TensorParam):
            kind = param.ref.type
            shape = tuple(evaluate(size, launch.sizes[rank]) for size in kind.shape)
            absent = param.optional and param.name not in launch.inputs[rank]
            size = math.prod(shape) * kind.dtype.itemsize
            yield param, shape, _ABSENT if absent else size


def _waiting_cores(launch: Launch) -> int:
    """A rank's cores, if they may wait for other ranks. Otherwise they can end at any time."""
    usage = launch.code.usage
    waits = any(map(awaited_words, usage.statements))
    return len(launch.all_cores()) if waits and contains(usage.functions, n.At) else 0


class Native:
    """The kernels of one file, built for `target` when they are first launched."""

    def __init__(
        self,
        compiled: Compiled,
        target: str,
        chip: Chip,
        options: EmitOptions = DEFAULT_OPTIONS,
        threads: bool = False,
        poisons_partial: bool = True,
    ) -> None:
        self.poisons_partial = poisons_partial
        self.module, self.target, self.chip = compiled.module, target, chip
        self.label, self.finds_hazards = f"on the {target.upper()}", False
        self.may_find = frozenset(["pipe-race"] if target == "cpu" else [])
        with compiled.locating():
            self.emitter = Emitter(self.module, runner.STEM, chip, options)
        self.context, self.transport = self.emitter.context, self.emitter.plan.transport
        self.threads = threads and self.transport.has_communicator

    def sources(self) -> dict[str, str]:
        return runner.project(self.emitter.files(), self.emitter.runner_files())

    @functools.cached_property
    def _runner(self) -> Path:
        return runner.build(self.sources(), self.target, self.transport)

    def run(
        self, launches: Sequence[Launch], collect: Collect
    ) -> tuple[list[tuple[Diagnostic, int]], bool]:
        """The reports, each with the number of its launch, and whether the run was cut short."""
        count, found, complete = len(launches[0].sizes), [], len(launches)
        if self.target == "cpu":
            ranks.check_room(count, max(map(_waiting_cores, launches)))
        program = self._runner
        scripts = (self._script(launches, rank) for rank in range(count))
        with runner.exchange(scripts, "the ranks") as folder:
            failure = ranks.run_ranks(
                program,
                folder,
                count,
                self.target,
                self.chip.name,
                self.threads,
                self.context.servers,
            )
            for rank in range(count):
                with open(folder / f"{rank}.out", "rb") as results:
                    messages = list(_results(results, launches, rank, collect))
                complete = min(complete, len(messages))
                found += [
                    (diagnostic, index + 1)
                    for index, message in enumerate(messages)
                    for diagnostic in _reports(launches[index], rank, message)
                ]
        if failure:
            index = min(complete, len(launches) - 1)
            found.append((_failure(launches[index], failure), index + 1))
        return found, bool(failure)

    def _script(self, launches: Sequence[Launch], rank: int) -> Iterator[bytes]:
        """What runner.cpp reads."""
        yield runner.words(*self._creation(launches))
        shared = {
            (param.name, param.ref.type.dtype, shape): size
            for launch in launches
            for param, shape, size in _tensors(launch, rank)
            if param.role is n.Role.SHARED and size != _ABSENT
        }
        yield runner.words(len(shared), *shared.values(), len(launches))
        for number, launch in enumerate(launches):
            poison = _POISONS[2 * number // len(launches)]
            index = self.module.kernels.index(launch.code.kernel)
            tensors, inputs = list(_tensors(launch, rank)), launch.inputs[rank]
            yield runner.words(index, launch.cores, len(tensors))
            for param, shape, size in tensors:
                if size == _ABSENT:
                    yield runner.words(-1, size)
                    continue
                key = param.name, param.ref.type.dtype, shape
                slot = list(shared).index(key) if param.role is n.Role.SHARED else -1
                data = inputs[param.name].tobytes() if param.name in inputs else b""
                if param.whole or (param.role is n.Role.OUT and self.poisons_partial):
                    data = poison * size
                yield runner.words(slot, size, param.role is not n.Role.IN, len(data))
                yield data
            values = {**launch.sizes[rank], **inputs}
            for argument in self.context.plan.entries[index].given:
                if isinstance(argument.source, (n.ScalarParam, n.DimDecl)):
                    layout = "<d" if argument.scalar_type == "float" else "<q"
                    yield struct.pack(layout, values[argument.source.name])

    def _creation(self, launches: Sequence[Launch]) -> Iterator[int]:
        """The fields of Sizes. Those that no launch uses take their smallest value."""
        sizes = {
            name: size for launch in launches for name, size in launch.sizes[0].items()
        }
        for dim in self.context.fixed_dims:
            yield sizes.get(dim.name, align_up(dim.min, dim.multiple_of))
        if self.context.fixes_cores:
            yield sizes["cores"]
        used = [window for launch in launches for window in launch.code.usage.windows]
        for variable in self.context.dtype_variables:
            window = next(
                w for w in (*used, *self.module.windows) if w.variable == variable
            )
            yield runner.dtype_word(window.ref.type.dtype)


def _results(
    file: BinaryIO, launches: Sequence[Launch], rank: int, collect: Collect
) -> Iterator[str]:
    """Collects each launch that `rank` finished, and gives its status's message."""
    for index, launch in enumerate(launches):
        if len(head := file.read(8)) < 8:
            return
        message = file.read(struct.unpack("<q", head)[0]).decode(errors="replace")
        outputs = {}
        for param, shape, size in _tensors(launch, rank):
            if param.role is not n.Role.IN and size != _ABSENT:
                if len(data := file.read(size)) < size:
                    return
                outputs[param.name] = np.frombuffer(
                    data, param.ref.type.dtype.numpy
                ).reshape(shape)
        collect(index, rank, outputs)
        yield message


def _reports(launch: Launch, rank: int, message: str) -> Iterator[Diagnostic]:
    """What `Context::Synchronize` said: a failed requirement, then the watchdog's lines."""
    if failure := _OVERDUE.sub("", message).removesuffix("\n"):
        yield _requirement(launch, rank, failure)
    for where, file, line, text in _OVERDUE.findall(message):
        places = (s.loc for s in launch.code.usage.statements if isinstance(s, Wait))
        loc = next(
            (each for each in places if (each.file, each.line) == (file, int(line))),
            launch.code.kernel.loc,
        )
        yield Diagnostic(
            "deadlock",
            f"{where} {text}",
            loc,
            notes=("the watchdog ended this wait",),
            ranks=(rank,),
        )


def _requirement(launch: Launch, rank: int, message: str) -> Diagnostic:
    where, _, text = message.partition(": ")
    loc = launch.code.kernel.loc
    for stmt in launch.code.usage.statements:
        if isinstance(stmt, n.Require):
            parts = (
                re.escape(p) if isinstance(p, str) else r"[-+.\w]+"
                for p in stmt.message
            )
            if re.fullmatch("".join(parts), text):
                loc = stmt.loc
                break
    return Diagnostic("requirement", text, loc, notes=(f"on {where}",), ranks=(rank,))


def _failure(launch: Launch, failure: ranks.Failure) -> Diagnostic:
    found = runner.explained(failure, _REFUSALS, launch.code.kernel.loc, "line")
    if "have no link" in found.message:
        advice = "use ranks that all reach each other, or another --soc"
        return Diagnostic("unreachable-peer", found.message, found.loc, help=advice)
    if "the tiling function refused the call" in failure.message:
        return Diagnostic("requirement", found.message, found.loc)
    return found
