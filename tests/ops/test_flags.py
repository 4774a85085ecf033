"""Which statements write to a tensor that holds flags."""

from support import write_kernel

from ascgen.driver.loader import load
from ascgen.ir.walk import statements
from ascgen.ops.flags import flag_writes

SOURCE = """
DATA, READY, SEEN = asc.window(asc.i32, 8), asc.window(asc.i32, 8), asc.flags(2)

@asc.func
def post(place):
    asc.store(place[0], 1)  # flag

@asc.func
def until(words):
    last = words[7:]
    asc.wait_until(last[0] > 0)

@asc.kernel(cores=1)
def send(mine: asc.Shared[asc.i64, 8], rows: asc.Shared[asc.f32, 8], own: asc.Out[asc.i32, 8]):
    a = asc.buffer(asc.i32, 8)
    asc.fill(a, 1)
    asc.copy(DATA.at(0), a)
    asc.copy(READY.at(0), a)  # flag
    theirs = READY.at(0)
    post(DATA)
    post(theirs)
    SEEN[1] = 1  # flag
    asc.store(mine.at(0)[0], 1)  # flag
    asc.store(rows.at(0)[0], 1)
    asc.store(own[0], 1)

@asc.kernel(cores=1)
def receive(words: asc.Shared[asc.i64, 8], own: asc.InOut[asc.i32, 8]):
    until(READY)
    until(own)
    asc.store(own[0], 1)  # flag
    asc.poll(SEEN[0])
    asc.poll(words[0])
"""


def test_flags_are_followed_through_views_helpers_and_kernels(tmp_path):
    path = write_kernel(tmp_path, SOURCE)
    with load(str(path)) as compiled:
        ids, functions = flag_writes(compiled.module), compiled.module.functions
    found = {s.loc.line for f in functions for s in statements(f.body) if id(s) in ids}
    lines = enumerate(path.read_text().splitlines(), 1)
    assert found == {number for number, text in lines if text.endswith("# flag")}
