"""Instances of a fast engine, one for each thread at work, in bounded memory.

An instance caches every word that it meets and never forgets one. It does not tell how large that cache is, so the
process's memory is watched instead, and instances are made anew once that has grown past the budget.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import psutil

Instance = TypeVar("Instance")
Result = TypeVar("Result")

BUDGET_PER_THREAD = 215_000_000
# What new instances may take in any case, so that memory which others hold cannot have them renewed all the time.
LEAST_ROOM = 40_000_000


class Instances(Generic[Instance]):
    def __init__(self, make: Callable[[], Instance], threads: int) -> None:
        self._make = make
        self._process = psutil.Process()
        self._budget = self._limit = self._memory() + BUDGET_PER_THREAD * max(threads, 2)
        self._idle = [make()]

    def _memory(self) -> int:
        memory = self._process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def _take(self) -> Instance:
        try:
            return self._idle.pop()
        except IndexError:
            return self._make()

    def run(self, use: Callable[[Instance], Result]) -> Result:
        instance = self._take()
        result = use(instance)
        if self._memory() <= self._limit:
            self._idle.append(instance)
        else:
            del instance
            self._limit = max(self._budget, self._memory() + LEAST_ROOM)
        return result
