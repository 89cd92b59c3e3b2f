"""Rows over mapped shards as a plain `Dataset`.

A `MemoryMappedTable` pickles as a path and a list of calls to replay on the table found there. Ours names an empty
file in the store's folder and one call, `from_batches(view)`, where the view is a small iterable of record batches.
So the dataset pickles in a few KB, and `.map` keeps its cache files beside the store.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.table import MemoryMappedTable

from hf_lazydata.hashing import key_of
from hf_lazydata.packing.layout import Layout, Rows
from hf_lazydata.packing.recipe import Recipe, Request
from hf_lazydata.stores.cached import ANCHOR, CachedStore
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.store import Store

# The calls on a table after which a row's place in the view can still be told.
KEEP_ROWS = ("slice", "drop", "select", "remove_column", "replace_schema_metadata", "combine_chunks")


def features_of(layout: Layout, dtype: np.dtype[Any]) -> datasets.Features:
    kinds = layout.columns.items()
    return datasets.Features({name: datasets.List(datasets.Value(kind or dtype.name)) for name, kind in kinds})


def as_batch(rows: Rows) -> pa.RecordBatch:
    return pa.record_batch({name: column.to_arrow() for name, column in rows.items()})


def completed(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """A column that is the ids again shares their memory."""
    for batch in batches:
        given = batch.schema.names
        yield pa.RecordBatch.from_arrays([batch[n if n in given else "input_ids"] for n in schema.names], schema=schema)


@dataclass(frozen=True)
class View:
    """The rows that `recipe` makes of `store`. `home`, their folder in the cache, holds any that are written."""

    store: Store
    recipe: Recipe
    home: CachedStore
    request: Request

    def __deepcopy__(self, memo: object) -> "View":
        return self

    @property
    def features(self) -> datasets.Features:
        return features_of(self.recipe.layout, self.store.dtype)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        batches = (
            self.home.batches() if self.recipe.is_written else map(as_batch, self.recipe.rows(self.store, Counter()))
        )
        return completed(batches, self.features.arrow_schema)

    @property
    def report(self) -> Report:
        counts: Counter[str] = Counter()
        if self.recipe.is_written:
            counts.update(self.home.manifest.jobs[0].facts)
        else:
            for _ in self.recipe.rows(self.store, counts):
                pass
        report = self.store.report
        reasons = [name for name in counts if name.startswith("documents ")]
        documents = +Counter({name.removeprefix("documents "): counts.pop(name) for name in reasons})
        return replace(
            report,
            rows=counts.pop("rows", 0),
            documents_kept=report.documents_kept - documents.total(),
            documents_dropped=report.documents_dropped | documents,
            tokens_kept=counts.pop("kept", 0),
            tokens_repeated=counts.pop("repeated", 0),
            special_tokens_added=report.special_tokens_added + counts.pop("added", 0),
            tokens_dropped=dict(+counts),
        )

    def as_dataset(self) -> datasets.Dataset:
        fingerprint = key_of(self.store.fingerprint, self.recipe.kind, self.recipe)
        return mapped_dataset(self, self.home, self.features, fingerprint)


def mapped_dataset(
    view: Iterable[pa.RecordBatch], home: CachedStore, features: datasets.Features, fingerprint: str
) -> datasets.Dataset:
    replay = "from_batches", (view,), {"schema": features.arrow_schema}
    table = MemoryMappedTable.from_file(str(home.path / ANCHOR), [replay])
    return datasets.Dataset(table, info=datasets.DatasetInfo(features=features), fingerprint=fingerprint[:16])


def view_of(dataset: datasets.Dataset) -> tuple[Any, Callable[[int], int]] | None:
    """The view behind a dataset that we made, and where in it each row is, after any slicing or shuffling."""
    replays = getattr(dataset.data, "replays", [])
    if not replays or replays[0][0] != "from_batches" or any(name not in KEEP_ROWS for name, _, _ in replays[1:]):
        return None
    offset = sum(arguments[0] for name, arguments, _ in replays if name == "slice")
    indices = dataset._indices
    return replays[0][1][0], lambda row: offset + (row if indices is None else indices.column(0)[row].as_py())
