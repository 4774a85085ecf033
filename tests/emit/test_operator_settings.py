"""What `kernel.operator` declares, what is added to it, and what is refused."""

import re

import pytest
from support import ROOT, source_line, write_kernel

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver.compiler import compile_ir
from ascgen.driver.loader import load
from ascgen.emit.hosts.aclnn.settings import operators_of
from ascgen.ir.printer import print_module

KERNELS = """
N = asc.dim("n", max=64)

@asc.kernel(cores=1)
def first(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, N], gain: asc.f32, step: asc.i32):
    pass

@asc.kernel(cores=1)
def second(x: asc.In[asc.f32, N], y: asc.Out[asc.f32, N], gain: asc.f32, step: asc.i32):
    pass

@asc.kernel(cores=1)
def third(z: asc.In[asc.f32, N]):
    pass
"""
SHORT_NAMES = """
A, O, E = asc.Attr, asc.Operand, asc.Entry
W = lambda **more: O("w", dtype=asc.f32, **more)
"""


def operators(path):
    """Each operator's attributes with their defaults."""
    with load(str(path)) as compiled:
        module = compiled.module
    return {
        each.name: [(a.name, a.default) for a in each.attributes]
        for each in operators_of(module)
    }


def test_a_kernel_that_declares_nothing_gets_an_attribute_for_what_no_shape_shows(
    tmp_path,
):
    scalars = [("gain", None), ("step", None), ("cores", -1)]
    assert operators(write_kernel(tmp_path, KERNELS)) == {
        "FirstCustom": scalars,
        "SecondCustom": scalars,
        "ThirdCustom": [("cores", -1)],
    }


