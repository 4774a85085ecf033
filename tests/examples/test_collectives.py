"""What the collectives' own cases cannot say: when sums are reproducible, and when they are not."""

import runpy

import numpy as np
from support import EXAMPLES

import ascgen as asc


def test_only_a_deterministic_all_reduce_has_the_same_bits_on_any_cores_and_window(
    monkeypatch,
):
    all_reduce = runpy.run_path(str(EXAMPLES / "collectives.py"))["all_reduce"]
    x = np.random.default_rng(0).standard_normal((4, 2000)).astype(np.float32)

    def results(deterministic):
        found = set()
        for cores, slot_bytes in (1, 4096), (3, 4096), (2, 1024):
            outputs = asc.simulate(
                all_reduce,
                [{"x": row} for row in x],
                cores=cores,
                slot_bytes=slot_bytes,
                deterministic=deterministic,
            )
            np.testing.assert_allclose(outputs[0]["y"], x.sum(axis=0), atol=1e-5)
            (bits,) = {output["y"].tobytes() for output in outputs}
            found.add(bits)
        return found

    assert results(1) == {(x[0] + x[1] + x[2] + x[3]).tobytes()}
    assert len(results(0)) == 3
    for switch, fixed in ("1", 1), ("0", 0):
        monkeypatch.setenv("LCCL_DETERMINISTIC", switch)
        assert results(-1) == results(fixed)
