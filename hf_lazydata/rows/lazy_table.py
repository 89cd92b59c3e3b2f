"""The table of our datasets. Its rows are made when they are read, so it takes no space and pickles in a few KB.

`datasets` reads a table by slices and by lists of rows, and chooses and renames its columns; all that stays lazy. For
anything else it asks for `table`, a whole Arrow table. That is then written to the cache once, and mapped.
"""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, offsets_of
from hf_lazydata.base.releases import MemoryMappedTable
from hf_lazydata.io.progress import Advance
from hf_lazydata.jobs.cache import ANCHOR
from hf_lazydata.jobs.running import Execution, Job, Task
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.rows.shown import are_packed, one_sequence_each
from hf_lazydata.stores.shards import ShardStore

BYTES_AT_ONCE = 8 << 20
HELD_BYTES = 64 << 20  # a whole table up to this size is not written
SAMPLED_ROWS = 64


class Readable(Protocol):
    """
    Attributes:
        home: The folder in the cache that a dataset names as its own, where `.map` keeps its files.
    """

    home: ShardStore | None

    @property
    def shown_schema(self) -> pa.Schema: ...

    @property
    def table_key(self) -> str | None:
        """Stands for the rows. Without one, a whole table is held in memory."""

    def __len__(self) -> int: ...

    def verify(self) -> None: ...

    def read(self, rows: range | Array, names: Sequence[str]) -> Iterable[list[pa.Array]]:
        """Those columns, in batches."""

    def stored(self, names: Sequence[str]) -> pa.Table | None:
        """The table that those columns are made from, if there is one that holds the same."""


class _WriteTable(Task["LazyTable"]):
    kind, max_shard_bytes = "table", 500_000_000

    def __call__(self, work: "LazyTable", writer: ShardWriter, advance: Advance) -> None:
        work.source.verify()
        for batch in work.to_reader():
            writer.write(batch)


class _Whole:
    """The batches of a whole table, which the stock class replays on unpickling."""

    def __init__(self, table: "LazyTable") -> None:
        self._table = table

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        table, home = self._table, self._table.source.home
        if home is None or table.nbytes <= HELD_BYTES or table.source.table_key is None:
            yield from table.to_reader()
            return
        key = key_of(table.source.table_key, str(table.rows), list(table.origins.items()))
        self._store = ShardStore.build(_WriteTable(), [Job(key, table, "table")], home.location, Execution())
        yield from self._store.batches()


