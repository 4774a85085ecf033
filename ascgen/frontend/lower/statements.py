"""Lowers the body of a function: each kind of statement, and the control flow."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from dataclasses import replace

from ascgen.frontend.api.source import stored_names
from ascgen.frontend.lower import variables
from ascgen.frontend.lower.assignments import assignment, augmented_assignment
from ascgen.frontend.lower.conditions import condition
from ascgen.frontend.lower.context import Context, Names, OpenRegion, Variable
from ascgen.frontend.lower.intrinsics import Placement, intrinsic_of
from ascgen.frontend.lower.operands import operands
from ascgen.frontend.lower.unrolling import bind_item, loop_items
from ascgen.frontend.lower.unsupported import unsupported
from ascgen.frontend.lower.values import NONE, Static, Value, as_scalar, describe
from ascgen.ir import nodes as n
from ascgen.ir import validation
from ascgen.ir.diagnostics import Invalid, Loc, counted
from ascgen.ir.promotion import convert
from ascgen.ir.scalars import FLOAT, INT, negation, type_of
from ascgen.ir.walk import falls_through
from ascgen.sizes.nodes import ONE, ZERO


def function_body(ctx: Context, params: Mapping[str, Value]) -> n.Block:
    variables.bind_parameters(ctx, params)
    _body(ctx, ctx.source.node.body)
    return tuple(ctx.out)


def _body(ctx: Context, nodes: list[ast.stmt]) -> None:
    for node in nodes:
        inner = getattr(node, "body", None)
        ctx.keep_comments(inner[0].lineno - 1 if inner else node.end_lineno or 0)
        ctx.loc = Loc(ctx.source.file, node.lineno)
        start = len(ctx.out)
        with ctx.at(node):
            _statement(ctx, node)
        if not falls_through(tuple(ctx.out[start:])):
            break
    if nodes:
        ctx.skip_comments(nodes[-1].end_lineno or 0)


def _statement(ctx: Context, node: ast.stmt) -> None:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
            pass
        case ast.Expr(value):
            _expression_alone(ctx, value)
        case ast.Assign(targets, value):
            assignment(ctx, targets, value)
        case ast.AnnAssign(target, _, value) if value:
            assignment(ctx, [target], value)
        case ast.AugAssign():
            augmented_assignment(ctx, node)
        case ast.If():
            _if(ctx, node)
        case ast.For(_, over) if not _is_range(ctx, over):
            _unrolled(ctx, node)
        case ast.For(orelse=[]):
            _for(ctx, node)
        case ast.While(orelse=[]):
            _while(ctx, node)
        case ast.For() | ast.While():
            hint = "set a flag before break"
            raise Invalid("a loop cannot have an else", hint, "syntax")
        case ast.Break() | ast.Continue() if _depends_on_the_run(ctx):
            raise Invalid(
                f"a loop over a tuple is written out, so {ast.unparse(node)} cannot depend on a run-time condition",
                "put the rest of the body under an if, or move the body to a helper that returns early",
                "syntax",
            )
        case ast.Break():
            variables.note_break(ctx)
            _jump(ctx, n.Break(ctx.loc), len(ctx.loops))
        case ast.Continue():
            _jump(ctx, n.Continue(ctx.loc), len(ctx.loops))
        case ast.With([ast.withitem(ast.Call(callee) as call, None)], body):
            if not (intrinsic := intrinsic_of(ctx.value(callee), Placement.WITH)):
                raise unsupported(node)
            if isinstance(start := intrinsic.lower(ctx, call), n.OnCore):
                _role_block(ctx, start, body)
            else:
                _with(ctx, start, body)
        case ast.Return(value):
            _return(ctx, ctx.value(value) if value else NONE)
        case _:
            raise unsupported(node)


def _expression_alone(ctx: Context, node: ast.expr) -> None:
    start = len(ctx.out)
    result = ctx.value(node)
    if len(ctx.out) == start or not isinstance(node, ast.Call):
        hint = "assign it, or remove the line"
        raise Invalid("this value is not used", hint, "syntax")
    last = ctx.out[-1]
    if result != NONE and isinstance(last, n.Op):
        ctx.out[-1] = replace(last, target=None)
    elif isinstance(last, n.Call):
        ctx.out[-1] = replace(last, targets=())


def _role_block(ctx: Context, role: n.OnCore, body: list[ast.stmt]) -> None:
    """Only one kind of core has this block, and the comments above it."""
    assert ctx.kind
    if role.kind == ctx.kind.name:
        outer, ctx.in_role_block = ctx.in_role_block, True
        _body(ctx, body)
        ctx.in_role_block = outer
        return
    if ctx.in_role_block:
        raise Invalid(
            f"no core runs this block, since only {ctx.kind.name} cores get here",
            f"move it out of the block with asc.on_{ctx.kind.name}()",
        )
    while ctx.out and isinstance(ctx.out[-1], n.Comment):
        ctx.out.pop()
    ctx.skip_comments(body[-1].end_lineno or 0)


def _with(ctx: Context, start: n.Profile | n.Distinct, body: list[ast.stmt]) -> None:
    ctx.emit(start)
    first = len(ctx.out)
    ctx.regions.append(OpenRegion(start, len(ctx.loops)))
    _body(ctx, body)
    ctx.regions.pop()
    if isinstance(start, n.Profile):
        for inner in ctx.module.helpers.profiles_in(ctx.out[first:]):
            if inner.name == start.name and inner.starts:
                message = f"the region {start.name!r} is inside itself"
                raise Invalid(message, "give this one another name").at(inner.loc)
    if falls_through(tuple(ctx.out[first:])):
        ctx.emit(replace(start, starts=False))


def _jump(ctx: Context, jump: n.Stmt, loops: int) -> None:
    """Emits `jump`, and first ends the regions that lie inside that many loops."""
    for region in reversed(ctx.regions):
        if region.loops >= loops:
            ctx.emit(replace(region.start, starts=False, loc=ctx.loc))
    ctx.emit(jump)


def _return(ctx: Context, value: Value) -> None:
    if not isinstance(value, tuple):
        value = () if value == NONE else (value,)
    elif len(value) < 2:
        message = f"a helper cannot return a tuple of {counted(len(value), 'value')}"
        raise Invalid(message, "leave out the comma or the parentheses")
    if value and not ctx.call_stack:
        raise Invalid("a kernel returns nothing", "write results to an asc.Out tensor")
    for each in value:
        if not isinstance(each, n.Expr):
            hint = "pass it the view to work on, or return an index"
            raise Invalid(f"a helper returns scalars, not {describe(each)}", hint)
    _jump(ctx, n.Return(tuple(map(as_scalar, value)), ctx.loc), loops=0)


def _if(ctx: Context, node: ast.If) -> None:
    test = condition(ctx, node.test)
    if isinstance(test, n.Const):
        if not test.value:
            ctx.skip_comments(node.body[-1].end_lineno or 0)
        _body(ctx, node.body if test.value else node.orelse)
        ctx.skip_comments(node.end_lineno or 0)
        return
    ends: list[Names] = []

    def branch(body: list[ast.stmt], holds: n.Expr) -> tuple[n.Block, Names]:
        mark = ctx.names.mark()
        with ctx.block(holds) as out:
            _body(ctx, body)
            bound = ctx.names.since(mark)
        if falls_through(tuple(out)):
            ends.append(bound)
        return tuple(out), bound

    then, then_names = branch(node.body, test)
    otherwise, other_names = branch(node.orelse, negation(test))
    stmt = n.If(test, then, otherwise, ctx.loc)
    variables.join(ctx, stmt, node, ends, [then_names, other_names])
    if len(ends) == 1:
        ctx.assume(test if falls_through(then) else negation(test))


def _is_range(ctx: Context, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return False
    with ctx.block():  # it drops whatever the callee's expression emits
        root = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        is_known = isinstance(ctx.value(root), Static)
        return is_known and ctx.value(node.func) == Static(range)


def _range(ctx: Context, node: ast.expr) -> tuple[n.Expr, n.Expr, n.Expr]:
    assert isinstance(node, ast.Call)
    given = list(map(as_scalar, operands(ctx, node.args)))
    if not 1 <= len(given) <= 3 or FLOAT in map(type_of, given) or node.keywords:
        raise Invalid("range takes one to three integers")
    given = [convert(each, INT) for each in given]
    start, stop = given[:2] if len(given) > 1 else (ZERO, given[0])
    validation.check_step(step := given[2] if len(given) == 3 else ONE)
    return start, stop, step


def _for(ctx: Context, node: ast.For) -> None:
    with ctx.at(node.iter):
        start, stop, step = _range(ctx, node.iter)
    if not isinstance(node.target, ast.Name):
        hint = "write for i in range(...)"
        raise Invalid("a for loop counts with one name", hint, "syntax")
    name = node.target.id
    variables.enter_loop(ctx, node)
    with ctx.block() as out:
        # Python lets the variable outlive the loop and change inside it; a counter does not.
        is_assigned = name in stored_names(*node.body)
        if is_assigned or isinstance(ctx.names.get(name), Variable):
            variables.assign(ctx, name, var := ctx.temporary(f"{name}_counter", INT))
        else:
            var = n.Var(ctx.new_name(name, "counter"), INT)
            ctx.names[name] = Variable(var, ctx.depth)
            if ctx.kind:
                multiples = map(ctx.known_multiple, (start, step))
                ctx.counter_multiples[var] = math.gcd(*multiples)
        _body(ctx, node.body)
        inside = ctx.names.since(ctx.loops.pop().mark)
    loop = n.For(var, start, stop, step, tuple(out), ctx.loc)
    variables.join(ctx, loop, node, [{}], [inside])


def _depends_on_the_run(ctx: Context) -> bool:
    """Whether this line is in a run-time branch of a loop that is written out."""
    return ctx.loops[-1].unrolled_at not in (None, ctx.depth)


def _unrolled(ctx: Context, node: ast.For) -> None:
    loc, rest = ctx.loc, node.orelse
    with ctx.at(node.iter):
        items = loop_items(ctx, node)
    variables.enter_unrolled_loop(ctx, node)
    for index, item in enumerate(items):
        start, ctx.loc = len(ctx.out), loc
        bind_item(ctx, node, item)
        if index:
            ctx.repeat_comments(node.iter.end_lineno or node.lineno)
        _body(ctx, node.body)
        if falls_through(tuple(ctx.out[start:])):
            continue
        last = ctx.out[-1]
        if isinstance(last, (n.Break, n.Continue)):
            ctx.out.pop()
        if not isinstance(last, n.Continue):
            rest = []
            break
    ctx.loops.pop()
    ctx.skip_comments(node.body[-1].end_lineno or 0)
    _body(ctx, rest)
    ctx.skip_comments(node.end_lineno or 0)


def _while(ctx: Context, node: ast.While) -> None:
    variables.enter_loop(ctx, node)
    with ctx.block() as out:
        test = condition(ctx, node.test)
        if out:  # the condition has calls, which have to run in every iteration
            variables.note_break(ctx)
            ctx.emit(n.If(negation(test), (n.Break(ctx.loc),), (), ctx.loc))
            test = n.Const(True)
        _body(ctx, node.body if test != n.Const(False) else [])
        mark, breaks, _ = ctx.loops.pop()
        inside = ctx.names.since(mark)
    ends = breaks if test == n.Const(True) else [{}]
    variables.join(ctx, n.While(test, tuple(out), ctx.loc), node, ends, [inside])
