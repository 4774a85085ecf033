"""A name that the DSL lacks gets a way that works, and no look-alike."""

import math
import re
import runpy

import numpy as np
import pytest
from frontend.harness import compiled, kernel_text, refusal
from support import write_kernel

import ascgen as asc
from ascgen.ir.diagnostics import suggestion
from ascgen.ops.alternatives import WAYS, instead_of, way_for

ABOVE = """
import math
from ascgen import lib
FLAGS, MET, INBOX = asc.flags(1), asc.flags(asc.RANKS), asc.window(asc.f32, 8, 64)
k, low, high, i, peer = 4, -1, 1, 0, 0
"""
KERNEL = """
@asc.kernel(cores=1, sync="auto")
def shown(x: asc.In[{T}, 8, 64], z: asc.In[{T}, 8, 64], y: asc.InOut[{T}, 8, 64]):
    src, b = asc.buffer({T}, 8, 64), asc.buffer({T}, 8, 64)
    dst, tmp, values = asc.buffer({T}, 8, 64), asc.buffer({T}, 8, 64), asc.buffer({T}, 8, 64)
    row, table = asc.buffer({T}, 64), asc.buffer({T}, 64)
    sums, peaks = asc.buffer({T}, 8), asc.buffer({T}, 8)
    indices, order = asc.buffer(asc.i32, 8, 64), asc.buffer(asc.i32, 64)
    halves, mask, a = asc.buffer(asc.f16, 8, 64), asc.buffer(asc.u8, 64), src
    asc.copy(src, x)
    asc.copy(b, z)
    asc.copy(row, z[0])
    {code}
    {end}
"""
FOR_INTEGERS = "bitwise_", "_shift"


def kernel_for(code, end=""):
    dtype = asc.i32 if any(word in code for word in FOR_INTEGERS) else asc.f32
    text = ABOVE + KERNEL.format(T=repr(dtype), code=code, end=end)
    return text, dtype


def test_each_name_is_lacking_and_each_name_in_a_way_exists():
    tried = [name for way in WAYS for name in way.names.split()]
    assert len(tried) == len(set(tried)) and not set(tried) & set(dir(asc))
    named = {name for way in WAYS for name in re.findall(r"asc\.(\w+)", str(way))}
    assert "topk" in named and named <= set(dir(asc))


@pytest.mark.slow
@pytest.mark.parametrize("way", [w for w in WAYS if w.code], ids=lambda w: w.names[:12])
def test_the_code_of_a_way_compiles(tmp_path, way):
    text, _ = kernel_for(way.code)
    assert way.code in way_for(way.names.split()[0])
    assert compiled(tmp_path, text.replace(', sync="auto"', "")).module.kernels


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# With the view that has the result.
MEANINGS = {
    "sort": ("values", lambda a, b: -np.sort(-a)),
    "argmax": ("indices[:, :1]", lambda a, b: a.argmax(-1)[:, None]),
    "argmin": ("indices[:, :1]", lambda a, b: a.argmin(-1)[:, None]),
    "mean": ("sums[None]", lambda a, b: a.mean(-1)[None]),
    "mv": ("sums[None]", lambda a, b: (a @ b[0])[None]),
    "softmax": ("dst", lambda a, b: np.exp(a) / np.exp(a).sum(-1, keepdims=True)),
    "log2": ("dst", lambda a, b: np.log2(a)),
    "log10": ("dst", lambda a, b: np.log10(a)),
    "log1p": ("dst", lambda a, b: np.log1p(a)),
    "exp2": ("dst", lambda a, b: np.exp2(a)),
    "expm1": ("dst", lambda a, b: np.expm1(a)),
    "pow": ("dst", lambda a, b: np.where(a > 0, abs(a) ** b, np.nan)),
    "clip": ("dst", lambda a, b: a.clip(-1, 1)),
    "silu": ("dst", lambda a, b: a * sigmoid(a)),
    "swiglu": ("dst", lambda a, b: a * sigmoid(a) * b),
    "tanh": ("dst", lambda a, b: np.tanh(a)),
    "gelu": ("dst", lambda a, b: a * (1 + np.vectorize(math.erf)(a / 2**0.5)) / 2),
    "leaky_relu": ("dst", lambda a, b: np.where(a > 0, a, a / 100)),
    "xor": ("dst", np.bitwise_xor),
    "floor_divide": ("dst", lambda a, b: a // 8),
    "mod": ("tmp", lambda a, b: a % 8),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MEANINGS)
def test_a_way_of_several_steps_gives_what_the_name_means(tmp_path, name):
    view, meaning = MEANINGS[name]
    code = next(way.code for way in WAYS if name in way.names.split())
    end = f"got = {view}; asc.copy(y[: len(got), : got.shape[1]].view(got.dtype), got)"
    text, dtype = kernel_for(code, end)
    scale = 2 if dtype.is_float else 1000
    x, z = (np.random.default_rng(0).normal(0, scale, (2, 8, 64))).astype(dtype.numpy)
    kernel = runpy.run_path(str(write_kernel(tmp_path, text)))["shown"]
    y = asc.simulate(kernel, {"x": x, "z": z, "y": np.zeros_like(x)})["y"]
    with np.errstate(all="ignore"):
        wanted = meaning(x, z)
    got = (y.view(np.int32) if "indices" in view else y)[
        : len(wanted), : wanted.shape[1]
    ]
    atol = 0.021 if name == "gelu" else 1e-4
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=atol)


