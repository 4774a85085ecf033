"""The cache cannot change a result, and nobody else can write it."""

import os
import stat
from pathlib import Path

import pytest
from cli.calling import BUMP, COMMAND, succeed, tree
from support import write_kernel

from ascgen.base.cache import cache_dir, cached


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASCGEN_CACHE", "cache")


def test_an_entry_is_reused_until_its_source_changes():
    assert cached("entry", "a", lambda: [1]) == [1]
    assert cached("entry", "a", lambda: [2]) == [1]
    assert cached("entry", "b", lambda: [3]) == [3]


def test_an_entry_that_is_cut_or_changed_anywhere_is_made_again():
    cached("entry", "a", lambda: "old")
    [entry] = cache_dir().iterdir()
    whole = entry.read_bytes()
    for at, byte in enumerate(whole):
        for rest in b"", bytes([byte ^ 1]) + whole[at + 1 :]:
            entry.write_bytes(whole[:at] + rest)
            assert cached("entry", "a", lambda: "new") == "new"


def test_an_entry_in_the_place_of_another_is_made_again():
    cached("first", "a", lambda: 1), cached("second", "b", lambda: 2)
    first, second = sorted(cache_dir().iterdir())
    first.replace(second)
    assert cached("second", "b", lambda: 3) == 3


@pytest.mark.slow
def test_changed_templates_and_grammars_do_not_reach_the_output():
    write_kernel(".", BUMP)
    Path("kernel.ir").write_text(succeed(*COMMAND, "ir", "kernel.py").out)

    def built(folder):
        for source in "kernel.py", "kernel.ir":
            succeed(*COMMAND, "build", "--static", source, "-o", f"{folder}/{source}")
        return tree(folder)

    wanted, changed = built("before"), set()
    for entry in filter(Path.is_file, Path("cache").rglob("*")):
        whole = entry.read_bytes()
        # Each is one bit, in a text that the entry's own reader would accept.
        data = whole.replace(b"#include", b"#incluee").replace(b"kernel", b"kernem")
        entry.write_bytes(data)
        changed |= {entry.name.partition("-")[0]} if data != whole else set()
    assert built("after") == wanted
    assert changed == {"template", "grammar"}


def test_the_folders_are_private_whatever_the_umask():
    before = os.umask(0)
    try:
        folder = cache_dir()
    finally:
        os.umask(before)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, folder.parent)] == [
        0o700
    ] * 2


def test_a_shared_folder_stays_shared_around_a_private_one():
    os.mkdir("cache")
    os.chmod("cache", 0o1777)
    assert stat.S_IMODE(cache_dir().stat().st_mode) == 0o700
    assert stat.S_IMODE(os.stat("cache").st_mode) == 0o1777


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_what_others_could_write_is_dropped(mode):
    cached("entry", "a", lambda: 1)
    cache_dir().chmod(mode)
    assert cached("entry", "a", lambda: 2) == 2
    assert cached("entry", "a", lambda: 3) == 2
    assert stat.S_IMODE(cache_dir().stat().st_mode) == 0o700


def test_a_folder_of_another_owner_is_neither_used_nor_touched(monkeypatch):
    other = os.geteuid() + 1
    Path(f"cache/user-{other}/theirs").mkdir(parents=True)
    monkeypatch.setattr(os, "geteuid", lambda: other)
    assert [cached("entry", "a", lambda n=n: n) for n in (1, 2)] == [1, 2]
    assert tree(f"cache/user-{other}") == {"theirs": None}


def test_a_link_is_not_followed():
    folder = cache_dir()
    folder.rmdir()
    Path("elsewhere/file").mkdir(parents=True)
    folder.symlink_to(Path("elsewhere").resolve())
    assert cache_dir() is None
    assert tree("elsewhere") == {"file": None}


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ASCGEN_CACHE", "~/cache")
    assert cache_dir().parent == tmp_path / "home/cache"
