"""An installed ascgen works away from the checkout. Nothing here uses the network."""

import os
import shutil
import site
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from cli.calling import ascgen, succeed, tree
from support import EXAMPLES, ROOT

pytestmark = pytest.mark.slow

OFFLINE = "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the work tree, since a build leaves litter where it runs."""
    folder = tmp_path_factory.mktemp("source")
    litter = shutil.ignore_patterns("__pycache__")
    for name in "ascgen", "templates":
        shutil.copytree(ROOT / name, folder / name, ignore=litter)
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(
        *PIP, "wheel", *OFFLINE, shutil.copytree(source, folder / "copy"), "-w", folder
    )
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture
def git_url(source, tmp_path):
    if not shutil.which("git"):
        pytest.skip("needs git")
    repository = shutil.copytree(source, tmp_path / "repository")
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    env["GIT_CONFIG_GLOBAL"] = os.devnull
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"
    for words in "init", "add .", "commit -m all":
        succeed(*git, *words.split(), cwd=repository, env=env)
    return f"git+{repository.as_uri()}"


def test_the_wheel_holds_every_file(source, wheel):
    wanted = {
        name if name.startswith("ascgen/") else f"ascgen/{name}"
        for name, data in tree(source).items()
        if data is not None and name.startswith(("ascgen/", "templates/"))
    }
    assert {"ascgen/ir/grammar.lark", "ascgen/runtime/cpu/CMakeLists.txt"} <= wanted
    with zipfile.ZipFile(wheel) as archive:
        assert {
            name for name in archive.namelist() if ".dist-info/" not in name
        } == wanted


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_it_builds_away_from_the_checkout(request, tmp_path, origin):
    home, work = tmp_path / "venv", tmp_path / "工作 目录"
    venv.create(home, symlinks=True)
    # It borrows the dependencies. A borrowed folder's own .pth files, which lead to the checkout, are not read.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    env = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    install = home / "bin/python", *PIP[1:], "install", "--ignore-installed", *OFFLINE
    work.mkdir()
    succeed(*install, request.getfixturevalue(origin), cwd=work, env=env)

    shutil.copy(EXAMPLES / "ring.py", work)
    succeed(home / "bin/ascgen", "build", "ring.py", cwd=work, env=env)
    assert (
        ascgen("build", "--check", work / "ring.py", "-o", work / "generated").status
        == 0
    )
    cpu = Path(succeed(home / "bin/ascgen", "--cpu-dir", cwd=work, env=env).out.strip())
    assert cpu == packages.resolve() / "ascgen/runtime/cpu"
