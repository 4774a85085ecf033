"""What a kernel may not do is refused on the user's line, with what to write instead."""

import pytest
from frontend.harness import compiled, kernel_text, refusal
from support import source_line

import ascgen as asc

ABOVE = """
N, TILE, SIZES, ARRAY = asc.dim("n"), 16, (1, 2), np.arange(4)
ENDLESS = range(10**30)
W, F = asc.window(asc.f16, TILE), asc.flags(2)
T = asc.dtype_var("T", asc.f16)

class Broken:
    size = property(lambda self: 1 // 0)
BROKEN = Broken()

def plain(v):
    return v

@asc.func
def twice(v, mode: asc.Const = 0):
    return v, v
"""
START = (
    "b = asc.buffer(asc.f16, TILE)\ne = asc.event(asc.V, asc.S, slots=2)\ni = x[0]\n"
)

# The last line is at fault, or else the one that ends in "# here".
BODIES = [
    ("assert i", "syntax", "asc.require"),
    ("raise ValueError", "syntax", "asc.require"),
    ("try:  # here\n pass\nfinally:\n pass", "syntax", "with if"),
    ("with open('f'): pass", "syntax", "asc.profile"),
    ("with asc.profile('a') as p: pass", "syntax", "no as"),
    ("del i", "syntax", "leave it out"),
    ("match i:  # here\n case 1: pass", "syntax", "elif"),
    ("out[0] = (j := 1)", "syntax", "line of its own"),
    ("s = f'{i}'", "syntax", "asc.require"),
    ("a, *r = 1, 2", "syntax", "name each value"),
    ("twice(**{})", "syntax", "name each argument"),
    ("j = i @ i", "syntax", "asc.mul"),
    ("j = i**2", "syntax", "multiply"),
    ("global G", "syntax", "asc.window"),
    ("import os", "syntax", "top of the file"),
    ("def f(): pass", "syntax", "@asc.func"),
    ("class C: pass", "syntax", "@asc.func"),
    ("f = lambda: 1", "syntax", "@asc.func"),
    ("j = [1]", "syntax", "asc.buffer"),
    ("j = {1: 2}", "syntax", "asc.buffer"),
    ("j = max(v for v in x)", "syntax", "for loop"),
    ("yield i", "syntax", "return"),
    ("for v in x: pass", "syntax", "range(len(t))"),
    ("for j, v in enumerate(x): pass", "syntax", "range(len(t))"),
    ("for v in ARRAY: pass", "syntax", "make it a tuple"),
    ("for v in reversed(range(4)): pass", "syntax", "range(start, stop, step)"),
    ("for v in SIZES:\n if i:\n  break", "syntax", "under an if"),
    ("for v in SIZES:\n if i:\n  continue", "syntax", "helper that returns early"),
    ("for u, v in SIZES: pass", "type", "cannot unpack"),
    ("for v in zip(SIZES, (1,), strict=True): pass", "type", "lengths 2 and 1"),
    ("for v in enumerate(SIZES, i): pass", "type", "constant"),
    ("for v in ENDLESS: pass", "syntax", "over 1024 iterations"),
    (
        "".join(f"{' ' * k}for v in SIZES:\n" for k in range(18))
        + " " * 18
        + "for v in SIZES: pass",
        "syntax",
        "over 1024 iterations",
    ),
    ("for j, v in range(2): pass", "syntax", "for i in range"),
    ("while i: pass  # here\nelse: pass", "syntax", "flag"),
    ("print(i)", "syntax", "asc.print"),
    ("j, r = divmod(i, 2)", "syntax", "a // b"),
    ("j = plain(i)", "syntax", "@asc.func"),
    ("j = asc.dim('m')", "syntax", "outside the kernel"),
    ("i + 1", "syntax", "assign it"),
    ("e.set", "type", "call .set()"),
    ("BROKEN.size = 1", "syntax", "local name"),
    ("asc.fill(asc.buffer(asc.f16, 8), 0)", "syntax", "name = asc.buffer"),
    ("asc.distinct(out)", "syntax", "with asc.distinct"),
    ("with asc.distinct(): pass", "type", "asc.distinct(tensor)"),
    ("with asc.distinct(out[1:]): pass", "type", "the whole tensor"),
    ("with asc.distinct(x): pass", "type", "not the indices"),
    ("with asc.distinct(b): pass", "type", "not the indices"),
    ("asc.profile('a')", "syntax", "with asc.profile"),
    ("asc.wait_until(F[0] > 0 and F[1] > 0)", "syntax", "once for each flag"),
    ("asc.wait_until(i > 0)", "syntax", "flags[i] >= n"),
    ("asc.require(i, f'{i:3}')", "syntax", "{value}"),
    ("asc.require(i, f'{twice(i)[0]}')", "type", "line before"),
    ("asc.require(i, f'" + "{i}" * 8 + "')", "type", "at most 7"),
    ("asc.coppy(b, W)", "type", "did you mean copy?"),
    ("asc.log(b, b)", "type", "asc.ln(dst, src)"),
    ("j = b > 0", "type", "asc.compare(mask, a < b)"),
    ("j = TIL", "type", "did you mean TILE?"),
    ("j = asc.ranks()", "type", "did you mean RANKS?"),
    ("j = asc.cores", "type", "did you mean CORES?"),
    ("if i:\n v = b[:4]\nelse:\n v = b[4:]\nasc.fill(v, 0)", "type", "its index"),
    ("j = j + 1", "type", "assign it before"),
    ("if i:\n j = 1\nout[0] = j", "type", "first value before the if"),
    ("for j in range(2):\n pass\nout[0] = j", "type", "first value before the loop"),
    ("if i:\n j = 1\nelse:\n j = 0.5\nout[0] = j", "type", "one type"),
    ("if i:\n i = 0.5", "type", "start it as 0.0"),
    ("if i:\n i = x", "type", "another name"),
    ("v = x\nwhile i:\n v = v[1:]", "type", "keep an index"),
    ("v = x if i else out", "type", "choose its index"),
    ("b = b + b", "type", "asc.add(dst, a, b)"),
    ("b[:] = 0", "type", "asc.fill"),
    ("b[:] = W", "type", "asc.copy"),
    ("out[0] = i / 2", "type", "//"),
    ("out[0] = i % 0.5", "type", "int(...)"),
    ("out[0] = asc.i64(i)", "type", "int(...)"),
    ("out[0] = W", "type", "index it"),
    ("out[0] = 1j", "type", "not a Python complex"),
    ("out[0] = SIZES[i]", "type", "asc.buffer"),
    ("out[0] = SIZES[2]", "type", "IndexError"),
    ("out[0] = BROKEN.size", "type", "ZeroDivisionError"),
    ("out[0] = x[ARRAY]", "type", "ndarray"),
    ("asc.barrier(ARRAY)", "type", "asc.MTE2"),
    ("if ARRAY: pass", "type", "ambiguous"),
    ("x[0] = 1", "type", "asc.InOut"),
    ("SIZES[0] = 1", "type", "asc.buffer"),
    ("j = out[x[0] :][0, 0]", "type", "out[x[0]:] has 1 axis"),
    ("v = x[:i]\nc = asc.buffer(asc.f16, len(v))", "type", "v.shape[0] is not known"),
    ("j = W[0, 0]", "type", "W has 1 axis"),
    ("j = x[0.5]", "type", "must be an integer"),
    ("j = x[::-1]", "type", "positive constant"),
    ("j = x[::i]", "type", "positive constant"),
    ("j = x.strides", "type", ".reshape"),
    ("j = x.shape()", "type", "parentheses"),
    ("j = x.at(0)", "type", "asc.Shared"),
    ("j = W.reshape(TILE + 1)", "type", "[16] to [TILE + 1]"),
    ("j = x.reshape(-1, -1)", "type", "only one size"),
    ("j = x.reshape(-1, 0)", "type", "give each size"),
    ("j = x[::2].reshape(2, 2)", "type", "gaps"),
    ("j = W[:3].view(asc.f32)", "misaligned", "whole number"),
    ("j, r = i", "type", "cannot unpack"),
    ("j = twice()", "type", "twice(v, mode)"),
    ("j = twice(1, i)", "type", "without asc.Const"),
    ("k(x, out)", "type", "@asc.func"),
    ("return 1", "type", "asc.Out"),
    ("for j in range(0.5): pass", "type", "integers"),
    ("for j in range(0, 4, 0): pass", "type", "cannot be 0"),
    ("c = asc.buffer(asc.f16, i)", "type", "slice it at run time"),
    ("c = asc.buffer(asc.f16, N)", "ub-overflow", "max="),
    ("c = asc.buffer(asc.f16, 1 << 20)", "ub-overflow", "smaller tiles"),
    ("c = asc.workspace(asc.f16, 1 << 40, 1 << 40)", "int-overflow", "too many"),
    ("c = asc.buffer(np.float16, 8)", "type", "expected a dtype"),
    ("c = asc.buffer(T, 8)", "type", "no parameter of this kernel"),
    ("f = asc.event(asc.V, asc.V)", "type", "asc.barrier(asc.V)"),
    ("f = asc.event(asc.V, asc.S, i)", "type", "constant"),
    ("e.set()", "type", "e[0]"),
    ("e[2].set()", "out-of-bounds", "no slot 2"),
    ("e[0:1].set()", "type", "one slot"),
    ("asc.barrier(asc.S)", "type", "asc.sync"),
    ("asc.copy(out[:8], x)", "type", "asc.buffer"),
    ("asc.fill(W, 0)", "type", "W is in GM"),
    ("j = F[0]\nasc.signal(j, 1)", "type", "take a slice"),
    ("j = asc.epoch(x)", "type", "takes a window"),
    ("j = 1 // 0", "int-overflow", "divides by zero"),
    ("j = 1 << 63", "int-overflow", "64-bit"),
    ("j = (10**1000) ** 1000", "int-overflow", "64-bit"),
    ("j = i" + " + i" * 120, "syntax", "name parts"),
]


