"""The public functions that open and write stores."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import datasets
import msgspec
import numpy as np
import pyarrow as pa

from hf_lazydata.engines.engine import Engine
from hf_lazydata.engines.tokenizer import Snapshot, snapshot
from hf_lazydata.errors import NotFoundError, OptionError, shown
from hf_lazydata.hf.settings import cache_for
from hf_lazydata.hf.views import View
from hf_lazydata.options import pick, refuse_unknown
from hf_lazydata.packing.recipe import Request
from hf_lazydata.packing.whole import LOSS_MASK
from hf_lazydata.parallel.corpus import KIND as PARALLEL
from hf_lazydata.parallel.corpus import ParallelCorpus
from hf_lazydata.remote.files import Remote
from hf_lazydata.remote.urls import is_url
from hf_lazydata.shards.cache import Cache
from hf_lazydata.shards.folders import local_folder, write_folder
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.records import MANIFEST, TOKENIZED, Manifest, read_record
from hf_lazydata.sources.files import PathLike
from hf_lazydata.stores import glm
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.megatron import Megatron
from hf_lazydata.stores.records import read_only
from hf_lazydata.stores.remote import RemoteStore
from hf_lazydata.stores.shards import Shards, fields_of, open_shards
from hf_lazydata.stores.store import InMemory, Origin, Store
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.stores.writing import write_records
from hf_lazydata.threads import cores

REMOTE_OPTIONS = ["storage_options", "shard_cache_size", "cache_dir"]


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


def _origin(path: Path, field: str | None, dtype: Any) -> Origin:
    if not (path / MANIFEST).is_file() and (fields := glm.fields_in(path)):
        if dtype is not None and (np.dtype(dtype).kind not in "iuf" or not np.dtype(dtype).isnative):
            raise OptionError(f"dtype must be a type of numbers in this machine's byte order, not {dtype!r}.")
        return glm.Glm(path, _field(field, fields, path), None if dtype is None else np.dtype(dtype).name)
    if (path / MANIFEST).is_file():
        shards = open_shards(path)
        return Shards(shards, _field(field, list(fields_of(shards)), path))
    for prefix in (str(path), str(path.with_suffix("")) if path.suffix in (".bin", ".idx") else None):
        if prefix and os.path.isfile(f"{prefix}.idx"):
            _field(field, ["input_ids"], path)
            return Megatron(prefix)
    raise NotFoundError(
        f"There is no store at {shown(path)}. Pass the folder of one of ours, a GLM .lazy folder, or the prefix of "
        "a Megatron .bin and .idx pair. Text has to be tokenized first, by lazy.tokenize or `hf-lazydata build`."
    )


def _remote_origin(url: str, field: str | None, options: BuildOptions) -> Origin:
    store = RemoteStore.open(Remote.of(url, options.storage_options), cache_for(options), options.shard_cache_bytes)
    return Shards(store, _field(field, ["input_ids", *[LOSS_MASK] * (store.manifest.kind == "chats")], url))


def open_store(
    path: PathLike,
    *,
    field: str | None = None,
    dtype: Any = None,
    in_memory: bool = False,
    map_fn: Callable[[Any], Any] | None = None,
    tokenizer: Any = None,
    **options: Any,
) -> Store:
    """Random access to one of our stores, a GLM `.lazy` folder, or a Megatron pair by its prefix.

    >>> store = lazy.open_store("wiki.lazy", field="text", dtype="int32")

    Args:
        field: Which field to read, where there are several.
        dtype: The type of a GLM store's arrays. Without it the records are text.
        in_memory: Read everything now, rather than mapping it.
        map_fn: Applied to each record as it is read.
        tokenizer: Turns text records into the ids of `tokenizer(text)` as they are read, after `map_fn`.
        **options: For a store in a bucket: `storage_options`, `shard_cache_size`, and the `cache_dir` of that cache.
    """
    refuse_unknown(options, REMOTE_OPTIONS, "open_store()")
    if is_url(path):
        origin = _remote_origin(os.fspath(path), field, pick(BuildOptions, options))
    else:
        origin = _origin(local_folder(path), field, dtype)
    if tokenizer is not None:
        map_fn = _Tokenized(snapshot(tokenizer), map_fn)
    store = Store(InMemory(origin) if in_memory else origin, None, map_fn)
    cached = origin.shards if isinstance(origin, Shards) else None
    if (
        isinstance(cached, CachedStore | RemoteStore)
        and cached.manifest.kind in TOKENIZED
        and field in (None, "input_ids")
        and not (in_memory or map_fn)
    ):
        store = TokenStore(cached)
    is_text = store.contents.is_text  # loading checks the store now, rather than at its first use
    if tokenizer is not None and not is_text:
        raise OptionError(f"tokenizer= applies to text, but {shown(origin)} holds arrays.")
    if dtype is not None and (is_text or store.dtype != dtype):
        raise OptionError(f"{shown(origin)} holds {'text' if is_text else store.dtype}. Leave dtype= out.")
    return store


def open_stored(path: PathLike, **options: Any) -> Store | ParallelCorpus | datasets.Dataset:
    """Whatever of ours is at a path: also a parallel corpus, or the rows that were written to a folder of the cache."""
    folder = Path(path).expanduser().absolute()
    manifest = None if is_url(path) else read_record(folder / MANIFEST, Manifest)
    if manifest and manifest.kind == PARALLEL:
        return ParallelCorpus(folder)
    if manifest and (request := msgspec.convert(manifest.facts.get("request"), Request | None)) and request.store:
        store = request.tokens(Cache(folder.parent.parent))
        return View(store, request.recipe(store.specials), CachedStore.open(folder), request).as_dataset()
    if (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file():  # from save_to_disk, or an export
        return datasets.load_from_disk(str(folder))
    return open_store(path, **options)


def write_store(
    path: PathLike,
    records: Iterable[Any],
    *,
    dtype: Any = None,
    overwrite: bool = False,
    max_shard_size: int | str = BuildOptions.max_shard_size,
) -> None:
    """Write texts, flat arrays, or dicts of those as a store. It appears whole or not at all.

    >>> lazy.write_store("pairs", [{"prompt": "Two and two?", "input_ids": [4]}])
    >>> lazy.open_store("pairs", field="prompt")[0]
    'Two and two?'

    `dtype` is the type of the arrays, or a dict of them by field. By default it is that of the first array, and int32
    for lists of integers. A value that does not fit is an error.
    """
    if isinstance(records, str | dict):
        raise OptionError("records must be an iterable of records, such as a list of strings or of dicts.")
    shard_bytes = BuildOptions(max_shard_size=max_shard_size).shard_bytes
    write = partial(write_records, records, dtype)
    write_folder(local_folder(path), "records", shard_bytes, write, overwrite=overwrite)
