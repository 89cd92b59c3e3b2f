"""Instances of a fast engine, one for each thread at work, in bounded memory.

An instance caches every word that it meets and never forgets one. It does not tell how large that cache is, so the
process's memory is watched instead, and an instance is made anew once that has grown past the budget.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import psutil

Instance = TypeVar("Instance")

BUDGET_PER_THREAD = 200_000_000
# An instance lives for at least this much text, so memory that others took cannot slow it to a crawl.
MIN_TEXT_BYTES = 12_000_000


def _private_memory() -> int:
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


class Instances(Generic[Instance]):
    def __init__(self, make: Callable[[], Instance], threads: int) -> None:
        self._make = make
        self._idle = [(make(), 0)]
        self._limit = _private_memory() + BUDGET_PER_THREAD * max(threads, 2)

    @contextmanager
    def borrow(self, text_bytes: int) -> Iterator[Instance]:
        try:
            instance, seen = self._idle.pop()
        except IndexError:
            instance, seen = self._make(), 0
        yield instance
        seen += text_bytes
        if seen < MIN_TEXT_BYTES or _private_memory() < self._limit:
            self._idle.append((instance, seen))
