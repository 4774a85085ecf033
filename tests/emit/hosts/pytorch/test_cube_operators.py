"""Cube kernels through --emit torch, on the CPU build. `.ci/torch` runs this."""

import importlib

import pytest
from projects import cmake_build
from support import EXAMPLES, write_kernel

from ascgen.cli.main import main

pytestmark = pytest.mark.optional
torch = pytest.importorskip("torch")

PLACES = """
@asc.kernel(cubes=2)
def places(x: asc.In[asc.i32, 1], y: asc.Out[asc.i32, asc.CUBES, 2]):
    with asc.on_vector():
        asc.store(y[asc.cube(), asc.core() % 2], x[0] + asc.core())
"""
WINDOW = """
KEPT = asc.window(asc.i32, asc.CUBES)

@asc.kernel(cores=2)
def kept(x: asc.In[asc.i32, 1], y: asc.Out[asc.i32, asc.CORES]):
    asc.store(y[asc.core()], x[0] + KEPT[asc.core() // 2])
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Builds a file, and gives its module, ready for use."""
    # Python cannot load a library that has the address sanitizer.
    monkeypatch.setenv("CXXFLAGS", "-Wall -Wextra -Werror")
    modules = []

    def build(path, **sizes):
        options = ["--static", "--emit", "torch", "-o", str(tmp_path)]
        assert main(["build", *options, str(path)]) == 0
        built = cmake_build(tmp_path / path.stem, tmp_path / "build")
        monkeypatch.syspath_prepend(tmp_path / path.stem)
        modules.append(importlib.import_module(f"{path.stem}_torch"))
        address = "tcp://127.0.0.1:1" if sizes else None  # the CPU build opens no port
        modules[0].init(
            1, 0, address, library=str(built / f"lib{path.stem}_c.so"), **sizes
        )
        return modules[0]

    yield build
    for module in modules:
        module.close()


def test_a_product_takes_cubes_eager_and_compiled(package):
    matmul = package(EXAMPLES / "matmul.py").matmul
    a, b = (torch.randint(-3, 4, shape).half() for shape in ((130, 70), (70, 20)))
    wanted = (a.float() @ b.float()).half()
    assert torch.equal(matmul(a, b), wanted)
    traced = torch.compile(matmul, backend="aot_eager", fullgraph=True)
    assert torch.equal(traced(a, b, cubes=3), wanted)
    with pytest.raises((ValueError, RuntimeError), match="cubes.*25"):
        matmul(a, b, cubes=25)


def test_cubes_shape_a_result(package, tmp_path):
    module = package(write_kernel(tmp_path, PLACES, "free_cubes.py"))
    x = torch.tensor([10], dtype=torch.int32)
    assert module.places(x, cubes=3).tolist() == [[10, 11], [12, 13], [14, 15]]


def test_init_fixes_the_cubes_that_size_a_window(package, tmp_path):
    module = package(write_kernel(tmp_path, PLACES + WINDOW, "fixed_cubes.py"), cubes=3)
    x = torch.tensor([10], dtype=torch.int32)
    assert module.places(x).tolist() == [[10, 11], [12, 13], [14, 15]]
    assert module.kept(x).tolist() == [10] * 6
