"""Files are written all together, or not at all."""

import errno
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from cli.calling import tree

from ascgen.driver import UsageError
from ascgen.driver.project.output import write

NAMES = ["old/a", "new/deep/b", "old/link", "old/c"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/a").write_bytes(b"a before")
    (tmp_path / "old/c").write_bytes(b"c before")
    (tmp_path / "old/link").symlink_to("c")
    return {tmp_path / name: name.encode() for name in NAMES}


def fail(monkeypatch, owner, name, calls, error):
    real, count = getattr(owner, name), itertools.count()

    def failing(*args, **named):
        if next(count) in calls:
            raise error
        return real(*args, **named)

    monkeypatch.setattr(owner, name, failing)


def test_all_are_written_and_nothing_else(tmp_path, files):
    write(tmp_path, files)
    folders = dict.fromkeys(["old", "new", "new/deep"])
    assert tree(tmp_path) == folders | {name: name.encode() for name in NAMES}


def test_a_new_file_has_the_usual_permissions(tmp_path, files):
    write(tmp_path, files)
    (tmp_path / "plain").touch()
    assert (tmp_path / "new/deep/b").stat().st_mode == (
        tmp_path / "plain"
    ).stat().st_mode


@pytest.mark.parametrize("call", range(len(NAMES)))
@pytest.mark.parametrize(
    "owner, name, code",
    [
        (tempfile, "mkdtemp", errno.EACCES),
        (Path, "write_bytes", errno.ENOSPC),
        (os, "replace", errno.EIO),
    ],
    ids=["unwritable", "full", "rename"],
)
def test_a_failure_at_any_step_changes_nothing(
    tmp_path, monkeypatch, files, owner, name, code, call
):
    before = tree(tmp_path)
    fail(monkeypatch, owner, name, [call], OSError(code, os.strerror(code)))
    with pytest.raises(UsageError) as raised:
        write(tmp_path, files)
    assert (
        str(raised.value)
        == f"cannot write {tmp_path / NAMES[call]}: {os.strerror(code)}"
    )
    assert tree(tmp_path) == before
    assert os.readlink(tmp_path / "old/link") == "c"


def test_ctrl_c_half_way_changes_nothing(tmp_path, monkeypatch, files):
    before = tree(tmp_path)
    fail(monkeypatch, os, "replace", [3], KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, files)
    assert tree(tmp_path) == before


def test_a_deletion_is_undone_with_the_rest(tmp_path, monkeypatch, files):
    before = tree(tmp_path)
    fail(monkeypatch, os, "replace", [1], OSError(errno.EIO, "I/O error"))
    with pytest.raises(UsageError):
        write(tmp_path, files | {tmp_path / "old/a": None})
    assert tree(tmp_path) == before


def test_a_file_that_cannot_be_put_back_is_named(tmp_path, monkeypatch, files):
    fail(monkeypatch, os, "replace", [1, 2], OSError(errno.EIO, "I/O error"))
    with pytest.raises(UsageError, match="old/a could not be put back: I/O error"):
        write(tmp_path, files)


def test_a_folder_in_the_place_of_a_file_stays(tmp_path, files):
    (tmp_path / "old/c").unlink()
    (tmp_path / "old/c/inner").mkdir(parents=True)
    before = tree(tmp_path)
    with pytest.raises(UsageError, match="old/c: Is a directory"):
        write(tmp_path, files)
    assert tree(tmp_path) == before


def test_a_failure_spares_what_another_build_put_in_a_new_folder(
    tmp_path, monkeypatch, files
):
    def copy(source, target, **_):
        if source.name == "c":
            (tmp_path / "new/theirs").write_bytes(b"theirs")
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(shutil, "copy2", copy)
    with pytest.raises(UsageError):
        write(tmp_path, files)
    assert tree(tmp_path / "new") == {"theirs": b"theirs"}


def test_only_what_a_dead_write_left_is_swept(tmp_path, monkeypatch):
    kept = [".ascgen-abcd1234/mine", ".ascgen-notes/new", "other/.ascgen-abcd1234/new"]
    for name in *kept, ".ascgen-dead_123/new", "own/deep/.ascgen-dead_123/old":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(b"x")
    write(tmp_path, {}, [tmp_path / "own"])
    assert sorted(name for name, data in tree(tmp_path).items() if data) == kept
    assert not (tmp_path / "own").exists()


def test_a_write_in_progress_is_not_swept(tmp_path, monkeypatch):
    replace = os.replace

    def beside_another(*paths):
        monkeypatch.undo()
        write(tmp_path, {tmp_path / "b": b"b"})
        replace(*paths)

    monkeypatch.setattr(os, "replace", beside_another)
    write(tmp_path, {tmp_path / "a": b"a"})
    assert tree(tmp_path) == {"a": b"a", "b": b"b"}
