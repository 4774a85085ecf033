"""Judges a try whose case expects a requirement to fail.

At other sizes, or with other data, its input may no longer be bad. The kernel then rightly
accepts it, and works on tensors that the case may have filled with anything.
"""

from __future__ import annotations

from collections.abc import Sequence

from ascgen.driver.search.maker import Made
from ascgen.driver.search.parameters import Parameter
from ascgen.driver.search.tries import Call
from ascgen.ir import nodes as n
from ascgen.ir.kernel_usage import size_names
from ascgen.sim.replays import Found


def accepts_bad_input(made: Made, found: Found) -> bool:
    """Whether a requirement did not fail, though the case is certain that it must."""
    return any(made.trial.cases[at - 1].certain for at in _missed(made, found))


def may_be_good_input(
    call: Call, made: Made, found: Found, parameters: Sequence[Parameter]
) -> bool:
    """Whether the reports may come only from an input that is not bad."""
    missed, ranks = _missed(made, found), made.trial.ranks
    doubtful = [
        at
        for at, case in enumerate(made.trial.cases, 1)
        if case.error and not case.certain
        # Without error_ranks, one rank that refuses hides another that does not.
        if at in missed or (ranks > 1 and case.error_ranks is None)
    ]
    if not doubtful or accepts_bad_input(made, found):
        return False
    # What a requirement is there to prevent still counts, unless its condition has changed.
    codes = dict.fromkeys(each.code for each in made.launches)
    statements = (stmt for code in codes for stmt in code.usage.statements)
    requirements = [stmt for stmt in statements if isinstance(stmt, n.Require)]
    tested = {name for each in requirements for name in _operands(each.condition)}
    for each in parameters:
        is_new = each.of(call) not in each.listed
        if is_new and (not each.sizes or each.sizes.keys() & tested):
            return True
    faults = {"out-of-bounds"}
    # An input that is bad on only some ranks breaks the promise of uniform=True.
    if not any(each.uniform for each in requirements):
        faults.add("deadlock")
    return not any(d.code in faults for d, _ in found)


def _operands(expr: n.Expr) -> set[str]:
    """The sizes that it computes with. The shape of a tensor that it loads from is none of them."""
    if isinstance(expr, n.Apply):
        return {name for arg in expr.args for name in _operands(arg)}
    return set() if isinstance(expr, n.Load) else size_names(expr)


def _missed(made: Made, found: Found) -> list[int]:
    """The launches whose error did not come. That report alone has the case's own line."""
    return [at for d, at in found if d.loc == made.trial.maker.loc]
