"""Columns to the arrays of a batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lazydata.base.chunks import IGNORED
from hf_lazydata.base.ragged import Array, Ragged, offsets_of, padded, presence, widened
from hf_lazydata.errors import InputError
from hf_lazydata.rows.rows import Columns
from hf_lazydata.rows.shown import positions_in, with_padding


def sequences_in(columns: Columns) -> Ragged | Array | None:
    """The `seq_lengths` of packed rows. `Trainer` removes those, and leaves the positions."""
    positions = columns.get("position_ids")
    if "seq_lengths" in columns or "attention_mask" in columns or not isinstance(positions, Ragged):
        return columns.get("seq_lengths")
    starts = np.union1d(np.flatnonzero(positions.values == 0), positions.offsets)
    return Ragged(np.diff(starts), starts.searchsorted(positions.offsets))


def _with_boundaries(batch: dict[str, Any], sequences: Ragged, lengths: Array) -> dict[str, Any]:
    """What transformers needs to keep packed sequences apart. A row's padding is one more sequence.

    It finds them from the positions only where there is no attention mask and no cache.
    """
    if not np.array_equal(np.diff(offsets_of(sequences.values)[sequences.offsets]), lengths):
        raise InputError("A row's seq_lengths do not add up to its length. Was it cut or padded after it was packed?")
    shape = batch["input_ids"].shape
    sizes = with_padding(sequences, shape[1] - lengths).values
    bounds, positions = offsets_of(sizes := sizes[sizes > 0]), positions_in(sizes).reshape(shape)
    if "labels" in batch:
        batch["labels"][positions == 0] = IGNORED
    cumulative, longest = bounds.astype(np.int32), int(sizes.max(initial=0))
    flash = {"cu_seq_lens_q": cumulative, "cu_seq_lens_k": cumulative, "max_length_q": longest, "max_length_k": longest}
    return {**batch, "position_ids": positions, **flash, "use_cache": False}


@dataclass(frozen=True)
class Padding:
    main: str | None
    pad_id: int
    add_mask: bool
    add_labels: bool

    def __call__(self, columns: Columns) -> dict[str, Any]:
        sequences = sequences_in(columns) if self.main == "input_ids" else None
        columns = {name: values for name, values in columns.items() if values is not sequences}
        main = columns.get(self.main or "")
        if self.add_labels and main is not None:
            columns = {**columns, "labels": main}
        fills = {self.main: self.pad_id, "labels": IGNORED}
        batch = {
            name: padded(values, fills.get(name, 0))
            if isinstance(values, Ragged)
            else values.astype(widened(values.dtype))
            for name, values in columns.items()
        }
        if self.add_labels and main is not None and "attention_mask" in batch:
            batch["labels"] = np.where(batch["attention_mask"], batch["labels"], IGNORED)
        if isinstance(sequences, Ragged) and isinstance(main, Ragged):
            return _with_boundaries(batch, sequences, main.lengths)
        if self.add_mask and isinstance(main, Ragged):
            batch["attention_mask"] = presence(main.lengths).astype(np.int64)
        return batch
