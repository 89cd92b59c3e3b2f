"""The columns that `keep_columns` stores with each document, in a file of each job."""

from collections.abc import Sequence
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array, offsets_of
from hf_lazydata.errors import InputError, shown
from hf_lazydata.io.remote import Remote

KEPT = "columns.ipc"


def _as_one(tables: Sequence[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"A column of keep_columns= changes its type ({shown(error)}). Keep another.") from None


def write_kept(path: Path, tables: Sequence[pa.Table], dropped: Array) -> None:
    """`dropped` are those of the rows that became no document."""
    table = _as_one(tables).filter(~np.isin(np.arange(sum(map(len, tables))), dropped))
    try:
        datasets.Features.from_arrow_schema(table.schema)
    except ValueError as error:
        raise InputError(f"A column of keep_columns= has no type in datasets ({shown(error)}). Keep another.") from None
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write_table(table.combine_chunks())


class KeptColumns:
    def __init__(self, files: Sequence[Path | Remote]) -> None:
        sources = (pa.memory_map(str(file)) if isinstance(file, Path) else file.read_bytes() for file in files)
        table = _as_one([pa.ipc.open_stream(source).read_all() for source in sources])
        self.schema = datasets.Features.from_arrow_schema(table.schema).arrow_schema.remove_metadata()
        self._batches = table.to_batches()
        self._firsts = offsets_of([len(batch) for batch in self._batches])

    def take(self, documents: Array) -> pa.RecordBatch:
        """Arrow's own `take` would first copy all batches into one."""
        order = np.argsort(documents, kind="stable")
        cuts = (ordered := documents[order]).searchsorted(self._firsts)
        parts = [
            self._batches[at].take(ordered[cuts[at] : cuts[at + 1]] - self._firsts[at])
            for at in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        return pa.concat_batches(parts).take(np.argsort(order)).cast(self.schema)

    def beside(self, batch: pa.RecordBatch, documents: Array) -> pa.RecordBatch:
        """The batch, of one row for each of those documents, with their columns added."""
        kept = self.take(documents)
        return pa.record_batch([*batch.columns, *kept.columns], [*batch.schema.names, *kept.schema.names])
