"""The store that tokenizing makes. Its receipts index its shards, so it is opened and summarised without them."""

from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.base.chunks import LOSS_MASK, RECORD_HASH, Specials
from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import TOKENIZER, Facts, Manifest, Shard
from hf_lazydata.jobs.remote_cache import RemoteCache
from hf_lazydata.jobs.writer import ShardWriter, read_shards
from hf_lazydata.stores.column import Column, chunks_of
from hf_lazydata.stores.kept import KEPT, KeptColumns
from hf_lazydata.stores.paged import Page, PagedColumn
from hf_lazydata.stores.provenance import MEMBERS_LOG, PLACES, Places, Tracer
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.summary import Summary, histogram, summary_of

SHARD_OVERHEAD = 800  # room in a shard for Arrow's schema and headers
KINDS_OF_TOKENS = ("tokens", "chats")


class JobIndex(msgspec.Struct, kw_only=True):
    """How a finished job's documents are found. docs/format.md describes the fields."""

    pages: list[Page]
    span_tokens: list[int]
    lengths: list[tuple[int, int, int]]
    edge_lengths: list[int]
    text_spans: list[bool] | None = None

    @classmethod
    def of(cls, writer: ShardWriter, spans: int, text_spans: list[bool], specials: Specials) -> "JobIndex":
        shards = [list(read_shards([writer.folder / shard.name])) for shard in writer.finish()]
        column = Column(chunks_of(chain.from_iterable(shards), "input_ids"), np.uint8)
        firsts = [0, column.count]
        if spans > 1:
            firsts = Places((writer.folder / PLACES).read_bytes()).first_documents(spans, column.count).tolist()
        # The first document may have begun in the job before, and the last go on in the next. They are binned later.
        outer = sorted({0, column.count - 1}) if column.count else []
        edges = [column.position(index + 1) - column.position(index) for index in outer]
        bins = histogram(column.lengths(), specials) - histogram([np.array(edges, np.int64)], specials)
        return cls(
            pages=[Page.of(batches) for batches in shards],
            span_tokens=np.diff([column.position(first) for first in firsts]).tolist(),
            lengths=[
                (index, int(bins[index, 0]), int(bins[index, 1])) for index in np.flatnonzero(bins[:, 0]).tolist()
            ],
            edge_lengths=edges,
            text_spans=text_spans,
        )


class TokenFacts(Facts, kw_only=True):
    report: Report
    specials: Specials
    max_shard_size: int
    dtype: str
    reading: dict[str, Any]  # the options, for people


