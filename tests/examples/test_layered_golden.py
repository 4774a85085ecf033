"""The layered kernels give the bytes that the vendor's own kernels gave."""

import json

import numpy as np
import pytest
from support import example, shared

import ascgen as asc

pytestmark = pytest.mark.slow

layered = example("layered_moe")


class Golden:
    def __init__(self, name):
        self.arrays = np.load(shared("golden", "layered", f"{name}.npz"))
        self.sizes = json.loads(shared("golden", "layered", f"{name}.json").read_text())
        self.dims = {key: self.sizes[key] for key in ("experts_per_rank", "max_bs")}

    def tokens(self, name):
        """By rank, of an array that has all ranks' tokens."""
        return np.split(self.arrays[name], self.arrays["bs"].cumsum()[:-1])

    def dispatch(self, kernel):
        names = "x", "expert_ids", "expert_scales"
        inputs = [
            dict(zip(names, own, strict=True))
            for own in zip(*map(self.tokens, names), strict=True)
        ]
        nums_type = self.sizes["expert_token_nums_type"]
        return asc.simulate(
            kernel, inputs, expert_token_nums_type=nums_type, **self.dims
        )

    def combine(self, kernel, counts):
        """All ranks' tokens, one after another."""
        inputs = [
            {"expand_x": rows, "ep_send_counts": table, "expand_scales": scales}
            for rows, table, scales in zip(
                self.arrays["combine_expand_x"],
                counts,
                self.arrays["expand_scales"],
                strict=True,
            )
        ]
        sizes = {"bs": self.arrays["bs"].tolist(), "topk": self.sizes["topk"]}
        outputs = asc.simulate(kernel, inputs, **sizes, **self.dims)
        return np.concatenate([own["x"] for own in outputs])


@pytest.mark.parametrize(
    "name, kernel",
    [
        ("f16_16ranks", layered.layered_dispatch),
        ("int8_from_f16_16ranks", layered.layered_dispatch_int8),
    ],
)
def test_dispatch_gives_every_byte_that_the_vendor_writes(name, kernel):
    golden = Golden(name)
    outputs = golden.dispatch(kernel)
    assert {f"defined_{each}" for each in outputs[0]} == {
        each for each in golden.arrays if each.startswith("defined_")
    }
    for output in outputs[0]:
        ours = np.stack([own[output].reshape(-1).view(np.uint8) for own in outputs])
        theirs = golden.arrays[output].reshape(len(outputs), -1).view(np.uint8)
        written = golden.arrays[f"defined_{output}"]
        np.testing.assert_array_equal(ours[written], theirs[written], output)


@pytest.mark.parametrize("tables", ["the vendor's", "ours"])
def test_combine_gives_the_same_sums(tables):
    golden = Golden("f16_16ranks")
    counts = golden.arrays["ep_recv_counts"]
    if tables == "ours":
        dispatched = golden.dispatch(layered.layered_dispatch)
        counts = [own["ep_recv_counts"] for own in dispatched]
    ours = golden.combine(layered.layered_combine, counts)
    assert ours.tobytes() == golden.arrays["combine_x"].tobytes()


def test_quantised_combine_differs_only_by_the_rounding_of_its_last_sum():
    """The vendor adds the servers' sums in f16, and this kernel in f32."""
    golden = Golden("f16_16ranks")
    ours = golden.combine(layered.layered_combine_int8, golden.arrays["ep_recv_counts"])
    theirs, exact = golden.arrays["combine_x_comm_quant"], golden.arrays["combine_x"]
    peaks = np.abs(exact).max(axis=1, keepdims=True).astype(float)
    assert (np.abs(ours.astype(float) - theirs) / peaks).max() < 0.001
    assert 0.001 < (np.abs(ours.astype(float) - exact) / peaks).max() < 0.007
