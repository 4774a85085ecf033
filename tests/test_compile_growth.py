"""Compiling takes work in proportion to the kernel. The tests count calls, and look at no clock."""

import cProfile
import sys
import tracemalloc

import pytest
from cli.calling import ascgen
from support import ROOT, write_kernel

import ascgen as asc
from ascgen.analysis.bounds.walker import walk_kernel
from ascgen.analysis.early_require import early_requirements
from ascgen.analysis.growth.launch_limits import launch_limits
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.emit.files import emit
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir import lines

sys.path.append(str(ROOT))

from benchmarks import largest_files  # noqa: E402

KERNEL = """
W, F = asc.window(asc.i32, 999), asc.flags(999)
@asc.func
def put(y, at: asc.Const):
 y[at] = 1
{top}
@asc.kernel(cores=1)
def k(x: asc.In[asc.i32, 999], y: asc.InOut[asc.i32, 999], f: asc.i32):
 t = asc.buffer(asc.i32, 8)
 v0, peer = x[f:], (asc.rank() + 1) % asc.RANKS
{body}
"""
# What is repeated above the kernel, and in each part of its body.
SHAPES = {
    "helpers": ("@asc.func\ndef h{i}(y):\n y[{i}] = 1", " h{i}(y)"),
    "forms of a helper": ("", " put(y, {i})"),
    "variables and blocks": ("", " a{i} = x[{i}]\n if a{i}:\n  y[{i}] = a{i}"),
    "variables of two paths": ("", " if f:\n  a{i} = 1\n else:\n  a{i} = 2\n f = a{i}"),
    "values used much later": ("", " a{i} = x[{i}]", " asc.fill(t, a{i})"),
    "one name for many views": ("", " v = x[f:]\n y[{i}] = v[0]"),
    "buffers that S reads": (
        "",
        " b{i} = asc.buffer(asc.i32, 8)\n asc.fill(b{i}, 1)\n f = b{i}[0]",
    ),
    "views of views": ("", " v{j} = v{i}[f:]"),
    "handshakes": (
        "",
        " asc.require(f != {i}, uniform=True)\n"
        " asc.signal(F.at(peer)[{i}], asc.epoch())\n"
        " asc.wait_until(F[{i}] >= asc.epoch())",
    ),
}


def calls(folder, name, top, body):
    path = str(write_kernel(folder, KERNEL.format(top=top, body=body), f"{name}.py"))
    with cProfile.Profile() as profile, load(path) as compiled:
        launch_limits(compiled.module)
        early_requirements(compiled.module)
        emit(compiled.module, "k", DEFAULT_CHIP)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_each_further_part_of_a_kernel_takes_the_same_work(tmp_path, shape):
    def work(count):
        top, *body = (
            "\n".join(part.format(i=i, j=i + 1) for i in range(count))
            for part in SHAPES[shape]
        )
        return calls(tmp_path, f"k{count}", top, "\n".join(body))

    _, small, middle, large = map(work, (2, 12, 32, 52))  # the first fills the caches
    assert large - middle < 1.02 * (middle - small)


@pytest.mark.slow
@pytest.mark.slow
def test_copies_that_no_template_can_hold_are_not_tried_in_pairs(tmp_path):
    def work(value):
        top = f"@asc.func\ndef scale(y, f, by: asc.Const):\n y[0] = {value}"
        body = "\n".join(f" scale(y, f, {i})" for i in range(2, 42))
        return calls(tmp_path, f"k{len(value)}", top, body)

    # An integer can be a parameter of a template, and a float cannot.
    _, integers, floats = map(work, ("1", "by", "int(f * (by + 0.5))"))
    assert floats < 2 * integers


def test_loads_in_nested_loops_do_not_double_the_work_at_each_level(tmp_path):
    def work(depth):
        body = []
        for i in reversed(range(depth)):
            inner = [f" {line}" for line in (*body, f" a{i} = x[0]")]
            body = [f" a{i} = 0", f" for i{i} in range(f):", *inner]
        return calls(tmp_path, f"k{depth}", "", "\n".join(body))

    _, shallow, deep = map(work, (1, 10, 20))
    assert deep < 4 * shallow


