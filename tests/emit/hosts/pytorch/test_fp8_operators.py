"""PyTorch's fp8 dtypes in the operators of --emit torch. `.ci/torch` runs this."""

import importlib

import pytest
from projects import cmake_build
from support import write_kernel

from ascgen.cli.main import main

pytestmark = pytest.mark.optional
torch = pytest.importorskip("torch")

KERNELS = """
T = asc.dtype_var("T", asc.f8e4m3, asc.f8e5m2)
N = asc.dim("n", max=256)

@asc.kernel(cores=1, sync="auto")
def scale(x: asc.In[T, N], y: asc.Out[T, N], wide: asc.Out[asc.f32, N], by: T):
    small, row = asc.buffer(T, N), asc.buffer(asc.f32, N)
    asc.copy(small, x)
    asc.cast(row, small)
    asc.mul(row, row, by)
    asc.cast(small, row)
    asc.copy(y, small)
    asc.copy(wide, row)
"""


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    root = tmp_path_factory.mktemp("torch_fp8")
    path = write_kernel(root, KERNELS, "small.py")
    options = ["--emit", "torch", "--soc", "Ascend950PR_9599", "-o", str(root)]
    assert main(["build", *options, str(path)]) == 0
    with pytest.MonkeyPatch.context() as patch:
        # Python cannot load a library that has the address sanitizer.
        patch.setenv("CXXFLAGS", "-Wall -Wextra -Werror")
        cmake_build(root / "small", root / "small/build")
        patch.syspath_prepend(root / "small")
        module = importlib.import_module("small_torch")
        yield module
        module.close()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("compiled", [False, True])
def test_tensors_and_scalars_of_fp8(ops, name, compiled):
    dtype = getattr(torch, name)
    x = torch.arange(120, dtype=torch.uint8).view(dtype)
    call = torch.compile(ops.scale, backend="aot_eager") if compiled else ops.scale
    y, wide = call(x, by=0.3)
    wanted = x.float() * 0.3125  # the nearest fp8
    assert torch.equal(wide, wanted) and y.dtype == dtype
    assert torch.equal(y.view(torch.uint8), wanted.to(dtype).view(torch.uint8))
