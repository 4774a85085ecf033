"""Large rows of a window are kept by reference, and every other use must see their bytes."""

import numpy as np
import pytest
from support import write_kernel

import ascgen as asc
from ascgen.driver.loader import load

WIDTH = 1024
X = np.arange(2 * WIDTH, dtype=np.int32).reshape(2, WIDTH)
# What the window holds before each use. Its first two rows are one object.
SENT = np.stack([X[0], X[0], X[1], 0 * X[0]])

HEAD = f"""
WIDTH = {WIDTH}
W = asc.window(asc.i32, 4, WIDTH)

@asc.kernel(cores=1, ranks_per_server=1)
def kernel(x: asc.In[asc.i32, 2, WIDTH], y: asc.Out[asc.i32, 4, WIDTH]):
    a, column = asc.buffer(asc.i32, WIDTH), asc.buffer(asc.i32, 128, 8)
    for row in range(3):
        asc.copy(a, x[row // 2])
        asc.barrier()
        asc.copy(W[row], a)
        asc.barrier()
"""
TAIL = """
    asc.barrier()
    for row in range(4):
        asc.copy(a, W[row])
        asc.barrier()
        asc.copy(y[row], a)
        asc.barrier()
"""
# A use, the flat elements that it changes, and their new values.
USES = [
    ("pass", slice(0), 0),
    ("asc.copy(W[1], a)", slice(WIDTH, 2 * WIDTH), X[1]),
    ('asc.copy(W[1], a, atomic="add")', slice(WIDTH, 2 * WIDTH), X[0] + X[1]),
    ("asc.store(W[0, 3], W[2, 5])", 3, X[1, 5]),
    ("asc.store(W[0, 3], 7)", 3, 7),
    ('asc.store(W[0, 3], 7, atomic="add")', 3, 10),
    ("asc.copy(W.reshape(4 * WIDTH)[8 : 8 + WIDTH], a)", slice(8, 8 + WIDTH), X[1]),
    (
        "asc.copy(a[:8], W[0, 8:16]); asc.barrier(); asc.copy(W[3, :8], a[:8])",
        slice(3 * WIDTH, 3 * WIDTH + 8),
        X[0, 8:16],
    ),
    (
        "asc.copy(column[:, :4], W.reshape(128, 32)[:, :4]); asc.barrier(); asc.store(W[3, 0], column[1, 2])",
        3 * WIDTH,
        X[0, 34],
    ),
]


def run(tmp_path, use):
    with load(str(write_kernel(tmp_path, f"{HEAD}    {use}{TAIL}"))) as compiled:
        return asc.simulate(compiled.kernels[0], {"x": X})["y"]


@pytest.mark.parametrize("use, where, values", USES)
def test_any_use_sees_the_rows_and_changes_only_its_own(use, where, values, tmp_path):
    wanted = SENT.copy()
    wanted.reshape(-1)[where] = values
    np.testing.assert_array_equal(run(tmp_path, use), wanted)


# The third row gets an undefined element 5, and each use takes that to y.
SPOIL = "b = asc.buffer(asc.i32, 8); a[5] = b[0]; asc.barrier(); asc.copy(W[2], a); asc.barrier()"
CLEAN = "a[5] = 0; asc.barrier(); asc.copy(W[2], a)"


@pytest.mark.parametrize(
    "use",
    [
        "pass",
        "asc.store(W[0, 0], 1)",
        f"asc.store(W[0, 0], W[2, 5]); asc.barrier(); {CLEAN}",
        'a[5] = 0; asc.barrier(); asc.copy(W[2], a, atomic="add")',
        "asc.copy(column[:, :8], W.reshape(128, 32)[:, :8]); asc.barrier(); "
        f"asc.store(W[0, 0], column[64, 5]); asc.barrier(); {CLEAN}",
    ],
)
def test_any_use_sees_the_holes_of_a_row(use, tmp_path):
    with pytest.raises(asc.HazardError, match=r"comes from b\[0\], which is undefined"):
        run(tmp_path, f"{SPOIL}; {use}")


@pytest.mark.parametrize("use", [CLEAN, "asc.store(W[2, 5], 0)"])
def test_a_write_fills_the_hole_of_a_row(use, tmp_path):
    assert run(tmp_path, f"{SPOIL}; {use}")[2, 4:7].tolist() == [X[1, 4], 0, X[1, 6]]


def test_print_sees_the_rows(tmp_path, capsys):
    run(tmp_path, "asc.print(W[2, 5:7])")
    assert "[1029 1030]" in capsys.readouterr().out


ROWS = asc.window(asc.f32, 2, WIDTH)


@asc.kernel(cores=1)
def send(x: asc.In[asc.f32, WIDTH]):
    a = asc.buffer(asc.f32, WIDTH)
    asc.copy(a, x)
    asc.barrier()
    asc.copy(ROWS[1], a)


@asc.kernel(cores=1)
def receive(y: asc.Out[asc.i32, 1]):
    y[0] = asc.poll(ROWS[1].view(asc.i32)[5])


def test_a_later_kernel_may_poll_the_rows():
    simulator = asc.Simulator()
    simulator.launch(send, {"x": X[1].view(np.float32)})
    assert simulator.launch(receive, {})["y"] == [X[1, 5]]


FAR = asc.window(asc.f32, 2, WIDTH)
ARRIVED = asc.flags(1)


@asc.kernel(cores=1, ranks_per_server=1)
def put(x: asc.In[asc.f32, WIDTH], y: asc.Out[asc.f32, WIDTH]):
    a = asc.buffer(asc.f32, WIDTH)
    peer = 1 - asc.rank()
    asc.copy(a, x)
    asc.barrier()
    asc.copy(ROWS[0], a)
    asc.barrier()
    asc.rdma_put(FAR.at(peer)[1], ROWS[0])
    asc.rdma_signal(ARRIVED.at(peer)[0], 1)
    asc.wait_until(ARRIVED[0] == 1)
    asc.copy(a, FAR[1])
    asc.barrier()
    asc.copy(y, a)


def test_the_nic_sees_the_rows():
    outputs = asc.simulate(put, [{"x": row} for row in X.astype(np.float32)])
    np.testing.assert_array_equal([each["y"] for each in outputs], X[::-1])
