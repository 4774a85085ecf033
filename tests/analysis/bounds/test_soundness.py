"""Nothing that can leave its bounds is proved. Python and the interpreter say what can."""

import itertools
import os
import re

import numpy as np
import pytest
import random_indices
from support import write_kernel

from ascgen.analysis.bounds.data_flow import DataFlow
from ascgen.analysis.bounds.formulas import at_most, equal
from ascgen.analysis.bounds.proofs import Proof
from ascgen.analysis.bounds.solver import Solver
from ascgen.analysis.bounds.values import Values, unknown
from ascgen.analysis.bounds.walker import walk_kernel
from ascgen.analysis.inputs import Inputs
from ascgen.driver.loader import load
from ascgen.driver.running.generated_inputs import Launcher
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sizes.polynomial import term

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("ASCGEN_SEED", 0))
MEANINGS = {
    **{op: f"a {op} b" for op in ("*", "//", "%", "&", "|", "^", "<<", ">>")},
    "min": "min(a, b)",
    "max": "max(a, b)",
    "cdiv": "-(-a // b)",
    "align_up": "-(-a // b) * b",
}


@pytest.mark.parametrize("op", MEANINGS)
def test_an_operator_has_the_value_that_python_gives(op):
    rng, solver = np.random.default_rng(SEED), Solver(effort=10)
    for _ in range(8):
        a, b = int(rng.integers(-40, 40)), int(rng.choice([-7, -2, -1, 1, 2, 3, 12]))
        b = abs(b) if op in ("<<", ">>") else b
        wanted = eval(MEANINGS[op])
        x, y = (
            unknown((v - int(rng.integers(20)), v + int(rng.integers(20))))
            for v in (a, b)
        )
        for left, right in (x, y), (x, term(b)), (term(a), y):
            result, given = Values().apply(op, left, right), [equal(x, a), equal(y, b)]
            assert result.range[0] <= wanted <= result.range[1]
            assert solver.solve([*given, equal(result, wanted)], [x]), (a, b)
            if op not in "&|^" or right is not y or min(a, b) >= 0:
                assert solver.follows(given, equal(result, wanted)), (a, b)


def test_of_many_goals_only_those_that_follow_are_proved():
    a, b, c = (unknown((0, 100)) for _ in range(3))
    # The newest atom of the last part is c, which no goal has.
    path = [at_most(b, a), at_most(a, 50), at_most(a + c, 10)]
    goals = [at_most(b, most) for most in (9, 10, 49, 50, 60)] + [at_most(1, b), False]
    assert Solver().following_linearly(path, goals, False) == {True, *goals[3:5]}
    assert Solver().following_linearly(path, goals) == {True, *goals[1:5]}


def unproved_lines(compiled, kernel):
    paths = walk_kernel(compiled.module, kernel, DEFAULT_CHIP)
    proof = Proof(paths, DataFlow(paths), Solver(effort=2))
    proof.start()
    unproved = proof.bounds() + proof.arithmetic()
    lines = {False: set(), True: set()}
    for each in unproved:
        lines[each.obligation.arithmetic].add(each.obligation.site.loc.line)
    return lines[False], lines[True]


def marked(path, comment):
    lines = enumerate(path.read_text().splitlines(), 1)
    return {number for number, text in lines if text.endswith(comment)}


def faults(compiled, launches):
    launcher = Launcher(compiled, compiled.program.kernels[0], DEFAULT_CHIP)
    runs = filter(None, map(launcher.run, launches))
    return {(found.code, found.line) for run in runs for found, _ in run.found}


def test_no_index_that_is_off_by_one_is_proved(tmp_path):
    rng, fitting, proved = np.random.default_rng(SEED), 0, 0
    launches = [
        Inputs({"n": n, "m": m}, cores=cores)
        for n, m, cores in itertools.product(*random_indices.SIZES.values())
    ]
    for number in range(int(os.environ.get("ASCGEN_KERNELS", 5))):
        source = random_indices.program(rng, "k")
        seen = random_indices.observed(source, "k")
        text = random_indices.HEAD + random_indices.with_indices(source, seen)
        path = write_kernel(tmp_path, text, f"k{number}.py")
        wrong, right = marked(path, "# off by one"), marked(path, "# fits")
        with load(str(path)) as compiled:
            unproved, _ = unproved_lines(compiled, compiled.module.kernels[0])
            assert wrong <= unproved, f"{sorted(wrong - unproved)} in\n{text}"
            assert {line for _, line in faults(compiled, launches)} <= wrong
        fitting, proved = fitting + len(right), proved + len(right - unproved)
    assert proved > fitting / 3 > 10


