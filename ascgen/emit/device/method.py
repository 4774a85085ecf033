"""One kernel or helper as a C++ method."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ascgen.emit import watchdog
from ascgen.emit.device.conditions import known_truth
from ascgen.emit.device.control_flow import ControlFlow, changes, leave_if
from ascgen.emit.device.cpp_templates.lines import Source
from ascgen.emit.device.integers import converted, scalar_type
from ascgen.emit.device.loads import Loads
from ascgen.emit.device.operations import instruction, printed
from ascgen.emit.device.publishing import Publishing
from ascgen.emit.device.reasons import is_reason, reason, with_comments_in_place
from ascgen.emit.device.temporaries import (
    buffers_of_views,
    copied_results,
    inlined_results,
    result_names,
)
from ascgen.emit.device.values import MEMORIES, Pair, Values, hard_event, tensor_type
from ascgen.emit.expressions import Code
from ascgen.emit.names import OURS_FOR_CUBES, Names, element_type
from ascgen.emit.plan import Plan
from ascgen.emit.text import REASON, comment, indented
from ascgen.ir import nodes as n
from ascgen.ir import views
from ascgen.ir.diagnostics import Invalid, listing
from ascgen.ir.expr_printer import readable
from ascgen.ir.scalars import FLOAT, INT, negation, type_of
from ascgen.ir.types import DType
from ascgen.ir.value_ranges.facts import fits_32_bits
from ascgen.ir.value_ranges.module import ValueRanges
from ascgen.ir.walk import assigned, contains, find
from ascgen.sizes.nodes import Scalar

_WITHIN_BLOCK = 2  # the mode of a flag between a cube core and its vector cores


@dataclass
class Shared:
    """What the methods of a file know of each other."""

    plan: Plan
    names: Names
    ranges: ValueRanges
    publishing: Publishing
    tracked: set[Pair]  # a failed requirement may find events of these pairs set
    windows: dict[str, str]  # as Values takes them
    members: dict[n.Expr, str]  # likewise
    # For each helper: how a call names it, unless it does nothing; and the scalars and measures
    # that it takes, with whether they are int32_t.
    calls: dict[str, str] = field(default_factory=dict)
    params: dict[str, dict[n.Expr, bool]] = field(default_factory=dict)


class Method:
    def __init__(self, shared: Shared, function: n.Function) -> None:
        self.shared, self.plan, self.function = shared, shared.plan, function
        own = [var.name for var in find(function, n.Var)]
        own += [ref.name for ref in find(function, n.Ref)]
        members = {builtin.name for builtin in find(function, n.Builtin)}
        if contains(function, n.Epoch):
            members.add("epoch")
        if self.plan.has_cubes:
            members |= OURS_FOR_CUBES
        self.names = Names(own, shared.names, members)
        self.values = Values(
            self.names, shared.ranges.sizes, shared.windows, shared.members
        )
        self.values.use_names_in(function)
        self.text, self.declarations = self.values.text, self.values.declarations
        self.results: Sequence[Scalar] = ()
        # One result is returned. Several go through references.
        self.outs: list[str] = []
        self._returns_narrow = False
        if isinstance(function, n.Helper):
            self.results, self._returns_narrow = function.results, self._gives_narrow(
                function
            )
            hints = result_names(self.plan.module, function, set(own))
            self.outs = [self.names.of(h, ("result", i)) for i, h in enumerate(hints)]
        self._leave = "return {};" if len(self.results) == 1 else "return;"
        self._variable = assigned(function.body)
        # A variable that is passed by reference is an int64_t.
        calls = (call for call in find(function, n.Call) if len(call.targets) > 1)
        self._wide: set[n.Expr] = {
            target.var for call in calls for target in call.targets
        }
        self._inlined = inlined_results(function, self.plan, shared.publishing)
        self._renamed = copied_results(function, self._inlined)
        for result, var in self._renamed.items():
            self.names.share(result.name, var.name)
        self._buffers = buffers_of_views(function)
        self._called = ChainMap(self._buffers, shared.windows)
        self._loads = Loads(self.values)
        self._flow = ControlFlow(
            self.plan, self.values, self._loads, self._block, self._leave
        )

    def source(self) -> Source:
        params, body = self._settled()
        for needless in ["return;"], leave_if("HasFailed()", "return;"):
            if body[-len(needless) :] == indented(needless):
                del body[-len(needless) :]
        file, result = self.function.loc.file, "void"
        doc = comment(self.function.doc) if self.function.doc else []
        origin = comment(f"From {file}.") if file != self.plan.module.source else []
        if len(self.results) == 1:
            result = scalar_type(self.results[0], self._returns_narrow)
        given = self.function.constants if isinstance(self.function, n.Helper) else ()
        return Source([*origin, *doc], result, params, body, dict(given))

    def _settled(self) -> tuple[list[str], list[str]]:
        """The parameters and the body. They are written again with what the first try shows."""
        self._parameters()
        passed, body = set(self.values.narrow), self._block(self.function.body)
        # A local variable is an int64_t if that saves casts.
        widened = {
            each for each in +self.values.casts if isinstance(each, n.Var)
        } - passed
        self._wide |= widened
        while not self.declarations.settle() or widened:
            self._parameters()
            body, widened = self._block(self.function.body), set()
        return self._parameters(), body

    def _gives_narrow(self, helper: n.Helper) -> bool:
        ranges = self.shared.ranges.results(helper)
        return helper.results == (INT,) and fits_32_bits(ranges[0])

    def _declare(self, key: str, stmt: n.Stmt | None, name: str, kind: str) -> str:
        """`stmt` is None for a parameter."""
        is_used = self.declarations.declare(key, id(stmt) if stmt else None)
        mark = "" if is_used else "[[maybe_unused]] "
        return f"{mark}{kind}{'' if kind.endswith('&') else ' '}{name}"

    def _settle_type(self, name: n.Expr, place: object) -> str:
        """The type of the variable or measure that `place` declares, from now on."""
        held = self.shared.ranges.held(self.function, place, name)
        narrow = fits_32_bits(held) and name not in self._wide
        (self.values.narrow.add if narrow else self.values.narrow.discard)(name)
        self.values.aliases.pop(name, None)
        return scalar_type(type_of(name), narrow)

    def _parameters(self) -> list[str]:
        params, taken = [], list[n.Expr]()
        for param in self.function.params:
            name = self.names.of(param.name)
            match param:
                case n.EventRef():
                    self.values.events[param.name], kind = name, "int32_t"
                case (n.Ref() as ref) | n.TensorParam(ref):
                    kind = f"const {tensor_type(ref.type)} &"
                case n.Var(_, scalar) | n.ScalarParam(_, DType(scalar=scalar)):
                    taken.append(n.Var(param.name, scalar))
                    kind = self._settle_type(taken[-1], self.function)
            params.append(self._declare(param.name, None, name, kind))
            for measure in views.measures(param) if isinstance(param, n.Ref) else ():
                name = self.values.measure_name(measure)
                if self.declarations.declare(measure, None):
                    params.append(f"{self._settle_type(measure, self.function)} {name}")
                    taken.append(measure)
        if isinstance(self.function, n.Helper):
            narrow = {each: each in self.values.narrow for each in taken}
            self.shared.params[self.function.name] = narrow
        outs = zip(self.results, self.outs, strict=False)
        return params + [f"{scalar_type(kind, False)} &{out}" for kind, out in outs]

    def _block(self, block: n.Block) -> list[str]:
        lines: list[str] = []
        live = len(self._loads.live)
        for stmt in with_comments_in_place(block):
            if isinstance(stmt, n.Comment):
                lines += self._comment(stmt, lines[-1] if lines else "//")
                continue
            if self.shared.publishing.needs_barrier(stmt):
                lines.append("Publish();")
            self.values.facts = self.shared.ranges.at(stmt)
            if isinstance(stmt, n.For):
                self._settle_type(stmt.var, stmt)
            if isinstance(stmt, (n.If, n.For, n.While)):
                lines += self._flow.lines(stmt)
            else:
                lines += self._simple(stmt)
            if isinstance(stmt, n.Require) and known_truth(stmt.condition) is False:
                break
        del self._loads.live[live:]
        return indented(lines)

    def _comment(self, stmt: n.Comment, above: str) -> list[str]:
        if is_reason(stmt):
            return reason(stmt.text, self._called)
        return (
            comment(stmt.text) if above.startswith("//") else ["", *comment(stmt.text)]
        )

    def _simple(self, stmt: n.Stmt) -> list[str]:
        first, lines = self._loads.once(stmt, lambda: list(self._statement(stmt)))
        is_inlined = any(each.var in self._inlined for each in find(stmt, n.Target))
        return first + (lines[:-1] if is_inlined else lines)

    def _statement(self, stmt: n.Stmt) -> Iterator[str]:
        match stmt:
            case n.Assign(target, value):
                yield from self._assign(target, value, stmt)
            case n.Store(view, value):
                dtype = views.view_type(view).dtype
                yield f"Put({self.values.element(view)}, {self.values.cast(value, dtype, exact=False)});"
            case n.NameView() | n.Buffer() | n.Workspace():
                yield from self._memory(stmt)
            case n.Event(name, _, _, number) | n.Handoff(name, _, _, number):
                first = self.names.of(name.upper(), ("event", name))
                self.values.events[name] = first
                yield f"{self._declare(name, stmt, first, 'constexpr int32_t')} = {number};"
            case n.SetEvent(event) | n.WaitEvent(event):
                pair = event.type.src, event.type.dst
                verb = "Set" if isinstance(stmt, n.SetEvent) else "Wait"
                noun = "Tracked" if pair in self.shared.tracked else "Flag"
                yield f"{verb}{noun}<{hard_event(*pair)}>({self.values.event(event)});"
            case n.SetHandoff(event):
                # With the watchdog, Core has its own, which hides the vendor's.
                yield f"CrossCoreSetFlag<{_WITHIN_BLOCK}, PIPE_{event.type.src}>({self.values.event(event)});"
            case n.WaitHandoff(event):
                wait = f"CrossCoreWaitFlag({self.values.event(event)});"
                yield from self._watched(stmt, [wait])
            case n.Sync(src, dst, _, number, why):
                yield from reason(f"{REASON} {why}.", self._called) if why else ()
                yield f"SetAndWait<{hard_event(src, dst)}>({number});"
            case n.Barrier(pipe):
                yield f"PipeBarrier<PIPE_{'ALL' if pipe is None else pipe}>();"
            case n.Op():
                yield from self._watched(stmt, self._op(stmt))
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
            case n.Return([value]):
                yield f"return {converted(self.values.code(value), self._returns_narrow)};"
            case n.Return(values):
                for out, value in zip(self.outs, values, strict=True):
                    yield f"{out} = {self.text(value)};"
                yield "return;"
            case _:
                yield "break;" if isinstance(stmt, n.Break) else "continue;"

    def _watched(
        self, wait: n.Op | n.WaitHandoff, lines: Iterable[str]
    ) -> Iterator[str]:
        if not self.plan.may_stop(wait):
            yield from lines
            return
        record = map(self.text, watchdog.indices(wait))
        yield f"Watch({', '.join([str(self.plan.waits[wait]), *record])});"
        yield from lines
        yield from leave_if("HasFailed()", self._leave)

    def _op(self, op: n.Op) -> Iterator[str]:
        lines = instruction(self.values, op, self.plan.module.arch)
        if op.target:
            yield from lines[:-1]
            yield from self._result(op.target, op, Code(lines[-1].removesuffix(";")))
        else:
            yield from lines

    def _target(self, target: n.Target, stmt: n.Stmt, const: bool = True) -> str:
        var, name = target.var, self.names.of(target.var.name)
        if not target.new:
            return name
        qualifier = "const " if const and var.name not in self._variable else ""
        return self._declare(
            var.name, stmt, name, qualifier + self._settle_type(var, stmt)
        )

    def _result(self, target: n.Target, stmt: n.Stmt, value: Code) -> Iterator[str]:
        if target.var in self._inlined:
            self.values.spelled[target.var] = value
            yield value.text  # for `_simple`, which has to see its loads
        else:
            lead = self._target(target, stmt)
            yield f"{lead} = {converted(value, target.var in self.values.narrow)};"

    def _assign(self, target: n.Target, value: n.Expr, stmt: n.Stmt) -> Iterator[str]:
        var, fixed = target.var, target.var.name not in self._variable
        namesake = n.Epoch() if var.name == "epoch" else n.Builtin(var.name)
        is_member = value == namesake or self.shared.members.get(value) == var.name
        # Program has a member of that name, or the result of a call has got it already.
        if fixed and (is_member or isinstance(value, n.Var) and value in self._renamed):
            self.values.aliases[var] = value
            return
        if not target.new and isinstance(value, n.Apply) and value.args[0] == var:
            if value.op in ("+", "-", "*", "/", "&", "|", "^"):
                yield f"{self.names.of(var.name)} {value.op}= {self.text(value.args[1])};"
                return
        code = self.values.code(value)
        if target.new or value != var:
            yield from self._result(target, stmt, code)

    def _memory(self, stmt: n.NameView | n.Buffer | n.Workspace) -> Iterator[str]:
        ref = stmt.ref
        element, measures = element_type(ref.type.dtype), {}
        key = self._buffers.get(ref.name, ref.name)
        if isinstance(stmt, n.NameView):
            is_declared = views.root(stmt.view).name in self._buffers
            value = "" if is_declared else self.values.view(stmt.view)
            measures = views.measures(ref, views.view_type(stmt.view))
        elif isinstance(stmt, n.Buffer):
            memory, count = _memory_of(stmt), stmt.size // ref.type.dtype.itemsize
            value = f"{memory}.GetWithOffset<{element}>({count}, {stmt.offset})"
        else:
            value = f"Tensor<{element}>({self.plan.workspace_name(stmt)})"
        if value:
            kind = f"const {tensor_type(ref.type)}"
            yield f"{self._declare(key, stmt, self.names.of(key), kind)} = {value};"
        for measure, size in measures.items():
            kind = self._settle_type(measure, stmt)
            is_name = isinstance(size, (n.Var, n.Measure))
            if is_name and not changes(size, self._variable):
                self.values.aliases[measure] = size
                continue
            name = self.values.measure_name(measure)
            if self.declarations.declare(measure, id(stmt)):
                with self.declarations.only_for(measure):
                    code = self.values.code(size)
                yield f"const {kind} {name} = {converted(code, measure in self.values.narrow)};"

    def _call(self, call: n.Call) -> Iterator[str]:
        if call.name not in self.shared.calls:
            return
        helper, args = self.plan.module.helper(call.name), []
        taken, code = self.shared.params[call.name], self.values.code
        for param, arg in zip(helper.params, call.args, strict=True):
            if isinstance(arg, n.EventRef):
                args.append(self.values.event(arg))
            elif isinstance(arg, n.Expr) and isinstance(param, n.Var):
                args.append(converted(code(arg), taken[param]))
            elif isinstance(arg, n.View) and isinstance(param, n.Ref):
                sizes = views.measures(param, views.view_type(arg)).items()
                args.append(self.values.view(arg))
                args += [converted(code(s), taken[m]) for m, s in sizes if m in taken]
        if len(helper.results) > 1:
            for target in call.targets or self._discarded(call, helper.results):
                if target.new:
                    yield f"{self._target(target, call, const=False)}{{}};"
                args.append(self.values.local(target.var.name))
        text = f"{self.shared.calls[call.name]}({', '.join(args)})"
        if len(call.targets) == 1:
            value = Code(text, narrow=self._gives_narrow(helper))
            yield from self._result(call.targets[0], call, value)
        else:
            yield f"{text};"
        if self.plan.may_stop(call):
            yield from leave_if("HasFailed()", self._leave)

    def _discarded(self, call: n.Call, results: Sequence[Scalar]) -> Iterator[n.Target]:
        for index, kind in enumerate(results):
            yield n.Target(self.values.invent("unused", kind, (id(call), index)), True)

    def _require(self, require: n.Require) -> list[str]:
        if holds := known_truth(require.condition):
            return []
        values, shown = [str(self.plan.messages[require])], ""
        for part in require.message:
            if isinstance(part, str):
                shown += part
            else:
                text = self.text(part)
                values.append(f"BitsOf({text})" if type_of(part) is FLOAT else text)
                shown += f"{{{readable(part)}}}"
        failure = [*comment(shown), f"Fail({', '.join(values)});", self._leave]
        if holds is None:
            return leave_if(self.text(negation(require.condition)), *failure)
        return failure


def _memory_of(buffer: n.Buffer) -> str:
    space = buffer.ref.type.space
    if space not in MEMORIES:
        raise Invalid(
            f"ascgen cannot write C++ for a buffer in {space}",
            f"put {buffer.ref.name} in {listing(list(MEMORIES), 'or')}, or only check and simulate the kernel",
        ).at(buffer.loc)
    return MEMORIES[space]
