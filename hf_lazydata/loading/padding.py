"""Columns to the arrays of a batch."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hf_lazydata.base.chunks import IGNORED
from hf_lazydata.base.ragged import Array, Ragged, offsets_of
from hf_lazydata.errors import InputError
from hf_lazydata.rows.rows import Columns


def _wide(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Models index their embeddings with int64."""
    return np.dtype(np.int64) if dtype.kind in "iu" else dtype


@cache
def _staircase(width: int) -> Array:
    return np.tri(width + 1, width, -1, dtype=bool)


def presence(lengths: Array, width: int | None = None) -> Array:
    """Where rows of these lengths have values."""
    width = int(lengths.max(initial=0)) if width is None else width
    # NumPy is slow to broadcast over short rows.
    return _staircase(width).take(lengths, axis=0) if width <= 128 else np.arange(width) < lengths[:, None]


def padded(rows: Ragged, fill: float, width: int | None = None) -> Array:
    """Padded on the right, to `width` or else to the longest row."""
    lengths, dtype = rows.lengths, _wide(rows.values.dtype)
    width = int(lengths.max(initial=0)) if width is None else width
    if len(rows.values) == len(rows) * width:
        return rows.values.astype(dtype).reshape(len(rows), width)
    array = np.full((len(rows), width), fill, dtype)
    array[presence(lengths, width)] = rows.values
    return array


def _with_boundaries(batch: dict[str, Any], sequences: Ragged, lengths: Array) -> dict[str, Any]:
    """What transformers needs to keep packed sequences apart. A row's padding is one more sequence.

    It finds them from the positions only where there is no attention mask and no cache.
    """
    if not np.array_equal(np.diff(offsets_of(sequences.values)[sequences.offsets]), lengths):
        raise InputError("A row's seq_lengths do not add up to its length. Was it cut or padded after it was packed?")
    shape = batch["input_ids"].shape
    sizes = np.insert(sequences.values.astype(np.int64), sequences.offsets[1:], shape[1] - lengths)
    sizes = sizes[sizes > 0]
    bounds = offsets_of(sizes)
    positions = (np.arange(bounds[-1]) - bounds[:-1].repeat(sizes)).reshape(shape)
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
        sequences = columns.get("seq_lengths") if self.main == "input_ids" else None
        columns = {name: values for name, values in columns.items() if values is not sequences}
        main = columns.get(self.main or "")
        if self.add_labels and main is not None:
            columns = {**columns, "labels": main}
        fills = {self.main: self.pad_id, "labels": IGNORED}
        batch = {
            name: padded(values, fills.get(name, 0))
            if isinstance(values, Ragged)
            else values.astype(_wide(values.dtype))
            for name, values in columns.items()
        }
        if isinstance(sequences, Ragged) and isinstance(main, Ragged):
            return _with_boundaries(batch, sequences, main.lengths)
        if self.add_mask and isinstance(main, Ragged):
            batch["attention_mask"] = presence(main.lengths).astype(np.int64)
        return batch
