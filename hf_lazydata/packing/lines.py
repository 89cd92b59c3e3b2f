"""Lines: one row for each document, truncated and wrapped as the tokenizer would."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hf_lazydata.chunks import Specials
from hf_lazydata.packing.layout import Documents, Locate, Rows, Stretch
from hf_lazydata.ragged import Ragged


@dataclass(frozen=True)
class Lines:
    width: int  # of a row before it is wrapped
    specials: Specials
    is_view = False
    streams = True

    @property
    def columns(self) -> dict[str, str | None]:
        return {"input_ids": None}

    def _truncated(self, rows: Ragged, counts: Counter[str]) -> Ragged:
        if rows.lengths.max() <= self.width:
            return rows
        kept = rows.clip(-self.width, None) if self.specials.truncates_left else rows.clip(0, self.width)
        counts["truncated"] += len(rows.values) - len(kept.values)
        return kept

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[Rows]:
        kept = Ragged.from_lists([])
        for chunk in documents.chunks():
            text = chunk.unframed(self.specials.stored).rows
            counts["added"] -= len(chunk.rows.values) - len(text.values)
            if not chunk.first:
                text = Ragged.single(np.concatenate([kept.values, text.values]))
            kept = self._truncated(text, counts)
            if chunk.last:
                rows = self.specials.wrapped(kept)
                counts["added"] += len(rows.values) - len(kept.values)
                yield {"input_ids": rows}

    def locator(self, documents: Documents) -> Locate:
        own, stored = self.specials.own, self.specials.stored

        def locate(row: int) -> list[Stretch]:
            start, length = documents.place(row)
            cut = max(length - stored.size - self.width, 0) * self.specials.truncates_left
            return [Stretch(len(own.head), self.width + len(own.tail), start + len(stored.head) + cut)]

        return locate
