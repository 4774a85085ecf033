"""A wrong value comes with its rank, its index, both values and the line that wrote it."""

import pytest
from support import source_line, write_kernel

from ascgen.driver import commands
from ascgen.driver.options import Options

WRITES = """
@asc.kernel(cores=2)
def k(y: asc.InOut[asc.i32, 2, 16], z: asc.Shared[asc.i32, 8]):
    row = asc.buffer(asc.i32, 8)
    asc.fill(row, 7)
    asc.sync(asc.V, asc.MTE3)
    if asc.core() == 0:
        asc.copy(y[0, :8], row)
        asc.barrier()
        asc.copy(y[0, 4:8], row[:4], atomic="add")
    else:
        y[1, 3] = 5
        asc.store(z[2], 9)

@k.case
def one_is_off(rng):
    y, z = np.zeros((2, 16), np.int32), np.ones(8, np.int32)
    y[0, :8], y[0, 4:8], y[1, 3] = 7, 14, 5
    right = {"y": y, "z": np.int32([1, 1, 9, 1, 1, 1, 1, 1])}
    wrong = {name: array.copy() for name, array in right.items()}
    wrong["NAME"][INDEX] = -1
    return asc.Case([{"y": 0 * y, "z": z}] * 2, [right, wrong])
"""


def report(folder, name, index, on="sim"):
    text = WRITES.replace("NAME", name).replace("INDEX", index)
    [outcome] = commands.test([str(write_kernel(folder, text))], Options(on=on))
    [found] = outcome.diagnostics
    return found


@pytest.mark.parametrize(
    "name, index, value, line, label",
    [
        (
            "y",
            "0, 1",
            7,
            "asc.copy(y[0, :8]",
            "written here, by MTE3 of core 0 of rank 1",
        ),
        ("y", "1, 3", 5, "y[1, 3] = 5", "written here, by S of core 1 of rank 1"),
        ("z", "2", 9, "asc.store(z[2]", "written here, by MTE3 of core 1 of rank 1"),
        ("y", "1, 4", 0, "def k(", "no line of it wrote that element"),
        ("z", "3", 1, "def k(", "no line of it wrote that element"),
    ],
)
def test_the_writer_is_named(tmp_path, name, index, value, line, label):
    found = report(tmp_path, name, index)
    start = f"{name}[{index}] is {value} on rank 1, but the case expects -1 (1 of "
    assert found.message.startswith(start)
    assert source_line(found).startswith(line) and found.label == label
    assert source_line(found.related[0]) == "@k.case"


def test_a_sum_names_the_write_and_the_add(tmp_path):
    found = report(tmp_path, "y", "0, 5")
    assert source_line(found) == "asc.copy(y[0, :8], row)"
    assert "atomic" in source_line(found.related[1])
    assert found.related[1].message.startswith("added to here")


@pytest.mark.native
def test_compiled_code_gets_the_line_from_the_interpreter(tmp_path):
    found = report(tmp_path, "y", "1, 3", on="cpu")
    assert source_line(found) == "y[1, 3] = 5" and not found.notes
