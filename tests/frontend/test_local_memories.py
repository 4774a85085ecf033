"""`asc.buffer(..., at=)`, and the errors that list a chip's memories and pipes."""

from dataclasses import replace

import pytest
from frontend.harness import kernel_of, kernel_text, refusal

import ascgen as asc
from ascgen.frontend.lower.module import lower
from ascgen.hw.chips import CHIPS
from ascgen.hw.parts import UB, Pipe, Space
from ascgen.ir import nodes as n
from ascgen.ir.walk import find

PAD, XFER = Space("PAD", alignment=64), Pipe(9, "XFER")
A2 = CHIPS["Ascend910B1"].arch
WIDER = replace(
    A2,
    kinds=(
        replace(A2.core, pipes=(*A2.core.pipes, XFER), memories={UB: 4096, PAD: 4096}),
    ),
)


def buffers(folder, body, above="", arch=WIDER):
    kernel = kernel_of(folder, kernel_text(body, above))
    kernel.source.function.__globals__["PAD"] = PAD
    module = lower([kernel], "k.py", arch)
    return [(each.ref.type.space.name, each.size) for each in find(module, n.Buffer)]


@pytest.mark.parametrize("at", ["", ", at=asc.UB"])
def test_a_buffer_is_in_ub_unless_it_says_otherwise(tmp_path, at):
    assert buffers(tmp_path, f"a = asc.buffer(asc.f32, 3, 5{at})") == [("UB", 3 * 32)]


def test_rows_are_padded_to_the_alignment_of_their_memory(tmp_path):
    body = "a = asc.buffer(asc.f32, 3, 5, at=PAD)"
    assert buffers(tmp_path, body) == [("PAD", 3 * 64)]


def test_records_keep_their_layout_in_any_memory(tmp_path):
    above = "R = asc.record(a=asc.i8, b=asc.i8, c=asc.i8, d=asc.i8)"
    assert buffers(tmp_path, "a = asc.buffer(R, at=PAD)", above) == [("PAD", 4 * 32)]


def test_a_helper_takes_a_memory_as_an_argument(tmp_path):
    above = "@asc.func\ndef f(where):\n    a = asc.buffer(asc.u8, 1, at=where)"
    found = buffers(tmp_path, "f(asc.UB)\nf(PAD)", above)
    assert found == [("UB", 32), ("PAD", 64)]


@pytest.mark.parametrize(
    "call, message",
    [
        ('buffer(asc.f32, 8, at="UB")', "expected a memory: asc.UB, not 'UB'"),
        ("buffer(asc.f32, 8, at=None)", "expected a memory: asc.UB, not None"),
        ("buffer(asc.f32, 8, at=asc.V)", "expected a memory: asc.UB, not asc.V"),
        ("buffer(asc.f32, 8, at=64)", "expected a memory: asc.UB, not a scalar int"),
        ("buffer(asc.f32, 8, at=x)", "expected a memory: asc.UB, not a view"),
        ("buffer(asc.f32, 8, at=GM)", "has no local memory GM"),
        ("buffer(asc.f32, 8, asc.UB)", "expected a scalar, not asc.UB"),
        ("workspace(asc.f32, 8, at=asc.UB)", "unexpected keyword argument 'at'"),
    ],
)
def test_what_is_no_local_memory_is_refused(tmp_path, call, message):
    text = kernel_text(f"a = asc.{call}", "from ascgen.hw.parts import GM")
    found = refusal(tmp_path, text)
    assert found.code == "type" and message in found.message


@pytest.mark.parametrize(
    "arch, line, choices",
    [
        (A2, "asc.barrier(1)", "a pipe: asc.S, asc.V, asc.MTE2 or asc.MTE3, not"),
        (WIDER, "asc.barrier(1)", "asc.MTE2, asc.MTE3 or asc.XFER, not"),
        (WIDER, "a = asc.buffer(asc.u8, 1, at=1)", "a memory: asc.UB or asc.PAD, not"),
    ],
    ids=["four pipes", "five pipes", "two memories"],
)
def test_an_error_lists_what_the_chip_has(tmp_path, arch, line, choices):
    with pytest.raises(asc.HazardError, match=choices):
        buffers(tmp_path, line, arch=arch)


def test_the_advice_shows_that_the_memory_is_given_by_name(tmp_path):
    with pytest.raises(asc.HazardError) as caught:
        buffers(tmp_path, "a = asc.buffer(asc.f32, 8, memory=asc.UB)")
    assert caught.value.diagnostics[0].help == "it is asc.buffer(dtype, shape, at=...)"
