"""The interpreter and each generated host find the same dim from the same shapes."""

import ast
import subprocess
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from projects import cmake_build
from support import write_kernel

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.emit.hosts.aclnn.settings import operators_of
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request

REFUSED = None


class Call(NamedTuple):
    """x has the shape [formula] and that `length`, and w has the shape [h]."""

    formula: str
    length: int
    h: int
    given: dict
    m: int | None


# No input is just k or d, and d has the default 3.
CALLS = [
    Call("m", 7, 1, {}, 7),
    Call("3 * m + 2", 17, 1, {}, 5),
    Call("3 * m + 2", 18, 1, {}, REFUSED),
    Call("40 - m", 31, 1, {}, 9),
    Call("m + m", 12, 1, {}, 6),
    Call("m + m", 0, 1, {}, 0),
    Call("m + m", 13, 1, {}, REFUSED),
    Call("m + m", 12, 1, {"m": 6}, 6),
    Call("m + m", 12, 1, {"m": 5}, REFUSED),
    Call("m << 1", 10, 1, {}, 5),
    Call("m << 1", 10, 1, {"m": 5}, 5),
    Call("m << 1", 10, 1, {"m": 10}, REFUSED),
    Call("(m << h) + 1", 25, 3, {}, 3),
    Call("-m + 50", 44, 1, {}, 6),
    Call("m * h", 12, 4, {}, 3),
    Call("m * h", 0, 0, {}, REFUSED),
    Call("m * h", 0, 0, {"m": 9}, 9),
    Call("m * h + m + h", 23, 3, {}, 5),
    Call("m * (h - 4) + 30", 20, 2, {}, 5),
    Call("m * 64 // 32", 14, 1, {}, 7),
    Call("m * h // 8", 10, 16, {}, 5),
    Call("m * h // 8", 2, 4, {}, REFUSED),
    Call("m * h // 8", 2, 4, {"m": 5}, 5),
    Call("asc.align_up(32 * m + 1, 16)", 80, 1, {}, 2),
    Call("asc.cdiv(m, 8)", 2, 1, {}, REFUSED),
    Call("asc.cdiv(m, 8)", 2, 1, {"m": 11}, 11),
    Call("asc.cdiv(m, 8)", 2, 1, {"m": 17}, REFUSED),
    Call("m * k", 12, 1, {"k": 3}, 4),
    Call("m * k", 12, 1, {"m": 4}, 4),
    Call("m * k", 12, 1, {"m": 4, "k": 2}, REFUSED),
    Call("m * k", 12, 1, {}, REFUSED),
    Call("m * d", 12, 1, {}, 4),
    Call("m * d", 12, 1, {"d": 6}, 2),
    Call("m * d", 12, 1, {"m": 2}, 2),
]
FORMULAS = list(dict.fromkeys(call.formula for call in CALLS))
each_call = pytest.mark.parametrize(
    "call", CALLS, ids=[f"{c.formula} = {c.length}, h {c.h} {c.given}" for c in CALLS]
)

DIMS = """
m, h, k = (asc.dim(name, max=64) for name in "mhk")
d = asc.dim("d", max=64, default=3)
"""
KERNEL = """
@asc.kernel(cores=1)
def f{index}(x: asc.In[asc.u8, {formula}], w: asc.In[asc.u8, h], y: asc.Out[asc.u8, m]):
    pass
"""


def kernel_file(folder, formulas, more=""):
    kernels = (KERNEL.format(index=i, formula=f) for i, f in enumerate(formulas))
    return write_kernel(folder, DIMS + "".join(kernels) + more)


def kernel_of(call):
    return f"f{FORMULAS.index(call.formula)}"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return kernel_file(tmp_path_factory.mktemp("shapes"), FORMULAS)


@pytest.fixture(scope="module")
def compiled(source):
    with load(str(source)) as compiled:
        yield compiled


