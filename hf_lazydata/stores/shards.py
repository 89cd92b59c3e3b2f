"""One column of our own shards as a store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.chunks import Chunk, Specials
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.shards.folders import Folder
from hf_lazydata.shards.writer import read_shard
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.records import Records, ragged_of
from hf_lazydata.stores.store import AS_THEY_ARE, Contents

ENDS = "ends_document"


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _is_array(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list and (pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)))


def open_shards(path: Path) -> CachedStore | Folder:
    return CachedStore.open(path) if CachedStore.is_at(path) else Folder.open(path)


def fields_of(shards: CachedStore | Folder) -> dict[str, pa.DataType]:
    if not shards.shards:
        raise OptionError(f"{shown(shards.path)} is only a view of data that lies elsewhere. Open that instead.")
    schema = read_shard(shards.shards[0]).schema
    return {field.name: field.type for field in schema if _is_text(field.type) or _is_array(field.type)}


def chunks_of(batches: Iterable[pa.RecordBatch], field: str) -> Iterator[Chunk]:
    first = True
    for batch in batches:
        if (column := batch.column(field)).null_count:
            raise OptionError(f"The field {field!r} has missing values, which a store cannot give.")
        last = ENDS not in batch.schema.names or batch.column(ENDS)[-1].as_py()
        yield Chunk(ragged_of(column), first, last)
        first = last


@dataclass(frozen=True)
class Shards:
    shards: CachedStore | Folder  # either pickles as its path
    field: str

    def __str__(self) -> str:
        return shown(self.shards.path)

    def load(self) -> Contents:
        kind = fields_of(self.shards)[self.field]
        dtype = np.uint8 if _is_text(kind) else kind.value_type.to_pandas_dtype()
        specials = self.shards.manifest.facts.get("specials")
        return Contents(
            Records(chunks_of(self.shards.batches(), self.field), dtype),
            key_of(self.shards.fingerprint, self.field),
            _is_text(kind),
            msgspec.convert(specials, Specials) if specials else AS_THEY_ARE,
            self.shards.manifest.kind == "chats",
        )
