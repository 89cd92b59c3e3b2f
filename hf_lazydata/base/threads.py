"""Ordered work on a thread pool, with a bounded number of results in memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice, repeat, takewhile
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], pool: Executor, ahead: int
) -> Generator[Result, None, None]:
    """`map(function, items)`, computed on `pool` at most `ahead` items before the consumer."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def in_background(items: Iterator[Item], ahead: int = 2) -> Generator[Item, None, None]:
    """`items`, made on another thread while the consumer works."""
    yield from islice(items, 1)  # the first may take long, so it is made where Ctrl-C reaches it
    with (
        ThreadPoolExecutor(1, "hf_lazydata-ahead") as pool,
        closing(ordered_map(lambda _: list(islice(items, 1)), repeat(None), pool, ahead)) as made,
    ):
        yield from chain.from_iterable(takewhile(bool, made))


def concurrently(function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 32) -> Iterator[Result]:
    """`map` for calls that wait for the network."""
    with ThreadPoolExecutor(ahead, "hf_lazydata-remote") as pool:
        yield from ordered_map(function, items, pool, ahead)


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
