"""A pass that goes wrong is caught before anything is called proved."""

from dataclasses import replace

import pytest
from support import write_kernel

from ascgen.cli.main import main
from ascgen.hw.parts import V
from ascgen.ir import nodes as n
from ascgen.ir.walk import rewrite
from ascgen.passes import order

KERNEL = """
@asc.kernel(cores=1)
def spread(x: asc.In[asc.f32, 8], y: asc.Out[asc.f32, 8]):
    row = asc.buffer(asc.f32, 8)
    filled = asc.event(asc.V, asc.MTE3, slots=2)
    scaled = asc.event(asc.V, asc.S)
    first = x[0]
    asc.fill(row, first)
    asc.barrier(asc.V)
    asc.div(row, row, 2)
    filled[1].set()
    scaled.set()
    filled[1].wait()
    asc.copy(y, row)
    scaled.wait()
"""


def check(tmp_path, capsys):
    status = main(["check", str(write_kernel(tmp_path, KERNEL))])
    return status, "".join(capsys.readouterr())


def test_the_passes_as_they_are_give_a_proof(tmp_path, capsys):
    status, text = check(tmp_path, capsys)
    assert status == 0 and "proved" in text


def test_without_the_pass_for_scalar_loads(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(order, "order_scalar_loads", lambda module: module)
    status, text = check(tmp_path, capsys)
    assert status == 1 and "proved" not in text
    assert "asc.fill needs an event from S to V after a scalar load" in text
    assert "first = x[0]" in text and "a fault of ascgen" in text


@pytest.mark.parametrize(
    "kind, change, message",
    [
        (n.Buffer, {"offset": None}, "row has no place on 32 bytes of UB"),
        (n.Buffer, {"offset": 16}, "row has no place on 32 bytes of UB"),
        (n.Buffer, {"offset": 191 * 1024}, "row ends after the 189920 bytes of UB"),
        (n.Event, {"id": None}, "event from V to MTE3 has no id"),
        (n.Event, {"id": 5}, "event from V to MTE3 has no id"),
        (n.Event, {"id": 0}, "event from V to S has no id"),
        (n.Sync, {"id": 6}, "event from S to V has no id"),
        (n.Sync, {"src": V}, "has no event from V to V"),
    ],
)
def test_a_pass_that_breaks_a_limit(
    tmp_path, capsys, monkeypatch, kind, change, message
):
    def broken(module, right=order.order_scalar_loads):
        return rewrite(
            right(module), lambda e: replace(e, **change) if type(e) is kind else e
        )

    monkeypatch.setattr(order, "order_scalar_loads", broken)
    status, text = check(tmp_path, capsys)
    assert status == 1 and message in text and "proved" not in text
