"""Documents in a layout. Rows that cannot be a view of their store are written once, by one job."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import datasets
import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Key, named, revised_key
from hf_lazydata.base.ragged import Ragged, as_batch
from hf_lazydata.base.threads import in_background
from hf_lazydata.engines.decoding import Decoder, decoder_of
from hf_lazydata.errors import OptionError, TooLittleError
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.jobs.manifest import Facts
from hf_lazydata.jobs.options import ShardOptions
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.options import pick
from hf_lazydata.rows.dataset import MadeRows
from hf_lazydata.rows.layout import Locate
from hf_lazydata.rows.options import Recipe, RowOptions
from hf_lazydata.rows.paged import PagedRows
from hf_lazydata.rows.passages import Passage, passages_of
from hf_lazydata.rows.rows import DocumentRows, RowPart, Rows
from hf_lazydata.rows.shown import PackedShape
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.kept import KeptColumns
from hf_lazydata.stores.paged import PagedColumn
from hf_lazydata.stores.report import OVER_BUDGET, Report
from hf_lazydata.stores.selection import Selection
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.summary import Summary
from hf_lazydata.stores.tables import TableStore


class RowFacts(Facts, kw_only=True):
    request: Recipe | None = None


class LaidOut(MadeRows):
    """`home`, their folder in the cache, holds any rows that are written. Without one they are made when read."""

    def __init__(self, documents: Documents, options: RowOptions, home: ShardStore | None = None) -> None:
        self.documents, self._options, self.home = documents, options, home
        self.layout = options.layout(documents.store.specials)
        self.recipe, self.longest = Recipe.of(documents, options), int(options.block_size)
        # An encoder attends across documents whatever it is given, so its rows stay as they are.
        if "seq_lengths" in self.layout.columns and not (specials := documents.store.specials).bert_like:
            self.packed = PackedShape(self.longest, specials.eos or 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return LaidOut, (self.documents, self._options, self.home)

    @classmethod
    def of(cls, documents: Documents, options: RowOptions) -> "LaidOut":
        """With a home. This writes the rows, unless they are a view or in the cache."""
        documents = documents.on_this_machine(options.cache if options.cache_dir else None, options.force)
        beside, shard_bytes = documents.write_defaults()
        cache = beside if beside and not options.cache_dir else options.cache
        rows = cls(documents, options)
        task = _WriteRows(rows, pick(ShardOptions, {"max_shard_size": options.max_shard_size or shard_bytes}))
        key = task.key_for(*rows._key, task.max_shard_bytes)
        if rows.is_written:
            home = ShardStore.build(task, [Job(key, rows, task.kind)], cache, Execution(options.force))
        elif isinstance(documents, Selection):
            home = documents.home
        else:
            home = ShardStore.home_for(documents, task.kind, cache, key)
        return cls(documents, options, home)

    @property
    def is_written(self) -> bool:
        return not (self.layout.is_view and self._options.is_everything and self.documents.is_in_place)

    @property
    def _key(self) -> tuple[Key, ...]:
        settings = named(layout=self.layout.key, selection=self._options.selection_key)
        return self.documents.fingerprint, self.layout.kind, settings, *([self._budget] if self._budget else [])

    @cached_property
    def _budget(self) -> int | None:
        return None if self.layout.repeats_tokens else cast(int | None, self.documents.settings.get("max_tokens"))

    @property
    def _kept(self) -> KeptColumns | None:
        return self.documents.store.kept if self.layout.is_by_document else None

    @property
    def fingerprint(self) -> str:
        return revised_key(self.layout.revision, *self._key)

    @cached_property
    def schema(self) -> pa.Schema:
        kinds = {name: kind or self.documents.dtype.name for name, kind in self.layout.columns.items()}
        features = datasets.Features({name: datasets.List(datasets.Value(kind)) for name, kind in kinds.items()})
        features |= datasets.Features.from_arrow_schema(self._kept.schema) if self._kept else {}
        return features.arrow_schema

    def _chosen(self) -> Documents:
        """A budget's last document reaches past it."""
        documents = self.documents
        if self._budget and documents.num_tokens > self._budget and self.layout.keeps_documents_whole:
            documents = documents.without_last(OVER_BUDGET)
            if not len(documents):
                raise TooLittleError(f"The first document has more than max_tokens={self._budget:,}. Raise that.")
        return self._options.select(documents)

    def made(self, counts: Counter[str]) -> Iterator[pa.RecordBatch]:
        chosen = self._chosen()
        counts.update(Counter(chosen.dropped) - Counter(self.documents.dropped))
        room = self._budget or math.inf
        for columns in self.layout.rows(chosen, counts):
            ids, batch = columns["input_ids"], as_batch(columns)
            if len(ids.values) > room:
                batch = batch[: max(int(ids.offsets.searchsorted(room, "right")) - 1, 0)]
                counts[OVER_BUDGET] += len(ids.values) - int(ids.offsets[len(batch)])
                counts[f"documents {OVER_BUDGET}"] += (len(ids) - len(batch)) * self.layout.is_by_document
            room -= len(ids.values)
            if len(batch):
                if self._kept:
                    batch = self._kept.beside(batch, chosen.numbers(counts["rows"] + np.arange(len(batch))))
                counts.update(rows=len(batch), kept=int(ids.offsets[len(batch)]))
                yield batch
        if self._budget and not counts["rows"]:
            raise TooLittleError(f"max_tokens={self._budget:,} leaves no row. Raise it, or lower block_size.")

    @cached_property
    def _paged(self) -> PagedColumn | None:
        return self.documents.paged()

    @cached_property
    def _parts(self) -> Sequence[Any]:
        rows = None if self._paged is None else self.layout.parts(self._paged)
        return rows or self.documents.store.pieces()

    def parts(self) -> Sequence[Any]:
        return self._parts

    def as_paged(self) -> Rows | None:
        if self._paged is None or not isinstance(self._parts[0], range):
            return None
        return PagedRows(self._paged, self.layout, list(self._parts), self.tokenizer_json)

    def _of_pieces(self, pieces: tuple[Any, ...], counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        with suppress(*[TooLittleError] * (len(pieces) < len(self._parts))):
            yield from self.layout.cut(self.documents.store.chunks_of(pieces), counts)

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        batches: Iterable[pa.RecordBatch]
        counts, given_out = Counter[str](), 0
        if isinstance(part, range) and self._paged is not None:
            batches = map(as_batch, self.layout.cut(self.layout.chunks_of(self._paged, part), counts))
        elif isinstance(part, tuple):
            batches = map(as_batch, self._of_pieces(part, counts))
        elif self.home is not None and self.is_written:
            batches = self.home.batches()
        else:
            batches = self.made(counts)
        for batch in batches:  # a column that is the ids again shares their memory
            given = batch.schema.names
            given_out += len(batch["input_ids"].flatten())
            arrays = [batch[name if name in given else "input_ids"] for name in self.schema.names]
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema)
        if self.home is None and not isinstance(part, range) and (cut := counts["truncated"]):
            report = replace(Report.of_rows(0, given_out + cut), tokens_dropped={"truncated": cut})
            report.tell_losses(self.documents.store.input_name)

    @property
    def accounts(self) -> Rows | None:
        return None if self.documents.store.is_stream else DocumentRows(self.documents)

    def __len__(self) -> int:
        return self.report.rows or 0 if self.is_written else int(self._table.num_rows)

    @cached_property
    def report(self) -> Report:
        counts: Counter[str] = Counter()
        if self.home is not None and self.is_written:
            counts.update(self.home.manifest.jobs[0].facts_as(dict[str, int]))
        else:
            deque(self.made(counts), 0)
        report = self.documents.report
        reasons = [name for name in counts if name.startswith("documents ")]
        documents = +Counter({name.removeprefix("documents "): counts.pop(name) for name in reasons})
        return replace(
            report,
            rows=counts.pop("rows", 0),
            documents_kept=report.documents_kept - documents.total(),
            documents_dropped=dict(Counter(report.documents_dropped) + documents),
            tokens_kept=counts.pop("kept", 0),
            tokens_repeated=counts.pop("repeated", 0),
            special_tokens_added=report.special_tokens_added + counts.pop("added", 0),
            tokens_dropped=dict(Counter(report.tokens_dropped) + counts),
        )

    def verify(self) -> None:
        (self.home if self.home is not None and self.is_written else self.documents.store).verify()

    def summary(self) -> Summary:
        return self.documents.summary()

    @cached_property
    def _stretches(self) -> Locate:
        return self.layout.locator(self._chosen())

    def passages(self, row: int, columns: Mapping[str, Any], given: Decoder | None) -> list[Passage]:
        decoder = decoder_of(given, self.tokenizer_json)
        stretches = self._stretches(row)
        if self.packed:  # without its padding
            end = stretches[-1].at + stretches[-1].size
            columns = {name: columns[name][:end] for name in ("input_ids", "labels") if name in columns}
        return passages_of(columns, decoder, self.documents.store, stretches)

    @property
    def settings(self) -> dict[str, object]:
        return self.documents.settings | self._options.shaping

    @property
    def tokenizer_json(self) -> bytes | None:
        return self.documents.store.tokenizer_json


