"""Which rows each rank gets at each step. What all ranks have consumed is always a prefix of the epoch's order."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from hf_lazydata.base.keys import Key, key_of
from hf_lazydata.base.order import Order, Permutation
from hf_lazydata.base.ragged import Array, offsets_of

ROWS_AT_ONCE = 1 << 14


class Step(NamedTuple):
    rows: Array
    position: int  # in the epoch, once every rank has taken this step
    bucket: int = 0


class Schedule(Protocol):
    @property
    def settings(self) -> dict[str, object]:
        """What a position depends on, besides the data and the epoch."""

    def __len__(self) -> int: ...

    def steps(self, epoch: int, position: int) -> Iterator[Step]: ...


@dataclass(frozen=True)
class Seat:
    """The order, and this rank's place among those that share it."""

    shuffle: bool
    seed: int
    rank: int
    world_size: int

    def order(self, size: int, *key: Key) -> Permutation | None:
        return Permutation(size, self.seed, *key) if self.shuffle else None


@dataclass(frozen=True)
class EvenBatches:
    """`batch_size` rows for each rank. A position counts rows, so it holds for any batch size and world size."""

    count: int
    batch_size: int
    drop_last: bool
    seat: Seat
    order: Callable[[int], Order | None]  # of an epoch

    @property
    def settings(self) -> dict[str, object]:
        return {"batch_sizes": None}

    def __len__(self) -> int:
        whole, rest = divmod(self.count, self.batch_size * self.seat.world_size)
        return whole + bool(rest and not self.drop_last)

    def _ranges(self, position: int) -> Iterator[tuple[int, int, int]]:
        """This rank's start and stop in the order, and the step's end."""
        rank, ranks = self.seat.rank, self.seat.world_size
        full = self.batch_size * ranks
        while (left := self.count - position) >= (full if self.drop_last else 1):
            size = min(left, full)
            if not self.drop_last and 0 < left - size < ranks and self.batch_size > 1:
                size = left - ranks  # leaves a row for every rank in the last step
            start, stop = position + rank * size // ranks, position + (rank + 1) * size // ranks
            # With fewer rows left than ranks, some repeat one from the start, or they would have nothing to learn.
            yield (
                (start, stop, position + size)
                if start < stop
                else (rank % self.count, rank % self.count + 1, position + size)
            )
            position += size

    def steps(self, epoch: int, position: int) -> Iterator[Step]:
        order, ranges = self.order(epoch), self._ranges(position)
        while window := list(islice(ranges, max(1, ROWS_AT_ONCE // self.batch_size))):
            starts, stops, _ = np.array(window).T
            ends = np.cumsum(stops - starts)
            positions = np.arange(ends[-1]) + np.repeat(stops - ends, stops - starts)
            rows = order[positions] if order else positions
            for (start, stop, after), end in zip(window, ends.tolist(), strict=True):
                yield Step(rows[end - (stop - start) : end], after)


class BucketBatches:
    """Each batch comes from one length bucket: `sizes[b]` rows of bucket `b`. `buckets` gives each row's.

    A position counts batches, so it holds for any world size.
    """

    def __init__(self, buckets: Array, sizes: Sequence[int], seat: Seat) -> None:
        self._sizes, self._seat = list(sizes), seat
        ends = np.cumsum(np.bincount(buckets, minlength=len(sizes)))
        self._members = np.split(np.argsort(buckets, kind="stable"), ends[:-1])
        self._firsts = offsets_of(
            [math.ceil(len(rows) / size) for rows, size in zip(self._members, sizes, strict=True)]
        )

    @property
    def settings(self) -> dict[str, object]:
        return {"batch_sizes": key_of(self._sizes, self._firsts.tolist())[:16]}

    def __len__(self) -> int:
        return math.ceil(int(self._firsts[-1]) / self._seat.world_size)

    def _batches(self, epoch: int, position: int) -> Iterator[tuple[int, Array]]:
        def shuffled(values: Array, *key: Key) -> Array:
            order = self._seat.order(len(values), epoch, *key)
            return values[order[np.arange(len(values))]] if order else values

        members = [shuffled(rows, bucket) for bucket, rows in enumerate(self._members)]
        numbers = shuffled(np.arange(self._firsts[-1]))
        if self._seat.shuffle and len(full := np.flatnonzero(~np.isin(numbers, self._firsts[1:] - 1))):
            numbers[[full[-1], -1]] = numbers[[-1, full[-1]]]  # a full batch comes last, for the ranks to share out
        numbers = numbers[position:]
        buckets = self._firsts.searchsorted(numbers, "right") - 1
        for bucket, number in zip(buckets.tolist(), (numbers - self._firsts[buckets]).tolist(), strict=True):
            yield bucket, members[bucket][number * self._sizes[bucket] : (number + 1) * self._sizes[bucket]]

    def steps(self, epoch: int, position: int) -> Iterator[Step]:
        ranks, batches = self._seat.world_size, self._batches(epoch, position)
        while step := list(islice(batches, ranks)):
            position += len(step)
            while len(step) < ranks:  # in the last step, the largest batches are halved until every rank has one
                bucket, rows = step.pop(max(range(len(step)), key=lambda index: len(step[index][1])))
                step += [(bucket, half) for half in (np.array_split(rows, 2) if len(rows) > 1 else [rows, rows])]
            bucket, rows = step[self._seat.rank]
            yield Step(rows, position, bucket)


class AnewEachEpoch:
    """For rows whose lengths change with the epoch. Its length is that of the first."""

    def __init__(self, schedule_of: Callable[[int], Schedule]) -> None:
        self._first, self._schedule_of = schedule_of(0), lru_cache(1)(schedule_of)

    @property
    def settings(self) -> dict[str, object]:
        return self._first.settings

    def __len__(self) -> int:
        return len(self._first)

    def steps(self, epoch: int, position: int) -> Iterator[Step]:
        return (self._schedule_of(epoch) if epoch else self._first).steps(epoch, position)
