"""Spreads calls over copies of this process, and ends them all when the run ends."""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from ascgen.driver import UsageError

T = TypeVar("T")
R = TypeVar("R")

_STOPS = {
    each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")
}
_GRACE = 3.0  # seconds in which a worker ends its ranks and removes its files


def spread(
    work: Callable[[T], R], tasks: Iterable[T], jobs: int, name: Callable[[T], str]
) -> Iterator[tuple[T, R]]:
    """Each task with its result, as they finish. A task is drawn only when a worker is free.

    The workers are forked, since a case function cannot be pickled. Tasks and results can.
    """
    if "fork" not in multiprocessing.get_all_start_methods():
        raise UsageError("--jobs needs Linux or macOS; here, use pytest -n")
    workers: dict[Connection, BaseProcess] = {}
    busy: dict[Connection, T] = {}
    waiting = iter(tasks)
    try:
        while True:
            while len(busy) < jobs and (task := next(waiting, None)) is not None:
                free = next((each for each in workers if each not in busy), None)
                free = free or _start(work, workers)
                busy[free] = task
                with contextlib.suppress(OSError):  # its death shows below
                    free.send(task)
            if not busy:
                return
            ready: Any = wait(list(busy))[0]
            task = busy.pop(ready)
            try:
                result, error = ready.recv()
            except (EOFError, OSError):
                raise _died(workers[ready], name(task)) from None
            if error:
                raise error
            yield task, result
    finally:
        _stop(workers, busy)


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(
    work: Callable[[Any], Any], workers: dict[Connection, BaseProcess]
) -> Connection:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(work, theirs, [ours, *workers]))
    with theirs, _signals_blocked():
        process.start()
        workers[ours] = process
    return ours


def _serve(
    work: Callable[[Any], Any], parent: Connection, inherited: list[Connection]
) -> None:
    for each in inherited:  # or it would not notice when the parent has gone
        each.close()
    # A terminal sends Ctrl-C and SIGHUP to everyone, and the parent decides what comes of them.
    for number in signal.SIGINT, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt, EOFError, OSError):
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
            while True:
                task = parent.recv()
                try:
                    answer: tuple[Any, Exception | None] = work(task), None
                except Exception as error:
                    answer = None, error
                sys.stdout.flush()
                parent.send(answer)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _died(process: BaseProcess, task: str) -> UsageError:
    process.join(_GRACE)
    status = process.exitcode or 0
    names = {-each.value: each.name for each in signal.Signals}
    how = f"died of {names[status]}" if status in names else f"ended with {status}"
    advice = "; if memory ran out, lower --jobs" if status == -signal.SIGKILL else ""
    return UsageError(f"the process that ran {task} {how}{advice}")


def _stop(workers: dict[Connection, BaseProcess], busy: Iterable[Connection]) -> None:
    with _signals_blocked():
        for each in busy:
            workers[each].terminate()
        for each in workers:
            each.close()
        deadline = time.monotonic() + _GRACE
        for process in workers.values():
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()
