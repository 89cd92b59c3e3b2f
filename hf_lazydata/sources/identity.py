"""What a file holds, without reading it twice.

A file's identity is the hash of its contents. Hashes are remembered under the file's stamp: size, inode, and
modification and change time. The change time cannot be set by a program, so an equal stamp means equal contents,
provided that the file system's clock had moved on before the file was hashed.

A remote file's identity is its name and its ETag or version, so nothing is read for it. Without either it is hashed.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hf_lazydata.atomic import put
from hf_lazydata.errors import InputError, LazyDataError, RemoteError, shown
from hf_lazydata.hashing import Hash, digest_of, key_of
from hf_lazydata.remote.files import Remote
from hf_lazydata.remote.listing import statuses

WHOLE = "whole"  # the rule of a file that is not divided


class Stamp(NamedTuple):
    size: int
    inode: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    version: str = ""

    @classmethod
    def of(cls, path: str) -> "Stamp":
        if isinstance(path, Remote):
            size, version, _ = path.status()
            return cls(size, version=version)
        try:
            status = os.stat(path)
        except OSError as error:
            raise unreadable(path, error) from error
        return cls(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)

    @classmethod
    def of_all(cls, paths: Sequence[str]) -> list["Stamp"]:
        remote = iter(statuses([path for path in paths if isinstance(path, Remote)]))
        found = (next(remote) if isinstance(path, Remote) else path for path in paths)
        return [cls.of(each) if isinstance(each, str) else cls(each.size, version=each.version) for each in found]

    @property
    def vouches(self) -> bool:
        """Whether an equal stamp means equal contents."""
        return bool(self.inode or self.ctime_ns or self.version)

    def agrees(self, other: "Stamp") -> bool:
        """Machines that share a folder may number its files differently."""
        return self._replace(inode=0) == other._replace(inode=0)

    def settle(self) -> None:
        """Wait until another write to the file would get another stamp."""
        tick = 0.02 if self.ctime_ns % 10**9 else 2.0
        age = time.time() - self.ctime_ns / 1e9
        if age < tick:
            time.sleep(min(tick, tick - age))


def unreadable(path: str, error: OSError) -> LazyDataError:
    if isinstance(error, RemoteError):
        return RemoteError(*error.args)
    return InputError(f"Cannot read {shown(path)}: {error.strerror or error}. Fix that, or leave the file out.")


def identify(path: str, stamp: Stamp, start: int = 0, stop: int | None = None) -> str:
    """A hash that changes with the contents of a range."""
    stop = stamp.size if stop is None else stop
    try:
        return key_of(str(path), stamp, start, stop) if stamp.version else digest_of(path, start, stop)
    except OSError as error:
        raise unreadable(path, error) from error


class Extent(NamedTuple):
    """A range of a file's bytes, and its contents' hash.

    `context` is the text before a range that starts inside a document; `open_end` marks one that stops inside one.
    """

    start: int
    stop: int
    digest: str
    context: str = ""
    open_end: bool = False


class Memory(NamedTuple):
    stamp: Stamp
    extents: dict[str, list[Extent]]  # for each rule that the file was divided by


class HashMemo:
    """Remembered extents, in 256 files by the hash of the path. Losing one only costs hashing again."""

    def __init__(self, folder: Path, *, forget: bool = False) -> None:
        self._folder, self._forget = folder, forget
        self._buckets: dict[str, dict[str, Memory]] = {}
        self._changed: set[str] = set()

    def _locate(self, path: str) -> tuple[str, str]:
        name = Hash(os.fsencode(path)).hexdigest()
        bucket = name[:2]
        if bucket not in self._buckets:
            try:
                data = (self._folder / f"{bucket}.json").read_bytes()
                self._buckets[bucket] = msgspec.json.decode(data, type=dict[str, Memory])
            except (OSError, ValueError):
                self._buckets[bucket] = {}
        return bucket, name

    def _known(self, bucket: str, name: str, stamp: Stamp) -> dict[str, list[Extent]]:
        memory = self._buckets[bucket].get(name)
        return memory.extents if memory and memory.stamp == stamp else {}

    def recall(self, path: str, stamp: Stamp, rule: str) -> list[Extent] | None:
        return None if self._forget or not stamp.vouches else self._known(*self._locate(path), stamp).get(rule)

    def remember(self, path: str, stamp: Stamp, rule: str, extents: list[Extent]) -> None:
        bucket, name = self._locate(path)
        self._buckets[bucket][name] = Memory(stamp, {**self._known(bucket, name, stamp), rule: extents})
        self._changed.add(bucket)

    def save(self) -> None:
        """Call once the jobs have confirmed the hashes. A read-only cache just remembers nothing new."""
        with suppress(OSError):
            for bucket in self._changed:
                self._folder.mkdir(parents=True, exist_ok=True)
                put(self._folder / f"{bucket}.json", msgspec.json.encode(self._buckets[bucket]))
        self._changed.clear()
