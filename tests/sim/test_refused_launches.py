"""Launches that cannot work are refused before they start."""

import numpy as np
import pytest
from cli.calling import ascgen
from support import reports, source_line, write_kernel

import ascgen as asc


def test_a_uniform_dim_may_change_between_launches_but_not_between_ranks():
    N = asc.dim("n", uniform=True)

    @asc.kernel(cores=1)
    def length(x: asc.In[asc.i32, N], y: asc.Out[asc.i64]):
        asc.store(y, N)

    def inputs(*lengths):
        return [{"x": np.zeros(each, np.int32)} for each in lengths]

    ranks = asc.Simulator(3)
    for n in 2, 5:
        assert [own["y"] for own in ranks.launch(length, inputs(n, n, n))] == [n] * 3
    [found] = reports(length, inputs(2, 2, 5))
    assert found.code == "requirement" and "uniform=True" in source_line(found)
    assert found.message == "n is 2 on rank 0, but 5 on rank 2"


def test_uniform_is_true_or_false():
    with pytest.raises(asc.HazardError, match="uniform must be True or False"):
        asc.dim("n", uniform="ranks")


def test_two_dims_of_one_name_must_agree_on_uniform(tmp_path):
    text = """
    N, M = asc.dim("n", uniform=True), asc.dim("n")

    @asc.kernel(cores=1)
    def k(x: asc.In[asc.i32, N], y: asc.In[asc.i32, M]):
        pass
    """
    status, _, err = ascgen("check", write_kernel(tmp_path, text))
    assert status == 1 and "too, with uniform=True" in err


def test_only_a_kernel_that_asks_which_core_it_is_can_have_several():
    @asc.func
    def own(y):
        asc.store(y[asc.core()], 1, atomic="add")

    @asc.kernel(cores=1)
    def asks(y: asc.InOut[asc.i32, 2]):
        own(y)

    @asc.kernel(cores=1)
    def does_not(y: asc.InOut[asc.i32, 2]):
        asc.store(y[0], asc.CORES, atomic="add")

    inputs = {"y": np.zeros(2, np.int32)}
    assert asc.simulate(asks, inputs, cores=2)["y"].tolist() == [1, 1]
    assert asc.simulate(does_not, inputs)["y"].tolist() == [1, 0]
    [found] = reports(does_not, inputs, cores=2)
    assert found.code == "requirement" and "never calls asc.core()" in found.message


def test_a_default_that_the_host_would_refuse_is_not_built(tmp_path):
    text = "@asc.kernel\ndef k(y: asc.Out[asc.i32, 1]):\n    y[0] = 1\n"
    path = write_kernel(tmp_path, text)
    status, _, err = ascgen("build", "--static", path, "-o", tmp_path / "out")
    assert status == 1 and "its 8 cores would all do the same work" in err
