"""`ascgen build`: which files it writes, and when it leaves them alone."""

import os
import re
import shutil
from pathlib import Path

import pytest
from cli.calling import BUMP, COMMAND, MISTYPED, RACY, ascgen, succeed, tree
from support import ROOT, write_kernel

from ascgen.emit import files

FILES = """CMakeLists.txt ascgen_checks.h ascgen_device.h ascgen_program.h kernel.ir
kernel_host.cpp kernel_host.h kernel_kernel.cpp kernel_launch.h main.cpp""".split()
LIST = ".ascgen-files"
CHANGED = BUMP.replace("max=64", "max=128")


def anywhere(folder):
    """Its files, without the line of the list that says where their source is."""
    found = tree(folder)
    lists = (name for name in found if name.endswith(LIST))
    return found | {name: re.sub(rb"source .*\n", b"", found[name]) for name in lists}


@pytest.fixture
def built():
    assert ascgen("build", write_kernel(".", BUMP)).status == 0
    return tree("generated")


def test_the_files(built):
    assert sorted(built) == ["kernel", *(f"kernel/{name}" for name in [LIST, *FILES])]


def test_a_second_build_touches_nothing(built):
    for path in Path("generated/kernel").iterdir():
        os.utime(path, (5, 5))
    out = ascgen("build", "kernel.py").out
    assert out.startswith("kernel.py: generated/kernel is current; 2 cases passed")
    assert {path.stat().st_mtime for path in Path("generated/kernel").iterdir()} == {5}


def test_every_case_runs_and_static_runs_none():
    write_kernel(".", BUMP.replace("x + 1", "x + (1 if n == 3 else 2)"))
    assert ascgen("build", "kernel.py").status == 1
    assert ascgen("build", "kernel.py", "--static").status == 0
    for source in RACY, MISTYPED:
        write_kernel(".", source)
        assert ascgen("build", "kernel.py", "--static").status == 1


def test_check_of_no_folder_makes_none():
    status, _, err = ascgen("build", "--check", write_kernel(".", BUMP))
    assert (status, err.count(" is missing\n")) == (1, len(FILES))
    assert os.listdir() == ["kernel.py"]


def test_check_names_what_is_stale_or_missing_and_writes_nothing(built):
    assert ascgen("build", "--check", "kernel.py").status == 0
    os.remove("generated/kernel/main.cpp")
    Path("generated/kernel/kernel_host.h").write_text("// edited\n")
    before = tree(".")
    status, _, err = ascgen("build", "--check", "kernel.py")
    assert status == 1
    assert sorted(err.splitlines()) == [
        "generated/kernel/kernel_host.h is stale",
        "generated/kernel/main.cpp is missing",
    ]
    assert tree(".") == before


@pytest.mark.slow
def test_check_says_when_the_folder_was_built_with_other_options():
    assert ascgen("build", write_kernel(".", BUMP), "--transport", "ipc").status == 0
    status, out, _ = ascgen("build", "--check", "kernel.py")
    assert status == 1 and out.startswith(
        "generated/kernel was built by `ascgen build kernel.py --transport ipc`, "
        "not `ascgen build kernel.py`\ngive the same options"
    )
    write_kernel(".", CHANGED)
    status, out, _ = ascgen("build", "--check", "kernel.py", "--transport", "ipc")
    assert (status, out) == (1, "run ascgen build without --check\n")


def test_a_checkout_with_crlf_is_current(built):
    for path in [Path("kernel.py"), *Path("generated/kernel").iterdir()]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert ascgen("build", "--check", "kernel.py").status == 0


def test_the_chip_limits_the_cores_and_is_in_the_banner():
    text = BUMP.replace("cores=1", "cores=48").replace(
        "    row =",
        "    asc.sync_cores()\n    if asc.core():\n        return\n    row =",
    )
    status, _, err = ascgen("build", write_kernel(".", text), "--soc", "910b4")
    assert status == 1 and "48" in err and "40" in err
    assert ascgen("build", "kernel.py", "--soc", "910b2").status == 0
    first = Path("generated/kernel/main.cpp").read_text().splitlines()[0]
    assert "`ascgen build kernel.py --soc Ascend910B2`" in first
    assert ascgen("build", "--check", "kernel.py").status == 1


HELPED = "from parts import bumped\n" + BUMP.replace(
    "asc.add(row, row, 1)", "bumped(row)"
)
PARTS = "@asc.func\ndef bumped(row):\n    asc.add(row, row, 1)\n"


