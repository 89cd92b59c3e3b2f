"""Rows as the shards of an `IterableDataset`, and how those are shared out among workers and ranks."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.releases import ArrowExamplesIterable


class Rank(int):
    """In place of a worker's index. Ranks have to end together, so one that is a row short repeats a row."""


def _between(parts: Sequence[range], start: int, stop: int) -> list[range]:
    """Of their rows laid end to end."""
    chosen = []
    for part in parts:
        if own := part[max(start, 0) : max(stop, 0)]:
            chosen.append(own)
        start, stop = start - len(part), stop - len(part)
    return chosen


def _dealt(tables: Iterable[pa.Table], rank: int, ranks: int) -> Iterator[pa.Table]:
    count, first = 0, None
    for table in tables:
        first = table.slice(0, 1) if first is None else first
        if len(own := np.arange((rank - count) % ranks, len(table), ranks)):
            yield table.take(own)
        count += len(table)
    if 0 < count % ranks <= rank:
        yield first


class Shards(ArrowExamplesIterable):  # type: ignore[misc]
    """`parts` are ranges of a store's rows, which are divided exactly; or else pieces of input, of unknown rows.

    Pieces that one consumer has are read as one text, so that blocks run on from each to the next. `is_share` marks
    what one rank or worker got. The readers that `shuffle` divides that among get whole parts, so that no two of them
    fetch the same shard.

    Attributes:
        rows: The `MadeRows` that they are parts of.
    """

    def __init__(
        self,
        rows: Any,
        parts: Sequence[Any],
        count: int | None = None,
        seats: Sequence[Any] = (),
        is_share: bool = False,
    ) -> None:
        self.rows, self._parts, self._seats, self._is_share = rows, list(parts), seats, is_share
        self._count = len(parts) if count is None else count
        self._are_rows = all(isinstance(part, range) for part in parts)
        # datasets resumes by the items of a list among the arguments.
        super().__init__(self._tables, {"parts": self._parts if self._are_rows and parts else tuple(parts)})

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.rows, self._parts, self._count, self._seats, self._is_share)

    def _tables(self, parts: Sequence[Any]) -> Iterator[tuple[int, pa.Table]]:
        read: Callable[[Any], Iterator[pa.Table]] = self.rows.shown_tables
        tables = (table for part in (parts if self._are_rows else [parts]) for table in read(part))
        for rank, ranks in self._seats:
            tables = _dealt(tables, rank, ranks)  # type: ignore[assignment]
        return enumerate(tables)

    def _init_state_dict(self) -> Any:
        (state := super()._init_state_dict())["type"] = ArrowExamplesIterable.__name__
        return state

    @property
    def num_shards(self) -> int:
        return self._count

    @property
    def is_whole(self) -> bool:
        return not self._seats and self._parts == list(self.rows.parts())

    def reshard_data_sources(self) -> "Shards":
        return self

    def shuffle_data_sources(self, generator: np.random.Generator) -> "Shards":
        order = copy.deepcopy(generator).permutation(len(self._parts))
        return Shards(self.rows, [self._parts[index] for index in order], self._count, self._seats, self._is_share)

    def shard_data_sources(self, num_shards: int, index: int, contiguous: bool = True) -> "Shards":
        if not self._are_rows:
            if isinstance(index, Rank) and len(self._parts) < num_shards:
                return Shards(self.rows, self._parts, 1, [*self._seats, (int(index), num_shards)])
            own = self.split_shard_indices_by_worker(num_shards, index, contiguous)
            parts = self._parts if self._seats and own else [self._parts[each] for each in own]
            return Shards(self.rows, parts, len(own), self._seats)
        if self._is_share and contiguous:
            size = len(self._parts)
            return Shards(self.rows, self._parts[size * index // num_shards : size * (index + 1) // num_shards])
        # All depends on the numbers of rows alone, so that the workers of every rank make equally many batches.
        total, shares = sum(map(len, self._parts)), num_shards
        shares = shares if isinstance(index, Rank) else max(min(shares, self._count), 1)
        parts = _between(self._parts, total * index // shares, total * (index + 1) // shares)
        if isinstance(index, Rank) and sum(map(len, parts)) * shares < total:
            parts += _between(self._parts, total * index // shares - 1, total * index // shares) or [
                self._parts[-1][-1:]
            ]
        return Shards(self.rows, parts, -(-self._count // shares), is_share=not contiguous)


def shards_behind(stream: Any) -> Shards | None:
    """Ours, if an `IterableDataset` is made of them alone."""
    iterable = stream._ex_iterable
    while iterable is not None and not isinstance(iterable, Shards):
        iterable = getattr(iterable, "ex_iterable", None)
    return iterable
