"""One kernel or helper as a C++ method."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ascgen.emit import watchdog
from ascgen.emit.device.operations import instruction, printed
from ascgen.emit.device.publishing import Publishing
from ascgen.emit.device.values import MEMORIES, Pair, Values, hard_event, tensor_type
from ascgen.emit.expressions import SHIFT, Code
from ascgen.emit.names import SCALAR_TYPES, Names, element_type
from ascgen.emit.plan import Plan
from ascgen.emit.text import comment, indented
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT, INT, negation, type_of
from ascgen.ir.types import DType
from ascgen.ir.walk import assigned, contains, find
from ascgen.sizes.nodes import ONE, Scalar
from ascgen.sizes.ranges import Bounds


@dataclass
class Shared:
    """What the methods of a file know of each other."""

    plan: Plan
    publishing: Publishing
    tracked: set[Pair]  # a failed requirement may find events of these pairs set
    measures: dict[str, set[n.Measure]]  # those that each helper takes as arguments


class Method:
    def __init__(self, shared: Shared, function: n.Function, name: str) -> None:
        self.shared, self.plan = shared, shared.plan
        self.function, self.name, module = function, name, shared.plan.module
        own = [var.name for var in find(function, n.Var)]
        own += [ref.name for ref in find(function, n.Ref)]
        members = {builtin.name for builtin in find(function, n.Builtin)}
        if contains(function, n.Epoch):
            members.add("epoch")
        self.names = Names(own, self.plan.names, members)
        self.values = Values(self.names, Bounds(module.dims, module.constraints))
        self.text, self.declarations = self.values.text, self.values.declarations
        self.results = function.results if isinstance(function, n.Helper) else ()
        # One result is returned. Several go through references.
        count = len(self.results) if len(self.results) > 1 else 0
        outs = range(1, count + 1)
        self.outs = [self.names.of(f"result{i}", ("result", i)) for i in outs]
        self._variable = assigned(function.body)

    def lines(self) -> list[str]:
        while True:
            signature, body = self._signature(), self._block(self.function.body)
            if self.declarations.settle():
                break
        if body[-1:] == indented(["return;"]):
            body.pop()
        loc = self.function.loc
        doc = comment(self.function.doc) if self.function.doc else []
        return [*comment(f"{loc.file}:{loc.line}"), *doc, signature, "{", *body, "}"]

    def _declare(self, key: str, stmt: n.Stmt | None, name: str, kind: str) -> str:
        """`stmt` is None for a parameter."""
        mark = "" if self.declarations.declare(key, id(stmt)) else "[[maybe_unused]] "
        return f"{mark}{kind}{'' if kind.endswith('&') else ' '}{name}"

    def _signature(self) -> str:
        params, taken = [], set()
        for param in self.function.params:
            name = self.names.of(param.name)
            match param:
                case n.EventRef():
                    self.values.events[param.name], kind = name, "int32_t"
                case (n.Ref() as ref) | n.TensorParam(ref):
                    kind = f"const {tensor_type(ref.type)} &"
                case n.Var(_, scalar) | n.ScalarParam(_, DType(scalar=scalar)):
                    kind = SCALAR_TYPES[scalar]
            params.append(self._declare(param.name, None, name, kind))
            for measure in views.measures(param) if isinstance(param, n.Ref) else ():
                name = self.values.measure_name(measure)
                if self.declarations.declare(measure, None):
                    params.append(f"int64_t {name}")
                    taken.add(measure)
        if isinstance(self.function, n.Helper):
            self.shared.measures[self.function.name] = taken
        outs = zip(self.results, self.outs, strict=False)
        params += [f"{SCALAR_TYPES[kind]} &{out}" for kind, out in outs]
        result = SCALAR_TYPES[self.results[0]] if len(self.results) == 1 else "void"
        return f"__aicore__ inline {result} {self.name}({', '.join(params)})"

    def _block(self, block: n.Block) -> list[str]:
        lines: list[str] = []
        for stmt, following in itertools.zip_longest(block, block[1:]):
            if isinstance(stmt, n.Call) and self._is_returned(stmt, following):
                lines.append(f"return {''.join(self._call(replace(stmt, targets=())))}")
                break
            if isinstance(stmt, n.Comment):
                if lines and not lines[-1].startswith("//"):
                    lines.append("")
                lines += comment(stmt.text)
                continue
            if self.shared.publishing.needs_barrier(stmt):
                lines.append("Publish();")
            lines += self._statement(stmt)
        return indented(lines)

    def _statement(self, stmt: n.Stmt) -> Iterator[str]:
        match stmt:
            case n.Assign(target, value):
                yield from self._assign(target, value, stmt)
            case n.Store(view, value):
                dtype = views.view_type(view).dtype
                yield f"Put({self.values.element(view)}, {self.values.cast(value, dtype)});"
            case n.NameView() | n.Buffer() | n.Workspace():
                yield from self._memory(stmt)
            case n.Event(name, _, _, number):
                first = self.names.of(name.upper(), ("event", name))
                self.values.events[name] = first
                yield f"{self._declare(name, stmt, first, 'constexpr int32_t')} = {number};"
            case n.SetEvent(event) | n.WaitEvent(event):
                pair = event.type.src, event.type.dst
                verb = "Set" if isinstance(stmt, n.SetEvent) else "Wait"
                noun = "Tracked" if pair in self.shared.tracked else "Flag"
                yield f"{verb}{noun}<{hard_event(*pair)}>({self.values.event(event)});"
            case n.Sync(src, dst, _, number, why):
                yield from comment(f"Added because {why}.") if why else ()
                yield f"SetAndWait<{hard_event(src, dst)}>({number});"
            case n.Barrier(pipe):
                yield f"PipeBarrier<PIPE_{'ALL' if pipe is None else pipe}>();"
            case n.Op():
                yield from self._op(stmt)
            case n.Call():
                yield from self._call(stmt)
            case n.Require():
                yield from self._require(stmt)
            case n.Print():
                yield printed(self.values, stmt)
            case n.Profile(name, starts):
                table = self.plan.control.regions[name]
                yield from comment(name) if starts else ()
                yield f"{'Start' if starts else 'Stop'}Timer({table});"
            case n.Distinct(tensors, starts):
                names = ", ".join(self.names.of(each.name) for each in tensors)
                yield from comment(
                    f"From here on, no byte of {names} is used again after it is written."
                    if starts
                    else f"From here on, bytes of {names} may be used again."
                )
            case n.If():
                yield from self._if(stmt, "if")
            case n.For():
                yield from self._for(stmt)
            case n.While():
                yield from self._while(stmt)
            case n.Return(values) if len(values) == 1:
                yield f"return {self.text(values[0])};"
            case n.Return(values):
                for out, value in zip(self.outs, values, strict=True):
                    yield f"{out} = {self.text(value)};"
                yield "return;"
            case _:
                yield "break;" if isinstance(stmt, n.Break) else "continue;"

    def _op(self, op: n.Op) -> Iterator[str]:
        watched = self.plan.may_stop(op)
        if watched:
            record = map(self.text, watchdog.indices(op))
            yield f"Watch({', '.join([str(self.plan.waits[op]), *record])});"
        lines = instruction(self.values, op, self.plan.module.arch)
        if op.target:
            yield f"{self._target(op.target, op)} = {lines[-1]}"
        else:
            yield from lines
        if watched:
            yield from self._leave_if("HasFailed()")

    def _target(self, target: n.Target, stmt: n.Stmt, const: bool = True) -> str:
        var, name = target.var, self.names.of(target.var.name)
        if not target.new:
            return name
        self.values.aliases.pop(var, None)
        self.values.bounds.known.pop(var, None)
        qualifier = "const " if const and var.name not in self._variable else ""
        return self._declare(var.name, stmt, name, qualifier + SCALAR_TYPES[var.type])

    def _assign(self, target: n.Target, value: n.Expr, stmt: n.Stmt) -> Iterator[str]:
        var, fixed = target.var, target.var.name not in self._variable
        namesake = n.Epoch() if var.name == "epoch" else n.Builtin(var.name)
        if fixed and value == namesake:  # Program has a member of that name
            self.values.aliases[var] = value
            self.values.bounds.known[var] = self.values.bounds.of(value)
            return
        if not target.new and isinstance(value, n.Apply) and value.args[0] == var:
            if value.op in ("+", "-", "*", "/", "&", "|", "^"):
                yield f"{self.names.of(var.name)} {value.op}= {self.text(value.args[1])};"
                return
        text, limits = self.text(value), self.values.bounds.of(value)
        if target.new or value != var:
            yield f"{self._target(target, stmt)} = {text};"
        if fixed and var.type is INT:
            self.values.bounds.known[var] = limits

    def _memory(self, stmt: n.NameView | n.Buffer | n.Workspace) -> Iterator[str]:
        ref = stmt.ref
        element, measures = element_type(ref.type.dtype), {}
        if isinstance(stmt, n.NameView):
            value = self.values.view(stmt.view)
            measures = views.measures(ref, views.view_type(stmt.view))
        elif isinstance(stmt, n.Buffer):
            memory, count = _memory_of(stmt), stmt.size // ref.type.dtype.itemsize
            value = f"{memory}.GetWithOffset<{element}>({count}, {stmt.offset})"
        else:
            value = f"Tensor<{element}>({self.plan.workspace_name(stmt)})"
        name = self.names.of(ref.name)
        yield f"{self._declare(ref.name, stmt, name, f'const {tensor_type(ref.type)}')} = {value};"
        for measure, size in measures.items():
            self.values.aliases.pop(measure, None)
            is_name = isinstance(size, (n.Var, n.Measure))
            if is_name and not _changes(size, self._variable):
                self.values.aliases[measure] = size
                continue
            name = self.values.measure_name(measure)
            if self.declarations.declare(measure, id(stmt)):
                with self.declarations.only_for(measure):
                    text = self.text(size)
                yield f"const int64_t {name} = {text};"

    def _is_returned(self, call: n.Call, following: n.Stmt | None) -> bool:
        """Whether `following` does nothing but return the one result of `call`."""
        match call.targets, following:
            case [n.Target(var, True)], n.Return([value]):
                return value == var and not self.plan.may_stop(call)
        return False

    def _leave_if(self, condition: str, *last_words: str) -> list[str]:
        leave = "return {};" if len(self.results) == 1 else "return;"
        return [f"if ({condition}) {{", *indented([*last_words, leave]), "}"]

    def _while(self, loop: n.While) -> Iterator[str]:
        if self.plan.may_stop(loop):
            number = self.plan.waits[loop]
            since = self.names.of("since", ("since", number))
            yield f"for (const int64_t {since} = GetSystemCycle(); {self.text(loop.condition)};) {{"
            yield from indented(self._leave_if(f"PollsTooLong({number}, {since})"))
        else:
            yield f"while ({self.text(loop.condition)}) {{"
        yield from (*self._block(loop.body), "}")

    def _call(self, call: n.Call) -> Iterator[str]:
        helper, args = self.plan.module.helper(call.name), []
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.EventRef):
                args.append(self.values.event(arg))
            elif isinstance(arg, n.Expr):
                args.append(self.text(arg))
            elif isinstance(param, n.Ref):
                sizes = views.measures(param, views.view_type(arg)).items()
                taken = self.shared.measures[call.name]
                args.append(self.values.view(arg))
                args += [self.text(size) for each, size in sizes if each in taken]
        lead = ""
        if len(helper.results) == 1 and call.targets:
            lead = f"{self._target(call.targets[0], call)} = "
        elif len(helper.results) > 1:
            for target in call.targets or self._discarded(call, helper.results):
                if target.new:
                    yield f"{self._target(target, call, const=False)}{{}};"
                args.append(self.values.local(target.var.name))
        yield f"{lead}{self.plan.helper_name(call.name)}({', '.join(args)});"
        if self.plan.may_stop(call):
            yield from self._leave_if("HasFailed()")

    def _discarded(self, call: n.Call, results: Sequence[Scalar]) -> Iterator[n.Target]:
        for index, kind in enumerate(results):
            yield n.Target(self.values.invent("unused", kind, (id(call), index)), True)

    def _require(self, require: n.Require) -> list[str]:
        values, shown = [str(self.plan.messages[require])], ""
        for part in require.message:
            if isinstance(part, str):
                shown += part
            else:
                text = self.text(part)
                values.append(f"BitsOf({text})" if type_of(part) is FLOAT else text)
                shown += f"{{{readable(part)}}}"
        fails = self.text(negation(require.condition))
        return self._leave_if(fails, *comment(shown), f"Fail({', '.join(values)});")

    def _if(self, stmt: n.If, lead: str) -> Iterator[str]:
        yield f"{lead} ({self.text(stmt.condition)}) {{"
        yield from self._block(stmt.then)
        match stmt.otherwise:
            case [n.If() as other]:
                yield from self._if(other, "} else if")
                return
            case [_, *_]:
                yield from ("} else {", *self._block(stmt.otherwise))
        yield "}"

    def _for(self, loop: n.For) -> Iterator[str]:
        var, values = self.names.of(loop.var.name), self.values
        changing = assigned(loop.body)
        first = [f"int64_t {var} = {values.text(loop.start)}"]

        def once(what: str, expr: n.Expr) -> Code:
            """Python evaluates the bounds once."""
            code = values.code(expr)
            if not _changes(expr, changing):
                return code
            name = self.names.of(f"{loop.var.name}_{what}", (loop.var, what))
            first.append(f"{name} = {code.text}")
            return Code(name)

        stop, step = once("stop", loop.stop).above(SHIFT), once("step", loop.step)
        low, high = values.bounds.of(loop.step)
        test = f"{step.above(SHIFT)} > 0 ? {var} < {stop} : {var} > {stop}"
        if low >= 0 or high <= 0:
            test = f"{var} {'<' if low >= 0 else '>'} {stop}"
        advance = f"++{var}" if loop.step == ONE else f"{var} += {step.text}"
        if isinstance(loop.step, n.Const) and (down := -loop.step.value) > 0:
            advance = f"--{var}" if down == 1 else f"{var} -= {down}"
        lowest = values.bounds.of(loop.start)[0] if low >= 0 else -math.inf
        values.aliases.pop(loop.var, None)
        values.bounds.known[loop.var] = lowest, math.inf
        self.declarations.declare(loop.var.name, id(loop))
        yield f"for ({', '.join(first)}; {test}; {advance}) {{"
        yield from (*self._block(loop.body), "}")


def _changes(expr: n.Expr, variables: set[str]) -> bool:
    """Whether `expr` may have another value later, given that `variables` are assigned."""
    return contains(expr, n.Load) or any(v.name in variables for v in find(expr, n.Var))


def _memory_of(buffer: n.Buffer) -> str:
    space = buffer.ref.type.space
    if space not in MEMORIES:
        raise Invalid(
            f"ascgen cannot write C++ for a buffer in {space}",
            f"put {buffer.ref.name} in {listing(list(MEMORIES), 'or')}, or only check and simulate the kernel",
        ).at(buffer.loc)
    return MEMORIES[space]
