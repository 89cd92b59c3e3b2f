"""The cache folder.

jobs/<key>/      the shards and the receipt of one job; it appears whole, by one rename
stores/<key>/    a manifest, which lists jobs in order
work/            locks and unfinished jobs
hashes/          remembered hashes of input files
copies/          shards of remote stores
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hf_lazydata.atomic import put, temporary_name, writing_to
from hf_lazydata.errors import OptionError
from hf_lazydata.hashing import digest_of
from hf_lazydata.shards import flushing, locks
from hf_lazydata.shards.records import RECEIPT, Receipt, Shard, read_record
from hf_lazydata.shards.writer import ShardWriter

FOLDER = "hf_lazydata"
LEASE = "lease"
JOBS = "jobs.json"
GATE = "gate"


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def inside(cls, cache_dir: str | os.PathLike[str]) -> "Cache":
        if "://" in os.fspath(cache_dir):
            raise OptionError(
                "Here cache_dir must be a local folder. Only tokenizing and ShardedBuilder take a bucket."
            )
        return cls(Path(cache_dir).expanduser().absolute() / FOLDER)

    def job(self, key: str) -> Path:
        return self.root / "jobs" / key

    def store(self, key: str) -> Path:
        return self.root / "stores" / key

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def hashes(self) -> Path:
        return self.root / "hashes"

    @property
    def copies(self) -> Path:
        return self.root / "copies"

    def shards(self, receipt: Receipt) -> list[Path]:
        return [self.job(receipt.key) / shard.name for shard in receipt.shards]

    def is_whole(self, receipt: Receipt) -> bool:
        """Whether each shard is there at its full size. A stream that is cut would read as fewer rows."""
        folder = self.job(receipt.key)
        try:
            sizes_match = all((folder / shard.name).stat().st_size == shard.bytes for shard in receipt.written)
        except FileNotFoundError:
            return False
        return sizes_match and not (flushing.in_doubt(folder) and self.damaged(receipt))

    def damaged(self, receipt: Receipt) -> list[Path]:
        """The shards that are missing or do not match their checksums. This reads them all."""
        shards = ((self.job(receipt.key) / shard.name, shard) for shard in receipt.written)
        return [path for path, shard in shards if not path.is_file() or digest_of(str(path)) != shard.checksum]

    def finished(self, key: str) -> Receipt | None:
        receipt = read_record(self.job(key) / RECEIPT, Receipt)
        return receipt if receipt and receipt.key == key and self.is_whole(receipt) else None

    def all_finished(self, keys: Iterable[str]) -> Iterator[Receipt | None]:
        return map(self.finished, keys)

    def flush_soon(self, keys: Iterable[str]) -> None:
        flushing.flush_soon([self.job(key) for key in keys])

    def _lock_file(self, key: str) -> Path:
        self.work.mkdir(parents=True, exist_ok=True)
        return self.work / f"{key}.lock"

    def lock_job(self, key: str) -> locks.Lock:
        with writing_to(self.root):
            return locks.acquire(self._lock_file(key))

    def try_lock_job(self, key: str) -> locks.Lock | None:
        with writing_to(self.root):
            return locks.try_acquire(self._lock_file(key))

    def discard(self, key: str) -> None:
        """Remove a job, whose lock the caller holds. Readers that have mapped its shards keep them."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.job(key).rename(temporary_name(self.work / key)))

    def commit(self, key: str, max_shard_bytes: int, run: Callable[[ShardWriter], dict[str, Any]]) -> Receipt:
        """Run a job, whose lock the caller holds, and store what it writes."""
        folder = temporary_name(self.work / key)
        writer = ShardWriter(folder, max_shard_bytes)
        try:
            with writing_to(self.root):
                folder.mkdir()
                flushing.mark(folder)
                facts = run(writer)
                shards = writer.finish()
                others = sorted(set(os.listdir(folder)) - {flushing.MARKER, *(shard.name for shard in shards)})
                files = [
                    Shard(name, 0, (folder / name).stat().st_size, digest_of(str(folder / name))) for name in others
                ]
                data = msgspec.json.encode(Receipt(key=key, shards=shards, facts=facts, files=files))
                (folder / RECEIPT).write_bytes(data)
                self.job(key).parent.mkdir(exist_ok=True)
                self.discard(key)
                folder.rename(self.job(key))
            return msgspec.json.decode(data, type=Receipt)
        finally:
            writer.abandon()
            shutil.rmtree(folder, ignore_errors=True)

    def gate(self, *, shared: bool) -> locks.Lock:
        """Pruning holds this alone, so that no store comes into use while it decides what to remove."""
        return locks.acquire(self.root / GATE, shared=shared)

    def lease(self, key: str, jobs: Sequence[str] | None = None) -> locks.Lock:
        """Keep a store and its jobs from being pruned. Given `jobs`, the store is registered if it is new."""
        folder = self.store(key)
        with writing_to(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            with self.gate(shared=True):
                if jobs is not None:
                    folder.mkdir(parents=True, exist_ok=True)
                    put(folder / JOBS, msgspec.json.encode(jobs))
                lease = locks.acquire(folder / LEASE, shared=True)
        with suppress(OSError):
            os.utime(folder / LEASE)  # the time of last use
        return lease
