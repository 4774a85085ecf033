"""Lets a kernel file import the files around it, in any of Python's spellings."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

OURS = str(Path(__file__).parent.parent) + os.sep
_STANDARD = Path(os.__file__).resolve().parent
_FOLDER = "__ascgen_folder__"  # the package of a file that is in none


def is_users_file(file: str, folder: Path) -> bool:
    """Whether `file` is the user's: in `folder` or below, and not installed there."""
    path = Path(file).resolve()
    below = path.is_relative_to(folder) and not path.is_relative_to(_STANDARD)
    return os.path.isfile(file) and (
        path.parent == folder or below and not _is_installed(file)
    )


def _is_installed(file: str) -> bool:
    return "site-packages" in Path(file).resolve().parts or file.startswith(OURS)


def root_of(file: str) -> Path:
    """The folder that holds the outermost package around `file`, or else `file` itself."""
    root = Path(file).resolve().parent
    while root.name.isidentifier() and os.path.isfile(root / "__init__.py"):
        root = root.parent
    return root


class _StandardFirst:
    """A kernel called select.py or random.py must not stand in when a library imports that."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in sys.stdlib_module_names or name in sys.builtin_module_names:
            return None
        frame = sys._getframe(1)
        while frame.f_back and "importlib" in frame.f_globals.get("__name__", ""):
            frame = frame.f_back
        if is_users_file(frame.f_code.co_filename, self._folders[-1]):
            return None
        added = set(map(str, self._folders))
        return PathFinder.find_spec(name, [p for p in sys.path if p not in added])


@contextlib.contextmanager
def importing_beside(path: str) -> Iterator[str]:
    """Gives the package for relative imports.

    Afterwards, the user's modules are forgotten: the next file's may have the same names.
    """
    folder, root = Path(path).resolve().parent, root_of(path)
    folders = list(dict.fromkeys([folder, root]))
    hidden = {name: sys.modules.pop(name) for name in _namesakes(folders)}
    before, finder = set(sys.modules), _StandardFirst(folders)
    sys.path[:0] = map(str, folders)
    sys.meta_path.insert(0, finder)
    sys.modules[_FOLDER] = types.ModuleType(_FOLDER)
    sys.modules[_FOLDER].__path__ = [str(folder)]
    try:
        yield ".".join(folder.relative_to(root).parts) or _FOLDER
    finally:
        # First, since a package with no __init__.py looks its folders up in its parent and the path.
        for name in [
            n for n in {*sys.modules} - before if _came_from(n, path, folders)
        ]:
            del sys.modules[name]
        with contextlib.suppress(ValueError):  # the file may have changed these lists
            sys.meta_path.remove(finder)
        for each in map(str, folders):
            with contextlib.suppress(ValueError):
                sys.path.remove(each)
            sys.path_importer_cache.pop(each, None)
        sys.modules.update(hidden)


def _namesakes(folders: Sequence[Path]) -> list[str]:
    """The modules from the user's other folders that would be taken for those beside this file."""
    tops = set()
    for folder in folders:
        for name in sys.modules.keys() - sys.stdlib_module_names - {"__main__"}:
            if "." in name or not any(
                os.path.exists(os.path.join(folder, name + end)) for end in (".py", "/")
            ):
                continue
            places = _places(name)
            if places and all(_is_elsewhere(each, folders) for each in places):
                tops.add(name)
    return [name for name in sys.modules if name.partition(".")[0] in tops]


def _places(name: str) -> list[str]:
    """The file of a module, or the folders of a package that has no __init__.py."""
    file = getattr(sys.modules[name], "__file__", None)
    return [file] if file else list(getattr(sys.modules[name], "__path__", ()))


def _is_elsewhere(place: str, folders: Sequence[Path]) -> bool:
    inside = any(map(Path(place).resolve().is_relative_to, folders))
    return not (inside or _is_installed(place))


def _came_from(name: str, path: str, folders: Sequence[Path]) -> bool:
    top = name.partition(".")[0]
    homes = [os.path.join(folder, top) for folder in folders]
    file = getattr(sys.modules[name], "__file__", None) or ""
    if any(map(os.path.isdir, homes)):
        file = next(iter(_places(name)), "")
    beside = any(file in (h, f"{h}.py") or file.startswith(h + os.sep) for h in homes)
    return top == _FOLDER or (file == path or beside) and not file.startswith(OURS)
