"""A caller's output holds old memory, so an element that nothing wrote never passes as zero."""

import json

import numpy as np
import pytest
from cli.calling import ascgen
from support import reports, write_kernel

import ascgen as asc

targets = pytest.mark.parametrize(
    "on", ["sim", pytest.param("cpu", marks=pytest.mark.native)]
)

# One kernel text for all cases, so that it is compiled once.
PREFIX = """
@asc.kernel(cores=1)
def prefix(count: asc.i32, y: asc.PartialOut[asc.f32, 4], z: asc.Out[asc.i32, 4]):
    for i in range(count):
        asc.store(y[i], 1.0)
        asc.store(z[i], 1)
    asc.require(count != 1, "one is too few")
    if count == 2:
        asc.store(z[2], 0)
        asc.store(z[3], 0)

@prefix.case()
def made(rng):
    return {}
"""


def run_case(folder, case, on):
    return ascgen("test", write_kernel(folder, PREFIX.format(case)), "--on", on)


@pytest.mark.slow
@targets
@pytest.mark.parametrize(
    "case",
    [
        'asc.Case({"count": 2}, {"y": np.ma.array([1, 1, 7, 7], mask=[0, 0, 1, 1])})',
        'asc.Case({"count": 4}, {"y": np.ones(4), "z": np.ones(4)})',
        'asc.Case({"count": 1}, {"z": np.ma.masked_equal([1, 0, 0, 0], 0)}, error="few")',
    ],
)
def test_written_elements_are_compared_and_masked_ones_are_not(tmp_path, case, on):
    assert run_case(tmp_path, case, on)[:2] == (
        0,
        f"{tmp_path}/kernel.py: 1 case passed\n",
    )


@pytest.mark.slow
@targets
@pytest.mark.parametrize(
    "case",
    [
        'asc.Case({"count": 2}, {"y": [1, 1, 0, 0]})',
        'asc.Case({"count": 2}, {"y": [1, 1, 0, 0]}, atol=0.5)',
        'asc.Case({"count": 2}, {"y": [1, 1, np.nan, np.nan]})',
        'asc.Case({"count": 2, "y": np.zeros(4, "f4")}, {"y": [1, 1, 0, 0]})',
        'asc.Case({"count": 2}, {"y": np.ma.array([1, 1, 0, 0], mask=[0, 0, 0, 1])})',
        'asc.Case({"count": 1}, {"y": [1, 0, 0, 0]}, error="few")',
        'asc.Case({"count": 3}, {"z": [1, 1, 1, 0]})',
        'asc.Case({"count": 3}, {"z": [1, 1, 1, -1]})',
    ],
)
def test_no_value_can_be_expected_where_nothing_was_written(tmp_path, case, on):
    status, _, err = run_case(tmp_path, case, on)
    assert status == 1
    assert ("does not write" if on == "sim" else "error[wrong-value]") in err


@targets
def test_a_mask_hides_no_wrong_value_beside_it(tmp_path, on):
    case = 'asc.Case({"count": 2}, {"y": np.ma.array([1, 5, 0, 0], mask=[0, 0, 1, 1])})'
    assert "y[1] is 1.0, but the case expects 5" in run_case(tmp_path, case, on).err


@targets
def test_run_gives_zeros_in_the_rest_of_a_partial_output(tmp_path, on):
    path = write_kernel(tmp_path, PREFIX.format(None))
    assert ascgen("run", path, "count=2", "--on", on, "-o", tmp_path).status == 0
    assert np.load(tmp_path / "y.npy").tolist() == [1, 1, 0, 0]


def test_an_output_has_to_be_whole_even_if_no_case_compares_it(tmp_path):
    path = write_kernel(tmp_path, PREFIX.format('asc.Case({"count": 3})'))
    status, out, _ = ascgen("check", "--json", path)
    [found] = json.loads(out)["diagnostics"]
    assert (status, found["code"]) == (1, "uninitialized")
    assert found["message"] == "the kernel does not write z[3]"


def test_a_byte_of_an_element_is_not_enough():
    @asc.kernel(cores=1)
    def kernel(y: asc.Out[asc.i32, 1]):
        asc.store(y.view(asc.u8)[0], 1)

    [found] = reports(kernel, {})
    assert found.message == "the kernel does not write y[0]"


def test_an_optional_output_has_to_be_whole_where_it_is_given():
    @asc.kernel(cores=1)
    def kernel(y: asc.Out[asc.i32, 2] | None):
        if y is not None:
            asc.store(y[0], 1)

    assert asc.simulate(kernel, {}) == {}
    [found] = reports(kernel, {"y": np.zeros(2, np.int32)})
    assert found.message == "the kernel does not write y[1]"


def test_zeros_that_a_case_gives_cannot_be_added_to():
    @asc.kernel(cores=1)
    def kernel(y: asc.Out[asc.i32, 1]):
        asc.store(y[0], 1, atomic="add")

    [found] = reports(kernel, {"y": np.zeros(1, np.int32)})
    assert found.message == "this adds to the output y[0], which nothing has written"


def test_a_requirement_excuses_only_its_own_rank_and_launch():
    @asc.kernel(cores=1)
    def kernel(good: asc.i32, y: asc.Out[asc.i32, 1]):
        asc.require(good > 0, "bad")

    found = reports(kernel, [{}, {}], good=[0, 1])
    assert [each.code for each in found] == ["requirement", "uninitialized"]
    assert found[1].notes[0].startswith("on rank 1, 1 of the 1 elements")

    ranks = asc.Simulator()
    for good, code in (0, "requirement"), (1, "uninitialized"):
        with pytest.raises(asc.HazardError) as raised:
            ranks.launch(kernel, {"good": good})
        assert [each.code for each in raised.value.diagnostics] == [code]
