"""Auto sync on real kernels, and at its limits, where it must not refuse a kernel."""

import ast
import sys

import pytest
from cli.calling import ascgen
from support import ROOT, write_kernel

from ascgen.analysis.one_core import budget
from ascgen.analysis.verdicts import check_module
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load

sys.path.append(str(ROOT))

from benchmarks import generated_kernels as kernels  # noqa: E402


def keep_one_launch_each(path, name):
    """Only the case function `name` stays a case, with the first value of each parameter."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        for decorator in list(getattr(node, "decorator_list", ())):
            if ".case(" not in ast.unparse(decorator):
                continue
            if node.name != name:
                node.decorator_list.remove(decorator)
            for keyword in decorator.keywords:
                if isinstance(keyword.value, ast.List) and keyword.arg != "dtype":
                    del keyword.value.elts[1:]
    path.write_text(ast.unparse(tree))


@pytest.mark.slow
@pytest.mark.parametrize(
    "example, case",
    [
        ("dispatch", "random_routes"),
        ("combine", "random_routes"),
        ("kv_shuffle", "changing_roles"),
    ],
)
def test_an_example_without_its_sync_passes(tmp_path, example, case):
    path = kernels.stripped_examples(tmp_path) / f"{example}.py"
    assert "asc.sync(" not in path.read_text()
    keep_one_launch_each(path, case)
    status, out, err = ascgen("check", "--effort", 0, path)
    assert (status, err) == (0, "") and "no race within a core" in out


@pytest.mark.slow
def test_the_fallback_warns_and_builds(tmp_path, monkeypatch):
    monkeypatch.setattr("ascgen.passes.auto_sync.Budget", lambda: budget.Budget(20))
    path = write_kernel(tmp_path, kernels.double_buffered_loops(2))
    words = "build", "--static", path, "-o", tmp_path / "out"
    status, out, err = ascgen(*words)
    assert status == 0 and "proved for all sizes" in out
    assert "warning[unchecked]: k has too many paths for auto sync" in err
    assert ascgen(*words, "--strict").status == 1
    status, _, err = ascgen("check", "--effort", 0, path)
    assert status == 0 and "too many paths for auto sync" in err
    with load(str(path)) as compiled:
        assert compiled.text.count(" barrier  @") == 6
        assert compile_ir(compiled.text, "again.ir").text == compiled.text
        (stored := tmp_path / "stored.ir").write_text(compiled.text)
    monkeypatch.undo()  # the barriers now leave auto sync nothing to find
    status, _, err = ascgen("build", "--strict", stored, "-o", tmp_path / "again")
    assert status == 1 and "too many paths for auto sync" in err


HELPER = """
@asc.func
def move(x, y):
    tiles = asc.buffer(asc.f32, 2, 8)
    for i in range(16):
        asc.copy(tiles[i % 2], x[i])
        asc.copy(y[i], tiles[i % 2])
"""
CALLER = """
@asc.kernel(cores=1, sync="auto")
def {name}(x: asc.In[asc.f32, 16, 8], y: asc.Out[asc.f32, 16, 8]):
    {first}
    move(x, y)
"""


@pytest.mark.slow
def test_a_kernel_with_too_many_paths_leaves_the_others_their_share(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("ascgen.passes.auto_sync.Budget", lambda: budget.Budget(4000))
    picks = "; ".join(f"a[int(x[{i}, 0]) % 2, 0] = 1" for i in range(16))
    wild = CALLER.format(name="wild", first=f"a = asc.buffer(asc.f32, 2, 8); {picks}")
    tame = CALLER.format(name="tame", first="pass")
    source = HELPER + wild.replace("move(x, y)", "") + tame
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert [each.serial for each in compiled.module.kernels] == [True, False]
        assert "event tiles_free" in compiled.text


@pytest.mark.slow
def test_a_slot_with_a_long_history_ends_in_the_fallback(tmp_path, monkeypatch):
    """Each value depends on two earlier ones, so the work doubles with each line."""
    monkeypatch.setattr("ascgen.passes.auto_sync.Budget", lambda: budget.Budget(5000))
    steps = "p, q = (p + q) // 3, (p - q) // 5; " * 40
    first = f"a = asc.buffer(asc.f32, 2, 8); p, q = asc.core(), asc.rank(); {steps}a[p % 2, 0] = 1"
    source = HELPER + CALLER.format(name="k", first=first)
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert compiled.module.kernels[0].serial


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "event",
    [
        "asc.MTE2, asc.MTE3, slots=6",
        "asc.MTE3, asc.MTE2, slots=6",
        "asc.MTE3, asc.MTE2, slots=4",
    ],
)
def test_a_shared_helper_gets_no_id_that_another_kernel_has(tmp_path, event, order):
    callers = [
        CALLER.format(name="poor", first="pass"),
        CALLER.format(name="rich", first=f"own = asc.event({event})"),
    ]
    with load(
        str(write_kernel(tmp_path, HELPER + "".join(callers[::order])))
    ) as compiled:
        verdicts, warnings = check_module(compiled.module)
    assert all(each.proved for each in verdicts.values()) and not warnings


def test_helpers_that_follow_each_other_each_have_all_ids(tmp_path):
    helpers = [HELPER.replace("move", f"move{i}") for i in range(4)]
    calls = "; ".join(f"move{i}(x, y)" for i in range(4))
    source = "".join(helpers) + CALLER.format(name="k", first="pass")
    path = write_kernel(tmp_path, source.replace("move(x, y)", calls))
    with load(str(path)) as compiled:
        assert compiled.text.count("MTE3 -> MTE2 [2] id 0") == 4


@pytest.mark.parametrize("pipes, given", [("MTE2 -> MTE3", 5), ("MTE3 -> MTE2", 0)])
def test_an_id_that_the_ir_gives_is_left_alone(pipes, given):
    text = f"""ascgen ir 1
