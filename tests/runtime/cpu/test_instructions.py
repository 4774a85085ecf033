"""The CPU build's vector instructions with repeats and strides, each against NumPy.

The expected places come from the formula of the vendor's manual, in `lanes`.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from projects import cmake_build

pytestmark = pytest.mark.native

PROGRAMS = Path(__file__).parent / "one_instruction"
IMAGE_BYTES = 32 * 1024
REFUSED, RACE = 70, 74
A950 = "Ascend950PR_9599"
PLACES = {"dst": 0, "a": 8192, "b": 16384}
# Gaps between blocks and between repeats, a source that stands still, and a partial last block.
STRIDED = dict(mask=43, repeats=5, dst_block=2, dst_repeat=17, a_repeat=9, b_block=0)


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("instructions")
    program = cmake_build(PROGRAMS, folder) / "instructions"

    def run(name, image, soc="Ascend910B1", **settings):
        words = [f"{key}={value}" for key, value in (PLACES | settings).items()]
        done = subprocess.run(
            [program, name, image.dtype.str[1:], *words],
            input=image.tobytes(),
            capture_output=True,
            env=os.environ | {"ASCGEN_CPU_SOC": soc},
            timeout=120,
        )
        after = np.frombuffer(done.stdout, image.dtype)
        return done.returncode, after, done.stderr.decode()

    return run


def filled(dtype):
    """Floats are small whole numbers, so that sums are exact and ties are common."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "f":
        values = rng.integers(-7, 8, IMAGE_BYTES // dtype.itemsize)
        return np.where(values == 0, 3, values).astype(dtype)
    return np.frombuffer(rng.bytes(IMAGE_BYTES), dtype).copy()


def lanes(operand, size, settings):
    """The index of the element in each repeat and lane."""
    per_block = 32 // size
    repeat, lane = np.ogrid[: settings["repeats"], : settings["mask"]]
    block = repeat * settings.get(f"{operand}_repeat", 8)
    block = block + lane // per_block * settings.get(f"{operand}_block", 1)
    return (PLACES | settings)[operand] // size + block * per_block + lane % per_block


def assert_gives(result, expected):
    status, after, errors = result
    assert (status, errors) == (0, "")
    np.testing.assert_array_equal(after.view(np.uint8), expected.view(np.uint8))


ELEMENT_WISE = [
    ("Sub", "f2", lambda dst, a, b: a - b),
    ("Div", "f4", lambda dst, a, b: a / b),
    ("Muls", "f4", lambda dst, a, b: a * 3),
    ("Abs", "f2", lambda dst, a, b: abs(a)),
    ("Axpy", "f4", lambda dst, a, b: dst + a * 3),
    ("Duplicate", "f2", lambda dst, a, b: 3),
    ("Copy", "i4", lambda dst, a, b: a),
    ("And", "u2", lambda dst, a, b: a & b),
    ("Or", "u2", lambda dst, a, b: a | b),
    ("Not", "u2", lambda dst, a, b: ~a),
    ("ShiftLeft", "u2", lambda dst, a, b: a << 3),
    ("ShiftRight", "u2", lambda dst, a, b: a >> 3),
    ("ShiftRight", "i4", lambda dst, a, b: a >> 3),
]


@pytest.mark.parametrize("name, dtype, meaning", ELEMENT_WISE)
def test_strides_place_each_lane_and_leave_the_rest(call, name, dtype, meaning):
    image = filled(dtype)
    dst, a, b = (lanes(each, image.itemsize, STRIDED) for each in PLACES)
    expected = image.copy()
    expected[dst] = meaning(image[dst], image[a], image[b])
    assert_gives(call(name, image, scalar=3, **STRIDED), expected)


@pytest.mark.parametrize("name", ["Copy", "Duplicate"])
def test_a_mask_of_bits_picks_single_lanes(call, name):
    image, settings = filled("u2"), STRIDED | dict(mask=128, lane=100)
    dst, a = (lanes(each, 2, settings)[:, [1, 100]] for each in ("dst", "a"))
    expected = image.copy()
    expected[dst] = image[a] if name == "Copy" else 0
    assert_gives(call(name, image, **settings), expected)


def test_each_operand_of_a_cast_has_blocks_of_its_own_type(call):
    image = filled("f2") / 2
    expected = image.copy()
    values = np.floor(image[lanes("a", 2, STRIDED)])
    expected.view("i4")[lanes("dst", 4, STRIDED)] = values
    assert_gives(call("Cast", image, **STRIDED), expected)


def test_the_second_source_may_accumulate(call):
    image, fold = filled("f4"), dict(mask=50, repeats=4, dst_repeat=0, b=0, b_repeat=0)
    expected = image.copy()
    for row in image[lanes("a", 4, fold)]:
        expected[:50] = row - expected[:50]
    assert_gives(call("Sub", image, **fold), expected)


def test_rows_with_gaps_work_in_place(call):
    image, rows = filled("f4"), dict(mask=9, repeats=7, a=0, dst_repeat=2, a_repeat=2)
    expected = image.copy()
    expected[lanes("a", 4, rows)] *= 3
    assert_gives(call("Muls", image, scalar=3, **rows), expected)


@pytest.mark.parametrize("nothing", [dict(mask=0, repeats=3), dict(mask=3, repeats=0)])
def test_a_zero_mask_or_repeat_does_nothing(call, nothing):
    assert_gives(call("Sub", filled("f4"), **nothing), filled("f4"))


@pytest.mark.parametrize(
    "name, mask, repeats",
    [
        *((name, 0, 3) for name in "Sub Adds Cast Compare Select Gather".split()),
        *((name, 3, 0) for name in "Exp Duplicate Brcb WholeReduceSum Sort32".split()),
    ],
)
def test_the_950_refuses_a_call_on_nothing(call, name, mask, repeats):
    settings = dict(mask=mask, repeats=repeats)
    assert_gives(call(name, filled("f4"), **settings), filled("f4"))
    status, _, errors = call(name, filled("f4"), A950, **settings)
    assert status == REFUSED and f"{name}: the count, the mask or the" in errors


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_the_950_flushes_subnormals_without_the_option(call, dtype):
    info = np.finfo(dtype)
    small = info.tiny / 4
    for name, a, flushed in (
        ("Exp", np.log(small), 0),
        ("Ln", small, -np.inf),
        ("Sqrt", small, 0),
        ("Rsqrt", small, np.inf),
        ("Reciprocal", -info.max, -0.0),
        ("Div", small, 0),
    ):
        image = np.full_like(filled(dtype), 0.125)
        image[PLACES["a"] // image.itemsize] = a
        expected = image.copy()
        expected[0] = flushed
        assert_gives(call(name, image, A950, mask=1, repeats=1), expected)
        assert 0 < abs(call(name, image, mask=1, repeats=1)[1][0]) < np.inf


@pytest.mark.parametrize(
    "name, soc, text",
    [
        ("SqrtWithOption", "Ascend910B1", "only the Ascend 950 has an option"),
        ("GetSpr", "Ascend910B1", "only the Ascend 950 has the register"),
        ("GetGatherMaskRemainCount", A950, "the Ascend 950 lacks it"),
        ("Gather", A950, "16-bit element is 131072, outside 0 to 131071"),
    ],
)
def test_what_only_the_other_generation_has_is_refused(call, name, soc, text):
    image = filled("f2")
    image.view("u4")[PLACES["b"] // 4] = 128 * 1024
    status, _, errors = call(name, image, soc, mask=1)
    assert status == REFUSED and text in errors


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_brcb_fills_a_block_with_each_element(call, dtype):
    image = filled(dtype)
    size = image.itemsize
    settings = dict(mask=256 // size, repeats=3, dst_block=3, dst_repeat=1)
    expected = image.copy()
    source = image[8192 // size :][:24].reshape(3, 8)
    expected[lanes("dst", size, settings)] = source.repeat(32 // size, axis=1)
    assert_gives(call("Brcb", image, **settings), expected)


@pytest.mark.parametrize("pattern", [1, 2])
def test_a_fixed_pattern_packs_and_poisons_its_last_block(call, pattern):
    image = filled("i4")
    kept = image[2048:][:145][pattern - 1 :: 2]
    expected = image.copy()
    expected[: -(-len(kept) // 8) * 8] = 0x7F7F7F7F
    expected[: len(kept)] = kept
    result = call("GatherMask", image, pattern=pattern, mask=145, repeats=1)
    assert_gives(result, expected)


# Reductions

REDUCED = dict(mask=43, repeats=5, dst_repeat=3, a_block=2, a_repeat=300 // 8)
KINDS = {"Sum": np.sum, "Max": np.max, "Min": np.min}
ONLY_VALUE = 2


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_repeat_reduces_to_one_element(call, dtype, kind):
    image = filled(dtype)
    expected = image.copy()
    expected[1:16:3] = KINDS[kind](image[lanes("a", image.itemsize, REDUCED)], axis=1)
    settings = dict(dst=image.itemsize, order=ONLY_VALUE, **REDUCED)
    assert_gives(call(f"WholeReduce{kind}", image, **settings), expected)


def test_a_sum_is_a_tree_of_rounded_pairs(call):
    image = filled("f2")
    image[4096:4100] = 2048, 1, 1, 1  # in sequence this is 2048, and exactly 2051
    assert call("WholeReduceSum", image, mask=4, repeats=1)[1][0] == 2050


@pytest.mark.parametrize("kind", KINDS)
def test_one_nan_makes_the_result_nan(call, kind):
    image = filled("f4")
    image[2049] = np.nan
    _, after, _ = call(f"WholeReduce{kind}", image, mask=3, repeats=1, order=ONLY_VALUE)
    assert np.isnan(after[0])


# Sorting


def records(image):
    fields = dict(names=["score", "id"], formats=[image.dtype, "u4"], offsets=[0, 4])
    return image.view(np.dtype(fields))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_each_32_scores_are_sorted_and_ties_keep_their_order(call, dtype):
    image = filled(dtype)
    scores = image[8192 // image.itemsize :][:96].reshape(3, 32)
    scores[1, 5:7] = -np.inf, np.inf
    ids = image.view("u4")[4096:][:96].reshape(3, 32)
    ids[:] = np.arange(96)[::-1].reshape(3, 32)
    order = np.argsort(-scores, axis=1, kind="stable")
    expected = image.copy()
    expected.view("u1")[: 96 * 8] = 0x7F
    records(expected)["score"][:96] = np.take_along_axis(scores, order, 1).ravel()
    records(expected)["id"][:96] = np.take_along_axis(ids, order, 1).ravel()
    assert_gives(call("Sort32", image, repeats=3), expected)


@pytest.mark.parametrize(
    "lengths, repeats", [((5, 9), 1), ((7, 0, 3), 1), ((6, 6, 6, 6), 3)]
)
def test_lists_merge_and_the_earlier_one_wins_a_tie(call, lengths, repeats):
    image = filled("f4")
    total, starts = sum(lengths), np.cumsum([0, *lengths])
    source = records(image)[1025:][: repeats * total].reshape(repeats, total)
    source["id"] = np.arange(source.size).reshape(source.shape)
    for first, last in zip(starts, starts[1:], strict=False):
        source["score"][:, first:last] = -np.sort(-source["score"][:, first:last])
    order = np.argsort(-source["score"], axis=1, kind="stable")
    expected = image.copy()
    records(expected)[: source.size] = np.take_along_axis(source, order, 1).ravel()
    settings = {f"n{index}": length for index, length in enumerate(lengths)}
    settings |= dict(zip("abcd", 8200 + 8 * starts, strict=False))
    lists = 2 ** len(lengths) - 1
    result = call("MrgSort", image, lists=lists, repeats=repeats, **settings)
    assert_gives(result, expected)


@pytest.mark.parametrize(
    "scores, cause", [([1, np.nan], "a score is NaN"), ([-0.0, 0.0], "-0 comes before")]
)
def test_an_order_that_the_vendor_leaves_open_is_refused(call, scores, cause):
    image = filled("f4")
    image[2048:2050] = scores
    status, _, errors = call("Sort32", image, repeats=1)
    assert status == REFUSED and cause in errors


# Rules

TWO = dict(mask=64, repeats=2)
FOLD = dict(TWO, dst_repeat=0)
REFUSALS = [
    ("Sub", dict(mask=65, repeats=1), "the mask is 65, outside 0 to 64"),
    ("Sub", dict(TWO, dst_block=0), "the block stride of dst is 0"),
    ("Sub", dict(TWO, b=16400), "src1 is misaligned"),
    ("Sub", dict(mask=1, repeats=5, b_repeat=128), "src1 is out of range"),
    ("Sub", dict(TWO, a=32), "repeat 0 overlaps it in part"),
    ("Sub", dict(TWO, a=0, a_block=2), "repeat 0 overlaps it in part"),
    ("Sub", dict(TWO, dst=8448), "repeat 1 reads what an earlier one wrote"),
    ("Sub", dict(FOLD, a=0, a_repeat=0), "src0 at 0: repeat 1 reads what an earlier"),
    ("Div", dict(FOLD, b=0, b_repeat=0), "src1 at 0: repeat 1 reads what an earlier"),
    ("Axpy", FOLD, "repeat 1 reads what an earlier one wrote"),
    ("Copy", dict(repeats=1, lane=64), "the mask is 65, outside 0 to 64"),
    ("Copy", dict(TWO, a_repeat=4096), "the repeat stride of src is 4096"),
    ("Brcb", dict(repeats=1, a=224), "dst at UB offset 0 overlaps src at 224"),
    ("Brcb", dict(repeats=1, dst=IMAGE_BYTES - 224), "dst is out of range"),
    ("ShiftRight", dict(TWO, scalar=33), "the shift is 33, outside 0 to 32"),
    ("ShiftRight", dict(TWO, scalar=-1), "the shift is -1"),
    ("GatherMask", dict(mask=8, repeats=1, pattern=0), "the pattern is 0"),
    ("WholeReduceSum", dict(mask=1, repeats=256), "the number of repeats is 256"),
    ("WholeReduceSum", dict(TWO, a_repeat=65536), "a stride of src is 65536"),
    ("WholeReduceMax", TWO, "only ORDER_ONLY_VALUE"),
    ("Sort32", dict(repeats=1, dst=128), "UB offset 128 is no multiple of 256"),
    ("Sort32", dict(repeats=1, a=8256), "UB offset 8256 is no multiple of 128"),
    ("Sort32", dict(repeats=1, b=128), "overlaps src1"),
    ("MrgSort", dict(repeats=1, lists=5), "validBit is 5"),
    ("MrgSort", dict(repeats=1, lists=3, n0=4096), "the length of a list is 4096"),
    ("MrgSort", dict(repeats=2, lists=3, n0=1, n1=1), "needs four adjacent lists"),
    ("MrgSort", dict(repeats=1, lists=3, n0=30), "src1 is not in descending order"),
    ("MrgSort", dict(repeats=1, lists=3, n0=1, n1=1, b=8), "overlaps a list"),
]


@pytest.mark.parametrize("name, settings, cause", REFUSALS)
def test_what_the_manual_forbids_is_refused(call, name, settings, cause):
    image = filled("i4" if "Shift" in name else "f4")
    status, _, errors = call(name, image, **settings)
    assert status == REFUSED and f"{name}: " in errors and cause in errors


# The last byte of something that the call touches. It does not touch the next one.
EDGES = [
    ("Sub", STRIDED, 31),
    ("Sub", STRIDED, 8192 + 9 * 32 + 43 * 4 - 1),
    ("Sub", STRIDED, 16384 + 31),
    ("Brcb", dict(repeats=1), 8192 + 31),
    ("Brcb", dict(repeats=1), 255),
    ("Copy", dict(repeats=1, lane=3), 7),
    ("WholeReduceSum", REDUCED, 15),
]


@pytest.mark.parametrize("name, settings, last", EDGES)
def test_races_are_found_on_just_the_bytes_touched(call, name, settings, last):
    assert call(name, filled("f4"), poke=last, **settings)[0] == RACE
    assert call(name, filled("f4"), poke=last + 1, **settings)[0] == 0
