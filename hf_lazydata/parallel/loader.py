"""Batches of pairs from one bucket, padded to its size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hf_lazydata.hashing import key_of
from hf_lazydata.loading.batches import Batches, LoaderOptions
from hf_lazydata.loading.buckets import BucketBatches
from hf_lazydata.loading.padding import IGNORED, presence
from hf_lazydata.loading.schedule import Step
from hf_lazydata.packing.buckets import Bucket, bucket_of
from hf_lazydata.parallel.coding import Markers
from hf_lazydata.parallel.options import SIDES
from hf_lazydata.ragged import Array, Ragged
from hf_lazydata.stores.records import Records


class PairLoader(Batches):
    """A loader with `len`, `set_epoch`, `state_dict` and `load_state_dict`. docs/parallel-text.md shows its batches."""

    dropped: dict[str, int]  # of a validation loader

    def __init__(
        self,
        columns: Mapping[str, Records],
        buckets: Sequence[Bucket],
        sizes: Sequence[int],
        markers: Markers,
        options: LoaderOptions,
    ) -> None:
        self._columns, self._buckets, self.batch_sizes, self._markers = columns, buckets, sizes, markers
        self._sides = [[name for name in columns if name.startswith(side)] for side in SIDES]
        assigned = bucket_of(buckets, *(columns[side].all_lengths() for side in SIDES))
        super().__init__(
            BucketBatches(assigned.astype(np.min_scalar_type(len(buckets))), sizes, options.place), options
        )

    def _identity(self) -> dict[str, object]:
        return {"data": key_of([records.digest for records in self._columns.values()], self._buckets)}

    def _side(self, factors: list[Ragged], count: int, width: int) -> tuple[Array, Array, Array]:
        """The ids, the lengths, and where there are ids. A filler row is one end token long."""
        lengths = np.ones(count, np.int64)
        lengths[: len(factors[0])] = factors[0].lengths
        present = presence(lengths, width)
        present[len(factors[0]) :] = False
        ids = np.full((count, width, len(factors)), self._markers.pad, np.int64)
        for index, rows in enumerate(factors):
            ids[:, :, index][present] = rows.values
        return ids, lengths, present

    def _batch(self, columns: Mapping[str, Ragged], bucket: int) -> dict[str, Any]:
        markers, count, real = self._markers, self.batch_sizes[bucket], len(columns["source"])
        (source, source_length, _), (ids, target_length, present) = (
            self._side([columns[name] for name in names], count, width)
            for names, width in zip(self._sides, self._buckets[bucket], strict=True)
        )
        source[real:, 0] = markers.end
        batch = {"labels": np.where(present, ids[:, :, 0], IGNORED)}
        target = np.empty_like(ids)
        target[:, 0] = markers.start
        target[:, 1:, 0] = np.where(present[:, 1:], ids[:, :-1, 0], markers.pad)
        if ids.shape[2] > 1:
            # A word's factors are predicted a step after the word, and so are fed two steps after it.
            late = np.concatenate([target[:, :1, 1:], ids[:, :-1, 1:]], axis=1)
            batch["target_factor_labels"] = np.where(present[..., None], late, IGNORED)
            target[:, 1:, 1:] = np.where(present[:, :-1, None], late[:, :-1], markers.pad)
        lengths = {"source_length": source_length, "target_length": target_length}
        ratio = (source_length / target_length).astype(np.float32)
        return {"source": source, "target": target, **batch, **lengths, "length_ratio": ratio, "filler": ~present[:, 0]}

    def _batches(self, steps: list[Step], epoch: int) -> Iterator[dict[str, Any]]:
        rows = np.concatenate([step.rows for step in steps])
        taken = {name: records.take(rows) for name, records in self._columns.items()}
        stop = 0
        for step in steps:
            start, stop = stop, stop + len(step.rows)
            yield self._batch({name: each.slice(start, stop) for name, each in taken.items()}, step.bucket or 0)
