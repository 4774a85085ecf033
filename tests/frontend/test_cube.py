"""Kernels with cube cores: what each kind of core gets, and what is refused."""

import textwrap

import numpy as np
import pytest
from frontend.harness import compiled, kernel_of, refusal
from support import source_line

import ascgen as asc
from ascgen.driver.compiler import compile_ir
from ascgen.hw.parts import L0B, L0C, L1
from ascgen.ir import nodes as n
from ascgen.ir import tiles
from ascgen.ir.core_kinds import parts
from ascgen.ir.expr_printer import as_text
from ascgen.ir.walk import find
from ascgen.sizes.evaluator import constant

ABOVE = """
from ascgen import lib
BOX, FLAG = asc.window(asc.f16, 32, 32), asc.flags(1)
@asc.func
def twice(i):
    return 2 * i
@asc.func
def load(dst, src):
    asc.copy(dst, src)
"""
SIGNATURE = """x: asc.In[asc.f16, 32, 32], q: asc.In[asc.i8, 64, 64], sizes: asc.InOut[asc.i32, 4], \
y: asc.PartialOut[asc.f16, 32, 32], z: asc.PartialOut[asc.f32, 32, 32]"""
TILES = """
a1, q1 = asc.buffer(asc.f16, 32, 32, at=asc.L1), asc.buffer(asc.i8, 64, 64, at=asc.L1)
a0, b0 = asc.buffer(asc.f16, 32, 32, at=asc.L0A), asc.buffer(asc.f16, 32, 32, at=asc.L0B)
p0, q0 = asc.buffer(asc.i8, 32, 32, at=asc.L0A), asc.buffer(asc.i8, 32, 32, at=asc.L0B)
acc, ints = asc.buffer(asc.f32, 32, 32, at=asc.L0C), asc.buffer(asc.i32, 32, 32, at=asc.L0C)
"""


def text_of(body, launch="cubes=1"):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{ABOVE}@asc.kernel({launch})\ndef k({SIGNATURE}):\n{body}\n"


def block(kind, lines):
    return f"with asc.on_{kind}():\n{textwrap.indent(lines.strip(), '    ')}"


def assert_refused(folder, text, message, line):
    found = refusal(folder, text)
    assert message in f"{found.message}; {found.help}"
    assert source_line(found) == line.splitlines()[-1].strip()


def test_each_kind_gets_the_shared_code_and_its_own_blocks(tmp_path):
    body = """
    made = asc.handoff(asc.FIX, slots=2)
    first = twice(asc.cube())
    for i in range(2):
        j = i
        # Stored.
        with asc.on_cube():
            made[i].set()
        # Awaited.
        with asc.on_vector():
            made[i].wait()
    """
    module = compiled(tmp_path, text_of(body, "cubes=3")).module
    [kernel] = module.kernels
    assert (kernel.cubes, kernel.cores) == (3, 6)
    found = {
        kind.name: (
            own.arch.core is kind,
            [helper.name for helper in own.helpers],
            [type(stmt) for stmt in (*part.body, *part.body[-1].body)],
            [comment.text for comment in find(part, n.Comment)],
        )
        for kind, own, part in parts(module, kernel)
    }
    shared = [n.Handoff, n.Call, n.For, n.Assign, n.Comment]
    assert found == {
        "vector": (True, ["twice"], [*shared, n.WaitHandoff], ["Awaited."]),
        "cube": (True, ["twice_cube"], [*shared, n.SetHandoff], ["Stored."]),
    }


def test_a_vector_core_knows_its_cube(tmp_path):
    body = block("vector", "asc.store(sizes[asc.core()], 10 * asc.CUBES + asc.cube())")
    inputs = {"x": np.zeros((32, 32), np.float16), "q": np.zeros((64, 64), np.int8)}
    inputs["sizes"] = np.zeros(4, np.int32)
    got = asc.simulate(kernel_of(tmp_path, text_of(body, "cubes=2")), inputs)
    assert got["sizes"].tolist() == [20, 20, 21, 21]


