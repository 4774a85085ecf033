"""The layered combine in the interpreter."""

import numpy as np
import pytest
from layered_runs import run
from support import EXAMPLES, example

from ascgen.driver.loader import load

cases = example("common.layered_cases")
combine_cases = example("common.layered_combine_cases")
COMBINE = "layered_combine"


@pytest.fixture(scope="module")
def layered():
    with load(str(EXAMPLES / "layered_moe.py")) as compiled:
        return compiled


def test_combine_refuses_another_bs_than_the_dispatch_had(layered):
    inputs = cases.random_inputs(np.random.default_rng(0), [2] * 16, 16)
    case = combine_cases.combine_case(inputs, 1, 3, cores=1)
    for rank, bs in (3, 1), (12, 3):
        case.inputs[rank]["bs"] = bs
        case.expect[rank]["x"] = np.zeros((bs, 32), np.float16)
    (report,), (outputs,) = run(layered, [(COMBINE, case)])
    assert report.message.endswith("but ep_send_counts is for 2 tokens")
    assert set(report.ranks) == {3, 12}
    for own, wanted in zip(outputs, case.expect, strict=True):
        assert own["x"].tobytes() == wanted["x"].tobytes()
