"""How many instructions a tile takes. test_tiles.py shows that the C++ issues just these."""

import pytest

from ascgen.ops.tile_issues import Source, cover


@pytest.mark.parametrize(
    "rows, length, pitch, instructions, repeats",
    [
        (256, 64, 64, 1, 256),  # dense
        (255, 64, 128, 1, 255),
        (256, 64, 128, 2, 256),
        (32, 130, 256, 3, 96),  # strips
        (2, 1024, 2040, 2, 32),  # fewer rows than strips
        (2, 1030, 2040, 3, 34),  # and one strip for the tails
        (20, 64, 2040, 1, 20),
        (20, 64, 2048, 20, 20),  # the pitch does not fit its field
        (96, 8, 32, 1, 12),  # eight rows in a repeat
        (100, 16, 32, 4, 26),
        (96, 7, 32, 1, 96),
    ],
)
def test_rows_of_f32(rows, length, pitch, instructions, repeats):
    issues = list(cover("Abs", rows, length, [Source(4, 4 * pitch)] * 2))
    assert sum(each.times for each in issues) == instructions
    assert sum(each.times * each.repeats for each in issues) == repeats