@pytest.mark.parametrize(
    "line, advice",
    [
        ("asc.sort(b)", "asc.topk(values, indices, src)"),
        ("asc.SetFlag(0)", "asc.event("),
        ("asc.set_flag(0)", "asc.event("),
        ("asc.ReduceSum(b)", "did you mean reduce_sum?"),
        ("asc.Max(b, b, b)", "asc.maximum"),
        ("asc.sqtr(b, b)", "did you mean sqrt?"),
        ("asc.kron(b, b)", "operations.md"),
        ("c = asc.buffer(asc.float32, 8)", "asc.f32"),
        ("j = b.sum()", "asc.reduce_sum(src)"),
        ("j = b.max()", "asc.reduce_max(src)"),
        ("j = b.T", "asc.gather"),
        ("j = b.astype(asc.f16)", "asc.cast"),
        ("j = b.exp()", "asc.exp(dst, src)"),
        ("b.fill_(0)", "asc.fill(dst, value)"),
        ("j = b.shap", "did you mean shape?"),
        ("j = b.reshape", ".reshape(...)"),
        ("b += 1", "asc.add(dst, a, b)"),
        ("j = 1 / b", "asc.div(dst, a, b)"),
        ("j = b & b", "asc.bitwise_and(dst, a, b)"),
        ("j = b ^ b", "asc.bitwise_not(tmp, tmp)"),
        ("j = b % 8", "asc.bitwise_and(tmp, src, 7)"),
        ("j = -b", "asc.mul(dst, src, -1)"),
        ("j = ~b", "asc.bitwise_not"),
        ("j = b**2", "multiply"),
        ("j = b @ b", "asc.matmul"),
        ("j = b[b]", "asc.gather"),
        ("j = asc.max(b, axis=-1)", "asc.reduce_max(src, axis=-1"),
        ("j = min(b, 0)", "asc.minimum(dst, a, b)"),
        ("j = abs(b)", "asc.abs(dst, src)"),
        ("j = np.tanh(b)", "asc.sigmoid"),
        ("j = np.exp(b)", "asc.exp(dst, src)"),
        ("j = np.zeros(8)", "asc.fill"),
    ],
)
def test_a_kernel_gets_the_advice(tmp_path, line, advice):
    found = refusal(tmp_path, kernel_text(f"b = asc.buffer(asc.f32, 8)\n{line}"))
    assert advice in found.help


@pytest.mark.parametrize("line", ["asc.sort", "from ascgen import sort"])
def test_the_top_of_a_file_gets_it_too(tmp_path, line):
    assert "asc.topk" in refusal(tmp_path, line).help


def test_no_name_of_numpy_is_taken_for_a_typo():
    for name in set(dir(np)) - set(dir(asc)):
        if offered := re.fullmatch(r"did you mean (\w+)\?", instead_of(name, dir(asc))):
            assert offered[1].lower() == name.replace("_", "").lower()


@pytest.mark.parametrize(
    "word, meant",
    [
        ("tiel", "tile"),
        ("Tile", "tile"),
        ("recieved_", "received"),
        ("y", ""),
        ("time_s", ""),
        ("receiver_id", ""),
    ],
)
def test_a_spelling_is_offered_only_for_a_typo(word, meant):
    found = suggestion(word, ["x", "tile", "tiles", "received"])
    assert found == (meant and f"did you mean {meant}?")
