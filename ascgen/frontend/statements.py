"""Lowers Python statements."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace

from ascgen.base.names import unused_name
from ascgen.frontend.api.source import Source, stored_names
from ascgen.frontend.calls import Calls
from ascgen.frontend.frame import Local, Names, Unusable
from ascgen.frontend.unit import Unit
from ascgen.frontend.values import NONE, Static, Value, describe, unsupported
from ascgen.frontend.wrappers import Records, facts
from ascgen.ir import nodes as n
from ascgen.ir import scalars, validation
from ascgen.ir.diagnostics import Invalid, Loc, counted
from ascgen.ir.promotion import common_type, convert
from ascgen.ir.scalars import INT, is_size, negation, type_of
from ascgen.ir.types import DType
from ascgen.ir.walk import contains, falls_through, find, rewrite
from ascgen.sizes.nodes import ONE, ZERO


def _parts(value: Value) -> object:
    """`value` in a form in which the IR's nodes can be found."""
    if isinstance(value, tuple):
        return tuple(map(_parts, value))
    return value.view if isinstance(value, Records) else value


class Statements(Calls):
    def __init__(self, unit: Unit, source: Source, dtypes: Mapping[str, DType]) -> None:
        super().__init__(unit, source, dtypes)
        self._loops: list[list[Names]] = []  # for each, the names at each of its breaks
        # The open regions, each with the number of loops around it.
        self._regions: list[tuple[n.Profile | n.Distinct, int]] = []

    def body(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            first = getattr(node, "body", None)
            self.keep_comments(first[0].lineno - 1 if first else node.end_lineno or 0)
            self.loc = Loc(self.source.file, node.lineno)
            start = len(self.out)
            with self.at(node):
                self._statement(node)
            if not falls_through(tuple(self.out[start:])):
                break
        if nodes:
            self.skip_comments(nodes[-1].end_lineno or 0)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(ast.Call() as call):
                self._call_alone(call)
            case ast.Expr(value):
                self.value(value)
                raise Invalid(
                    "this value is not used", "assign it, or remove the line", "syntax"
                )
            case ast.Assign(targets, value):
                self._assignment(targets, value)
            case ast.AnnAssign(target, _, value) if value:
                self._assignment([target], value)
            case ast.AugAssign(target, op, value):
                self._update(target, op, value)
            case ast.If():
                self._if(node)
            case ast.For(orelse=[]):
                self._for(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.For() | ast.While():
                raise Invalid(
                    "a loop cannot have an else", "set a flag before break", "syntax"
                )
            case ast.Break():
                self._loops[-1].append(dict(self.names))
                self._leave(n.Break(self.loc), len(self._loops))
            case ast.Continue():
                self._leave(n.Continue(self.loc), len(self._loops))
            case ast.With([ast.withitem(call, None)], body) if mark := self.region(
                call
            ):
                self._with(mark, body)
            case ast.Return(value):
                self._return(self.value(value) if value else NONE)
            case _:
                raise unsupported(node)

    def _with(self, mark: n.Profile | n.Distinct, body: list[ast.stmt]) -> None:
        start = len(self.out)
        self.emit(mark)
        self._regions.append((mark, len(self._loops)))
        self.body(body)
        self._regions.pop()
        if isinstance(mark, n.Profile):
            self._refuse_nesting(mark.name, self.out[start + 1 :])
        if falls_through(tuple(self.out[start:])):
            self.emit(replace(mark, starts=False))

    def _refuse_nesting(self, name: str, block: list[n.Stmt]) -> None:
        for inner in self.unit.regions(block):
            if inner.name == name and inner.starts:
                raise Invalid(
                    f"the region {name!r} is inside itself",
                    "give this one another name",
                ).at(inner.loc)

    def _leave(self, jump: n.Stmt, loops: int) -> None:
        """Emits `jump`, and first ends the regions that lie inside that many loops."""
        for mark, depth in reversed(self._regions):
            if depth >= loops:
                self.emit(replace(mark, starts=False, loc=self.loc))
        self.emit(jump)

    def _call_alone(self, node: ast.Call) -> None:
        start = len(self.out)
        result = self.value(node)
        if len(self.out) == start:
            raise Invalid(
                "this value is not used", "assign it, or remove the line", "syntax"
            )
        last = self.out[-1]
        if result != NONE and isinstance(last, n.Op):
            self.out[-1] = replace(last, target=None)
        elif isinstance(last, n.Call):
            self.out[-1] = replace(last, targets=())

    def _return(self, value: Value) -> None:
        if isinstance(value, tuple) and len(value) < 2:
            raise Invalid(
                f"a helper cannot return a tuple of {counted(len(value), 'value')}",
                "leave out the comma or the parentheses",
            )
        values = (
            () if value == NONE else value if isinstance(value, tuple) else (value,)
        )
        if values and not self.unit.calling:
            raise Invalid(
                "a kernel returns nothing", "write results to an asc.Out tensor"
            )
        for each in values:
            if not isinstance(each, n.Expr):
                raise Invalid(
                    f"a helper returns scalars, not {describe(each)}",
                    "pass it the view to work on, or return an index",
                )
        self._leave(n.Return(tuple(map(self.as_scalar, values)), self.loc), 0)

    def _declares_each(self, names: list[ast.expr], node: ast.expr) -> bool:
        """As in `a, b = asc.buffer(...), asc.buffer(...)`, where neither needs the other."""
        if not isinstance(node, ast.Tuple) or len(node.elts) != len(names):
            return False
        read = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return not read & set(stored_names(*names)) and all(
            map(self.declarer, node.elts)
        )

    def _assignment(self, targets: list[ast.expr], node: ast.expr) -> None:
        match targets:
            case [ast.Name(name)] if made := self.declaration(name, node):
                self._rebind(name, made)
                return
            case [ast.Tuple(names)] if self._declares_each(names, node):
                assert isinstance(node, ast.Tuple)
                for one, call in zip(names, node.elts, strict=True):
                    self._assignment([one], call)
                return
        start = len(self.out)
        value = self.value(node)
        pairs = [pair for target in targets for pair in self._unpack(target, value)]
        if len(self.out) > start and self._take_results(pairs):
            return
        # Every value is computed before any target changes.
        changed: set[n.Var] = set()
        stored = any(map(self.may_act, targets))
        for index, (target, each) in enumerate(pairs):
            parts = _parts(each)
            stale = changed & set(find(parts, n.Var)) or (
                stored and contains(parts, n.Load)
            )
            if stale:
                pairs[index] = target, self._held(each)
            stored |= not isinstance(target, ast.Name)
            if isinstance(local := self.names.get(getattr(target, "id", "")), Local):
                changed.add(local.var)
        for target, each in pairs:
            with self.at(target):
                self._assign(target, each)

    def _held(self, value: Value) -> Value:
        if isinstance(value, tuple):
            return self._frozen(value)
        if isinstance(value, Records):
            return replace(value, view=self.as_view(self._held(value.view)))
        if isinstance(value, n.View):
            return self.name_view(unused_name("part", self.source.stores), value)
        if isinstance(value, n.EventRef) and value.slot:
            return replace(value, slot=self.hold("slot", value.slot))
        return self.hold("old", self.as_scalar(value))

    def _unpack(self, target: ast.expr, value: Value) -> list[tuple[ast.expr, Value]]:
        if not isinstance(target, (ast.Tuple, ast.List)):
            return [(target, value)]
        if not isinstance(value, tuple) or len(value) != len(target.elts):
            given = (
                counted(len(value), "value")
                if isinstance(value, tuple)
                else describe(value)
            )
            raise Invalid(
                f"cannot unpack {given} into {counted(len(target.elts), 'name')}"
            )
        parts = zip(target.elts, value, strict=True)
        return [pair for part in parts for pair in self._unpack(*part)]

    def _take_results(self, pairs: list[tuple[ast.expr, Value]]) -> bool:
        """Lets the call just emitted assign its results to the user's names directly."""
        last = self.out[-1]
        results = list(find(last, n.Target)) if isinstance(last, (n.Op, n.Call)) else []
        if [value for _, value in pairs] != [result.var for result in results]:
            return False
        names = [target.id for target, _ in pairs if isinstance(target, ast.Name)]
        if len(set(names)) < len(pairs):
            return False
        for name, result in zip(names, results, strict=True):
            local = self.names.get(name)
            if isinstance(local, Local) and local.var.type is not result.var.type:
                return False
        direct = {
            r: self._target(name, r.var) for name, r in zip(names, results, strict=True)
        }
        self.out[-1] = rewrite(
            last, lambda e: direct[e] if isinstance(e, n.Target) else e
        )
        return True

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._bind_name(target.id, value)
        elif isinstance(target, ast.Subscript):
            self._store(self.value(target), value)
        elif isinstance(target, ast.Attribute) and isinstance(
            base := self.value(target.value), Records
        ):
            self._store(self.attribute(base, target.attr), value)
        elif isinstance(target, ast.Starred):
            raise unsupported(target)
        else:
            raise Invalid(
                "only names and elements can be assigned",
                "keep the value in a local name",
                "syntax",
            )

    def _store(self, place: Value, value: Value) -> None:
        if isinstance(place, n.View | Records):
            how = (
                "asc.copy(dst, src)"
                if isinstance(value, n.View | Records)
                else "asc.fill(dst, value)"
            )
            raise Invalid("an assignment stores one element", f"write {how}")
        if not isinstance(place, n.Load):
            raise Invalid(
                "only the elements of a view can be assigned",
                "keep values that change in an asc.buffer",
            )
        expr = self.element(value, place.view)
        validation.check_store(place.view, expr)
        self.emit(n.Store(place.view, expr, self.loc))

    def _update(self, target: ast.expr, op: ast.operator, node: ast.expr) -> None:
        place = self.value(target)
        start = len(self.out)
        value = self.value(node)
        old = place
        if isinstance(place, n.Load) and (effects := self.out[start:]):
            del self.out[start:]
            place = n.Load(self.as_view(self.settled(place.view)))
            old = self.settled(place)
            self.out += effects
        result = self.arithmetic(op, old, value)
        if isinstance(target, ast.Subscript) or isinstance(place, n.Load):
            self._store(place, result)
        else:
            self._assign(target, result)

    def _bind_name(self, name: str, value: Value) -> None:
        if value == n.Dim(name) and self.source.stores[name] == 1:
            self.names[name] = value
        elif isinstance(value, n.Expr):
            target = self._target(name, value)
            self.emit(n.Assign(target, convert(value, target.var.type), self.loc))
        elif isinstance(value, n.View):
            self._rebind(name, self.name_view(name, value))
        elif isinstance(value, Records):
            self._rebind(name, replace(value, view=self.name_view(name, value.view)))
        else:
            self._rebind(name, self._frozen(value))

    def _frozen(self, value: Value) -> Value:
        """`value`, safe from later changes to the variables and elements in it."""
        if isinstance(value, tuple):
            return tuple(map(self._frozen, value))
        return self._held(value) if contains(_parts(value), n.Var, n.Load) else value

    def _rebind(self, name: str, value: Value) -> None:
        local = self.names.get(name)
        if isinstance(local, Local) and local.depth < self.depth:
            raise Invalid(
                f"{name} is a scalar outside this block", "use another name here"
            )
        self.names[name] = value

    def _target(self, name: str, value: n.Expr) -> n.Target:
        kind, local = type_of(value), self.names.get(name)
        if isinstance(local, Local) and (
            local.var.type is kind or local.depth < self.depth
        ):
            if common_type(local.var, value) is not local.var.type:
                own, zero = local.var.type.value, 0.0 if kind is scalars.FLOAT else 0
                raise Invalid(
                    f"{name} has type {own} outside this block, and this value has type {kind.value}",
                    f"start it as {zero}, or convert with {own}(...)",
                )
            return n.Target(local.var, False)
        size = self.as_size(value)
        fixed = self.source.stores[name] == 1 and is_size(size)
        var = n.Var(self.new_name(name, kind), kind)
        self.names[name] = Local(var, self.depth, size if fixed else None)
        return n.Target(var, True)

    def _if(self, node: ast.If) -> None:
        test = self.condition(node.test)
        if isinstance(test, n.Const):
            if not test.value:
                self.skip_comments(node.body[-1].end_lineno or 0)
            self.body(node.body if test.value else node.orelse)
            self.skip_comments(node.end_lineno or 0)
            return
        blocks, inside = [], []
        holds = test, negation(test)
        for branch, condition in zip((node.body, node.orelse), holds, strict=True):
            with self.block(condition) as out:
                self.body(branch)
                inside.append(self.names)
            blocks.append(tuple(out))
        ends = [
            names for names, b in zip(inside, blocks, strict=True) if falls_through(b)
        ]
        self.join(n.If(test, blocks[0], blocks[1], self.loc), node, ends, inside)
        if len(ends) == 1:
            self.facts |= facts(holds[ends[0] is inside[1]])

    def _enter_loop(self, node: ast.For | ast.While) -> None:
        for name in stored_names(node):
            if not isinstance(self.names.get(name), (Local, Unusable, type(None))):
                self.names[name] = Unusable(
                    f"{name} is named again inside the loop on line {node.lineno}, "
                    "and only a scalar can change from one turn to the next",
                    "keep an index in a scalar, and take the view from it",
                )
        self._loops.append([])

    def _range(self, node: ast.expr) -> list[n.Expr]:
        callee = isinstance(node, ast.Call) and self.value(node.func)
        if not isinstance(node, ast.Call) or callee != Static(range) or node.keywords:
            raise Invalid(
                "a for loop runs over range(...)",
                "write for i in range(len(t)), and use t[i]",
                "syntax",
            )
        bounds = [self.as_scalar(each) for each in self.operands(node.args)]
        if not 1 <= len(bounds) <= 3 or any(
            type_of(b) is scalars.FLOAT for b in bounds
        ):
            raise Invalid("range takes one to three integers")
        bounds = [convert(bound, INT) for bound in bounds]
        bounds = ([ZERO] if len(bounds) == 1 else []) + bounds + [ONE]
        validation.check_step(bounds[2])
        return bounds[:3]

    def _for(self, node: ast.For) -> None:
        with self.at(node.iter):
            start, stop, step = self._range(node.iter)
        if not isinstance(node.target, ast.Name):
            raise Invalid(
                "a for loop counts with one name", "write for i in range(...)", "syntax"
            )
        name = node.target.id
        self._enter_loop(node)
        # Python lets the variable outlive the loop and change inside it; a counter does not.
        copied = isinstance(self.names.get(name), Local) or name in stored_names(
            *node.body
        )
        with self.block() as out:
            if copied:
                self._bind_name(name, var := self.temporary(f"{name}_counter", INT))
            else:
                var = n.Var(self.new_name(name, "counter"), INT)
                self.names[name] = Local(var, self.depth)
            self.body(node.body)
            inside = self.names
        self._loops.pop()
        loop = n.For(var, start, stop, step, tuple(out), self.loc)
        self.join(loop, node, [self.names], [inside])

    def _while(self, node: ast.While) -> None:
        self._enter_loop(node)
        with self.block() as out:
            test = self.condition(node.test)
            if out:  # the condition has calls, which have to run on every turn
                self._loops[-1].append(dict(self.names))
                self.emit(n.If(negation(test), (n.Break(self.loc),), (), self.loc))
                test = n.Const(True)
            self.body(node.body if test != n.Const(False) else [])
            inside = self.names
        breaks = self._loops.pop()
        ends = breaks if test == n.Const(True) else [self.names]
        self.join(n.While(test, tuple(out), self.loc), node, ends, [inside])
