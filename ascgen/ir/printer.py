"""A module as IR text. `parser.parse` is its inverse."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from ascgen.hw.parts import UB
from ascgen.ir import nodes as n
from ascgen.ir.diagnostics import Loc
from ascgen.ir.expr_printer import EXACT, quoted, string
from ascgen.ir.views import dense_strides

_INDENT = "    "
MARK = re.compile(r'  @(?:("(?:[^"\\]|\\.)*"):)?([0-9]+)$')


def print_module(module: n.Module) -> str:
    file = module.source
    sections = [
        [f"ascgen ir {n.VERSION}", f"source {string(file)}", *_doc(module.doc)],
        [f"counter_mhz {module.arch.counter_mhz}"] if module.uses_counter_rate else [],
        [_dim(dim) + place_mark(dim.loc, file) for dim in module.dims]
        + [f"const {quoted(c.name)} = {EXACT.one(c.value)}" for c in module.constants]
        + [
            f"constrain {EXACT.one(each.condition)}{place_mark(each.loc, file)}"
            for each in module.constraints
        ]
        + [_window(window) + place_mark(window.loc, file) for window in module.windows],
    ]
    for function in module.functions:
        body = [*_doc(function.doc), *map(_record, function.records)]
        body += _block(function.body, function.loc.file)
        head = f"{_signature(function)} {{{place_mark(function.loc, file)}"
        sections.append([head, *_indented(body), "}"])
    declared = [("program", each) for each in module.programs]
    for word, program in declared + [("operator", each) for each in module.operators]:
        head = f"{word} {quoted(program.kernel)} {{{place_mark(program.loc, file)}"
        body = [" ".join([s.key, *map(string, s.values)]) for s in program.settings]
        sections.append([head, *_indented(body), "}"])
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def origin_of(module: n.Module, line: int) -> Loc:
    """The source line of that line of the module's text, or of the nearest one above."""
    loc = home = Loc(module.source, 1)
    for text in print_module(module).split("\n")[:line]:
        if not text.lstrip().startswith("#") and (mark := MARK.search(text)):
            inner = text.startswith(_INDENT)
            default = home.file if inner else module.source
            loc = Loc(json.loads(mark[1]) if mark[1] else default, int(mark[2]))
            home = home if inner else loc
    return loc


def place_mark(loc: Loc, file: str) -> str:
    """The end of a line that came from `loc`, where a bare number is a line of `file`."""
    return f"  @{loc.line}" if loc.file == file else f"  @{string(loc.file)}:{loc.line}"


def _doc(text: str) -> list[str]:
    return [f"doc {string(line)}" for line in text.split("\n")] if text else []


