"""The IR files of the examples, as release 0.1 wrote them, still build and keep their meaning."""

from pathlib import Path

import numpy as np
import pytest
from cli.calling import ascgen

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.ir")), ids=lambda p: p.stem)
def test_it_builds_and_prints_as_it_is(path, tmp_path):
    status, _, err = ascgen("build", path, "-o", tmp_path)
    assert status == 0, err
    assert ascgen("ir", path).out == path.read_text(encoding="utf-8")


def test_its_outputs_count_as_partial(tmp_path):
    np.save(tmp_path / "x.npy", np.float16([[1, 2]]))
    np.save(tmp_path / "ids.npy", np.int32([[0]]))
    inputs = f"x={tmp_path / 'x.npy'}", f"expert_ids={tmp_path / 'ids.npy'}"
    sizes = "experts_per_rank=1", "max_bs=2", "cores=1"
    result = ascgen("run", RELEASED / "dispatch.ir", *inputs, *sizes, "-o", tmp_path)
    assert result.status == 0, result.err
    assert np.load(tmp_path / "expand_x.npy").tolist() == [[1, 2], [0, 0]]


def test_a_queue_that_is_too_deep_opens_but_is_not_built(tmp_path):
    stored = (RELEASED / "queue_model.ir").read_text(encoding="utf-8")
    path = tmp_path / "deep.ir"
    path.write_text(text := stored.replace("depth=4", "depth=9000"), encoding="utf-8")
    assert ascgen("ir", path).out == text != stored
    status, _, err = ascgen("build", "--static", path, "-o", tmp_path)
    assert status == 1 and "from 2 to 8191, not 9000" in err
