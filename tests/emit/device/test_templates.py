"""The copies of a function are one template, and each of its instances is the copy again."""

import re
from collections import Counter
from pathlib import Path

import pytest
from cli.calling import ascgen
from support import EXAMPLES

from ascgen.driver.loader import load
from ascgen.emit.device.cpp_templates import parameters
from ascgen.emit.device.cpp_templates.family import Family
from ascgen.emit.device.cpp_templates.lines import Reader, Source
from ascgen.emit.device.cpp_templates.substitution import instance
from ascgen.emit.files import emit
from ascgen.hw.chips import DEFAULT_CHIP

VARIANTS = Path(__file__).parents[1] / "kernels" / "variants.py"


def kernel_cpp(path):
    with load(str(path)) as compiled:
        return emit(compiled.module, "k", DEFAULT_CHIP)["k_kernel.cpp"]


def merged(*bodies, constants=None):
    """The templates of copies with these bodies, whose lines end with | here."""
    sources = [
        Source([], "void", [], [f"    {line}" for line in body.split("|")], {})
        for body in bodies
    ]
    return Family(sources, [""] * len(sources), Reader(constants or {}), {}).templates()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["collectives", "layered_moe", "rms_norm_quant"])
def test_an_example_has_each_function_once_for_each_list_of_parameters(name):
    cpp = kernel_cpp(EXAMPLES / f"{name}.py")
    methods = re.findall(r"__aicore__ inline \w+ (\w+)\(([^)]*)\)", cpp)
    source = "".join(p.read_text() for p in EXAMPLES.parent.glob("[ad]s*/**/*.py"))
    assert [name for name, _ in methods if f"def {name}(" not in source] == ["Program"]
    assert max(Counter((name, each.count(",")) for name, each in methods).values()) == 1
    assert not re.search(
        r"if \((true|false)\)|> 0 \? \w+ < |\.py:[0-9]|line [0-9]", cpp
    )


@pytest.mark.slow
def test_parameters_have_the_names_of_the_constant_arguments():
    cpp = kernel_cpp(VARIANTS)
    assert "if constexpr (TWICE) {" in cpp and "if constexpr (EXPONENT == 3) {" in cpp
    assert "program.variants<bfloat16_t>(" in cpp and "* SizeOf<T>" in cpp
    assert "void scaled_f32(" in cpp  # auto sync has put other events there


@pytest.mark.slow
@pytest.mark.parametrize("on", ["sim", pytest.param("cpu", marks=pytest.mark.native)])
def test_each_instance_computes_what_its_copy_does(on):
    done = ascgen("test", "--on", on, VARIANTS)
    assert done.status == 0, done.err
    assert done.out.endswith(": 10 cases passed\n")


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        (["F<half>(n * 2);", "F<int8_t>(n);"], "F<T>(n * SizeOf<T>);"),
        (["F<half>(n / 32);", "F<float>(n / 16);"], "F<T>(n / (64 / SizeOf<T>));"),
        (
            [
                f"const A a = ub.GetWithOffset<half>(8, {at});|const A b = ub.GetWithOffset<half>(8, {at + 32});"
                for at in (0, 96)
            ],
            "const A a = ub.GetWithOffset<half>(8, A_AT);|const A b = ub.GetWithOffset<half>(8, A_AT + 32);",
        ),
        (
            ['F("a 1", 1);', 'F("a 2", 1);'],
            'if constexpr (WITH_BRANCH) {|F("a 2", 1);|} else {|F("a 1", 1);|}',
        ),
        # The branch has to hold the last use of what it declares.
        (
            ["int32_t a = 1;|F();|G(a);|H();", "F();|H();"],
            "if constexpr (WITH_A) {|int32_t a = 1;|F();|G(a);|} else {|F();|}|H();",
        ),
        (
            ["constexpr int32_t A = 1;|F();|G(A);", "F();"],
            "F();|if constexpr (WITH_A) {|constexpr int32_t A = 1;|G(A);|}",
        ),
    ],
)
def test_what_differs_becomes_a_parameter_or_a_branch(bodies, expected):
    [template] = merged(*bodies)
    assert "|".join(map(str.strip, template.body)) == expected


def test_substitution_takes_the_branches_and_the_precedence_of_cpp():
    lines = [
        "if constexpr (sizeof(T) == 2) {",
        "    if (a) {",
        '        F<T>(n / (64 / SizeOf<T>), n / 64 / SizeOf<T>, AT + 2 * 8, "AT");',
        "    } else {",
        "    }",
        "} else if constexpr (!ON) {",
        "    G();",
        "} else {",
        "    H();",
        "}",
    ]
    plain = ["if (a) {", 'F<half>(n / 32, n / 64 / 2, 20, "AT");', "} else {", "}"]
    assert instance(lines, {"T": "half", "AT": "4", "ON": "true"}) == instance(
        plain, {}
    )
    assert instance(lines, {"T": "float", "ON": "false"}) == ["G();"]
    assert instance(lines, {"T": "float", "ON": "true"}) == ["H();"]


def test_a_template_that_does_not_give_its_copies_back_is_not_used(monkeypatch):
    bodies = "F<half>(n * 2);", "F<float>(n * 4);"
    assert len(merged(*bodies)) == 1
    monkeypatch.setattr(parameters, "_sum", lambda base, a, b, size: f"2 * {size}")
    assert [each.body for each in merged(*bodies)] == [[f"    {b}"] for b in bodies]


def test_types_that_no_copy_needs_together_are_one_parameter():
    [template] = merged(
        "First<half>();",
        "First<float>();",
        "Second<float>(a);",
        "Second<half>(a);",
    )
    [types] = [each for each in template.parameters if each.name in ("T", "U")]
    assert list(types.values.values()) == ["half", "float", "float", "half"]
