"""Lines: one row for each document, truncated and wrapped as the tokenizer would."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hf_lazydata.base.chunks import Chunk, Specials
from hf_lazydata.base.keys import Key, named
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.rows.layout import Layout, Locate, Stretch, between_cuts
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.paged import PagedColumn


@dataclass(frozen=True)
class Lines(Layout):
    width: int  # of a row before it is wrapped
    specials: Specials
    streams = is_by_document = True
    kind = "lines"

    @property
    def key(self) -> Key:
        return named(
            width=self.width,
            specials=self.specials.key,
        )

    @property
    def columns(self) -> dict[str, str | None]:
        return {"input_ids": None}

    def _truncated(self, rows: Ragged, counts: Counter[str]) -> Ragged:
        if rows.lengths.max() <= self.width:
            return rows
        kept = rows.clip(-self.width, None) if self.specials.truncates_left else rows.clip(0, self.width)
        counts["truncated"] += len(rows.values) - len(kept.values)
        return kept

    def cut(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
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
                yield {"input_ids": rows}

    def parts(self, ids: PagedColumn) -> list[range]:
        """For each shard, the documents that end in it."""
        return between_cuts(documents for documents, _ in ids.edges)

    def chunks_of(self, ids: PagedColumn, rows: range) -> Iterator[Chunk]:
        return ids.chunks(rows)

    def take(self, ids: PagedColumn, rows: Array) -> dict[str, Ragged]:
        return next(self.cut([Chunk(Ragged.from_arrays(list(map(ids.get, rows.tolist())), ids.dtype))], Counter()))

    def page_of(self, ids: PagedColumn, row: int) -> int:
        return ids.page_ending(row)

    def locator(self, documents: Documents) -> Locate:
        own, stored = self.specials.own, self.specials.stored

        def locate(row: int) -> list[Stretch]:
            start, length = documents.place(row)
            cut = max(length - stored.size - self.width, 0) * self.specials.truncates_left
            return [Stretch(len(own.head), self.width + len(own.tail), start + len(stored.head) + cut)]

        return locate