def test_tiles_take_whole_fractals_and_hand_offs_follow_each_other(tmp_path):
    buffers = """
a = asc.buffer(asc.f16, 2, 17, 1, at=asc.L1)
b = asc.buffer(asc.i8, 1, 33, at=asc.L0B)
c = asc.buffer(asc.i32, 1, 1, at=asc.L0C)
d = asc.buffer(asc.u64, 1, 17, at=asc.L1)
"""
    declared = "up, down = asc.handoff(asc.M, 3), asc.handoff(asc.V, 5)\n"
    module = compiled(tmp_path, text_of(declared + block("cube", buffers))).module
    placed = [(b.ref.type.space, b.offset, b.size) for b in find(module, n.Buffer)]
    assert placed == [(L1, 0, 2048), (L0B, 0, 2048), (L0C, 0, 2048), (L1, 2048, 256)]
    handoffs = [(each.type.to, each.id) for each in find(module, n.Handoff)]
    assert handoffs == [("vector", 0), ("cube", 3)]


def test_a_part_of_a_tile_knows_where_it_lies(tmp_path):
    lines = """
many = asc.buffer(asc.f16, 3, 70, 100, at=asc.L1)
asc.copy(a0, many[1:][1, 16:][16:48, 64:96])
"""
    module = compiled(tmp_path, text_of(block("cube", TILES + lines))).module
    [op] = find(module, n.Op)
    origin, row, column, *room = tiles.place(op.args[1])
    assert (as_text(origin), constant(row), constant(column)) == ("many[1:][1]", 32, 64)
    assert room == [80, 112, 80 * 112 * 2]


