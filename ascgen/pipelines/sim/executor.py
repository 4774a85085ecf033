"""The host's side: it answers each request, and runs the kernel in the kernel interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import HazardError, Invalid
from ascgen.ir.walk import rewrite
from ascgen.pipelines import reports
from ascgen.pipelines.messages import Array, dtype_of
from ascgen.pipelines.nodes import TensorType
from ascgen.pipelines.signature import Signature
from ascgen.pipelines.sim.mbufs import Mbuf, Request
from ascgen.sim.launch import Binder
from ascgen.sim.machine import Machine
from ascgen.sim.ordering.schedules import Schedule
from ascgen.sim.request import Arrays
from ascgen.sim.request import Request as LaunchRequest
from ascgen.sim.to_python.program import Program
from ascgen.sizes.evaluator import evaluate, try_evaluate

# The codes with which the emitted executor answers: 600000 and the host's Status.
REFUSED, REQUIREMENT_FAILED = 600_001, 600_003


class Executor:
    def __init__(
        self, signature: Signature, program: Program, chip: Chip, schedule: Schedule
    ) -> None:
        self.signature = signature
        self.residents: dict[str, Array] = {}
        self._refusals: list[str] = []
        self._variants = [c for c in program.kernels if c.kernel is signature.kernel]
        self._binder, self.machine = Binder(1, chip), Machine(chip.arch, 1, schedule)

    def take_refusals(self) -> list[str]:
        taken, self._refusals = self._refusals, []
        return [f"the executor answered with a code: {why}" for why in taken]

    def answer(self, asked: Mbuf) -> Mbuf:
        """The response. Raises HazardError if the kernel has a hazard."""
        assert asked.request
        for mbuf, slot in asked.request.slots.items():
            if mbuf.gone:
                verb = "enqueue" if mbuf.gone.queues_written else "free"
                raise HazardError([reports.still_needed(mbuf.gone, verb, slot)])
        response, ports = Mbuf(dict(asked.head)), self.signature.outputs
        results: Arrays = {}
        if not (asked.head["code"] or asked.head["null"]):
            response.head["code"], results = self._run(asked.request)
        for port, output in zip(ports, asked.request.outputs, strict=True):
            if not port.static:
                empty = np.zeros(0, port.dtype.numpy)
                response.tensors.append(results.get(port.name, empty))
            elif output and port.name in results:
                output.tensors = [results[port.name]]
        return response

    def _run(self, request: Request) -> tuple[int, Arrays]:
        """The response's code, and the outputs if that is 0."""
        signature, outputs = self.signature, dict[str, Array]()

        def collect(launch: int, rank: int, arrays: Arrays) -> None:
            outputs.update({name: array.copy() for name, array in arrays.items()})

        tensors = self._inputs(request)
        try:
            values = self._values(request, tensors)
            wanted = LaunchRequest(self._variants, [values], signature.sizes["cores"])
            launches = self._binder.bind([wanted])
        except (Invalid, HazardError) as error:
            refusal = error if isinstance(error, Invalid) else error.diagnostics[0]
            self._refusals.append(refusal.message)
            return REFUSED, {}
        found = [each for each, _ in self.machine.run(launches, collect)]
        if hazards := [each for each in found if each.code != "requirement"]:
            note = f"the executor was running {signature.kernel.name}"
            raise HazardError(replace(d, notes=(*d.notes, note)) for d in hazards)
        if found:
            self._refusals.append(found[0].message)
            return REQUIREMENT_FAILED, {}
        return 0, outputs

    def _inputs(self, request: Request) -> Arrays:
        tensors = {}
        for port, (mbuf, at), described in zip(
            self.signature.inputs, request.inputs, request.described, strict=True
        ):
            tensors[port.name] = array = mbuf.tensors[at]
            given = TensorType(dtype_of(array), array.shape)
            if not described and given != port.static:
                is_short = array.nbytes < (port.max_bytes or 0)
                raise Invalid(
                    f"{port.name} is {port.static}, but a message brings {given}",
                    "the executor gets only the address of this input, so it cannot refuse one",
                    "out-of-bounds" if is_short else "type",
                ).at(self.signature.executor.loc)
        return tensors

    def _values(self, request: Request, tensors: Arrays) -> Mapping[str, Any]:
        """Raises Invalid where the emitted executor refuses a request."""
        signature = self.signature
        for port, (mbuf, at) in zip(signature.inputs, request.inputs, strict=True):
            array, before = mbuf.tensors[at], sum(t.nbytes for t in mbuf.tensors[:at])
            if array.ndim != len(port.shape):
                raise Invalid(f"{port.name} has the shape {list(array.shape)}")
            if array.size and before % array.itemsize:
                raise Invalid(f"{port.name} is misaligned within its fused mbuf")
        values: dict[str, Any] = {**signature.scalars, **signature.sizes, **tensors}

        def length(e: Any) -> Any:
            return n.Const(tensors[e.view].shape[e.axis]) if type(e) is n.Measure else e

        for name, formula in signature.measured.items():
            found = try_evaluate(rewrite(formula, length), signature.sizes)
            values[name] = -1 if found is None else found  # which no dim may be
        values.update(signature.kernel.dtypes)
        sizes = {k: values[k] for k in (*signature.sizes, *signature.measured)}
        for port in signature.outputs:
            if port.optional:  # a launch has it only if it is given
                shape = [evaluate(size, sizes) for size in port.shape]
                values[port.name] = np.zeros(np.maximum(shape, 0), port.dtype.numpy)
        del values["cores"]
        return values | self.residents
