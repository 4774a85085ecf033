"""Refuses a statement that its kind of core cannot run. The vendor's compiler drops most such in silence."""

from __future__ import annotations

from dataclasses import replace

from ascgen.hw.arch import Arch
from ascgen.hw.parts import GM, Pipe, S, Space
from ascgen.ir import nodes as n
from ascgen.ir import tiles
from ascgen.ir.core_kinds import SHARED, block_kind, for_kind, kinds_of, parts
from ascgen.ir.diagnostics import HazardError, Invalid, blaming
from ascgen.ir.expr_printer import as_text
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.views import view_type
from ascgen.ir.walk import contains, find, head, statements
from ascgen.ops.table import OPS, called_as, form_of, operand_views


def verify_kinds(module: n.Module) -> None:
    """Raises HazardError."""
    for function in module.functions:
        _check_blocks(function, module.arch)
    _check_helpers(module)
    for kernel in module.kernels:
        if kernel.has_cubes:
            _check_names(module, kernel)
        for _, own, part in parts(module, kernel):
            functions = reachable(own, part)
            for function in functions:
                try:
                    _Core(own.arch, kernel).check(function)
                except HazardError as error:
                    raise _with_callers(error, function, functions) from None


def _check_blocks(function: n.Function, arch: Arch) -> None:
    """Only an IR file can break these rules."""
    body = function.body
    if isinstance(function, n.Kernel) and function.has_cubes:
        rest = [each for each in body if not isinstance(each, (*SHARED, n.Comment))]
        blocks = [each for each in body[-len(arch.kinds) :] if isinstance(each, n.If)]
        names = [kind.name for kind in arch.kinds]
        is_sound = rest == blocks and list(map(block_kind, blocks)) == names
        if not is_sound or any(each.otherwise for each in blocks):
            order = ", then ".join(f"if on_{name}()" for name in names)
            raise Invalid(
                f"a kernel with cubes has its workspaces and hand-offs, then {order}, and nothing else",
                code="syntax",
            ).at(function.loc)
        body = tuple(stmt for block in blocks for stmt in block.then)
        for stmt in statements(body):
            if isinstance(stmt, n.Workspace):
                raise Invalid("declare this workspace before the blocks").at(stmt.loc)
    if not contains(function, n.OnCore, n.Handoff):
        return
    for stmt in statements(body):
        if not isinstance(stmt, n.Comment) and contains(
            head(stmt), n.OnCore, n.Handoff
        ):
            raise Invalid(
                "this may stand only in the outermost block of a kernel with cubes",
                code="syntax",
            ).at(stmt.loc)


def _check_names(module: n.Module, kernel: n.Kernel) -> None:
    if any(each.name == "cubes" for each in (*kernel.params, *module.dims)):
        raise Invalid(
            f"no parameter or dim can be called cubes: every launch of {kernel.name} has that already",
            "use asc.CUBES, or another name",
        ).at(kernel.loc)


def _check_helpers(module: n.Module) -> None:
    """The front end gives each kind of core a copy of a helper, since the passes treat them apart."""
    kinds = {kind: None for each in module.kernels for kind in kinds_of(module, each)}
    callers: dict[str, str] = {}
    for kind in kinds:
        for helper in for_kind(module, kind).helpers:
            if (first := callers.setdefault(helper.name, kind.name)) != kind.name:
                raise Invalid(
                    f"{helper.name} is called by {first} cores and by {kind.name} cores",
                    "give each kind a copy of its own",
                ).at(helper.loc)


def _with_callers(
    error: HazardError, function: n.Function, functions: list[n.Function]
) -> HazardError:
    notes = []
    while isinstance(function, n.Helper):
        calls = ((f, call) for f in functions for call in find(f, n.Call))
        name, file = function.name, function.loc.file
        function, call = next(each for each in calls if each[1].name == name)
        where = f" of {call.loc.file}" if call.loc.file != file else ""
        notes.append(f"{name} is called from line {call.loc.line}{where}")
    return HazardError(replace(d, notes=(*d.notes, *notes)) for d in error.diagnostics)


