"""A default makes room for a dim that takes its own default from it, alike in every host."""

import ast
import re
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from projects import cmake_build, run_ranks
from support import write_kernel

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.loader import load
from ascgen.emit.hosts.aclnn.settings import operators_of
from ascgen.hw.chips import DEFAULT_CHIP
from ascgen.ir import nodes as n
from ascgen.ir.walk import rewrite
from ascgen.sim.launch import Binder
from ascgen.sim.request import Request
from ascgen.sizes.evaluator import evaluate

KERNEL = """
most = asc.dim("most", max=64, multiple_of={multiple}, default=4)
middle = asc.dim("middle", max=200, default=most)
n = asc.dim("n", max=200, default={default})
h = asc.dim("h", min=1, max=8)
asc.constrain({constraint})

@asc.kernel(cores=1)
def f(x: asc.In[asc.u8, {shape}], y: asc.PartialOut[asc.i64, most]):
    y[0] = n + middle
"""
REFUSED = None


def kernel_file(folder, constraint, multiple=1, default="most", shape="h", more=""):
    text = KERNEL.format(
        constraint=constraint, multiple=multiple, default=default, shape=shape
    )
    return write_kernel(folder, text + more)


def in_interpreter(path, shape=(3,), **given):
    with load(str(path)) as compiled:
        values = {"x": np.zeros(shape, np.uint8), **given}
        try:
            request = Request(compiled.variants("f"), [values])
            [launch] = Binder(1, DEFAULT_CHIP).bind([request])
        except asc.HazardError:
            return REFUSED
    return launch.sizes[0]["most"]


@pytest.mark.parametrize(
    "constraint, settings, most",
    [
        ("n <= most", {}, 21),
        ("most >= n", {}, 21),
        ("n < most", {}, 22),
        ("most == n", {}, 21),
        ("n - most <= 1", {}, 20),
        ("n <= 2 * most", {}, 11),
        ("n <= most * h + 3", {}, 6),
        ("2 * n + most <= 4 * most", {}, 14),
        ("asc.cdiv(n, 2) <= most, n <= most + 2", {}, 19),
        ("n <= most + 100", {}, 4),
        ("n <= most", {"multiple": 4}, 24),
        ("n <= most", {"default": "middle // 2"}, 21),
        # The default of `most` could have named this n, so it is meant as it is written.
        ("n <= most", {"default": "2"}, REFUSED),
        ("n <= most * most", {}, REFUSED),
        ("n + most <= 23", {}, REFUSED),
        ("4 * n <= most", {}, REFUSED),  # above its max
    ],
)
def test_the_least_value_that_has_room_for_21(tmp_path, constraint, settings, most):
    assert in_interpreter(kernel_file(tmp_path, constraint, **settings), n=21) == most


class Call(NamedTuple):
    given: dict
    most: int | None


CONSTRAINT = "n <= 2 * most + h"  # and h is 3
CALLS = [
    Call({}, 4),
    Call({"n": 5}, 4),
    Call({"n": 22}, 10),
    Call({"n": 22, "most": 12}, 12),
    Call({"n": 22, "most": 9}, REFUSED),
]
PROGRAM = """
f.program(
    args=["ranks", "rank", "address", "h", asc.Arg("n", env="N"), asc.Arg("most", env="MOST")],
    read={"x": "x.bin"},
    write={"y": "y.bin"},
)
"""


def test_the_interpreter(tmp_path):
    path = kernel_file(tmp_path, CONSTRAINT)
    assert [in_interpreter(path, **c.given) for c in CALLS] == [c.most for c in CALLS]
    path = kernel_file(tmp_path, CONSTRAINT, shape="h, n + n")
    assert in_interpreter(path, (3, 44)) == 10


