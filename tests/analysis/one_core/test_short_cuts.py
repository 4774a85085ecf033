"""What keeps the analysis fast: it must hide no fault, lose no proof, and keep the work linear."""

import itertools
import sys
import textwrap

import pytest
from support import ROOT, write_kernel

from ascgen.analysis.one_core.budget import Budget
from ascgen.analysis.one_core.context import Context, Tables
from ascgen.analysis.one_core.walker import walk_kernel
from ascgen.analysis.verdicts import check_module
from ascgen.driver.loader import load
from ascgen.passes import auto_sync

sys.path.append(str(ROOT))

from benchmarks import generated_kernels as kernels  # noqa: E402

HEAD = """
import ascgen as asc
FLAGS = asc.window(asc.i32, 8192)

@asc.kernel(cores=1, sync="SYNC")
def k(x: asc.In[asc.i32, 8192], y: asc.InOut[asc.i32, 8192], p: asc.i32):
    a = asc.buffer(asc.i32, 2, 8)
    b = asc.buffer(asc.i32, 8192)
"""


def kernel(*parts, sync="manual"):
    body = "\n".join(textwrap.dedent(part).strip("\n") for part in parts)
    return HEAD.replace("SYNC", sync) + textwrap.indent(body, "    ") + "\n"


def nest(depth, body):
    heads = [f"{'    ' * i}for i{i} in range(p):\n" for i in range(depth)]
    body = textwrap.dedent(body).strip("\n")
    return "".join(heads) + textwrap.indent(body, "    " * depth)


def codes(folder, source):
    """Those of the quick walk alone, and those of the verdict."""
    with load(str(write_kernel(folder, source))) as compiled:
        module = compiled.module
        walk_kernel(
            quick := Context(module, module.kernels[0], Tables(module, Budget()))
        )
        verdict = check_module(module)[0]["k"]
    assert not verdict.gave_up
    return [{code for code, _ in each.suspects} for each in (quick.findings, verdict)]


def operations(folder, monkeypatch, source):
    """Of auto sync and the static checks together, which must prove the kernel."""
    budgets, start = {}, Budget.__init__

    def noting(budget, *given):
        start(budget, *given)
        budgets[budget] = budget.left

    with monkeypatch.context() as patch:
        patch.setattr(Budget, "__init__", noting)
        with load(str(write_kernel(folder, source))) as compiled:
            verdicts, warnings = check_module(compiled.module)
    assert verdicts["k"].proved and not warnings
    return sum(whole - each.left for each, whole in budgets.items())


def repeated(line, first="pass"):
    def source(count):
        lines = (line.format(i=8 * i, j=8 * i + 8) for i in range(count))
        return kernel(first, *lines, sync="auto")

    return source