ON_A_CUBE = {
    # The wrong kind of core
    "u = asc.buffer(asc.f16, 32)": "u is in UB, which a cube core does not have",
    "asc.sync(asc.MTE2, asc.V)": "needs pipe V, which a cube core does not have",
    "asc.barrier(asc.MTE3)": "needs pipe MTE3",
    "asc.sync(asc.MTE2, asc.S)": "a cube core has no event from MTE2 to S",
    "e = asc.event(asc.FIX, asc.S)": "no event from FIX to S; order them with asc.barrier()",
    "asc.sync(asc.FIX, asc.V)": "different kinds of core",
    "asc.copy(a1, BOX.at(1))": "a cube core cannot reach another rank",
    "i = FLAG.at(1)[0]": "a cube core cannot reach another rank",
    "sizes[0] = 1": "a cube core cannot store a scalar",
    "asc.store(sizes[0], 1)": "needs pipe MTE3",
    "asc.signal(FLAG[0], 1)": "a cube core cannot use asc.signal",
    "asc.wait_until(FLAG[0] > 0)": "a cube core cannot use asc.wait_until",
    "i = asc.poll(FLAG[0])": "a cube core cannot use asc.poll",
    "asc.sync_cores()": "cannot use asc.sync_cores; move it into a block with asc.on_vector()",
    "asc.require(sizes[0] > 0)": "a cube core cannot use asc.require",
    "i = asc.epoch()": "a cube core cannot use asc.epoch",
    "i = asc.core()": "numbers the vector cores",
    "asc.add(a1, a1, a1)": "asc.add works in UB, but a1 is in L1",
    "with asc.on_vector(): pass": "no core runs this block",
    "w = asc.workspace(asc.f16, 4)": "belongs to both kinds of core",
    "h = asc.handoff(asc.FIX)": "belongs to both kinds of core",
    # Buffers and views
    "t = asc.buffer(asc.f32, 16, 16, at=asc.L0A)": "cannot hold f32; use f16, bf16 or i8",
    "t = asc.buffer(asc.f16, 256, at=asc.L1)": "needs two axes",
    "t = asc.buffer(asc.u64, 2, 16, at=asc.L1)": "is one row of scales",
    "t = asc.buffer(asc.f32, 128, 256, at=asc.L0C)": "need 139264 bytes of L0C, but there are 131072",
    "t = a0[16:]": "starts at the first row and column",
    "asc.copy(y[:, :16], acc[:, 16:])": "starts at the first row and column",
    "t = a1[16:]": "starts inside its tile",
    "load(a0[:16], a1[16:])": "starts inside its tile",
    "asc.copy(a1[16:], x[16:])": "starts inside its tile",
    "t = a1[0]": "no single row or column",
    "i = acc[0, 0]": "no single row or column",
    "t = a1[::2]": "no single row or column",
    "t = a1.reshape(16, 64)": "keeps its axes and its dtype",
    "t = a1.view(asc.bf16)": "keeps its axes and its dtype",
    "t = a1[None]": "keeps its axes and its dtype",
    "asc.print(acc)": "S cannot read a tile",
    "asc.fill(acc, 0)": "with add=False, asc.matmul starts from zeros",
    "asc.copy(b0, a1.T)": "transpose=True",
    # Copies
    "for i in range(0, 16, 8):\n    asc.copy(a0[:16], a1[i : i + 16])": "a multiple of 16",
    "for i in range(8, 16, 16):\n    asc.copy(a0[:16], a1[i : i + 16])": "a multiple of 16",
    "for i in range(0, 16, 16):\n    i += 1\n    asc.copy(a0[:16], a1[i : i + 16])": "a multiple of 16",
    "asc.copy(a0, x)": "cannot copy from GM to L0A; a tile goes from GM to L1",
    "asc.copy(y, a1)": "cannot copy from L1 to GM",
    "asc.copy(a1, acc)": "holds f16, but acc holds f32",
    "asc.copy(a1, q[:32, :32])": "holds f16, but",
    "asc.copy(a1, x[:16])": "a1 has shape [32, 32], but x[:16] has shape [16, 32]",
    "asc.copy(a1[:1], x[0])": "works on matrices; add an axis with None",
    "asc.copy(a1[:, :16], x[:, ::2])": "gaps between the elements of a row",
    "asc.copy(a1, x, pad=0.0)": "a copy into L1 cannot pad",
    "asc.copy(a1[:, :20], x[:, :7], pad=0.0)": "a copy into L1 cannot pad",
    "asc.copy(a1, x, poll=True)": "a copy into L1 cannot poll",
    "asc.copy(a1, x, atomic='add')": "only a copy to GM can be atomic",
    "asc.copy(a0[:16], a1[8:24])": "a row that is known to be a multiple of 16",
    "asc.copy(a0[:, :0], a1[:, sizes[0] : sizes[0]])": "a column that is known to be a multiple of 16",
    "asc.copy(p0, q1[:32, 16:48])": "a column that is known to be a multiple of 32",
    "asc.copy(q0, q1[16:48, :32])": "a row that is known to be a multiple of 32",
    "asc.copy(a0, a1, transpose=True)": "only a copy from L1 to L0B can transpose",
    "asc.copy(b0[:16], a1[:16], transpose=True)": "L0B takes [k, n]",
    "asc.copy(q[:32, :32], acc)": "is an input",
    "asc.copy(y, ints)": "cannot store i32 from L0C as f16; store i32, or f16 with scale=",
    "asc.copy(y, acc, scale=0.5)": "scales only i32 to f16, not f32 to f16",
    "asc.copy(z, ints, scale=0.5)": "scales only i32 to f16, not i32 to f32",
    "asc.copy(y, ints, scale=1e-40)": "0 or a normal f32",
    "asc.copy(y, ints, scale=a1[:1])": "must hold u64",
    "asc.copy(y, ints, scale=z[:1])": "scale in L1",
    "s = asc.buffer(asc.u64, 1, 16, at=asc.L1)\nasc.copy(y, ints, scale=s)": "one for each column",
    "s = asc.buffer(asc.u64, 1, 40000, at=asc.L1)\nasc.copy(s[:, :8], x[:1].view(asc.u64))": "at most 4095",
    # Products
    "asc.matmul(acc, b0, a0)": "works with a in L0A, but b0 is in L0B",
    "asc.matmul(acc, a0, q0)": "must have one dtype",
    "asc.matmul(acc, p0, q0)": "products of i8 are added in i32",
    "asc.matmul(acc, a0[:, :16], b0)": "takes [m, n], [m, k] and [k, n]",
    "asc.matmul(acc, a0[:, :0], b0[:0])": "k must be 1 or more",
}


@pytest.mark.parametrize("line", ON_A_CUBE)
def test_what_a_cube_core_cannot_do_is_refused_on_its_line(tmp_path, line):
    text = text_of(block("cube", TILES + line))
    assert_refused(tmp_path, text, ON_A_CUBE[line], line)


def test_a_tile_beyond_an_instructions_fields_is_refused(tmp_path):
    lines = """
a, b = asc.buffer(asc.i8, 16, 4096, at=asc.L0A), asc.buffer(asc.i8, 32, 32, at=asc.L0B)
acc = asc.buffer(asc.i32, 16, 32, at=asc.L0C)
asc.matmul(acc, a[:, :32], b)"""
    assert_refused(tmp_path, text_of(block("cube", lines)), "at most 4095", lines)


