"""The command line.

An argument with the name of a field of `Options` sets that field, and has no default here.
"""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable

from ascgen import __version__
from ascgen.driver.options import CHOICES, Options

Parser = argparse.ArgumentParser

_FILE = "a .py or .ir file"


def parser() -> Parser:
    top = Parser(
        prog="ascgen",
        description="Checks Ascend NPU kernels that are written in Python, and emits Ascend C.",
        epilog="Exit status: 0 clean, 1 something is wrong with the kernel, 2 the command is wrong.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"ascgen {__version__}")
    top.add_argument(
        "--cpu-dir", action="store_true", help="print where the CPU build's C++ is"
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND")
    for name, (summary, declare) in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        declare(command)
    return top


def commands_with(flag: str) -> list[str]:
    """The commands that take `flag`, such as `--transport`."""
    found = []
    for name, (_, declare) in COMMANDS.items():
        declare(command := Parser())
        if flag in re.findall(r"\[(-[-\w]+)", command.format_usage()):
            found.append(name)
    return found


def _option(command: Parser, name: str, meaning: str) -> None:
    """--name, for a field of `Options` that holds a word."""
    command.add_argument(
        f"--{name.replace('_', '-')}",
        choices=CHOICES.get(name),
        help=f"{meaning} (default: {getattr(Options, name)})",
    )


def _file(command: Parser) -> None:
    command.add_argument("file", type=os.path.expanduser, metavar="FILE", help=_FILE)
    _option(command, "soc", "the chip")


def _one_launch(command: Parser, meaning: str) -> None:
    _file(command)
    command.add_argument(
        "values", nargs="*", default=[], metavar="NAME=VALUE", help=meaning
    )
    command.add_argument("--kernel", help="which kernel, if the file has several")


def _output(command: Parser, field: str, metavar: str, meaning: str) -> None:
    command.add_argument(
        "-o", dest=field, type=os.path.expanduser, metavar=metavar, help=meaning
    )


def _emitting(command: Parser) -> None:
    """What changes the emitted code, for every command that may emit some."""
    _option(command, "transport", "how ranks reach each other")
    command.add_argument(
        "--layout",
        choices=CHOICES["layout"],
        help="aclnn is a custom-operator project, and implies --transport hccl (default: library)",
    )
    command.add_argument(
        "--drop-in",
        action="store_true",
        default=None,
        help="give custom operators the names of the vendor's operators that they replace",
    )
    command.add_argument(
        "--watchdog",
        type=float,
        metavar="SECONDS",
        help="end a wait on the device after this long, and name its line",
    )


def _running(command: Parser) -> None:
    _emitting(command)
    _option(
        command,
        "on",
        "where it runs: sim is the interpreter; cpu and npu run the emitted C++",
    )
    _option(command, "ipc_mode", "whether the ranks of ipc are processes or threads")


def _files(command: Parser) -> None:
    command.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help=f"{_FILE}, a folder or a pattern (default: those of [tool.ascgen])",
    )
    _option(command, "soc", "the chip")
    command.add_argument(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="how many processes run the cases and the search; 0 is one per CPU (default: 1)",
    )


def _checking(command: Parser) -> None:
    _files(command)
    command.add_argument(
        "--strict", action="store_true", default=None, help="fail on warnings too"
    )
    command.add_argument(
        "--effort",
        type=int,
        metavar="N",
        help="search N times as long for a failing launch; 0 is no search (default: 1)",
    )


def _build(command: Parser) -> None:
    _checking(command)
    _emitting(command)
    _output(command, "folder", "DIR", f"default: {Options.folder}")
    command.add_argument(
        "--emit", choices=CHOICES["emit"], help="also write PyTorch operators"
    )
    command.set_defaults(license_header=None)
    command.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail if the files differ",
    )
    command.add_argument(
        "--static", action="store_true", default=None, help="run only the static checks"
    )


def _check(command: Parser) -> None:
    _checking(command)
    command.add_argument(
        "--seed", type=int, help="run the cases under this one schedule"
    )
    command.add_argument(
        "--replay",
        metavar="TRY",
        help="run only this try of the search, or this generated test input",
    )
    command.add_argument(
        "--json", action="store_true", help="print the diagnostics as JSON"
    )


def _test(command: Parser) -> None:
    _files(command)
    _running(command)


def _run(command: Parser) -> None:
    _one_launch(
        command,
        "a tensor's file, in which {rank} stands for the rank; a dim, a scalar, a dtype, or cores",
    )
    _running(command)
    command.add_argument("--ranks", type=int, default=1, help="default: %(default)s")
    command.add_argument(
        "--format",
        choices=["npy", "bin"],
        default="npy",
        help="of the outputs (default: %(default)s)",
    )
    _output(command, "folder", "DIR", "default: %(default)s")
    command.set_defaults(folder="output")


def _trace(command: Parser) -> None:
    _one_launch(
        command,
        "a parameter of the case, cores, a dim, a scalar or a constant of the file; or else the inputs, as for ascgen run",
    )
    command.add_argument("--case", help="which case function (default: the first)")
    command.add_argument(
        "--ranks", type=int, help="with inputs from files (default: 1)"
    )
    _option(command, "transport", "how ranks reach each other")
    command.add_argument(
        "--cost",
        action="append",
        default=[],
        metavar="NAME=NUMBER",
        help="a parameter of the cost model, as in link_gbps=25",
    )
    command.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="NAME=A,B,...",
        help="print a table of estimates over a value, a cost, soc or transport; several give all combinations",
    )
    _output(command, "out", "OUT", "a .html page, or a .json file for Perfetto")


def _explain(command: Parser) -> None:
    command.add_argument("code", metavar="CODE", help="as in error[pipe-race]")


def _new(command: Parser) -> None:
    command.add_argument("name", metavar="NAME", help="of the kernel and its file")


def _doctor(command: Parser) -> None:
    command.add_argument(
        "--on",
        dest="target",
        choices=CHOICES["on"],
        default="sim",
        help="fail unless this target is ready (default: %(default)s)",
    )


COMMANDS: dict[str, tuple[str, Callable[[Parser], None]]] = {
    "build": ("do all that check does, then write DIR/<stem>/", _build),
    "check": (
        "run every case under the race detector, and search for a failing launch",
        _check,
    ),
    "test": ("run every case once, and compare the values", _test),
    "run": ("launch a kernel once on .npy or .bin files, and write its outputs", _run),
    "trace": ("estimate where a kernel's time goes, and draw its timeline", _trace),
    "ir": ("print the IR", _file),
    "explain": ("print a code's rule, a failing kernel and its fix", _explain),
    "new": ("write NAME.py, a small kernel with a case", _new),
    "doctor": ("say which targets this machine can run, and what is missing", _doctor),
}
