"""Rows as a plain `Dataset` or `IterableDataset`, and any of those as rows again."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias, cast

import datasets
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, runs
from hf_lazydata.base.releases import InMemoryTable, embed_table_storage
from hf_lazydata.engines.decoding import Decoder, decoder_of
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.rows.lazy_table import LazyTable
from hf_lazydata.rows.passages import Passage, passages_of
from hf_lazydata.rows.rows import Accounts, DocumentRows, RowPart, Rows
from hf_lazydata.rows.shown import Sizing, shown, shown_schema
from hf_lazydata.rows.stream import Shards, shards_behind
from hf_lazydata.rows.table import TableRows
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.summary import Summary, histogram, summary_of

ROWS_AT_ONCE = 1000
TOKENS_AT_ONCE = 1 << 19

Data: TypeAlias = datasets.Dataset | datasets.IterableDataset | Documents | Rows


class MadeRows(Rows):
    """Rows of ours, which users get as a dataset. A subclass pickles small.

    Attributes:
        home: Their folder in the cache.
        schema: Of `batches`, as they are stored.
        longest: The most tokens that a row can have, if that is known.
    """

    home: ShardStore | None
    schema: pa.Schema
    longest: int | None = None
    needed: tuple[str, ...] = ("input_ids",)  # a dataset without any of these columns is no longer these rows

    def __deepcopy__(self, memo: object) -> Self:
        return self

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

    def as_paged(self) -> Rows | None:
        """What `take`s the rows of their stream, if anything can."""
        return None

    def as_loaded(self, dataset: datasets.Dataset) -> Rows | None:
        """What `take`s the rows of a dataset that is made of them, where that is not its stored table."""
        return None

    @cached_property
    def shown_schema(self) -> pa.Schema:
        return shown_schema(self.schema, self.packed)

    @cached_property
    def table_key(self) -> str:
        return key_of(self.fingerprint, "as shown")

    @cached_property
    def _table(self) -> InMemoryTable:
        return InMemoryTable(pa.Table.from_batches(self.batches(), self.schema))  # of views of the mapped shards

    def _some(self, rows: range | Array) -> Iterable[pa.RecordBatch]:
        is_slice = isinstance(rows, range)
        table = (
            self._table.fast_slice(rows[0], len(rows)) if is_slice else self._table.fast_gather(rows).combine_chunks()
        )
        return table.to_batches()  # type: ignore[no-any-return]

    def read(self, rows: range | Array, names: Sequence[str]) -> Iterable[list[pa.Array]]:
        fields = [self.shown_schema.field(name) for name in names]
        return (shown(batch, fields, self.packed) for batch in self._some(rows))

    def stored(self, names: Sequence[str]) -> pa.Table | None:
        return None if "position_ids" in names and "seq_lengths" not in names else self._table.table

    def shown_tables(self, part: RowPart) -> Iterator[pa.Table]:
        for batch in self.batches(part):
            for start, stop in runs(batch["input_ids"].offsets.to_numpy(), TOKENS_AT_ONCE):
                arrays = shown(batch[start:stop], list(self.shown_schema), self.packed)
                yield pa.Table.from_arrays(arrays, schema=self.shown_schema)

    def _info(self) -> datasets.DatasetInfo:
        note = "" if self.longest is None else str(Sizing(self.longest, self.packed is not None))
        return datasets.DatasetInfo(note, features=datasets.Features.from_arrow_schema(self.shown_schema))

    def as_dataset(self, kind: type[datasets.Dataset] = datasets.Dataset) -> Any:
        return kind(LazyTable(self), info=self._info(), fingerprint=self.table_key[:16])

    def as_stream(self) -> datasets.IterableDataset:
        return datasets.IterableDataset(Shards(self, self.parts()), info=self._info())


def with_table(dataset: datasets.Dataset, table: LazyTable) -> datasets.Dataset:
    """The same dataset with other columns of its source."""
    changed = copy.deepcopy(dataset)
    changed.info.features = datasets.Features.from_arrow_schema(table.schema.remove_metadata())
    changed._data = table.replace_schema_metadata(changed.features.arrow_schema.metadata)
    changed._fingerprint = key_of(dataset._fingerprint, list(table.origins.items()))[:16]
    return changed


def _made_behind(dataset: datasets.Dataset) -> tuple[MadeRows | None, int]:
    """Our rows behind a dataset, and at which of them its table starts."""
    if not isinstance(table := dataset.data, LazyTable) or not isinstance(made := table.source, MadeRows):
        return None, 0
    return made if any(table.origins.get(name) == name for name in made.needed) else None, table.rows.start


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
        if dataset._indices is None and isinstance(dataset.data, LazyTable):
            return cast(Iterator[pa.RecordBatch], dataset.data.to_reader())
        return _embedded([dataset.data.table] if dataset._indices is None else _tables_of(dataset), dataset.features)

    def stored_batches(self) -> Iterator[pa.RecordBatch]:
        dataset = self._dataset
        if not isinstance(dataset.data, LazyTable) or (table := dataset.data.stored()) is None:
            return self.batches()
        stored = datasets.Dataset(InMemoryTable(table), indices_table=dataset._indices, fingerprint="stored")
        return DatasetRows(stored).batches()

    def verify(self) -> None:
        if isinstance(table := self._dataset.data, LazyTable):
            table.source.verify()
            return
        links = (Path(each["filename"]) for each in self._dataset.cache_files)  # those of a ShardedBuilder
        for home in {link.parent for link in links if link.is_symlink()}:
            if cache := Cache.around(home):
                ShardStore.open(cache, home.name).verify()

    def at_random(self) -> Rows:
        made, dataset = self._made, self._dataset
        if made is not None and (loaded := made.as_loaded(dataset)) is not None:
            return loaded
        return TableRows(dataset, None if made is None else made.packed)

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
        shards = stream._ex_iterable
        is_whole = isinstance(shards, Shards) and shards.is_whole and not stream._distributed
        self._made: MadeRows | None = shards.rows if is_whole and not getattr(stream, "_shuffling", None) else None
        self._accounts: Rows | None = None if self._made is None else self._made.accounts

    def __len__(self) -> int:
        raise TypeError("A stream has no length.")

    @property
    def count(self) -> None:
        return None

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        return _embedded(_tables_of(self._stream), self._stream.features)

    def verify(self) -> None:
        if shards := shards_behind(self._stream):
            shards.rows.verify()

    def at_random(self) -> Rows:
        if self._made is None or (rows := self._made.as_paged()) is None:
            raise OptionError(
                "Of an IterableDataset, rows are taken at random only from a store's default blocks or lines, as "
                "streaming=True returned them. The loader shuffles and splits those itself. For others, pass a Dataset."
            )
        return rows

    def stored_batches(self) -> Iterator[pa.RecordBatch]:
        return self.batches() if self._made is None else self._made.batches()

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
