"""With `pytest --ascgen`, each case of a kernel file is a test, and so is the search with each case function.

Every pytest run in the environment loads this module, so it imports the compiler only when asked.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ascgen.driver.collection import ListedCase


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ascgen")
    group.addoption(
        "--ascgen", action="store_true", help="collect the cases of kernel files"
    )
    group.addoption(
        "--ascgen-on",
        choices=["sim", "cpu", "npu"],
        help="the same, and where they run (default: sim, under the schedules that they need)",
    )
    group.addoption(
        "--ascgen-effort",
        type=int,
        metavar="N",
        help="how many tests search with each case function; 0 is no search (default: 1)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "ascgen: a case of a kernel")
    if config.getoption("ascgen") or config.getoption("ascgen_on"):
        workers = config.getoption("numprocesses", None) or 1
        if config.getoption("ascgen_on") == "npu" and workers != 1:
            raise pytest.UsageError(
                "with --ascgen-on npu, the workers of -n would share the devices"
            )
        config.pluginmanager.register(_Collecting())


class _Collecting:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, Any, None]:
        from ascgen.driver.collection import REFUSALS, looks_like_kernels

        others = yield
        try:
            if file_path.suffix != ".py" or not looks_like_kernels(file_path):
                return
        except REFUSALS as error:
            others.force_exception(pytest.UsageError(str(error)))
            return
        # pytest would import any file that it is given by name, and find no test in it.
        patterns = parent.config.getini("python_files")
        has_tests = any(file_path.match(pattern) for pattern in patterns)
        kept = [
            each
            for each in others.get_result()
            if has_tests or not isinstance(each, pytest.Module)
        ]
        others.force_result([*kept, KernelFile.from_parent(parent, path=file_path)])


class KernelFile(pytest.File):
    def collect(self) -> Iterator[pytest.Collector]:
        from ascgen.driver.collection import REFUSALS, cases_in

        try:
            on, effort = map(self.config.getoption, ["ascgen_on", "ascgen_effort"])
            found = cases_in(str(self.path), on or "sim", effort)
        except REFUSALS as error:
            raise self.CollectError(str(error)) from None
        for name, listed in found:
            cases = KernelCases.from_parent(self, name=name)
            cases.listed = listed
            yield cases


class KernelCases(pytest.Collector):
    listed: list[ListedCase]

    def collect(self) -> Iterator[pytest.Item]:
        for listed in self.listed:
            case = KernelCase.from_parent(self, name=listed.name)
            case.kernel, case.listed = self.name, listed
            case.add_marker("ascgen")
            yield case


class KernelCase(pytest.Item):
    kernel: str
    listed: ListedCase

    def runtest(self) -> None:
        from ascgen.driver.collection import REFUSALS, Skipped

        try:
            found: Any = self.listed.run()
        except REFUSALS as error:
            found = [error]
        if isinstance(found, Skipped):
            pytest.skip(found.reason)
        text = "\n\n".join(map(str, found))
        if any(getattr(each, "severity", "error") == "error" for each in found):
            pytest.fail(text, pytrace=False)
        if found:
            self.warn(UserWarning(text))

    def reportinfo(self) -> tuple[Path, int, str]:
        loc = self.listed.loc
        return Path(loc.file), loc.line - 1, f"{self.kernel}: {self.name}"
