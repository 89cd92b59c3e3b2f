"""A cache in object storage, which has neither renames nor locks.

jobs/<key>/<checksum>.arrow   named by their contents, so two attempts at one job never write over each other
jobs/<key>/receipt.json       written last: a job without one does not exist
stores/<key>/manifest.json    written after all jobs
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hf_lazydata.errors import NotFoundError, StorageError, shown
from hf_lazydata.hashing import Hash
from hf_lazydata.remote.files import Remote
from hf_lazydata.remote.listing import children
from hf_lazydata.remote.service import Status
from hf_lazydata.shards.cache import Cache
from hf_lazydata.shards.processes import Advance
from hf_lazydata.shards.records import RECEIPT, Receipt, Shard, read_record
from hf_lazydata.shards.writer import ShardWriter
from hf_lazydata.threads import concurrently


@dataclass(frozen=True)
class Bucket:
    root: Remote

    def job(self, key: str) -> Remote:
        return self.root / "jobs" / key

    def store(self, key: str) -> Remote:
        return self.root / "stores" / key

    def file(self, key: str, shard: Shard) -> Remote:
        file = self.job(key) / f"{shard.checksum}{Path(shard.name).suffix}"
        file.seen_as(Status(shard.bytes))
        return file

    def finished(self, key: str) -> Receipt | None:
        if (receipt := read_record(self.job(key) / RECEIPT, Receipt)) is None or receipt.key != key:
            return None
        sizes = {file.name: status and status.size for file, status in children(self.job(key)).items()}
        return receipt if all(sizes.get(self.file(key, each).name) == each.bytes for each in receipt.written) else None

    def all_finished(self, keys: Iterable[str]) -> Iterator[Receipt | None]:
        return concurrently(self.finished, keys)

    def lock_job(self, key: str) -> AbstractContextManager[None]:
        return nullcontext()

    try_lock_job = lock_job

    def commit(self, key: str, max_shard_bytes: int, run: Callable[[ShardWriter], dict[str, Any]]) -> Receipt:
        with tempfile.TemporaryDirectory(prefix="hf_lazydata-") as folder:
            local = Cache(Path(folder))
            with local.lock_job(key):
                receipt = local.commit(key, max_shard_bytes, run)
            list(concurrently(lambda each: self.file(key, each).upload(local.job(key) / each.name), receipt.written, 4))
        (self.job(key) / RECEIPT).write_bytes(msgspec.json.encode(receipt))
        return receipt

    def flush_soon(self, keys: Iterable[str]) -> None:
        """What a bucket has accepted is durable."""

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

    def copy_job(self, receipt: Receipt, writer: ShardWriter, advance: Advance) -> dict[str, Any]:
        """The task that brings a finished job into a local cache."""
        for shard in receipt.written:
            with (writer.folder / shard.name).open("wb") as file:
                for block in self.blocks(receipt.key, shard):
                    advance(file.write(block))
        writer.adopt(receipt.shards)
        return receipt.facts
