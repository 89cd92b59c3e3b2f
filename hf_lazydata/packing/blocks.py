"""Blocks: the documents end to end, cut every `block_size` tokens.

A block that lies within one stored batch is a view of it. Only those that span two batches are copied.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hf_lazydata.chunks import Chunk, Frame
from hf_lazydata.errors import InputError
from hf_lazydata.packing.layout import Documents, Locate, Rows, reframed, stream_locator, without_last
from hf_lazydata.ragged import Array, Ragged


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
class Blocks:
    width: int  # of a block before it is wrapped
    stored: Frame
    frame: Frame  # around each document
    wrap: Frame  # around each block
    only_between: bool  # the last document gets no separator
    drop_last: bool
    has_labels: bool
    has_lengths: bool
    streams = True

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
            raise InputError(
                f"The corpus has {total:,} tokens, fewer than the {self.width:,} of one block. "
                "Use a smaller block_size, or pass drop_last=False."
            )
        return total - total % self.width if self.drop_last else total

    def _cut(self, stream: Iterable[Array], counts: Counter[str]) -> Iterator[Ragged]:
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

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[Rows]:
        chunks, boundaries = reframed(documents.chunks(), self.stored, self.frame, counts), _Boundaries()
        stream = (chunk.rows.values for chunk in (boundaries.note(chunks) if self.has_lengths else chunks))
        for blocks in self._cut(without_last(stream, counts) if self.only_between else stream, counts):
            counts["added"] += len(blocks) * self.wrap.size
            lengths = {"seq_lengths": boundaries.lengths(blocks, self.wrap)} if self.has_lengths else {}
            yield {"input_ids": blocks.wrap(*self.wrap), **lengths}

    def locator(self, documents: Documents) -> Locate:
        return stream_locator(documents, self.stored, self.frame, self.width, self.width, len(self.wrap.head))
