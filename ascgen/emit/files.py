"""All the files of one module, by name."""

from __future__ import annotations

import importlib

from ascgen.emit.device.program import DeviceCode
from ascgen.emit.hosts.context import ContextCode
from ascgen.emit.hosts.program.code import ProgramCode
from ascgen.emit.hosts.program.settings import programs_of
from ascgen.emit.needed_transport import needed_transport
from ascgen.emit.options import DEFAULT_OPTIONS, EmitOptions
from ascgen.emit.plan import Plan
from ascgen.emit.rendering import SIGNATURE, Renderer
from ascgen.emit.transports.table import Transport
from ascgen.hw.arch import Chip
from ascgen.ir import nodes as n
from ascgen.ir.line_table import with_line_table
from ascgen.ir.printer import print_module
from ascgen.runtime import SOURCES


class Emitter:
    """The same module and options always give the same bytes."""

    def __init__(
        self,
        module: n.Module,
        stem: str,
        chip: Chip,
        options: EmitOptions = DEFAULT_OPTIONS,
    ) -> None:
        self.options = options
        transport = needed_transport(module, options.transport)
        self.plan = plan = Plan(module, stem, chip, transport, options.watchdog)
        self.context = ContextCode(plan)
        command = " ".join(["ascgen build", plan.source, *options.flags])
        banner = f"{SIGNATURE} from {plan.source}: `{command}`. Do not edit."
        self.renderer = Renderer(banner).adding(
            plan=plan,
            stem=stem,
            arch=module.arch,
            chosen_transport=options.transport,
            drop_in=options.drop_in,
            device=DeviceCode(plan),
            context=self.context,
            has_workspace=any(each.usage.has(n.Workspace) for each in plan.entries),
            programs=[ProgramCode(self.context, each) for each in programs_of(module)],
        )

    def files(self, more_ir: str = "") -> dict[str, str]:
        """`more_ir` follows the kernels in the IR file."""
        plan, host = self.plan, importlib.import_module(self.options.host.module)
        return {
            **host.files(self.context, self.renderer),
            **communicator_files(plan.transport),
            f"{plan.stem}.ir": with_line_table(print_module(plan.module) + more_ir),
        }

    def runner_files(self) -> dict[str, str]:
        """A CMake project around `files`, in generated/, that makes any launches it is told to."""
        names = "runner.cpp", "CMakeLists.txt"
        return {name: self.renderer.render(f"runner/{name}.j2") for name in names}


def emit(
    module: n.Module, stem: str, chip: Chip, options: EmitOptions = DEFAULT_OPTIONS
) -> dict[str, str]:
    return Emitter(module, stem, chip, options).files()


def communicator_files(transport: Transport) -> dict[str, str]:
    """They are the same for all modules."""
    if not transport.has_communicator:
        return {}
    renderer = Renderer(f"{SIGNATURE} for --transport {transport.name}. Do not edit.")
    paths = (SOURCES / "comm").iterdir()
    names = (f"comm/{p.name}" for p in paths if p.suffix in (".h", ".cpp", ".txt"))
    return {name: renderer.copy(name) for name in sorted(names)}
