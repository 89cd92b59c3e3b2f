"""One column of our own shards as a store."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.chunks import Specials
from hf_lazydata.errors import OptionError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.shards.folders import Folder
from hf_lazydata.shards.writer import read_shard
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.paged import Page, PagedRecords
from hf_lazydata.stores.records import Records, chunks_of
from hf_lazydata.stores.remote import RemoteStore
from hf_lazydata.stores.store import AS_THEY_ARE, Contents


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


def paged(store: CachedStore | RemoteStore, field: str = "input_ids") -> PagedRecords:
    """The documents of a tokenized store, of which no shard is opened yet."""
    pages = [Page(*page) for receipt in store.manifest.jobs for page in receipt.facts["pages"]]
    return PagedRecords(store, pages, field, store.manifest.facts["dtype"] if field == "input_ids" else np.uint8)


@dataclass(frozen=True)
class Shards:
    shards: CachedStore | RemoteStore | Folder  # each pickles as its path
    field: str

    def __str__(self) -> str:
        return shown(self.shards.path)

    def load(self) -> Contents:
        records: Records
        if isinstance(self.shards, RemoteStore):
            records, is_text = paged(self.shards, self.field), False
        else:
            is_text = _is_text(kind := fields_of(self.shards)[self.field])
            dtype = np.uint8 if is_text else kind.value_type.to_pandas_dtype()
            records = Records(chunks_of(self.shards.batches(), self.field), dtype)
        specials = self.shards.manifest.facts.get("specials")
        return Contents(
            records,
            key_of(self.shards.fingerprint, self.field),
            is_text,
            msgspec.convert(specials, Specials) if specials else AS_THEY_ARE,
            self.shards.manifest.kind == "chats",
        )
