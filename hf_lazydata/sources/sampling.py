"""Files in pieces for a budget: each is found and hashed only when its turn comes.

Files are marked off in slices of equal size, and a slice reaches from the first record that starts in it to the last.
A piece is a run of slices, and grows with what came before it. Neither depends on the budget, so a larger one finds
the jobs of a smaller one finished.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.order import Permutation
from hf_lazydata.base.ragged import Array, offsets_of
from hf_lazydata.io.files import seekable
from hf_lazydata.io.remote import Remote
from hf_lazydata.sources.columns import Wanted
from hf_lazydata.sources.dividing import AtSeparator, divider_for, is_one_array
from hf_lazydata.sources.files import FileList
from hf_lazydata.sources.formats import format_of
from hf_lazydata.sources.memo import HashMemo
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FILES_PER_JOB, GROWTH, NOT_COUNTED, Division, FilePiece, Span
from hf_lazydata.sources.scan import Extent

SLICES = 4096
LEAST_SLICE, MOST_SLICE = 1 << 16, 16 << 20


def _order(counts: Array, seed: int | None) -> Iterator[tuple[int, int]]:
    """Each slice as its file and its number there. Shuffled, any start of it takes from all files by their size."""
    files, ranks = (
        np.arange(len(counts)).repeat(counts),
        np.arange(counts.sum()) - offsets_of(counts)[:-1].repeat(counts),
    )
    if seed is None:
        yield from zip(map(int, files), map(int, ranks), strict=True)
        return
    phases = (Permutation(len(counts), seed)[np.arange(len(counts))] + 0.5) / len(counts)
    for at in np.argsort((ranks + phases[files]) / counts[files], kind="stable"):
        file = int(files[at])
        yield file, int(Permutation(int(counts[file]), seed, file + 1)[ranks[at : at + 1]][0])


class _File:
    """A file that is read whole, or the base of those that can be read in parts."""

    is_divided = False

    def __init__(self, whole: Span, memo: HashMemo) -> None:
        self.whole, self._memo = whole, memo

    def digest(self, start: int, stop: int) -> str:
        self.whole.stamp.settle()
        return self._memo.digest(self.whole.path, self.whole.stamp, start, stop)

    def size_of(self, start: int, stop: int) -> int:
        """Roughly, of the records that start in a range of bytes."""
        return min(stop, self.whole.size) - start

    def span(self, start: int, stop: int) -> Span | None:
        return self.whole._replace(extent=Extent(0, self.whole.size, self.digest(0, self.whole.size)))


class _Separated(_File):
    is_divided = True

    def __init__(self, whole: Span, memo: HashMemo, divider: AtSeparator, is_in_order: bool) -> None:
        super().__init__(whole, memo)
        self._divider, self._is_in_order = divider, is_in_order

    def _boundary(self, position: int) -> int:
        size = self.whole.size
        return position and (self._divider.after(self.whole.path, position, size) or (size, ""))[0]

    def span(self, start: int, stop: int) -> Span | None:
        if (start := self._boundary(start)) == (stop := self._boundary(stop)):
            return None
        extent = Extent(start, stop, self.digest(start, stop))
        return self.whole._replace(extent=extent, lines_before=None if self._is_in_order else NOT_COUNTED)


class _RowGroups(_File):
    is_divided = True

    def __init__(self, whole: Span, memo: HashMemo, metadata: pq.FileMetaData) -> None:
        super().__init__(whole, memo)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._metadata, self._rows = metadata, offsets_of([group.num_rows for group in groups])
        sizes = offsets_of([max(group.total_byte_size, 1) for group in groups])
        self._starts = (sizes / sizes[-1] * whole.size).astype(np.int64)

    def _groups(self, start: int, stop: int) -> list[int]:
        return self._starts[:-1].searchsorted([start, stop]).tolist()  # type: ignore[no-any-return]

    def size_of(self, start: int, stop: int) -> int:
        first, end = self._groups(start, stop)
        return int(self._starts[end] - self._starts[first])

    def span(self, start: int, stop: int) -> Span | None:
        (first, end), size = self._groups(start, stop), self.whole.size
        if first == end:
            return None
        groups = map(self._metadata.row_group, range(first, end))
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        places = [(each.dictionary_page_offset or each.data_page_offset, each.total_compressed_size) for each in chunks]
        data = self.digest(min(at for at, _ in places), max(map(sum, places)))
        footer = self.digest(max(size - self._metadata.serialized_size - 8, 0), size)
        extent = Extent(int(self._starts[first]), int(self._starts[end]), key_of(data, footer), groups=(first, end))
        return self.whole._replace(extent=extent, lines_before=int(self._rows[first]))


def _opened(whole: Span, options: ReadOptions, memo: HashMemo, slice_size: int, is_in_order: bool) -> _File:
    path, format = whole.path, format_of(whole.path, options)
    whole = whole._replace(format=format, is_settled=whole.stamp.vouches and not whole.stamp.is_recent)
    if whole.size > slice_size and not format.compression and (not isinstance(path, Remote) or path.has_ranges):
        if format.name == "parquet":
            with suppress(pa.ArrowException, OSError), seekable(path) as file:  # its reader has the words for a fault
                if (metadata := pq.read_metadata(pa.PythonFile(file, "r"))).num_row_groups > 1:
                    return _RowGroups(whole, memo, metadata)
        divider = divider_for(format, options, lambda _: None)
        if isinstance(divider, AtSeparator) and not is_one_array(path, format):
            return _Separated(whole, memo, divider, is_in_order)
    return _File(whole, memo)


def pieces_in_turn(
    paths: FileList, options: ReadOptions, wanted: Wanted, division: Division, seed: int | None
) -> Iterator[FilePiece]:
    wholes = Span.unhashed(paths)
    sizes = np.array([whole.size for whole in wholes])
    step = min(max(1 << int(sizes.sum() // SLICES).bit_length(), LEAST_SLICE), MOST_SLICE)
    opened = cache(lambda file: _opened(wholes[file], options, division.memo, step, seed is None))
    held: list[tuple[int, int, int]] = []  # a file, and a range of it
    taken: set[int] = set()
    size = done = 0

    def piece() -> Iterator[FilePiece]:
        nonlocal held, size, done
        spans = [span for file, start, stop in held if (span := opened(file).span(start, stop))]
        held, size, done = [], 0, done + size
        yield from [FilePiece(spans, options, wanted)] if spans else []

    for file, number in _order(np.maximum(-(-sizes // step), 1), seed):
        if file in taken:
            continue
        start, stop, enough = number * step, (number + 1) * step, min(max(step, done // GROWTH), division.piece_size)
        if not opened(file).is_divided:
            start, stop = 0, int(sizes[file])
            taken.add(file)
            yield from piece() if stop > enough else ()  # it stands alone, so that its start can be read instead
        size += opened(file).size_of(start, stop)
        is_next = held and held[-1][0::2] == (file, start)
        held.append((file, held.pop()[1] if is_next else start, stop))
        if size >= enough or len(held) >= FILES_PER_JOB:
            yield from piece()
    yield from piece()
