"""Work done ahead on threads, delivered in order."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from threading import Event
from typing import TypeVar

from hf_lazydata.threads import ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    make: Callable[[Item], Result], items: Iterator[Item], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """`map(make, items)`, with at most `ahead` results waiting. Closing it stops the threads."""
    if not threads:
        yield from map(make, items)
        return
    # Handing over between threads costs more than a small batch does, so each task makes several.
    size = max(1, ahead // (threads + 1))
    stopped = Event()

    def make_all(group: list[Item]) -> tuple[list[Result], Exception | None]:
        results = []
        try:
            for item in group:
                if not stopped.is_set():
                    results.append(make(item))
        except Exception as error:
            return results, error
        return results, None

    groups = iter(lambda: list(islice(items, size)), [])
    with (
        ThreadPoolExecutor(threads, "hf_lazydata-loader") as pool,
        closing(ordered_map(make_all, groups, pool, max(1, ahead // size - 1))) as done,
    ):
        try:
            for results, error in done:
                yield from results
                if error:
                    raise error
        finally:
            stopped.set()
