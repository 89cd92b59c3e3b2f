"""Columns to the arrays of a batch."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hf_lazydata.loading.rows import Columns
from hf_lazydata.ragged import Array, Ragged

IGNORED = -100  # the label that losses pass over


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


@dataclass(frozen=True)
class Padding:
    main: str | None
    pad_id: int
    add_mask: bool
    add_labels: bool

    def __call__(self, columns: Columns) -> dict[str, Array]:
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
        if self.add_mask and isinstance(main, Ragged):
            batch["attention_mask"] = presence(main.lengths).astype(np.int64)
        return batch
