"""Declarations of host programs: what is refused, and what the IR keeps."""

import pytest
from cli.calling import ascgen, tree
from support import write_kernel

from ascgen.emit.hosts.formulas import Formulas, Word
from ascgen.ir import nodes as n
from ascgen.ir.scalars import INT

KERNEL = """
T = asc.dtype_var("T", asc.i32, asc.f16)
N = asc.dim("n")
M = asc.dim("m", default=N * 2)

@asc.kernel(cores=1)
def k(x: asc.In[T, N], y: asc.PartialOut[T, M], by: asc.f32):
    with asc.profile("all"):
        asc.barrier()

A = asc.Arg
ARGS = ["ranks", "rank", "address", "T", "n", "by"]
READ = {"x": "x_{rank}.bin"}

def perf(**changes):
    given = dict(when="1", warmup=0, loops=1, csv="t.csv", regions=["all"], columns={"a": "b"})
    return asc.Perf(**given | changes)

"""
LINE = KERNEL.count("\n") + 2


def swap(name, argument):
    return f"[{argument} if a == {name!r} else a for a in ARGS], read=READ"


def more(*arguments):
    return f"[*ARGS, {', '.join(arguments)}], read=READ"


def option(text):
    return f"ARGS, read=READ, {text}"


BAD = [
    ("ARGS[1:], read=READ", "no argument for ranks"),
    ("ARGS[:3], read=READ", "no argument for by and T"),
    ("ARGS[:4] + ['by'], read=READ", "no value for the dim n"),
    ("ARGS", "reads no file for the input x"),
    ("None", "not iterable"),
    (more("'n'"), "'n' cannot name an argument"),
    (more("'a-b'"), "'a-b' cannot name an argument"),
    (more("None"), "takes strings and numbers, not None"),
    (more("A('a', default=1)", "'b'"), "b needs a default, since a before it has one"),
    (more("A('a', default='b')", "A('b', default=1)"), "b has no value at this point"),
    (more("A('a', default=1.5)"), "must give an integer"),
    (more("A('a', min='n')"), "n has no value"),
    (more("A('a', text=True, min=1)"), "a is a text, so it cannot have a min"),
    (more("A('a', choices={'i': asc.i32})"), "a is no dtype variable"),
    (swap("n", "A('n', text=True)"), "n is a number, so it cannot be a text"),
    (swap("T", "A('T', choices={'f': asc.f32})"), "T can be i32 or f16, but not f32"),
    (swap("T", "A('T', default='int')"), "default of T must be i32 or f16, not 'int'"),
    ("['m', A('a', default='m', env='A'), *ARGS], read=READ", "m has no value at this"),
    ("ARGS, read={**READ, 'n': 'n.bin'}", "n is both an argument and read from a file"),
    ("ARGS, read=['x']", "read takes a dict"),
    (option("write={'z': 'z.bin'}"), "k has no tensor z to write"),
    (option("compare={'y': '{rnak}'}"), "did you mean rank?"),
    (option("write={'y': '{rank'}"), "has a single {"),
    (option("write={'y': 'rank}'}"), "has a single }"),
    (option("write={'y': '{rank:02}'}"), "cannot have format specs"),
    (option("write={'y': '{}'}"), "is not a formula"),
    (option("device='rank +'"), "is not a formula"),
    (option("device='rank / 2'"), "must give an integer"),
    (option("device='address + 1'"), "address is a text"),
    (option("device='open(rank)'"), "a formula cannot hold open(rank)"),
    (option("device='min(rank)'"), "min takes 2 numbers"),
    (option("device='abs(rank, 1)'"), "abs takes 1 number"),
    (option("device='cdiv(rank, 2, 3)'"), "cdiv takes 2 numbers"),
    (option("device='1 // 0'"), "divides by zero"),
    (option("launches=2**64"), "64"),
    (option("atol=-1"), "atol must be a number that is not negative"),
    (option("success=['{slowest_us}']"), "slowest_us has no value"),
    (option("perf=True"), "perf takes an asc.Perf"),
    (option("perf=perf(regions=['al'])"), "did you mean all?"),
    (option("perf=perf(regions=[])"), "k has no region"),
    (option("perf=perf(columns={})"), "at least one column"),
    (more("'region'") + ", perf=perf()", "gives region a meaning of its own"),
    (option("colour=1"), "colour"),
]


