"""The comparison of issued instructions with costed ones notices each kind of difference."""

import pytest
from issued import Runs, logged_runs

from ascgen.ops.issuing import Issue, Order, ScalarAccesses

LOG = "Add 2 4 1\nExp 1 2 0\nAdd 2 4 1\nBARRIER\nSCALAR_ACCESS\nFROM_SCALAR\nEND\n"
ADD, EXP = Issue("Add", 2, 4, True, times=2), Issue("Exp", 1, 2)
REST = [Order.BARRIER, ScalarAccesses(1), Order.FROM_SCALAR]


def agrees(steps):
    costed, (issued,) = Runs(), logged_runs(LOG)
    for step in steps:
        costed.add(step)
    return all(a.covers(b) for a, b in zip(costed, issued, strict=False))


def test_the_order_between_two_barriers_is_free():
    assert agrees([EXP, ADD, *REST])


@pytest.mark.parametrize(
    "steps",
    [
        [EXP, ADD._replace(times=1), *REST],
        [EXP, ADD._replace(repeats=3), *REST],
        [EXP, ADD._replace(counted=False), *REST],
        [EXP._replace(itemsize=4), ADD, *REST],
        [EXP, Order.BARRIER, ADD, *REST[1:]],
        [EXP, ADD, Order.BARRIER, Order.FROM_SCALAR],
        [EXP, ADD, *REST[:2], Order.TO_SCALAR],
        [EXP, ADD, *REST[:2]],
    ],
)
def test_any_other_difference_is_noticed(steps):
    assert not agrees(steps)
