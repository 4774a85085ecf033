"""The files of a custom-operator project, and of the Context that calls it in the CPU build."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator

from ascgen.emit.hosts.aclnn.entries import INNER, EntriesCode
from ascgen.emit.hosts.aclnn.operands import data_type
from ascgen.emit.hosts.aclnn.prototype import OperatorCode
from ascgen.emit.hosts.aclnn.settings import Operator, operators_of
from ascgen.emit.hosts.aclnn.tiling import has_group, placed
from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.names import identifier
from ascgen.emit.plan import Plan
from ascgen.emit.rendering import Renderer
from ascgen.emit.text import string
from ascgen.emit.transports.groups import GROUPS
from ascgen.ir.diagnostics import Invalid
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT, type_of
from ascgen.ops.table import effects_of

# The requests to one peer that may be in flight. Each has 8 bytes of the output window, for a signal.
_SIGNAL_SLOTS = 4096
_HEADER_BYTES = 512  # of the input window, before the control area
_WHO = "rank %d, core %d: "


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


def _linked_ranks(context: ContextCode, most: int) -> int:
    """How many consecutive ranks compare their sizes. Those that never talk need not."""
    servers = (kernel.ranks_per_server or 0 for kernel in context.module.kernels)
    return math.gcd(most, *servers) if context.touches_peers else 1


def _fingerprint(plan: Plan) -> int:
    """What tells the windows of this file from those of another."""
    refs = (window.ref for window in plan.module.windows)
    shapes = [(r.name, r.type.dtype.name, *map(readable, r.type.shape)) for r in refs]
    return zlib.crc32(repr([plan.stem, plan.control.bytes, shapes]).encode())


def _names(operators: list[Operator], drop_in: bool) -> dict[str, Operator]:
    if drop_in and not any(each.replaces for each in operators):
        raise Invalid(
            "--drop-in has no name to take: no operator of this file replaces another",
            'declare kernel.operator(..., replaces="Name")',
        ).at(operators[0].loc)
    names: dict[str, Operator] = {}
    for each in operators:
        name = each.replaces if drop_in and each.replaces else each.name
        if names.setdefault(name, each) is not each:
            raise Invalid(f"two operators would be called {name}").at(each.loc)
    return names


def files(context: ContextCode, renderer: Renderer) -> dict[str, str]:
    plan, stem = context.plan, context.plan.stem
    declared = operators_of(plan.module)
    names = _names(declared, renderer.variables["drop_in"])
    # The vendor's build gives one prefix to all the entries that it generates.
    wrapped = any(each.entries for each in declared)
    operators = [
        OperatorCode(context, each, name, wrapped) for name, each in names.items()
    ]
    hccl = GROUPS[plan.chip.family.name]
    renderer = renderer.adding(
        entries=EntriesCode.of_all(operators) if wrapped else [],
        inner=INNER,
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
        hccl=hccl,
        server_ranks=min(context.servers or hccl.server_ranks, hccl.server_ranks),
        linked_ranks=_linked_ranks(context, hccl.server_ranks),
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
        templates["op_host/ascgen_group.h"] = f"{own}/op_host/group.h.j2"
    if wrapped:
        templates[f"op_api/aclnn_{stem}.h"] = f"{own}/op_api/entries.h.j2"
        templates[f"op_api/aclnn_{stem}.cpp"] = f"{own}/op_api/entries.cpp.j2"
    found = {name: renderer.render(each) for name, each in templates.items()}
    for op in operators:
        for folder in "op_host", "op_kernel":
            template = f"{own}/{folder}/operator.cpp.j2"
            found[f"{folder}/{op.symbol}.cpp"] = renderer.adding(op=op).render(template)
    for each in renderer.variables["entries"]:
        stand_in = renderer.adding(code=each).render(f"{own}/cpu/inner.h.j2")
        found[f"cpu/{each.inner_header}"] = stand_in
    return found | {"op_host/ascgen_checks.h": renderer.copy("host/ascgen_checks.h")}
