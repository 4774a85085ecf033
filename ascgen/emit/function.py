"""One kernel or helper as a C++ method."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ascgen.emit import watchdog
from ascgen.emit.expressions import ATOM, SHIFT
from ascgen.emit.names import SCALAR_TYPES, Names, element_type
from ascgen.emit.operations import operation, printed
from ascgen.emit.plan import Plan
from ascgen.emit.text import comment, indented
from ascgen.emit.values import Values, tensor_type
from ascgen.hw.parts import Pipe
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.expr_printer import readable
from ascgen.ir.kernel_usage import reachable
from ascgen.ir.scalars import FLOAT, INT, negation, type_of
from ascgen.ir.walk import assigned, contains, find, statements, walk
from ascgen.sizes.evaluator import constant
from ascgen.sizes.nodes import ONE, Scalar
from ascgen.sizes.ranges import Bounds

Pair = tuple[Pipe, Pipe]


def hard_event(src: Pipe, dst: Pipe) -> str:
    return f"HardEvent::{src}_{dst}"


@dataclass
class Shared:
    """What the methods of a file know of each other."""

    plan: Plan
    tracked: set[Pair]  # a failed requirement may find events of these pairs set
    measures: dict[str, set[n.Measure]]  # those that each helper takes as arguments


class Method(Values):
    def __init__(self, shared: Shared, function: n.Function, name: str) -> None:
        module = shared.plan.module
        own = [node.name for node in walk(function) if isinstance(node, (n.Var, n.Ref))]
        members = {builtin.name for builtin in find(function, n.Builtin)}
        members |= {"epoch"} if contains(function, n.Epoch) else set()
        names = Names(own, shared.plan.names, members)
        super().__init__(names, Bounds(module.dims, module.constraints))
        self.shared, self.function, self.name = shared, function, name
        self.results = function.results if isinstance(function, n.Helper) else ()
        self.outs = [
            self.names.of(f"result{index + 1}", ("result", index))
            for index in range(len(self.results) * (len(self.results) > 1))
        ]
        self._variable = assigned(function.body)
        self._needed: set[object] = set()

    def lines(self) -> list[str]:
        # A declaration comes before its uses, so write until it is known which are used.
        while True:
            signature = self._signature()
            body = self._block(self.function.body)
            if body[-1:] == indented(["return;"]):
                body.pop()
            if self.used <= self._needed:
                break
            self._needed |= self.used
        loc = self.function.loc
        doc = comment(self.function.doc) if self.function.doc else []
        return [*comment(f"{loc.file}:{loc.line}"), *doc, signature, "{", *body, "}"]

    def _declare(self, key: object, place: object, name: str, kind: str) -> str:
        self.declared[key] = declaration = key, place
        mark = "" if declaration in self._needed else "[[maybe_unused]] "
        return f"{mark}{kind}{'' if kind.endswith('&') else ' '}{name}"

    def _signature(self) -> str:
        params, taken = [], set()
        for param in self.function.params:
            name = self.names.of(param.name)
            if isinstance(param, n.EventRef):
                self.events[param.name], kind = name, "int32_t"
            elif isinstance(param, (n.Ref, n.TensorParam)):
                ref = param if isinstance(param, n.Ref) else param.ref
                kind = f"const {tensor_type(ref.type)} &"
            else:
                kind = SCALAR_TYPES[
                    param.type if isinstance(param, n.Var) else param.dtype.scalar
                ]
            params.append(self._declare(param.name, None, name, kind))
            for measure in views.measures(param) if isinstance(param, n.Ref) else ():
                text = self._declare(
                    measure, None, self.measure_name(measure), "int64_t"
                )
                if (measure, None) in self._needed:
                    params.append(text)
                    taken.add(measure)
        if isinstance(self.function, n.Helper):
            self.shared.measures[self.function.name] = taken
        params += [
            f"{SCALAR_TYPES[k]} &{out}"
            for k, out in zip(self.results, self.outs, strict=False)
        ]
        result = SCALAR_TYPES[self.results[0]] if len(self.results) == 1 else "void"
        return f"__aicore__ inline {result} {self.name}({', '.join(params)})"

    def _block(self, block: n.Block) -> list[str]:
        lines: list[str] = []
        for stmt, following in itertools.zip_longest(block, block[1:]):
            if isinstance(stmt, n.Call) and self._is_returned(stmt, following):
                lines.append(f"return {''.join(self._call(replace(stmt, targets=())))}")
                break
            after_code = lines and not lines[-1].startswith("//")
            if isinstance(stmt, n.Comment):
                lines += [""] * bool(after_code) + comment(stmt.text)
                continue
            if self.shared.plan.publishing.needs_barrier(stmt):
                lines.append("Publish();")
            lines += self._statement(stmt)
        return indented(lines)

    def _statement(self, stmt: n.Stmt) -> Iterator[str]:
        match stmt:
            case n.Assign(target, value):
                yield from self._assign(target, value, stmt)
            case n.Store(view, value):
                dtype = views.view_type(view).dtype
                yield f"Put({self.element(view)}, {self.cast(value, dtype)});"
            case n.NameView() | n.Buffer() | n.Workspace():
                yield from self._memory(stmt)
            case n.Event(name, _, _, number):
                self.events[name] = self.names.of(name.upper(), ("event", name))
                declared = self._declare(
                    name, id(stmt), self.events[name], "constexpr int32_t"
                )
                yield f"{declared} = {number};"
            case n.SetEvent(event) | n.WaitEvent(event):
                pair = event.type.src, event.type.dst
                verb = "Set" if isinstance(stmt, n.SetEvent) else "Wait"
                noun = "Tracked" if pair in self.shared.tracked else "Flag"
                yield f"{verb}{noun}<{hard_event(*pair)}>({self.event(event)});"
            case n.Sync(src, dst, _, number, why):
                yield from comment(f"Added because {why}.") if why else ()
                yield f"SetAndWait<{hard_event(src, dst)}>({number});"
            case n.Barrier(pipe):
                yield f"PipeBarrier<PIPE_{'ALL' if pipe is None else pipe}>();"
            case n.Op(target=target):
                watched = self.shared.plan.may_stop(stmt)
                if watched:
                    record = map(self.text, watchdog.indices(stmt))
                    wait = str(self.shared.plan.waits[stmt])
                    yield f"Watch({', '.join([wait, *record])});"
                *loops, call = operation(self, stmt, self.shared.plan.module.arch)
                if target:
                    yield f"{self._target(target, stmt)} = {call}"
                else:
                    yield from (*loops, call)
                yield from self._leave_if("HasFailed()") if watched else ()
            case n.Call():
                yield from self._call(stmt)
            case n.Require():
                yield from self._require(stmt)
            case n.Print():
                yield printed(self, stmt)
            case n.Profile(name, starts):
                table = self.shared.plan.regions[name]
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
            case n.While() if self.shared.plan.may_stop(stmt):
                yield from self._watched_loop(stmt)
            case n.While(condition, body):
                yield from (
                    f"while ({self.text(condition)}) {{",
                    *self._block(body),
                    "}",
                )
            case n.Return(values) if len(values) == 1:
                yield f"return {self.text(values[0])};"
            case n.Return(values):
                for out, value in zip(self.outs, values, strict=True):
                    yield f"{out} = {self.text(value)};"
                yield "return;"
            case _:
                yield "break;" if isinstance(stmt, n.Break) else "continue;"

    def _target(self, target: n.Target, stmt: n.Stmt, const: bool = True) -> str:
        var, name = target.var, self.names.of(target.var.name)
        if not target.new:
            return name
        self.aliases.pop(var, None)
        self.bounds.known.pop(var, None)
        qualifier = "const " if const and var.name not in self._variable else ""
        return self._declare(
            var.name, id(stmt), name, qualifier + SCALAR_TYPES[var.type]
        )

    def _assign(self, target: n.Target, value: n.Expr, stmt: n.Stmt) -> Iterator[str]:
        var, fixed = target.var, target.var.name not in self._variable
        if fixed and value == (
            n.Epoch() if var.name == "epoch" else n.Builtin(var.name)
        ):
            self.aliases[var], self.bounds.known[var] = value, self.bounds.of(value)
            return
        if not target.new and isinstance(value, n.Apply) and value.args[0] == var:
            if value.op in ("+", "-", "*", "/", "&", "|", "^"):
                yield f"{self.names.of(var.name)} {value.op}= {self.text(value.args[1])};"
                return
        text, limits = self.text(value), self.bounds.of(value)
        if target.new or value != var:
            yield f"{self._target(target, stmt)} = {text};"
        if fixed and var.type is INT:
            self.bounds.known[var] = limits

    def _memory(self, stmt: n.NameView | n.Buffer | n.Workspace) -> Iterator[str]:
        ref = stmt.ref
        element, measures = element_type(ref.type.dtype), {}
        if isinstance(stmt, n.NameView):
            value = self.view(stmt.view)
            measures = views.measures(ref, views.view_type(stmt.view))
        elif isinstance(stmt, n.Buffer):
            count = stmt.size // ref.type.dtype.itemsize
            value = f"ub.GetWithOffset<{element}>({count}, {stmt.offset})"
        else:
            value = f"Tensor<{element}>({self.shared.plan.workspace_name(stmt)})"
        name = self.names.of(ref.name)
        yield f"{self._declare(ref.name, id(stmt), name, f'const {tensor_type(ref.type)}')} = {value};"
        for measure, size in measures.items():
            self.aliases.pop(measure, None)
            if isinstance(size, (n.Var, n.Measure)) and not self._changes(
                size, self._variable
            ):
                self.aliases[measure] = size
                continue
            declared = self._declare(
                measure, id(stmt), self.measure_name(measure), "const int64_t"
            )
            if (measure, id(stmt)) in self._needed:
                yield f"{declared} = {self.text(size)};"

    def _changes(self, expr: n.Expr, variables: set[str]) -> bool:
        return contains(expr, n.Load) or any(
            v.name in variables for v in find(expr, n.Var)
        )

    def _may_fail(self, call: n.Call) -> bool:
        plan = self.shared.plan
        called = reachable(plan.module, plan.module.helper(call.name))
        return any(plan.may_stop(s) for each in called for s in statements(each.body))

    def _is_returned(self, call: n.Call, following: n.Stmt | None) -> bool:
        """Whether `following` does nothing but return the one result of `call`."""
        match call.targets, following:
            case [n.Target(var, True)], n.Return([value]):
                return value == var and not self._may_fail(call)
        return False

    def _leave(self) -> str:
        return "return {};" if len(self.results) == 1 else "return;"

    def _leave_if(self, condition: str) -> list[str]:
        return [f"if ({condition}) {{", *indented([self._leave()]), "}"]

    def _watched_loop(self, loop: n.While) -> Iterator[str]:
        number = self.shared.plan.waits[loop]
        since = self.names.of("since", ("since", number))
        yield f"for (const int64_t {since} = GetSystemCycle(); {self.text(loop.condition)};) {{"
        yield from indented(self._leave_if(f"PollsTooLong({number}, {since})"))
        yield from self._block(loop.body)
        yield "}"

    def _call(self, call: n.Call) -> Iterator[str]:
        plan = self.shared.plan
        helper, args = plan.module.helper(call.name), []
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.EventRef):
                args.append(self.event(arg))
            elif isinstance(arg, n.Expr):
                args.append(self.text(arg))
            elif isinstance(param, n.Ref):
                sizes = views.measures(param, views.view_type(arg)).items()
                args.append(self.view(arg))
                args += [
                    self.text(s)
                    for m, s in sizes
                    if m in self.shared.measures[call.name]
                ]
        lead = ""
        if len(helper.results) == 1 and call.targets:
            lead = f"{self._target(call.targets[0], call)} = "
        elif len(helper.results) > 1:
            for target in call.targets or self._discarded(call, helper.results):
                if target.new:
                    yield f"{self._target(target, call, const=False)}{{}};"
                args.append(self.local(target.var.name))
        yield f"{lead}{plan.helper_name(call.name)}({', '.join(args)});"
        if self._may_fail(call):
            yield from self._leave_if("HasFailed()")

    def _discarded(self, call: n.Call, results: Sequence[Scalar]) -> Iterator[n.Target]:
        for index, kind in enumerate(results):
            yield n.Target(self.invent("unused", kind, (id(call), index)), True)

    def _require(self, require: n.Require) -> Iterator[str]:
        values = [str(self.shared.plan.messages[require])]
        for part in require.message:
            if not isinstance(part, str):
                text = self.text(part)
                values.append(f"BitsOf({text})" if type_of(part) is FLOAT else text)
        shown = "".join(
            p if isinstance(p, str) else f"{{{readable(p)}}}" for p in require.message
        )
        yield f"if ({self.text(negation(require.condition))}) {{"
        yield from indented(
            [*comment(shown), f"Fail({', '.join(values)});", self._leave()]
        )
        yield "}"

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
        var, changing = self.names.of(loop.var.name), assigned(loop.body)
        first = [f"int64_t {var} = {self.text(loop.start)}"]
        once = []  # Python evaluates the bounds once
        for what, expr in ("stop", loop.stop), ("step", loop.step):
            once.append(self.code(expr))
            if self._changes(expr, changing):
                name = self.names.of(f"{loop.var.name}_{what}", (loop.var, what))
                first.append(f"{name} = {once[-1].text}")
                once[-1] = once[-1]._replace(text=name, level=ATOM)
        stop, (low, high) = once[0].above(SHIFT), self.bounds.of(loop.step)
        test = f"{once[1].above(SHIFT)} > 0 ? {var} < {stop} : {var} > {stop}"
        if low >= 0 or high <= 0:
            test = f"{var} {'<' if low >= 0 else '>'} {stop}"
        advance = f"++{var}" if loop.step == ONE else f"{var} += {once[1].text}"
        if isinstance(loop.step, n.Const) and loop.step.value < 0:
            advance = (
                f"--{var}"
                if constant(loop.step) == -1
                else f"{var} -= {-loop.step.value}"
            )
        lowest = self.bounds.of(loop.start)[0] if low >= 0 else -math.inf
        self.aliases.pop(loop.var, None)
        self.declared[loop.var.name], self.bounds.known[loop.var] = None, (
            lowest,
            math.inf,
        )
        yield f"for ({', '.join(first)}; {test}; {advance}) {{"
        yield from self._block(loop.body)
        yield "}"
