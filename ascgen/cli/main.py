"""Runs a command, and turns whatever ends it into an exit status."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ascgen.cli import handlers
from ascgen.cli.arguments import COMMANDS, commands_with, parser
from ascgen.cli.printing import interrupted
from ascgen.driver import UsageError
from ascgen.driver.commands import CPU_SOURCES, listing
from ascgen.driver.outcomes import Interrupted


def main(argv: Sequence[str] | None = None) -> int:
    # Python gives None for one that is closed, as by `>&-`.
    sys.stdout = sys.stdout or open(os.devnull, "w")
    sys.stderr = sys.stderr or open(os.devnull, "w")
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    top = parser()
    args, more = top.parse_known_args(argv)
    # argparse takes positional arguments only up to the first option.
    words = getattr(args, "files", getattr(args, "values", None))
    if more and (words is None or any(word.startswith("-") for word in more)):
        message = f"unrecognized arguments: {' '.join(more)}"
        for flag in (word.partition("=")[0] for word in more):
            if others := commands_with(flag):
                message += f"; {flag} is for {listing(others)}"
        top.error(message)
    if words is not None:
        words += more
    if not (args.command or args.cpu_dir):
        top.error(f"a command is needed: {', '.join(COMMANDS)}")
    try:
        if args.cpu_dir:
            print(CPU_SOURCES)
            return 0
        with _signals_as_interrupts():
            status: int = getattr(handlers, args.command)(args)
        sys.stdout.flush()
        return status
    except UsageError as error:
        print(f"ascgen: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        interrupted(stop.outcome if isinstance(stop, Interrupted) else None)
        return 130
    except BrokenPipeError:  # as in `ascgen ir kernel.py | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MemoryError, OSError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else error
        print(f"ascgen: {cause}", file=sys.stderr)
        return 2


@contextlib.contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """SIGTERM and SIGHUP act as Ctrl-C does, so they leave no rank, temporary folder or half an output."""
    with contextlib.ExitStack() as stack:

        def handle(number: int, handler: Callable[[int, Any], None]) -> None:
            stack.callback(signal.signal, number, signal.signal(number, handler))

        if threading.current_thread() is threading.main_thread():
            handle(signal.SIGTERM, signal.default_int_handler)
            hang_up = getattr(signal, "SIGHUP", None)
            if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN:  # as by nohup
                handle(hang_up, _hang_up)
        yield


def _hang_up(number: int, frame: object) -> None:
    """The terminal and the shell each send one, and the second must not cut the rollback short."""
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
