"""Instances of a fast engine, in bounded memory. More than `count` callers take turns, since making one is slow.

An instance caches every word that it meets and never forgets one. It does not tell how large that cache is, so the
process's memory is watched instead, and all instances are made anew once that has grown past the budget.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

import psutil
import pyarrow as pa

from hf_lazydata.base.machine import memory_budget

Instance = TypeVar("Instance")
Result = TypeVar("Result")

# A single call can add 200 MB beyond it, when tables double.
BUDGET_PER_THREAD = 215_000_000
# What new instances may take in any case, so that memory which others hold cannot have them renewed all the time.
LEAST_ROOM = 150_000_000


def _return_free_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so dropped caches would pile up."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    pa.default_memory_pool().release_unused()


class Instances(Generic[Instance]):
    def __init__(self, make: Callable[[], Instance], count: int, threads: int) -> None:
        self._make, self._count = make, count
        self._begin()
        self._budget = self._limit = self._memory() + min(BUDGET_PER_THREAD * max(threads, 2), memory_budget())
        self._idle = [make()]

    def _begin(self) -> None:
        self._process, self._renewing = psutil.Process(), False
        self._busy: set[int] = set()
        self._changed = threading.Condition()

    def _memory(self) -> int:
        memory = self._process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))

    def run(self, use: Callable[[Instance], Result]) -> Result:
        if self._process.pid != os.getpid():  # the threads that were at work did not survive the fork
            self._begin()
        thread = threading.get_ident()
        with self._changed:
            self._busy.discard(thread)  # Ctrl-C may have cut its last call short
            self._changed.wait_for(lambda: len(self._busy) < (1 if self._renewing else self._count))
            if self._renewing:  # only with all of them gone does the rest of the memory show
                self._idle.clear()
                _return_free_memory()
                self._limit, self._renewing = max(self._budget, self._memory() + LEAST_ROOM), False
                self._changed.notify_all()
            self._busy.add(thread)
            held = [self._idle.pop()] if self._idle else []
        try:
            held = held or [self._make()]
            return use(held[0])
        finally:
            with self._changed:
                self._busy.discard(thread)
                self._idle += held
                held.clear()
                self._renewing = self._renewing or self._memory() > self._limit
                self._changed.notify_all()
