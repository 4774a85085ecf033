"""The emitted code takes its figures from the module's Arch."""

from dataclasses import replace

import pytest
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.emit.files import emit
from ascgen.emit.options import EmitOptions
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.parts import UB, Space
from ascgen.ir import nodes as n
from ascgen.ir.walk import rewrite

PAD = Space("PAD", 64)
CORE = replace(
    DEFAULT_CHIP.arch.core, memories={UB: 65536, PAD: 4096}, event_ids=5, cache_line=128
)
ARCH = replace(
    DEFAULT_CHIP.arch,
    kinds=(CORE,),
    max_cores=10,
    counter_mhz=1000,
    compiler_flags={"asc": "--npu-arch=invented", "cce": "--cce-aicore-arch=invented"},
)
FAMILY = replace(DEFAULT_CHIP.family, arch=ARCH)
CHIP = replace(DEFAULT_CHIP, name="Invented", family=FAMILY, cores=8)
KERNEL = """
@asc.kernel(cores=1)
def k(y: asc.InOut[asc.i64, 1]):
    row = asc.buffer(asc.i64, 4)
    row[0] = 1
    loaded = asc.event(asc.MTE2, asc.V)
    with asc.profile("all"):
        asc.wait_until(y[0] > 0)
"""


@pytest.fixture
def module(tmp_path):
    with load(str(write_kernel(tmp_path, KERNEL)), ARCH) as compiled:
        return compiled.module


def test_the_figures_of_another_arch(module):
    files = emit(module, "k", CHIP, EmitOptions(watchdog=2))
    expected = {
        "ascgen_device.h": [
            "MOST_CORES = 10;",
            "LINE_WORDS = 16;",
            "UB_BYTES = 65536;",
            "id < 5;",
            "PATIENCE = 2000000000; // ticks, at 1000 MHz",
        ],
        "k_host.cpp": [
            "using Table = int64_t[10][16];",
            "Min(cores, 8)",
            "/ 1000.0",
            # The requirements, the launch counter, the region and the watchdog.
            f'"the control area", {4 * 10 * 128},',
        ],
        "CMakeLists.txt": [
            "-xasc --npu-arch=invented",
            "-xcce --cce-aicore-arch=invented",
        ],
    }
    for name, texts in expected.items():
        assert [text for text in texts if text not in files[name]] == []
    assert "dav-" not in files["CMakeLists.txt"]


def test_a_buffer_in_a_memory_that_has_no_cpp_is_refused(module):
    def moved(node):
        is_local = isinstance(node, n.ViewType) and node.space is UB
        return replace(node, space=PAD) if is_local else node

    with pytest.raises(asc.HazardError) as raised:
        emit(rewrite(module, moved), "k", CHIP)
    [found] = raised.value.diagnostics
    assert found.message == "ascgen cannot write C++ for a buffer in PAD"
    assert found.loc == module.kernels[0].body[0].loc and "put row in UB" in found.help
