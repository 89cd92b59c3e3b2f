"""The rows of a `Dataset` at random. Numbers are read straight from the Arrow buffers, anything else through it."""

from functools import cached_property
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.keys import Hash, Key, key_of
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.rows.lazy_table import LazyTable
from hf_lazydata.rows.rows import Columns, Rows, objects
from hf_lazydata.rows.shown import PackedShape
from hf_lazydata.stores.column import HASHED_BYTES, SAMPLES, Column, ragged_of


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _is_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and _is_number(kind.value_type))


def _lacks_numbers(column: pa.ChunkedArray) -> bool:
    if _is_list(column.type):
        return bool(column.null_count or any(chunk.flatten().null_count for chunk in column.chunks))
    return bool(_is_number(column.type) and column.null_count)


def _column_of(name: str, column: pa.ChunkedArray) -> Column:
    """A column of single numbers is read as lists of one."""
    is_list = _is_list(column.type)
    if _lacks_numbers(column):
        raise InputError(f"The column {name!r} has missing values. Fill them, or leave it out with remove_columns.")
    ones = np.arange(max(map(len, column.chunks), default=0) + 1) if not is_list else None
    rows = (
        ragged_of(chunk) if ones is None else Ragged(chunk.to_numpy(False), ones[: len(chunk) + 1])
        for chunk in column.chunks
    )
    return Column(map(Chunk, rows), (column.type.value_type if is_list else column.type).to_pandas_dtype())


def _memory_of(column: pa.ChunkedArray) -> list[object]:
    arrays = [*column.chunks, *(chunk.values for chunk in column.chunks if _is_list(column.type))]
    places = [(array.offset, len(array), [each and each.address for each in array.buffers()]) for array in arrays]
    return [column.type, places]


class TableRows(Rows):
    def __init__(self, dataset: datasets.Dataset, packed: PackedShape | None = None) -> None:
        self._dataset, self.packed = dataset, packed
        if dataset.format["type"] == "custom":
            raise OptionError("The loader does not apply a dataset's own transform. Pass one as transform= instead.")
        shown = dataset.column_names if dataset.format["output_all_columns"] else dataset.format["columns"]
        self.names = [each.name for each in dataset.data.schema if each.name in shown and each.type != pa.null()]
        self._count = len(dataset)
        table = dataset.data.select(self.names).stored() if isinstance(dataset.data, LazyTable) else None
        if table is None:
            if dataset._indices is not None and any(_lacks_numbers(dataset.data.table[name]) for name in self.names):
                dataset = dataset.flatten_indices()  # the rows that lack them may have been filtered out
            table = dataset.data.table
        self.names = [name for name in self.names if name in table.column_names]
        self._indices = None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype(np.int64)
        self._lists = [name for name in self.names if _is_list(table[name].type)]
        self._columns: dict[str, Column] = {}
        for name in self.names:
            if name in self._lists or _is_number(table[name].type):
                twins = (known for known in self._columns if _memory_of(table[known]) == _memory_of(table[name]))
                self._columns[name] = (
                    self._columns[twin] if (twin := next(twins, None)) else _column_of(name, table[name])
                )
        others = [name for name in self.names if name not in self._columns]
        self._others = dataset.select_columns(others).with_format(None) if others else None
        self.main = "input_ids" if "input_ids" in self._lists else next(iter(self._lists), None)

    def __reduce__(self) -> tuple[Any, ...]:
        return TableRows, (self._dataset, self.packed)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def is_ragged(self) -> bool:  # type: ignore[override]
        return self.main is not None and self._columns[self.main].width is None

    @cached_property
    def is_even(self) -> bool:  # type: ignore[override]
        return self._others is None and all(column.width is not None for column in self._columns.values())

    def lengths(self) -> Array:
        lengths: Array = np.maximum.reduce([column.all_lengths() for column in self._measured])
        return lengths if self._indices is None else lengths[self._indices]

    @property
    def _measured(self) -> set[Column]:
        return {self._columns[name] for name in self._lists if name in (self.main, "labels")}

    def num_tokens(self) -> int:
        is_whole = self._indices is None and len(self._measured) == 1
        return self._columns[self.main or ""].size if is_whole else int(self.lengths().sum())

    @cached_property
    def digest(self) -> str:
        parts: list[Key] = [self._count, self.names, [column.digest for column in self._columns.values()]]
        if self._indices is not None:
            parts.append(Hash(self._indices.data).hexdigest())
        if self._others is not None:
            others, digest = self._others.with_format("arrow"), Hash()
            is_small = others.data.nbytes <= HASHED_BYTES
            for table in others.iter(SAMPLES) if is_small else [others[:: max(1, self._count // SAMPLES)]]:
                digest.update(repr(table.to_pydict()).encode())
            parts.append(digest.hexdigest())
        return key_of(parts)

    def take(self, indices: Array, epoch: int) -> Columns:
        rows = indices if self._indices is None else self._indices[indices]
        taken = {column: column.take(rows) for column in set(self._columns.values())}  # labels may be input_ids
        columns: Columns = {}
        others = {} if self._others is None else self._others[indices.tolist()]
        for name in self.names:
            if name in self._columns:
                ragged = taken[self._columns[name]]
                columns[name] = ragged if name in self._lists else ragged.values
            else:
                columns[name] = objects(others[name])
        return columns
