"""The command line."""

from __future__ import annotations

import argparse

from ascgen import __version__


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="ascgen",
        description="Checks Ascend NPU kernels that are written in Python, and emits Ascend C.",
        epilog="Exit status: 0 clean, 1 something is wrong with the kernel, 2 the call is wrong.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"ascgen {__version__}")
    top.add_argument(
        "--cpu-dir", action="store_true", help="print where the CPU build's C++ is"
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )

    build = command(
        "build", "check each kernel on its first case, then write DIR/<stem>/"
    )
    check = command(
        "check", "run every case under the race detector and several schedules"
    )
    test = command("test", "run every case once, and compare the values")
    command("ir", "print the IR").add_argument(
        "file", metavar="FILE", help="a .py or .ir file"
    )
    command(
        "explain", "print a code's rule, a failing kernel and its fix"
    ).add_argument("code", metavar="CODE", help="as in error[pipe-race]")

    run = command(
        "run", "launch a kernel once on .npy or .bin files, and write its outputs"
    )

    for each in build, check, test:
        each.add_argument("files", nargs="+", metavar="FILE", help="a .py or .ir file")
    for each in build, check, test, run:
        each.add_argument(
            "--soc", default="Ascend910B1", help="the chip (default: %(default)s)"
        )
    for each in build, test, run:
        each.add_argument(
            "--transport",
            choices=["shmem"],
            default="shmem",
            help="how ranks reach each other",
        )
    build.add_argument(
        "-o",
        dest="folder",
        metavar="DIR",
        default="generated",
        help="default: %(default)s",
    )
    build.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail if the files differ",
    )
    build.add_argument("--static", action="store_true", help="do not run any case")
    check.add_argument("--seed", type=int, help="run the cases under this one schedule")
    check.add_argument(
        "--json", action="store_true", help="print the diagnostics as JSON"
    )
    for each in test, run:
        each.add_argument(
            "--on",
            choices=["sim", "cpu", "npu"],
            default="sim",
            help="the interpreter, or the emitted C++ (default: %(default)s)",
        )
    run.add_argument("file", metavar="FILE", help="a .py or .ir file")
    run.add_argument(
        "values",
        nargs="*",
        metavar="NAME=VALUE",
        help="a tensor's file, in which {rank} stands for the rank; a dim, a scalar, a dtype, or cores",
    )
    run.add_argument("--kernel", help="which kernel, if the file has several")
    run.add_argument("--ranks", type=int, default=1, help="default: %(default)s")
    run.add_argument(
        "--format",
        choices=["npy", "bin"],
        default="npy",
        help="of the outputs (default: %(default)s)",
    )
    run.add_argument(
        "-o",
        dest="folder",
        metavar="DIR",
        default="output",
        help="default: %(default)s",
    )
    return top
