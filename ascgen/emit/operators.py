"""The files of a custom-operator project, which is the one form that the hccl transport has."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Iterator
from typing import Any

from ascgen.emit.expressions import literal
from ascgen.emit.host import Host
from ascgen.emit.hosts.aclnn.settings import Operator, needs_group, operators_of
from ascgen.emit.hosts.aclnn.tiling import SERVER_RANKS, FormCode, data_type
from ascgen.emit.names import Names, identifier
from ascgen.emit.plan import Plan
from ascgen.emit.text import string
from ascgen.emit.watchdog import is_post
from ascgen.ir import nodes as n
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT, INT, type_of
from ascgen.ir.types import DTYPES
from ascgen.ir.views import byte_size
from ascgen.ir.walk import contains

# The vendor's send queues seem to be this deep. With a slot for each request, no signal waits for one.
_SIGNAL_SLOTS = 32768
_HEADER_BYTES = 512  # of the input window, before the control area
# What the vendor's generated entries and scripts call their own arguments.
_THEIRS = frozenset("executor workspace_size kernel_name impl_mode".split())
_KINDS = {
    INT: ("int64_t", "Int"),
    FLOAT: ("float", "Float"),
    None: ("std::string", "Text"),
}
_SHARED = {
    "CMakeLists.txt": "hccl/CMakeLists.txt.j2",
    "op_host/CMakeLists.txt": "hccl/op_host/CMakeLists.txt.j2",
    "op_host/ascgen_checks.h": "host/checks.h.j2",
    "op_host/ascgen_operator.h": "hccl/op_host/support.h.j2",
    "op_kernel/CMakeLists.txt": "hccl/op_kernel/CMakeLists.txt.j2",
    "op_kernel/ascgen_device.h": "hccl/op_kernel/device.h.j2",
    "op_kernel/{}_kernels.h": "hccl/op_kernel/kernels.h.j2",
    "op_kernel/{}_tiling.h": "hccl/op_kernel/tiling.h.j2",
    "cpu/{}_host.h": "hccl/cpu/host.h.j2",
    "cpu/{}_host.cpp": "hccl/cpu/host.cpp.j2",
    "cpu/{}_kernel.cpp": "hccl/cpu/kernel.cpp.j2",
    "cpu/{}_launch.h": "hccl/cpu/launch.h.j2",
    "cpu/{}_operators.cpp": "hccl/cpu/operators.cpp.j2",
    "cpu/ascgen_program.h": "hccl/cpu/support.h.j2",
    "cpu/main.cpp": "program/main.cpp.j2",
}


class OperatorCode:
    def __init__(self, host: Host, operator: Operator) -> None:
        self._operator, self.name = operator, operator.name
        self.symbol = re.sub("(?<=.)(?=[A-Z])", "_", operator.name).lower()
        names = [*operator.inputs, *operator.outputs]
        public = Names([*names, *(a.name for a in operator.attributes)], ours=_THEIRS)
        self._of, fields = public.of, dict[tuple[str, str], str]()
        self.forms = [
            FormCode(host, operator, f, public, fields) for f in operator.forms
        ]
        self.fields = [f"{kind} {name}" for (kind, _), name in fields.items()]
        self.doc = operator.forms[0].kernel.doc
        self.group = operator.group and public.of(operator.group.name)
        self.syncs = self.forms[0].syncs
        self.has_control = any(form.entry.has_control for form in self.forms)
        # A tensor that is both an input and an output is passed twice.
        self.arguments = [host.of(name) for name in operator.inputs] + [
            host.of(name) + "_ref_" * (name in operator.inputs)
            for name in operator.outputs
        ]

    @property
    def members(self) -> Iterator[str]:
        operator = self._operator
        for index, name in enumerate(operator.inputs):
            reader = "Optional" * operator.forms[0].tensors[name].optional + "Input"
            yield f"const Operand {self._of(name)} = {reader}({index})"
        for index, attribute in enumerate(operator.attributes):
            kind, reader = _KINDS[attribute.kind]
            yield f"const {kind} {self._of(attribute.name)} = {reader}({index})"

    @property
    def choice(self) -> str:
        """The arguments that spell what a call chooses its form by."""
        forms = self._operator.forms
        parts = {
            f"{p.name} of ": f"NameOf({self._of(p.name)}.dtype)" for p in forms[0].shown
        }
        parts |= {
            f"{each.name} = ": self._of(each.name)
            for form in forms
            for each in (*form.dtypes, *form.constants)
        }
        spelled = (
            f"{string(', ' * bool(index) + lead)}, {value}"
            for index, (lead, value) in enumerate(parts.items())
        )
        return ", ".join(spelled) or '"this call"'

    @property
    def prototype(self) -> Iterator[str]:
        operator = self._operator
        names = [*operator.inputs, *operator.outputs]
        rows = dict.fromkeys(tuple(map(form.dtype_of, names)) for form in self.forms)
        # One AutoContiguous makes aclnn copy every input with gaps. It copies back only
        # those that are outputs too, so it would lose the writes to an optional tensor.
        may_copy = not any(
            each.optional and each.role is not n.Role.IN
            for form in operator.forms
            for each in form.tensors.values()
        )
        for index, name in enumerate(names):
            param = operator.forms[0].tensors.get(name)
            copied = may_copy and param is not None and param.role is n.Role.IN
            is_input = index < len(operator.inputs)
            need = "OPTIONAL" if param and param.optional else "REQUIRED"
            dtypes = ", ".join(row[index] for row in rows)
            yield (
                f'{"Input" if is_input else "Output"}("{self._of(name)}").ParamType({need})'
                f".DataType({{{dtypes}}}).FormatList({{ge::FORMAT_ND}})"
                + ".AutoContiguous()" * copied
            )
        for each in operator.attributes:
            need, default = "OPTIONAL", each.default
            if default is None:
                need, text = "REQUIRED", ""
            else:
                text = (
                    string(default)
                    if isinstance(default, str)
                    else literal(default).text
                )
            kind = _KINDS[each.kind][1].replace("Text", "String")
            yield f'Attr("{self._of(each.name)}").AttrType({need}).{kind}({text})'


def _placements(host: Host) -> Iterator[str]:
    """A dtype variable has one value in a group, so its windows for the others take no room."""
    plan, windows = host.plan, host.module.windows

    def place(window: n.Window, prefix: str) -> str:
        ref, side = window.ref, plan.side_of(window)
        size = host.sizes.text(byte_size(ref.type))
        return f"windows_.{host.of(ref.name)}_at = check.Place({string(ref.name)}, {size}, {prefix}{side});"

    yield from (place(window, "") for window in windows if not window.variable)
    for variable in host.variables:
        own = [window for window in windows if window.variable == variable]
        yield "{"
        yield "    const int64_t starts_[] = {input_, output_};"
        yield "    int64_t own_input_ = 0;"
        yield "    int64_t own_output_ = 0;"
        for dtype in dict.fromkeys(window.ref.type.dtype for window in own):
            yield f"    // {variable} = {dtype}"
            yield "    own_input_ = starts_[0];"
            yield "    own_output_ = starts_[1];"
            yield from (
                f"    {place(w, 'own_')}" for w in own if w.ref.type.dtype == dtype
            )
            yield "    input_ = Max(input_, own_input_).value;"
            yield "    output_ = Max(output_, own_output_).value;"
        yield "}"


def _reports(plan: Plan) -> Iterator[tuple[int, str, list[tuple[int, str]]]]:
    """Each table of failures, the number in a record of it, and what to print for each number."""
    lead = "rank %d, core %d: "
    if plan.messages:
        cases = []
        for require, number in plan.messages.items():
            text, values = lead, list[str]()
            for part in require.message:
                if isinstance(part, str):
                    text += part.replace("%", "%%")
                    continue
                word, real = f"Get(record, {len(values) + 1})", type_of(part) is FLOAT
                text += "%f" if real else "%d"
                values.append(f"FloatOf({word})" if real else word)
            cases.append(
                (number, ", ".join([string(text + "\n"), "rank, core", *values]))
            )
        yield 0, "Get(record, 0)", cases
    if plan.waits:
        plain, full = "%d, and last saw %d", "room in the queue to rank %d, behind %d"
        rest = f"waited {plan.watchdog:g} s for "
        yield plan.watch_table, "Get(record, 0) & 0xFFFFFFFF", [
            (
                number,
                string(
                    f"{lead}{wait.loc.file.replace('%', '%%')}:{wait.loc.line}: {rest}"
                    f"{full if is_post(wait) else plain}\n"
                )
                + ", rank, core, Get(record, 1), Get(record, 2)",
            )
            for wait, number in plan.waits.items()
        ]


def _linked_ranks(module: n.Module) -> int:
    """How many consecutive ranks compare their sizes. Those that never talk need not."""
    servers = (kernel.ranks_per_server or 0 for kernel in module.kernels)
    return math.gcd(SERVER_RANKS, *servers) if contains(module.functions, n.At) else 1


def operator_files(
    context: dict[str, Any],
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The path, the template and the context of each file. `context` is that of all transports."""
    host: Host = context["host"]
    plan, module = host.plan, host.module
    operators = [OperatorCode(host, each) for each in operators_of(module)]
    shapes = [
        (w.ref.name, w.ref.type.dtype.name, *map(readable, w.ref.type.shape))
        for w in module.windows
    ]
    kept = [name for name, _ in host.fields] + list(host.variables)
    context = context | {
        "operators": operators,
        # The tiling functions lay out the workspaces, so the CPU build's context keeps none.
        "launches": [each | {"workspaces": []} for each in context["launches"]],
        "has_workspace": False,
        "grouped": needs_group(module),
        "compute_unit": plan.chip.family.lower(),
        "data_types": {name: data_type(dtype) for name, dtype in DTYPES.items()},
        "header_bytes": _HEADER_BYTES,
        "signal_slots": _SIGNAL_SLOTS,
        "server_ranks": min(host.servers or SERVER_RANKS, SERVER_RANKS),
        "linked_ranks": _linked_ranks(module),
        "windows_type": f"Ascgen{identifier(plan.stem).title().replace('_', '')}Windows",
        "window_checks": [
            c for c in context["create_checks"] if c.startswith("check.That")
        ],
        "placements": list(_placements(host)),
        "digest": zlib.crc32(repr([plan.stem, plan.control_bytes, shapes]).encode()),
        "kept_names": f", or another {' or '.join(kept)}" if kept else "",
        "reports": list(_reports(plan)),
        "calls": {
            form.entry.name: {
                "name": op.name,
                "symbol": op.symbol,
                "has_control": op.has_control,
                "lines": list(form.call()),
            }
            for op in operators
            for form in op.forms
        },
    }
    for name, template in _SHARED.items():
        yield name.format(plan.stem), template, context
    if context["grouped"]:
        yield f"op_host/{plan.stem}_windows.h", "hccl/op_host/windows.h.j2", context
    for op in operators:
        for folder in "op_host", "op_kernel":
            template = f"hccl/{folder}/operator.cpp.j2"
            yield f"{folder}/{op.symbol}.cpp", template, context | {"op": op}
