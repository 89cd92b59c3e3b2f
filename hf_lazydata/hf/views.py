"""Rows over mapped shards as a plain `Dataset`.

A `MemoryMappedTable` pickles as a path and a list of calls to replay on the table found there. Ours names an empty
file in the store's folder and one call, `from_batches(view)`, where the view is a small iterable of record batches.
So the dataset pickles in a few KB, and `.map` keeps its cache files beside the store.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.table import MemoryMappedTable

from hf_lazydata.hashing import key_of
from hf_lazydata.packing.layout import Layout
from hf_lazydata.ragged import Ragged
from hf_lazydata.stores.cached import ANCHOR, CachedStore
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.store import Store


def features_of(layout: Layout, dtype: np.dtype[Any]) -> datasets.Features:
    columns = ["input_ids", "labels"] if layout.has_labels else ["input_ids"]
    return datasets.Features({column: datasets.List(datasets.Value(dtype.name)) for column in columns})


def record_batches(columns: Iterable[pa.Array], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """`labels` share the memory of `input_ids`."""
    return (pa.RecordBatch.from_arrays([ids] * len(schema), schema=schema) for ids in columns)


@dataclass(frozen=True)
class View:
    """The rows that `layout` makes of `store`. `home`, their folder in the cache, holds any that are written."""

    store: Store
    layout: Layout
    home: CachedStore

    def __deepcopy__(self, memo: object) -> "View":
        return self

    @property
    def features(self) -> datasets.Features:
        return features_of(self.layout, self.store.dtype)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if not self.layout.is_view:
            columns = (batch.column(0) for batch in self.home.batches())
        else:
            columns = (rows.to_arrow() for rows in self.layout.rows(self.store.chunks(), Counter()))
        return record_batches(columns, self.features.arrow_schema)

    @property
    def report(self) -> Report:
        counts: Counter[str] = Counter()
        if not self.layout.is_view:
            counts.update(self.home.manifest.jobs[0].facts)
        else:
            for _ in counted(self.layout.rows(self.store.chunks(), counts), counts):
                pass
        report = self.store.report
        return replace(
            report,
            rows=counts.pop("rows"),
            tokens_kept=counts.pop("kept"),
            special_tokens_added=report.special_tokens_added + counts.pop("added", 0),
            tokens_dropped=dict(+counts),
        )

    def as_dataset(self) -> datasets.Dataset:
        fingerprint = key_of(self.store.fingerprint, type(self.layout).__name__, self.layout)
        return mapped_dataset(self, self.home, self.features, fingerprint)


def mapped_dataset(
    view: Iterable[pa.RecordBatch], home: CachedStore, features: datasets.Features, fingerprint: str
) -> datasets.Dataset:
    replay = "from_batches", (view,), {"schema": features.arrow_schema}
    table = MemoryMappedTable.from_file(str(home.path / ANCHOR), [replay])
    return datasets.Dataset(table, info=datasets.DatasetInfo(features=features), fingerprint=fingerprint[:16])


def counted(batches: Iterable[Ragged], counts: Counter[str]) -> Iterator[Ragged]:
    for rows in batches:
        counts.update(rows=len(rows), kept=len(rows.values))
        yield rows


def view_of(dataset: datasets.Dataset) -> View | None:
    """The view behind a dataset that we made, also after selecting or shuffling its rows."""
    for name, arguments, _ in getattr(dataset.data, "replays", [])[:1]:
        if name == "from_batches" and isinstance(arguments[0], View):
            return arguments[0]
    return None
