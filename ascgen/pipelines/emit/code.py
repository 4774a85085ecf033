"""What one pipeline's C++ holds: its queues, its tasks, and the call of its kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.names import Names
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.types import INT_MIN
from ascgen.pipelines.emit.packers import Packer
from ascgen.pipelines.nodes import Pipeline, Step, TensorType
from ascgen.pipelines.signature import Port, Signature, signature_of
from ascgen.pipelines.tasks import MESSAGE_QUEUE_DEPTH, TASKS, Part
from ascgen.pipelines.validation import building_order
from ascgen.pipelines.wiring import slot_contents

# The names that Queues and Load declare or need, beside the user's.
_OURS = (
    "device prefix status queues options filled std ascgen_pipeline NO_QUEUE".split()
)


def _braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _data_type(kind: TensorType | Port) -> str:
    return f"DataType::{kind.dtype.name.upper()}"


class PipelineCode:
    def __init__(self, host: ContextCode, pipeline: Pipeline, namespace: str) -> None:
        self.host, self.pipeline = host, pipeline
        self.name, self.namespace = pipeline.name, namespace
        streams = (stream.name for stream in pipeline.streams)
        users = [*pipeline.queues, *pipeline.notifies, *streams, *pipeline.slot_owners]
        self.of = Names(users, ours=_OURS).of
        self.signature = signature_of(host.module, pipeline)

    @property
    def queues(self) -> list[dict[str, Any]]:
        pipeline = self.pipeline
        roles = dict.fromkeys(pipeline.inputs, "an input")
        roles |= dict.fromkeys(pipeline.outputs, "an output")
        return [
            {
                "name": name,
                "member": self.of(name),
                "depth": step["depth"],
                "role": roles.get(name, "within the model"),
                "is_inner": name not in roles,
            }
            for name, step in pipeline.queues.items()
        ]

    @property
    def residents(self) -> list[tuple[str, TensorType | None]]:
        ports = self.signature.residents if self.signature else []
        return [(self.of(p.name, ("resident", p.name)), p.static) for p in ports]

    # Loading

    @property
    def notifies(self) -> list[Step]:
        """Those that are used. Those with an id of their own come first, or another might take it."""
        used = {task.args.get("notify") for task in self.pipeline.tasks}
        steps = [step for name, step in self.pipeline.notifies.items() if name in used]
        return sorted(steps, key=lambda step: "id" not in step.args)

    def needs(self, queue: str) -> str:
        """The argument that says which messages of `queue` would make a task fail, if any would."""
        pipeline, tensors, times = self.pipeline, 1, []
        for task in pipeline.readers(queue):
            index = task.queues_read.index(queue)
            times += task.args.get("offsets", ())[index : index + 1]
            for prepare in pipeline.tasks_of("prepare"):
                for slot, at in zip(prepare["inputs"], prepare["offsets"], strict=True):
                    if pipeline.origin(slot) == task.results[index]:
                        tensors = max(tensors, at + 1)
        if not times and tensors == 1:
            return ""
        return f", ascgen_pipeline::Needs{_braced([tensors, *sorted(times)[-1:]])}"

    @property
    def tasks(self) -> Iterator[dict[str, Any]]:
        """Each with the slots of its own that other tasks use."""
        places = {t: i for s in self.pipeline.streams for i, t in enumerate(s.tasks)}
        wired = {slot for task in places for slot in task.slots_used}
        for task in building_order(self.pipeline):
            layout = TASKS[task.op]
            arguments = [f"{self.of(task.stream)}[{places[task]}]"]
            arguments += [self._argument(task, each) for each in layout.parameters]
            arguments += [str(task["version"])] if layout.versions else []
            slots = {i: self.of(s) for i, s in enumerate(task.results) if s in wired}
            yield {"name": Packer(task.op).name, "arguments": arguments, "slots": slots}

    def _argument(self, task: Step, parameter: Part) -> str:
        what, count = parameter.element.ir_kind, len(task.results)
        if not what:
            return {
                "model_id": "model_.id()",
                "stream_id": f"{self.of(task.stream)}.id",
                "step_address": "model_.StepAddress()",
                "device_ids": _braced(["model_.device()"] * count),
                "device_types": _braced([0] * count),  # NPU
            }[parameter.name]
        given = task[parameter.name]
        if parameter.count:
            return _braced(self._value(what, each) for each in given)
        return self._value(what, given)

    def _value(self, what: str, value: Any) -> str:
        match what:
            case "queue" if value in self.pipeline.queues:
                return f"queues.{self.of(value)}"
            case "queue":
                asks = value == self.pipeline.requests
                return "model_.requests()" if asks else "model_.responses()"
            case "slot" | "notify":
                return self.of(value)
            case "tensor type":
                return f"Describe({_data_type(value)}, {_braced(value.shape)})"
        return string(value) if what == "text" else str(value)

    # Executing

    @property
    def executor(self) -> dict[str, Any] | None:
        if not (signature := self.signature):
            return None
        host, pipeline = self.host, self.pipeline
        entry = next(e for e in host.plan.entries if e.kernel is signature.kernel)
        outputs = signature.outputs + signature.discarded
        contents = [slot_contents(pipeline, slot) for slot in pipeline.slot_owners]
        present = {port.name for port in (*signature.inputs, *outputs)}
        constants = {k: _literal(value) for k, value in signature.scalars.items()}
        for index, port in enumerate(signature.residents):
            constants[port.name] = f"residents_[{index}]"

        def passed(source: Any, name: str) -> str:
            if isinstance(source, n.DimDecl) or source.name in present:
                return name
            return constants.get(source.name, "nullptr")

        arguments = [passed(each.source, each.name) for each in entry.given]
        return {
            "kernel": signature.kernel.name,
            "method": entry.name,
            "inputs": _braced(
                _port(port, pipeline.is_described(index))
                for index, port in enumerate(signature.inputs)
            ),
            "outputs": _braced(_port(port, not port.static) for port in outputs),
            "queued": len(signature.outputs),
            # In slots, in the queue, and the one that is being made.
            "unanswered": contents.count("a response") + MESSAGE_QUEUE_DEPTH + 1,
            "sizes": self._sizes(signature),
            "tensors_in": [
                (host.of(port.name), pipeline.is_described(index) and self._shape(port))
                for index, port in enumerate(signature.inputs)
            ],
            "tensors_out": [
                (host.of(p.name), self._shape(p), p.cleared) for p in outputs
            ],
            "arguments": ["stream", *arguments, entry.unit.of_cores()],
        }

    def _sizes(self, signature: Signature) -> dict[str, object]:
        """The value of each size: a constant, or a formula of the request's shapes."""
        sizes, places = self.host.sizes, [port.name for port in signature.inputs]

        def extent(leaf: n.Expr) -> str | None:
            if isinstance(leaf, n.Measure):
                return f"executor_.Extent({places.index(leaf.view)}, {leaf.axis})"
            return None

        in_request = replace(sizes, spell=extent).value
        return {
            **{sizes.name(name): size for name, size in signature.sizes.items()},
            **{self.host.of(k): in_request(v) for k, v in signature.measured.items()},
        }

    def _shape(self, port: Port) -> str:
        if port.static:
            return _braced(port.static.shape)
        text = self.host.sizes.text
        plain = n.Dim, n.Const
        return _braced(
            text(size) if isinstance(size, plain) else f"ValueOf({text(size)})"
            for size in port.shape
        )


def _port(port: Port, described: bool) -> str:
    flag = "true" if described else "false"
    return _braced([string(port.name), _data_type(port), len(port.shape), flag])


def _literal(value: int | float) -> str:
    if isinstance(value, float):
        return f"static_cast<float>({value!r})"
    return "INT64_MIN" if value == INT_MIN else str(value)
