"""The formats that hold the values of all rows end to end: Megatron's, GLM's, nanoGPT's, llm.c's and OLMo-core's."""

import os
import pickle
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hf_lazydata.base.ragged import Array, Ragged, offsets_of, runs
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.io.files import read_range
from hf_lazydata.stores import foreign
from hf_lazydata.stores.column import ragged_of
from hf_lazydata.stores.flat import LLMC, LLMC_HEADER_BYTES, bounds_file

GLM_FILES = ("prompt", f"prompt{foreign.LENGTHS}", "text", f"text{foreign.LENGTHS}")
ANY_INTEGER = [name for name in foreign.DTYPES.values() if "int" in name]
# The types that each format's reader takes. uint16 is chosen for ids that are stored so, and else the last.
TYPES = {
    "megatron": [*ANY_INTEGER, "int32"],
    "glm": [*ANY_INTEGER, "int32"],
    "nanogpt": ["uint16"],
    "llmc": list(LLMC),
    "olmo": ["uint8", "uint16", "uint64", "uint32"],
}
MOST_LLMC_IDS = 2**31 - 1


def id_type(dtype: Any, format: str) -> np.dtype[Any] | None:
    if dtype is not None and (name := getattr(dtype, "__name__", str(dtype))) not in TYPES[format]:
        raise OptionError(
            f"The dtype of a {format} export is one of {', '.join(dict.fromkeys(TYPES[format]))}, not {name!r}."
        )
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
            is_narrow = rows.values.dtype == np.uint16 and format != "glm"
            dtype = dtype or np.dtype(np.uint16 if is_narrow else TYPES[format][-1])
            file.write(_fitted(rows, dtype, count).data)
            lengths.append(rows.lengths.astype(np.int32))
            count += len(rows)
        if dtype is None or not file.tell():
            raise InputError("There is nothing to export: the data has no rows, or only empty ones.")
    return np.concatenate(lengths), dtype


def _shares(offsets: Array, room: int, format: str) -> list[tuple[int, int]]:
    """The rows of each file. They are about equally large, since llm.c stops at one that is shorter than a batch."""
    if (longest := int(np.diff(offsets).max())) > room:
        raise OptionError(f"A row has {longest:,} ids, and a file has room for {max(room, 0):,}. Raise max_shard_size.")
    count = len(fullest := list(runs(offsets, room)))
    if count > 1 and format in ("glm", "nanogpt"):
        raise OptionError(f"A {format} export is one file, larger here than max_shard_size. Leave that out.")
    for count in range(count, count + 2):  # noqa: B020
        cuts = np.unique([0, *offsets.searchsorted(np.arange(1, count) * (offsets[-1] / count)), len(offsets) - 1])
        if np.diff(offsets[cuts]).max() <= room:
            return list(pairwise(cuts.tolist()))
    return fullest


class FlatExport:
    """
    Attributes:
        files: The staged file for each name. The last is an index.
        parts: For each split, the files of its ids.
    """

    def __init__(self, staging: Path, format: str, stem: str, dtype: Any, max_bytes: int) -> None:
        self._staging, self._format, self._stem, self._max_bytes = staging, format, stem, max_bytes
        self.dtype = id_type(dtype, format)
        self.files: dict[str, Path] = {}
        self.parts: dict[str, list[str]] = {}

    def _file(self, name: str) -> Path:
        if name in self.files:
            raise OptionError(f"Two splits would be written to {name}. Rename one.")
        return self.files.setdefault(name, self._staging / str(len(self.files)))

    def _name(self, split: str, number: int, count: int) -> str:
        short = "val" if split in ("validation", "valid") else split
        return {
            "megatron": f"{self._stem}_{number:05}.bin" if count > 1 else f"{self._stem}.bin",
            "glm": "text",
            "nanogpt": f"{short}.bin",
            "llmc": f"{short}_{number:06}.bin",
            "olmo": f"{split}-{number:05}.npy",
        }[self._format]

    def _write_index(self, name: str, lengths: Array, dtype: np.dtype[Any]) -> None:
        offsets, count = offsets_of(lengths), len(lengths)
        if self._format == "megatron":  # each row is a document of one sequence
            code = next(code for code, kind in foreign.DTYPES.items() if kind == dtype.name)
            with self._file(name.removesuffix(".bin") + ".idx").open("wb") as file:
                file.write(foreign.HEADER.pack(foreign.MAGIC, 1, code, count, count + 1))
                for array in (lengths, offsets[:-1] * dtype.itemsize, np.arange(count + 1, dtype=np.int64)):
                    file.write(array.data)
        elif (
            self._format == "glm"
        ):  # it trains on a prompt and a text for each record, so the prompts are there, and empty
            self._file(GLM_FILES[0]).touch()
            for each, values in ((GLM_FILES[1], [0] * count), (GLM_FILES[3], lengths.tolist())):
                self._file(each).write_bytes(pickle.dumps(values, protocol=4))
        else:
            with pa.CompressedOutputStream(str(self._file(bounds_file(Path(name)).name)), "gzip") as stream:
                bounds = pa.table({"start": offsets[:-1], "end": offsets[1:]})
                pyarrow.csv.write_csv(bounds, stream, pyarrow.csv.WriteOptions(include_header=False))

    def write(self, split: str, batches: Iterable[pa.RecordBatch]) -> None:
        lengths, dtype = _write_values(batches, whole := self._staging / "whole", self._format, self.dtype)
        self.dtype, offsets, is_llmc = dtype, offsets_of(lengths), self._format == "llmc"
        room = (self._max_bytes - LLMC_HEADER_BYTES * is_llmc) // dtype.itemsize
        shares = _shares(offsets, min(room, MOST_LLMC_IDS) if is_llmc else room, self._format)
        self.parts[split] = [self._name(split, number, len(shares)) for number in range(len(shares))]
        for name, (start, stop) in reversed(list(zip(self.parts[split], shares, strict=True))):
            if len(shares) == 1 and not is_llmc:
                whole.rename(self._file(name))
            else:
                with self._file(name).open("wb") as file:
                    if is_llmc:
                        file.write(
                            np.array([*LLMC[dtype.name], offsets[stop] - offsets[start], *[0] * 253], "<i4").data
                        )
                    file.writelines(read_range(str(whole), *(offsets[[start, stop]] * dtype.itemsize).tolist()))
                os.truncate(whole, offsets[start] * dtype.itemsize)  # so that the disk never holds the ids twice
            self._write_index(name, lengths[start:stop], dtype)
