"""`check` proves bounds or shows the fault, and says what is left."""

import json
import subprocess
import sys
import textwrap

import pytest
from cli.calling import ascgen
from support import EXAMPLES, shared, write_kernel

from ascgen.driver.loader import load
from ascgen.driver.probing.study import study_kernel
from ascgen.hw.chips import DEFAULT_CHIP

pytestmark = pytest.mark.slow

HEAD = """
N, M = asc.dim("n", min=1), asc.dim("m", min=1, max=100)

@asc.kernel(cores=1, sync="auto")
def k(x: asc.In[asc.i32, N], z: asc.In[asc.i32, M], y: asc.PartialOut[asc.i32, N], flag: asc.i32):
    a = asc.buffer(asc.i32, 2000)
    asc.fill(a, 0)
"""
FIRST = 9  # the line of a body's first statement


def check(folder, body, *options, head=HEAD):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    path = write_kernel(folder, f"{head}{body}\n")
    return path, *ascgen("check", *options, path)


def pasted(path, err):
    """What the case that `err` prints gives, as the only check."""
    case = err.split("as a case to paste:\n")[1].split("\n\n")[0]
    path.write_text(f"{path.read_text()}\n{case}\n")
    return ascgen("test", path)


# No boundary size shows these. Each has the smallest input that does.
HIDDEN = {
    "two dims at once": ("if N <= 50:\n    v = a[: N * M]", "k(n=45, m=45)"),
    "one size in the middle": ("v = a[: 2001 if N * 3 == 87 else 8]", "k(n=29, m=1)"),
    "behind a switch": (
        "if flag == 5:\n    v = z[N // 23 % 2 * M]",
        "k(n=23, m=6, flag=5)",
    ),
    "beside an index from data": (
        "v = z[x[0]]\nw = x[1 + N // 19 - min(N, 1) + N // 19 * N]",
        "k(n=19, m=",
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_the_smallest_sizes_are_found_and_can_be_pasted(tmp_path, name):
    body, case = HIDDEN[name]
    path, status, _, err = check(tmp_path, body)
    assert status == 1 and err.startswith("error[out-of-bounds]"), err
    assert f"case: {case}" in err
    again = pasted(path, err)
    assert again.status == 1 and again.err.splitlines()[:2] == err.splitlines()[:2]


def test_a_fault_in_a_late_launch_is_shown(tmp_path):
    path, status, _, err = check(tmp_path, "v = a[asc.epoch() % 64 * 100]")
    assert status == 1 and "index 2000 is outside a" in err and ", launch 20\n" in err
    assert "index 2000 is outside a" in pasted(path, err).err


SHAPED = """
N, M = asc.dim("n", max=4000), asc.dim("m", max=50)

@asc.kernel(cores=1, sync="auto")
def k(x: asc.In[asc.i32, {}], z: asc.In[asc.i32, N, M], at: asc.i32):
"""


@pytest.mark.parametrize("shape, least", [("N // M", 1), ("N << (M - 3)", 3)])
def test_the_sizes_that_break_a_bound_give_each_shape_a_value(tmp_path, shape, least):
    head = SHAPED.format(shape)
    _, status, _, err = check(tmp_path, "v = x[0]\nw = z[at, 0]", head=head)
    assert status == 1 and "index 0 is outside x, which has length 0" in err
    assert f"case: k(n=0, m={least}" in err


def test_a_kernel_with_an_error_is_not_called_in_bounds(tmp_path, monkeypatch):
    """Ctrl-C prints the remarks, whatever has been found."""
    claims = []
    monkeypatch.setattr(
        "ascgen.driver.static.statement",
        lambda name, verdict, more: claims.append(more),
    )
    _, status, _, _ = check(tmp_path, "v = x[N]")
    assert (status, claims) == (1, [[]])


# Each is right for a caller that keeps a promise, and generated data does not keep it.
PROMISES = {
    "an id": "v = z[x[0]]",
    "a scalar id": "v = z[flag]",
    "a count": "for i in range(flag):\n    v = x[i]",
    "a count that a branch tests": "for i in range(64):\n    if i < flag:\n        v = x[i]",
    "a count that looks like a switch": "if flag > 3:\n    v = x[3]",
    "a sentinel": "i = 0\nwhile x[i] != 0:\n    i += 1",
    "a sentinel and a break": "for i in range(2 * N):\n    if x[i] == 0:\n        break",
    "indices of a gather": "b = asc.buffer(asc.i32, 16)\nasc.copy(b[:1], x[:1])\nasc.gather(b[8:9], a[:1], b[:1])",
    "one of two modes": "b = asc.buffer(asc.i32, 8)\nif flag == 4:\n    asc.fill(b, 1)\n"
    "if flag == 5:\n    asc.fill(b, 2)\nasc.copy(y[:1], b[:1])",
}


@pytest.mark.parametrize("name", PROMISES)
def test_generated_data_raises_no_false_alarm(tmp_path, name):
    _, status, out, _ = check(tmp_path, PROMISES[name], "--json")
    assert status == 0
    assert {each["code"] for each in json.loads(out)["diagnostics"]} <= {"unchecked"}


ROLES = """
READY = asc.flags(1)
asc.constrain(asc.RANKS == 2)

@asc.kernel(cores=1)
def k(sends: asc.i32):
"""


def test_ranks_that_need_different_scalars_raise_no_false_alarm(tmp_path):
    body = """
        if sends:
            asc.signal(READY.at(1 - asc.rank())[0], asc.epoch())
        else:
            asc.wait_until(READY[0] >= asc.epoch())
        """
    _, status, out, err = check(tmp_path, body, head=ROLES)
    assert (status, err) == (0, "")
    assert "not reported, because generated data may be the cause: deadlock at" in out


SECOND_STEP = """
TURNS = asc.window(asc.i32, 2, 8)

@asc.kernel(cores=1)
def first():
    TURNS[asc.epoch(TURNS) % 2, 0] = 1

@asc.kernel(cores=1)
def k(x: asc.In[asc.i32, 1]):
"""


def test_a_kernel_that_only_follows_another_raises_no_false_alarm(tmp_path):
    body = "v = x[asc.epoch(TURNS) % 2]"
    _, status, out, _ = check(tmp_path, body, head=SECOND_STEP)
    assert status == 0 and "k: no boundary sizes, because another kernel shares" in out


WHOLE = HEAD.replace("PartialOut", "Out")
FLOORED = {
    "in UB": "if flag: asc.fill(a, 1)\n    asc.copy(y[8 * t : 8 * t + 8], a[:8])",
    "around the store": "if flag: asc.copy(y[8 * t : 8 * t + 8], a[:8])\n"
    "    else: asc.copy(y[8 * t : 8 * t + 8], a[8:16])",
}


@pytest.mark.parametrize("name", FLOORED)
def test_a_branch_on_an_input_leaves_boundary_sizes_on(tmp_path, name):
    body = f"for t in range(N // 8):\n    {FLOORED[name]}"
    _, status, _, err = check(tmp_path, body, head=WHOLE)
    assert status == 1 and "the kernel does not write y[" in err


LEFT = {
    "v = z[x[0]]": f"bounds not proved at {{0}}:{FIRST} (data chooses them)\n"
    f"  k: no boundary sizes, because data chooses an address at {{0}}:{FIRST}\n",
    "v = x[0 if N < 2**40 else N]": f"bounds not proved at {{0}}:{FIRST} (they may fail at sizes that are too large",
    "v = x[min(N * 16, N - 1)]": f"in bounds for all sizes, unless an integer overflows or is divided by zero at {{0}}:{FIRST}\n",
    "s = 1\nfor i in range(min(N, 9)):\n    s = 2 * s % 7\nv = a[2000 if s == 3 else 0]": f"bounds not proved at {{0}}:{FIRST + 3} (the solver cannot rule",
}


@pytest.mark.parametrize("body", LEFT)
def test_the_summary_says_what_is_left_and_why(tmp_path, body):
    path, status, out, err = check(tmp_path, body)
    assert status == 0 and "out-of-bounds" not in err
    assert f"  k: {LEFT[body].format(path)}" in out
    assert "accesses are in bounds" not in out


def test_more_effort_proves_what_the_solver_gave_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr("ascgen.analysis.bounds.solver._BUDGET", 2000)
    body = "for i in range(N):\n    v = x[i]\nfor j in range(M):\n    w = z[j]"
    path, status, out, err = check(tmp_path, body)
    assert (status, err) == (
        0,
        "",
    ) and f"{path}:{FIRST + 3} (the solver gave up)" in out
    assert "accesses are in bounds" in check(tmp_path, body, "--effort", 20)[2]


@pytest.mark.parametrize("name", ["add", "ring", "rms_norm_quant"])
def test_the_examples_are_proved_in_bounds(tmp_path, name):
    path = tmp_path / f"{name}.ir"
    path.write_text(ascgen("ir", EXAMPLES / f"{name}.py").out)
    status, out, err = ascgen("check", path)
    assert (status, err) == (0, "") and "accesses are in bounds\n" in out


@pytest.mark.parametrize(
    "name, code",
    [
        ("search/two_dims_overflow", "out-of-bounds"),
        ("search/flag_disables_boundary_sizes", "out-of-bounds"),
        ("search/build_hides_suspect", "pipe-race"),
        ("defaults/suspected_race", "pipe-race"),
    ],
)
def test_faults_from_outside_need_no_case(tmp_path, name, code):
    text = shared("cases", f"{name}.py").read_text()
    path = tmp_path / "kernel.py"
    path.write_text(text[: text.rindex("\n@")])
    status, _, err = ascgen("check", path)
    assert status == 1 and err.startswith(f"error[{code}]")


def test_a_static_build_does_not_load_the_solver(tmp_path):
    arguments = ["build", "--static", "-o", str(tmp_path), str(EXAMPLES / "add.py")]
    script = f"import sys; from ascgen.cli.main import main; main({arguments}); print(list(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "'ascgen.analysis.verdicts'" in loaded
    assert "'z3'" not in loaded and "analysis.bounds" not in loaded


STEPS = """
N, T = asc.dim("n", max=64), asc.dtype_var("T", asc.f32, asc.f16)

@asc.kernel(cores=1)
def k(x: asc.In[T, N], y: asc.PartialOut[asc.i32, N]):
    kept = 0
    for i in range(N):
        if x[i] > 0.0:
            y[min(kept, i)] = 1
            kept += 2 if x.dtype == asc.f16 else -2
"""


def test_an_invariant_that_fails_for_one_dtype_still_serves_another(tmp_path):
    with load(str(write_kernel(tmp_path, STEPS))) as compiled:
        falling, rising = study_kernel(compiled.module, "k", DEFAULT_CHIP, 1).values()
    assert falling.unproved and not rising.unproved