@pytest.mark.slow
def test_the_bytes_depend_on_no_path_or_hash_seed(tmp_path, monkeypatch):
    home = tmp_path / "我的 算子"
    (home / "deep").mkdir(parents=True)
    write_kernel(home, HELPED)
    write_kernel(home, PARTS, "parts.py")
    os.symlink(home, "link")
    shutil.copytree(home, "copy")
    calls = [
        (home, "kernel.py"),
        (home / "deep", "./../kernel.py"),
        (tmp_path, home / "kernel.py"),
        (tmp_path, "link//kernel.py"),
        (tmp_path, "copy/kernel.py"),
    ]
    for index, (folder, path) in enumerate(calls):
        monkeypatch.chdir(folder)
        assert ascgen("build", path, "-o", tmp_path / f"输出 {index}").status == 0
    env = {**os.environ, "PYTHONHASHSEED": "7"}
    succeed(*COMMAND, "build", "copy/kernel.py", "-o", "输出 5", env=env)
    first, *others = (anywhere(f"输出 {index}") for index in range(6))
    assert others == [first] * 5
    text = b"".join(filter(None, first.values())).decode()
    assert "parts.py" in text
    assert not any(each in text for each in (tmp_path.name, home.name, str(ROOT)))


@pytest.mark.slow
@pytest.mark.parametrize("stem", ["ring", "kv_shuffle"])
def test_the_emitted_ir_builds_to_the_same_files(stem):
    source = ROOT / "dsl_examples" / f"{stem}.py"
    assert ascgen("build", "--static", source, "-o", "first").status == 0
    assert ascgen("build", f"first/{stem}/{stem}.ir", "-o", "second").status == 0
    assert anywhere("second") == anywhere("first")


def test_an_ir_file_is_not_replaced_by_its_own_copy(built):
    source = Path("generated/kernel/kernel.ir")
    edited = source.read_text().replace("max 64", "max     128")
    source.write_text(edited)
    assert ascgen("build", source).status == 0
    assert source.read_text() == edited
    assert "0 to 128" in Path("generated/kernel/kernel_host.h").read_text()


@pytest.mark.parametrize("text", [RACY, MISTYPED], ids=["race", "type"])
def test_one_bad_file_stops_them_all(built, text):
    write_kernel(".", CHANGED)
    sources = (
        "kernel.py",
        write_kernel(".", text, "bad.py"),
        write_kernel(".", BUMP, "z.py"),
    )
    status, out, err = ascgen("build", *sources)
    assert (status, out) == (1, "")
    assert err.endswith("ascgen: nothing was written\n")
    assert tree("generated") == built


def test_a_missing_file_stops_them_all(built):
    assert ascgen("build", write_kernel(".", CHANGED), "none.py").status == 2
    assert tree("generated") == built


@pytest.mark.slow
@pytest.mark.parametrize("name", ["main.cpp", "CMakeLists.txt", "kernel.ir", LIST])
def test_a_foreign_file_is_never_replaced(built, name):
    Path("generated/kernel", name).write_text("mine\n")
    before = tree("generated")
    status, _, err = ascgen("build", write_kernel(".", CHANGED))
    assert status == 2
    assert err.startswith(f"ascgen: generated/kernel/{name} was not written by ascgen")
    assert tree("generated") == before


def test_other_files_stay_and_a_deleted_one_comes_back(built):
    Path("generated/kernel/notes.txt").write_text("mine")
    os.remove("generated/kernel/CMakeLists.txt")
    assert ascgen("build", write_kernel(".", CHANGED)).status == 0
    assert sorted(os.listdir("generated/kernel")) == sorted([LIST, *FILES, "notes.txt"])
    assert "max 128" in Path("generated/kernel/kernel.ir").read_text()


def test_output_without_a_list_is_current_and_can_be_rebuilt(built):
    """Release 0.1 wrote none."""
    os.remove(f"generated/kernel/{LIST}")
    assert ascgen("build", "--check", "kernel.py").status == 0
    assert ascgen("build", write_kernel(".", CHANGED)).status == 0
    assert ascgen("build", write_kernel(".", BUMP)).status == 0
    assert tree("generated") == built


@pytest.fixture
def with_extras(monkeypatch):
    """A build that also wrote files with no banner, which the next one will not need."""
    extras = {"deep/op.json": "{}\n", "edited.json": "[]\n", "linked.json": "1\n"}
    real = files.emit
    with monkeypatch.context() as patch:
        patch.setattr(files, "emit", lambda *args: real(*args) | extras)
        assert ascgen("build", write_kernel(".", BUMP)).status == 0
        extras["deep/op.json"] = "{ }\n"
        assert ascgen("build", "kernel.py").status == 0
        Path("generated/kernel/edited.json").write_text("[1]\n")
        assert "edited.json was not written" in ascgen("build", "kernel.py").err


