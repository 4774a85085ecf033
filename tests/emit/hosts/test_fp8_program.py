"""fp8 in a host program, and in asc.print. `.ci/transports` runs this."""

import re

import ml_dtypes
import numpy as np
import pytest
from cli.calling import ascgen
from projects import cmake_build, run_ranks
from support import write_kernel

pytestmark = [pytest.mark.native, pytest.mark.optional]

TYPES = {"f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}
KERNEL = """
T = asc.dtype_var("T", asc.f8e4m3, asc.f8e5m2)
KEPT = asc.window(T, 256)

@asc.kernel(cores=1, sync="auto")
def keep(x: asc.In[T, 256], y: asc.Out[T, 256], s: T):
    row = asc.buffer(T, 256)
    asc.copy(row, x)
    asc.copy(KEPT, row)
    asc.copy(y, row)
    asc.print("fp8", row[126:130], s)

keep.program(
    ["ranks", "rank", "address", "T", "s"],
    read={"x": "x.bin"}, compare={"y": "golden.bin"}, atol=0.0,
)
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fp8_program")
    words = "--soc", "Ascend950PR_9599", "-o", folder
    status, _, err = ascgen("build", write_kernel(folder, KERNEL), *words)
    assert status == 0, err
    return cmake_build(folder / "kernel", folder / "build") / "keep"


def launch(program, folder, name, x, golden):
    np.uint8(x).tofile(folder / "x.bin")
    np.uint8(golden).tofile(folder / "golden.bin")
    [(status, out, err)] = run_ranks(program, 1, name, 0.3, cwd=folder)
    return status, out + err


@pytest.mark.parametrize(
    "name, shown",
    [
        ("f8e4m3", "[448 nan -0 -0.001953125]"),
        ("f8e5m2", "[nan nan -0 -1.5258789e-05]"),
    ],
)
def test_every_value_passes_and_is_printed(program, tmp_path, name, shown):
    status, text = launch(program, tmp_path, name, range(256), range(256))
    assert status == 0 and f"fp8 {shown} 0.3125" in text, text


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize(
    "bits", [0x01, 0x07, 0x08, 0x3B, 0x7B, 0x7C, 0x7E, 0x7F, 0xC5, 0xFC]
)
def test_a_difference_is_reported_by_its_value(program, tmp_path, name, bits):
    status, text = launch(program, tmp_path, name, [bits] * 256, [0] * 256)
    value = float(np.uint8(bits).view(TYPES[name]))
    report = re.sub(".*fp8 .*", "", text)
    assert status != 0 and f" {value:.9g}" in report, text
