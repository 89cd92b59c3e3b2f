"""The cache folder.

jobs/<key>/      the shards and the receipt of one job; it appears whole, by one rename
stores/<name>/   a manifest, which lists jobs in order
work/            locks and unfinished jobs
hashes/          remembered hashes of input files
copies/          shards of remote stores
replaced/        an empty file for each time that a job was replaced

A commit does not wait for the disk. It carries a marker that names the running system, and a thread removes that once
the shards are flushed. A marker from another boot or machine means that power may have failed in between, so that
job's checksums are checked before it is used.
"""

import os
import platform
import shutil
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import psutil
import pyarrow as pa

from hf_lazydata.base.keys import key_of
from hf_lazydata.errors import NotFoundError, OptionError, StorageError, shown
from hf_lazydata.io import locks
from hf_lazydata.io.atomic import (
    OWN_FOLDER,
    flush_folder,
    put,
    renamed,
    shared_folder,
    staging,
    temporary_name,
    writing_to,
)
from hf_lazydata.io.files import PathLike, digest_of
from hf_lazydata.io.listing import names_in
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import MANIFEST, RECEIPT, Manifest, Receipt, Shard, read_versioned
from hf_lazydata.jobs.writer import read_shards, refuse_too_many_shards

LEASE = "lease"
JOBS = "jobs.json"
GATE = "gate"
ANCHOR = "view.arrow"  # an empty table, which a Dataset names as its file
UNFLUSHED = "unflushed"

# One lease serves all of a process's handles on a store, so they do not use up its file descriptors.
_leases: weakref.WeakValueDictionary[Path, locks.Lock] = weakref.WeakValueDictionary()


@cache
def _this_boot() -> bytes:
    return key_of(platform.node(), psutil.boot_time()).encode()


def _in_doubt(job: Path) -> bool:
    try:
        return (job / UNFLUSHED).read_bytes() != _this_boot()
    except FileNotFoundError:
        return False


def _flush(jobs: Sequence[Path]) -> None:
    for job in jobs:
        with suppress(OSError):  # a read-only cache, or a job that was removed meanwhile
            marker = (job / UNFLUSHED).stat()
            flush_folder(job)
            if os.path.samestat(marker, (job / UNFLUSHED).stat()):
                (job / UNFLUSHED).unlink()


def _empty_table() -> bytes:
    sink = pa.BufferOutputStream()
    pa.ipc.new_stream(sink, pa.schema([])).close()
    return bytes(sink.getvalue())


