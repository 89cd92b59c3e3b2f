"""`open_store`: which kind of store is at a path, and how its documents are to be read."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hf_lazydata.base.machine import cores
from hf_lazydata.base.ragged import IdType
from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import Snapshot, TokenizerLike, snapshot
from hf_lazydata.errors import NotFoundError, OptionError, shown
from hf_lazydata.io.files import PathLike, local_folder
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import is_url
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import MANIFEST
from hf_lazydata.jobs.options import RemoteOptions
from hf_lazydata.jobs.remote_cache import RemoteCache
from hf_lazydata.options import takes
from hf_lazydata.stores.column import read_only
from hf_lazydata.stores.documents import Store
from hf_lazydata.stores.foreign import GlmStore, MegatronStore, glm_fields
from hf_lazydata.stores.shards import ShardStore, located
from hf_lazydata.stores.tokens import KINDS_OF_TOKENS, TokenStore


@dataclass(frozen=True)
class _Tokenized:
    """`tokenizer(text)["input_ids"]` as an array, after `before` has had the text."""

    tokenizer: Snapshot
    before: Callable[[str], str] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Tokenized, (self.tokenizer, self.before)

    @property
    def tokenizer_key(self) -> str:
        return self.tokenizer.key

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self.tokenizer, cores())

    def __call__(self, text: str) -> Any:
        ids, _ = self._engine.encode(pa.array([self.before(text) if self.before else text], pa.large_string()))
        return read_only(self.tokenizer.specials.wrapped(ids).values)


def _field(wanted: str | None, fields: list[str], path: PathLike) -> str:
    usual = [name for name in ("input_ids", "text", "data") if name in fields]
    field = wanted or next(iter(fields if len(fields) == 1 else usual), None)
    if field is None or field not in fields:
        raise OptionError(f"The fields of {shown(path)} are {fields}. Pass one of them as field=.")
    return field


@dataclass(frozen=True, kw_only=True)
class OpenOptions(RemoteOptions):
    """
    Attributes:
        field: Which field to read, where a store has several.
        dtype: The type of a GLM store's arrays. Without it the documents are text.
        in_memory: Read everything now, rather than mapping it.
        map_fn: Applied to each document as it is read.
    """

    field: str | None = None
    dtype: IdType | None = None
    in_memory: bool = False
    map_fn: Callable[[Any], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class StoreOptions(OpenOptions):
    """
    Attributes:
        tokenizer: Turns text into the ids of `tokenizer(text)` as it is read, after `map_fn`.
    """

    tokenizer: "TokenizerLike | None" = None


def _ours(location: Location, name: str, field: str | None) -> ShardStore:
    manifest, lease = location.open(name)
    store = (TokenStore if manifest.kind in KINDS_OF_TOKENS else ShardStore)(location, name, manifest, lease)
    store.field = _field(field, list(store.types), store.path)
    return store


def _remote(url: str, options: OpenOptions) -> Store:
    path = Remote.of(url, options.storage_options)
    if path.parent.name == "stores":
        with suppress(NotFoundError):
            location = RemoteCache(path.parent.parent, options.cache, options.shard_cache_bytes)
            if (manifest := location.open(path.name)[0]).kind in KINDS_OF_TOKENS:
                store = TokenStore(location, path.name, manifest, None)
                store.field = _field(options.field, list(store.types), url)
                return store
    raise NotFoundError(
        f"There is no finished store at {shown(path)}. Pass the `path` of what lazy.tokenize made in a bucket; "
        "other stores have to be downloaded first."
    )


def _local(path: Path, field: str | None, dtype: Any) -> Store:
    if (path / MANIFEST).is_file():
        return _ours(*located(path), field)
    if fields := glm_fields(path):
        if dtype is not None and (np.dtype(dtype).kind not in "iuf" or not np.dtype(dtype).isnative):
            raise OptionError(f"dtype must be a type of numbers in this machine's byte order, not {dtype!r}.")
        return GlmStore(path, _field(field, fields, path), None if dtype is None else np.dtype(dtype).name)
    for prefix in (str(path), str(path.with_suffix("")) if path.suffix in (".bin", ".idx") else None):
        if prefix and os.path.isfile(f"{prefix}.idx"):
            _field(field, ["input_ids"], path)
            return MegatronStore(prefix)
    raise NotFoundError(
        f"There is no store at {shown(path)}. Pass the folder of one of ours, a GLM .lazy folder, or the prefix of "
        "a Megatron .bin and .idx pair. Text has to be tokenized first, by lazy.tokenize or `hf-lazydata build`."
    )


def store_at(path: PathLike, options: OpenOptions) -> Store:
    dtype = options.dtype
    store = _remote(os.fspath(path), options) if is_url(path) else _local(local_folder(path), options.field, dtype)
    if options.in_memory:
        store.in_memory = True
    if options.map_fn is not None:
        store.map_fn = options.map_fn
    found = store.column().dtype  # loading checks the store now, rather than at its first use
    if dtype is not None and (store.is_text or found != dtype):
        raise OptionError(f"{shown(store.path)} holds {'text' if store.is_text else found}. Leave dtype= out.")
    return store


@takes(StoreOptions)
def open_store(path: PathLike, options: StoreOptions) -> Store:
    """Random access to one of our stores, a GLM `.lazy` folder, or a Megatron pair by its prefix.

    >>> lazy.write_store("numbers", [[1, 2, 3], [4]])
    >>> lazy.open_store("numbers", map_fn=sum)[[0, 1]] == [6, 4]
    True
    """
    store = store_at(path, options)
    if options.tokenizer is not None:
        if not store.is_text:
            raise OptionError(f"tokenizer= applies to text, but {shown(store.path)} holds arrays.")
        store.map_fn = _Tokenized(snapshot(options.tokenizer).detached(), options.map_fn)
    return store
