"""`[tool.ascgen]`, the licence header, and the pre-commit hook."""

import ast
import os
import re
import shutil
import tokenize
from pathlib import Path

import pytest
from cli.calling import BUMP, ascgen, tree
from support import ROOT, write_kernel

from ascgen.driver.collection import cases_in


def project(text, folder="."):
    Path(folder, "kernels").mkdir(parents=True, exist_ok=True)
    Path(folder, "pyproject.toml").write_text(f"[tool.ascgen]\n{text}\n", "utf-8")
    return write_kernel(Path(folder, "kernels"), BUMP)


def test_the_manuals_example(monkeypatch):
    page = (ROOT / "docs/your-project.md").read_text("utf-8")
    project(re.search(r"```toml\n.*?\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir("kernels")
    assert ascgen("build").out.startswith("../kernels/kernel.py: wrote ../csrc/kernel;")
    text = Path("../csrc/kernel/kernel_host.h").read_text()
    assert text.startswith("// Copyright (c) 2026 Example Ltd.\n// SPDX-License-")
    assert "--soc Ascend910B4`" in text
    assert Path("../csrc/kernel/CMakeLists.txt").read_text().startswith("# Copyright")
    assert ascgen("check").status == ascgen("test").status == 0


def test_a_flag_wins_and_run_keeps_its_own_folder():
    path = project('soc = "910b4"\nout = "csrc"')
    assert ascgen("build", path, "--soc", "910b2", "-o", "other").status == 0
    assert "Ascend910B2" in Path("other/kernel/main.cpp").read_text()
    Path("x.bin").write_bytes(bytes(4))
    assert ascgen("run", path, "x=x.bin").out.endswith("to output\n")
    assert not os.path.exists("csrc")


# More UB than the default chip has.
ROOMY = BUMP.replace(
    "    asc.copy(row", "    spare = asc.buffer(asc.u8, 200_000)\n    asc.copy(row"
)


def mixed_project():
    """Its settings are those of the manual."""
    page = (ROOT / "docs/your-project.md").read_text("utf-8")
    text = re.search(r"```toml\n[^`]*?\n([^`]*per-file-soc.*?)```", page, re.DOTALL)[1]
    return project(text), write_kernel("kernels", ROOMY, "bump_fp8.py")


@pytest.mark.slow
def test_some_files_have_a_chip_of_their_own():
    _, roomy = mixed_project()
    assert ascgen("build").status == ascgen("build", "--static", "--check").status == 0
    assert "--soc Ascend910B4`" in Path("generated/kernel/main.cpp").read_text()
    assert "--soc Ascend950PR_9599`" in Path("generated/bump_fp8/main.cpp").read_text()
    assert ascgen("check", "--jobs", 2).status == ascgen("test").status == 0
    assert ascgen("ir", roomy.resolve()).status == 0
    assert "Ascend950PR_9599" in ascgen("trace", roomy).out
    assert cases_in(str(roomy), "sim", 0)[0][1][0].run() == []


def test_a_flag_wins_over_the_chip_of_a_file():
    _, roomy = mixed_project()
    for command in "ir", "test":
        assert "ub-overflow" in ascgen(command, roomy, "--soc", "910b4").err
    swept = ascgen("trace", roomy, "--sweep", "soc=910b4,950pr_9579").out
    assert "ub-overflow" in swept and "Ascend950PR_9579" in swept


def test_a_refusal_names_the_chip_of_the_file():
    path = project('soc = "950pr_9599"\nper-file-soc = { "kernels" = "910b4" }')
    write_kernel("kernels", BUMP.replace("asc.i32", "asc.f8e4m3"))
    assert "note: the chip is Ascend910B4\n" in ascgen("check", path).err


def test_the_transport_has_to_suit_only_the_chip_of_each_file():
    table = 'per-file-soc = { "kernels/kernel.py" = "910b4" }'
    path = project(f'soc = "950pr_9599"\ntransport = "ipc"\n{table}')
    assert ascgen("build", "--static", path).status == 0
    other = write_kernel("kernels", BUMP, "other.py")
    status, out, err = ascgen("test", path, other)
    assert (status, out) == (2, "")
    assert f"{other}: --transport ipc is not supported on Ascend950PR_9599" in err


@pytest.mark.parametrize(
    "setting", ['soc = "950pr_9599"', 'per-file-soc = { "kernels" = "950pr_9599" }']
)
def test_a_replay_names_the_default_chip_if_the_settings_have_another(setting):
    path = project(setting)
    write_kernel("kernels", BUMP.replace("row, 1)", "row, 1 if N < 20 else 2)"))
    err = ascgen("check", path, "--soc", "910b1").err
    assert re.search("^replay: .*", err, re.MULTILINE)[0].endswith(" --soc Ascend910B1")


def test_a_table_with_only_chips_of_files_goes_with_a_file_that_has_none():
    project('per-file-soc = { "kernels" = "950pr_9599" }', "one")
    roomy, other = write_kernel("one/kernels", ROOMY), write_kernel(".", ROOMY)
    status, out, err = ascgen("test", other, roomy)
    assert status == 1 and "ub-overflow" in err
    assert out.startswith(f"{other}: 1 error\n{roomy}: ") and out.endswith(" passed\n")


def test_the_layout_stands_for_its_transport_and_a_flag_still_wins():
    path = project('layout = "aclnn"')
    assert ascgen("build", "--static", path).status == 0
    assert os.path.isdir("generated/kernel/op_host")
    assert (
        ascgen("build", "--static", path, "--transport", "ipc", "-o", "b").status == 0
    )
    assert "--transport ipc`" in Path("b/kernel/kernel_host.h").read_text()
    status, _, err = ascgen("check", project('layout = "aclnn"\ntransport = "ipc"'))
    assert status == 2 and "go only together" in err


@pytest.mark.slow
def test_settings_follow_the_file_and_end_at_its_repository():
    project('out = "outer"')
    first, second = project('out = "a"', "one"), project("", "two")
    Path("two/pyproject.toml").write_text("[tool.black]\n")
    assert "wrote one/a/kernel;" in ascgen("build", first).out
    assert "wrote outer/kernel;" in ascgen("build", second).out
    status, _, err = ascgen("check", first, second)
    assert status == 2 and "do not share a [tool.ascgen]" in err
    os.mkdir("two/.git")
    assert "wrote generated/kernel;" in ascgen("build", second).out


@pytest.mark.slow
def test_a_header_can_come_change_and_go():
    assert ascgen("build", project("")).status == 0
    plain = tree("generated")
    for header, start in [
        (
            '"// 版权 \\\\\\r\\n//\\r\\n// */ b"',
            "// 版权 \\.\n//\n// */ b\n\n// Generated",
        ),
        ('"""\n' + "long\n" * 1000 + '"""', "// long\n"),
    ]:
        path = project(f"license-header = {header}")
        assert ascgen("build", "--check", path).status == 1
        assert ascgen("build", path).status == 0
        assert Path("generated/kernel/main.cpp").read_text("utf-8").startswith(start)
        os.remove("generated/kernel/.ascgen-files")
    assert ascgen("build", project("")).status == 0
    assert tree("generated") == plain


@pytest.mark.parametrize(
    "text, cause",
    [
        ('licence_header = "a"', "did you mean license-header?"),
        ("jobs = true", "jobs must be a whole number, not True"),
        ("jobs = -1", "jobs cannot be negative"),
        ('files = "a.py"', "files must be a list"),
        ("files = [1]", "files must be a list"),
        ('files = ["none/*.py"]', "no file matches 'none/*.py'"),
        ('transport = "tcp"', "transport must be shmem"),
        ('soc = "310"', "soc must be Ascend"),
        ('soc = "950pr"', "soc must be Ascend950PR_"),
        ('per-file-soc = "910b4"', "per-file-soc must be a table of patterns"),
        ('per-file-soc = { a.py = "910b4" }', "put quotes around each pattern"),
        ('per-file-soc = { "a.py" = "910b4" }', "no file matches 'a.py'"),
        ('per-file-soc = { "kernels" = "310" }', "of per-file-soc, soc must be Ascend"),
        ('per-file-soc = { "kernels" = 950 }', "soc must be a string, not 950"),
        (
            'per-file-soc = { "kernels" = "910b4", "*/k*.py" = "910b2" }',
            "gives kernels/kernel.py both 910b4 and 910b2",
        ),
        ("out = generated", "line 2"),
    ],
)
def test_a_wrong_setting_is_named(text, cause):
    project(text)
    status, _, err = ascgen("build")
    assert status == 2 and err.startswith("ascgen: pyproject.toml") and cause in err


def test_as_windows_saves_it():
    path, text = project(""), '# 设置\r\n[ tool . "ascgen" ]\r\nout = "输出"\r\n'
    Path("pyproject.toml").write_bytes(text.encode("utf-8-sig"))
    assert "wrote 输出/kernel;" in ascgen("build", path).out
    Path("pyproject.toml").write_bytes(text.encode("gbk"))
    assert (
        "pyproject.toml:1: TOML has to be saved as UTF-8" in ascgen("build", path).err
    )


@pytest.mark.slow
def test_the_hook_fails_until_the_output_is_current():
    hooks = (ROOT / ".pre-commit-hooks.yaml").read_text()
    command, *words = re.search(r"entry: (.*)", hooks)[1].split()
    assert command == "ascgen" and "pass_filenames: false" in hooks
    assert "list files under [tool.ascgen]" in ascgen(*words).err
    path = project('files = ["kernels/**/*.py"]')
    assert [ascgen(*each).status for each in (words, ["build"], words)] == [1, 0, 0]
    path.write_text(path.read_text().replace("max=64", "max=32"))
    assert ascgen(*words).status == 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_characters_are_not_passed_over(encoding):
    path = project("")
    Path("pyproject.toml").write_text('[tool.ascgen]\nout = "csrc"\n', encoding)
    status, _, err = ascgen("build", path)
    assert status == 2 and err.startswith("ascgen: pyproject.toml")


@pytest.mark.parametrize(
    "text", ['["t\\u006fol".ascgen]\nout = "a"', 'tool = { ascgen = { out = "a" } }']
)
def test_any_spelling_of_the_table(text):
    path = project("")
    Path("pyproject.toml").write_text(text)
    assert "wrote a/kernel" in ascgen("build", "--static", path).out


@pytest.mark.parametrize(
    "name",
    ["tools.ascgen", "Tool.ascgen", "tool.ASCGEN", "tool.asc-gen", "tool.acsgen"]
    + ["ascgen", '"tool.ascgen"'],
)
def test_a_near_miss_is_named(name):
    path = project("")
    Path("pyproject.toml").write_text(f'[{name}]\nout = "csrc"')
    cause = f"[{name}] is not read; did you mean [tool.ascgen]?"
    assert ascgen("build", path) == (2, "", f"ascgen: pyproject.toml: {cause}\n")


def test_other_uses_of_the_name_are_no_near_miss():
    path = project(
        '[tool.ascend]\ndevice = 1\n[tool.uv.sources]\nascgen = { path = "a" }\n'
        '[dependency-groups]\nascgen = ["ascgen"]'
    )
    assert ascgen("build", "--static", path).status == 0


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    project('files = ["~/kernels/*.py"]\nout = "~/csrc"')
    os.renames("kernels", "home/kernels")
    assert ascgen("build", "--static").status == 0
    assert os.listdir("home/csrc") == ["kernel"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "header", ["-*- coding: latin-1 -*-", "Example Ltd.\\nFile encoding=none"]
)
def test_a_header_is_not_the_encoding_line(header):
    path = project(f'emit = "torch"\nlicense-header = "{header}\\n版权"')
    assert ascgen("build", "--static", path).status == 0
    modules = list(Path("generated").rglob("*.py"))
    assert len(modules) == 5
    for module in modules:
        ast.parse(module.read_bytes())
        with tokenize.open(module) as file:
            assert f"{header[-13:]}\n# 版权\n" in file.read()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["deleted", "emptied", "unlisted"])
def test_check_notices_a_folder_whose_source_is_gone(how):
    project('files = ["kernels/*.py"]')
    second, apart = write_kernel("kernels", BUMP, "b.py"), write_kernel(
        ".", BUMP, "c.py"
    )
    os.makedirs("generated/mine")
    assert ascgen("build", "--static").status == ascgen("build", apart).status == 0
    check = "build", "--static", "--check"
    assert ascgen(*check).status == 0
    second.write_text("") if how == "emptied" else second.unlink()
    if how == "unlisted":  # an earlier release did not list the source
        Path("generated/b/.ascgen-files").write_text("ascgen files 1\n")
    status, out, err = ascgen(*check)
    assert (status, out) == (1, "") and err.startswith("generated/b is left over: ")
    assert ascgen("build", "--static")[::2] == (0, err) and os.listdir("generated/b")
    shutil.rmtree("generated/b")
    assert ascgen(*check).status == 0
