"""However a kernel file is saved, spelled or split up, it gives the same code."""

import re
import sys
import types
from pathlib import Path

import pytest
from cli.calling import ascgen

pytestmark = pytest.mark.slow

HELPER = '''
@asc.func
def plus(row: asc.Const, by):
    """Adds,

    and that is all.
    """
    return row + by  # 加一
'''
KERNEL = '''
N = asc.dim("n", min=1, max=64)

@asc.kernel(cores=1)
def bump(x: asc.In[asc.i32, N], y: asc.Out[asc.i32, N]):
    """逐个处理。

    Second paragraph.
    """
    for i in range(N):
        # 读取
        y[i] = plus(1, x[i])
    asc.require(N < 60, f"""{N} 太大,
really""")
'''
IMPORT = "import ascgen as asc\n"
WHOLE = IMPORT + HELPER + KERNEL
PARTS = IMPORT + HELPER


def beside(line, home="parts.py", call="plus(", **more):
    return {"k.py": IMPORT + line + KERNEL.replace("plus(", call), home: PARTS, **more}


def spelled(line, prefix):
    return {"k.py": line + (HELPER + KERNEL).replace("asc.", prefix)}


FORMS = {
    "crlf": {"k.py": WHOLE.replace("\n", "\r\n")},
    "bom": {"k.py": f"\ufeff{WHOLE}"},
    "tabs": {"k.py": WHOLE.replace("    ", "\t")},
    "two spaces": {"k.py": WHOLE.replace("    ", "  ")},
    "gbk": {"k.py": f"# coding: gbk\n{WHOLE}".encode("gbk")},
    "future": {"k.py": f"from __future__ import annotations\n{WHOLE}"},
    "full name": spelled("import ascgen", "ascgen."),
    "another name": spelled("import ascgen as npu", "npu."),
    "star": spelled("from ascgen import *", ""),
    "by name": spelled(
        "from ascgen import Const, In, Out, dim, func, i32, kernel, require", ""
    ),
    "from sibling": beside("from parts import plus"),
    "sibling": beside("import parts as p", call="p.plus("),
    "renamed": beside("from parts import plus as more", call="more("),
    "relative": beside("from .parts import plus"),
    "relative module": beside("from . import parts", call="parts.plus("),
    "folder": beside("from common.parts import plus", "common/parts.py"),
    "own package": beside("from my_ops.parts import plus", **{"__init__.py": ""}),
    "package above": beside(
        "from ..parts import plus",
        "../parts.py",
        **{"__init__.py": "", "../__init__.py": ""},
    ),
    "sibling in gbk with crlf": beside("from parts import plus")
    | {"parts.py": f"# coding: gbk\n{PARTS}".replace("\n", "\r\n").encode("gbk")},
}


def code(files, folder):
    """The C++ and CMake files, without the comments that give a function's file."""
    for name, data in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
    out = Path(folder, "输出 1")
    result = ascgen("build", "--static", Path(folder, "k.py"), "-o", out)
    assert result.status == 0, result.err
    return {
        path.name: re.sub(r" *// From \S+\.py\.\n", "", path.read_bytes().decode())
        for path in out.glob("k/*")
        if path.suffix in (".h", ".cpp", ".txt")
    }


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return code({"k.py": WHOLE}, tmp_path_factory.mktemp("plain"))


def test_the_users_words_are_in_the_code(plain):
    assert all(
        each in plain["k_kernel.cpp"] for each in ["// 读取\n", "// 加一\n", "逐个处理"]
    )


def imports():
    return list(sys.path), [
        sys.modules.get(name) for name in ("parts", "my_ops", "project", "common")
    ]


@pytest.mark.parametrize("form", FORMS)
def test_the_same_code(form, plain):
    before = imports()
    folder = (
        "我的 项目/project/my_ops" if form == "package above" else "我的 项目/my_ops"
    )
    assert code(FORMS[form], folder) == plain
    assert imports() == before


@pytest.mark.parametrize("form, name", [("folder", "common"), ("sibling", "parts")])
def test_a_module_of_the_same_name_from_elsewhere(form, name, plain, monkeypatch):
    other = types.ModuleType(name)
    other.__file__ = str(Path("elsewhere", name, "__init__.py").resolve())
    monkeypatch.setitem(sys.modules, name, other)
    assert code(FORMS[form], "here") == plain
    assert sys.modules[name] is other


def test_a_neighbour_with_a_standard_modules_name_misleads_no_library(
    monkeypatch, plain
):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    Path("library").mkdir()
    Path("library/painter.py").write_text("from colorsys import rgb_to_hsv\n")
    monkeypatch.syspath_prepend("library")
    assert (
        code({"k.py": f"import painter\n{WHOLE}", "colorsys.py": ""}, "mine") == plain
    )
    del sys.modules["painter"]


def test_a_report_sends_no_control_character_to_the_terminal():
    Path("k.py").write_text("import ascgen\n\x1b[2Ja = 1\n")
    status, _, err = ascgen("check", "k.py")
    assert status == 1 and "U+001B" in err and "\x1b" not in err