@pytest.mark.parametrize("call, words", BAD, ids=[words for _, words in BAD])
def test_a_bad_declaration_is_reported_on_its_line(tmp_path, call, words):
    file = write_kernel(tmp_path, f"{KERNEL}k.program({call})\n")
    status, _, err = ascgen("build", "--static", file, "-o", tmp_path / "out")
    assert status == 1
    assert words in err
    assert f"--> {file}:{LINE}\n" in err


def test_a_kernel_has_one_program(tmp_path):
    file = write_kernel(tmp_path, KERNEL + "k.program(ARGS, read=READ)\n" * 2)
    err = ascgen("ir", file).err
    assert "k has a program already" in err and f"{file}:{LINE + 1}\n" in err


FULL = r"""
k.program(
    [*ARGS[:3], A("T", choices={"整 数": asc.i32}), "n", A("by", min=0), "m",
     A("note", default='a "b"\\{n}', text=True), A("who", default=0, env="WHO")],
    device="rank % 8", read=READ, write={"y": "{{y}}"}, compare={"y": "# no comment"},
    atol=1e-5, launches="n + 1", perf=perf(rank="who"), success=["one\ntwo", ""],
)
"""


@pytest.fixture
def ir(tmp_path):
    return ascgen("ir", write_kernel(tmp_path, KERNEL + FULL)).out


def test_a_program_survives_the_ir(tmp_path, ir):
    (tmp_path / "kernel.ir").write_text(ir, encoding="utf-8")
    assert ascgen("ir", tmp_path / "kernel.ir").out == ir
    for kind in "py", "ir":
        words = tmp_path / f"kernel.{kind}", "-o", tmp_path / kind
        assert ascgen("build", *words).status == 0
    listed = {"kernel/.ascgen-files": None}  # it names the source
    assert tree(tmp_path / "ir") | listed == tree(tmp_path / "py") | listed
    assert b'Environment("WHO")' in tree(tmp_path / "ir")["kernel/main.cpp"]


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("program k", "program j", "there is no kernel called j"),
        ('device "rank % 8"', 'device "1" "2"', "no setting device with 2 values"),
        ('env "who"', 'env "whom"', "there is no argument whom for this env"),
    ],
)
def test_a_bad_program_in_ir_is_reported_there(tmp_path, ir, old, new, words):
    (tmp_path / "k.ir").write_text(ir.replace(old, new), encoding="utf-8")
    status, _, err = ascgen("ir", tmp_path / "k.ir")
    line = 1 + ir[: ir.index("program k")].count("\n")
    assert status == 1 and words in err and f"k.ir:{line}" in err


@pytest.mark.parametrize("name", ["address", "folder", "rank", "ranks", "cores"])
def test_the_default_program_gives_way_to_a_scalar_of_the_ir(tmp_path, name):
    ir = f'ascgen ir 1\nsource "k.py"\nkernel k({name}: i64) cores 1 {{\n}}\n'
    (tmp_path / "k.ir").write_text(ir)
    status, _, err = ascgen("build", tmp_path / "k.ir", "-o", tmp_path)
    assert (status, err) == (0, "")
    usage = "k ranks rank address folder ".replace(f" {name} ", f" {name}_2 ") + name
    assert f'"{usage}"' in (tmp_path / "k/main.cpp").read_text()


def test_a_text_is_split_as_an_f_string_is():
    formulas, rank = Formulas(), n.Var("rank", INT)
    formulas.names |= {"rank": INT, "name": None}
    differs = n.Apply("!=", (rank, n.Const(2)))
    parts = "{", rank, "}/", Word("name"), differs, "{x}"
    assert formulas.text("{{{rank}}}/{ name }{rank != 2}{{x}}") == parts
