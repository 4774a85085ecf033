"""`ascgen trace --sweep`, and the values that a trace can change."""

import re

import numpy as np
import pytest
from cli.calling import ascgen
from support import write_kernel
from trace_tools import page_data

COPY = """
N = asc.dim("n")
STEP = asc.dim("step", min=1, max=4, default=1)
TILE, ORDERED = 1024, True
DOUBLE = 2 * TILE
LABEL: str = "plain"

@asc.kernel(cores=1)
def copy(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, N], spin: asc.i32):
    tile = asc.buffer(asc.i32, DOUBLE // 2)
    for _ in range(1000 * STEP + spin):
        pass
    for start in range(asc.core() * TILE, N, asc.CORES * TILE):
        size = min(TILE, N - start)
        asc.copy(tile[:size], x[start : start + size])
        if ORDERED:
            asc.sync(asc.MTE2, asc.MTE3)
        asc.copy(y[start : start + size], tile[:size])
        asc.sync(asc.MTE3, asc.MTE2)

@copy.case(n=[8 * TILE], error=[0], shape=[(1, 2)], label=[LABEL])
def counting(rng, n, error, shape, label):
    x = np.arange(n, dtype=np.int32)
    return asc.Case({"x": x, "spin": 0}, {"y": x + error})
"""


@pytest.fixture(autouse=True)
def kernel_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_kernel(tmp_path, COPY)


def table(*words, status=0):
    """Its rows, without the heading, as lists of cells."""
    result = ascgen("trace", "kernel.py", *words)
    assert result.status == status, result.err
    lines = result.out.split("\n\n")[0].splitlines()
    heading, *rows = (re.split(r"  +", line.strip()) for line in lines)
    assert heading[-2:] == ["Estimated time", "Against the best"]
    return rows


def alone(*words):
    out = ascgen("trace", "kernel.py", *words).out
    return re.search(r"Estimated time: ([\d.]+ us)", out)[1]


def test_each_row_has_the_time_of_the_same_trace_alone():
    rows = table("n=8192", "--sweep", "TILE=256,2048", "--sweep", "cores=1,4")
    assert [row[:3] for row in rows] == [
        [tile, cores, alone("n=8192", f"TILE={tile}", f"cores={cores}")]
        for tile in ("256", "2048")
        for cores in ("1", "4")
    ]
    assert len({row[2] for row in rows}) == 4
    assert [row[3:] == ["1.00x", "best"] for row in rows] == [False] * 3 + [True]


def test_a_constant_acts_as_if_the_file_had_been_edited(tmp_path):
    changed = alone("TILE=64")
    assert changed != alone()
    write_kernel(tmp_path, COPY.replace("= 1024,", "= 64,"))
    assert changed == alone()


@pytest.mark.parametrize(
    "sweep",
    ["n=100,9000", "step=1,3", "spin=0,3000", "launch_ns=0,500", "soc=910B1,910B4"],
)
def test_a_parameter_a_dim_a_scalar_a_cost_and_the_chip_can_be_swept(sweep):
    first, second = table("--sweep", sweep)
    assert first[-1] == "best" and float(second[-1].removesuffix("x")) > 1


SPINNER = """
{imports}

@asc.kernel(cores=1)
def spinning(x: asc.In[asc.i32, 1]):
    spin()

@spinning.case()
def zero(rng):
    return asc.Case({{"x": np.zeros(1, np.int32)}})
"""
PARTS = """
import ascgen as asc
TURNS = 10
TWICE = 2 * TURNS

@asc.func
def spin():
    for _ in range(TURNS + TWICE):
        pass
"""


def spinner(folder, imports, parts=PARTS):
    (folder / "parts.py").write_text(parts)
    (folder / "between.py").write_text("from parts import *")
    write_kernel(folder, SPINNER.format(imports=imports))


@pytest.mark.parametrize(
    "imports, name",
    [
        ("from parts import TURNS, spin", "TURNS"),
        ("from .parts import TURNS as ROUNDS, spin", "ROUNDS"),
        ("from between import *", "TURNS"),
    ],
)
def test_an_imported_constant_changes_in_the_file_that_sets_it(tmp_path, imports, name):
    spinner(tmp_path, imports)
    many, few = (row[1] for row in table("--sweep", f"{name}=1000,10"))
    assert few == alone() != many
    assert (tmp_path / "parts.py").read_text() == PARTS
    spinner(tmp_path, imports, PARTS.replace("= 10", "= 1000"))
    assert alone() == many


def test_a_namesake_in_another_file_keeps_its_value_and_the_table_says_so(tmp_path):
    spinner(tmp_path, "from parts import spin\nTURNS = 10")
    words = "--sweep", "TURNS=10,1000", "--sweep", "launch_ns=0,9"
    out = ascgen("trace", "kernel.py", *words).out
    assert re.findall(r"(\w+) has no effect", out) == ["TURNS"]


