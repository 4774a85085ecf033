"""A new line in the source moves all below it. The generated files change only in their tables."""

import difflib

import pytest
from cli.calling import ascgen, tree
from support import EXAMPLES, write_kernel

from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.ir import nodes as n
from ascgen.ir.line_table import with_line_table, with_marks
from ascgen.ir.walk import statements

KERNEL = """
N = asc.dim("n", max=64)
INBOX, ARRIVED = asc.window(asc.i32, 64), asc.flags(1)
# TOP

@asc.func
def double(row):
    asc.add(row, row, row)

@asc.kernel(cores=1, sync="auto")
def shift(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, N]):
    # INSIDE
    row, right = asc.buffer(asc.i32, N), (asc.rank() + 1) % asc.RANKS
    with asc.profile("send"):
        asc.copy(row, x)
        double(row)
        asc.copy(INBOX.at(right)[:N], row)
    asc.signal(ARRIVED.at(right)[0], asc.epoch())
    asc.wait_until(ARRIVED[0] >= asc.epoch())
    asc.copy(row, INBOX[:N])
    asc.copy(y, row)
    asc.require(x[0] >= 0)
"""


def changed_lines(tmp_path, old, new, options):
    """For each file that differs, how many of its lines are new."""
    trees = []
    for index, text in enumerate((old, new)):
        (folder := tmp_path / str(index)).mkdir()
        path = write_kernel(folder, text)
        done = ascgen("build", "--static", path, "-o", folder / "out", *options)
        assert done.status == 0, done.err
        trees.append(tree(folder / "out" / "kernel"))
    counts = {}
    for name in (name for name in trees[0] if trees[0][name] != trees[1][name]):
        a, b = (each[name].decode().splitlines() for each in trees)
        diff = list(difflib.unified_diff(a, b, n=0))[2:]
        counts[name.rpartition("/")[2]] = sum(line[0] == "+" for line in diff)
    assert counts.pop(".ascgen-files") == len(counts)  # a digest for each
    return counts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "tables"),
    [
        ("", []),
        ("--emit torch --transport ipc", []),
        ("--watchdog 2", ["kernel_host.cpp"]),
        ("--transport hccl --watchdog 2", ["kernel_host.cpp", "ascgen_device.h"]),
    ],
)
def test_a_comment_between_functions_changes_one_line_of_each_table(
    tmp_path, options, tables
):
    new = KERNEL.replace("# TOP\n", "# TOP\n# One more.\n")
    counts = changed_lines(tmp_path, KERNEL, new, options.split())
    assert counts == dict.fromkeys(["kernel.ir", *tables], 1)


@pytest.mark.slow
def test_a_comment_in_a_kernel_is_also_in_the_cpp_and_in_the_ir(tmp_path):
    new = KERNEL.replace("# INSIDE\n", "# INSIDE\n    # One more.\n")
    counts = changed_lines(tmp_path, KERNEL, new, [])
    assert counts == {"kernel.ir": 2, "kernel_kernel.cpp": 1}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    with load(str(write_kernel(tmp_path_factory.mktemp("marked"), KERNEL))) as compiled:
        return compiled.text


def places(text):
    body = compile_ir(text, "stored.ir").module.kernels[0].body
    stmts = (each for each in statements(body) if not isinstance(each, n.Comment))
    return [(each.loc.file, each.loc.line) for each in stmts]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dispatch", "queue_model"])
def test_the_table_gives_every_mark_back(name):
    with load(str(EXAMPLES / f"{name}.py")) as compiled:
        stored = with_line_table(compiled.text)
    assert "  @" not in stored
    assert with_marks(stored, "k.ir").rstrip() == compiled.text.rstrip()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("    asc.copy(row, x)", "    #"),
        ("    asc.copy(row, x)", "    barrier\n    asc.copy(row, x)"),
        ("    asc.copy(row, x)", "    barrier  @99\n    asc.copy(row, x)"),
        ("rank() + 1", "rank() + 2"),
    ],
)
def test_statements_keep_their_lines_when_the_stored_file_is_edited(marked, old, new):
    assert old in marked
    assert places(with_line_table(marked).replace(old, new)) == places(
        marked.replace(old, new)
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.rstrip() + " 7\n",
        lambda text: text[:-9],
        lambda text: text[: text.rindex('lines "') + 9],
        lambda text: text + text[text.rindex('lines "') :],
    ],
    ids=["longer", "cut in its lines", "cut in its checksums", "twice"],
)
def test_a_damaged_table_is_an_error_on_its_line(marked, tmp_path, damage):
    stored = damage(with_line_table(marked))
    (tmp_path / "k.ir").write_text(stored)
    done = ascgen("ir", tmp_path / "k.ir")
    assert done.status == 1 and f"k.ir:{len(stored.splitlines())}" in done.err
    assert "delete the table" in done.err
