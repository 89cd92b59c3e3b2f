"""Rows as a plain `Dataset` or `IterableDataset`, and any of those as rows again.

A `MemoryMappedTable` pickles as a path and a list of calls to replay on the table found there. Ours names an empty
file in a store's folder and one call, `from_batches(rows)`, where the rows are a small iterable of record batches.
So the dataset pickles in a few KB, `.map` keeps its cache files beside the store, and the rows can be found again.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self, TypeAlias, cast

import datasets
import pyarrow as pa

from hf_lazydata.base.ragged import Array
from hf_lazydata.base.releases import ArrowExamplesIterable, MemoryMappedTable, embed_table_storage
from hf_lazydata.engines.decoding import Decoder, decoder_of
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.jobs.cache import ANCHOR
from hf_lazydata.rows.passages import Passage, passages_of
from hf_lazydata.rows.rows import Accounts, DocumentRows, RowPart, Rows
from hf_lazydata.rows.table import TableRows
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.summary import Summary, histogram, summary_of

# The calls on a table after which a row's place in our rows can still be told.
KEEP_ROWS = ("slice", "drop", "select", "remove_column", "replace_schema_metadata", "combine_chunks")
ROWS_AT_ONCE = 1000

Data: TypeAlias = datasets.Dataset | datasets.IterableDataset | Documents | Rows


class MadeRows(Rows):
    """Rows of ours, which users get as a dataset. A subclass pickles small.

    Attributes:
        home: Their folder in the cache.
    """

    home: ShardStore | None
    schema: pa.Schema
    needed: tuple[str, ...] = ("input_ids",)  # a dataset without any of these columns is no longer these rows

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.batches()

    @property
    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def passages(self, row: int, columns: Mapping[str, Any], given: Decoder | None) -> list[Passage]:
        """What `locate` gives, for a row whose columns the caller has read."""

    @property
    def accounts(self) -> Rows | None:
        """What stands for their stream in `inspect`."""
        return None

    def at_random(self) -> Rows:
        raise OptionError("Rows come from a Dataset, a store or a mixture. For a parallel corpus, call its loader().")

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(self.schema))

    def as_dataset(self) -> datasets.Dataset:
        assert self.home is not None
        info = self._info()
        replay = "from_batches", (self,), {"schema": info.features.arrow_schema}
        table = MemoryMappedTable.from_file(str(self.home.path / ANCHOR), [replay])
        return datasets.Dataset(table, info=info, fingerprint=self.fingerprint[:16])

    def _tables(self, parts: list[RowPart]) -> Iterator[tuple[str, pa.Table]]:
        for part in parts:
            for number, batch in enumerate(self.batches(part)):
                yield f"{part.start if part else 0}_{number}", pa.Table.from_batches([batch])

    def as_stream(self) -> datasets.IterableDataset:
        # A list among the arguments is what datasets shuffles, and divides among workers.
        tables = ArrowExamplesIterable(self._tables, {"parts": list(self.parts())})
        return datasets.IterableDataset(tables, info=self._info())


def _made_behind(dataset: datasets.Dataset) -> tuple[MadeRows | None, int]:
    """Our rows behind a dataset, and at which of them its table starts."""
    replays = getattr(dataset.data, "replays", [])
    if not replays or replays[0][0] != "from_batches" or any(name not in KEEP_ROWS for name, _, _ in replays[1:]):
        return None, 0
    made = replays[0][1][0]
    is_ours = isinstance(made, MadeRows) and not set(made.needed).isdisjoint(dataset.column_names)
    return made if is_ours else None, sum(arguments[0] for name, arguments, _ in replays if name == "slice")


def _embedded(tables: Iterable[pa.Table], features: datasets.Features | None) -> Iterator[pa.RecordBatch]:
    """Files that an image or the like names by its path are embedded, so that the rows stand alone."""
    has_files = any(features._column_requires_decoding.values()) if features else False
    for table in tables:
        for batch in table.to_batches(ROWS_AT_ONCE if has_files else None):
            yield from embed_table_storage(pa.table(batch)).to_batches() if has_files else [batch]


def _tables_of(dataset: datasets.Dataset | datasets.IterableDataset) -> Iterator[pa.Table]:
    return (table.combine_chunks() for table in dataset.with_format("arrow").iter(ROWS_AT_ONCE))


class DatasetRows(Rows):
    """Any `Dataset`. Where it is one of ours, or a part of one, the figures are those of its whole split."""

    def __init__(self, dataset: datasets.Dataset, *, traced: bool = True) -> None:
        self._dataset = dataset
        self._made, self._first = _made_behind(dataset) if traced else (None, 0)
        self.recipe = None if self._made is None else self._made.recipe

    def __len__(self) -> int:
        return len(self._dataset)

    @property
    def is_whole(self) -> bool:  # type: ignore[override]
        return self._dataset._indices is None and (self._made is None or len(self._made) == len(self))

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        if (dataset := self._dataset).format["type"] == "custom":
            raise OptionError("The dataset has a transform, which is not applied to its stored rows. Use .map instead.")
        return _embedded([dataset.data.table] if dataset._indices is None else _tables_of(dataset), dataset.features)

    def at_random(self) -> Rows:
        return TableRows(self._dataset)

    @cached_property
    def _plain(self) -> datasets.Dataset:
        return self._dataset.with_format(None)

    @cached_property
    def _histogram(self) -> Array:
        dataset = self._plain
        ids = TableRows(dataset.select_columns("input_ids")) if "input_ids" in dataset.column_names else None
        if ids is None or ids.main is None:
            raise OptionError(f"inspect() needs lists of ids in the column 'input_ids'. There are {dataset.features}.")
        return histogram([ids.lengths()])

    @property
    def report(self) -> Accounts:
        return Report.of_rows(len(self), int(self._histogram[:, 1].sum())) if self._made is None else self._made.report

    def summary(self) -> Summary:
        if self._made is not None:
            return self._made.summary()
        return summary_of(Report.of_rows(len(self), int(self._histogram[:, 1].sum())), self._histogram, [])

    def locate(self, row: int, given: Decoder | None) -> list[Passage]:
        columns = self._plain[row]
        if self._made is None:
            return passages_of(columns, decoder_of(given, None))
        indices = self._dataset._indices
        return self._made.passages(self._first + (row if indices is None else indices[0][row].as_py()), columns, given)

    @property
    def settings(self) -> dict[str, object]:
        return {} if self._made is None else self._made.settings

    @property
    def tokenizer_json(self) -> bytes | None:
        return None if self._made is None else self._made.tokenizer_json


class StreamRows(Rows):
    """Any `IterableDataset`. Where it is a store's, as we returned it, the figures are those of that store."""

    def __init__(self, stream: datasets.IterableDataset) -> None:
        self._stream = stream
        owner = getattr(getattr(stream._ex_iterable, "generate_tables_fn", None), "__self__", None)
        self._accounts = owner.accounts if isinstance(owner, MadeRows) else None

    def __len__(self) -> int:
        raise TypeError("A stream has no length.")

    @property
    def count(self) -> None:
        return None

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        return _embedded(_tables_of(self._stream), self._stream.features)

    def at_random(self) -> Rows:
        raise OptionError("Rows come from a Dataset, a store or a mixture, not from an IterableDataset.")

    def described(self) -> Rows:
        if self._accounts is None:
            raise OptionError("This stream keeps no accounts. Inspect a Dataset or a store of the same data.")
        return self._accounts


def rows_of(data: object, refusal: str) -> Rows:
    """The one place that tells the kinds of data apart. `refusal` opens the error for anything else."""
    if isinstance(data, Rows):
        return data
    if isinstance(data, datasets.Dataset):
        return DatasetRows(data)
    if isinstance(data, datasets.IterableDataset):
        return StreamRows(data)
    if isinstance(data, Documents):
        return DocumentRows(data)
    if hasattr(data, "as_rows"):
        return cast(Rows, data.as_rows())
    hint = " Choose one of its splits." if isinstance(data, dict) else ""
    raise OptionError(f"{refusal} a {type(data).__name__}.{hint}")


def random_rows(data: object) -> Rows:
    if not len(rows := rows_of(data, "Rows come from a Dataset, a store or a mixture, not from").at_random()):
        raise InputError("The data has no rows.")
    return rows
