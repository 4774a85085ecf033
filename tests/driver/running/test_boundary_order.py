"""The order of the boundary sizes. A large launch may end them, so the real tile comes first."""

from support import EXAMPLES

from ascgen.driver.loader import load
from ascgen.driver.running.generated_inputs import _scenarios


def test_the_rows_of_a_tile_come_before_its_elements():
    with load(str(EXAMPLES / "rms_norm_quant.py")) as compiled:
        code = compiled.variants("rms_norm_quant")[0]
        rows = [sizes["rows"] for sizes, _ in _scenarios(code)]
    # Its tile has min(8192 // align_up(h, 32), 64) rows.
    assert max(map(rows.index, (63, 64, 65, 128))) < rows.index(8193)
