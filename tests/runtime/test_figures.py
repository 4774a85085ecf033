"""The plain C++ repeats some figures of the compiler. These tests hold them equal."""

import re

import pytest

from ascgen.hw.chips import CHIPS, DEFAULT_CHIP
from ascgen.hw.parts import UB
from ascgen.ir.limits import MAX_BLOCKS
from ascgen.pipelines import tasks
from ascgen.runtime import SOURCES
from ascgen.sim.units import printing

FAMILIES = {chip.family.name for chip in CHIPS.values()}


def text_of(pattern):
    return "".join(path.read_text("utf-8") for path in sorted(SOURCES.glob(pattern)))


def test_the_cpu_build_has_the_compilers_chips_and_its_default_first():
    rows = re.findall(r'\{"(.+)", (\d+)\}', text_of("cpu/src/chips.h"))
    assert sorted(rows) == sorted((name, str(c.cores)) for name, c in CHIPS.items())
    assert rows[0][0] == DEFAULT_CHIP.name


def test_each_chip_that_the_cpu_build_treats_apart_is_a_chip_or_a_family():
    named = set(re.findall(r'"(Ascend\w+)"', text_of("cpu/src/*.cpp")))
    assert named and named <= {*CHIPS, *FAMILIES}


def test_the_communicator_knows_every_family():
    named = set(re.findall(r'"(Ascend\w+)"', text_of("comm/*.cpp")))
    # It stands in for TileXR's, which also serves a chip that our kernels do not run on.
    assert named - set(CHIPS) == FAMILIES | {"Ascend310P"}


@pytest.mark.parametrize(
    "path, pattern, value",
    [
        (
            "cpu/src/chips.h",
            r"UB_BYTES = (\d+) \* 1024",
            DEFAULT_CHIP.arch.core.memories[UB] // 1024,
        ),
        (
            "cpu/src/launch.cpp",
            r"ratio<1, (\d+)'000'000>",
            DEFAULT_CHIP.arch.counter_mhz,
        ),
        ("cpu/src/launch.cpp", r"MAX_BLOCKS = (\d+)", MAX_BLOCKS),
        ("device/printing.inc", r"edge = (\d+)", printing.EDGE),
        ("device/printing.inc", r"count > (\d+)", printing.MOST_ELEMENTS),
        ("pipelines/ascgen_model.h", r"LIMIT = (\d+)", tasks.NOTIFY_LIMIT),
        ("pipelines/ascgen_model.h", r"DEPTH = (\d+)", tasks.MESSAGE_QUEUE_DEPTH),
    ],
)
def test_a_figure_is_the_compilers(path, pattern, value):
    assert re.findall(pattern, text_of(path)) == [str(value)]
