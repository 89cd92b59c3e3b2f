"""Reading a file, local or remote, and telling what it holds without reading it twice.

A file's identity is the hash of its contents. Its stamp (size, inode, modification and change time) tells whether it
needs hashing again: no program can set the change time, so an equal stamp means equal contents, provided that the
file system's clock had moved on before the file was hashed.

A remote file's identity is its name and its ETag or version, so nothing is read for it. Without either it is hashed.
"""

import mmap
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import InputError, LazyDataError, OptionError, RemoteError, shown
from hf_lazydata.io.hub import look_again
from hf_lazydata.io.listing import statuses
from hf_lazydata.io.remote import Remote, Virtual
from hf_lazydata.io.service import StorageOptions, is_url

PathLike = str | os.PathLike[str]
WRITEBACK_SECONDS = 60
# For each device, whether it numbers its files anew with each mount.
_renumbers: dict[int, bool] = {}


def folder_at(path: PathLike, options: StorageOptions) -> Path | Remote:
    look_again()
    if re.match(r"(s3|gs|hf|az|https?):/[^/]", name := os.fspath(path)):
        raise OptionError(f"{shown(name)} is a URL that was made a Path, which drops a slash. Pass it as a string.")
    return Remote.of(name, options) if is_url(name) else Path(name.removeprefix("file://")).expanduser().absolute()


def local_folder(path: PathLike) -> Path:
    if is_url(path):
        raise OptionError(f"This folder has to be local, unlike {shown(path)}. Use a copy on this machine.")
    return Path(path).expanduser().absolute()


def read_range(path: str, start: int, stop: int, size: int = 1 << 19) -> Iterator[bytes]:
    """The bytes of a range, in blocks that by default fit the processor's cache."""
    if isinstance(path, Virtual):
        for data in path.blocks(start, stop):
            yield from (data[at : at + size] for at in range(0, len(data), size))
        return
    descriptor = os.open(path, os.O_RDONLY)  # a file object would double the cost of a small file
    try:
        while start < stop and (block := os.pread(descriptor, min(size, stop - start), start)):
            start += len(block)
            yield block
    finally:
        os.close(descriptor)


def seekable(path: str) -> Any:
    return path.open() if isinstance(path, Virtual) else open(path, "rb")


def digest_of(path: str, start: int = 0, stop: int = 2**63) -> str:
    digest = Hash()
    for block in read_range(path, start, stop):
        digest.update(block)
    return digest.hexdigest()


def mapped_bytes(path: Path) -> Array:
    """There is no file position to share, so this is safe after a fork."""
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.peek(1) else b""
    except OSError as error:
        raise unreadable(str(path), error) from error
    return np.frombuffer(data, np.uint8)


def _is_fuse(path: str) -> bool:
    real = f"{os.path.realpath(path)}/"
    mounts = [each for each in psutil.disk_partitions(all=True) if real.startswith(os.path.join(each.mountpoint, ""))]
    return bool(mounts) and "fuse" in max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype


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
        return cls.of_status(path, status)

    @classmethod
    def of_status(cls, path: str, status: os.stat_result) -> "Stamp":
        if status.st_dev not in _renumbers:
            _renumbers[status.st_dev] = _is_fuse(path)
        return cls(
            status.st_size, 0 if _renumbers[status.st_dev] else status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        )

    @property
    def is_recent(self) -> bool:
        """A write through a mapping sets no time until the page has gone to the disk, so this stamp may outlive it."""
        return time.time() - self.ctime_ns / 1e9 < WRITEBACK_SECONDS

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
