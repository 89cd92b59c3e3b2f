"""The arguments of a generator as a key, and the files that they name."""

import dataclasses
import io
import os
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import datasets

from hf_lazydata.base.keys import Hash, Key, fresh_key, key_of, value_key
from hf_lazydata.base.releases import TrackedIterableFromGenerator
from hf_lazydata.errors import LazyDataError
from hf_lazydata.io.files import Stamp, identify
from hf_lazydata.io.service import OBJECT_STORES, StorageOptions, unsigned
from hf_lazydata.io.watching import MOST_HASHED, UNKNOWN, Watcher
from hf_lazydata.sources.files import all_files
from hf_lazydata.sources.memo import HashMemo

# As arguments these are far more often separators than folders.
NOT_FOLDERS = ("", ".", "..", "/", "//")
# Web addresses are not among these: a list of a million links is data, and some of them will be dead.
WATCHED = (*OBJECT_STORES, "hf://")
LIKE_A_PATH = re.compile(r"[^\0\n]*/[^/\0\n]+\.\w{1,8}")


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


class _Pickler(pickle.Pickler):
    """Plain values at the speed of C. Protocol 3 asks here about sets too, whose order differs between processes."""

    def reducer_override(self, value: Any) -> Any:
        if value is set or value is frozenset:
            raise pickle.PicklingError
        return NotImplemented if value is str else (str, (repr(described(value)),))


def arguments_key(value: object) -> str:
    pickler = _Pickler(buffer := io.BytesIO(), 3)
    pickler.fast = True  # equal strings are then written alike, whether or not they are one object
    with suppress(pickle.PicklingError, ValueError, RecursionError):
        pickler.dump(value)
        if b"ignature=" not in (data := buffer.getvalue()) and b"sig=" not in data:
            return Hash(data).hexdigest()
    return key_of(described(value))


def strings_in(value: object) -> Iterator[str]:
    """At any depth."""
    for part in value.values() if isinstance(value, dict) else _parts(value) or ():
        if isinstance(part, str | PurePath):
            yield os.fspath(part)
        elif isinstance(part, io.IOBase):
            yield from strings_in([getattr(part, "name", None)])
        elif not isinstance(part, int | float):
            yield from strings_in(part)


def named_paths(value: object) -> list[str]:
    """The files, folders and URLs of buckets among the values. Of a few values, also files that are missing."""
    names = [name.rpartition("::")[2] for name in strings_in([value]) if len(name) < 4096]  # "zip://inner::outer.zip"
    are_few = len(names) <= MOST_HASHED

    def is_path(name: str) -> bool:
        if "://" in name or name in NOT_FOLDERS:
            return name.startswith(WATCHED)
        return (are_few and LIKE_A_PATH.fullmatch(name) is not None) or os.path.exists(name)

    return list(filter(is_path, dict.fromkeys(names)))


def watcher_for(ignored: Iterable[object], memo: HashMemo, storage: StorageOptions) -> Watcher:
    def url_state(url: str) -> str:
        try:
            files = all_files(url, storage)
            return key_of([identify(file, stamp) for file, stamp in zip(files, Stamp.of_all(files), strict=True)])
        except LazyDataError as error:  # the generator may have its own way in
            fresh_key(url, error)
            return UNKNOWN

    return Watcher([*ignored, datasets.config.HF_MODULES_CACHE], memo.digest, url_state)
