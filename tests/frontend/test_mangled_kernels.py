"""However a kernel is mangled, it compiles or gets a diagnostic in its own file."""

import ast
import copy
import random
import re

import pytest
from support import EXAMPLES

import ascgen as asc
from ascgen.driver import compiler
from ascgen.driver.loader import load

_ODD = """None, ..., -1, 0, 0.5, True, 'a', (), (1, 2), 1 << 62, 1e999, asc, asc.S, asc.u8,
asc.f32, asc.RANKS, asc.core(), asc.copy, np.arange(3), len, min(), b'', 2**64"""
ODD = ast.parse(f"[{_ODD}]", mode="eval").body.elts
WRAPS = """X[0]; X[1:]; X[...]; X[::2]; X.shape; X.at(0); X.view(asc.i64); X.reshape(-1, 2)
-X; not X; X(); len(X); int(X); (X, X); X / 2; X if asc.core() else 0; X or 1; X is X"""


def mutant(source, rng):
    tree = ast.parse(source)
    functions = [
        node
        for node in tree.body
        if any("asc." in ast.unparse(d) for d in getattr(node, "decorator_list", ()))
    ]
    nodes = [node for function in functions for node in ast.walk(function)]
    # The pieces of an f-string are no expressions of their own.
    pieces = [v for n in nodes if isinstance(n, ast.JoinedStr) for v in n.values]
    nodes = [node for node in nodes if node not in pieces]
    target = rng.choice([n for n in nodes if isinstance(n, (ast.expr, ast.stmt))])
    if isinstance(target, ast.stmt):
        new = rng.choice([n for n in nodes if isinstance(n, ast.stmt)])
    elif rng.random() < 0.4:
        wrap = rng.choice(re.split("; |\n", WRAPS))
        try:
            new = ast.parse(wrap.replace("X", f"({ast.unparse(target)})")).body[0].value
        except SyntaxError:  # a slice cannot stand alone
            new = rng.choice(ODD)
    else:
        new = rng.choice(
            rng.choice([ODD, [n for n in nodes if isinstance(n, ast.expr)]])
        )
    new = copy.deepcopy(new)

    class Swap(ast.NodeTransformer):
        def visit(self, node):
            return new if node is target else self.generic_visit(node)

    return ast.unparse(Swap().visit(tree))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("name, count", [("add", 70), ("ring", 70), ("kv_shuffle", 15)])
def test_a_mangled_kernel_compiles_or_gets_a_diagnostic(
    tmp_path, monkeypatch, name, count
):
    def refuse(module, line):
        pytest.fail("the front end let through what the parser refuses")

    monkeypatch.setattr(compiler, "origin_of", refuse)
    rng, source = random.Random(name), (EXAMPLES / f"{name}.py").read_text("utf-8")
    refused = 0
    for index in range(count):
        path = tmp_path / f"mutant{index}.py"
        path.write_text(text := mutant(source, rng), encoding="utf-8")
        try:
            with load(str(path)):
                continue
        except asc.HazardError as error:
            refused += 1
            for found in error.diagnostics:
                assert found.file == str(path)
                assert 1 <= found.line <= len(text.splitlines())
                assert not re.search(r"#[cw]?\d", str(found))
    assert count // 4 < refused < count
