"""The sources of kernels that grow in one way, and of the examples without their sync."""

from __future__ import annotations

import ast
import shutil
from pathlib import Path

from benchmarks.measure import EXAMPLES

KINDS = "statements", "helpers", "loops", "ifs"
ROW = 64  # elements
_IMPORTS = ["import numpy as np", "import ascgen as asc"]


def _indented(lines: list[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]


def _stage(start: object, sync: str, tile: str = "tile") -> list[str]:
    """Doubles the row at `start`, on its way from x to y."""
    part = f"[{start} : {start} + {ROW}]"
    lines = [
        f"asc.copy({tile}, x{part})",
        "asc.sync(asc.MTE2, asc.V)",
        f"asc.mul({tile}, {tile}, 2.0)",
        "asc.sync(asc.V, asc.MTE3)",
        f"asc.copy(y{part}, {tile})",
        "asc.sync(asc.MTE3, asc.MTE2)",
    ]
    return lines if sync == "manual" else lines[::2]


def _file(helpers: list[str], body: list[str], sync: str, size: int, count: int) -> str:
    """The kernel `k` and its case, in which it must double all of x."""
    tensors = f"x: asc.In[asc.f32, {size}], y: asc.InOut[asc.f32, {size}]"
    lines = [
        *_IMPORTS,
        *helpers,
        f'@asc.kernel(cores=1, sync="{sync}")',
        f"def k({tensors}, count: asc.i32):",
        *_indented(body),
        "@k.case()",
        "def doubled(rng):",
        f'    x = rng.random({size}, "f4")',
        f'    return asc.Case({{"x": x, "y": 0 * x, "count": {count}}}, {{"y": 2 * x}})',
    ]
    return "\n".join(lines) + "\n"


def long_kernel(kind: str, sync: str, count: int) -> str:
    """`count` stages in a row: bare, or each in a helper, a loop or an `if` block of its own."""
    helpers, body = list[str](), [f"tile = asc.buffer(asc.f32, {ROW})"]
    width = 2 * ROW if kind == "loops" else ROW
    for index in range(count):
        start = index * width
        if kind == "statements":
            body += _stage(start, sync)
        elif kind == "helpers":
            helpers += ["@asc.func", f"def stage_{index}(x, y, tile):"]
            helpers += _indented(_stage(start, sync))
            body.append(f"stage_{index}(x, y, tile)")
        elif kind == "loops":
            body.append(f"for i in range({start}, {start + width}, {ROW}):")
            body += _indented(_stage("i", sync))
        elif kind == "ifs":
            body += [f"if count > {index}:", *_indented(_stage(start, sync))]
        else:
            raise ValueError(f"there is no kind {kind}")
    return _file(helpers, body, sync, count * width, count)


def double_buffered_loops(count: int) -> str:
    """`count` loops in a row, each of which needs an event from auto sync to keep its overlap."""
    body = [f"tiles = asc.buffer(asc.f32, 2, {ROW})"]
    for index in range(count):
        body.append(f"for i in range({4 * index}, {4 * index + 4}):")
        body += _indented(_stage(f"i * {ROW}", "auto", "tiles[i % 2]"))
    return _file([], body, "auto", count * 4 * ROW, count)


def nested_loops(depth: int, sync: str | None = None) -> str:
    """With a `sync`, the innermost body is a stage whose row depends on every counter.

    Without, it only counts.
    """
    nest = [f"{'    ' * level}for i{level} in range(count):" for level in range(depth)]
    if sync is None:
        body = ["runs = 0", *nest, *_indented(["runs += 1"], depth)]
        return _file([], [*body, "y[0] = x[0] * (runs + 1)"], "manual", 1, 1)
    row = " + ".join(f"i{level}" for level in range(depth))
    inner = [f"start = ({row}) * {ROW}", *_stage("start", sync)]
    body = [f"tile = asc.buffer(asc.f32, {ROW})", *nest, *_indented(inner, depth)]
    return _file([], body, sync, ROW, 1)


class _WithoutSync(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        text = ast.unparse(node)
        is_sync = text.startswith(("asc.sync(", "asc.barrier("))
        if is_sync or text.endswith((".set()", ".wait()")):
            return ast.Pass()
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func)
        if name == "asc.event":  # a number can still be passed to helpers
            return ast.Constant(0)
        if name == "asc.kernel":
            node.keywords = [each for each in node.keywords if each.arg != "sync"]
            node.keywords.append(ast.keyword("sync", ast.Constant("auto")))
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_event = ast.unparse(node.value) in self._events
        return ast.Constant(0) if is_event else self.generic_visit(node)

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self._events = {
            ast.unparse(each.targets[0])
            for each in ast.walk(node)
            if isinstance(each, ast.Assign)
            and ast.unparse(each.value).startswith("asc.event(")
        }
        return self.generic_visit(node)


def stripped_examples(folder: Path) -> Path:
    """A copy of the examples in `folder`, with sync="auto" and no event, sync or barrier."""
    copy = Path(shutil.copytree(EXAMPLES, folder / "stripped"))
    for path in copy.rglob("*.py"):
        tree = _WithoutSync().visit(ast.parse(path.read_text("utf-8")))
        path.write_text(ast.unparse(ast.fix_missing_locations(tree)) + "\n", "utf-8")
    return copy
