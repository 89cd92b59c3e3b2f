"""The stores of other systems, mapped in place.

GLM's is a `.lazy` folder, in which a field is a file of documents back to back and a pickled list of their lengths.
Megatron's is a `.bin` and `.idx` pair, and each of its sequences is a document here.
"""

import array
import io
import pickle
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hf_lazydata.base.chunks import Chunk
from hf_lazydata.base.keys import key_of
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.errors import InputError, shown
from hf_lazydata.io.files import Stamp, mapped_bytes
from hf_lazydata.stores.column import CHUNK_VALUES, Column
from hf_lazydata.stores.documents import Store

LENGTHS = ".len.pkl"
# The protocol, the first frame's header, and the opcode that makes the list.
LIST_START = re.compile(rb"(\x80[\x02-\x05])(?:\x95.{8})?\]", re.DOTALL)

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, entries of the document index
DTYPES = dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float64", "float32", "uint16"], 1))


def stamps_key(*paths: Path) -> str:
    """Such files are too large to hash on opening."""
    stamps = [Stamp.of(str(path)) for path in paths]
    for stamp in stamps:
        stamp.settle()
    return key_of(stamps)


def glm_fields(folder: Path) -> list[str]:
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


class GlmStore(Store):
    path: Path

    def __init__(self, path: Path, field: str, dtype: str | None) -> None:
        """`dtype` is None for text. The folder does not say which it holds."""
        super().__init__()
        self.path, self.field, self._dtype, self.is_text = path, field, dtype, dtype is None
        self._key = key_of(stamps_key(path / field, path / f"{field}{LENGTHS}"), dtype)

    def _opener(self) -> tuple[Any, ...]:
        return GlmStore, self.path, self.field, self._dtype

    @property
    def contents_key(self) -> str:
        return self._key

    def _load(self, field: str) -> Column:
        data, offsets = mapped_bytes(self.path / field), _offsets(self.path / f"{field}{LENGTHS}")
        dtype, total = np.dtype(self._dtype or np.uint8), int(offsets[-1])
        if len(data) != total * dtype.itemsize:
            fits = {1: "uint8", 2: "uint16", 4: "int32", 8: "int64"}.get(len(data) / total) if total else None  # type: ignore[call-overload]
            remedy = f"If it holds {fits} arrays, pass dtype={fits!r}" if fits else "It is damaged; write it again"
            raise InputError(
                f"{shown(self.path / field)} has {len(data):,} bytes, but its lengths add up to "
                f"{total * dtype.itemsize:,} bytes of {self._dtype or 'text'}. {remedy}."
            )
        return Column([Chunk(Ragged(data.view(dtype), offsets))], dtype)


class MegatronStore(Store):
    path: str

    def __init__(self, path: str, prefixes: Sequence[str] = ()) -> None:
        """`prefixes` are those of several pairs, which are read as one."""
        super().__init__()
        self.path, self._prefixes = path, prefixes or [path]
        self._key = stamps_key(*(Path(prefix + end) for prefix in self._prefixes for end in (".idx", ".bin")))

    def _opener(self) -> tuple[Any, ...]:
        return MegatronStore, self.path, self._prefixes

    @property
    def contents_key(self) -> str:
        return self._key

    def _load(self, field: str) -> Column:
        parts = list(map(self._sequences, self._prefixes))
        return Column(map(Chunk, parts), parts[0].values.dtype)

    def _sequences(self, prefix: str) -> Ragged:
        def require(condition: object, fault: str) -> None:
            if not condition:
                raise InputError(f"{shown(prefix)}.idx {fault}. Check that the pair belongs together and is whole.")

        index, data = mapped_bytes(Path(f"{prefix}.idx")), mapped_bytes(Path(f"{prefix}.bin"))
        require(len(index) >= HEADER.size and index[:9].tobytes() == MAGIC, "is not a Megatron index")
        _, version, code, count, documents = HEADER.unpack_from(index.data)
        require(version == 1 and code in DTYPES, f"has version {version} and type code {code}, unknown to us")
        size = HEADER.size + 12 * count + 8 * documents
        # Only its size tells whether a byte for each sequence's mode follows.
        require(len(index) in (size, size + count), f"has {len(index):,} bytes, not the {size:,} of its header")
        dtype = np.dtype(DTYPES[code])
        lengths = np.frombuffer(index, "<i4", count, HEADER.size)
        pointers = np.frombuffer(index, "<i8", count, HEADER.size + 4 * count)
        offsets = np.zeros(count + 1, np.int64)
        for start in range(0, count, CHUNK_VALUES):
            part = slice(start, min(start + CHUNK_VALUES, count))
            offsets[start + 1 : part.stop + 1] = offsets[start] + np.cumsum(lengths[part], dtype=np.int64)
            agree = lengths[part].min() >= 0 and np.array_equal(pointers[part], offsets[part] * dtype.itemsize)
            require(agree, "has lengths that disagree with its offsets")
        needed = int(offsets[-1]) * dtype.itemsize
        require(len(data) == needed, f"lists {needed:,} bytes, but the .bin file has {len(data):,}")
        return Ragged(data.view(dtype), offsets)