@dataclass
class Cache(Location):
    root: Path

    @classmethod
    def inside(cls, cache_dir: PathLike) -> "Cache":
        if "://" in os.fspath(cache_dir):
            raise OptionError(
                "Here cache_dir must be a local folder. Only tokenizing and ShardedBuilder take a bucket."
            )
        return cls(Path(cache_dir).expanduser().absolute() / OWN_FOLDER)

    @classmethod
    def around(cls, home: Path) -> "Cache | None":
        """The cache that a store's folder lies in, if it lies in one."""
        return cls(home.parent.parent) if home.parent.name == "stores" and (home / LEASE).exists() else None

    def job(self, key: str) -> Path:
        return self.root / "jobs" / key

    def home(self, name: str) -> Path:
        return self.root / "stores" / name

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def hashes(self) -> Path:
        return self.root / "hashes"

    @property
    def replaced(self) -> Path:
        return self.root / "replaced"

    @property
    def copies(self) -> Path:
        return self.root / "copies"

    def file(self, key: str, shard: Shard) -> Path:
        return self.job(key) / shard.name

    def shards(self, receipt: Receipt) -> list[Path]:
        return [self.file(receipt.key, shard) for shard in receipt.shards]

    def batches(self, key: str, shard: Shard, *, only_start: bool = False) -> Iterable[pa.RecordBatch]:
        return read_shards([self.file(key, shard)])

    def is_whole(self, receipt: Receipt) -> bool:
        """Whether each shard is there at its full size. A stream that is cut would read as fewer rows."""
        folder = self.job(receipt.key)
        try:
            sizes_match = all((folder / shard.name).stat().st_size == shard.bytes for shard in receipt.written)
        except FileNotFoundError:
            return False
        return sizes_match and not (_in_doubt(folder) and self.damaged(receipt))

    def damaged(self, receipt: Receipt) -> list[Path]:
        shards = ((self.job(receipt.key) / shard.name, shard) for shard in receipt.written)
        return [path for path, shard in shards if not path.is_file() or digest_of(str(path)) != shard.checksum]

    def finished(self, key: str) -> Receipt | None:
        try:
            receipt = read_versioned(self.job(key) / RECEIPT, Receipt)
        except PermissionError:
            raise StorageError(
                f"{shown(self.job(key))} holds this data, but its owner lets no one else read it. Ask for access, or "
                "choose another cache_dir."
            ) from None
        return receipt if receipt and receipt.key == key and self.is_whole(receipt) else None

    def lock(self, key: str, *, wait: bool = True) -> locks.Lock | None:
        with writing_to(self.root):
            shared_folder(self.work)
            return (locks.acquire if wait else locks.try_acquire)(self.work / f"{key}.lock")

    def discard(self, key: str) -> None:
        """Remove a job. Readers that have mapped its shards keep them."""
        with self.lock(key) or nullcontext(), writing_to(self.root):
            self._remove(key)

    @contextmanager
    def _staging(self, key: str) -> Iterator[Path]:
        with writing_to(self.root), staging(temporary_name(self.work / key)) as folder:
            (folder / UNFLUSHED).write_bytes(_this_boot())
            yield folder

    def _place(self, folder: Path, receipt: Receipt, force: bool) -> Receipt:
        """The first commit wins, also without locks. Shards are replaced only if they differ or are damaged."""
        (folder / RECEIPT).write_bytes(msgspec.json.encode(receipt))
        shared_folder((job := self.job(receipt.key)).parent)
        while not renamed(folder, job):
            earlier = read_versioned(job / RECEIPT, Receipt)
            if earlier and not self.damaged(earlier):
                if not force:
                    return earlier
                if earlier.written == receipt.written:
                    put(job / RECEIPT, msgspec.json.encode(receipt), like_folder=True)
                    break
            self._remove(receipt.key)
        return receipt

    def _remove(self, key: str) -> None:
        """What `.map` made of its shards is still there, so each removal gives its stores another fingerprint."""
        with suppress(FileNotFoundError):
            aside = self.job(key).rename(temporary_name(self.work / key))
            shared_folder(self.replaced)
            (self.replaced / aside.name).touch()
            shutil.rmtree(aside, ignore_errors=True)

    def fingerprint(self, manifest: Manifest) -> str:
        keys = {receipt.key for receipt in manifest.jobs}
        marks = sorted(name for name in names_in(self.replaced) if name[:32] in keys)
        return key_of(manifest.fingerprint, marks) if marks else manifest.fingerprint

    def check_shard_count(self, count: int) -> None:
        refuse_too_many_shards(count)

    def gate(self, *, shared: bool) -> locks.Lock:
        """Pruning holds this alone, so that no store comes into use while it decides what to remove."""
        return locks.acquire(self.root / GATE, shared=shared)

    def _lease(self, name: str, jobs: Sequence[str] | None = None) -> locks.Lock:
        """Keep a store and its jobs from being pruned. Given `jobs`, the store is registered if it is new."""
        folder = self.home(name)
        with writing_to(self.root):
            shared_folder(self.root)
            with self.gate(shared=True):
                if jobs is not None:
                    shared_folder(folder)
                    put(folder / JOBS, msgspec.json.encode(jobs), like_folder=True)
                lease = locks.acquire(folder / LEASE, shared=True)
        with suppress(OSError):
            os.utime(folder / LEASE)  # the time of last use
        return lease

    @contextmanager
    def building(self, name: str, keys: Sequence[str]) -> Iterator[locks.Lock]:
        home = self.home(name)
        held = _leases.get(home) if (home / MANIFEST).exists() else None
        lease = self._lease(name, keys)
        _leases[home] = held or lease
        yield held or lease
        jobs = [job for job in map(self.job, set(keys)) if (job / UNFLUSHED).exists() and os.access(job, os.W_OK)]
        if jobs:
            threading.Thread(target=_flush, args=(jobs,), name="hf_lazydata-flush", daemon=True).start()

    def publish(self, name: str, manifest: Manifest, attached: Mapping[str, bytes]) -> None:
        super().publish(name, manifest, {ANCHOR: _empty_table(), **attached})

    def open(self, name: str) -> tuple[Manifest, locks.Lock]:
        home = self.home(name)
        lease = (_leases.get(home) or self._lease(name)) if (home / MANIFEST).is_file() else None
        if lease is None or (manifest := read_versioned(home / MANIFEST, Manifest)) is None:
            raise NotFoundError(f"There is no finished store at {shown(home)}. Build it again from its input.")
        for receipt in manifest.jobs:
            if not self.is_whole(receipt):
                raise StorageError(
                    f"A shard in {shown(self.job(receipt.key))} is missing or cut. Load the dataset again from its "
                    "input, which rebuilds that job."
                )
        _leases[home] = lease
        return manifest, lease
