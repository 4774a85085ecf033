"""Reports name a record's field, and not its bytes."""

import numpy as np
import pytest

import ascgen as asc
from ascgen.driver.compiler import compile_ir, compile_kernels

N = asc.dim("n", min=1, max=64)
NOTE = asc.record(tag=asc.i64, grid=(asc.i32, 2, N), row=(asc.f16, N))
SHORT = asc.packed(count=asc.i32, ends=(asc.i32, N))
NOTES = asc.window(NOTE, 2)
ROOM = asc.window(asc.u8, 3, 1024)


@asc.func
def store_count(rows):
    named = rows[1:]
    asc.store(named[1].view(SHORT).ends[2], asc.core())


@asc.func
def fill(place):
    source = asc.buffer(asc.u8, 1024)
    asc.fill(source.view(asc.i32), asc.core())
    asc.barrier()
    asc.copy(place, source[: len(place)])
    asc.barrier()


@asc.kernel(cores=2)
def two_writers(how: asc.i32, table: asc.PartialOut[asc.i32, N + 1]):
    notes = asc.workspace(NOTE, 3)
    if how == 0:
        asc.store(NOTES[1].tag, asc.core())
    elif how == 1:
        asc.store(notes[2].grid[1, 3], asc.core())
    elif how == 2:
        fill(NOTES[1].view(asc.u8))
    elif how == 3:
        fill(NOTES[0].view(asc.u8)[:40])
    elif how == 4:
        asc.store(table.view(SHORT).ends[4], asc.core())
    elif how == 5:
        store_count(ROOM)
    elif how == 6:
        fill(ROOM[0, 512:544])
    else:
        fill(NOTES.view(asc.u8).reshape(-1))


def report(kernel, **given):
    with pytest.raises(asc.HazardError) as raised:
        asc.simulate(kernel, [given], n=5)
    return raised.value.diagnostics[0].message


@pytest.mark.parametrize(
    ("how", "place"),
    [
        (0, "NOTES[1].tag"),
        (1, "notes[2].grid[1, 3:4]"),
        (2, "NOTES[1]"),
        (3, "NOTES[0].tag to .grid"),
        (4, "table.view(SHORT).ends[4:5]"),
        (5, "ROOM[2].view(SHORT).ends[2:3]"),
        (6, "ROOM[0, 512:544]"),
        (7, "NOTES[0:2]"),
    ],
)
def test_a_race_names_the_field(how, place):
    assert f" may write {place} while " in report(two_writers, how=how)


@asc.func
def early_read(y):
    note = asc.buffer(NOTE)
    asc.fill(note.row, 1)
    y[0] = note.row[3]


@asc.kernel(cores=1)
def in_a_buffer(y: asc.Out[asc.f16, 1]):
    early_read(y)


def test_a_buffer_of_a_helper_has_its_fields():
    assert "S may read note.row[3:4] while V" in report(in_a_buffer)


@asc.kernel(cores=2)
def shifted(x: asc.In[asc.f16, N]):
    asc.store(ROOM[1, 64:].view(SHORT).count, asc.core())


@asc.kernel(cores=2)
def two_layouts(x: asc.In[asc.f16, N]):
    asc.store(ROOM[1].view(SHORT).count, asc.core())
    asc.store(ROOM[2].view(NOTE).tag, asc.core())


@pytest.mark.parametrize(
    ("kernel", "place"), [(shifted, "ROOM[1, 64:68]"), (two_layouts, "ROOM[1, 0:4]")]
)
def test_bytes_stay_bytes_where_the_field_is_not_certain(kernel, place):
    assert f" {place} " in report(kernel, x=np.zeros(5, np.float16))


def test_the_ir_keeps_the_fields():
    text = compile_kernels([two_writers], __file__).text
    assert 'asc.record(table, count: i32[] at 0, ends: i32[n] at 4) "SHORT"' in text
    assert compile_ir(text, "stored.ir").text == text
