"""Records. NumPy's structured dtypes, with offsets written out, give the expected bytes."""

import numpy as np
import pytest

import ascgen as asc

H = asc.dim("h", min=1, max=64)
T = asc.dtype_var("T", asc.f16, asc.f32)
TOKEN = asc.record(tag=asc.i64, row=(T, H), grid=(asc.i16, 2, 3), scale=asc.f32)
TABLES = asc.packed(
    totals=(asc.i32, H), counts=(asc.i16, 2, H), last=asc.u8, rest=(asc.i8, 3)
)
BOX = asc.window(TOKEN, 2)


def token_dtype(h, dtype):
    grid = 32 + -(-4 * h // 32) * 32  # room for f32, whatever T is
    return np.dtype(
        {
            "names": ["tag", "row", "grid", "scale"],
            "formats": ["<i8", (dtype, (h,)), ("<i2", (2, 3)), "<f4"],
            "offsets": [0, 32, grid, grid + 32],
            "itemsize": grid + 64,
        }
    )


@asc.func
def fill(token, row, tag):
    asc.fill(token.view(asc.i32), 0)
    asc.copy(token.row, row)
    token.tag, token.scale = tag, 0.5
    token.tag += 1
    token.grid[1, 2] = 7


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("h", [16, 48])
def test_fields_start_on_32_bytes_in_buffers_windows_and_parameters(h, dtype):
    @asc.kernel(cores=1, sync="auto", ranks_per_server=1)
    def pack(
        x: asc.In[T, 2, H],
        y: asc.PartialOut[TOKEN, 2],
        tags: asc.PartialOut[asc.i64, 2],
    ):
        tokens = asc.buffer(TOKEN, 2)
        for i in range(len(tokens)):
            token = tokens[i]
            fill(token, x[i], 10 * i)
        asc.copy(BOX.at(asc.rank()), tokens)
        asc.copy(y[...], tokens[:])
        asc.barrier()
        for i in range(BOX.shape[0]):
            asc.store(tags[i], BOX.tag[i] + asc.epoch(BOX) + TOKEN.size)

    x = np.arange(2 * h, dtype=dtype).reshape(2, h)
    got, layout = asc.simulate(pack, {"x": x}), token_dtype(h, dtype)
    y = got["y"].view(layout)[:, 0]
    assert y["tag"].tolist() == [1, 11] and y["scale"].tolist() == [0.5, 0.5]
    assert y["row"].tolist() == x.tolist()
    assert y["grid"].tolist() == [[[0, 0, 0], [0, 0, 7]]] * 2
    assert got["tags"].tolist() == [2 + layout.itemsize, 12 + layout.itemsize]


def carver(length):
    @asc.kernel(cores=1)
    def carve(y: asc.PartialOut[asc.i32, length]):
        tables = y.view(TABLES)
        tables.totals[H - 1] = 5
        tables.counts[1, 0] = -2
        tables.last = 9

    return carve


def test_a_packed_record_carves_the_front_of_a_tensor():
    y = asc.simulate(carver(12), {}, h=3)["y"]
    expected = bytearray(48)
    expected[8], expected[18:20], expected[24] = 5, b"\xfe\xff", 9
    assert y.tobytes() == expected


def test_a_tensor_that_is_too_short_for_the_record_is_out_of_bounds():
    with pytest.raises(asc.HazardError) as caught:
        asc.simulate(carver(6), {}, h=3)
    assert [each.code for each in caught.value.diagnostics] == ["out-of-bounds"]


@pytest.mark.parametrize(
    "declare, message",
    [
        (lambda: asc.record(), "a record needs a field"),
        (lambda: asc.record(a=3), "the field a needs a dtype, not 3"),
        (lambda: asc.record(a=(asc.i8, -1)), "the field a has a negative size"),
        (lambda: asc.record(a=(asc.i8, 1.5)), "a size must be an integer"),
        (lambda: asc.record(at=asc.i8), "a field cannot be called at"),
        (lambda: asc.packed(a=asc.i8, b=asc.i32), "b does not start on a multiple"),
        (lambda: asc.packed(a=T), "the dtypes of the field a differ in size"),
    ],
)
def test_a_wrong_declaration_names_its_line(declare, message):
    with pytest.raises(asc.HazardError, match=message) as caught:
        declare()
    assert caught.value.diagnostics[0].loc.line == declare.__code__.co_firstlineno


@pytest.mark.parametrize(
    "mistake, message",
    [
        (0, "TOKEN has no field tga"),
        (1, "this view of TOKEN has 1 axis, but is given 2 indexes"),
        (2, "only one record at a time"),
        (3, "TABLES and TOKEN are different records"),
        (4, "an assignment stores one element"),
        (5, "expected a scalar, not a view of TOKEN"),
    ],
)
def test_a_wrong_use_is_explained(mistake, message):
    @asc.kernel(cores=1)
    def wrong(x: asc.In[T, H]):
        tables = asc.buffer(TABLES)
        if mistake == 0:
            BOX[0].tga = 1
        elif mistake == 1:
            BOX[0, 1].tag = 1
        elif mistake == 2:
            BOX.grid[0, 0, 0] = 1
        elif mistake == 3:
            asc.copy(tables, BOX[0])
        elif mistake == 4:
            BOX[0] = BOX[1]
        else:
            tables.last = BOX[0] + 1

    with pytest.raises(asc.HazardError, match=message):
        asc.simulate(wrong, {"x": np.zeros(8, np.float16)})