HEAD = """
N, M = asc.dim("n", min=1, max=40), asc.dim("m", min=2, max=6, multiple_of=2)
W = asc.window(asc.i32, asc.RANKS, 8)
asc.constrain(M <= N, asc.RANKS <= 4)

@asc.func
def clipped(count, most):
    if count > most:
        return most
    return max(count, 0)

@asc.func
def first_above(least, found):
    for i in range(N):
        if i > least:
            return found
    return 0

@asc.kernel(cores=2, sync="auto", ranks_per_server=2)
def k(x: asc.In[asc.i32, N], rows: asc.In[asc.i32, N, M], bias: asc.In[asc.i32, 8] | None, at: asc.i32):
    a, mask = asc.buffer(asc.i32, 128), asc.buffer(asc.u8, 8)
    e = asc.event(asc.V, asc.MTE2, slots=2)
    asc.fill(a, asc.core())
"""
# Of each {right|wrong}, the first is in bounds and the second is not.
BODIES = {
    "a dim's least": "v = x[{1|2}]",
    "a constraint": "v = x[M - {1|0}]",
    "a multiple": "for i in range(0, M, {2|4}): v = rows[0, i + 1 + {0|2}]",
    "a ragged tile": "for s in range(0, N, 8): asc.copy(a[: min(8, N - s)], x[s : {min(s + 8, N)|s + 8}])",
    "a ceiling": "for t in range({N // 8|asc.cdiv(N, 8)}): v = x[8 * t + 7]",
    "a slice that ends early": "v = x[{M // 2|M} : N // 2]",
    "a slice's step": "v = x[::3][{(N - 1) // 3|N // 3}]",
    "a flat index": "for r in range(N): v = rows.reshape(N * M)[r * M + M - {1|0}]",
    "a reshape": "v = x[: N // {2 * 2|3 * 3}].reshape(N // 2, 2)",
    "wider elements": "v = rows.view(asc.i64)[0, M // 2 - {1|0}]",
    "equal shapes": "asc.copy(a[: {N|N // 2 * 2}], x)",
    "a mask": "asc.compare(mask, a[: N + {24|25}] == 0)",
    "a slot": "s = (N + asc.rank()) % {2|3}; e[s].set(); e[s].wait()",
    "a late epoch": "v = x[0 if asc.epoch() > {0|2} else N]",
    "the last rank": "v = W[asc.rank() + {0|1}]",
    "a peer on the server": "v = W.at({asc.rank() ^ 1|(asc.rank() + 1) % asc.RANKS})",
    "a peer of the NIC": "asc.rdma_put(W.at((asc.rank() + {1|2}) % asc.RANKS)[asc.rank()], W[asc.rank()])",
    "a short circuit": "v = N > {8|7} and x[8] > 0",
    "a helper": "v = x[clipped(at, N - {1|0})]",
    "a requirement": 'asc.require(0 <= at {<|<=} N, "bad"); v = x[at]',
    "a requirement's message": 'asc.require(N != 9, f"{{x[{8|9}]}}")',
    "a count of iterations": "c = {0|1}\nfor i in range(N):\n    if x[i] > 0:\n        v = x[c]\n        c += 1",
    "a pair of variables": "s, left = 0, N + {0|1}\nwhile left > 0:\n    size = min(left, 3)\n"
    "    v = x[s : s + size]\n    s += size\n    left -= size",
    "after a loop": "s = 0\nfor i in range(N):\n    s += 2\nv = x[s // 2 - {1|0}]",
    "after a break": "last = 0\nfor i in range(N + 1):\n    if i == N{| + 1}:\n        break\n    last = i\nv = x[last]",
    "set before a break": "s = 0\nfor i in range(N):\n    if i == 2:\n        s = N - {1|0}\n        break\nv = x[s]",
    "set before a continue": "s = 0\nfor i in range(N):\n    v = x[s]\n    if i == 0:\n"
    "        s = N - {1|0}\n        continue\n    s = 0",
    "returned from a loop": "v = x[first_above(1, N - {1|0})]",
    "the best so far": "best = 0\nfor i in range(N + {0|1}):\n    if i >= at:\n        best = i\nv = x[best]",
    "a wrapped slot": "s = 0\nfor i in range(N):\n    v = rows[i, s]\n    s += 1\n    if s {>=|>} M:\n        s = 0",
    "an overflow": "v = x[(N << {57|60} >> {57|60}) - 1]",
    "an overflow before a load": "v = x[N] if N << {57|60} < 0 else 0",
    "an overflow in a short circuit": "big = N << {57|60}; v = big < 0 and x[N] > 0",
    "a division by zero": "v = x[0 * (5 // (N - {1|2}))]",
}


@pytest.mark.parametrize("name", BODIES)
def test_each_check_of_the_interpreter_is_an_obligation(tmp_path, name):
    launches = [
        Inputs({"n": n, "m": m}, {"at": n}, absent, ranks=ranks)
        for n, m in [(2, 2), (3, 2), (8, 6), (9, 6), (40, 4)]
        for absent, ranks in [((), 2), (("bias",), 4)]
    ]
    for side in 1, 2:
        body = re.sub(r"\{([^{}|]*)\|([^{}|]*)\}", rf"\{side}", BODIES[name])
        body = body.replace("{{", "{").replace("}}", "}").replace("\n", "\n    ")
        path = write_kernel(tmp_path, f"{HEAD}    {body}\n", f"side{side}.py")
        with load(str(path)) as compiled:
            bounds, arithmetic = unproved_lines(compiled, compiled.module.kernels[0])
            codes = "out-of-bounds", "unreachable-peer", "int-overflow"
            shown = {each for each in faults(compiled, launches) if each[0] in codes}
        assert bool(shown) == bool(bounds | arithmetic) == (side == 2), body
        for code, line in shown:
            assert line in (arithmetic if code == "int-overflow" else bounds)


def test_an_optional_tensor_has_to_be_there(tmp_path):
    """The front end allows no other use, but an IR file can have one."""
    source = write_kernel(tmp_path, HEAD + "    if bias is not None: v = bias[0]\n")
    with load(str(source)) as compiled:
        assert unproved_lines(compiled, compiled.module.kernels[0]) == (set(), set())
        path = tmp_path / "kernel.ir"
        path.write_text(compiled.text.replace("if given(bias)", "if n > 3"))
    with load(str(path)) as compiled:
        [(code, line)] = faults(
            compiled, [Inputs({"n": 4, "m": 2}, {}, ("bias",), ranks=2)]
        )
        assert code == "out-of-bounds"
        assert unproved_lines(compiled, compiled.module.kernels[0])[0] == {line}
