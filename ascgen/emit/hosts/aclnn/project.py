"""The files of a custom-operator project, and of the Context that calls it in the CPU build."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from ascgen.emit.expressions import literal
from ascgen.emit.hosts.aclnn.settings import Attribute, Operator, operators_of
from ascgen.emit.hosts.aclnn.tiling import VariantCode, data_type, has_group, placed
from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.names import Names, identifier
from ascgen.emit.plan import Plan
from ascgen.emit.rendering import Renderer
from ascgen.emit.text import string
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT, INT, type_of
from ascgen.ops.table import effects_of

SERVER_RANKS = 8  # the devices of an Atlas A2 that all reach each other
# The vendor's send queues seem to be this deep. With a slot for each request, no signal waits for one.
_SIGNAL_SLOTS = 32768
_HEADER_BYTES = 512  # of the input window, before the control area
# What the vendor's generated entries and scripts call their own arguments.
_THEIRS = frozenset("executor workspace_size kernel_name impl_mode".split())
# For each kind of attribute: its C++ type, the method of our Reader, and that of the vendor's OpDef.
_KINDS = {
    INT: ("int64_t", "Int", "Int"),
    FLOAT: ("float", "Float", "Float"),
    None: ("std::string", "Text", "String"),
}
_WHO = "rank %d, core %d: "


class Port(NamedTuple):
    """An input or an output of the prototype."""

    name: str
    optional: bool
    dtypes: list[str]  # one for each combination that the variants have
    made_contiguous: bool


class AttributeCode(NamedTuple):
    name: str
    default: str | None
    type: str
    reader: str
    declarer: str


class OperatorCode:
    def __init__(self, context: ContextCode, operator: Operator) -> None:
        self._operator, self.name = operator, operator.name
        self.symbol = re.sub("(?<=.)(?=[A-Z])", "_", operator.name).lower()
        names = [*operator.inputs, *operator.outputs]
        public = Names([*names, *(a.name for a in operator.attributes)], ours=_THEIRS)
        self.public = public.of
        # The names in the tiling struct, by the type and the name of the argument that each holds.
        self.fields = fields = dict[tuple[str, str], str]()
        variants = operator.variants
        self.variants = [
            VariantCode(context, operator, f, public, fields) for f in variants
        ]
        self.doc = variants[0].kernel.doc
        self.group = operator.group and public.of(operator.group.name)
        self.syncs = self.variants[0].syncs
        self.has_control = any(variant.entry.has_control for variant in self.variants)
        ports, count = list(self._ports(names)), len(operator.inputs)
        self.inputs, self.outputs = ports[:count], ports[count:]
        self.attributes = list(map(self._attribute, operator.attributes))
        # A tensor that is both an input and an output is passed twice.
        self.arguments = list(map(context.of, operator.inputs))
        for name in map(context.of, operator.outputs):
            self.arguments.append(f"{name}_ref_" if name in self.arguments else name)

    @property
    def choice(self) -> list[str]:
        """The parts of a text that says what a call chooses its variant by."""
        variants, of = self._operator.variants, self.public
        shown = (param.name for param in variants[0].shown)
        values = {f"{name} of ": f"NameOf({of(name)}.dtype)" for name in shown}
        for variant in variants:
            for each in (*variant.dtypes, *variant.constants):
                values[f"{each.name} = "] = self.public(each.name)
        parts: list[str] = []
        for lead, value in values.items():
            parts += string(f", {lead}" if parts else lead), value
        return parts or [string("this call")]

    def _ports(self, names: list[str]) -> Iterator[Port]:
        rows = dict.fromkeys(
            tuple(map(variant.dtype_of, names)) for variant in self.variants
        )
        # One AutoContiguous makes aclnn copy every input with gaps. It copies back only
        # those that are outputs too, so it would lose the writes to an optional tensor.
        may_copy = not any(
            each.optional and each.role is not n.Role.IN
            for variant in self._operator.variants
            for each in variant.tensors.values()
        )
        for index, name in enumerate(names):
            param = self._operator.variants[0].tensors.get(name)
            optional = param is not None and param.optional
            copied = may_copy and param is not None and param.role is n.Role.IN
            yield Port(
                self.public(name), optional, [row[index] for row in rows], copied
            )

    def _attribute(self, attribute: Attribute) -> AttributeCode:
        name, value = self.public(attribute.name), attribute.default
        if isinstance(value, (int, float)):
            return AttributeCode(name, literal(value).text, *_KINDS[attribute.kind])
        default = None if value is None else string(value)
        return AttributeCode(name, default, *_KINDS[attribute.kind])


def _failures(plan: Plan) -> Iterator[tuple[int, list[str]]]:
    """The number of each requirement, and the arguments of the printf that reports it."""
    for require, number in plan.messages.items():
        text, values = _WHO, list[str]()
        for part in require.message:
            if isinstance(part, str):
                text += part.replace("%", "%%")
                continue
            word, real = f"Get(record, {len(values) + 1})", type_of(part) is FLOAT
            text += "%f" if real else "%d"
            values.append(f"FloatOf({word})" if real else word)
        yield number, [string(text + "\n"), "rank", "core", *values]


def _timeouts(plan: Plan) -> Iterator[tuple[int, list[str]]]:
    """The same for each wait that the watchdog times."""
    for wait, number in plan.waits.items():
        what = "%d, and last saw %d"
        if effects_of(wait).posted:
            what = "room in the queue to rank %d, behind %d"
        place = f"{wait.loc.file.replace('%', '%%')}:%d"
        text = string(f"{_WHO}{place}: waited {plan.watchdog:g} s for {what}\n")
        yield number, [
            text,
            "rank",
            "core",
            plan.line_of(wait),
            "Get(record, 1)",
            "Get(record, 2)",
        ]


def _linked_ranks(context: ContextCode) -> int:
    """How many consecutive ranks compare their sizes. Those that never talk need not."""
    servers = (kernel.ranks_per_server or 0 for kernel in context.module.kernels)
    return math.gcd(SERVER_RANKS, *servers) if context.touches_peers else 1


def _fingerprint(plan: Plan) -> int:
    """What tells the windows of this file from those of another."""
    refs = (window.ref for window in plan.module.windows)
    shapes = [(r.name, r.type.dtype.name, *map(readable, r.type.shape)) for r in refs]
    return zlib.crc32(repr([plan.stem, plan.control.bytes, shapes]).encode())


def files(context: ContextCode, renderer: Renderer) -> dict[str, str]:
    plan, stem = context.plan, context.plan.stem
    operators = [OperatorCode(context, each) for each in operators_of(plan.module)]
    renderer = renderer.adding(
        operators=operators,
        variants={
            variant.entry.name: (op, variant)
            for op in operators
            for variant in op.variants
        },
        # The tiling functions lay out the workspaces, so the CPU build's context keeps none.
        has_workspace=False,
        grouped=has_group(plan),
        compute_unit=plan.chip.family.name.lower(),
        data_types={dtype.name: data_type(dtype) for dtype in context.dtypes},
        header_bytes=_HEADER_BYTES,
        signal_slots=_SIGNAL_SLOTS,
        most_server_ranks=SERVER_RANKS,
        server_ranks=min(context.servers or SERVER_RANKS, SERVER_RANKS),
        linked_ranks=_linked_ranks(context),
        windows_type=f"Ascgen{identifier(stem).title().replace('_', '')}Windows",
        windows=[placed(context, window) for window in plan.module.windows],
        fingerprint=_fingerprint(plan),
        failures=dict(_failures(plan)),
        timeouts=dict(_timeouts(plan)),
    )
    own, transport = "hosts/aclnn", f"transports/{plan.transport.name}"
    templates = {
        "CMakeLists.txt": f"{own}/CMakeLists.txt.j2",
        "op_host/CMakeLists.txt": f"{own}/op_host/CMakeLists.txt.j2",
        "op_host/ascgen_operator.h": f"{own}/op_host/support.h.j2",
        "op_kernel/CMakeLists.txt": f"{own}/op_kernel/CMakeLists.txt.j2",
        "op_kernel/ascgen_device.h": f"{own}/op_kernel/device.h.j2",
        f"op_kernel/{stem}_kernels.h": f"{own}/op_kernel/kernels.h.j2",
        f"op_kernel/{stem}_tiling.h": f"{own}/op_kernel/tiling.h.j2",
        f"cpu/{stem}_host.h": f"{transport}/host.h.j2",
        f"cpu/{stem}_host.cpp": f"{own}/cpu/host.cpp.j2",
        f"cpu/{stem}_kernel.cpp": f"{own}/cpu/kernel.cpp.j2",
        f"cpu/{stem}_launch.h": f"{own}/cpu/launch.h.j2",
        f"cpu/{stem}_operators.cpp": f"{own}/cpu/operators.cpp.j2",
        "cpu/ascgen_program.h": f"{transport}/program.h.j2",
        "cpu/main.cpp": "hosts/program/main.cpp.j2",
    }
    if has_group(plan):
        templates[f"op_host/{stem}_windows.h"] = f"{transport}/windows.h.j2"
    found = {name: renderer.render(each) for name, each in templates.items()}
    for op in operators:
        for folder in "op_host", "op_kernel":
            template = f"{own}/{folder}/operator.cpp.j2"
            found[f"{folder}/{op.symbol}.cpp"] = renderer.adding(op=op).render(template)
    return found | {"op_host/ascgen_checks.h": renderer.copy("host/ascgen_checks.h")}