def bound(compiled, kernel, length, h=1, **given):
    values = {"x": np.zeros(length, np.uint8), "w": np.zeros(h, np.uint8), **given}
    request = Request(compiled.variants(kernel), [values])
    try:
        [launch] = Binder(1, DEFAULT_CHIP).bind([request])
    except asc.HazardError:
        return REFUSED
    return launch.sizes[0]["m"]


@each_call
def test_the_interpreter(compiled, call):
    assert bound(compiled, kernel_of(call), call.length, call.h, **call.given) == call.m


@pytest.mark.parametrize(
    "formula, length, m",
    [
        ("asc.min(m, 8)", 5, 5),
        ("asc.min(m, 8)", 8, REFUSED),
        ("m * m", 1, 1),
        ("m + m // 32", 20, 20),
    ],
)
def test_the_interpreter_also_tries_a_formula_that_is_not_linear(
    tmp_path, formula, length, m
):
    with load(str(kernel_file(tmp_path, [formula]))) as compiled:
        assert bound(compiled, "f0", length) == m


def test_a_raw_file_takes_its_shape_from_a_formula_of_another_input(tmp_path):
    text = """
    m, k = asc.dim("m"), asc.dim("k")

    @asc.kernel(cores=1)
    def f(x: asc.In[asc.u8, m + m], raw: asc.In[asc.u8, m, k], y: asc.Out[asc.i64, 1]):
        y[0] = k
    """
    np.save(tmp_path / "x.npy", np.zeros(6, np.uint8))
    (tmp_path / "raw.bin").write_bytes(bytes(15))
    files = f"x={tmp_path / 'x.npy'}", f"raw={tmp_path / 'raw.bin'}"
    assert (
        main(["run", str(write_kernel(tmp_path, text)), *files, f"-o{tmp_path}"]) == 0
    )
    assert np.load(tmp_path / "y.npy").tolist() == [5]


class TestTorch:
    """Runs the generated functions up to their call of the operator, which needs no torch."""

    @pytest.fixture(scope="class")
    @classmethod
    def functions(cls, source):
        out = source.parent / "torch"
        assert main(["build", "--static", str(source), "--emit=torch", f"-o{out}"]) == 0
        text = (out / "kernel/kernel_torch/__init__.py").read_text("utf-8")
        body = [f for f in ast.parse(text).body if getattr(f, "name", "")[:1] == "f"]
        for function in body:
            function.body[-1] = ast.parse("return locals()").body[0]

        def missing(name):
            raise TypeError(name)

        helpers = SimpleNamespace(
            axis=lambda name, tensor, axes, index: tensor.shape[index], missing=missing
        )
        scope = {"torch": SimpleNamespace(Tensor=object), "_o": helpers}
        exec(ast.unparse(ast.Module(body, [])), scope)
        return scope

    @each_call
    def test_a_function(self, functions, call):
        function = functions[kernel_of(call)]
        try:
            sizes = function(np.zeros(call.length), np.zeros(call.h), **call.given)
        except TypeError:
            assert call.m is REFUSED
            return
        # The operator compares each shape.
        fits = eval(call.formula, {"asc": asc}, sizes) == call.length
        assert (sizes["m"] if fits else REFUSED) == call.m


