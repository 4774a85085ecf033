"""Each example passes on the Ascend 950, or is refused for a feature that it needs."""

import ast
import shutil

import pytest
from examples.on_950 import OTHERS, assert_passes_or_is_refused
from support import EXAMPLES


def keep_few_cases(path):
    """Each case function keeps every dtype and kernel, and the first value of all else."""
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "case":
            for each in node.keywords:
                text = ast.unparse(each.value)
                is_list = isinstance(each.value, ast.List) or text.startswith("list(")
                if is_list and each.arg not in ("dtype", "kernel"):
                    each.value = ast.parse(f"{text}[:1]", mode="eval").body
    path.write_text(ast.unparse(tree), "utf-8")


@pytest.mark.native
@pytest.mark.parametrize("path", OTHERS, ids=lambda path: path.stem)
def test_a_few_cases_pass_or_it_is_refused(path, tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples") / path.name
    keep_few_cases(copy)
    assert_passes_or_is_refused(copy, effort=0)
