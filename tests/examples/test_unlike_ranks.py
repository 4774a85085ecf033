"""One rank has another dtype, mode or size. All ranks report it, and the next launch is sound."""

import shutil

import pytest
import unlike_ranks as unlike
from cli.calling import ascgen
from support import EXAMPLES, write_kernel

from ascgen.driver.loader import load

pytestmark = pytest.mark.slow


def check(mismatch, seed):
    """A race, an access out of bounds or a deadlock would be a report of another code."""
    found, outputs = unlike.in_interpreter(mismatch.launches, seed)
    assert {(each.code, launch) for each, launch in found} == {("requirement", 1)}
    assert {r for each, _ in found for r in each.ranks} == set(outputs)
    for each, _ in found:
        assert each.message == mismatch.messages[each.ranks[0]]
    mismatch.check_outputs(outputs)


@pytest.fixture(scope="module")
def layered():
    with load(str(EXAMPLES / "layered_moe.py")) as compiled:
        return compiled


@pytest.mark.xdist_group("unlike_layered")
@pytest.mark.parametrize("name", unlike.LAYERED)
def test_layered_ranks_that_differ_in_dtype_or_quantisation(layered, name):
    check(unlike.layered(layered, name, cores=1 + ("one" in name)), seed=2)


@pytest.mark.xdist_group("unlike_layered")
@pytest.mark.parametrize(
    "name, ranks, odd",
    [
        ("combine-dtype", 8, 0),  # only the last core hears of it
        (
            "combine-one-does-not",
            24,
            1,
        ),  # two NICs write sums of two sizes to one inbox
    ],
)
def test_combine_on_one_server_and_on_three(layered, name, ranks, odd):
    check(unlike.layered(layered, name, ranks, odd), seed=0)


@pytest.mark.parametrize("kernel", unlike.PRODUCTS)
def test_fused_matmul_ranks_that_differ_in_a_size(kernel):
    with load(str(EXAMPLES / f"{kernel}.py")) as compiled:
        for seed, sizes in enumerate(unlike.PRODUCTS[kernel]):
            for cubes in 1, 2:
                check(unlike.product(compiled, kernel, *sizes, cubes, seed % 3), seed)


def test_all_reduce_norm_ranks_that_differ_in_their_tokens():
    with load(str(EXAMPLES / "all_reduce_norm.py")) as compiled:
        for seed, batches in enumerate(unlike.BATCHES):
            check(unlike.norm(compiled, *batches, odd=seed), seed)


TWO_KERNELS = """
from common.same_sizes import other_sizes

M = asc.dim("m", uniform=True)

@asc.kernel(cores=2)
def first(x: asc.In[asc.u8, M]):
    m, _ = other_sizes(M, 1)
    asc.require(m == M, "they differ")

@asc.kernel(cores=2)
def second(x: asc.In[asc.u8, M]):
    _, m = other_sizes(1, M)
    asc.require(m == M, "they differ")

@first.case(ranks=asc.only(2))
def in_turn(rng, ranks):
    yield asc.Case([{"x": np.zeros(3, np.uint8)}] * ranks)
    yield asc.Case([{"x": np.zeros(5, np.uint8)}] * ranks, kernel=second)
"""


def test_two_kernels_of_one_file_may_compare_their_sizes_in_turn(tmp_path):
    shutil.copytree(EXAMPLES / "common", tmp_path / "common")
    status, _, err = ascgen("test", write_kernel(tmp_path, TWO_KERNELS))
    assert status == 0, err
