"""What `build --static` proves, reports and leaves open, with no case at all."""

import json
import textwrap

import pytest
from support import EXAMPLES, write_kernel

from ascgen.cli.main import main

HEAD = """
N = asc.dim("n")

@asc.kernel(cores=2)
def k(x: asc.In[asc.f32, N, 64], y: asc.InOut[asc.f32, asc.CORES, N, 64], pick: asc.In[asc.i32, 2]):
    a = asc.buffer(asc.f32, 2, 64)
    own = y[asc.core()]
    e = asc.event(asc.MTE3, asc.MTE2, slots=2)
"""


@pytest.fixture
def run(tmp_path, capsys):
    """The status, the stdout and the stderr of a command on HEAD and a body."""

    def run(body, *command, head=HEAD):
        body = textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")
        path = write_kernel(tmp_path, head + body)
        run.lines = path.read_text().splitlines()
        status = main(
            [*(command or ["build", "--static", "-o", str(tmp_path)]), str(path)]
        )
        return status, *capsys.readouterr()

    return run


# The failing body, whose marked line has the report; the code; and what fixes it.
BUGS = {
    "a race that needs a thousand rows": (
        """
        if N > 1000:
            asc.copy(a[0], x[0])  # here
            asc.copy(own[0], a[0])
        """,
        "pipe-race",
        ("    asc.copy(own", "    asc.sync(asc.MTE2, asc.MTE3); asc.copy(own"),
    ),
    "a race through GM": (
        """
        if N > 0:
            asc.fill(a, 1)
            asc.barrier()
            asc.copy(own[N - 1], a[0])  # here
            asc.copy(a[1], own[0])
        """,
        "pipe-race",
        ("    asc.copy(a[1]", "    asc.sync(asc.MTE3, asc.MTE2); asc.copy(a[1]"),
    ),
    "stores of two turns overlap": (
        """
        asc.fill(a, 1)
        asc.barrier()
        for i in range(N - 1):
            asc.copy(own[i : i + 2], a)  # here
        """,
        "pipe-race",
        ("range(N - 1)", "range(0, N - 1, 2)"),
    ),
    "a slot is reused an iteration early": (
        """
        e[0].set()
        e[1].set()
        for i in range(N):
            e[i % 2].wait()
            asc.copy(a[0], x[i])  # here
            asc.sync(asc.MTE2, asc.MTE3)
            asc.copy(own[i], a[0])
            e[i % 2].set()
        e[0].wait()
        e[1].wait()
        """,
        "pipe-race",
        ("a[0]", "a[i % 2]"),
    ),
    "a barrier in one branch": (
        """
        asc.fill(a, 1)  # here
        if pick[0] > 0:
            asc.barrier(asc.V)
        asc.abs(a, a)
        """,
        "pipe-race",
        ("asc.abs", "else: asc.barrier(asc.V)\n        asc.abs"),
    ),
    "a wait in one branch": (
        """
        asc.fill(a, 1)
        asc.sync(asc.V, asc.MTE3)
        e[0].set()  # here
        if N != 7:
            e[0].wait()
        """,
        "event-misuse",
        ("e[0].set()", "if N != 7: e[0].set()"),
    ),
    "an operand that some sizes misalign": (
        """
        asc.fill(a[0, N % 8 :], 1)  # here
        """,
        "misaligned",
        ("N % 8 :", "N % 8 * 8 :"),
    ),
    "cores that make different numbers of turns": (
        """
        for i in range(asc.core(), N, asc.CORES):
            asc.sync_cores()  # here
        """,
        "deadlock",
        ("range(asc.core(), N,", "range(0, N,"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_reported_with_the_sizes_that_show_it(run, bug):
    body, code, _ = BUGS[bug]
    status, _, err = run(body)
    (line,) = (number for number, text in enumerate(run.lines, 1) if "# here" in text)
    assert status == 1 and err.startswith(f"error[{code}]")
    assert f"{line} | " in err and "a generated test input" in err


@pytest.mark.parametrize("bug", BUGS)
def test_the_fixed_kernel_is_proved(run, bug):
    body, _, fix = BUGS[bug]
    status, out, err = run(body.replace(*fix))
    assert (status, err) == (0, "") and "k: proved for all sizes" in out


@pytest.mark.slow
@pytest.mark.parametrize("name", ["add", "add_auto", "ring", "kv_shuffle", "dispatch"])
def test_the_examples_are_proved(tmp_path, capsys, name):
    assert (
        main(["build", "--static", "-o", str(tmp_path), str(EXAMPLES / f"{name}.py")])
        == 0
    )
    out, err = capsys.readouterr()
    assert "proved for all sizes: no race within a core" in out and not err
    assert ("asc.distinct" in out) == (name in ("kv_shuffle", "dispatch"))


def test_what_cannot_happen_is_no_error_even_if_it_is_not_proved(run):
    status, out, err = run("""
        asc.fill(a, 1)
        if N * N % 4 == 2:
            asc.abs(a, a)
        """)
    assert status == 0 and "proved" not in out and "asc.distinct" not in err
    assert err.startswith("warning[pipe-race]: k may have a race")


SCATTER = """
    asc.fill(a, 1)
    asc.barrier()
    with asc.distinct(y):
        asc.copy(own[pick[0]], a[0])
        asc.copy(own[pick[1]], a[1])
    """


def test_rows_that_data_chooses_may_be_the_same(run):
    status, _, err = run(SCATTER.replace("with asc.distinct(y)", "if N > 0"))
    assert status == 1 and err.startswith("error[pipe-race]")
    assert "if they never repeat, declare that: with asc.distinct" in err


def test_a_declaration_is_a_condition_of_the_proof(run):
    status, out, err = run(SCATTER)
    assert (status, err) == (0, "") and "if GM rows are distinct where" in out


def test_a_race_after_a_declaration_is_shown_with_inputs_that_keep_it(run):
    status, _, err = run(SCATTER + "asc.fill(a, 2)\n")
    assert status == 1 and err.startswith("error[pipe-race]")
    assert "with 0, 1, 2, ... in every" in err and "not-distinct" not in err


def test_a_declaration_that_sizes_alone_break_needs_no_case(run):
    body = SCATTER.replace("pick[0]", "0").replace("pick[1]", "N - 1")
    head = HEAD.replace('dim("n")', 'dim("n", min=1)')
    status, _, err = run(body, "check", head=head)
    assert status == 1 and "error[not-distinct]" in err and "case: k(n=1)" in err


def test_a_sync_that_orders_nothing_is_a_warning(run):
    body = """
        asc.fill(a, 1)
        asc.sync(asc.MTE2, asc.V)
        asc.barrier(asc.V)
        asc.barrier(asc.V)
        asc.abs(a, a)
        """
    status, out, _ = run(body, "check", "--json")
    found = [
        (d["severity"], run.lines[d["line"] - 1].strip())
        for d in json.loads(out)["diagnostics"]
    ]
    assert status == 0
    assert found == [
        ("warning", "asc.sync(asc.MTE2, asc.V)"),
        ("warning", "asc.barrier(asc.V)"),
    ]


def test_an_event_that_orders_nothing_is_a_warning_on_its_declaration(run):
    status, _, err = run("e[0].set()\nasc.fill(a, 1)\ne[0].wait()\n")
    assert status == 0 and err.startswith(
        "warning[event-misuse]: this event orders nothing"
    )
    assert "|     e = asc.event(" in err


def test_check_tries_boundary_sizes_where_nothing_depends_on_data(run):
    status, _, err = run("asc.copy(a[0], x[N - 1])\n", "check")
    assert status == 1 and "error[out-of-bounds]" in err and "case: k(n=0)" in err


@pytest.mark.parametrize(
    "scalar, value, status",
    [("by: asc.i64", "by", 0), ("", "9 // (x[1] - x[0])", 0), ("", "9 // N", 1)],
)
def test_only_a_size_is_blamed_for_an_overflow(run, scalar, value, status):
    head = (
        'N = asc.dim("n", max=9)\n@asc.kernel(cores=1)\n'
        f"def k(x: asc.In[asc.i32, 2], {scalar}):\n"
    )
    body = f"a = asc.buffer(asc.i32, 8)\nasc.fill(a, {value})\n"
    assert run(body, "check", head=head)[0] == status


def test_a_data_dependent_kernel_needs_a_case(run):
    status, _, err = run("asc.copy(a[0], x[pick[0]])\n", "check")
    assert status == 0 and "k never ran" in err


def test_check_lists_the_lines_that_no_launch_reached(run):
    status, out, _ = run("if N < 0:\n    asc.fill(a, 1)\n", "check")
    assert (
        status == 0
        and f"kernel.py:{len(run.lines)}\n" in out.split("no launch reached")[1]
    )
