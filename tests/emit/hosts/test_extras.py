"""The overload of a launch method that leaves out a kernel's extras."""

import subprocess

import pytest
from support import ROOT, write_kernel

from ascgen.cli.main import main

KERNEL = """
N = asc.dim("n", max=8)
PART = asc.dim("part", max=8, default=N)
ROWS = asc.dim("rows", max=8, default=PART)

@asc.kernel(cores=3, extras={extras})
def pick(
    x: asc.In[asc.f32, N],
    mask: asc.In[asc.bool, N] | None,
    bias: asc.In[asc.f32, N] | None,
    y: asc.PartialOut[asc.f32, ROWS],
):
    asc.require(asc.core() < PART + 3, "too many cores")
"""
CALLER = """
#include <cstdio>
#include "kernel_host.h"
using namespace ascgen::kernel;

Status Context::pick(aclrtStream, const void *x, const void *mask, const void *bias, void *y,
    int64_t n, int64_t part, int64_t rows, int64_t cores)
{
    std::printf("%d %d %d %d, %ld %ld %ld %ld\\n", !!x, !!mask, !!bias, !!y, n, part, rows, cores);
    return {};
}

int main()
{
    Context context;
    char a;
    (void)context.pick(nullptr, &a, &a, &a, 5, 6);
    (void)context.pick(nullptr, &a, nullptr, &a, 5, 6, 2);
    (void)context.pick(nullptr, &a, &a, &a, &a, 5, 4, 6, 2);
}
"""


def build(folder, extras):
    path = write_kernel(folder, KERNEL.format(extras=extras))
    return main(["build", "--static", str(path), "-o", str(folder / "out")])


@pytest.mark.slow
@pytest.mark.native
def test_a_caller_may_leave_the_extras_out(tmp_path):
    assert build(tmp_path, ["part", "mask"]) == 0
    (source := tmp_path / "caller.cpp").write_text(CALLER)
    folders = tmp_path / "out" / "kernel", ROOT / "ascgen/runtime/cpu/include"
    includes = [f"-I{each}" for each in folders]
    caller = tmp_path / "caller"
    subprocess.run(["c++", "-std=c++17", *includes, source, "-o", caller], check=True)
    assert subprocess.check_output(caller, text=True).splitlines() == [
        "1 0 1 1, 5 -1 6 3",
        "1 0 0 1, 5 -1 6 2",
        "1 1 1 1, 5 4 6 2",
    ]
    assert "n [rows] [part]" in (folders[0] / "main.cpp").read_text()


@pytest.mark.parametrize(
    "extras, message",
    [
        (["x"], "a launch of pick cannot leave out 'x'"),
        (["n"], "a launch of pick cannot leave out 'n'"),
        (["maks"], "a launch of pick cannot leave out 'maks'"),
        ("'mask'", "extras takes a list of names, not 'mask'"),
    ],
)
def test_what_cannot_be_left_out_is_refused(extras, message, tmp_path, capsys):
    assert build(tmp_path, extras) == 1
    assert message in "".join(capsys.readouterr())
    assert not (tmp_path / "out").exists()
