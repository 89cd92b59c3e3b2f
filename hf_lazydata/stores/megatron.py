"""Megatron's `.bin` and `.idx` pairs. A record is one of its sequences."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hf_lazydata.chunks import Chunk
from hf_lazydata.errors import InputError, shown
from hf_lazydata.ragged import Ragged
from hf_lazydata.stores.mapping import files_fingerprint, mapped_bytes
from hf_lazydata.stores.records import CHUNK_VALUES, Records
from hf_lazydata.stores.store import Contents

MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, entries of the document index
DTYPES = dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float64", "float32", "uint16"], 1))


@dataclass(frozen=True)
class Megatron:
    prefix: str

    def __str__(self) -> str:
        return self.prefix

    def _require(self, condition: object, fault: str) -> None:
        if not condition:
            raise InputError(f"{shown(self.prefix)}.idx {fault}. Check that the pair belongs together and is whole.")

    def load(self) -> Contents:
        files = Path(f"{self.prefix}.idx"), Path(f"{self.prefix}.bin")
        fingerprint = files_fingerprint(*files)
        index, data = map(mapped_bytes, files)
        self._require(len(index) >= HEADER.size and index[:9].tobytes() == MAGIC, "is not a Megatron index")
        _, version, code, count, documents = HEADER.unpack_from(index.data)
        self._require(version == 1 and code in DTYPES, f"has version {version} and type code {code}, unknown to us")
        size = HEADER.size + 12 * count + 8 * documents
        # Only its size tells whether a byte for each sequence's mode follows.
        self._require(len(index) in (size, size + count), f"has {len(index):,} bytes, not the {size:,} of its header")
        dtype = np.dtype(DTYPES[code])
        lengths = np.frombuffer(index, "<i4", count, HEADER.size)
        pointers = np.frombuffer(index, "<i8", count, HEADER.size + 4 * count)
        offsets = np.zeros(count + 1, np.int64)
        for start in range(0, count, CHUNK_VALUES):
            part = slice(start, min(start + CHUNK_VALUES, count))
            offsets[start + 1 : part.stop + 1] = offsets[start] + np.cumsum(lengths[part], dtype=np.int64)
            agree = lengths[part].min() >= 0 and np.array_equal(pointers[part], offsets[part] * dtype.itemsize)
            self._require(agree, "has lengths that disagree with its offsets")
        needed = int(offsets[-1]) * dtype.itemsize
        self._require(len(data) == needed, f"lists {needed:,} bytes, but the .bin file has {len(data):,}")
        return Contents(Records([Chunk(Ragged(data.view(dtype), offsets))], dtype), fingerprint)