source "k.py"
kernel k(x: in f32[16, 8], y: out f32[16, 8]) cores 1 sync auto {{
    event own: {pipes} [1] id {given}
    buffer tiles: f32[2, 8]
    set own[0]
    for i in range(0, 16, 1) {{
        asc.copy(tiles[i % 2], x[i])
        asc.copy(y[i], tiles[i % 2])
    }}
    wait own[0]
}}
"""
    assert check_module(compile_ir(text, "k.ir").module)[0]["k"].proved


@pytest.mark.parametrize("place", ["before", "after"])
def test_an_event_that_is_named_like_auto_syncs_own_is_left_alone(tmp_path, place):
    event = "tiles_free = asc.event(asc.MTE3, asc.MTE2, slots=2)"
    source = """
        T = asc.dtype_var("T", asc.bf16, asc.f16)

        @asc.kernel(cores=1, sync="auto")
        def k(x: asc.In[T, 16, 16], y: asc.Out[T, 16, 16]):
            before = 0
            tiles = asc.buffer(T, 2, 16)
            for i in range(16):
                asc.copy(tiles[i % 2], x[i])
                asc.copy(y[i], tiles[i % 2])
            after = 0
        """.replace(f"{place} = 0", event)
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert check_module(compiled.module)[0]["k"].proved
        assert compiled.text.count("MTE3 -> MTE2 [2]") == 4
        assert "wait tiles_free[" not in compiled.text


@pytest.mark.slow
def test_a_loop_that_no_event_fits_costs_its_neighbours_no_overlap(tmp_path):
    loop = "for i in range(16):\n        asc.copy(a[i % 2], x[i]){}\n        asc.copy(y[i], a[i % 2])"
    skips = "\n        if x[i, 0] > 0:\n            continue"
    loops = [loop.format(each) for each in ("", skips, "")]
    first = "\n    ".join(["a = asc.buffer(asc.f32, 2, 8)", *loops])
    source = CALLER.format(name="k", first=first).replace("move(x, y)", "")
    with load(str(write_kernel(tmp_path, source))) as compiled:
        assert check_module(compiled.module)[0]["k"].proved
        waits = [
            "wait" in each.split("asc.copy(")[0]
            for each in compiled.text.split(" for ")[1:]
        ]
    assert waits == [True, False, True]


def test_a_variant_gets_what_only_its_own_flags_need(tmp_path):
    """The variants are alike, but only the f16 one can share its tensor with the waiter."""
    source = """
        T = asc.dtype_var("T", asc.bf16, asc.f16)

        @asc.kernel(cores=1)
        def waiter(flags: asc.Shared[asc.f16, 16]):
            row = asc.buffer(asc.f16, 16)
            asc.copy(row, flags, poll=True)

        @asc.kernel(cores=1, sync="auto")
        def k(y: asc.InOut[T, 16], words: asc.Shared[T, 16]):
            row = asc.buffer(T, 2, 16)
            asc.fill(row[0], 1)
            asc.copy(y, row[0])
            asc.copy(words, row[0])
        """
    with load(str(write_kernel(tmp_path, source))) as compiled:
        variants = compiled.text.split("kernel k[")[1:]
    assert ["must not overtake" in each for each in variants] == [False, True]
