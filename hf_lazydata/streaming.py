"""The same rows as a `Dataset` has, made while they are read: from files, or from a store a shard at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from hf_lazydata.chunks import Chunk
from hf_lazydata.engines.encoding import Encoder
from hf_lazydata.engines.engine import vocabulary_of
from hf_lazydata.engines.tokenizer import Snapshot
from hf_lazydata.hf.views import as_batch, completed, features_of
from hf_lazydata.packing.blocks import Blocks
from hf_lazydata.packing.layout import Layout
from hf_lazydata.packing.lines import Lines
from hf_lazydata.sources.options import ReadOptions
from hf_lazydata.sources.pieces import FilePiece, Span
from hf_lazydata.sources.source import Tally
from hf_lazydata.stores.paged import PagedRecords
from hf_lazydata.stores.shards import paged
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.threads import cores
from hf_lazydata.tokenizing import no_documents

STREAM_THREADS = 2


def _tables(layout: Layout, chunks: Iterable[Chunk], features: datasets.Features) -> Iterator[tuple[int, pa.Table]]:
    documents: Any = SimpleNamespace(chunks=lambda: chunks)
    batches = completed(map(as_batch, layout.rows(documents, Counter())), features.arrow_schema)
    return enumerate(pa.Table.from_batches([batch]) for batch in batches)


def _iterable(generate: Callable[..., Any], features: datasets.Features, **arguments: Any) -> datasets.IterableDataset:
    """The lists among `arguments` are what datasets shuffles, and divides among workers."""
    tables = ArrowExamplesIterable(generate, {"features": features, **arguments})
    return datasets.IterableDataset(tables, info=datasets.DatasetInfo(features=features))


@dataclass(frozen=True)
class TokenStream:
    """What `tokenize(..., streaming=True)` returns: documents that are tokenized whenever their rows are read."""

    files: list[str]
    tokenizer: Snapshot
    reading: ReadOptions

    def __deepcopy__(self, memo: object) -> "TokenStream":
        return self

    def _generate(self, layout: Layout, features: datasets.Features) -> Iterator[tuple[int, pa.Table]]:
        piece, tally = FilePiece(Span.unhashed(self.files), self.reading), Tally()
        counts: Counter[str] = Counter()
        with closing(Encoder(self.tokenizer, min(cores(), STREAM_THREADS))) as encoder:
            yield from _tables(layout, encoder.chunks(piece.read(tally), counts), features)
        if not counts["documents"]:
            raise no_documents(piece, counts + Counter(bad_record=tally.bad))

    def as_dataset(self, layout: Layout) -> datasets.IterableDataset:
        # Blocks run on across files, so the stream is one shard.
        return _iterable(self._generate, features_of(layout, vocabulary_of(self.tokenizer).dtype), layout=layout)


@dataclass(frozen=True)
class StoreStream:
    """Lines and default blocks come in one part for each shard, which holds the rows that start or end in it."""

    store: TokenStore
    layout: Layout

    def __deepcopy__(self, memo: object) -> "StoreStream":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return StoreStream, (self.store, self.layout)

    @cached_property
    def _records(self) -> PagedRecords:
        return paged(self.store.cached)

    def _parts(self) -> list[range]:
        """Ranges of tokens for a view, and else of documents."""
        layout, records = self.layout, self._records
        if isinstance(layout, Blocks) and layout.is_view:
            end = layout.tokens_kept(records.size)
            cuts = [min(tokens + -tokens % layout.width, end) for _, tokens in records.edges]
        else:
            cuts = [documents for documents, _ in records.edges] if isinstance(layout, Lines) else [0, records.count]
        return [range(start, stop) for start, stop in pairwise(cuts) if start < stop]

    def _generate(self, parts: list[range], features: datasets.Features) -> Iterator[tuple[str, pa.Table]]:
        records = self._records
        for part in parts:
            chunks = records.between(part.start, part.stop) if self.layout.is_view else records.chunks(part)
            yield from ((f"{part.start}_{key}", table) for key, table in _tables(self.layout, chunks, features))

    def as_dataset(self) -> datasets.IterableDataset:
        return _iterable(self._generate, features_of(self.layout, self._records.dtype), parts=self._parts())


def streamed_store(dataset: datasets.IterableDataset) -> TokenStore | None:
    """The store behind a stream as we returned it."""
    owner = getattr(getattr(dataset._ex_iterable, "generate_tables_fn", None), "__self__", None)
    return owner.store if isinstance(owner, StoreStream) else None