@pytest.mark.parametrize(
    "lines, message",
    [
        ("def set_up():\n    global pi\n    pi = 3\nset_up()", "with no `global pi`"),
        ("from math import pi", "pi=4: expected NAME=VALUE for cores"),
    ],
    ids=["global", "library"],
)
def test_a_constant_that_cannot_be_changed_is_refused(tmp_path, lines, message):
    spinner(tmp_path, f"from parts import spin\n{lines}")
    status, out, err = ascgen("trace", "kernel.py", "pi=4")
    assert (status, out) == (2, "") and message in err


def test_values_are_written_as_in_the_file(tmp_path):
    lines = "from parts import spin\nSCALE, DTYPE, SIZES = 1, asc.f16, [1]"
    spinner(tmp_path, lines)
    assert alone("SCALE=0.5", "DTYPE=asc.f32", "SIZES=[2,3]") == alone()


def test_the_title_names_a_dim_or_a_scalar_that_was_changed():
    out = ascgen("trace", "kernel.py", "spin=5", "--sweep", "step=2,1").out
    assert "label='plain'), spin=5, step=1; 1 rank" in out


def test_a_parameter_that_follows_the_constant_gets_a_column():
    rows = table("--sweep", "TILE=8,16")
    assert [row[:2] for row in rows] == [["8", "64"], ["16", "128"]]


def test_values_may_be_tuples_or_text():
    rows = table("--sweep", "shape=(1,2),(3, 4)", "--sweep", "LABEL=a\x1b")
    assert [row[:2] for row in rows] == [["(1,2)", r"a\x1b"], ["(3, 4)", r"a\x1b"]]


@pytest.mark.parametrize(
    "sweep, code",
    [
        ("TILE=65536,64", "ub-overflow"),
        ("ORDERED=false,True", "pipe-race"),
        ("error=1,0", "wrong-value"),
    ],
)
def test_a_value_that_fails_does_not_hide_the_others(sweep, code):
    failed, passed = table("n=256", "--sweep", sweep)
    assert failed[1] == "failed" and failed[2].startswith(
        f"error[{code}] at kernel.py:"
    )
    assert passed[-1] == "best"


def test_if_every_value_fails_the_first_gets_its_report(tmp_path):
    status, out, err = ascgen(
        "trace", "kernel.py", "--sweep", "error=1,2", "-o", "a.html"
    )
    assert status == 1 and out.count("failed") == 2 and "error[wrong-value]" in err
    assert not (tmp_path / "a.html").exists()


def test_the_file_is_the_trace_of_the_best_row(tmp_path):
    words = "n=4096", "--sweep", "TILE=64,4096,128", "-o", "best.html"
    assert "none was measured" in ascgen("trace", "kernel.py", *words).out
    assert page_data(tmp_path / "best.html")["title"].endswith("TILE=4096")


def test_inputs_may_come_from_files():
    np.save("x.npy", np.arange(8192, dtype=np.int32))
    none, one, four = table("x=x.npy", "spin=0", "--sweep", "cores=0,1,4")
    assert none[1] == "failed" and one[1] == alone() and four[-1] == "best"


def test_the_transport_is_a_flag_a_setting_and_a_name_to_sweep(tmp_path):
    text = """
    FLAG = asc.flags(1)

    @asc.kernel(cores=1)
    def tell():
        asc.signal(FLAG.at(1 - asc.rank())[0], 1)

    @tell.case()
    def two(rng):
        return asc.Case([{}, {}])
    """
    write_kernel(tmp_path, text)
    shmem, ipc = (row[1] for row in table("--sweep", "transport=shmem,ipc"))
    assert alone() == shmem != ipc == alone("--transport", "ipc")
    (tmp_path / "pyproject.toml").write_text('[tool.ascgen]\ntransport = "ipc"\n')
    assert alone() == ipc
    assert "transport ipc\n" in ascgen("trace", "kernel.py").out


@pytest.mark.parametrize(
    "words, message",
    [
        ("--sweep cores", "expected NAME=A,B,..."),
        ("--sweep cores=1,,2", "expected NAME=A,B,..."),
        ("--sweep TILES=1,2", "did you mean TILE?"),
        ("--sweep link_gbs=1,2", "did you mean link_gbps?"),
        ("--sweep TILE=8,big", "TILE=big: expected a value such as 1024"),
        ("--sweep n=8,1.5", "n=1.5: expected a value such as 8192"),
        ("--sweep dma_ns=1,-1", "dma_ns=-1: expected a number from 0"),
        ("--sweep transport=ipc,mail", "transport=mail: expected shmem, ipc or hccl"),
        ("--sweep soc=910B1,7", "unknown --soc 7"),
        ("n=8 --sweep n=1,2", "n is given twice"),
        ("--sweep n=1 --sweep n=2", "n is given twice"),
        ("--cost l2_ns=1 --sweep l2_ns=2", "l2_ns is given twice"),
        ("--ranks 2 --sweep n=1,2", "--ranks goes with inputs from files"),
        (f"--sweep n={','.join(map(str, range(1001)))}", "more than 1000 rows"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_arguments_are_named(words, message):
    status, out, err = ascgen("trace", "kernel.py", *words.split())
    assert (status, out) == (2, "") and message in err
