"""Rows of different lengths in one flat array.

Row operations view each row as one Arrow binary value and use Arrow's kernels, so they run at the speed of a memory
copy for short and long rows alike, and release the GIL.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
IdType = str | type | np.dtype[Any]  # a NumPy type as users name one


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    if isinstance(lengths, list):
        return np.fromiter(accumulate(lengths, initial=0), np.int64, len(lengths) + 1)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def runs(offsets: Array, limit: int) -> Iterable[tuple[int, int]]:
    """Consecutive ranges of rows that hold at most `limit` values each. A longer row stands alone."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(np.searchsorted(offsets, int(offsets[start]) + limit, side="right")) - 1)
        yield start, stop
        start = stop


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. Offsets run from 0 to `len(values)`."""

    values: Array
    offsets: Array

    @classmethod
    def single(cls, values: Array) -> "Ragged":
        return cls(values, np.array([0, len(values)]))

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        offsets = offsets_of([len(row) for row in rows])
        return cls(np.fromiter(chain.from_iterable(rows), np.uint32, offsets[-1]), offsets)

    @classmethod
    def from_arrays(cls, rows: Sequence[Array], if_empty: DTypeLike) -> "Ragged":
        """Empty rows have no say in the type, which is `if_empty` where there are no others."""
        values = np.concatenate([row for row in rows if len(row)] or [np.empty(0, if_empty)])
        return cls(values, offsets_of([len(row) for row in rows]))

    @classmethod
    def from_arrow(cls, rows: pa.Array) -> "Ragged":
        """A view of an Arrow list array."""
        offsets = rows.offsets.to_numpy()
        return cls(
            rows.values.to_numpy(False)[offsets[0] : offsets[-1]], offsets - offsets[0] if offsets[0] else offsets
        )

    @classmethod
    def from_binary(cls, rows: pa.Array, dtype: DTypeLike = np.uint8) -> "Ragged":
        """A view of the bytes of an Arrow large_binary or large_string array."""
        _, offsets_buffer, data = rows.buffers()
        offsets = np.frombuffer(offsets_buffer, np.int64, len(rows) + 1, rows.offset * 8)
        values = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]].view(dtype)
        return cls(values, (offsets - offsets[0]) // values.itemsize)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        if len(parts) == 1:
            return parts[0]
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def rows_at(self, positions: Array) -> Array:
        """The distinct rows that hold the values at `positions`."""
        return np.unique(np.searchsorted(self.offsets, positions, side="right") - 1)

    def astype(self, dtype: DTypeLike) -> "Ragged":
        return Ragged(self.values.astype(dtype, copy=False), self.offsets)

    def to_arrow(self) -> pa.Array:
        return pa.ListArray.from_arrays(pa.array(self.offsets, pa.int32()), pa.array(self.values))

    def to_binary(self) -> pa.Array:
        offsets = self.offsets.astype(np.int64) * self.values.itemsize
        return pa.Array.from_buffers(
            pa.large_binary(), len(self), [None, pa.py_buffer(offsets), pa.py_buffer(self.values)]
        )

    def slice(self, start: int, stop: int) -> "Ragged":
        """A view of rows `start` to `stop`."""
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: Array) -> "Ragged":
        return Ragged.from_binary(self.to_binary().take(rows), self.values.dtype)

    def replace(self, rows: Array, others: "Ragged") -> "Ragged":
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return Ragged.concatenate([self, others]).take(order)

    def clip(self, start: int, stop: int | None) -> "Ragged":
        """`row[start:stop]` of every row."""
        if start == 0 and stop is None:
            return self
        size = self.values.itemsize
        end = len(self.values) if stop is None else stop
        return Ragged.from_binary(pc.binary_slice(self.to_binary(), start * size, end * size), self.values.dtype)

    def wrap(self, prefix: Sequence[int], suffix: Sequence[int]) -> "Ragged":
        """`prefix + row + suffix` of every row."""
        if not prefix and not suffix:
            return self
        before, after, between = (
            pa.scalar(np.array(ids, self.values.dtype).tobytes(), pa.large_binary()) for ids in (prefix, suffix, ())
        )
        joined = pc.binary_join_element_wise(before, self.to_binary(), after, between)
        return Ragged.from_binary(joined, self.values.dtype)


def as_batch(columns: Mapping[str, Ragged]) -> pa.RecordBatch:
    return pa.record_batch({name: column.to_arrow() for name, column in columns.items()})


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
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
    lengths, dtype = rows.lengths, widened(rows.values.dtype)
    width = int(lengths.max(initial=0)) if width is None else width
    if len(rows.values) == len(rows) * width:
        return rows.values.astype(dtype).reshape(len(rows), width)
    array = np.full((len(rows), width), fill, dtype)
    array[presence(lengths, width)] = rows.values
    return array