OUTSIDE = {
    "t = asc.buffer(asc.f16, 16, 16, at=asc.L1)": "a vector core does not have; move it into a block with asc.on_cube()",
    "t = asc.buffer(asc.f16, 16)": "a cube core does not have; move it into a block with asc.on_vector()",
    "asc.sync(asc.M, asc.FIX)": "needs pipe M, which a vector core does not have",
    "h = asc.handoff(asc.S)": "pipe S cannot set a hand-off",
    "h = asc.handoff(asc.MTE2)": 'add to="vector" or to="cube"',
    "h = asc.handoff(asc.FIX, to='cube')": 'write to="vector"',
    "h = asc.handoff(asc.FIX, slots=0)": "1 slot or more",
    "g = asc.handoff(asc.FIX, 5)\nh = asc.handoff(asc.MTE3, 4)": "h needs id 8, and there are ids 0 to 7",
    "if sizes[0]:\n    h = asc.handoff(asc.FIX)": "belongs to both kinds of core",
    "h = asc.handoff(asc.FIX)\nh.set()": "vector cores wait for h, so they cannot set it",
    "h = asc.handoff(asc.MTE3)\nh.wait()": "vector cores set h, so they cannot wait for it",
    "with asc.on_cube():\n    return\nh = asc.handoff(asc.FIX)": "both kinds of core must reach",
    "with asc.on_cube():\n    i = 1\nj = i": "of the vector cores: each kind has its own variables",
    "h = asc.handoff(asc.FIX, asc.MTE2)": "names only the pipe that sets it",
    "w = asc.workspace(asc.f16, asc.cube() + 1)": "cube() + 1 is not known",
}


@pytest.mark.parametrize("line", OUTSIDE)
def test_code_outside_the_blocks_must_suit_both_kinds(tmp_path, line):
    assert_refused(tmp_path, text_of(line), OUTSIDE[line], line)


@pytest.mark.parametrize(
    "line",
    [
        "with asc.on_cube(): pass",
        "i = asc.cube()",
        "h = asc.handoff(asc.FIX)",
        "t = asc.buffer(asc.f16, 16, 16, at=asc.L1)",
        "asc.barrier(asc.M)",
    ],
)
def test_a_kernel_without_cubes_is_told_to_declare_them(tmp_path, line):
    assert_refused(tmp_path, text_of(line, "cores=1"), "cubes=", line)


@pytest.mark.parametrize(
    "launch, message",
    [
        ("cubes=0", "cubes must be from 1"),
        ("cubes=1.5", "cubes must be an integer"),
        ("cubes=2, cores=4", "not both"),
    ],
)
def test_a_bad_count_of_cubes_is_refused(tmp_path, launch, message):
    assert_refused(tmp_path, text_of("pass", launch), message, f"@asc.kernel({launch})")


def test_a_case_counts_cubes_as_pairs_of_cores():
    assert asc.Case({}, cubes=3).cores == 6
    with pytest.raises(asc.HazardError, match="not both"):
        asc.Case({}, cubes=3, cores=6)


def test_a_helper_on_the_wrong_kind_names_its_call(tmp_path):
    text = text_of(block("cube", "lib.move(y, x)"))
    found = refusal(tmp_path, text)
    assert "in UB, which a cube core does not have" in found.message
    line = len(text.strip().splitlines()) + 2
    assert found.notes == (f"move is called from line {line} of kernel.py",)


def test_kernels_with_and_without_cubes_share_a_file(tmp_path):
    """Auto sync copies `twice` as twice_2, which is also the name of a cube core's helper."""
    text = """
    @asc.func
    def twice(y):
        two = asc.buffer(asc.i32, 1)
        asc.fill(two, 2)
        asc.copy(y, two)
    @asc.func
    def twice_2():
        asc.barrier(asc.M)
    @asc.kernel(cores=1)
    def plain(y: asc.Out[asc.i32, 1]):
        twice(y)
    @asc.kernel(cubes=1, sync="auto")
    def mixed(y: asc.PartialOut[asc.i32, 1]):
        with asc.on_vector():
            if asc.core() == 1:
                twice(y)
        with asc.on_cube():
            twice_2()
    """
    result = compiled(tmp_path, text)
    plain, mixed = (parts(result.module, each) for each in result.module.kernels)
    called = [
        type(own.helper(call.name).body[-1])
        for _, own, part in plain + mixed
        for call in find(part, n.Call)
    ]
    assert called == [n.Op, n.Op, n.Barrier]
    assert len({helper.name for helper in result.module.helpers}) == 3
    assert compile_ir(result.text, "again.ir").text == result.text
