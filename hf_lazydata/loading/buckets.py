"""Batches whose rows come from one length bucket each. A position counts batches, so it holds for any world size."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from hf_lazydata.hashing import key_of
from hf_lazydata.loading.schedule import Place, Step
from hf_lazydata.ragged import Array, offsets_of


class BucketBatches:
    """`sizes[b]` rows of bucket `b` make a batch. `buckets` gives each row's."""

    def __init__(self, buckets: Array, sizes: Sequence[int], place: Place) -> None:
        self._sizes, self._place = list(sizes), place
        ends = np.cumsum(np.bincount(buckets, minlength=len(sizes)))
        self._members = np.split(np.argsort(buckets, kind="stable"), ends[:-1])
        self._firsts = offsets_of(
            [math.ceil(len(rows) / size) for rows, size in zip(self._members, sizes, strict=True)]
        )

    @property
    def settings(self) -> dict[str, object]:
        return {"batch_sizes": key_of(self._sizes, self._firsts.tolist())[:16]}

    def __len__(self) -> int:
        return math.ceil(int(self._firsts[-1]) / self._place.world_size)

    def _batches(self, epoch: int, position: int) -> Iterator[tuple[int, Array]]:
        def shuffled(values: Array, *key: object) -> Array:
            order = self._place.order(len(values), epoch, *key)
            return values[order[np.arange(len(values))]] if order else values

        members = [shuffled(rows, bucket) for bucket, rows in enumerate(self._members)]
        numbers = shuffled(np.arange(self._firsts[-1]))
        if self._place.shuffle and len(full := np.flatnonzero(~np.isin(numbers, self._firsts[1:] - 1))):
            numbers[[full[-1], -1]] = numbers[[-1, full[-1]]]  # a full batch comes last, for the ranks to share out
        numbers = numbers[position:]
        buckets = self._firsts.searchsorted(numbers, "right") - 1
        for bucket, number in zip(buckets.tolist(), (numbers - self._firsts[buckets]).tolist(), strict=True):
            yield bucket, members[bucket][number * self._sizes[bucket] : (number + 1) * self._sizes[bucket]]

    def steps(self, epoch: int, position: int) -> Iterator[Step]:
        ranks, batches = self._place.world_size, self._batches(epoch, position)
        while step := list(islice(batches, ranks)):
            position += len(step)
            while len(step) < ranks:  # in the last step, the largest batches are halved until every rank has one
                bucket, rows = step.pop(max(range(len(step)), key=lambda index: len(step[index][1])))
                step += [(bucket, half) for half in np.array_split(rows, 2)]
            bucket, rows = step[self._place.rank]
            yield Step(rows, position, bucket)
