"""Files of ids end to end, as nanoGPT, llm.c and OLMo-core read them, or as `numpy.save` writes them.

Where documents end is told by OLMo-core's file of "start,end" lines beside each, or else by an EOS id.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.errors import InputError, OptionError, shown
from hf_lazydata.io.files import mapped_bytes
from hf_lazydata.stores.column import CHUNK_VALUES, Column
from hf_lazydata.stores.documents import Store
from hf_lazydata.stores.foreign import stamps_key

# llm.c's header is 256 int32: these two numbers for each type of ids, and then their count.
LLMC = {"uint16": (20240520, 1), "uint32": (20240801, 7)}
LLMC_HEADER_BYTES = 1024


def bounds_file(file: Path) -> Path:
    return file.with_suffix(".csv.gz")


def _ids(file: Path, dtype: str | None) -> Array:
    data = mapped_bytes(file)
    if data[:6].tobytes() == np.lib.format.MAGIC_PREFIX:
        try:
            ids = np.load(file, mmap_mode="r")
        except ValueError as error:
            raise InputError(f"{shown(file)} cannot be mapped ({shown(error)}). Save an array of integers.") from None
        if ids.ndim not in (1, 2) or ids.dtype.kind not in "iu" or not ids.dtype.isnative or not ids.flags.c_contiguous:
            raise InputError(
                f"{shown(file)} holds {ids.dtype} in the shape {ids.shape}. Save a flat array of integers."
            )
        return np.asarray(ids)
    header = data[:12].view("<i4").tolist() if len(data) >= LLMC_HEADER_BYTES else []
    if kind := next((kind for kind, start in LLMC.items() if list(start) == header[:2]), None):
        if len(data) - LLMC_HEADER_BYTES != header[2] * np.dtype(kind).itemsize:
            raise InputError(f"{shown(file)} does not hold the {header[2]:,} ids of its header. Fetch it again.")
        return data[LLMC_HEADER_BYTES:].view(kind)
    if dtype is None:
        raise OptionError(
            f"{shown(file)} does not say what type its ids have. Pass dtype='uint16', or 'uint32' for a vocabulary "
            "of more than 65,536."
        )
    if len(data) % np.dtype(dtype).itemsize:
        raise InputError(f"{shown(file)} has {len(data):,} bytes, so it is cut off or not {dtype}. Check dtype=.")
    return data.view(dtype)


def _listed_offsets(file: Path, size: int) -> Array:
    try:
        names, kinds = pyarrow.csv.ReadOptions(autogenerate_column_names=True), dict.fromkeys(["f0", "f1"], pa.int64())
        only = pyarrow.csv.ConvertOptions(column_types=kinds, include_columns=list(kinds))
        starts, ends = (each.to_numpy() for each in pyarrow.csv.read_csv(file, names, convert_options=only).columns)
        offsets = np.append(0, ends)
        if offsets[-1] == size and np.array_equal(starts, offsets[:-1]) and (starts <= ends).all():
            return offsets
    except (pa.ArrowException, OSError):
        pass
    raise InputError(f"{shown(file)} does not divide the {size:,} ids beside it. Check dtype=, or move it away.")


class FlatStore(Store):
    def __init__(self, path: Path, files: Sequence[Path], dtype: str | None, eos: int | None) -> None:
        super().__init__()
        self.path, self._arguments = path, (files, dtype, eos)
        beside = [bounds for bounds in map(bounds_file, files) if bounds.is_file()]
        self._key = key_of(stamps_key(*files, *beside), dtype, eos)

    def _opener(self) -> tuple[Any, ...]:
        return FlatStore, self.path, *self._arguments

    @property
    def contents_key(self) -> str:
        return self._key

    def _documents(self, file: Path) -> Ragged:
        _, dtype, eos = self._arguments
        ids = _ids(file, dtype)
        if eos is not None:
            ids, starts = ids.ravel(), range(0, ids.size, CHUNK_VALUES)
            ends = [np.flatnonzero(ids[at : at + CHUNK_VALUES] == eos) + at + 1 for at in starts]
            return Ragged(ids, np.unique(np.concatenate([[0, len(ids)], *ends])))
        if ids.ndim == 2:
            return Ragged(ids.ravel(), np.arange(len(ids) + 1) * ids.shape[1])
        return (
            Ragged(ids, _listed_offsets(bounds, len(ids)))
            if (bounds := bounds_file(file)).is_file()
            else Ragged.single(ids)
        )

    def _load(self, field: str) -> Column:
        parts = list(map(self._documents, self._arguments[0]))
        if len(kinds := {part.values.dtype.name for part in parts}) > 1:
            raise InputError(f"The files of {shown(self.path)} hold {' and '.join(sorted(kinds))}. Open them apart.")
        return Column(map(Chunk, parts), parts[0].values.dtype)
