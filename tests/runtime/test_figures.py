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
    text = text_of("cpu/src/chips.h")
    rows = re.findall(r'\{"(.+)", (\d+), &(\w+)\}', text)
    arches = re.findall(r"Arch (\w+)\{(\d+), (\d+) \* 1024, (\d+)\}", text)
    figures = {name: tuple(map(int, rest)) for name, *rest in arches}
    assert sorted((name, int(cores), *figures[arch]) for name, cores, arch in rows) == [
        (name, c.cores, c.arch.npu_arch, c.arch.memories[UB] / 1024, c.arch.counter_mhz)
        for name, c in sorted(CHIPS.items())
    ]
    assert rows[0][0] == DEFAULT_CHIP.name


def test_each_chip_that_the_cpu_build_treats_apart_is_a_chip_or_a_family():
    named = set(re.findall(r'"(Ascend\w+)"', text_of("cpu/src/*.cpp")))
    assert named and named <= {*CHIPS, *FAMILIES}


def test_the_communicator_knows_every_family_that_has_ipc():
    named = set(re.findall(r'"(Ascend\w+)"', text_of("comm/*.cpp")))
    # It stands in for TileXR's, which also serves a chip that our kernels do not run on.
    served = {c.family.name for c in CHIPS.values() if "ipc" in c.arch.transports}
    assert named - set(CHIPS) == served | {"Ascend310P"}


@pytest.mark.parametrize(
    "path, pattern, value",
    [
        ("cpu/src/launch.cpp", r"MAX_BLOCKS = (\d+)", MAX_BLOCKS),
        ("device/printing.inc", r"edge = (\d+)", printing.EDGE),
        ("device/printing.inc", r"count > (\d+)", printing.MOST_ELEMENTS),
        ("pipelines/ascgen_model.h", r"LIMIT = (\d+)", tasks.NOTIFY_LIMIT),
        ("pipelines/ascgen_model.h", r"DEPTH = (\d+)", tasks.MESSAGE_QUEUE_DEPTH),
    ],
)
def test_a_figure_is_the_compilers(path, pattern, value):
    assert re.findall(pattern, text_of(path)) == [str(value)]