class _WriteRows(Task[LaidOut]):
    def __init__(self, rows: LaidOut, options: ShardOptions) -> None:
        self.kind, self.revision, self.max_shard_bytes = rows.layout.kind, rows.layout.revision, options.shard_bytes

    def start(self, left: list[Job[LaidOut]], execution: Execution) -> AbstractContextManager[Advance]:
        return progress_bar(f"Writing {self.kind}", None, " tokens", delay=1)

    def __call__(self, work: LaidOut, writer: ShardWriter, advance: Advance) -> dict[str, int]:
        work.documents.store.verify()  # damage copied into other shards would pass every later check
        counts: Counter[str] = Counter()
        with closing(in_background(work.made(counts))) as made:
            for batch in made:
                writer.write(batch)
                advance(len(batch["input_ids"].flatten()))
        return dict(counts)

    def describe(self, jobs: Sequence[Job[LaidOut]], receipts: object) -> tuple[RowFacts, dict[str, bytes]]:
        return RowFacts(input=jobs[0].work.documents.store.input_name, request=jobs[0].work.recipe), {}


def dataset_of(documents: object, options: RowOptions) -> datasets.Dataset | datasets.IterableDataset:
    """What `blocks`, `lines` and `chats` do."""
    caller = f"{options.function}()"
    documents = TableStore.of(documents) if isinstance(documents, datasets.Dataset) else documents
    if not isinstance(documents, Documents):
        raise OptionError(
            f"{caller} takes a store or a Dataset of ids, not a {type(documents).__name__}. See tokenize()."
        )
    if not (store := documents.store).is_stream and not len(documents):
        raise TooLittleError(f"{caller} was given no documents, in {store.input_name}. Check what selected them.")
    store.refuse_masks(documents)
    if (options.function == "chats") != store.holds_chats:
        raise OptionError(
            "chats() makes the rows of what tokenize_chats() gave; blocks() and lines() would lose its masks."
        )
    if store.is_stream or options.streaming:
        if not store.is_stream and (documents.paged() is None or (store.kept and options.function == "lines")):
            raise OptionError(
                "streaming=True takes a whole store as tokenize() made it, with no kept columns. Leave it out."
            )
        if not ((rows := LaidOut(documents, options)).layout.streams and options.is_everything):
            raise OptionError(
                "Best fit, chats, shuffling and a validation split need all documents. Leave streaming= out."
            )
        return rows.as_stream()
    if store.is_text or documents.dtype.kind not in "iu" or store.map_fn:
        raise OptionError(f"{caller} takes stored integer ids, with no map_fn or tokenizer on top, unlike {documents}.")
    options.layout(store.specials)  # refuses what cannot work, before a remote store is copied
    rows = LaidOut.of(documents, options)
    # A view loses only its last partial block, so its rows need not be counted for this.
    (rows if rows.is_written else rows.documents).report.tell_losses(store.input_name)
    return cast(datasets.Dataset, rows.as_dataset())
