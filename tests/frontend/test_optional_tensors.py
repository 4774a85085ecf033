"""Tensors that a launch may leave out."""

import sys

import numpy as np
import pytest
from support import write_kernel

import ascgen as asc
from ascgen.driver.compiler import CHECKS, compile_kernels
from ascgen.driver.loader import load
from ascgen.hw.chips import DAV_C220
from ascgen.ir.parser import parse
from ascgen.ir.printer import print_module

One, Total = asc.In[asc.i32, 1], asc.Out[asc.i32, 4]
# Before Python 3.11, Optional takes nothing but types.
SPELLINGS = ["None | One", "typing.Optional[One]"][: 1 + (sys.version_info >= (3, 11))]


@asc.func
def or_seven(bias):
    if bias is None:
        return 7
    return bias[0]


@asc.kernel(cores=1)
def biased(y: Total, bias: One | None, seen: asc.Out[asc.i32, 1] | None = None):
    y[0], y[1] = or_seven(bias), or_seven(None)
    y[2] = -1 if bias is None else bias[0]
    y[3] = int(bias is not None and bias[0] > 2)
    if not (seen is None or bias is None):
        seen[0] = or_seven(bias) + 1


@pytest.mark.parametrize("left_out", [{}, {"bias": None, "seen": None}])
def test_a_launch_without_the_tensors(left_out):
    got = asc.simulate(biased, left_out)
    assert {k: v.tolist() for k, v in got.items()} == {"y": [7, 7, -1, 0]}


def test_a_launch_with_the_tensors():
    got = asc.simulate(biased, {"bias": np.int32([3]), "seen": np.int32([0])})
    assert {k: v.tolist() for k, v in got.items()} == {"y": [3, 7, 3, 1], "seen": [4]}


@pytest.mark.parametrize("mistake", range(5))
def test_a_use_that_may_meet_none_is_refused(mistake):
    @asc.kernel(cores=1)
    def careless(y: Total, bias: One | None, other: One | None):
        tile = asc.buffer(asc.i32, 1)
        if mistake == 0:
            y[0] = bias[0]
        elif mistake == 1:
            asc.copy(tile, bias)
        elif mistake == 2 and other is not None:
            y[0] = bias.reshape(1)[0]
        elif mistake == 3 and (bias is not None or other is not None):
            y[0] = bias[0]
        elif mistake == 4:
            if bias is not None:
                y[0] = 1
            y[1] = bias[0]

    with pytest.raises(asc.HazardError, match="bias may be None here"):
        asc.simulate(careless, {})


@pytest.mark.parametrize("spelled", SPELLINGS)
def test_other_spellings_of_an_optional_tensor(spelled, tmp_path):
    text = f"""
    import typing
    One = asc.In[asc.i32, 1]

    @asc.kernel(cores=1)
    def spelled(bias: {spelled}): ...
    """
    with load(str(write_kernel(tmp_path, text))) as compiled:
        assert "bias: in i32[1]?" in compiled.text


def test_a_shared_tensor_cannot_be_optional():
    @asc.kernel(cores=1)
    def shared(y: asc.Shared[asc.i32, 1] | None):
        pass

    with pytest.raises(asc.HazardError, match="a shared tensor cannot be optional"):
        asc.simulate(shared, {})


def test_the_ir_asks_only_about_optional_tensors():
    text = print_module(compile_kernels([biased], __file__).module)
    assert "bias: in i32[1]?" in text
    with pytest.raises(asc.HazardError, match="bias is not an optional tensor"):
        parse(text.replace("in i32[1]?", "in i32[1]"), "biased.ir", DAV_C220, CHECKS)