def is_at_fault(text, diagnostic):
    lines = text.strip().splitlines()
    wanted = next((line for line in lines if line.endswith("# here")), lines[-1])
    return source_line(diagnostic) == wanted.strip()


@pytest.mark.parametrize("body, code, advice", BODIES, ids=lambda text: text[:30])
def test_a_wrong_statement_is_refused_with_advice(tmp_path, body, code, advice):
    found = refusal(tmp_path, kernel_text(START + body, ABOVE))
    assert is_at_fault(body, found), found
    assert found.code == code
    assert advice in f"{found.message}; {found.help}"
    assert "#" not in found.message + found.help


KERNEL = "@asc.kernel\ndef k({}): {}  # here\n"
CALLER = "\n@asc.kernel\ndef k(x: asc.In[asc.i32, 4]):\n    f(x)\n"
FILES = [
    ("asc.kernel(sync='none')", "there is no sync='none'"),
    ("from ascgen import kernal", "did you mean kernel?"),
    ("asc.kernel(cores=0)", "from 1 to"),
    ("asc.kernel(cores=asc.CORES)", "must be an integer"),
    ("asc.kernel(4)", "cores=8"),
    ("asc.kernel(ranks_per_server=0)", "1 or more"),
    ("asc.func(lambda: 1)", "def"),
    ("asc.dim(4)", 'asc.dim("n")'),
    ("asc.dim('a b')", "identifier"),
    ("asc.dim('ranks')", "identifier other than"),
    ("asc.dim('n', min=5, max=7, multiple_of=4)", "no size fits"),
    ("asc.dim('n', multiple_of=1 << 70)", "no size fits"),
    ("asc.dim('n', max=4, default=5)", "the default 5"),
    ("asc.dim('n', default=asc.RANKS > 1)", "not int"),
    ("asc.RANKS / 2", "asc.cdiv"),
    ("8 / asc.RANKS", "asc.cdiv"),
    ("asc.RANKS // 0", "divides by zero"),
    ("asc.RANKS * 0.5", "must be an integer"),
    ("max(asc.RANKS, 2)", "asc.max"),
    ("range(asc.RANKS)", "ranks is not known until the launch"),
    ("asc.constrain(1 < asc.RANKS < 4)", "one comparison an argument"),
    ("asc.constrain(asc.RANKS)", "comparisons"),
    ("asc.dtype_var('T')", "asc.f16"),
    ("asc.window(4)", "dtype before the shape"),
    ("asc.In[asc.f16, 'n']", "integer or a dim"),
    ("asc.buffer(asc.f16, 4)", "@asc.kernel"),
    (KERNEL.format("x", "pass"), "asc.In["),
    (KERNEL.format("x: int", "pass"), "asc.i32"),
    (KERNEL.format("x: np.int32", "pass"), "ascgen's types, not np.int32"),
    (KERNEL.format("x: 'asc.In[asc.f16, Q]'", "pass"), "'Q' is not defined"),
    (KERNEL.format("x: asc.In[asc.f16, -1]", "pass"), "negative"),
    (KERNEL.format("x: asc.i32 = 1", "pass"), "default="),
    (KERNEL.format("*x", "pass"), "name each one"),
    (KERNEL.format("rank: asc.i32", "pass"), "asc.rank()"),
    (KERNEL.format("n: asc.In[asc.f16, asc.dim('n')]", "pass"), "rename"),
    (KERNEL.replace("def", "async def").format("", "pass"), "write def"),
    (
        "A, B = asc.dtype_var('T', asc.i8), asc.dtype_var('T', asc.f16)\n"
        + KERNEL.format("a: A, b: B", "pass"),
        "two different dtype variables",
    ),
    (
        "A = asc.dim('n')\nB = asc.dim('n', max=4)  # here\n"
        + KERNEL.format("x: asc.In[asc.i8, A, B]", "pass"),
        "another name",
    ),
    (
        "W = asc.window(asc.i8, -1)  # here\n" + KERNEL.format("", "W[0] = 1"),
        "negative",
    ),
    (
        "@asc.kernel\ndef k(a: asc.dtype_var('T', asc.i8)): pass  # here\nfirst = k\n"
        "@asc.kernel\ndef k(): pass",
        "two kernels called k",
    ),
    ("@asc.kernel\ndef k(): pass\nk()", "asc.simulate"),
    ("@asc.func\ndef f(): pass\nf()", "from a kernel"),
    ("@asc.func\ndef f(t): f(t)  # here" + CALLER, "write a loop"),
    ("@asc.func\ndef f(*t): pass  # here" + CALLER, "name each parameter"),
    ("@asc.func\ndef f(t): return t  # here" + CALLER, "return an index"),
    ("@asc.func\ndef f(t): return (1,)  # here" + CALLER, "leave out the comma"),
    ("@asc.func\ndef f(t):  # here\n if t[0]: return 1" + CALLER, "every path"),
    (
        "@asc.func\ndef f(t): w = asc.workspace(asc.i8, 1)  # here" + CALLER,
        "pass it to this helper",
    ),
    (
        "@asc.func\ndef g():\n with asc.profile('a'): pass  # here\n"
        "@asc.func\ndef f(t):\n with asc.profile('a'): g()" + CALLER,
        "inside itself",
    ),
]


