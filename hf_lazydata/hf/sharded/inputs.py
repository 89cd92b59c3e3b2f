"""The arguments of a generator as a key, with the contents of the files that they name."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from pathlib import PurePath

import datasets

from hf_lazydata.base.keys import Key, fresh_key, key_of, value_key
from hf_lazydata.base.releases import TrackedIterableFromGenerator
from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import ChangedInputError, LazyDataError, shown
from hf_lazydata.io.files import Stamp, digest_of, identify
from hf_lazydata.io.service import OBJECT_STORES, StorageOptions, is_url, unsigned
from hf_lazydata.sources.files import all_files
from hf_lazydata.sources.memo import WHOLE, HashMemo, Memory
from hf_lazydata.sources.scan import Extent

# As arguments these are far more often separators than folders.
NOT_FOLDERS = ("", ".", "..", "/", "//")
# Web addresses are not among these: a list of a million links is data, and some of them will be dead.
WATCHED = (*OBJECT_STORES, "hf://")


def _parts(value: object) -> list[object] | None:
    if isinstance(value, dict):
        return [part for item in value.items() for part in item]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _parts(vars(value)) if hasattr(value, "__dict__") else None
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, TrackedIterableFromGenerator):  # iter_files and iter_archive
        return [argument for argument in value.args if not isinstance(argument, datasets.DownloadConfig)]
    return None


def described(value: object) -> Key:
    """A JSON-like stand-in that is the same for equal arguments in any process."""
    if isinstance(value, str | PurePath):
        return ascii(unsigned(str.__str__(value)) if isinstance(value, str) else os.fspath(value))
    if value is None or isinstance(value, bool | int | float):
        return [repr(value)]
    parts = _parts(value)
    if parts and set(map(type, parts)) <= {str, int, bool}:
        return [type(value).__name__, ascii([unsigned(part) if type(part) is str else part for part in parts])]
    return [
        type(value).__name__,
        value_key(value, f"a builder's {type(value).__name__}")
        if parts is None
        else [described(part) for part in parts],
    ]


def named_paths(value: object, data_dir: object = None) -> Iterator[str]:
    """The local files and folders, and the files in buckets, among the values, at any depth."""
    if isinstance(value, str | PurePath):
        name = os.fspath(value).rpartition("::")[2]  # the outer file of "zip://inner::outer.zip"
        if name.startswith(WATCHED):
            yield name
        elif len(name) < 4096 and (name not in NOT_FOLDERS or value == data_dir) and os.path.exists(name):
            yield os.path.abspath(name)
    else:
        for part in value.values() if isinstance(value, dict) else _parts(value) or ():
            yield from named_paths(part, data_dir)


def stamps_key(path: str, cache_dir: str) -> str:
    """Changes with the stamp of a file, or of any file in a folder. The cache itself is passed over."""
    files = [path] if os.path.isfile(path) else []
    for folder, folders, names in os.walk(path, followlinks=True):
        skipped = ("__pycache__", ".git")
        folders[:] = sorted(f for f in folders if f not in skipped and os.path.join(folder, f) != cache_dir)
        files += filter(os.path.isfile, (os.path.join(folder, name) for name in sorted(names)))
    stamps = [Stamp.of(file) for file in files]
    if stamps:
        max(stamps, key=lambda stamp: stamp.ctime_ns).settle()
    return key_of([ascii(file) for file in files], stamps)


class Inputs:
    """Identifies a file by its contents, and a folder, which may hold millions of files, by their stamps."""

    def __init__(self, memo: HashMemo, cache_dir: str, storage: StorageOptions) -> None:
        self._memo, self._cache_dir, self._storage = memo, cache_dir, storage
        self._folders: dict[str, str] = {}
        self._stamps: dict[str, Stamp] = {}
        self._remote: dict[str, dict[str, Stamp]] = {}

    def _remote_key(self, url: str) -> str:
        try:
            files = all_files(url, self._storage)
            self._remote[url] = stamps = dict(zip(files, Stamp.of_all(files), strict=True))
            return key_of([identify(file, stamp) for file, stamp in stamps.items()])
        except LazyDataError as error:  # the generator may have its own way in
            return fresh_key(url, error)

    def look_up(self, paths: Iterable[str]) -> None:
        """Ask about all remote files at once, rather than one by one as their keys are needed."""
        urls = list(filter(is_url, paths))
        self._folders.update(zip(urls, concurrently(self._remote_key, urls), strict=True))

    def key(self, path: str) -> str:
        if not os.path.isfile(path):
            if path not in self._folders:
                self._folders[path] = self._remote_key(path) if is_url(path) else stamps_key(path, self._cache_dir)
            return self._folders[path]
        stamp = self._stamps.setdefault(path, Stamp.of(path))
        if (extents := self._memo.recall(path, stamp).extents.get(WHOLE)) is None:
            stamp.settle()
            extents = [Extent(0, stamp.size, digest_of(path))]
            self._memo.remember(path, Memory(stamp, {WHOLE: extents}))
        return extents[0].digest

    def stamps(self, paths: list[str]) -> dict[str, Stamp]:
        """Those of the files among `paths`, as they were when their keys were made."""
        remote = {file: stamp for path in paths for file, stamp in self._remote.get(path, {}).items()}
        return remote | {path: self._stamps[path] for path in paths if path in self._stamps}


def confirm(stamps: dict[str, Stamp]) -> None:
    for path, stamp in stamps.items():
        # A generator may delete a file that it has finished with.
        if (is_url(path) or os.path.exists(path)) and not Stamp.of(path).agrees(stamp):
            raise ChangedInputError.of(shown(path))
