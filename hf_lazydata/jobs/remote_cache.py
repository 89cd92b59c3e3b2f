"""A cache in object storage, which has neither renames nor locks.

jobs/<key>/<checksum>.arrow   named by their contents, so two attempts at one job never write over each other
jobs/<key>/receipt.json       written last: a job without one does not exist
stores/<name>/manifest.json   written after all jobs
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from hf_lazydata.base.keys import Hash
from hf_lazydata.base.threads import concurrently
from hf_lazydata.errors import NotFoundError, OptionError, StorageError, shown
from hf_lazydata.io import locks
from hf_lazydata.io.atomic import flush_file, put_files, shared_folder, writing_to
from hf_lazydata.io.listing import children
from hf_lazydata.io.remote import Remote
from hf_lazydata.io.service import Status
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.location import Location
from hf_lazydata.jobs.manifest import MANIFEST, RECEIPT, Manifest, Receipt, Shard, read_versioned
from hf_lazydata.jobs.writer import read_shard

PARTIAL = ".part"


@dataclass(frozen=True)
class ShardCache:
    """Local copies of remote shards, within a size limit. They are named by their checksums, so none is ever stale.

    Processes may share the folder. A copy is locked while it is fetched or opened, and only then.
    """

    folder: Path
    limit: int

    def _path(self, shard: Shard) -> Path:
        return self.folder / f"{shard.checksum}.arrow"

    def holds(self, shard: Shard) -> bool:
        return self._path(shard).exists()

    def _make_room(self, size: int) -> bool:
        """The least recently opened go first. False if those that others are fetching leave no room."""
        copies = []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                if entry.name.endswith((".arrow", PARTIAL)):
                    copies.append((entry.stat().st_mtime_ns, entry.stat().st_size, Path(entry.path)))
        size += sum(each for _, each, _ in copies)
        for _, freed, path in sorted(copies):
            if size > self.limit and (lock := locks.try_acquire(path.with_suffix(".lock"))):
                with lock:
                    path.unlink(missing_ok=True)
                    path.with_suffix(".lock").unlink()
                size -= freed
        return size <= self.limit

    def _reserve(self, partial: Path, size: int) -> bool:
        with locks.acquire(self.folder / "gate"):
            if has_room := self._make_room(size):
                with partial.open("wb") as file:
                    file.truncate(size)  # so that others count it in full from now on
        return has_room

    def _fetch(self, path: Path, size: int, blocks: Iterable[bytes]) -> None:
        partial = path.with_suffix(PARTIAL)
        try:
            for leftover in (path, partial):
                leftover.unlink(missing_ok=True)
            while not self._reserve(partial, size):
                time.sleep(0.05)
            with partial.open("r+b") as file:
                file.writelines(blocks)
            flush_file(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def open(self, shard: Shard, blocks: Callable[[], Iterable[bytes]]) -> list[pa.RecordBatch]:
        """The mapped batches. They stay valid when the copy is removed."""
        if shard.bytes > self.limit:
            raise OptionError(
                f"A shard has {shard.bytes:,} bytes, more than shard_cache_size={self.limit:,}. Raise that."
            )
        path = self._path(shard)
        with writing_to(self.folder):
            shared_folder(self.folder)
            with locks.acquire(path.with_suffix(".lock")):
                if not path.exists() or path.stat().st_size != shard.bytes:
                    self._fetch(path, shard.bytes, blocks())
                os.utime(path)
                return list(read_shard(path))


@dataclass
class RemoteCache(Location):
    """Shards are read through copies in the `local` cache, of at most `limit` bytes together."""

    root: Remote
    local: Cache
    limit: int

    @property
    def _copies(self) -> ShardCache:
        return ShardCache(self.local.copies, self.limit)

    def _job(self, key: str) -> Remote:
        return self.root / "jobs" / key

    def home(self, name: str) -> Remote:
        return self.root / "stores" / name

    def file(self, key: str, shard: Shard) -> Remote:
        file = self._job(key) / f"{shard.checksum}{Path(shard.name).suffix}"
        file.seen_as(Status(shard.bytes))
        return file

    def finished(self, key: str) -> Receipt | None:
        if (receipt := read_versioned(self._job(key) / RECEIPT, Receipt)) is None or receipt.key != key:
            return None
        sizes = {file.name: status and status.size for file, status in children(self._job(key)).items()}
        return receipt if all(sizes.get(self.file(key, each).name) == each.bytes for each in receipt.written) else None

    def all_finished(self, keys: Iterable[str]) -> Iterator[Receipt | None]:
        return concurrently(self.finished, keys)

    @contextmanager
    def _staging(self, key: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="hf_lazydata-") as folder, writing_to(folder):
            yield Path(folder)

    def _place(self, folder: Path, receipt: Receipt, force: bool) -> Receipt:
        files = {self.file(receipt.key, each).name: folder / each.name for each in receipt.written}
        put_files(self._job(receipt.key), {**files, RECEIPT: msgspec.json.encode(receipt)}, RECEIPT)
        return receipt

    def publish(self, name: str, manifest: Manifest, attached: Mapping[str, bytes]) -> None:
        if read_versioned(self.home(name) / MANIFEST, Manifest) != manifest:
            super().publish(name, manifest, attached)

    def open(self, name: str) -> tuple[Manifest, None]:
        if (manifest := read_versioned(self.home(name) / MANIFEST, Manifest)) is None:
            raise NotFoundError(f"There is no finished store at {shown(self.home(name))}. Build it again.")
        return manifest, None

    def blocks(self, key: str, shard: Shard) -> Iterator[bytes]:
        """A file's bytes. They are checked against its checksum at their end."""
        file, digest = self.file(key, shard), Hash()
        remedy = "Delete it, and build again: only its job is run"
        try:
            for block in file.blocks(0, shard.bytes):
                digest.update(block)
                yield block
        except NotFoundError:
            raise StorageError(f"The shard {shown(file)} is missing. Build again: only its job is run.") from None
        if digest.hexdigest() != shard.checksum:
            raise StorageError(f"The shard {shown(file)} is damaged. {remedy}.")

    def read(self, receipt: Receipt, name: str) -> bytes:
        return b"".join(self.blocks(receipt.key, next(each for each in receipt.files if each.name == name)))

    def batches(self, key: str, shard: Shard, *, only_start: bool = False) -> Iterable[pa.RecordBatch]:
        if only_start and not self.holds(shard):
            return pa.ipc.open_stream(self.file(key, shard).open())  # type: ignore[no-any-return]
        return self._copies.open(shard, partial(self.blocks, key, shard))

    def holds(self, shard: Shard) -> bool:
        return self._copies.holds(shard)

    def fits(self, size: int) -> bool:
        return size <= self.limit