@pytest.mark.parametrize("text, advice", FILES, ids=lambda text: text[-30:])
def test_a_wrong_declaration_is_refused_with_advice(tmp_path, text, advice):
    found = refusal(tmp_path, text)
    assert is_at_fault(text, found), found
    assert advice in f"{found.message}; {found.help}"


def test_error_in_a_helper_names_its_callers(tmp_path):
    (tmp_path / "parts.py").write_text(
        "import ascgen as asc\n@asc.func\ndef f(t):\n    t[0] = 1\n"
    )
    found = refusal(tmp_path, "from parts import f" + CALLER)
    assert source_line(found) == "t[0] = 1"
    assert found.notes == ("f is called from line 6 of kernel.py",)


def test_each_kernel_of_a_file_is_reported(tmp_path):
    text = "@asc.kernel\ndef a(): assert 1\n@asc.kernel\ndef b(): del q\n"
    with pytest.raises(asc.HazardError) as raised:
        compiled(tmp_path, text)
    assert [each.line for each in raised.value.diagnostics] == [4, 6]


def test_carets_stand_under_the_fault_after_wide_characters(tmp_path):
    found = refusal(tmp_path, kernel_text("长度 = 1 + missing"))
    assert str(found).splitlines()[2:4] == [
        "5 |     长度 = 1 + missing",
        "  |                ^^^^^^^",
    ]


@pytest.mark.parametrize("terms", [300, 900])
def test_very_long_expression_is_refused(tmp_path, terms):
    found = refusal(tmp_path, kernel_text("out[0] = x[0]" + " + x[1]" * terms))
    assert found.file.endswith("kernel.py")
    assert "name parts" in found.help


def test_an_event_needs_an_index(tmp_path):
    text = kernel_text("e = asc.event(asc.V, asc.S, slots=2)\ne[()].set()")
    assert refusal(tmp_path, text).message == "an event cannot be indexed like this"


def test_a_window_is_shown_by_its_name(tmp_path):
    above = "INBOX = asc.flags(2)\nOTHER = asc.flags(INBOX)"
    found = refusal(tmp_path, kernel_text("pass", above))
    assert found.message == "a size must be an integer or a dim, not INBOX"
