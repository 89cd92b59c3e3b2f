"""`Loader`: shuffled, padded, prefetched and resumable batches."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.loading.batches import BaseLoader, LoaderOptions
from hf_lazydata.loading.padding import Padding
from hf_lazydata.loading.schedule import AnewEachEpoch, BucketBatches, EvenBatches, Schedule, Step
from hf_lazydata.options import takes, whole_numbers
from hf_lazydata.rows.dataset import Data, random_rows
from hf_lazydata.rows.mixing import MixedRows
from hf_lazydata.rows.rows import Rows, lengths_for


def _by_length(lengths: Array, max_tokens: int, options: "BatchOptions") -> Schedule:
    width, seat = options.bucket_width, options.seat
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
    """Batches of a `Dataset`, a store, its stream or a mixture, as dicts of arrays with integers as int64.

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
        self._max_len, self._options = options.max_len, options
        if self._max_len is not None:
            rows, self.skipped = rows.within(self._max_len)
        self._serve(rows, options)

    def _serve(self, rows: Rows, options: BatchOptions) -> None:
        self._rows, count, labels = rows, len(rows), options.labels
        is_unlabelled = rows.main == "input_ids" and not {"labels", "label"} & set(rows.names)
        add_labels = is_unlabelled and (rows.is_ragged if labels is None else labels)
        add_mask = rows.is_ragged and "attention_mask" not in rows.names
        self._padding = Padding(rows.main, options.pad_id, add_mask, add_labels)
        self._seed = int(options.seed) if options.shuffle else None
        schedule: Schedule
        if (max_tokens := options.max_tokens) is None:
            order = partial(rows.order, self._seed)
            schedule = EvenBatches(count, options.batch_size or 0, options.drop_last, options.seat, order)
        elif isinstance(rows, MixedRows):
            schedule = AnewEachEpoch(lambda epoch: _by_length(rows.lengths_in(epoch), max_tokens, options))
        else:
            schedule = _by_length(lengths_for("max_tokens", rows), max_tokens, options)
        if not len(schedule):
            raise InputError(f"{count:,} rows do not fill one step. Lower batch_size, or pass drop_last=False.")
        super().__init__(schedule, options)

    def _identity(self) -> dict[str, object]:
        window = {"shards_at_once": self._rows.window} if self._rows.window and self.options.shuffle else {}
        return {"max_len": self._max_len, "data": self._rows.digest, **window}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from `state`. One from the end of the mixture before this starts this one."""
        before = self._rows.after if isinstance(self._rows, MixedRows) else None
        if before is None or state.get("data") != before.rows.digest:
            super().load_state_dict(state)
            return
        (earlier := copy.copy(self))._serve(before.rows, self._options)
        earlier.load_state_dict(state)
        if earlier.epoch < before.epochs and (
            earlier.epoch < before.epochs - 1 or next(earlier._schedule.steps(earlier.epoch, earlier._position), None)
        ):
            raise OptionError("This state is from within the mixture before this one. Finish that one first.")
        self.epoch, self._position, self._resuming = 0, 0, False

    def _origins(self, rows: Array, epoch: int) -> list[Any]:
        return self._rows.origins(rows, epoch)

    def _batches(self, steps: list[Step], epoch: int) -> Iterator[dict[str, Any]]:
        self._rows.expect(self._seed, epoch, steps[0].position - 1)
        if not self._rows.is_even or {"seq_lengths", "position_ids"} & set(self._rows.names):
            yield from (self._padding(self._rows.take(step.rows, epoch)) for step in steps)
            return
        # Rows that need no padding are read and converted for all steps at once.
        arrays = self._padding(self._rows.take(np.concatenate([step.rows for step in steps]), epoch))
        stop = 0
        for step in steps:
            start, stop = stop, stop + len(step.rows)
            yield {name: array[start:stop] for name, array in arrays.items()}
