"""The same rows as a build gives, made while they are read. Nothing is stored."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from hf_lazydata.engines.encoding import Encoder
from hf_lazydata.engines.engine import vocabulary_of
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.hf.views import as_batch, completed, features_of
from hf_lazydata.packing.layout import Layout
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FilePiece, Span
from hf_lazydata.sources.source import Tally
from hf_lazydata.threads import cores
from hf_lazydata.tokenizing import no_documents

STREAM_THREADS = 2


@dataclass(frozen=True)
class TokenStream:
    """What `tokenize(..., streaming=True)` returns: documents that are tokenized whenever their rows are read."""

    files: list[str]
    tokenizer: Snapshot
    reading: ReadOptions

    def __deepcopy__(self, memo: object) -> "TokenStream":
        return self

    def _tables(self, layout: Layout, schema: pa.Schema) -> Iterator[tuple[int, pa.Table]]:
        piece, tally = FilePiece([Span.unhashed(path) for path in self.files], self.reading), Tally()
        counts: Counter[str] = Counter()
        with closing(Encoder(self.tokenizer, min(cores(), STREAM_THREADS))) as encoder:
            documents: Any = SimpleNamespace(chunks=lambda: encoder.chunks(piece.read(tally), counts))
            for index, batch in enumerate(completed(map(as_batch, layout.rows(documents, Counter())), schema)):
                yield index, pa.Table.from_batches([batch])
        if not counts["documents"]:
            raise no_documents(piece, counts + Counter(bad_record=tally.bad))

    def as_dataset(self, layout: Layout) -> datasets.IterableDataset:
        # Blocks run on across files, so the stream is one shard: no list may appear among the arguments.
        features = features_of(layout, vocabulary_of(self.tokenizer).dtype)
        tables = ArrowExamplesIterable(self._tables, {"layout": layout, "schema": features.arrow_schema})
        return datasets.IterableDataset(tables, info=datasets.DatasetInfo(features=features))
