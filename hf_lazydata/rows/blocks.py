"""Layouts that cut the documents, laid end to end, every so many tokens: blocks, and overlapping windows.

A block that lies within one stored batch is a view of it. Only those that span two batches are copied.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hf_lazydata.base.chunks import IGNORED, Chunk, Frame
from hf_lazydata.base.keys import Key, named
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.errors import TooLittleError
from hf_lazydata.rows.layout import Layout, Locate, between_cuts, reframed, stream_locator, without_last
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.paged import PagedColumn

TOKENS_AT_ONCE = 1 << 21


class _Boundaries:
    """Notes where documents end as they pass, and gives the lengths of their stretches in each block."""

    def __init__(self) -> None:
        self._ends = np.empty(0, np.int64)  # counted from the start of the next block
        self._ahead = 0

    def note(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            if chunk.last:
                self._ends = np.concatenate([self._ends, chunk.rows.offsets[1:].astype(np.int64) + self._ahead])
            self._ahead += len(chunk.rows.values)
            yield chunk

    def lengths(self, blocks: Ragged, wrap: Frame) -> Ragged:
        size = len(blocks.values)
        inside = int(self._ends.searchsorted(size))
        cuts = np.sort(np.concatenate([self._ends[:inside], blocks.offsets]), kind="stable")
        cuts = cuts[np.concatenate([[True], cuts[1:] != cuts[:-1]])]
        self._ends, self._ahead = self._ends[inside:] - size, self._ahead - size
        lengths, offsets = np.diff(cuts).astype(np.int32), cuts.searchsorted(blocks.offsets)
        lengths[offsets[:-1]] += len(wrap.head)
        lengths[offsets[1:] - 1] += len(wrap.tail)
        return Ragged(lengths, offsets)


@dataclass(frozen=True)
class Blocks(Layout):
    width: int  # of a block before it is wrapped
    stored: Frame
    frame: Frame  # around each document
    wrap: Frame  # around each block
    only_between: bool  # the last document gets no separator
    drop_last: bool
    has_labels: bool
    has_lengths: bool
    streams = True
    keeps_documents_whole = False
    kind = "blocks"

    @property
    def key(self) -> Key:
        return named(
            width=self.width,
            stored=self.stored,
            frame=self.frame,
            wrap=self.wrap,
            only_between=self.only_between,
            drop_last=self.drop_last,
            has_labels=self.has_labels,
            has_lengths=self.has_lengths,
        )

    @property
    def is_view(self) -> bool:
        return self.frame == self.stored and not self.wrap.size

    @property
    def columns(self) -> dict[str, str | None]:
        labels, lengths = (
            {"labels": None} if self.has_labels else {},
            {"seq_lengths": "int32"} if self.has_lengths else {},
        )
        return {"input_ids": None, **labels, **lengths}

    def tokens_kept(self, total: int) -> int:
        if self.drop_last and total < self.width:
            raise TooLittleError(
                f"The corpus has {total:,} tokens, fewer than the {self.width:,} of one block. "
                "Use a smaller block_size, or pass drop_last=False."
            )
        return total - total % self.width if self.drop_last else total

    def _blocks(self, stream: Iterable[Array], counts: Counter[str]) -> Iterator[Ragged]:
        width = self.width
        held: list[Array] = []
        filled = total = 0
        for ids in stream:
            total += len(ids)
            if filled:
                held.append(ids[: width - filled])
                ids, filled = ids[width - filled :], filled + len(held[-1])
                if filled < width:
                    continue
                yield Ragged.single(np.concatenate(held))
            whole = len(ids) - len(ids) % width
            if whole:
                yield Ragged(ids[:whole], np.arange(0, whole + 1, width, dtype=np.int32))
            held, filled = [ids[whole:]], len(ids) - whole
        if dropped := total - self.tokens_kept(total):
            counts["last_partial_block"] += dropped
        elif filled:
            yield Ragged.single(np.concatenate(held))

    def cut(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        chunks, boundaries = reframed(chunks, self.stored, self.frame, counts), _Boundaries()
        stream = (chunk.rows.values for chunk in (boundaries.note(chunks) if self.has_lengths else chunks))
        for blocks in self._blocks(without_last(stream, counts) if self.only_between else stream, counts):
            counts["added"] += len(blocks) * self.wrap.size
            lengths = {"seq_lengths": boundaries.lengths(blocks, self.wrap)} if self.has_lengths else {}
            yield {"input_ids": blocks.wrap(*self.wrap), **lengths}

    @property
    def is_even(self) -> bool:
        return self.drop_last

    def parts(self, ids: PagedColumn) -> list[range] | None:
        """For each shard, the blocks that start in it."""
        end = self.tokens_kept(ids.size)
        return between_cuts(-(-min(tokens, end) // self.width) for _, tokens in ids.edges) if self.is_view else None

    def chunks_of(self, ids: PagedColumn, rows: range) -> Iterator[Chunk]:
        return ids.between(rows.start * self.width, min(rows.stop * self.width, ids.size))

    def take(self, ids: PagedColumn, rows: Array) -> dict[str, Ragged]:
        ranges = [(start, min(start + self.width, ids.size)) for start in (rows * self.width).tolist()]
        if not self.has_lengths:
            return {"input_ids": Ragged.from_arrays([ids.tokens(*each) for each in ranges], ids.dtype)}
        made = [next(self.cut(ids.stretch(*each), Counter())) for each in ranges]
        return {name: Ragged.concatenate([each[name] for each in made]) for name in made[0]}

    def page_of(self, ids: PagedColumn, row: int) -> int:
        return ids.page_at(row * self.width)

    def locator(self, documents: Documents) -> Locate:
        return stream_locator(documents, self.stored, self.frame, self.width, self.width, len(self.wrap.head))


@dataclass(frozen=True)
class Windows(Layout):
    """For perplexity. Each token but the very first is scored once, with the most context there is."""

    width: int
    stride: int
    stored: Frame
    frame: Frame
    only_between: bool
    streams = repeats_tokens = True
    kind = "windows"

    @property
    def key(self) -> Key:
        return named(
            width=self.width,
            stride=self.stride,
            stored=self.stored,
            frame=self.frame,
            only_between=self.only_between,
        )

    @property
    def columns(self) -> dict[str, str | None]:
        return {"input_ids": None, "labels": "int32"}

    def _scored(self, windows: Array, is_first: bool, counts: Counter[str]) -> dict[str, Ragged]:
        overlap = self.width - self.stride
        labels = windows.astype(np.int32)
        labels[int(is_first) :, :overlap] = IGNORED
        counts["repeated"] += (len(windows) - is_first) * overlap
        offsets = np.arange(len(windows) + 1) * windows.shape[1]
        return {"input_ids": Ragged(windows.ravel(), offsets), "labels": Ragged(labels.ravel(), offsets)}

    def cut(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        stream: Iterator[Array] = (each.rows.values for each in reframed(chunks, self.stored, self.frame, counts))
        held, is_first = None, True
        at_once = max(1, TOKENS_AT_ONCE // self.width)
        for ids in without_last(stream, counts) if self.only_between else stream:
            held = ids if held is None else np.concatenate([held, ids])
            while len(held) >= self.width:
                windows = sliding_window_view(held, self.width)[:: self.stride][:at_once]
                yield self._scored(windows, is_first, counts)
                held, is_first = held[len(windows) * self.stride :], False
        if held is not None and len(held) > (0 if is_first else self.width - self.stride):
            yield self._scored(held[None], is_first, counts)

    def locator(self, documents: Documents) -> Locate:
        return stream_locator(documents, self.stored, self.frame, self.width, self.stride)