class LazyTable(MemoryMappedTable):  # type: ignore[misc]
    """
    Attributes:
        rows: Which of the source's.
        origins: For each column, its name in the source.
    """

    def __init__(
        self,
        source: Readable,
        rows: range | None = None,
        origins: Mapping[str, str] | None = None,
        metadata: Any = None,
    ) -> None:
        assert source.home is not None
        self.source, self.rows = source, range(len(source)) if rows is None else rows
        self.origins = {name: name for name in source.shown_schema.names} if origins is None else dict(origins)
        fields = [source.shown_schema.field(origin).with_name(name) for name, origin in self.origins.items()]
        self._schema = pa.schema(fields, metadata or (source.shown_schema.metadata if origins is None else None))
        self.path = str(source.home.path / ANCHOR)

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyTable, (self.source, self.rows, self.origins, self._schema.metadata)

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def __repr__(self) -> str:
        return f"LazyTable({len(self):,} rows of {self.column_names})"

    __str__ = __repr__

    def but(self, **changes: Any) -> "LazyTable":
        kept = {"source": self.source, "rows": self.rows, "origins": self.origins, "metadata": self._schema.metadata}
        return LazyTable(**kept | changes)

    # The whole table, for the methods of the stock class

    @cached_property
    def replays(self) -> list[Any]:
        return [("from_batches", (_Whole(self),), {"schema": self._schema})]

    @cached_property
    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.replays[0][1][0], self._schema)

    def column(self, name: str | int) -> pa.ChunkedArray:
        return self.select([name]).table.column(0)

    def stored(self) -> pa.Table | None:
        """As `Readable.stored`, under the names that the columns have here."""
        if (table := self.source.stored(list(self.origins.values()))) is None:
            return None
        kept = {name: origin for name, origin in self.origins.items() if origin in table.column_names}
        return pa.table({name: table[origin] for name, origin in kept.items()}).slice(self.rows.start, len(self))

    # What it is

    def __len__(self) -> int:
        return len(self.rows)

    schema = property(lambda self: self._schema)
    num_rows = property(__len__)
    column_names = property(lambda self: list(self.origins))
    num_columns = property(lambda self: len(self.origins))
    shape = property(lambda self: (len(self), len(self.origins)))

    @cached_property
    def nbytes(self) -> int:
        """Judged by some rows."""
        some = np.linspace(0, len(self), min(len(self), SAMPLED_ROWS), endpoint=False).astype(np.int64)
        return int(self.fast_gather(some).nbytes * len(self) // max(len(some), 1))

    # Reading

    def _batches(self, rows: range | Array) -> Iterator[pa.RecordBatch]:
        for arrays in self.source.read(rows, list(self.origins.values())) if len(rows) else ():
            yield pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def fast_slice(self, offset: int = 0, length: int | None = None) -> pa.Table:
        return pa.Table.from_batches(self._batches(self.rows[offset:][:length]), self._schema)

    def fast_gather(self, indices: Any) -> pa.Table:
        return pa.Table.from_batches(self._batches(np.asarray(indices, np.int64) + self.rows.start), self._schema)

    def to_reader(self, max_chunksize: int | None = None) -> pa.RecordBatchReader:
        step = max(1, BYTES_AT_ONCE * len(self) // max(self.nbytes, 1))
        tables = (self.fast_slice(start, step) for start in range(0, len(self), step))
        batches = (batch for table in tables for batch in table.to_batches(max_chunksize))
        return pa.RecordBatchReader.from_batches(self._schema, batches)

    # Other tables of the same source

    def slice(self, offset: int = 0, length: int | None = None) -> "LazyTable":
        return self.but(rows=self.rows[offset:][:length])

    def select(self, columns: Sequence[str | int]) -> "LazyTable":
        names = [each if isinstance(each, str) else self.column_names[each] for each in columns]
        return self.but(origins={name: self.origins[name] for name in names})

    def drop(self, columns: str | Sequence[str]) -> "LazyTable":
        return self.select(
            [name for name in self.origins if name not in ([columns] if isinstance(columns, str) else columns)]
        )

    def rename_columns(self, names: Sequence[str]) -> "LazyTable":
        return self.but(origins=dict(zip(names, self.origins.values(), strict=True)))

    def replace_schema_metadata(self, metadata: Any = None) -> "LazyTable":
        return self.but(metadata=metadata)

    def cast(self, schema: pa.Schema, *arguments: Any, **options: Any) -> Any:
        if schema.equals(self._schema):
            return self.but(metadata=schema.metadata)
        return super().cast(schema, *arguments, **options)


class Joined:
    """Tables of `datasets`, one after the other. A column that one lacks is null there.

    Among packed rows, the others get the boundaries of one sequence. A stock collator leaves out a column that is null
    in a batch's first row.
    """

    def __init__(self, tables: Sequence[Any]) -> None:
        self.tables, self._offsets = tables, offsets_of([len(table) for table in tables])
        self.home = next(table.source.home for table in tables if isinstance(table, LazyTable))
        self.shown_schema = pa.unify_schemas([table.schema for table in tables])
        self._has_packed = any(are_packed(table.schema) for table in tables)

    def __len__(self) -> int:
        return int(self._offsets[-1])

    @property
    def table_key(self) -> str | None:
        """A stock table has no key. It may be in memory, or in a file that is replaced."""
        keys = [table.source.table_key if isinstance(table, LazyTable) else None for table in self.tables]
        if not all(keys):
            return None
        return key_of(keys, [(str(table.rows), list(table.origins.items())) for table in self.tables])

    def verify(self) -> None:
        for table in (table for table in self.tables if isinstance(table, LazyTable)):
            table.source.verify()

    def _conformed(self, table: pa.Table, names: Sequence[str]) -> pa.Table:
        fields = [self.shown_schema.field(name) for name in names]
        nothing = pa.nulls(len(table))
        if self._has_packed and "input_ids" in table.column_names:
            for name, column in one_sequence_each(table["input_ids"]).items():
                table = table if name in table.column_names else table.append_column(name, column)
        columns = [
            (table[each.name] if each.name in table.column_names else nothing).cast(each.type) for each in fields
        ]
        return pa.Table.from_arrays(columns, names=list(names))

    def read(self, rows: range | Array, names: Sequence[str]) -> Iterable[list[pa.Array]]:
        found, places = [], []
        for table, start in zip(self.tables, self._offsets.tolist(), strict=False):
            if isinstance(rows, range):
                if own := range(max(rows.start - start, 0), min(rows.stop - start, len(table))):
                    found.append(self._conformed(table.fast_slice(own.start, len(own)), names))
            elif len(at := np.flatnonzero((rows >= start) & (rows < start + len(table)))):
                found.append(self._conformed(table.fast_gather(rows[at] - start), names))
                places.append(at)
        whole = pa.concat_tables(found)
        whole = whole.take(np.argsort(np.concatenate(places))) if len(places) > 1 else whole
        return (batch.columns for batch in whole.to_batches())

    def stored(self, names: Sequence[str]) -> pa.Table | None:
        if not all(isinstance(table, LazyTable) and {*names} <= table.origins.keys() for table in self.tables):
            return None
        tables = [table.select(list(dict.fromkeys(names))).stored() for table in self.tables]
        is_alike = all(each is not None and each.schema.equals(tables[0].schema) for each in tables)
        return pa.concat_tables(tables) if is_alike else None
