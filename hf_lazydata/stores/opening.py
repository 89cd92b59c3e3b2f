"""`open_store`: which kind of store is at a path, and how its documents are to be read."""

import glob
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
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
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import EXPORT_MANIFEST, MANIFEST, ExportedFiles, read_versioned
from hf_lazydata.jobs.options import RemoteOptions
from hf_lazydata.jobs.remote_cache import RemoteCache
from hf_lazydata.options import takes
from hf_lazydata.sources.splits import refuse_splits, splits_by_name
from hf_lazydata.stores.column import read_only
from hf_lazydata.stores.documents import Documents, Store
from hf_lazydata.stores.flat import FlatStore
from hf_lazydata.stores.foreign import GlmStore, MegatronStore, glm_fields
from hf_lazydata.stores.selection import SELECTION, reopened
from hf_lazydata.stores.shards import ShardStore, located
from hf_lazydata.stores.tables import TableStore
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
        dtype: The type of the ids in a flat file, or of a GLM store's arrays, whose documents are otherwise text.
        eos_token_id: In a flat file, the id that ends each document.
        in_memory: Read everything now, rather than mapping it.
        map_fn: Applied to each document as it is read.
    """

    field: str | None = None
    dtype: IdType | None = None
    eos_token_id: int | None = None
    in_memory: bool = False
    map_fn: Callable[[Any], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class StoreOptions(OpenOptions):
    """
    Attributes:
        tokenizer: Turns text into the ids of `tokenizer(text)` as it is read, after `map_fn`.
        split: Which one, of an export. The default is "train", or the only one.
    """

    tokenizer: "TokenizerLike | None" = None
    split: str | None = None


def _ours(location: Location, name: str, field: str | None) -> ShardStore:
    manifest, lease = location.open(name)
    if manifest.kind == SELECTION:
        raise OptionError(f"{shown(location.home(name))} is a selection, which opens without options. Save it first.")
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


def _exported(folder: Path, export: ExportedFiles, options: OpenOptions, split: str | None) -> Store:
    splits = export.parts or {name: [shard.name for shard in each.shards] for name, each in export.splits.items()}
    if (split := split or (next(iter(splits)) if len(splits) == 1 else "train")) not in splits:
        raise OptionError(f"{shown(folder)} has the splits {list(splits)}. Pass one of them as split=.")
    if not (files := [folder / name for name in splits[split]]) or not all(map(Path.is_file, files)):
        raise NotFoundError(f"The split {split!r} of {shown(folder)} is empty or lacks a file. Export it again.")
    if export.parts:
        return FlatStore(folder, files, export.dtype, options.eos_token_id)
    return TableStore(files, folder, options.field or "input_ids")


def _local(path: Path, options: OpenOptions, split: str | None) -> Store:
    try:
        field, dtype = options.field, None if options.dtype is None else np.dtype(options.dtype)
    except TypeError:
        raise OptionError(f"dtype must be a NumPy type such as 'uint16', not {options.dtype!r}.") from None
    if dtype is not None and (dtype.kind not in "iuf" or not dtype.isnative):
        raise OptionError(f"dtype must be a type of numbers in this machine's byte order, not {options.dtype!r}.")
    kind = None if dtype is None else dtype.name
    export = read_versioned((path.parent if path.is_file() else path) / EXPORT_MANIFEST, ExportedFiles)
    if export and path.is_dir() and export.format != "glm":
        return _exported(path, export, options, split)
    if split:
        raise OptionError("split= chooses among those of an export. Leave it out.")
    if (path / MANIFEST).is_file():
        return _ours(*located(path), field)
    if fields := glm_fields(path):
        noted = export.dtype if export and export.dtype != "uint8" else None  # those are the bytes of text
        return GlmStore(path, _field(field, fields, path), kind or noted)
    _field(field, ["input_ids"], path)
    for prefix in (str(path), str(path.with_suffix("")) if path.suffix in (".bin", ".idx") else None):
        if prefix and os.path.isfile(f"{prefix}.idx"):
            return MegatronStore(prefix)
    if pairs := read_versioned(Path(f"{path}.{EXPORT_MANIFEST}"), ExportedFiles):
        return MegatronStore(str(path), [str(path.parent / name)[:-4] for name in chain(*pairs.parts.values())])
    named = (
        [path]
        if path.is_file()
        else map(Path, glob.glob(f"{glob.escape(str(path))}/*" if path.is_dir() else str(path)))
    )
    if files := sorted(file for file in named if file.suffix in (".bin", ".npy")):
        if path.is_dir():
            refuse_splits(str(path), splits_by_name([file.name for file in files]), len(files), "Name the files of one")
        is_ours = export and path.name in chain(*export.parts.values())
        return FlatStore(path, files, kind or (export.dtype if export and is_ours else None), options.eos_token_id)
    raise NotFoundError(
        f"There is no store at {shown(path)}. Pass one of ours, an export, .bin or .npy files of ids, a GLM .lazy "
        "folder, or the prefix of a Megatron pair. Text has to be tokenized first, by lazy.tokenize or "
        "`hf-lazydata build`."
    )


def store_at(path: PathLike, options: OpenOptions, split: str | None = None) -> Documents:
    dtype = options.dtype
    cache = None if is_url(path) else Cache.around(folder := local_folder(path))
    is_plain = not (options.field or dtype or options.in_memory or options.map_fn or split)
    if cache and is_plain and cache.open(folder.name)[0].kind == SELECTION:
        return reopened(cache, folder.name)
    store = _remote(os.fspath(path), options) if is_url(path) else _local(local_folder(path), options, split)
    if options.eos_token_id is not None and not isinstance(store, FlatStore):
        raise OptionError(f"{shown(store.path)} knows where its documents end. Leave eos_token_id= out.")
    if options.in_memory:
        store.in_memory = True
    if options.map_fn is not None:
        store.map_fn = options.map_fn
    found = store.column().dtype  # loading checks the store now, rather than at its first use
    if dtype is not None and (store.is_text or found != dtype):
        raise OptionError(f"{shown(store.path)} holds {'text' if store.is_text else found}. Leave dtype= out.")
    return store


@takes(StoreOptions)
def open_store(path: PathLike, options: StoreOptions) -> Documents:
    """Random access to one of our stores or exports, flat `.bin` or `.npy` files of ids, a GLM `.lazy` folder, or a
    Megatron pair by its prefix.

    >>> lazy.write_store("numbers", [[1, 2, 3], [4]])
    >>> lazy.open_store("numbers", map_fn=sum)[[0, 1]] == [6, 4]
    True
    """
    store = (documents := store_at(path, options, options.split)).store
    if options.tokenizer is not None:
        if not store.is_text:
            raise OptionError(f"tokenizer= applies to text, but {shown(store.path)} holds arrays.")
        store.map_fn = _Tokenized(snapshot(options.tokenizer).detached(), options.map_fn)
    return documents
