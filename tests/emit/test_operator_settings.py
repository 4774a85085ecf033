"""What `kernel.operator` declares, what is added to it, and what is refused."""

import re

import pytest
from support import EXAMPLES, ROOT, source_line, write_kernel

import ascgen as asc
from ascgen.driver.loader import load
from ascgen.emit.hosts.aclnn.settings import operators_of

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


@pytest.mark.slow
def test_the_layered_operators_keep_the_vendors_attributes():
    names = "group_ep ep_world_size ep_rank_id moe_expert_num"
    group = [(name, None) for name in names.split()]
    assert operators(EXAMPLES / "layered_moe.py") == {
        "LayeredDispatch": [
            *group,
            ("quant_mode", 0),
            ("global_bs", 0),
            ("expert_token_nums_type", 1),
            ("comm_alg", ""),
            ("rows", -1),
            ("cores", -1),
        ],
        "LayeredCombine": [
            *group,
            ("global_bs", 0),
            ("comm_quant_mode", 0),
            ("comm_alg", ""),
            ("bs", None),
            ("cores", -1),
        ],
    }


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
    ],
)
def test_a_bad_declaration_is_refused_at_its_line(tmp_path, declaration, error):
    path = write_kernel(tmp_path, f"{KERNELS}\nA = asc.Attr\n{declaration}\n")
    with pytest.raises(asc.HazardError) as raised:
        operators(path)
    [found] = raised.value.diagnostics
    assert error in found.message and source_line(found.loc) == declaration
