"""Batches of pairs from one bucket, padded to its size."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hf_lazydata.base.chunks import IGNORED
from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, presence
from hf_lazydata.loading.batches import BaseLoader, LoaderOptions
from hf_lazydata.loading.schedule import BucketBatches, Step
from hf_lazydata.parallel.buckets import Bucket, bucket_of
from hf_lazydata.parallel.coding import Markers
from hf_lazydata.parallel.options import SIDES
from hf_lazydata.stores.column import Column


class PairLoader(BaseLoader):
    """A loader with `len`, `set_epoch`, `state_dict` and `load_state_dict`. docs/parallel-text.md shows its batches."""

    dropped: dict[str, int]  # of a validation loader

    def __init__(
        self,
        columns: Mapping[str, Column],
        buckets: Sequence[Bucket],
        sizes: Sequence[int],
        markers: Markers,
        options: LoaderOptions,
    ) -> None:
        self._columns, self._buckets, self.batch_sizes, self._markers = columns, buckets, sizes, markers
        self._sides = [[name for name in columns if name.startswith(side)] for side in SIDES]
        assigned = bucket_of(buckets, *(columns[side].all_lengths() for side in SIDES))
        super().__init__(BucketBatches(assigned.astype(np.min_scalar_type(len(buckets))), sizes, options.seat), options)

    def _identity(self) -> dict[str, object]:
        return {"data": key_of([records.digest for records in self._columns.values()], self._buckets)}

    def _side(self, names: list[str], rows: Array, width: int) -> tuple[Array, Array]:
        """The ids by row, position and factor, with anything after each row's end, and the lengths."""
        found = [self._columns[name].windows(rows, width) for name in names]
        ids = found[0][0][..., None] if len(found) == 1 else np.stack([ids for ids, _ in found], axis=-1)
        return ids, found[0][1]

    def _batch(self, sides: list[tuple[Array, Array]], bucket: int) -> dict[str, Any]:
        markers, count = self._markers, self.batch_sizes[bucket]
        source_width, width = self._buckets[bucket]
        (ids, source_length), (outputs, target_length) = sides
        real, factors = len(ids), outputs.shape[2]
        source = np.full((count, source_width, ids.shape[2]), markers.pad, np.int64)
        np.copyto(source[:real], ids[:, :source_width], where=presence(source_length, source_width)[..., None])
        present = presence(target_length, width)
        labels = np.full((count, width), IGNORED, np.int64)
        np.copyto(labels[:real], outputs[:, :width, 0], where=present)
        target = np.full((count, width, factors), markers.pad, np.int64)
        target[:, 0] = markers.start or 0
        np.copyto(target[:real, 1:, 0], outputs[:, : width - 1, 0], where=present[:, 1:])
        batch = {"source": source, "target": target, "labels": labels}
        if factors > 1:
            # A word's factors are predicted a step after the word, and so are fed two steps after it.
            late = np.concatenate([target[:real, :1, 1:], outputs[:, : width - 1, 1:]], axis=1)
            batch["target_factor_labels"] = np.full((count, width, factors - 1), IGNORED, np.int64)
            np.copyto(batch["target_factor_labels"][:real], late, where=present[..., None])
            np.copyto(target[:real, 1:, 1:], late[:, :-1], where=present[:, :-1, None])
        filler = np.zeros(count, bool)
        if real < count:  # a filler row is one end token long
            source[real:, 0], filler[real:] = markers.end, True
            source_length, target_length = (np.pad(each, (0, count - real), constant_values=1) for _, each in sides)
        ratio = np.divide(source_length, np.maximum(target_length, 1), dtype=np.float32)
        return batch | {
            "source_length": source_length,
            "target_length": target_length,
            "length_ratio": ratio,
            "filler": filler,
        }

    def _batches(self, steps: list[Step], epoch: int) -> Iterator[dict[str, Any]]:
        rows = np.concatenate([step.rows for step in steps])
        widths = self._buckets[max(step.bucket for step in steps)]
        sides = [self._side(names, rows, width) for names, width in zip(self._sides, widths, strict=True)]
        stop = 0
        for step in steps:
            start, stop = stop, stop + len(step.rows)
            yield self._batch([(ids[start:stop], lengths[start:stop]) for ids, lengths in sides], step.bucket)
