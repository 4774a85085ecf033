"""The IR text names the local memory of a buffer and the memory of a helper's parameter."""

from dataclasses import replace

import pytest

import ascgen as asc
from ascgen.driver.compiler import CHECKS
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.hw.parts import GM, UB, Space
from ascgen.ir.parser import parse
from ascgen.ir.printer import print_module

SCRATCH = Space("SCRATCH", 128)
CORE = DEFAULT_CHIP.arch.core
CORE = replace(CORE, memories={**CORE.memories, SCRATCH: 4096})
ARCH = replace(DEFAULT_CHIP.arch, kinds=(CORE,))

TEXT = """ascgen ir 1
source "k.py"

func f({a}: gm f32[8], {b}: ub f32[8], {c}: scratch f32[8]) {{  @1
}}

kernel k({a}: inout f32[8]) cores 1 {{  @2
    buffer {b}: f32[8] at 0  @3
    buffer {c}: f32[8] in scratch at 128  @4
    call f({a}, {b}, {c})  @5
}}
"""
PLAIN = TEXT.format(a="x", b="y", c="z")


def read(text, arch=ARCH):
    return parse(text, "k.ir", arch, CHECKS)


def test_each_memory_is_read():
    module = read(PLAIN)
    assert [p.type.space for p in module.helpers[0].params] == [GM, UB, SCRATCH]
    buffers = [(b.ref.type.space, b.size, b.offset) for b in module.kernels[0].body[:2]]
    assert buffers == [(UB, 32, 0), (SCRATCH, 128, 128)]


def test_ub_need_not_be_named():
    named = PLAIN.replace("f32[8] at 0", "f32[8] in ub at 0")
    assert print_module(read(named)) == PLAIN


@pytest.mark.parametrize("names", ["x y z", "`ub` scratch `gm`", "scratch `gm` `ub`"])
def test_a_name_of_the_user_may_be_that_of_a_memory(names):
    text = TEXT.format(**dict(zip("abc", names.split(), strict=True)))
    assert print_module(read(text)) == text
    assert print_module(read(text.replace("`", ""))) == text


@pytest.mark.parametrize(
    "old, new, place, message",
    [
        ("in scratch", "in l1", (9, 25), "l1 is not a memory; use gm, ub, scratch"),
        ("in scratch", "in SCRATCH", (9, 25), "SCRATCH is not a memory"),
        ("in scratch", "in gm", (9, 5), "no local memory GM; a buffer can be in UB or"),
        ("in scratch at 128", "in", (9, 26), "unexpected `@`; expected a name"),
        ("y: ub", "y: l1", (4, 25), "l1 is not a memory"),
        ("f(x, y, z)", "f(x, z, y)", (10, 15), "z does not have the type of y"),
    ],
)
def test_a_wrong_memory_is_refused_in_its_place(old, new, place, message):
    with pytest.raises(asc.HazardError) as raised:
        read(PLAIN.replace(old, new))
    [found] = raised.value.diagnostics
    assert message in f"{found.message}; {found.help}"
    assert (found.line, found.loc.column) == place


def test_a_chip_without_the_memory_refuses_the_file():
    with pytest.raises(asc.HazardError, match="scratch is not a memory"):
        read(PLAIN, DEFAULT_CHIP.arch)
