"""A try as text: for `--replay`, and as a case to paste."""

from __future__ import annotations

import ast
import itertools
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from ascgen.driver import UsageError
from ascgen.driver.running.case_calls import MAX_LAUNCHES
from ascgen.driver.search.edges import KINDS, Edges
from ascgen.driver.search.tries import Call, CaseFunction, Try, literal
from ascgen.ir.diagnostics import listing
from ascgen.ir.types import DTYPES

_EXAMPLE = "rows(n=8); 2 * rows(n=16); edges=zeros; seed=3"


def _listed(call: Call, name: str) -> int:
    """Which of the function's listed calls has this value."""
    values = (maker.params[name] for maker in call.function.listed)
    return next(i for i, value in enumerate(values) if value is call.params[name])


def _runs(attempt: Try) -> Iterator[tuple[Call, int]]:
    for _, group in itertools.groupby(attempt.calls, id):
        calls = list(group)
        yield calls[0], len(calls)


def text_of(attempt: Try) -> str:
    parts = []
    for call, count in _runs(attempt):
        params = (
            f"{name}={literal(value) or f'listed[{_listed(call, name)}]'}"
            for name, value in call.params.items()
        )
        times = f"{count} * " if count > 1 else ""
        parts.append(f"{times}{call.function.name}({', '.join(params)})")
    if attempt.edges:
        parts.append(f"edges={attempt.edges}")
    parts.append(f"seed={attempt.seed}")
    return "; ".join(parts + ["graph"] * attempt.graph)


def parse(text: str, functions: Sequence[CaseFunction]) -> Try:
    """The inverse of `text_of`. Nothing in `text` is run."""
    calls: list[Call] = []
    known: dict[str, Call] = {}
    seed, edges, graph = 0, None, False
    try:
        for stmt in ast.parse(text.strip()).body:
            count = 1
            match stmt:
                case ast.Assign([ast.Name("seed")], ast.Constant(int(seed))):
                    continue
                case ast.Assign([ast.Name("edges")], value):
                    edges = _edges(value)
                    continue
                case ast.Expr(ast.Name("graph")):
                    graph = True
                    continue
                case ast.Expr(ast.BinOp(ast.Constant(int(count)), ast.Mult(), node)):
                    pass
                case ast.Expr(node):
                    pass
                case _:
                    raise ValueError
            if not isinstance(node, ast.Call) or node.args or count > MAX_LAUNCHES:
                raise ValueError
            calls += [known.setdefault(ast.dump(node), _call(node, functions))] * count
        if not calls:
            raise ValueError
    except (ValueError, SyntaxError, TypeError, IndexError, RecursionError):
        raise UsageError(f"--replay takes a text such as '{_EXAMPLE}'") from None
    return Try(tuple(calls), seed, edges, graph)


def _edges(node: ast.expr) -> Edges:
    if not isinstance(node, ast.Name):
        numbers = tuple(ast.literal_eval(node))
        if not all(type(each) in (int, float) for each in numbers):
            raise ValueError
        return numbers or None
    if node.id not in KINDS:
        raise UsageError(f"in --replay, edges must be {listing(KINDS, 'or')}")
    return node.id


def _call(node: ast.Call, functions: Sequence[CaseFunction]) -> Call:
    name = ast.unparse(node.func)
    if not (function := next((each for each in functions if each.name == name), None)):
        names = listing([each.name for each in functions]) or "none"
        raise UsageError(f"--replay names {name}, but the case functions are {names}")
    wanted = list(function.listed[0].params)
    if sorted(each.arg or "" for each in node.keywords) != sorted(wanted):
        names = listing(wanted) or "no parameters"
        raise UsageError(f"in --replay, {name} takes {names}")
    given = {each.arg: each.value for each in node.keywords}
    return Call(function, {key: _value(given[key], function, key) for key in wanted})


def _value(node: ast.expr, function: CaseFunction, name: str) -> Any:
    match node:
        case ast.Subscript(ast.Name("listed"), ast.Constant(int(index))):
            return function.listed[index].params[name]
    value = _evaluated(node)
    # Calls are compared by the identity of their values.
    same = (each.params[name] for each in function.listed)
    return next((each for each in same if literal(each) == repr(value)), value)


def _evaluated(node: ast.expr) -> Any:
    match node:
        case ast.Attribute(ast.Name("asc"), dtype) if dtype in DTYPES:
            return DTYPES[dtype]
        case ast.Tuple(items):
            return tuple(map(_evaluated, items))
        case ast.List(items):
            return list(map(_evaluated, items))
    return ast.literal_eval(node)


def case_to_paste(attempt: Try, singles: set[int], has_state: bool) -> str:
    """A listed case that makes the same launches, for the end of the file.

    `singles` holds the ids of the calls that return a single launch.
    """
    owner, head = attempt.calls[0].function, ""
    home = owner.home
    edges = f", {attempt.edges!r}".replace("'", '"') if attempt.edges else ""
    rng = f"asc.generator({attempt.seed}{edges})"
    restarts = attempt.graph and not has_state
    lines = [] if restarts else [f"rng = {rng}"]
    for call, count in _runs(attempt):
        made = _python(call, rng if restarts else "rng", home)
        if attempt.graph and has_state:
            lines.append(f"yield from asc.replayed(*({made} for _ in range({count})))")
            continue
        step = f"yield {made}" if id(call) in singles else f"yield from {made}"
        if call.function.kernel is not owner.kernel:
            head, other = "import dataclasses\n\n", _kernel(call.function, home)
            step = (
                f"for case in {f'[{made}]' if id(call) in singles else made}:\n"
                f"    yield dataclasses.replace(case, kernel=case.kernel or {other})"
            )
        if count > 1:
            step = f"for _ in range({count}):\n{textwrap.indent(step, '    ')}"
        lines.append(step)
    body = textwrap.indent("\n".join(lines), "    ")
    return f"{head}@{_kernel(owner, home)}.case()\ndef found(rng):\n{body}"


def _kernel(function: CaseFunction, home: dict[str, Any]) -> str:
    names = (name for name, value in home.items() if value is function.kernel)
    return next(names, function.kernel.name)


def _python(call: Call, rng: str, home: dict[str, Any]) -> str:
    """What has no name in the file is reached through the kernel's list of cases."""
    function = call.function

    def listed(index: int) -> str:
        position = function.position(function.listed[index])
        return f"{_kernel(function, home)}.cases[{position}]"

    own = function.listed[0].function
    names = (name for name, value in home.items() if value is own and name != "found")
    params = (
        f"{name}={literal(value) or f'{listed(_listed(call, name))}.params[{name!r}]'}"
        for name, value in call.params.items()
    )
    return f"{next(names, f'{listed(0)}.function')}({', '.join([rng, *params])})"
