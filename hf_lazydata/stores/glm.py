"""GLM's `.lazy` folders. A field is a file of records back to back, and a pickled list of their lengths."""

import array
import io
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hf_lazydata.chunks import Chunk
from hf_lazydata.errors import InputError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.ragged import Array, Ragged
from hf_lazydata.stores.mapping import files_fingerprint, mapped_bytes
from hf_lazydata.stores.records import Records
from hf_lazydata.stores.store import Contents

LENGTHS = ".len.pkl"
# The protocol, the first frame's header, and the opcode that makes the list.
LIST_START = re.compile(rb"(\x80[\x02-\x05])(?:\x95.{8})?\]", re.DOTALL)


def fields_in(folder: Path) -> list[str]:
    return sorted(path.name.removesuffix(LENGTHS) for path in folder.glob(f"*{LENGTHS}"))


class _Integers(pickle.Unpickler):
    """Loads no class or function. The list is swapped for a packed array, so it never exists as Python objects."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")

    def persistent_load(self, identifier: object) -> Any:
        return array.array("q", [0])


def _offsets(path: Path) -> Array:
    data = mapped_bytes(path).data
    try:
        if not (start := LIST_START.match(data)):
            raise pickle.UnpicklingError("it holds no list")
        lengths = _Integers(io.BytesIO(b"".join([start[1], pickle.NONE, pickle.BINPERSID, data[start.end() :]]))).load()
        if type(lengths) is not array.array or (offsets := np.frombuffer(lengths, np.int64)).min() < 0:
            raise pickle.UnpicklingError("it holds something else, or a negative number")
    except Exception as error:
        raise InputError(
            f"{shown(path)} is not a plain list of lengths ({shown(error)}). Nothing in it was run. "
            "Write the store again."
        ) from error
    return np.cumsum(offsets, out=offsets)


@dataclass(frozen=True)
class Glm:
    folder: Path
    field: str
    dtype: str | None  # None for text. The folder does not say which it holds.

    def __str__(self) -> str:
        return str(self.folder / self.field)

    def load(self) -> Contents:
        files = self.folder / self.field, self.folder / f"{self.field}{LENGTHS}"
        fingerprint = key_of(files_fingerprint(*files), self.dtype)
        data, offsets = mapped_bytes(files[0]), _offsets(files[1])
        dtype, total = np.dtype(self.dtype or np.uint8), int(offsets[-1])
        if len(data) != total * dtype.itemsize:
            fits = {1: "uint8", 2: "uint16", 4: "int32", 8: "int64"}.get(len(data) / total) if total else None  # type: ignore[call-overload]
            remedy = f"If it holds {fits} arrays, pass dtype={fits!r}" if fits else "It is damaged; write it again"
            raise InputError(
                f"{shown(self)} has {len(data):,} bytes, but its lengths add up to {total * dtype.itemsize:,} bytes "
                f"of {self.dtype or 'text'}. {remedy}."
            )
        return Contents(Records([Chunk(Ragged(data.view(dtype), offsets))], dtype), fingerprint, self.dtype is None)
