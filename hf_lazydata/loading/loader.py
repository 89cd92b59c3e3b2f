"""`Loader`: shuffled, padded, prefetched and resumable batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.loading.batches import BaseLoader, LoaderOptions
from hf_lazydata.loading.padding import Padding
from hf_lazydata.loading.schedule import BucketBatches, EvenBatches, Schedule, Seat, Step
from hf_lazydata.options import takes, whole_numbers
from hf_lazydata.rows.dataset import Data, random_rows
from hf_lazydata.rows.rows import Columns, lengths_for


def _by_length(lengths: Array, max_tokens: int, width: int, seat: Seat) -> Schedule:
    if (longest := int(lengths.max())) > max_tokens:
        raise InputError(f"A row has {longest:,} tokens, more than max_tokens={max_tokens}. Raise it, or pass max_len.")
    bounds, buckets = np.unique(np.clip(-(-lengths // width) * width, 1, max(longest, 1)), return_inverse=True)
    return BucketBatches(buckets, (max_tokens // bounds).tolist(), seat)


@dataclass(frozen=True, kw_only=True)
class BatchOptions(LoaderOptions):
    """
    Attributes:
        batch_size: Rows in a batch, on each rank.
        max_tokens: In place of `batch_size`: batch rows of like length, as many as fit this many padded tokens.
        bucket_width: How much the lengths in such a batch may differ.
        drop_last: Leave out the last step if it is not full.
        max_len: Leave out longer rows; `skipped` counts them.
        pad_id: Pads rows of different lengths, which then come with an `attention_mask`.
        labels: Whether to add `labels` to data without them: the ids, with -100 at padding. By default, where rows
            are padded.
    """

    batch_size: int | None = field(default=None, kw_only=False)
    max_tokens: int | None = None
    bucket_width: int = 8
    drop_last: bool = False
    max_len: int | None = None
    pad_id: int = 0
    labels: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_tokens is not None and (self.batch_size is not None or self.drop_last):
            raise OptionError("max_tokens decides the size of each batch. Leave batch_size and drop_last out.")
        whole_numbers(self, "batch_size" if self.max_tokens is None else "max_tokens", "bucket_width")
        whole_numbers(self, "pad_id", least=-(2**63))
        if self.max_len is not None:
            whole_numbers(self, "max_len")


class Loader(BaseLoader):
    """Batches of a `Dataset`, a store or a mixture, as dicts of arrays with integers as int64.

    >>> loader = lazy.Loader(blocks, 4, seed=0)
    >>> for epoch in range(loader.epoch, 2):
    ...     loader.set_epoch(epoch)
    ...     print([batch["input_ids"].shape for batch in loader])
    [(4, 64), (3, 64)]
    [(4, 64), (3, 64)]
    """

    @takes(BatchOptions)
    def __init__(self, data: Data, options: BatchOptions) -> None:
        self._start(data, options)

    def _start(self, data: Data, options: BatchOptions) -> None:
        rows, self.skipped = random_rows(data), 0
        self._max_len, labels = options.max_len, options.labels
        if self._max_len is not None:
            rows, self.skipped = rows.within(self._max_len)
        self._rows, count = rows, len(rows)
        is_unlabelled = rows.main == "input_ids" and not {"labels", "label"} & set(rows.names)
        add_labels = is_unlabelled and (rows.is_ragged if labels is None else labels)
        add_mask = rows.is_ragged and "attention_mask" not in rows.names
        self._padding = Padding(rows.main, options.pad_id, add_mask, add_labels)
        self._is_bucketed = options.max_tokens is not None
        schedule: Schedule
        if options.max_tokens is None:
            schedule = EvenBatches(count, options.batch_size or 0, options.drop_last, options.seat)
        else:
            lengths = lengths_for("max_tokens", rows)
            schedule = _by_length(lengths, options.max_tokens, options.bucket_width, options.seat)
        if not len(schedule):
            raise InputError(f"{count:,} rows do not fill one step. Lower batch_size, or pass drop_last=False.")
        super().__init__(schedule, options)

    def _identity(self) -> dict[str, object]:
        return {"max_len": self._max_len, "data": self._rows.digest}

    def _take(self, indices: Array, epoch: int) -> Columns:
        # The buckets hold the first epoch's rows, so a mixture has to keep to those.
        return self._rows.take(indices, 0 if self._is_bucketed else epoch)

    def _origins(self, rows: Array, epoch: int) -> list[Any]:
        return self._rows.origins(rows, 0 if self._is_bucketed else epoch)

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
