"""Local copies of remote shards, within a size limit. They are named by their checksums, so none is ever stale."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from hf_lazydata.atomic import flush_file, writing_to
from hf_lazydata.errors import OptionError
from hf_lazydata.shards import locks
from hf_lazydata.shards.records import Shard
from hf_lazydata.shards.writer import read_shard

PARTIAL = ".part"


@dataclass(frozen=True)
class ShardCache:
    """Processes may share the folder. A copy is locked while it is fetched or opened, and only then."""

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
            self.folder.mkdir(parents=True, exist_ok=True)
            with locks.acquire(path.with_suffix(".lock")):
                if not path.exists() or path.stat().st_size != shard.bytes:
                    self._fetch(path, shard.bytes, blocks())
                os.utime(path)
                return list(read_shard(path))