def test_a_left_over_file_goes_only_if_it_is_as_written(with_extras):
    os.rename("generated/kernel/linked.json", "mine.json")
    os.symlink("../../mine.json", "generated/kernel/linked.json")
    status, _, err = ascgen("build", "--check", "kernel.py")
    assert (status, err) == (1, "generated/kernel/deep/op.json is left over\n")
    assert ascgen("build", "kernel.py").status == 0
    rest = set(os.listdir("generated/kernel")) - {LIST, *FILES}
    assert rest == {"edited.json", "linked.json"}


def test_the_list_cannot_name_a_file_outside_its_folder(built):
    listed = Path("generated/kernel", LIST)
    digest = listed.read_text().split(" main.cpp")[0][-16:]
    shutil.copy("generated/kernel/main.cpp", "mine.cpp")
    os.symlink("../..", "generated/kernel/up")
    names = "../../mine.cpp", os.path.abspath("mine.cpp"), "up/mine.cpp"
    with listed.open("a") as file:
        file.writelines(["=======\n", *(f"{digest} {name}\n" for name in names)])
    assert ascgen("build", "kernel.py").status == 0
    assert os.path.exists("mine.cpp")


def test_a_later_list_is_refused(built):
    Path("generated/kernel", LIST).write_text("ascgen files 2\n")
    status, _, err = ascgen("build", "kernel.py")
    assert status == 2 and "written by a later ascgen" in err


def test_an_ir_source_stays_foreign_beside_its_own_output():
    os.makedirs("generated/kernel")
    source = Path("generated/kernel/kernel.ir")
    source.write_text(ascgen("ir", write_kernel(".", BUMP)).out)
    assert ascgen("build", source).status == 0
    assert ascgen("build", write_kernel(".", CHANGED)).status == 2
    assert "max 64" in source.read_text()


def test_a_link_is_not_replaced(built):
    os.rename("generated/kernel/kernel_host.h", "shared.h")
    os.symlink("../../shared.h", "generated/kernel/kernel_host.h")
    assert ascgen("build", write_kernel(".", CHANGED)).status == 2
    assert os.path.islink("generated/kernel/kernel_host.h")


def test_a_file_in_place_of_the_folder():
    Path("generated").write_text("mine")
    status, _, err = ascgen("build", write_kernel(".", BUMP))
    assert status == 2 and err.endswith(": generated is not a folder\n")
    assert Path("generated").read_text() == "mine"


def test_two_files_with_one_stem_are_refused_but_not_two_spellings():
    os.mkdir("other")
    sources = write_kernel(".", BUMP), write_kernel("other", BUMP)
    status, _, err = ascgen("build", *sources)
    assert status == 2 and "would both be built into generated/kernel" in err
    assert ascgen("build", "kernel.py", "other/../kernel.py").status == 0


@pytest.mark.parametrize("name", ['a"b.py', "a;b.py", "a${b}.py"])
def test_a_stem_that_cmake_would_misread(name):
    status, _, err = ascgen("build", write_kernel(".", BUMP, name))
    assert status == 2 and "cannot name C++ files" in err


def test_the_folder_of_another_file_with_the_same_stem_is_not_replaced(built):
    os.mkdir("other")
    write_kernel("other", CHANGED)
    status, _, err = ascgen("build", "other/kernel.py")
    assert status == 2
    assert "generated/kernel was built from kernel.py, not from other/kernel.py" in err
    write_kernel("other", BUMP)  # the same output, so nothing is replaced
    assert ascgen("build", "other/kernel.py").status == 0
    assert tree("generated") == built


def test_a_source_may_move_and_the_build_says_so(built):
    os.renames("kernel.py", "moved/kernel.py")
    out = ascgen("build", write_kernel("moved", CHANGED)).out
    assert "it replaces the output of kernel.py, which is gone" in out
    assert ascgen("build", write_kernel(".", BUMP)).status == 2


def test_a_copy_of_the_project_is_its_own(built):
    shutil.copytree("generated", "copy/generated")
    source = write_kernel("copy", CHANGED)
    status, out, _ = ascgen("build", source, "-o", "copy/generated")
    assert status == 0 and "gone" not in out


@pytest.mark.parametrize(
    "first, second, name",
    [("a-b", "a_b", "a_b"), ("a.b", "a b", "a_b"), ("new", "my_new", "my_new")],
)
def test_stems_that_are_one_name_in_cmake(first, second, name):
    one, other = (write_kernel(".", BUMP, f"{stem}.py") for stem in (first, second))
    cause = f"would both be ascgen::{name} in CMake"
    assert cause in ascgen("build", one, other).err and not os.path.exists("generated")
    assert ascgen("build", "--static", one).status == 0
    assert cause in ascgen("build", other).err and os.listdir("generated") == [first]


def test_stems_that_are_one_folder_on_some_systems():
    sources = (write_kernel(".", BUMP, name) for name in ("add.py", "ADD.py"))
    assert "would both be built into generated/ADD" in ascgen("build", *sources).err
