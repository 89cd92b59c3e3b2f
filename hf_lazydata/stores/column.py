"""Random access to one column of a store, which lies in a series of flat arrays, with no index of it in memory."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.keys import Hash
from hf_lazydata.base.ragged import Array, Ragged, offsets_of, runs
from hf_lazydata.errors import OptionError

ENDS = "ends_document"
CHUNK_VALUES = 1 << 21
# Data up to this size is identified by all its contents, and more by samples.
HASHED_BYTES = 256 << 20
MOST_TOKENS = 2**31 - 1  # in a row of Arrow's
SAMPLES = 2048
ROWS_PER_CALL = 40  # that Python slices in the time of one round of NumPy calls


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def ragged_of(column: pa.Array) -> Ragged:
    """A view of an Arrow array of lists, or of the bytes of strings."""
    if pa.types.is_fixed_size_list(column.type):
        return Ragged(column.flatten().to_numpy(False), np.arange(len(column) + 1) * column.type.list_size)
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return Ragged.from_arrow(column)
    return Ragged.from_binary(column.cast(pa.large_binary()))


def chunks_of(batches: Iterable[pa.RecordBatch], field: str) -> Iterator[Chunk]:
    first = True
    for batch in batches:
        if (column := batch.column(field)).null_count:
            raise OptionError(f"The field {field!r} has missing values, which a store cannot give.")
        last = ENDS not in batch.schema.names or batch.column(ENDS)[-1].as_py()
        yield Chunk(ragged_of(column), first, last)
        first = last


def whole_documents(chunks: Iterable[Chunk]) -> Iterator[Ragged]:
    parts = []
    for chunk in chunks:
        if chunk.first and chunk.last:
            yield chunk.rows
            continue
        parts.append(chunk.rows.values)
        if sum(map(len, parts)) > MOST_TOKENS:
            raise OptionError(f"A document has more than {MOST_TOKENS:,} tokens, the most of a row. Export blocks.")
        if chunk.last:
            yield Ragged.single(np.concatenate(parts))
            parts = []


def _windows(values: Array, starts: Array, width: int) -> Array:
    if not len(values) or not len(starts):
        return np.zeros((len(starts), width), values.dtype)
    if starts.max() + width > len(values):
        return np.asarray(values.take(starts[:, None] + np.arange(width), mode="clip"))
    sliding = np.ndarray(len(values) - width + 1, f"V{width * values.itemsize}", values, strides=values.strides)
    return sliding[starts].view(values.dtype).reshape(len(starts), width)


class Column:
    """A document lies within one array, unless it is a long one that was stored in parts."""

    def __init__(self, chunks: Iterable[Chunk], dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self._values: list[Array] = []  # all arrays, and the position of each one's first value
        self._positions = [0]
        # The same for those in which documents start, and for each the index of its first document.
        self._heads: list[tuple[Array, memoryview, int]] = []
        self._firsts = [0]
        self._in_parts: set[int] = set()
        for chunk in chunks:
            if len(chunk.rows):
                values = read_only(chunk.rows.values)
                if chunk.first:
                    if not chunk.last:
                        self._in_parts.add(self._firsts[-1])
                    self._heads.append((values, np.ascontiguousarray(chunk.rows.offsets).data, self._positions[-1]))
                    self._firsts.append(self._firsts[-1] + len(chunk.rows))
                self._values.append(values)
                self._positions.append(self._positions[-1] + len(values))
        self.count, self.size = self._firsts[-1], self._positions[-1]

    def position(self, index: int) -> int:
        """Where document `index` starts among all values."""
        if index == self.count:
            return self.size
        head = bisect_right(self._firsts, index) - 1
        _, offsets, position = self._heads[head]
        return position + offsets[index - self._firsts[head]]

    def document_at(self, position: int) -> int:
        return bisect_right(range(self.count), position, key=self.position) - 1

    def get(self, index: int) -> Array:
        if index in self._in_parts:
            return self.read(self.position(index), self.position(index + 1))
        head = bisect_right(self._firsts, index) - 1
        values, offsets, _ = self._heads[head]
        row = index - self._firsts[head]
        return values[offsets[row] : offsets[row + 1]]

    def _stretches(self, start: int, stop: int) -> Iterator[Array]:
        at = bisect_right(self._positions, start) - 1
        while start < stop:
            yield self._values[at][start - self._positions[at] : stop - self._positions[at]]
            at += 1
            start = self._positions[at]

    def read(self, start: int, stop: int) -> Array:
        """Values across documents. A view, unless they lie in several arrays."""
        parts = list(self._stretches(start, stop))
        return parts[0] if len(parts) == 1 else read_only(np.concatenate([np.empty(0, self.dtype), *parts]))

    def gather(self, starts: Array, lengths: Array) -> Ragged:
        """A copy of stretches of the values, each as a row."""
        positions, views = np.array(self._positions), self._views
        arrays = np.minimum(positions.searchsorted(starts, "right"), len(views)) - 1
        begins = starts - positions[arrays]
        places = zip(arrays.tolist(), begins.tolist(), (begins + lengths).tolist(), strict=True)
        rows = [views[array][begin:end] for array, begin, end in places]
        for row in np.flatnonzero(starts + lengths > positions[arrays + 1]).tolist():
            rows[row] = self.read(starts[row], starts[row] + lengths[row]).data
        return Ragged(np.frombuffer(b"".join(rows), self.dtype), offsets_of(lengths))

    @cached_property
    def _views(self) -> list[memoryview]:
        return [values.data for values in self._values]

    def lengths(self) -> Iterator[Array]:
        """Of all documents, in batches."""
        for (_, offsets, _), first in zip(self._heads, self._firsts, strict=False):
            if first in self._in_parts:
                yield np.array([self.position(first + 1) - self.position(first)])
            else:
                yield from (
                    np.diff(offsets[at : at + CHUNK_VALUES + 1]) for at in range(0, len(offsets) - 1, CHUNK_VALUES)
                )

    def all_offsets(self) -> Array:
        offsets, done = np.zeros(self.count + 1, np.int64), 1
        for lengths in self.lengths():
            offsets[done : (done := done + len(lengths))] = lengths
        return np.cumsum(offsets, out=offsets)

    def all_lengths(self) -> Array:
        return np.concatenate([np.empty(0, np.int64), *self.lengths()])

    @cached_property
    def width(self) -> int | None:
        """The length of every document, if they all have the same."""
        width = self.size // max(self.count, 1)
        return None if any((lengths != width).any() for lengths in self.lengths()) else width

    @cached_property
    def _for_take(self) -> tuple[Array, list[memoryview], list[memoryview]]:
        return np.array(self._firsts), [head[0].data for head in self._heads], [head[1] for head in self._heads]

    def windows(self, indices: Array, width: int) -> tuple[Array, Array]:
        """`width` values from the start of each document, whatever follows its end, and the documents' lengths."""
        if self._in_parts or len(indices) < ROWS_PER_CALL * len(self._heads):
            taken = self.take(indices)
            return _windows(np.pad(taken.values, (0, width)), taken.offsets[:-1], width), taken.lengths
        # Many documents from few arrays need no Python for each.
        firsts = self._for_take[0]
        heads = firsts.searchsorted(indices, "right") - 1
        found, lengths = np.empty((len(indices), width), self.dtype), np.empty(len(indices), np.int64)
        for head, (values, offsets, _) in enumerate(self._heads):
            places = np.flatnonzero(heads == head)
            rows, bounds = indices[places] - firsts[head], np.asarray(offsets)
            starts = bounds[rows]
            found[places], lengths[places] = _windows(values, starts, width), bounds[rows + 1] - starts
        return found, lengths

    def take(self, indices: Array) -> Ragged:
        """A copy of the given documents."""
        rows: list[Any]
        if self._in_parts and not self._in_parts.isdisjoint(indices.tolist()):
            rows = [self.get(index) for index in indices.tolist()]
        else:
            # Slices of memory views are several times cheaper than those of arrays.
            firsts, values, offsets = self._for_take
            heads = firsts.searchsorted(indices, "right") - 1
            if width := self.width:
                places = zip(heads.tolist(), ((indices - firsts[heads]) * width).tolist(), strict=True)
                data = b"".join([values[head][start : start + width] for head, start in places])
                return Ragged(np.frombuffer(data, self.dtype), np.arange(len(indices) + 1) * width)
            places = zip(heads.tolist(), (indices - firsts[heads]).tolist(), strict=True)
            rows = [values[head][offsets[head][row] : offsets[head][row + 1]] for head, row in places]
        return Ragged(np.frombuffer(b"".join(rows), self.dtype), offsets_of(list(map(len, rows))))

    def chunks(self, rows: range) -> Iterator[Chunk]:
        """The documents in `rows`. They are views, if those are consecutive."""
        if rows.step != 1:
            yield from (Chunk(self.take(np.array(rows[at : at + 1024]))) for at in range(0, len(rows), 1024))
            return
        for (values, offsets, _), first in zip(self._heads, self._firsts, strict=False):
            start, stop = max(rows.start - first, 0), min(rows.stop - first, len(offsets) - 1)
            if start < stop and first in self._in_parts:
                parts = list(self._stretches(self.position(first), self.position(first + 1)))
                yield from (Chunk(Ragged.single(part), part is parts[0], part is parts[-1]) for part in parts)
            elif start < stop:
                all_rows = Ragged(values, np.asarray(offsets))
                for begin, end in runs(all_rows.offsets[start : stop + 1], CHUNK_VALUES):
                    yield from Chunk(all_rows.slice(start + begin, start + end)).limited(CHUNK_VALUES)

    def copied(self) -> "Column":
        """The same, in memory."""
        chunks = self.chunks(range(self.count))
        copies = (replace(each, rows=Ragged(each.rows.values.copy(), each.rows.offsets.copy())) for each in chunks)
        return Column(copies, self.dtype)

    @cached_property
    def digest(self) -> str:
        """Tells data apart by its contents, wherever it is kept and however it is divided."""
        digest = Hash(f"{self.count} {self.size} {self.dtype}".encode())
        if self.size * self.dtype.itemsize + self.count * 8 <= HASHED_BYTES:
            for array in [*self._values, *(lengths.astype(np.int64) for lengths in self.lengths())]:
                digest.update(array.data)
        else:
            for sample in range(SAMPLES):
                start = self.position(sample * self.count // SAMPLES)
                digest.update(start.to_bytes(8) + self.read(start, min(start + 1024, self.size)).tobytes())
        return digest.hexdigest()
