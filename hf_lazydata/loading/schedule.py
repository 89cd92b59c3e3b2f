"""Which rows each rank gets at each step. What all ranks have consumed is always a prefix of the epoch's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from hf_lazydata.order import Permutation
from hf_lazydata.ragged import Array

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
class Place:
    """The order, and this rank's place among those that share it."""

    shuffle: bool
    seed: int
    rank: int
    world_size: int

    def order(self, size: int, *key: object) -> Permutation | None:
        return Permutation(size, self.seed, *key) if self.shuffle else None


@dataclass(frozen=True)
class EvenBatches:
    """`batch_size` rows for each rank. A position counts rows, so it holds for any batch size and world size."""

    count: int
    batch_size: int
    drop_last: bool
    place: Place

    @property
    def settings(self) -> dict[str, object]:
        return {"batch_sizes": None}

    def __len__(self) -> int:
        whole, rest = divmod(self.count, self.batch_size * self.place.world_size)
        return whole + bool(rest and not self.drop_last)

    def _ranges(self, position: int) -> Iterator[tuple[int, int, int]]:
        """This rank's start and stop in the order, and the step's end."""
        rank, ranks = self.place.rank, self.place.world_size
        full = self.batch_size * ranks
        while (left := self.count - position) >= (full if self.drop_last else 1):
            size = min(left, full)
            if not self.drop_last and 0 < left - size < ranks and self.batch_size > 1:
                size = left - ranks  # leaves a row for every rank in the last step
            yield position + rank * size // ranks, position + (rank + 1) * size // ranks, position + size
            position += size

    def steps(self, epoch: int, position: int) -> Iterator[Step]:
        order, ranges = self.place.order(self.count, epoch), self._ranges(position)
        while window := list(islice(ranges, max(1, ROWS_AT_ONCE // self.batch_size))):
            starts, stops, _ = np.array(window).T
            ends = np.cumsum(stops - starts)
            positions = np.arange(ends[-1]) + np.repeat(stops - ends, stops - starts)
            rows = order[positions] if order else positions
            for (start, stop, after), end in zip(window, ends.tolist(), strict=True):
                yield Step(rows[end - (stop - start) : end], after)
