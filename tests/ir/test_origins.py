"""Views are followed to their tensors, through names and helpers."""

from support import write_kernel

from ascgen.driver.loader import load
from ascgen.ir import nodes as n
from ascgen.ir.origins import with_origins

SOURCE = """
A, B = asc.window(asc.i32, 8), asc.window(asc.i32, 8)

@asc.func
def put(place):
    last = place[7:]
    last[0] = 1

@asc.kernel(cores=1)
def kernel(out: asc.Out[asc.i32, 8]):
    theirs = A.at(0)
    put(A)
    put(B)
    put(A)
    put(theirs)
    put(out)
    tile = asc.buffer(asc.i32, 8)
    put(tile)
"""


def test_a_helper_is_visited_once_for_each_origin_of_its_arguments(tmp_path):
    with load(str(write_kernel(tmp_path, SOURCE))) as compiled:
        module = compiled.module
    stores = [
        origins.of(stmt.view)
        for stmt, origins in with_origins(module, module.kernels[0])
        if isinstance(stmt, n.Store)
    ]
    assert [(each.tensor.name, each.remote) for each in stores] == [
        ("A", False),
        ("B", False),
        ("A", True),
        ("out", False),
        ("tile", False),
    ]
