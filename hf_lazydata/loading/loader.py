"""`Loader`: shuffled, padded, prefetched and resumable batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.loading.batches import Batches, LoaderOptions
from hf_lazydata.loading.buckets import BucketBatches
from hf_lazydata.loading.lengths import lengths_for, origins
from hf_lazydata.loading.mixing import within
from hf_lazydata.loading.padding import Padding
from hf_lazydata.loading.rows import Columns, rows_of
from hf_lazydata.loading.schedule import EvenBatches, Place, Schedule, Step
from hf_lazydata.options import names, pick, refuse_unknown, whole_number
from hf_lazydata.ragged import Array

OWN_OPTIONS = ("max_tokens", "bucket_width", "drop_last", "max_len", "pad_id", "labels")


def _by_length(lengths: Array, max_tokens: int, width: int, place: Place) -> Schedule:
    if (longest := int(lengths.max())) > max_tokens:
        raise InputError(f"A row has {longest:,} tokens, more than max_tokens={max_tokens}. Raise it, or pass max_len.")
    bounds, buckets = np.unique(np.clip(-(-lengths // width) * width, 1, max(longest, 1)), return_inverse=True)
    return BucketBatches(buckets, (max_tokens // bounds).tolist(), place)


class Loader(Batches):
    """Batches of a `Dataset`, a store or a mixture, as dicts of arrays with integers as int64.

    >>> loader = lazy.Loader(dataset, 32, tensors="torch")
    >>> for epoch in range(loader.epoch, 3):
    ...     loader.set_epoch(epoch)
    ...     for batch in loader:
    ...         model(**batch)

    Args:
        batch_size: Rows in a batch, on each rank.
        max_tokens: In place of `batch_size`: batch rows of like length, as many as fit this many padded tokens.
        bucket_width: How much the lengths in such a batch may differ.
        drop_last: Leave out the last step if it is not full.
        max_len: Leave out longer rows; `skipped` counts them.
        pad_id: Pads rows of different lengths, which then come with an `attention_mask`.
        labels: Whether to add `labels` to data without them: the ids, with -100 at padding. By default, where rows
            are padded.
        **options: The fields of `LoaderOptions`.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        bucket_width: int = 8,
        drop_last: bool = False,
        max_len: int | None = None,
        pad_id: int = 0,
        labels: bool | None = None,
        **options: Any,
    ) -> None:
        refuse_unknown(options, [*names(LoaderOptions), *OWN_OPTIONS], "Loader()")
        settings = pick(LoaderOptions, options)
        rows, self.skipped = rows_of(data), 0
        self._max_len = None if max_len is None else whole_number("max_len", max_len)
        if self._max_len is not None:
            rows, self.skipped = within(rows, self._max_len)
        self._rows, count = rows, len(rows)
        is_unlabelled = rows.main == "input_ids" and not {"labels", "label"} & set(rows.names)
        add_labels = is_unlabelled and (rows.is_ragged if labels is None else labels)
        add_mask = rows.is_ragged and "attention_mask" not in rows.names
        self._padding = Padding(rows.main, whole_number("pad_id", pad_id, -(2**63)), add_mask, add_labels)
        schedule: Schedule
        if max_tokens is None:
            schedule = EvenBatches(count, whole_number("batch_size", batch_size), drop_last, settings.place)
        elif batch_size is not None or drop_last:
            raise OptionError("max_tokens decides the size of each batch. Leave batch_size and drop_last out.")
        else:
            lengths = lengths_for("max_tokens", rows)
            budget = whole_number("max_tokens", max_tokens), whole_number("bucket_width", bucket_width)
            schedule = _by_length(lengths, *budget, settings.place)
        self._is_bucketed = max_tokens is not None
        if not len(schedule):
            raise InputError(f"{count:,} rows do not fill one step. Lower batch_size, or pass drop_last=False.")
        super().__init__(schedule, settings)

    def _identity(self) -> dict[str, object]:
        return {"max_len": self._max_len, "data": self._rows.digest}

    def _take(self, indices: Array, epoch: int) -> Columns:
        # The buckets hold the first epoch's rows, so a mixture has to keep to those.
        return self._rows.take(indices, 0 if self._is_bucketed else epoch)

    def _origins(self, rows: Array, epoch: int) -> list[Any]:
        return origins(self._rows, rows, 0 if self._is_bucketed else epoch)

    def _batches(self, steps: list[Step], epoch: int) -> Iterator[dict[str, Any]]:
        if not self._rows.is_even or "seq_lengths" in self._rows.names:
            yield from (self._padding(self._take(step.rows, epoch)) for step in steps)
            return
        # Rows that need no padding are read and converted for all steps at once.
        arrays = self._padding(self._take(np.concatenate([step.rows for step in steps]), epoch))
        stop = 0
        for step in steps:
            start, stop = stop, stop + len(step.rows)
            yield {name: array[start:stop] for name, array in arrays.items()}
