"""Ids in an Arrow table as a store: a `Dataset` that is tokenized already, or an export."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hf_lazydata.base.chunks import IGNORED, LOSS_MASK, Chunk
from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.jobs.manifest import TOKENIZER
from hf_lazydata.jobs.writer import read_shards
from hf_lazydata.sources.dataset import DATASET
from hf_lazydata.stores.column import Column, ragged_of
from hf_lazydata.stores.documents import Documents, Store

# The columns that can hide a token, each with the value that does.
MASKS = {"labels": IGNORED, "attention_mask": 0, LOSS_MASK: 0, "completion_mask": 0, "assistant_masks": 0}


class TableStore(Store):
    """`source` is a table of datasets, or the files of one. Parquet is read into memory."""

    def __init__(self, source: Any, path: Path | str, field: str = "input_ids") -> None:
        super().__init__()
        self._source, self.path, self.field = source, path, field
        self._table: pa.Table = self._read(source) if isinstance(source, list) else source.table
        kind = self._table.schema.field(field).type if field in self._table.column_names else None
        if not (hasattr(kind, "value_type") and pa.types.is_integer(kind.value_type)):  # type: ignore[union-attr]
            raise OptionError(
                f"There are no lists of ids in a column {field!r} of {shown(path)}, whose columns are "
                f"{self._table.column_names}. Text has to go through lazy.tokenize first."
            )

    @staticmethod
    def _read(files: Sequence[Path]) -> pa.Table:
        if files[0].suffix == ".parquet":
            return pa.concat_tables(map(pq.read_table, files))
        return pa.Table.from_batches(read_shards(files))

    @staticmethod
    def of(dataset: datasets.Dataset) -> Documents:
        if dataset.format["type"] == "custom":
            raise OptionError("The dataset has a transform, which is not applied to its stored ids. Use .map instead.")
        store, indices = TableStore(dataset.data, DATASET), dataset._indices
        return store if indices is None else store.select(indices.column(0).to_numpy())

    def _opener(self) -> tuple[Any, ...]:
        return TableStore, self._source, self.path, self.field

    def _load(self, field: str) -> Column:
        column = self._table[field]
        if column.null_count or any(chunk.flatten().null_count for chunk in column.chunks):
            raise InputError(
                f"The column {field!r} of {shown(self.path)} has missing values. Filter those rows out, and call "
                "flatten_indices()."
            )
        return Column(map(Chunk, map(ragged_of, column.chunks)), column.type.value_type.to_pandas_dtype())

    @cached_property
    def contents_key(self) -> str:
        """A dataset's fingerprint does not follow its contents."""
        ids, lengths = Hash(str(self.dtype).encode()), Hash(self.column().all_lengths().data)
        for chunk in self.chunks():
            ids.update(chunk.rows.values.data)
        return key_of(ids.hexdigest(), lengths.hexdigest())

    def _rows_hidden_by(self, name: str) -> Iterator[Array]:
        column, first = self._table[name], 0
        for chunk in column.chunks if hasattr(column.type, "value_type") else ():
            if (is_hidden := chunk.flatten().to_numpy(False) == MASKS[name]).any():
                yield first + np.unique(pc.list_parent_indices(chunk).to_numpy()[is_hidden])
            first += len(chunk)

    def refuse_masks(self, among: Documents) -> None:
        for name in (name for name in MASKS if name in self._table.column_names):
            hiding = list(self._rows_hidden_by(name))
            if hiding and np.isin(among.numbers(np.arange(len(among))), np.concatenate(hiding)).any():
                raise OptionError(
                    f"The column {name!r} of {shown(self.path)} hides some tokens, which would be learned here. "
                    "Tokenize without padding, use lazy.tokenize_chats for chats, or remove the column."
                )

    @cached_property
    def tokenizer_json(self) -> bytes | None:
        file = self.path / TOKENIZER if isinstance(self.path, Path) else None
        return file.read_bytes() if file and file.is_file() else None
