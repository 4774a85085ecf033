"""Kernel files as users save them."""

import sys

import pytest

import ascgen as asc
from ascgen.cli.main import main
from ascgen.driver import UsageError
from ascgen.driver.loader import load

SOURCE = '''"""三倍。"""
import numpy as np
import ascgen as asc

长度 = asc.dim("n", max=8)


@asc.func
def 三倍(值, 倍数: asc.Const = 3):
    return 值 * (1, 1, 2, 3)[倍数]


@asc.kernel(cores=1)
def triple(x: asc.In[asc.i32, 长度], y: asc.Out[asc.i32, 长度]):
    # 逐个处理
    for 序号 in range(长度):
        y[序号] = 三倍(x[序号])


@triple.case
def small(rng):
    x = np.array([1, -2], np.int32)
    return asc.Case({"x": x}, {"y": np.array([3, -6], np.int32)})
'''
FUTURE = SOURCE.replace(
    "import numpy", "from __future__ import annotations\nimport numpy"
)
SAVED = {
    "utf-8": SOURCE.encode(),
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "tabs": SOURCE.replace("    ", "\t").encode(),
    "form feeds": SOURCE.replace("\n\n\n", "\n\f\n").encode(),
    "no last newline": SOURCE.rstrip().encode(),
    "declared gbk": f"# -*- coding: gbk -*-\n{SOURCE}".encode("gbk"),
    "future annotations": FUTURE.encode(),
    "full name": SOURCE.replace(" as asc", "").replace("asc.", "ascgen.").encode(),
    "star import": SOURCE.replace("import ascgen as asc", "from ascgen import *")
    .replace("asc.", "")
    .encode(),
    "main guard": f"{SOURCE}if __name__ == '__main__':\n    raise SystemExit(3)\n".encode(),
}
USES_PARTS = """
import ascgen as asc
import parts

@asc.kernel(cores=1)
def k(y: asc.Out[asc.i32, 1]):
    y[0] = parts.value()
"""


def refusal(path):
    with pytest.raises(asc.HazardError) as raised, load(str(path)):
        pass
    [found] = raised.value.diagnostics
    return found


@pytest.mark.slow
@pytest.mark.parametrize("form", SAVED)
def test_saved_form(tmp_path, capsys, form):
    (path := tmp_path / "我的 kernel.py").write_bytes(SAVED[form])
    assert main(["test", str(path)]) == 0
    assert "1 case passed" in capsys.readouterr().out
    with load(str(path)) as compiled:
        assert "    # 逐个处理\n    for 序号 in range(0, n, 1)" in compiled.text


@pytest.mark.parametrize(
    "data, line, advice",
    [
        (SOURCE.encode("gbk"), 1, "# coding: gbk"),
        ("import ascgen\n\n# 注释\n".encode("gbk"), 3, "# coding: gbk"),
        (SOURCE.encode("utf-16"), 1, "UTF-16"),
        (b"a = 1\nb = 2\0\n", 2, "NUL byte"),
        (b"# coding: klingon\n", 1, "klingon"),
        (b"# coding: hex\n", 1, "hex"),
        ("a = 1\nprint（a）\n".encode(), 2, "invalid character"),
        (b"if 1:\n\ta = 1\n        b = 2\n", 3, "tabs"),
        (b"a = 1\nb = a // 0\n", 2, "ZeroDivisionError"),
        (b"import sys\nsys.exit(0)\n", 2, "SystemExit"),
        (b"\nimport not_installed\n", 2, "not_installed"),
        (b"import ascgen as asc\nasc.kernal\n", 2, "did you mean kernel?"),
        (b"", 1, "@asc.kernel"),
    ],
)
def test_file_that_cannot_run(tmp_path, data, line, advice):
    (path := tmp_path / "k.py").write_bytes(data)
    found = refusal(path)
    assert (found.file, found.line) == (str(path), line)
    assert advice in str(found)


def test_each_file_gets_the_helpers_beside_it(tmp_path):
    paths = list(sys.path)
    for value in 11, 22:
        (folder := tmp_path / str(value)).mkdir()
        (folder / "k.py").write_text(USES_PARTS)
        (folder / "parts.py").write_text(
            f"import ascgen as asc\n@asc.func\ndef value():\n    return {value}\n"
        )
        with load(str(folder / "k.py")) as compiled:
            assert asc.simulate(compiled.kernels[0], {})["y"].tolist() == [value]
            assert '@"parts.py":3' in compiled.text
            assert str(tmp_path) not in compiled.text
    assert sys.path == paths
    assert "parts" not in sys.modules


@pytest.mark.parametrize("home", ["parts.py", "parts/__init__.py"])
@pytest.mark.parametrize("text", ["\nvalue = (", "\nvalue = missing"])
def test_fault_in_a_neighbour_is_on_its_line(tmp_path, home, text):
    (tmp_path / "k.py").write_text(USES_PARTS)
    (tmp_path / home).parent.mkdir(exist_ok=True)
    (tmp_path / home).write_text(text)
    found = refusal(tmp_path / "k.py")
    assert (found.file, found.line) == (str(tmp_path.resolve() / home), 2)


def test_future_annotations_see_the_names_as_they_were(tmp_path):
    (path := tmp_path / "k.py").write_text(
        "from __future__ import annotations\nimport ascgen as asc\n"
        "SIZE = 4\n@asc.kernel\ndef a(x: asc.In[asc.i8, SIZE]): pass\n"
        "SIZE = 5\n@asc.kernel\ndef b(x: asc.In[asc.i8, SIZE, LATER]): pass\n"
        "def make(size):\n @asc.kernel\n def c(x: asc.In[asc.i8, size]): pass\n return c\n"
        "c, LATER = make(6), 7\n"
    )
    with load(str(path)) as compiled:
        for signature in "a(x: in i8[4])", "b(x: in i8[5, 7])", "c(x: in i8[6])":
            assert signature in compiled.text


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_ir_file_as_other_systems_save_it(tmp_path, newline):
    text = 'ascgen ir 1\nsource "k.py"\n\nkernel k() cores 1 {  @2\n    # 注释\n}\n'
    (path := tmp_path / "K.IR").write_bytes(
        text.replace("\n", newline).encode("utf-8-sig")
    )
    with load(str(path)) as compiled:
        assert compiled.text == text


@pytest.mark.parametrize("name", ["missing.py", "notes.txt", "folder.py"])
def test_path_that_is_no_kernel_file(tmp_path, name):
    (tmp_path / "folder.py").mkdir()
    with pytest.raises(UsageError, match=name), load(str(tmp_path / name)):
        pass