class TokenStore(ShardStore):
    """Tokenized documents, each with the special tokens that default blocks give it.

    >>> store = lazy.tokenize("corpus.jsonl", "openai-community/gpt2")
    >>> int(store[0][-1]), store.report.documents_kept
    (50256, 8)
    """

    def __init__(self, location: Location, name: str, manifest: Manifest, lease: object, jobs_run: int = 0) -> None:
        super().__init__(location, name, manifest, lease, jobs_run)
        self.specials, self.holds_chats, self.is_text = self.facts.specials, manifest.kind == "chats", False
        self.has_record_hashes = self.holds_chats and "learn" in self.facts.reading  # release 0.1 stored none
        # The file that names the input. Another input with the same contents may later rewrite the manifest.
        self.sources = next(iter(self.facts.attached))

    @cached_property
    def facts(self) -> TokenFacts:
        return self.manifest.facts_as(TokenFacts)

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        masks = {LOSS_MASK: pa.list_(pa.uint8())} if self.holds_chats else {}
        masks |= {RECORD_HASH: pa.list_(pa.uint64())} if self.has_record_hashes else {}
        return {"input_ids": pa.list_(pa.from_numpy_dtype(np.dtype(self.facts.dtype))), **masks}

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.types[self.field].value_type))

    @cached_property
    def _indexes(self) -> list[JobIndex]:
        return [receipt.facts_as(JobIndex) for receipt in self.manifest.jobs]

    def _paged(self, field: str) -> PagedColumn:
        pages = [page for index in self._indexes for page in index.pages]
        return PagedColumn(self.location, self.manifest, pages, field, self.types[field].value_type.to_pandas_dtype())

    def _load(self, field: str) -> Column:
        return self._paged(field) if isinstance(self.location, RemoteCache) else super()._load(field)

    @property
    def _is_as_tokenized(self) -> bool:
        return self.field == "input_ids" and self.map_fn is None and not self.in_memory

    def paged(self) -> PagedColumn | None:
        return self._paged("input_ids") if self._is_as_tokenized and not self.settings.get("max_tokens") else None

    @cached_property
    def _kept_files(self) -> list[tuple[str, Shard]]:
        return [(job.key, file) for job in self.manifest.jobs for file in job.files if file.name == KEPT]

    @cached_property
    def kept(self) -> KeptColumns | None:
        return KeptColumns([self.location.file(*each) for each in self._kept_files]) if self._kept_files else None

    @cached_property
    def contents_key(self) -> str:
        kept = [file.checksum for _, file in self._kept_files]
        return key_of(super().contents_key, kept) if kept else super().contents_key

    @cached_property
    def report(self) -> Report:
        return replace(self.facts.report, jobs_run=self.jobs_run) if self._is_as_tokenized else super().report

    def _histogram(self) -> Array:
        lengths: list[int] = []
        is_open = False
        for index in (index for index in self._indexes if index.pages):
            first, *last = index.edge_lengths
            lengths += [first + (lengths.pop() if is_open else 0), *last]
            is_open = bool(index.pages[-1].tail or not index.pages[-1].documents)
        bins = histogram([np.array(lengths, np.int64)], self.specials)
        inner = np.array([entry for index in self._indexes for entry in index.lengths], np.int64).reshape(-1, 3)
        np.add.at(bins, inner[:, 0], inner[:, 1:])
        return bins

    def summary(self) -> Summary:
        if not self._is_as_tokenized:
            return super().summary()
        return summary_of(self.report, self._histogram(), self.shard_bytes, self.tracer.sources(), self.specials)

    @cached_property
    def tracer(self) -> Tracer:
        location, jobs, indexes = self.location, self.manifest.jobs, self._indexes

        def places(job: int) -> Places:
            has_members = any(file.name == MEMBERS_LOG for file in jobs[job].files)
            return Places(
                location.read(jobs[job], PLACES), location.read(jobs[job], MEMBERS_LOG) if has_members else None
            )

        try:
            sources = self.attached(self.sources)
        except FileNotFoundError:  # the cache is read-only, and the process that knew the names was another
            sources = self.attached(next(iter(self.facts.attached)))
        return Tracer(
            self.column(),
            sources,
            [each.span_tokens for each in indexes],
            [each.text_spans for each in indexes],
            places,
        )

    @cached_property
    def tokenizer_json(self) -> bytes | None:
        return self.attached(TOKENIZER) if TOKENIZER in self.facts.attached else None

    @property
    def settings(self) -> dict[str, object]:
        return {"tokenizer": self.report.tokenizer, **self.facts.reading}

    def stored_as(self) -> tuple[str | None, str]:
        return (self.name, self.sources) if self.is_cached and self._is_as_tokenized else super().stored_as()

    def write_defaults(self) -> tuple[Cache | None, int | None]:
        if not self._is_as_tokenized:
            return super().write_defaults()
        return self.location if isinstance(self.location, Cache) else None, self.facts.max_shard_size

    @classmethod
    def reopened(cls, cache: Cache, name: str, sources: str) -> "TokenStore":
        """From what `stored_as` gave, which may have come back from anyone's file."""
        store = cls.open(cache, Path(name).name)
        if (cache.home(store.name) / Path(sources).name).is_file():
            store.sources = Path(sources).name
        return store
