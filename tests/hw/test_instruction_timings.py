import pytest

from ascgen.hw.instructions import INSTRUCTIONS, TIMINGS

# Elements per cycle in half and in float, from the manual's table of peak rates.
PEAKS = {
    "Add": (128, 64),
    "Div": (32, 32),
    "Exp": (32, 32),
    "Ln": (32, 32),
    "Sqrt": (32, 32),
    "Gather": (5, 5),
    "GatherMask": (64, 32),
    "WholeReduceMax": (128 / 7, 64 / 7),
    "Sort32": (2, 2),
    "MrgSort": (2, 2),
}


@pytest.mark.parametrize("name", PEAKS)
def test_no_instruction_beats_the_manuals_peak(name):
    for itemsize, peak in zip((2, 4), PEAKS[name], strict=True):
        elements = 32 if "Sort" in name else 256 // itemsize
        assert elements / INSTRUCTIONS[name].busy(1, itemsize, False) <= peak * 1.001


def test_an_add_by_count_takes_what_the_vendor_fitted():
    add = INSTRUCTIONS["Add"]
    assert add.busy(100, 4, True) + add.startup == 2 * 100 + 24 + 16


def test_each_instruction_has_one_timing():
    assert sum(len(timing.names) for timing in TIMINGS) == len(INSTRUCTIONS)
