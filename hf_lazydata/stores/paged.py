"""Tokenized documents whose shards are opened one at a time, as they are needed."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.errors import OptionError
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import Manifest
from hf_lazydata.stores.column import Column, chunks_of

OPEN_PAGES = 32


class Page(NamedTuple):
    """What a receipt says of one shard, so that any document or token is found without opening another."""

    documents: int  # that end in it
    tokens: int
    tail: int  # tokens after the last of those

    @classmethod
    def of(cls, batches: Iterable[pa.RecordBatch]) -> "Page":
        documents = tokens = tail = 0
        for chunk in chunks_of(batches, "input_ids"):
            size = len(chunk.rows.values)
            documents, tokens, tail = (
                documents + len(chunk.rows) * chunk.last,
                tokens + size,
                0 if chunk.last else tail + size,
            )
        return cls(documents, tokens, tail)


class PagedColumn(Column):
    """`window` is how many shards can be read side by side, or None if all can."""

    width = None

    def __init__(
        self, location: Location, manifest: Manifest, pages: Sequence[Page], field: str, dtype: DTypeLike
    ) -> None:
        super().__init__([], dtype)
        self._location, self._pages, self._field = location, pages, field
        self._shards = [(receipt.key, shard) for receipt in manifest.jobs for shard in receipt.shards]
        # Room is kept for as many shards again, which are being fetched, and for one that is let go.
        sizes = manifest.shard_bytes
        fitting = (count for count in range(OPEN_PAGES // 2, 0, -1) if location.fits((2 * count + 1) * max(sizes)))
        self.window = None if location.fits(sum(sizes)) else next(fitting, 1)
        self._firsts = list(accumulate((page.documents for page in pages), initial=0))
        self._positions = list(accumulate((page.tokens for page in pages), initial=0))
        self.count, self.size, self.digest = self._firsts[-1], self._positions[-1], manifest.fingerprint
        self._open: dict[int, Column] = {}

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The documents that have ended, and the tokens, before each shard and after the last."""
        return list(zip(self._firsts, self._positions, strict=True))

    def page_at(self, position: int) -> int:
        return bisect_right(self._positions, position) - 1

    def page_ending(self, document: int) -> int:
        return bisect_right(self._firsts, document) - 1

    def _holds(self, page: int) -> bool:
        return self._location.holds(self._shards[page][1])

    def fetch(self, page: int) -> None:
        """Bring a shard to this machine, or mark it as in use."""
        self._location.batches(*self._shards[page])

    def _page(self, index: int) -> Column:
        """Its first document may be the end of a document, and its last the start of one."""
        if (page := self._open.get(index)) is None:
            page = Column(chunks_of(self._location.batches(*self._shards[index]), self._field), self.dtype)
            # A mapping would keep the space of a copy that was removed.
            kept = [each for each in list(self._open.items()) if not self.window or self._holds(each[0])]
            self._open = dict([*kept[1 - OPEN_PAGES if self.window else 0 :], (index, page)])
        return page

    def position(self, index: int) -> int:
        if index == 0:
            return 0
        page = bisect_right(self._firsts, index - 1) - 1
        if index == self._firsts[page + 1]:
            return self._positions[page + 1] - self._pages[page].tail
        return self._positions[page] + self._page(page).position(index - self._firsts[page])

    def document_at(self, position: int) -> int:
        page = bisect_right(self._positions, position) - 1
        return self._firsts[page] + self._page(page).document_at(position - self._positions[page])

    def get(self, index: int) -> Array:
        return self.read(self.position(index), self.position(index + 1))

    def _overlaps(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Each shard with tokens of the range, and the range within it."""
        while start < stop:
            page = bisect_right(self._positions, start) - 1
            base, end = self._positions[page], min(stop, self._positions[page + 1])
            yield page, start - base, end - base
            start = end

    def _stretches(self, start: int, stop: int) -> Iterator[Array]:
        for page, begin, end in self._overlaps(start, stop):
            yield from self._page(page)._stretches(begin, end)

    def between(self, start: int, stop: int) -> Iterator[Chunk]:
        """Tokens `start` to `stop`, with the documents at either end cut."""
        for page, begin, end in self._overlaps(start, stop):
            at, only_start = 0, begin == 0 and end < self._pages[page].tokens // 8
            for chunk in chunks_of(self._location.batches(*self._shards[page], only_start=only_start), self._field):
                rows = chunk.rows
                if len(cuts := np.unique(rows.offsets.astype(np.int64).clip(begin - at, end - at))) > 1:
                    yield Chunk(Ragged(rows.values[cuts[0] : cuts[-1]], cuts - cuts[0]), chunk.first, chunk.last)
                if (at := at + len(rows.values)) >= end:
                    break

    def _is_far(self, page: int, begin: int) -> bool:
        """Whether a row only reaches into the start of a shard that is not here."""
        return begin == 0 and page not in self._open and not self._holds(page)

    def tokens(self, start: int, stop: int) -> Array:
        """As `read`, for one block of many."""
        parts = []
        for page, begin, end in self._overlaps(start, stop):
            if self._is_far(page, begin):
                parts += [each.rows.values for each in self.between(self._positions[page], self._positions[page] + end)]
            else:
                parts.append(self._page(page).read(begin, end))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def stretch(self, start: int, stop: int) -> Iterator[Chunk]:
        """As `between`, for one block of many."""
        for page, begin, end in self._overlaps(start, stop):
            if self._is_far(page, begin):
                yield from self.between(self._positions[page], self._positions[page] + end)
                continue
            column = self._page(page)
            inner = map(column.position, range(column.document_at(begin) + 1, column.document_at(end - 1) + 1))
            rows = Ragged(column.read(begin, end), np.array([begin, *inner, end]) - begin)
            if end == column.size and self._pages[page].tail:  # its last document goes on
                yield from [Chunk(rows.slice(0, len(rows) - 1))] * (len(rows) > 1)
                yield Chunk(rows.slice(len(rows) - 1, len(rows)), last=False)
            else:
                yield Chunk(rows)

    def _in_parts_of(self, index: int) -> Iterator[Chunk]:
        parts = self._stretches(self.position(index), self.position(index + 1))
        part, first = next(parts, np.empty(0, self.dtype)), True
        for following in parts:
            yield Chunk(Ragged.single(part), first, last=False)
            part, first = following, False
        yield Chunk(Ragged.single(part), first)

    def chunks(self, rows: range) -> Iterator[Chunk]:
        if rows.step != 1:
            yield from super().chunks(rows)
            return
        for page in range(bisect_right(self._firsts, rows.start) - 1, bisect_right(self._firsts, rows.stop - 1)):
            first = self._firsts[page]
            start, stop = max(rows.start, first), min(rows.stop, self._firsts[min(page + 1, len(self._pages))])
            if start == first < stop:  # it may have begun in an earlier shard
                yield from self._in_parts_of(start)
                start += 1
            if start < stop:
                yield from self._page(page).chunks(range(start - first, stop - first))

    def lengths(self) -> Iterator[Array]:
        for page, (first, stop) in enumerate(pairwise(self._firsts)):
            if first < stop:
                lengths = self._page(page).all_lengths()[: stop - first]
                lengths[0] = self.position(first + 1) - self.position(first)
                yield lengths

    def _refuse_if_far(self) -> None:
        if self.window:
            raise OptionError(
                "This store is larger than its shard cache, so batches of random rows would fetch a shard for each. "
                "Pass the loader lazy.blocks(store, ..., streaming=True) or lazy.lines, or raise shard_cache_size."
            )

    def gather(self, starts: Array, lengths: Array) -> Ragged:
        self._refuse_if_far()
        rows = [
            self.read(start, start + length) for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
        ]
        return Ragged.from_arrays(rows, self.dtype)

    def take(self, indices: Array) -> Ragged:
        self._refuse_if_far()
        return Ragged.from_arrays([self.get(index) for index in indices.tolist()], self.dtype)
