"""Copying many rows at once gives what copying them one by one gives."""

import random

import numpy as np
from sim.harness import runs

import ascgen as asc
from ascgen.sim.units import dma

BOX = asc.window(asc.i32, 6, 20)


@asc.kernel(cores=1)
def shuffle(
    x: asc.In[asc.i32, 6, 20], plan: asc.In[asc.i32, 5, 6], y: asc.Out[asc.i32, 6, 20]
):
    a = asc.buffer(asc.i32, 6, 16)
    if plan[0, 5]:
        asc.copy(a, x[:, :16])
        asc.barrier()
    for step in range(5):
        which, top, left = plan[step, 0], plan[step, 1], plan[step, 2]
        rows = a[top:, : plan[step, 3]]
        right = left + plan[step, 3]
        if which == 0:
            asc.copy(rows, x[top:, left:right])
        elif which == 1:
            asc.copy(rows, BOX[top:, left:right])
        elif which == 2:
            asc.copy(BOX[top:, left:right], rows)
        elif which == 3:
            asc.copy(y[top:, left:right], rows)
        else:
            asc.copy(rows, y[top:, left:right])
        if plan[step, 4]:
            asc.barrier()


def test_a_bulk_copy_gives_the_reports_and_values_of_single_rows(monkeypatch):
    at_once = dma.copy_at_once
    rng, taken = random.Random(1), []
    limits = [(0, 4), (0, 3), (0, 4), (1, 16), (0, 5), (0, 3)]
    x = np.arange(120, dtype=np.int32).reshape(6, 20)
    plans = [
        [[rng.randint(*each) for each in limits] for _ in range(5)] for _ in range(60)
    ]

    def results():
        for plan in plans:
            yield next(runs(shuffle, {"x": x, "plan": np.array(plan, np.int32)}))

    def spy(*args):
        taken.append(at_once(*args))
        return taken[-1]

    one_by_one = list(results())
    monkeypatch.setattr(dma, "MANY_ROWS", 2)
    monkeypatch.setattr(dma, "copy_at_once", spy)
    assert list(results()) == one_by_one
    assert sum(taken) > 100 and not all(taken)
