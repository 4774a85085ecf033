"""math.sqrt of a run-time scalar."""

import math

import numpy as np
import pytest
from both_ways import launch_all, same_bits
from support import write_kernel

from ascgen.driver.loader import load

SOURCE = """
import math

@asc.kernel(cores=1)
def k(x: asc.In[asc.f32, 7], sqrt: asc.i64, y: asc.Out[asc.f32, 8]):
    for i in range(7):
        y[i] = math.sqrt(x[i])
    y[7] = math.sqrt(sqrt) + math.sqrt(0.25)
"""


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_sqrt_rounds_to_f32_and_gives_nan_below_zero(tmp_path, on):
    x = np.array([2, 2.0**-148, -0.0, -1, math.inf, math.nan, 6.25], np.float32)
    wanted = [math.sqrt(2), 2.0**-74, -0.0, math.nan, math.inf, math.nan, 2.5, 7.5]
    with load(str(write_kernel(tmp_path, SOURCE))) as compiled:
        (outputs,) = launch_all(compiled, on, [("k", {"x": x, "sqrt": 49})])
    assert same_bits(outputs["y"], np.array(wanted, np.float32)).all()
