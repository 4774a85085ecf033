"""An IR file with cube cores is held to the same rules as a kernel in Python."""

from pathlib import Path

import pytest

import ascgen as asc
from ascgen.driver.compiler import compile_ir

TEXT = Path(__file__).with_name("version_1_cube.ir").read_text("utf-8")
VECTOR, CUBE = (f"    if on_{kind}() {{  @36\n" for kind in ("vector", "cube"))

# What is replaced, by what, and the error.
CHANGES = [
    ("cubes 2", "cores 4", "only in the outermost block of a kernel with cubes"),
    ("dim turns", "dim cubes\ndim turns", "can be called cubes"),
    ("doubled(", "doubled(cubes: i32, ", "every launch of doubled has that already"),
    ("cubes 2", "cubes 0", "cubes must be from 1"),
    (VECTOR, f"    barrier\n{VECTOR}", "and nothing else"),
    (VECTOR, CUBE, "then if on_vector(), then if on_cube()"),
    (VECTOR, "    if not on_cube() {\n", "and nothing else"),
    (CUBE, f"{CUBE}let here = on_cube()\n", "only in the outermost block"),
    (CUBE, f"{CUBE}event late: FIX -> vector\n", "only in the outermost block"),
    (CUBE, f"{CUBE}workspace late: f16[1]\n", "before the blocks"),
    (CUBE, f"{CUBE}asc.sync_cores()\n", "a cube core cannot use asc.sync_cores"),
    (CUBE, f"{CUBE}sync V -> MTE2\n", "needs pipe V"),
    (CUBE, f"{CUBE}wait made[0]\n", "cube cores set made"),
    (VECTOR, f"{VECTOR}barrier FIX\n", "needs pipe FIX"),
    (VECTOR, f"{VECTOR}buffer t: f16[16, 16] in l1\n", "a vector core does not have"),
    (CUBE, f"{CUBE}buffer t: f16[16, 16] strides [16, 1] in l1\n", "takes no strides"),
    ("in l0c at 0", "in l0c at 512", "not on 1024 bytes"),
    ("in l0a at 0", "in l0a at 65024", "bytes of L0A, but there are 65536"),
    ("in l1 at 3456", "in l1 at 416", "the tiles before it end at 3456"),
    ("in l1 at 384", "in l1 at 0", "the tiles before it end at 384"),
    ("FIX -> vector", "S -> vector", "pipe S cannot set a hand-off"),
    ("FIX -> vector", "FIX -> cube", "cannot go to 'cube'"),
    ("[2] id 2", "[2] id 1", "which another hand-off has too"),
    ("[2] id 2", "[2] id 7", "no hand-off id is left"),
    (" tile_rows 32", "", "do not describe a view"),
    (" tile_rows 32", " tile_rows 16", "does not have the type of acc"),
    ("asc.tile_load(a1, a)", "asc.copy(a1, a)", "from GM to L1 asc.tile_load"),
    ("asc.operand_load(a0, a1)", "asc.operand_load(a1, a1)", "from L1 to L1"),
    ("asc.matmul(acc, a0, b0, false)", "asc.matmul(acc, a0, b0, 0)", "not bool"),
]


@pytest.mark.parametrize("old, new, message", CHANGES, ids=[c[2] for c in CHANGES])
def test_a_broken_rule_is_refused(old, new, message):
    assert old in TEXT
    with pytest.raises(asc.HazardError) as raised:
        compile_ir(TEXT.replace(old, new, 1), "cube.ir")
    [found] = raised.value.diagnostics
    assert message in found.message and found.line


def test_a_helper_belongs_to_one_kind():
    text = TEXT.replace("kernel doubled", "func idle() {\n}\n\nkernel doubled")
    text = text.replace(VECTOR, f"{VECTOR}call idle()\n")
    assert compile_ir(text, "cube.ir").module.helper("idle")
    with pytest.raises(asc.HazardError, match="by vector cores and by cube cores"):
        compile_ir(text.replace(CUBE, f"{CUBE}call idle()\n"), "cube.ir")
