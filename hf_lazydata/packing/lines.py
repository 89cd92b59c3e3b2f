"""Lines: one row for each document, truncated and wrapped as the tokenizer would."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hf_lazydata.chunks import Chunk, Specials
from hf_lazydata.options import whole_number
from hf_lazydata.packing.blocks import room_for_text
from hf_lazydata.packing.layout import MAX_BLOCK_SIZE
from hf_lazydata.ragged import Ragged


@dataclass(frozen=True, kw_only=True)
class LineOptions:
    """
    Attributes:
        block_size: The most tokens in a row, special ones included.
    """

    block_size: int | None = None

    def __post_init__(self) -> None:
        whole_number("block_size", self.block_size, most=MAX_BLOCK_SIZE)

    def layout(self, specials: Specials) -> "Lines":
        return Lines(room_for_text(self.block_size, specials.own), specials)


@dataclass(frozen=True)
class Lines:
    width: int  # of a row before it is wrapped
    specials: Specials
    is_view = False
    has_labels = False

    def _truncated(self, rows: Ragged, counts: Counter[str]) -> Ragged:
        if rows.lengths.max() <= self.width:
            return rows
        kept = rows.clip(-self.width, None) if self.specials.truncates_left else rows.clip(0, self.width)
        counts["truncated"] += len(rows.values) - len(kept.values)
        return kept

    def rows(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[Ragged]:
        kept = Ragged.from_lists([])
        for chunk in chunks:
            text = chunk.unframed(self.specials.stored).rows
            counts["added"] -= len(chunk.rows.values) - len(text.values)
            if not chunk.first:
                text = Ragged.single(np.concatenate([kept.values, text.values]))
            kept = self._truncated(text, counts)
            if chunk.last:
                rows = self.specials.wrapped(kept)
                counts["added"] += len(rows.values) - len(kept.values)
                yield rows