@pytest.mark.parametrize("shape", ["h", "h, n", "h, n + n"])
def test_a_torch_function(tmp_path, shape):
    """It runs up to its call of the operator, which needs no torch and checks the constraints."""
    path = kernel_file(tmp_path, CONSTRAINT, shape=shape)
    assert main(["build", "--static", str(path), "--emit=torch", f"-o{tmp_path}"]) == 0
    text = (tmp_path / "kernel/kernel_torch/__init__.py").read_text("utf-8")
    [function] = (f for f in ast.parse(text).body if getattr(f, "name", "") == "f")
    function.body[-1] = ast.parse("return most").body[0]
    scope = {
        "torch": SimpleNamespace(Tensor=object, sym_max=max),
        "_o": SimpleNamespace(
            axis=lambda name, tensor, axes, index: tensor.shape[index],
            cdiv=lambda a, b: -(-a // b),
        ),
    }
    exec(ast.unparse(function), scope)
    if shape != "h":
        assert scope["f"](np.zeros((3, 22 * shape.count("n")))) == 10
        return
    for call in CALLS[:-1]:
        assert scope["f"](np.zeros(3), **call.given) == call.most


def in_operator(path, shape=(3,), **given):
    """Takes the steps that the tiling function is generated from."""
    with load(str(path)) as compiled:
        [operator, *_] = operators_of(compiled.module)
    values = {a.given: given.get(a.name, a.default) for a in operator.attributes}
    values |= {n.Measure("x", "shape", i): size for i, size in enumerate(shape)}

    def known(node):
        return n.Const(values[node]) if node in values else node

    for size, step in operator.variants[0].steps.items():
        if isinstance(size, n.Dim):
            values[size] = evaluate(rewrite(step, known), {})
    return values[n.Dim("most")]


def test_an_operator(tmp_path):
    path = kernel_file(tmp_path, CONSTRAINT)
    for call in CALLS[:-1]:
        assert in_operator(path, **call.given) == call.most
    for shape, length in ("h, n", 22), ("h, n + n", 44):
        path = kernel_file(tmp_path, CONSTRAINT, shape=shape)
        assert in_operator(path, (3, length)) == 10


@pytest.mark.slow
@pytest.mark.native
def test_a_program(tmp_path):
    """Its checks are also those of the Context's methods."""
    path = kernel_file(tmp_path, CONSTRAINT, more=PROGRAM)
    assert main(["build", "--static", str(path), "-o", str(tmp_path)]) == 0
    program = cmake_build(tmp_path / "kernel", tmp_path / "build") / "f"
    (tmp_path / "x.bin").write_bytes(bytes(3))
    for call in CALLS:
        env = {name.upper(): str(value) for name, value in call.given.items()}
        [(status, _, error)] = run_ranks(program, 1, 3, cwd=tmp_path, **env)
        if call.most is REFUSED:
            assert status == 1 and "n <= 2 * most + h does not hold" in error
        else:
            assert (status, (tmp_path / "y.bin").stat().st_size) == (0, 8 * call.most)


def defaults_in_hosts(path, folder):
    """The lines of the Context, the programs and the torch functions that fill in `most`."""
    assert main(["build", "--static", str(path), f"-o{folder}/c"]) == 0
    assert main(["build", "--static", str(path), "--emit=torch", f"-o{folder}/t"]) == 0
    files = [*folder.glob("c/**/*.cpp"), *folder.glob("t/**/__init__.py")]
    text = "".join(file.read_text("utf-8") for file in files)
    return set(re.findall(r"(?:most == DEFAULT \? |most is None:\s+most = )(.*)", text))


UNRAISED = {"ValueOf(4) : most;", "4"}


@pytest.mark.parametrize("default", ["most", "most + other"])
def test_no_host_raises_it_beside_an_unrelated_default(tmp_path, default):
    """Each host has its own order for the two. Some would raise one, and some the other."""
    path = kernel_file(tmp_path, "n <= most + other", default=default)
    text = path.read_text("utf-8").replace("n + middle", "n + other")
    other = 'other = asc.dim("other", max=64, default=4)\nmiddle = '
    path.write_text(text.replace("middle = ", other), "utf-8")
    assert in_interpreter(path, n=21) is REFUSED
    assert in_operator(path, n=21) == 4
    assert defaults_in_hosts(path, tmp_path) == UNRAISED


def test_no_host_raises_it_for_a_constraint_that_does_not_apply(tmp_path):
    """A window fixes n, so every host knows it. But no kernel uses both dims."""
    path = kernel_file(tmp_path, "n - most <= 1", more=WITH_WINDOW)
    path.write_text(path.read_text("utf-8").replace("n + middle", "1"), "utf-8")
    assert in_operator(path, n=21) == 4
    assert defaults_in_hosts(path, tmp_path) == UNRAISED


WITH_WINDOW = """
W = asc.window(asc.i64, n + 1)

@asc.kernel(cores=1)
def g():
    W[0] = 1
"""


@pytest.mark.parametrize("named", ["most", "n"])
def test_a_program_may_name_it_in_a_later_default(tmp_path, named):
    more = PROGRAM.replace(
        'asc.Arg("n", env="N"), asc.Arg("most", env="MOST")',
        f'"most", asc.Arg("n", env="N"), asc.Arg("k", default="{named}")',
    )
    path = kernel_file(tmp_path, CONSTRAINT, more=more)
    assert main(["build", "--static", str(path), "-o", str(tmp_path)]) == 0


SERVED = """
served = asc.Pipeline("served")
served.serve(f, {name: served.queue(name) for name in "xy"}, values={"n": 22, "h": 3})

@served.case()
def once(rng):
    y = np.int64([22 + 10] + [0] * 9)
    yield asc.Burst({"x": [np.zeros(3, np.uint8)]}, {"y": [y]})
"""


def test_a_pipeline(tmp_path, capsys):
    status = main(["test", str(kernel_file(tmp_path, CONSTRAINT, more=SERVED))])
    assert status == 0, capsys.readouterr().err