class TestAclnn:
    MAIN = """
    #include <cstdio>
    #include "kernel_launch.h"

    static void Print(const ops::OpDef &prototype, int64_t length, int64_t h, ascgen_cpu::OperatorCall call)
    {
        call.tensors = {{"x", {nullptr, ge::DT_UINT8, {length}}}, {"w", {nullptr, ge::DT_UINT8, {h}}}};
        const auto outputs = ascgen_cpu::InferOutputs(prototype, call);
        std::printf("%%ld\\n", outputs.empty() ? -1 : outputs[0].shape.dims[0]);
    }

    int main()
    {
        %s
    }
    """
    PROJECT = """
    cmake_minimum_required(VERSION 3.16)
    project(shapes LANGUAGES CXX)
    add_subdirectory(kernel)
    add_executable(shapes main.cpp)
    target_link_libraries(shapes PRIVATE ascgen::kernel)
    """

    @pytest.fixture(scope="class")
    @classmethod
    def inferred(cls, source):
        out = source.parent / "aclnn"
        assert (
            main(["build", "--static", str(source), "--layout=aclnn", f"-o{out}"]) == 0
        )
        lines = []
        for call in CALLS:
            attrs = ", ".join(
                f'{{"{k}", int64_t{{{v}}}}}' for k, v in call.given.items()
            )
            prototype = f"ops::{kernel_of(call).capitalize()}CustomPrototype()"
            lines.append(
                f"Print({prototype}, {call.length}, {call.h}, {{{{}}, {{{attrs}}}}});"
            )
        (out / "main.cpp").write_text(cls.MAIN % "\n".join(lines))
        (out / "CMakeLists.txt").write_text(cls.PROJECT)
        printed = subprocess.check_output(cmake_build(out, out / "build") / "shapes")
        return [REFUSED if m < 0 else m for m in map(int, printed.split())]

    @pytest.mark.native
    @each_call
    def test_an_operator(self, inferred, call):
        assert inferred[CALLS.index(call)] == call.m

    @pytest.mark.parametrize(
        "formula, declared, attributes",
        [
            ("3 * m + 2", "", {}),
            ("m + m", "", {"m": -1}),
            ("m << 1", "", {"m": -1}),
            ("asc.cdiv(m, 8)", "", {"m": None}),
            ("m * k", "", {"k": -1, "m": -1}),
            ("m + k", "", {"k": None}),
            ("m + m", 'asc.Attr("m")', {"m": None}),
            ("1", 'asc.Attr("twice", "m + m")', {"twice": None, "m": -1}),
        ],
    )
    def test_a_prototype_keeps_its_attributes_in_their_places(
        self, tmp_path, formula, declared, attributes
    ):
        more = f'f0.operator("Probe", attrs=[{declared}])' if declared else ""
        with load(str(kernel_file(tmp_path, [formula], more))) as compiled:
            [operator] = operators_of(compiled.module)
        found = [(each.name, each.default) for each in operator.attributes]
        assert found == [*attributes.items(), ("cores", -1)]

    def test_one_kernel_of_an_operator_may_need_what_another_infers(self, tmp_path):
        more = 'f0.operator("Probe", attrs=[asc.Attr("mode", 0)])\n'
        more += 'f1.operator("Probe", attrs=[asc.Attr("mode", 1)])\n'
        path = kernel_file(tmp_path, ["asc.cdiv(m, 8)", "m + m"], more)
        with load(str(path)) as compiled:
            [operator] = operators_of(compiled.module)
        assert [each.name for each in operator.attributes] == ["mode", "m", "cores"]


SERVED = """
m, h = asc.dim("m", max=64), asc.dim("h", max=64)

@asc.kernel(cores=1)
def f(x: asc.In[asc.u8, (m + m) * h], w: asc.In[asc.u8, h], y: asc.Out[asc.i64, 1]):
    y[0] = m

served = asc.Pipeline("served")
served.serve(f, {name: served.queue(name, depth=4) for name in "xwy"})

@served.case()
def shapes(rng):
    for length, h, m in (12, 1, 6), (12, 3, 2), (13, 1, None), (0, 0, None), (0, 2, 0):
        inputs = {"x": [np.zeros(length, np.uint8)], "w": [np.zeros(h, np.uint8)]}
        answer = asc.Message(code=600001) if m is None else np.int64([m])
        yield asc.Burst(inputs, {"y": [answer]})
"""


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_the_executor_of_a_pipeline(tmp_path, capsys, on):
    status = main(["test", "--on", on, str(write_kernel(tmp_path, SERVED))])
    assert status == 0, capsys.readouterr().err
