"""Where the compiler owns the detail that went wrong, the emitted C++ gets it right."""

from dataclasses import replace
from pathlib import Path

import pytest
from field_bugs.scenarios import shown

from ascgen.driver.loader import load
from ascgen.driver.running.cases import run_case
from ascgen.driver.running.targets import target
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

pytestmark = pytest.mark.xdist_group("field_bugs")


@pytest.fixture(scope="module")
def compiled():
    with load(str(Path(__file__).with_name("impossible.py"))) as compiled:
        return compiled


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
@pytest.mark.parametrize("name", ["f14", "f17", "f18", "f20", "f21", "f22"])
def test_the_values_are_right(compiled, name, on):
    [kernel] = [each for each in compiled.kernels if each.name == name]
    targets = [target(compiled, on, DEFAULT_CHIP)]
    assert kernel.cases
    for maker in kernel.cases:
        found = run_case(compiled, kernel, maker, targets, set())
        assert found == [], shown(found)


@pytest.mark.native
def test_the_host_code_refuses_a_batch_that_outgrows_the_window(compiled):
    [legal] = Binder(1, DEFAULT_CHIP).bind(
        [Request(compiled.variants("f22"), [{"tokens": 8}])]
    )
    # The driver would refuse this itself, before the C++ could.
    launch = replace(legal, sizes=[{**legal.sizes[0], "tokens": 9}])
    found, _ = target(compiled, "cpu", DEFAULT_CHIP).run(
        [launch], lambda *outputs: None
    )
    [(diagnostic, _)] = found
    assert "3 * tokens <= area_rows does not hold" in str(diagnostic)