def test_the_manuals_example(tmp_path):
    page = (ROOT / "docs" / "operators.md").read_text("utf-8")
    path = write_kernel(tmp_path, re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    assert operators(path) == {
        "FillBytes": [("value", None), ("bytes", 0), ("cores", -1)]
    }


def test_the_manuals_whole_prototype_gets_nothing_added(tmp_path):
    page = (ROOT / "docs" / "operators.md").read_text("utf-8")
    path = write_kernel(tmp_path, re.findall("```python\n(.*?)```", page, re.DOTALL)[1])
    assert operators(path) == {"MyScale": [("gain", None), ("mode", 0), ("label", "")]}


def test_a_whole_prototype_survives_the_ir_text():
    with load(str(ROOT / "tests/emit/kernels/plain_operators.py")) as compiled:
        module = compiled.module
    again = compile_ir(print_module(module), "plain_operators.ir").module
    assert [each.settings for each in again.operators] == [
        each.settings for each in module.operators
    ]
    assert [each.entries for each in operators_of(again) if each.name == "Total"] == [
        {"": {"limit", "label"}, "V2": set()}
    ]


def entry_names(folder, path, *options):
    command = ["build", str(path), "--static", "--layout", "aclnn", "-o", str(folder)]
    assert main([*command, *options]) == 0
    [header] = folder.glob("*/op_api/*.h")
    hosts = {each.stem for each in folder.glob("*/op_host/*.cpp")}
    return hosts, re.findall(r"aclnn(\w+)GetWorkspaceSize", header.read_text())


@pytest.mark.slow
def test_the_vendors_names_are_taken_only_on_request(tmp_path):
    path = write_kernel(
        tmp_path,
        KERNELS
        + 'third.operator("Own", entries=[asc.Entry("V2"), asc.Entry("V3")], replaces="TheirsV2")',
    )
    others, functions = {"first_custom", "second_custom"}, [
        "FirstCustom",
        "SecondCustom",
    ]
    assert entry_names(tmp_path / "out", path) == (
        {"own", *others},
        ["OwnV2", "OwnV3", *functions],
    )
    assert entry_names(tmp_path / "out", path, "--drop-in") == (
        {"theirs_v2", *others},
        ["TheirsV2", "TheirsV3", *functions],
    )


@pytest.mark.parametrize(
    "declaration, layout, error",
    [
        ("", "aclnn", "no operator of this file replaces another"),
        ("", "library", "--drop-in needs --layout aclnn"),
        (
            'first.operator("Op", replaces="ThirdCustom")',
            "aclnn",
            "two operators would be called ThirdCustom",
        ),
        (
            'first.operator("Op", entries=[asc.Entry("V2")]); third.operator("Own", replaces="OpV2")',
            "aclnn",
            "two entries would be called aclnnOpV2",
        ),
    ],
)
def test_names_that_cannot_be_taken_are_refused(
    tmp_path, capsys, declaration, layout, error
):
    path, out = write_kernel(tmp_path, KERNELS + declaration), tmp_path / "out"
    assert main(
        [
            "build",
            str(path),
            "--static",
            "--layout",
            layout,
            "--drop-in",
            "-o",
            str(out),
        ]
    )
    assert error in capsys.readouterr().err and not out.exists()


@pytest.mark.parametrize(
    "declaration, error",
    [
        ('first.operator("MoEOp")', "'MoEOp' cannot name an operator"),
        ("first.operator(None)", "takes strings and numbers, not None"),
        ('first.operator("Op", "gain")', "attrs takes a list of asc.Attr"),
        ('first.operator("Op", ["gian"])', "no size or scalar called gian"),
        ('first.operator("Op", [A("x", "n")])', "'x' cannot name an attribute"),
        ('first.operator("Op", ["n", "n"])', "'n' cannot name an attribute"),
        ('first.operator("Op", [A("step", default=0.5)])', "must be an integer"),
        ('first.operator("Op", [A("step", unset="n")])', "needs a default"),
        ('first.operator("Op", [A("gain", default=0, unset="n")])', "is a float"),
        ('first.operator("Op", [A("m", choices="ab")])', "takes a list of texts"),
        ('first.operator("Op", [A("m", "n", choices=["a"])])', "is a text"),
        ('first.operator("Op", [A("m", choices=["a"], default="b")])', "none of its"),
        ('first.operator("Op", [A("a", "group"), A("b", "group")])', "only one"),
        ('first.operator("Op", [A("step", default=0, unset="step")])', "in a circle"),
        ('first.operator("Op"); first.operator("Other")', "an operator already"),
        ('first.operator("Op"); second.operator("Op")', "cannot tell second from"),
        ('first.operator("Op"); third.operator("Op")', "need the same inputs"),
        ('first.operator("Op", ["n"]); second.operator("Op")', "the same names"),
        ('first.operator("Op", [A("m", choices=["a", 1])])', "all texts, or all"),
        ('first.operator("Op", [A("m", choices=[0.5])])', "must be an integer"),
        ('first.operator("Op", [A("step", choices=[1], default=0)])', "none of its"),
        ('first.operator("Op", [A("gain", choices=[1])])', "is a float"),
        ('first.operator("Op", [A("m", "n", ignored=True)])', "is ignored, so"),
        ('first.operator("Op", [A("step", why="no")])', "has no choices"),
        ('first.operator("Op", [A("m", needs_env={"a": {"X": "1"}})])', "no choice"),
        ('first.operator("Op", [A("m", needs_env={"a": "X"})])', "takes a dict"),
        ('third.operator("Op", inputs="z")', "inputs takes a list"),
        ('third.operator("Op", inputs=[])', "z of third must be among the inputs once"),
        ('third.operator("Op", inputs=["z", O("w", "z")])', "among the inputs once"),
        ('third.operator("Op", inputs=["z", "z"])', "'z' cannot name an input"),
        ('third.operator("Op", inputs=["zz"])', "third has no tensor called zz"),
        ('third.operator("Op", inputs=[O("z", refused="no")])', "since third takes"),
        ('third.operator("Op", inputs=[O("z", optional=True)])', "of Op gives n"),
        ('third.operator("Op", inputs=["z", O("w", dtype="U")])', "U is no dtype"),
        ('third.operator("Op", inputs=[O("z", dtype="U")])', "U is no dtype"),
        ('third.operator("Op", inputs=[O("z", dtype=asc.i8)])', "is f32[n], but"),
        ('third.operator("Op", inputs=[O("z", shape=["n", 2])])', "is f32[n], but"),
        ('third.operator("Op", inputs=["z"], outputs=["z"])', "cannot be an output"),
        ('third.operator("Op", inputs=["z"], outputs=[W()])', "needs a shape="),
        ('third.operator("Op", inputs=["z"], outputs=[W(shape=[-1])])', "is negative"),
        (
            'third.operator("Op", inputs=["z"], outputs=[W(optional=True)])',
            "cannot be optional",
        ),
        ('third.operator("Op", inputs=["z", W(shape=["m"])])', "scalar called m"),
        (
            'third.operator("Op", inputs=["z", W()], outputs=[W(shape=[])])',
            "different names",
        ),
        (
            'third.operator("Op", inputs=[O("w", ["z", "z"])])',
            "cannot be the one input w",
        ),
        (
            'third.operator("Op", [A("w", "n")], inputs=["z", W()])',
            "'w' cannot name an",
        ),
        ('first.operator("Op", ["gain"], inputs=["x"], outputs=["y"])', "gives step"),
        ('third.operator("Op", entries=["V2"])', "takes a list of asc.Entry"),
        ('third.operator("Op", entries=[E("2")])', "cannot be the version"),
        ('third.operator("Op", entries=[E("V2", ["z"])])', "cannot do without z"),
        ('third.operator("Op", replaces="MoE")', "'MoE' cannot name an operator"),
        (
            'third.operator("Op", inputs=["z"], outputs=[W(shape=["cores"])], all_cores=True)',
            "the cores shape an output",
        ),
        ('third.operator("Op", capacity="n")', "it is no dim of a window"),
        (
            'first.operator("Op"); second.operator("Op", all_cores=True)',
            "the same entries",
        ),
    ],
)
def test_a_bad_declaration_is_refused_at_its_line(tmp_path, declaration, error):
    path = write_kernel(tmp_path, f"{KERNELS}{SHORT_NAMES}{declaration}\n")
    with pytest.raises(asc.HazardError) as raised:
        operators(path)
    [found] = raised.value.diagnostics
    assert error in found.message and source_line(found.loc) == declaration


@pytest.mark.parametrize(
    "limit, shape, error",
    [
        ("", "4", "the capacity room needs a max="),
        (", max=9", "ROOM", "a shape or an attribute gives it"),
    ],
)
def test_a_capacity_has_a_max_and_no_other_source(tmp_path, limit, shape, error):
    text = f"""
        ROOM = asc.dim("room", min=1{limit})
        SLOTS = asc.window(asc.i32, ROOM)

        @asc.kernel(cores=1)
        def keep(x: asc.In[asc.i32, {shape}]):
            asc.store(SLOTS[0], x[0])

        keep.operator("Keep", capacity="room")
    """
    with pytest.raises(asc.HazardError, match=error):
        operators(write_kernel(tmp_path, text))
