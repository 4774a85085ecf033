"""Cube kernels as C++. NumPy, the interpreter and the CPU build must agree."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import write_kernel

from ascgen.cli.main import main

PRODUCTS = Path(__file__).parent / "kernels" / "products.py"
WAYS = ["sim", pytest.param("cpu", marks=pytest.mark.native)]

# All that run C++ share one build.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("products")]


@pytest.mark.parametrize("on", WAYS)
def test_every_form_of_a_product_gives_numpys_bits(on, capsys):
    assert main(["test", str(PRODUCTS), "--on", on]) == 0, capsys.readouterr().err
    printed = capsys.readouterr().out
    assert "26 cases passed" in printed
    for who in "cube core 0", "cube core 2", "core 0", "core 5":
        assert f"[{who}] has 3\n" in printed
    assert "[cube core 3]" not in printed


@pytest.mark.parametrize("on", WAYS)
def test_a_failed_requirement_of_a_vector_core_reaches_the_host(on, tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.zeros((13, 2, 16), np.float16))
    np.save(tmp_path / "ones.npy", np.zeros((16, 16), np.float16))
    values = [f"{name}={tmp_path / name}.npy" for name in ("x", "ones")]
    options = ["--kernel", "in_turns", "--on", on, "-o", str(tmp_path / "out")]
    assert main(["run", str(PRODUCTS), *options, *values]) == 1
    assert "13 turns are unlucky" in capsys.readouterr().err


def built(path, folder, *options):
    assert main(["build", "--static", str(path), "-o", str(folder), *options]) == 0
    files = (each for each in folder.rglob("*") if each.is_file())
    return {each.name: each.read_text("utf-8") for each in files}


def test_each_kernel_is_launched_in_its_own_kind_of_core(tmp_path):
    files = built(PRODUCTS, tmp_path)
    ratios = re.findall(
        r"core_ratio\((.*?)\).* void products_(\w+)_kernel",
        files["products_kernel.cpp"],
    )
    assert ("1, 2", "in_turns") in ratios and ("0, 1", "without_cubes") in ratios
    host = " ".join(files["products_host.h"].split())
    assert re.search(r"Status in_turns\([^)]* int64_t cubes = 2\)", host)
    assert re.search(r"Status without_cubes\([^)]* int64_t cores = 3\)", host)


NAMESAKES = """
N = asc.dim("n", max=4)

@asc.kernel(cubes=1, sync="auto")
def namesakes(l1: asc.In[asc.f16, 16, 16], cube: asc.Out[asc.i32, N]):
    with asc.on_cube():
        l0a = asc.buffer(asc.f16, 16, 16, at=asc.L1)
        asc.copy(l0a, l1)
    with asc.on_vector():
        cubes = N
        for at in range(asc.core(), cubes, asc.CORES):
            asc.store(cube[at], asc.cube() + asc.CUBES)
"""


def test_a_users_name_hides_nothing_of_the_cubes(tmp_path):
    files = built(write_kernel(tmp_path, NAMESAKES), tmp_path / "out")
    kernel = files["kernel_kernel.cpp"]
    assert "my_l0a = l1.GetWithOffset<half>" in kernel
    assert (
        "at < my_cubes;" in kernel
        and "StoreElement(my_cube[at], cube + cubes);" in kernel
    )


def test_a_program_cannot_take_cores_for_cubes(tmp_path, capsys):
    arguments = '["ranks", "rank", "address", "cubes", "cores"]'
    path = write_kernel(tmp_path, f"{NAMESAKES}\nnamesakes.program(args={arguments})\n")
    assert main(["build", "--static", str(path), "-o", str(tmp_path / "out")]) != 0
    assert "namesakes is launched in cubes, so cores cannot" in capsys.readouterr().err


def test_an_operator_has_one_kind_of_launch(tmp_path, capsys):
    both = 'in_turns.operator("Both")\nwithout_cubes.operator("Both")\n'
    path = tmp_path / "both.py"
    path.write_text(PRODUCTS.read_text() + both)
    options = ["--layout", "aclnn", "-o", str(tmp_path / "out")]
    assert main(["build", "--static", str(path), *options]) != 0
    assert "both or neither must have cubes" in capsys.readouterr().err
