"""The round modes that the C++ of a cast names on each generation."""

import re

import pytest
from support import write_kernel

from ascgen.driver.loader import load
from ascgen.hw.chips import DAV_C220, DAV_C310
from ascgen.ir import nodes as n
from ascgen.ir.walk import find
from ascgen.ops.table import form_of

# From the vendor's Cast reference: the pairs that list CAST_NONE on A2, and whether they do on the 950.
KEEPS_NONE = {
    **dict.fromkeys(["f16 i8", "f16 u8", "i16 f16", "i32 f32"], False),
    **dict.fromkeys(["f32 f16", "f16 f32", "bf16 f32", "i8 f16", "u8 f16"], True),
    **dict.fromkeys(["i16 f32", "i32 i16", "i32 i64", "i64 i32"], True),
}


@pytest.mark.parametrize("arch", [DAV_C220, DAV_C310], ids=lambda arch: arch.npu_arch)
def test_a_cast_without_a_mode_names_one_that_the_chip_lists(tmp_path, arch):
    lines = ["@asc.kernel(cores=1)", "def casts():"]
    for index, (src, dst) in enumerate(map(str.split, KEEPS_NONE)):
        a, b = f"a{index}", f"b{index}"
        lines += [
            f"    {a}, {b} = asc.buffer(asc.{src}, 2, 64), asc.buffer(asc.{dst}, 2, 64)",
            f"    asc.cast({b}[0], {a}[0])",
            f"    asc.cast({b}[:, :40], {a}[:, :40])",
        ]
    with load(str(write_kernel(tmp_path, "\n".join(lines))), arch) as compiled:
        forms = [form_of(op, arch) for op in find(compiled.module, n.Op)]
    named = [re.search(r"CAST_(\w+)", form.cpp)[1] for form in forms]
    wanted = [
        "NONE" if keeps or arch is DAV_C220 else "RINT" for keeps in KEEPS_NONE.values()
    ]
    assert named[::2] == named[1::2] == wanted