GROWING = {
    f"{kind}, {sync}": lambda count, own=(kind, sync): kernels.long_kernel(*own, count)
    for kind, sync in itertools.product(kernels.KINDS, ["manual", "auto"])
} | {
    "double-buffered loops": kernels.double_buffered_loops,
    "stores in flight": repeated("asc.copy(y[{i}:{j}], a[0])", "asc.fill(a, 1)"),
    "loads in flight": repeated("asc.copy(b[{i}:{j}], x[{i}:{j}])"),
    "flags": repeated("asc.store(FLAGS[{i}], 1); asc.wait_until(FLAGS[{i} + 4] == 0)"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GROWING)
def test_the_work_grows_with_the_length(tmp_path, monkeypatch, name):
    count = 40 if "flight" in name or name == "flags" else 8
    few, many = (
        operations(tmp_path, monkeypatch, GROWING[name](each))
        for each in (count, 4 * count)
    )
    assert many < 5 * few


@pytest.mark.slow
@pytest.mark.parametrize("sync", [None, "manual", "auto"])
def test_twice_the_depth_is_not_much_more_than_twice_the_work(
    tmp_path, monkeypatch, sync
):
    shallow, deep = (
        operations(tmp_path, monkeypatch, kernels.nested_loops(depth, sync))
        for depth in (10, 20)
    )
    assert deep < 4 * shallow


@pytest.mark.slow
def test_a_part_that_every_level_reuses_needs_no_round_for_each(tmp_path, monkeypatch):
    def source(depth):
        level = "for i{0} in range(p):\n    asc.copy(a[0], x[:8])\n    asc.copy(y[:8], a[0])\n"
        levels = (textwrap.indent(level.format(i), "    " * i) for i in range(depth))
        return kernel("".join(levels), sync="auto")

    rounds, walk = [], auto_sync.walk_kernel
    monkeypatch.setattr(
        auto_sync, "walk_kernel", lambda *each: rounds.append(walk(*each))
    )
    operations(tmp_path, monkeypatch, source(10))
    assert len(rounds) <= 6


@pytest.mark.parametrize("level", [0, 3, 6])
def test_a_deep_nest_races_between_the_iterations_of_any_loop(tmp_path, level):
    """Only one iteration of each other loop stores, so `level` alone carries the race."""
    others = " + ".join(f"i{i}" for i in range(7) if i != level)
    source = nest(7, f"if {others} == 0:\n    asc.copy(y[:8], a[0])")
    assert codes(tmp_path, kernel(source)) == [{"pipe-race"}] * 2


@pytest.mark.parametrize("back, found", [(0, set()), (8, {"pipe-race"})])
def test_a_merged_loop_tells_its_iterations_apart(tmp_path, back, found):
    source = kernel(
        "for row in range(8, 8 * p, 8):",
        f"#\n    asc.copy(y[row - {back} : row + 8], b[: 8 + {back}])",
        "#\n" + textwrap.indent(nest(7, "a[0, 0] = 1"), "    "),
    )
    assert codes(tmp_path, source) == [found] * 2


def test_a_merged_loop_has_the_first_value_of_its_counter_and_its_variables(tmp_path):
    for start in "row", "offset":
        source = kernel(
            "asc.copy(y[:8], a[0])\noffset = 0\nfor row in range(0, 8 * p, 8):",
            f"#\n    b[0] = y[{start}]\n    offset = 8",
            "#\n" + textwrap.indent(nest(7, "a[1, 0] = 1"), "    "),
        )
        assert codes(tmp_path, source) == [{"pipe-race"}] * 2


def test_an_inner_loop_is_walked_again_for_an_access_that_is_new(tmp_path):
    source = """
        for i in range(p):
            for j in range(p):
                b[0] = a[0, 0]
            if i > 4:
                asc.copy(a[0], x[:8])
                asc.barrier(asc.MTE2)
        """
    assert codes(tmp_path, kernel(source)) == [{"pipe-race"}] * 2


PROVED_ONLY_THOROUGHLY = {
    "the first iteration of a deep nest": [
        "asc.copy(a[0], x[:8])\nfor row in range(p):",
        "#\n    if row == 0:\n        asc.barrier()\n    b[0] = a[0, 0]",
        "#\n" + textwrap.indent(nest(6, "a[1, 0] = 1"), "    "),
    ],
    "paths that a dead variable keeps apart": [
        "slot = 0\nif p > 0:\n    slot = 1\n    asc.copy(b[:8], x[:8])",
        "a[slot, 0] = 1\nif p > 0:\n    asc.barrier()\ny[0] = b[0]",
    ],
    "an old condition": [
        "asc.require(p > 0, 'no')",
        *(f"asc.require(p != {i}, 'no')" for i in range(5, 45)),
        "asc.copy(a[0], x[:8])\nif p > 0:\n    asc.barrier()\ny[0] = a[0, 0]",
    ],
}


@pytest.mark.parametrize("name", PROVED_ONLY_THOROUGHLY)
def test_what_a_short_cut_cannot_prove_is_still_proved(tmp_path, name):
    source = kernel(*PROVED_ONLY_THOROUGHLY[name])
    assert codes(tmp_path, source) == [{"pipe-race"}, set()]


@pytest.mark.slow
@pytest.mark.parametrize(
    "last, races",
    [
        ("asc.copy(y[7:8], a[0, :1])", True),
        ("asc.copy(y[8:16], a[0])", False),
        ("asc.copy(y[15:17], a[0, :2])", True),
        ("asc.copy(y.reshape(512, 16)[:2, 7:8], b.reshape(1024, 8)[4:6, :1])", True),
        ("asc.copy(y[p : p + 8], a[0])", True),
        ("asc.copy(b[7:8], x[:1])", True),
        ("b[1028] = 1", False),
        ("asc.copy(b[1024:1025], x[:1]); b[1028] = 1", True),
    ],
)
def test_the_index_of_addresses_hides_no_old_access(tmp_path, last, races):
    """Every other 8 elements of y and of b are in flight. The oldest are found through the index."""
    stores = [f"asc.copy(y[{i}:{i + 8}], b[{i}:{i + 8}])" for i in range(0, 1024, 16)]
    first, _, last = last.rpartition("; ")
    _, found = codes(tmp_path, kernel(first or "pass", *stores, last))
    assert ("pipe-race" in found) == races