def _indented(lines: Iterable[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def _dim(dim: n.DimDecl) -> str:
    text = f"dim {quoted(dim.name)}"
    text += f" min {dim.min}" if dim.min else ""
    text += _optional("max", dim.max)
    text += f" multiple_of {dim.multiple_of}" if dim.multiple_of != 1 else ""
    text += " uniform" if dim.uniform else ""
    return text + (f" default {EXACT.one(dim.default)}" if dim.default else "")


def _tensor(kind: n.ViewType) -> str:
    return f"{kind.dtype}{EXACT.shape(kind.shape)}"


def _window(window: n.Window) -> str:
    name, kind = quoted(window.ref.name), window.ref.type
    if window.flags:
        return f"flags {name}{EXACT.shape(kind.shape)}"
    condition = f" for {quoted(window.variable)}" if window.variable else ""
    return f"window {name}: {_tensor(kind)}{condition}"


def _record(record: n.Record) -> str:
    fields = (
        f"{quoted(name)}: {dtype}{EXACT.shape(shape)} at {EXACT.one(offset)}"
        for name, dtype, shape, offset in record.fields
    )
    text = f"asc.record({quoted(record.name)}, {', '.join(fields)})"
    return f"{text} {string(record.view)}" if record.view else text


def _event(kind: n.EventType) -> str:
    slots = f" [{kind.slots}]" if kind.slots != 1 else ""
    return f"{kind.src} -> {kind.to or kind.dst}{slots}"


def _param(param: n.TensorParam | n.ScalarParam | n.Var | n.Ref | n.EventRef) -> str:
    match param:
        case n.TensorParam(ref, role, optional, whole):
            text = f"{role.value} {_tensor(ref.type)}"
            text += "?" if optional else ""
            text += " whole" if whole else ""
        case n.ScalarParam(_, dtype):
            text = dtype.name
        case n.Var(_, scalar):
            text = scalar.value
        case n.EventRef(_, event):
            text = f"event {_event(event)}"
        case n.Ref(_, kind):
            text = f"{kind.space.name.lower()} {_tensor(kind)}"
            if kind.strides != dense_strides(kind.shape):
                text += f" strides {EXACT.shape(kind.strides)}"
            text += _optional("tile_rows", kind.tile_rows or None)
            text += "" if kind.writable else " readonly"
            text += " symmetric" if kind.symmetric else ""
    return f"{quoted(param.name)}: {text}"


def _signature(function: n.Function) -> str:
    name, params = quoted(function.name), ", ".join(map(_param, function.params))
    if isinstance(function, n.Helper):
        given = (f"{quoted(key)} = {string(text)}" for key, text in function.constants)
        name += f"[{', '.join(given)}]" if function.constants else ""
        results = ", ".join(kind.value for kind in function.results)
        return f"func {name}({params})" + (f" -> {results}" if results else "")
    if function.dtypes:
        name += f"[{', '.join(f'{quoted(v)} = {t}' for v, t in function.dtypes)}]"
    servers = function.ranks_per_server
    tail = f" ranks_per_server {servers}" if servers else ""
    if function.extras:
        tail += f" extras({', '.join(map(string, function.extras))})"
    if function.auto_sync:
        tail += " sync serial" if function.serial else " sync auto"
    count = f"cubes {function.cubes}" if function.cubes else f"cores {function.cores}"
    return f"kernel {name}({params}) {count}{tail}"


def _block(block: n.Block, file: str) -> Iterator[str]:
    for stmt in block:
        match stmt:
            case n.Comment(text):
                yield f"# {text}" if text else "#"
            case n.If(condition, then, otherwise, loc):
                yield f"if {EXACT.one(condition)} {{{place_mark(loc, file)}"
                yield from _indented(_block(then, file))
                if otherwise:
                    yield "} else {"
                    yield from _indented(_block(otherwise, file))
                yield "}"
            case n.For() | n.While():
                yield f"{_loop(stmt)} {{{place_mark(stmt.loc, file)}"
                yield from _indented(_block(stmt.body, file))
                yield "}"
            case _:
                yield _simple(stmt) + place_mark(stmt.loc, file)


def _loop(loop: n.For | n.While) -> str:
    if isinstance(loop, n.While):
        return f"while {EXACT.one(loop.condition)}"
    bounds = EXACT.all([loop.start, loop.stop, loop.step])
    return f"for {EXACT.one(loop.var)} in range({bounds})"


def _targets(targets: Sequence[n.Target]) -> str:
    names = [("let " if each.new else "") + EXACT.one(each.var) for each in targets]
    return f"{', '.join(names)} = " if names else ""


def _optional(word: str, value: int | str | None) -> str:
    return "" if value is None else f" {word} {value}"


def _simple(stmt: n.Stmt) -> str:
    match stmt:
        case n.Assign(target, value):
            return _targets([target]) + EXACT.one(value)
        case n.Store(view, value):
            return f"store {EXACT.one(view)} = {EXACT.one(value)}"
        case n.NameView(ref, view):
            return f"view {EXACT.one(ref)} = {EXACT.one(view)}"
        case n.Buffer(ref, _, _, offset, has_strides):
            strides = f" strides {EXACT.shape(ref.type.strides)}" if has_strides else ""
            space = None if ref.type.space is UB else ref.type.space.name.lower()
            place = _optional("in", space) + _optional("at", offset)
            return f"buffer {EXACT.one(ref)}: {_tensor(ref.type)}{strides}{place}"
        case n.Workspace(ref):
            return f"workspace {EXACT.one(ref)}: {_tensor(ref.type)}"
        case n.Event(name, kind, _, number) | n.Handoff(name, kind, _, number):
            return f"event {quoted(name)}: {_event(kind)}{_optional('id', number)}"
        case n.SetEvent(event) | n.SetHandoff(event):
            return f"set {EXACT.one(event)}"
        case n.WaitEvent(event) | n.WaitHandoff(event):
            return f"wait {EXACT.one(event)}"
        case n.Sync(src, dst, _, number, why):
            reason = f" because {string(why)}" if why else ""
            return f"sync {src} -> {dst}{_optional('id', number)}{reason}"
        case n.Barrier(pipe):
            return "barrier" if pipe is None else f"barrier {pipe}"
        case n.Op(name, args, _, mode, target):
            call = f"asc.{name}({EXACT.all(args)})"
            call += f" {string(mode)}" if mode else ""
            return _targets([target] if target else []) + call
        case n.Call(name, args, targets):
            return f"{_targets(targets)}call {quoted(name)}({EXACT.all(args)})"
        case n.Require(condition, message, _, uniform):
            parts = [string(p) if isinstance(p, str) else EXACT.one(p) for p in message]
            text = f"require {', '.join([EXACT.one(condition), *parts])}"
            return f"{text} uniform" if uniform else text
        case n.Print(pieces):
            text = "".join(
                p.replace("{", "{{").replace("}", "}}") if isinstance(p, str) else "{}"
                for p in pieces
            )
            shown = [p for p in pieces if not isinstance(p, str)]
            return f"asc.print({EXACT.all(shown)}) {string(text)}"
        case n.Profile(name, starts):
            return f"profile {'start' if starts else 'stop'} {string(name)}"
        case n.Distinct(tensors, starts):
            end = string("start" if starts else "stop")
            return f"asc.distinct({EXACT.all(tensors)}) {end}"
        case n.Return(values):
            return f"return {EXACT.all(values)}".rstrip()
    return "break" if isinstance(stmt, n.Break) else "continue"
