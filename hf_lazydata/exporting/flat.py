"""Megatron's and GLM's formats: the values of all rows end to end, and an index of their lengths."""

import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.ragged import Array, Ragged, offsets_of
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.stores import foreign
from hf_lazydata.stores.column import CHUNK_VALUES, ragged_of

GLM_FILES = ("prompt", f"prompt{foreign.LENGTHS}", "text", f"text{foreign.LENGTHS}")


def id_type(dtype: Any, format: str) -> np.dtype[Any] | None:
    names = [name for name in foreign.DTYPES.values() if "int" in name]
    if dtype is not None and (name := getattr(dtype, "__name__", str(dtype))) not in names:
        raise OptionError(f"The dtype of a {format} export is one of {', '.join(names)}, not {name!r}.")
    return None if dtype is None else np.dtype(dtype)


def _is_same(column: pa.Array, ids: pa.Array) -> bool:
    is_wider = column.type == pa.list_(pa.int64()) != ids.type and pa.types.is_list(ids.type)
    return bool(column.equals(ids.cast(column.type) if is_wider else ids))


def _only_column(batch: pa.RecordBatch, format: str) -> pa.Array:
    name = "text" if format == "glm" and batch.schema.names == ["text"] else "input_ids"
    if name not in batch.schema.names:
        raise OptionError(f"A {format} export needs the column 'input_ids'. There are {batch.schema.names}.")
    column = batch[name]
    if others := [each for each in batch.schema.names if each != name and not _is_same(batch[each], column)]:
        raise OptionError(
            f"A {format} export holds ids alone, and would lose {others}. Export as Arrow or Parquet, or pass "
            "dataset.select_columns('input_ids')."
        )
    is_text = name == "text" and column.type in (pa.string(), pa.large_string())
    is_ids = hasattr(column.type, "value_type") and pa.types.is_integer(column.type.value_type)
    if not (is_text or is_ids) or column.null_count or (is_ids and column.flatten().null_count):
        raise InputError(
            f"The column {name!r} must hold lists of integers, with no value missing. It has {column.type}."
        )
    return column


def _fitted(rows: Ragged, dtype: np.dtype[Any], first_row: int) -> Array:
    values, limits = rows.values, np.iinfo(dtype)
    if not np.can_cast(values.dtype, dtype) and len(
        bad := np.flatnonzero((values < limits.min) | (values > limits.max))
    ):
        row = first_row + rows.rows_at(bad[:1])[0]
        raise InputError(f"Row {row} has the id {values[bad[0]]}, which does not fit {dtype}. Pass a wider dtype=.")
    return values.astype(dtype, copy=False)


def _write_values(
    batches: Iterable[pa.RecordBatch], path: Path, format: str, dtype: np.dtype[Any] | None
) -> tuple[Array, np.dtype[Any]]:
    """The lengths of the rows, and their type. GLM's reader takes int32 unless it is told otherwise."""
    lengths, count = [], 0
    with path.open("wb") as file:
        for batch in filter(len, batches):
            rows = ragged_of(column := _only_column(batch, format))
            if not hasattr(column.type, "value_type"):
                dtype = rows.values.dtype
            dtype = dtype or np.dtype(
                np.uint16 if format == "megatron" and rows.values.dtype == np.uint16 else np.int32
            )
            file.write(_fitted(rows, dtype, count).data)
            lengths.append(rows.lengths.astype(np.int32))
            count += len(rows)
        if dtype is None or not file.tell():
            raise InputError("There is nothing to export: the data has no rows, or only empty ones.")
    return np.concatenate(lengths), dtype


def write_megatron(batches: Iterable[pa.RecordBatch], files: list[Path], dtype: np.dtype[Any] | None) -> None:
    """To a .bin and an .idx file. Each row is a document of one sequence."""
    lengths, dtype = _write_values(batches, files[0], "megatron", dtype)
    code, count = next(code for code, name in foreign.DTYPES.items() if name == dtype.name), len(lengths)
    with files[1].open("wb") as file:
        file.write(foreign.HEADER.pack(foreign.MAGIC, 1, code, count, count + 1))
        file.write(lengths.data)
        file.write((offsets_of(lengths)[:-1] * dtype.itemsize).data)
        for start in range(0, count + 1, CHUNK_VALUES):
            file.write(np.arange(start, min(start + CHUNK_VALUES, count + 1), dtype=np.int64).data)


def write_glm(batches: Iterable[pa.RecordBatch], files: list[Path], dtype: np.dtype[Any] | None) -> None:
    """To the `GLM_FILES`. GLM trains on a prompt and a text for each record, so the prompts are there, and empty."""
    lengths, _ = _write_values(batches, files[2], "glm", dtype)
    files[0].touch()
    for path, each in ((files[1], [0] * len(lengths)), (files[3], lengths.tolist())):
        path.write_bytes(pickle.dumps(each, protocol=4))


WRITERS = {"megatron": write_megatron, "glm": write_glm}