@pytest.mark.slow
@pytest.mark.parametrize("what", largest_files.deepest())
def test_a_file_that_is_nested_to_the_limit_can_be_checked(tmp_path, what):
    suffix, text = largest_files.deepest()[what]
    (path := tmp_path / f"k{suffix}").write_text(text)
    status, _, err = ascgen("check", "--effort", "0", str(path))
    assert status == 0, err


def test_a_deep_expression_has_its_value_and_its_line(tmp_path):
    total = "f // (f - 7)" + " + f" * 90
    source = KERNEL.format(top="", body=f" f += 1\n y[0] = {total}")
    with load(str(path := write_kernel(tmp_path, source))) as compiled:
        [kernel], given = compiled.kernels, {"x": [0] * 999, "y": [0] * 999}
        assert asc.simulate(kernel, given, f=7)["y"][0] == 8 + 8 * 90
        with pytest.raises(asc.HazardError) as raised:
            asc.simulate(kernel, given, f=6)
    assert total in path.read_text().split("\n")[raised.value.diagnostics[0].line - 1]


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "if f == {}: "])
def test_adds_to_one_word_are_not_compared_in_pairs(tmp_path, before):
    def work(count):
        line = f" {before}asc.store(W[0], 1, atomic='add')"
        source = KERNEL.format(top="", body="\n".join(map(line.format, range(count))))
        with load(str(write_kernel(tmp_path, source, f"k{count}.py"))) as compiled:
            with cProfile.Profile() as profile:
                assert launch_limits(compiled.module)
        return sum(entry.callcount for entry in profile.getstats())

    assert work(400) < 2.2 * work(200)


CHAINS = {
    "plain": ("x[{}]", lambda x, i: x[i]),
    "with operators": ("x[({} + 1) % 999]", lambda x, i: x[(i + 1) % 999]),
    "in a slice": ("x[{} :][0]", lambda x, i: x[i]),
    "sometimes skipped": ("x[{} if f else x[x[999]]]", lambda x, i: x[i]),
}


def chain(shape, depth):
    index = "f"
    for _ in range(depth):
        index = CHAINS[shape][0].format(index)
    return KERNEL.format(top="", body=f" y[0] = {index}")


@pytest.mark.slow
@pytest.mark.parametrize("shape", CHAINS)
def test_a_chain_of_loads_does_not_multiply_the_work_at_each_level(tmp_path, shape):
    x, expected = [(7 * i + 3) % 999 for i in range(999)], 5
    for _ in range(22):
        expected = CHAINS[shape][1](x, expected)
    with load(str(write_kernel(tmp_path, chain(shape, 22)))) as compiled:
        [kernel], [lowered] = compiled.kernels, compiled.module.kernels
        assert asc.simulate(kernel, {"x": x, "y": [0] * 999}, f=5)["y"][0] == expected
        paths = walk_kernel(compiled.module, lowered, DEFAULT_CHIP)
    assert len(paths.obligations) < 1000


def test_a_chain_of_loads_reports_the_index_that_is_outside(tmp_path):
    x = [1, 2, 999] + [0] * 996
    with load(str(write_kernel(tmp_path, chain("plain", 6)))) as compiled:
        with pytest.raises(asc.HazardError, match="999") as raised:
            asc.simulate(compiled.kernels[0], {"x": x, "y": x}, f=0)
    assert raised.value.diagnostics[0].code == "out-of-bounds"


@pytest.mark.slow
def test_padding_in_an_ir_file_takes_little_memory(monkeypatch):
    size = 1 << 18
    monkeypatch.setitem(largest_files.MAX_BYTES, ".ir", size)
    for kind, text in largest_files.padded(".ir").items():
        compile_ir(text, "k.ir")  # which may load the grammar
        tracemalloc.start()
        compile_ir(text, "k.ir")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 10 * size, kind


def test_a_line_with_too_many_tokens_is_refused(monkeypatch):
    monkeypatch.setattr(lines, "MAX_TOKENS", 20)
    text = 'ascgen ir 1\nsource "k.py"\nkernel k() cores 1 {\nlet a = %s\n}\n'
    compile_ir(text % ("(" * 8 + "1" + ")" * 8), "k.ir")
    with pytest.raises(asc.HazardError, match="over 20 tokens") as raised:
        compile_ir(text % ("(" * 9 + "1" + ")" * 9), "k.ir")
    assert raised.value.diagnostics[0].line == 4