class _Core:
    """The rules of `arch.core`, in `kernel`."""

    def __init__(self, arch: Arch, kernel: n.Kernel) -> None:
        self._arch, self._kind, self._kernel = arch, arch.core, kernel

    def check(self, function: n.Function) -> None:
        for stmt in statements(function.body):
            if not isinstance(stmt, n.Comment):
                with blaming(stmt.loc):
                    self._statement(stmt)
                    if not self._kind.communicates:
                        self._need_silence(head(stmt))

    def _statement(self, stmt: n.Stmt) -> None:
        kind = self._kind
        match stmt:
            case n.Buffer(ref):
                self._need_memory(ref.type.space, f"the buffer {ref.name}")
            case n.Event(_, n.EventType(src, dst)) | n.Sync(src, dst):
                self._need_pipe(src, "this event")
                self._need_pipe(dst, "this event")
                if (src, dst) not in kind.events:
                    raise Invalid(
                        f"a {kind.name} core has no event from {src} to {dst}",
                        "order them with asc.barrier(), which waits for all pipes",
                    )
            case n.Barrier(pipe):
                self._need_pipe(pipe or S, "this barrier")
            case n.Op(name):
                pipe = form_of(stmt, self._arch).pipe
                self._need_pipe(pipe, f"this {called_as(OPS[name])}")
            case n.SetHandoff(event) if event.type.to == kind.name:
                raise Invalid(
                    f"{kind.name} cores wait for {event.name}, so they cannot set it",
                    self._elsewhere(),
                )
            case n.WaitHandoff(event) if event.type.to != kind.name:
                raise Invalid(
                    f"{kind.name} cores set {event.name}, so they cannot wait for it",
                    self._elsewhere(),
                )
            case n.NameView(_, view):
                tiles.need_origin(view)
            case n.Call(_, args):
                for arg in args:
                    if isinstance(arg, n.View):
                        tiles.need_origin(arg)
            case n.Print(shown):
                for each in shown:
                    if isinstance(each, n.View) and view_type(each).space.is_tiled:
                        raise Invalid(
                            f"asc.print cannot show {as_text(each)}, since S cannot read a tile",
                            "store it in GM, and print that",
                        )

    def _need_memory(self, space: Space, what: str) -> None:
        if space is not GM and space not in self._kind.memories:
            message = (
                f"{what} is in {space}, which a {self._kind.name} core does not have"
            )
            raise Invalid(message, self._elsewhere())

    def _need_pipe(self, pipe: Pipe, what: str) -> None:
        if pipe not in self._kind.pipes:
            message = f"{what} needs pipe {pipe}, which a {self._kind.name} core does not have"
            raise Invalid(message, self._elsewhere())

    def _need_silence(self, stmt: n.Stmt) -> None:
        """A core that does not communicate only reads its rank's GM by S, and moves tiles."""
        what = ""
        if contains(stmt, n.At):
            what = "reach another rank with .at()"
        elif contains(stmt, n.Epoch):
            what = "use asc.epoch"
        elif isinstance(stmt, n.Store):
            what = "store a scalar"
        elif isinstance(stmt, (n.Require, n.Profile)):
            what = f"use asc.{type(stmt).__name__.lower()}"
        elif isinstance(stmt, n.Op) and not _suits_any_core(stmt):
            what = f"use {called_as(OPS[stmt.name])}"
        if what:
            raise Invalid(f"a {self._kind.name} core cannot {what}", self._elsewhere())

    def _elsewhere(self) -> str:
        others = [kind.name for kind in self._arch.kinds if kind is not self._kind]
        block = " or ".join(f"with asc.on_{name}():" for name in others)
        if self._kernel.has_cubes:
            return f"move it into a block {block}"
        return f"declare the kernel with cubes=, and move this into a block {block}"


def _suits_any_core(op: n.Op) -> bool:
    spaces = (view_type(view).space for _, view in operand_views(op))
    return OPS[op.name].on_any_core or any(space.is_tiled for space in spaces)
