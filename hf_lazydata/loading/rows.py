"""What the loader reads: the rows of a `Dataset` or of a store, as columns."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Protocol

import datasets
import numpy as np
import pyarrow as pa

from hf_lazydata.chunks import Chunk
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.hashing import Hash, key_of
from hf_lazydata.ragged import Array, Ragged
from hf_lazydata.stores.records import HASHED_BYTES, SAMPLES, Records, ragged_of
from hf_lazydata.stores.store import Store

Columns = dict[str, Ragged | Array]


class Rows(Protocol):
    @property
    def names(self) -> list[str]: ...

    @property
    def main(self) -> str | None:
        """The column whose length is a row's length, if any holds lists of numbers."""

    @property
    def is_ragged(self) -> bool:
        """Whether rows differ in length."""

    @property
    def is_even(self) -> bool:
        """Whether all columns are stored numbers, and none needs padding."""

    @property
    def digest(self) -> str: ...

    def __len__(self) -> int: ...

    def lengths(self) -> Array:
        """Of the main column, or of `labels` where they are longer."""

    def num_tokens(self) -> int: ...

    def take(self, indices: Array, epoch: int) -> Columns: ...


def _objects(values: Iterable[Any]) -> Array:
    return np.fromiter(values, object)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _is_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and _is_number(kind.value_type))


def _lacks_numbers(column: pa.ChunkedArray) -> bool:
    if _is_list(column.type):
        return bool(column.null_count or any(chunk.flatten().null_count for chunk in column.chunks))
    return bool(_is_number(column.type) and column.null_count)


def _records(name: str, column: pa.ChunkedArray) -> Records:
    """A column of single numbers is read as lists of one."""
    is_list = _is_list(column.type)
    if _lacks_numbers(column):
        raise InputError(f"The column {name!r} has missing values. Fill them, or leave it out with remove_columns.")
    ones = np.arange(max(map(len, column.chunks), default=0) + 1) if not is_list else None
    rows = (
        ragged_of(chunk) if ones is None else Ragged(chunk.to_numpy(False), ones[: len(chunk) + 1])
        for chunk in column.chunks
    )
    return Records(map(Chunk, rows), (column.type.value_type if is_list else column.type).to_pandas_dtype())


def _memory_of(column: pa.ChunkedArray) -> list[object]:
    arrays = [*column.chunks, *(chunk.values for chunk in column.chunks if _is_list(column.type))]
    places = [(array.offset, len(array), [each and each.address for each in array.buffers()]) for array in arrays]
    return [column.type, places]


class DatasetRows:
    """Numbers and lists of numbers are read straight from the Arrow buffers, anything else through the dataset."""

    def __init__(self, dataset: datasets.Dataset) -> None:
        if dataset.format["type"] == "custom":
            raise OptionError("The loader does not apply a dataset's own transform. Pass one as transform= instead.")
        shown = dataset.column_names if dataset.format["output_all_columns"] else dataset.format["columns"]
        self.names = [name for name in dataset.column_names if name in shown]
        self._count = len(dataset)
        if dataset._indices is not None and any(_lacks_numbers(dataset.data.table[name]) for name in self.names):
            dataset = dataset.flatten_indices()  # the rows that lack them may have been filtered out
        self._indices = None if dataset._indices is None else dataset._indices.column(0).to_numpy().astype(np.int64)
        table = dataset.data.table
        self._lists = [name for name in self.names if _is_list(table[name].type)]
        self._records: dict[str, Records] = {}
        for name in self.names:
            if name in self._lists or _is_number(table[name].type):
                twins = (known for known in self._records if _memory_of(table[known]) == _memory_of(table[name]))
                self._records[name] = (
                    self._records[twin] if (twin := next(twins, None)) else _records(name, table[name])
                )
        others = [name for name in self.names if name not in self._records]
        self._others = dataset.select_columns(others).with_format(None) if others else None
        self.main = "input_ids" if "input_ids" in self._lists else next(iter(self._lists), None)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def is_ragged(self) -> bool:
        return self.main is not None and self._records[self.main].width is None

    @cached_property
    def is_even(self) -> bool:
        return self._others is None and all(records.width is not None for records in self._records.values())

    def lengths(self) -> Array:
        lengths: Array = np.maximum.reduce([records.all_lengths() for records in self._measured])
        return lengths if self._indices is None else lengths[self._indices]

    @property
    def _measured(self) -> set[Records]:
        return {self._records[name] for name in self._lists if name in (self.main, "labels")}

    def num_tokens(self) -> int:
        is_whole = self._indices is None and len(self._measured) == 1
        return self._records[self.main or ""].size if is_whole else int(self.lengths().sum())

    @cached_property
    def digest(self) -> str:
        parts = [self._count, self.names, [records.digest for records in self._records.values()]]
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
        taken = {records: records.take(rows) for records in set(self._records.values())}  # labels may be input_ids
        columns: Columns = {}
        others = {} if self._others is None else self._others[indices.tolist()]
        for name in self.names:
            if name in self._records:
                ragged = taken[self._records[name]]
                columns[name] = ragged if name in self._lists else ragged.values
            else:
                columns[name] = _objects(others[name])
        return columns


class StoreRows:
    """Arrays are the column `input_ids`, and strings the column `text`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        is_text = isinstance(store[0], str) if len(store) else store.contents.is_text
        self.main = None if is_text else "input_ids"
        self.names = [self.main or "text"]

    def __len__(self) -> int:
        return len(self._store)

    @cached_property
    def is_ragged(self) -> bool:
        return self.main is not None and (self._store.map_fn is not None or self._store.contents.records.width is None)

    @property
    def is_even(self) -> bool:
        return self.main is not None and not self.is_ragged

    def lengths(self) -> Array:
        return np.fromiter(map(len, self._store), np.int64) if self._store.map_fn else self._store.lengths

    def num_tokens(self) -> int:
        return int(self.lengths().sum()) if self._store.map_fn else self._store.num_tokens

    @property
    def digest(self) -> str:
        store = self._store
        return key_of(store.contents.records.digest, str(store.rows), getattr(store.map_fn, "tokenizer_key", None))

    def take(self, indices: Array, epoch: int) -> Columns:
        store = self._store
        if self.main is None:
            return {"text": _objects(store[indices])}
        if store.map_fn is None:
            return {self.main: store.contents.records.take(store.rows.start + indices * store.rows.step)}
        return {self.main: Ragged.from_arrays([np.asarray(row) for row in store[indices]], np.int64)}


def rows_of(data: object) -> Rows:
    rows: Rows
    if isinstance(data, datasets.Dataset):
        rows = DatasetRows(data)
    elif isinstance(data, Store):
        rows = StoreRows(data)
    elif hasattr(data, "take") and hasattr(data, "is_ragged"):
        rows = data  # type: ignore[assignment]
    else:
        hint = " Choose one of its splits." if isinstance(data, dict) else ""
        raise OptionError(f"Rows come from a Dataset, a store or a mixture, not from a {type(data).__name__}.{hint}")
    if not len(rows):
        raise InputError("The data has no rows.")
    return rows
