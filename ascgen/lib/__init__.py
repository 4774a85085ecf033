"""Helpers for kernels, written in the DSL itself. Use them as `from ascgen import lib`."""

from ascgen.lib.moves import move
from ascgen.lib.ranks import sum_ranks, sync_peers, sync_ranks
from ascgen.lib.work import share

__all__ = ["move", "share", "sum_ranks", "sync_peers", "sync_ranks"]


def __dir__() -> list[str]:
    """The modules here are not for users, and hints should not offer them."""
    return __all__
