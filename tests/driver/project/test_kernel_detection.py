"""Which Python files have kernels, told without running them."""

import pytest

from ascgen.driver.project.kernel_detection import declares_kernels, imports_kernels

FACTORY = "import ascgen as asc\ndef make():\n    @asc.kernel\n    def k(): ...\n    return k\n"


@pytest.mark.parametrize(
    "text, has",
    [
        ("import ascgen as dsl\n@dsl.kernel(cores=1)\ndef k(): ...", True),
        ("from ascgen import kernel as device\n@device\ndef k(): ...", True),
        ("from ascgen import *\n@kernel\ndef k(): ...", True),
        ("from common import asc\nk = asc.kernel(cores=1)(f)", True),
        ("import ascgen\nall = [ascgen.Pipeline(n) for n in 'ab']", True),
        ("import ascgen as asc\nif 1:\n    @asc.kernel\n    def k(): ...", True),
        (FACTORY + "def twice(): return make()\nk = twice()", True),
        ("import ascgen as asc\n@asc.kernel(\n", True),
        (FACTORY, False),
        (FACTORY + "if __name__ == '__main__':\n    make()", False),
        ("import ascgen as asc\n@asc.func\ndef helper(): ...", False),
        ('import ascgen as asc\n"""\n@asc.kernel\n"""\n# asc.kernel', False),
        ("import ascgen, taichi as ti\n@ti.kernel\ndef k(): ...", False),
        ("import ascgen\nfrom sklearn.pipeline import Pipeline\np = Pipeline()", False),
        ("print 'Python 2'", False),
        ("", False),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_declarations(tmp_path, text, has, encoding):
    (tmp_path / "a.py").write_text(text, encoding)
    assert declares_kernels(tmp_path / "a.py") == has


def test_a_kernel_file_in_utf16_is_left_for_the_loader_to_refuse(tmp_path):
    (tmp_path / "a.py").write_text(FACTORY, "utf-16")
    assert declares_kernels(tmp_path / "a.py")


@pytest.mark.parametrize(
    "text, has",
    [
        ("from factory import make", True),
        ("from . import factory", True),
        ("import package.factory", True),
        ("from .between import make", True),
        ("import a, os, numpy", False),
        ("from .......... import factory", False),
    ],
)
def test_imports(tmp_path, text, has):
    files = {"factory": FACTORY, "between": "from factory import *", "__init__": ""}
    (tmp_path / "package").mkdir()
    for name, source in (files | {"a": text}).items():
        (tmp_path / f"package/{name}.py").write_text(source)
    assert imports_kernels(tmp_path / "package/a.py") == has
