"""Work done ahead on threads, delivered in order."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from threading import Event
from typing import TypeVar

from hf_lazydata.threads import ordered_map

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(
    make: Callable[[list[Item]], Iterator[Result]], items: Iterator[Item], threads: int, ahead: int
) -> Generator[Result, None, None]:
    """A result for each item, with at most `ahead` waiting. Closing it stops the threads.

    `make` gets several items at once, because handing over between threads costs more than a small batch does.
    """
    size = max(1, ahead // max(threads + 1, 2))
    groups = iter(lambda: list(islice(items, size)), [])
    if not threads:
        yield from chain.from_iterable(map(make, groups))
        return
    stopped = Event()

    def make_all(group: list[Item]) -> tuple[list[Result], Exception | None]:
        results = []
        try:
            for result in make(group):
                results.append(result)
                if stopped.is_set():
                    break
        except Exception as error:
            return results, error
        return results, None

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
