"""A store in a bucket, read through a local shard cache."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

import msgspec
import pyarrow as pa

from hf_lazydata.errors import NotFoundError, shown
from hf_lazydata.remote.files import Remote
from hf_lazydata.shards.bucket import Bucket
from hf_lazydata.shards.cache import Cache
from hf_lazydata.shards.jobs import Job, Progress, Runner
from hf_lazydata.shards.records import MANIFEST, TOKENIZED, Manifest, Receipt, Shard, read_record
from hf_lazydata.shards.shard_cache import ShardCache
from hf_lazydata.stores.cached import CachedStore, store_key

DOWNLOADS_AT_ONCE = 4


def copied_store(
    bucket: Bucket,
    manifest: Manifest,
    local: Cache,
    progress: Progress[Receipt],
    *,
    force: bool,
    variant: object,
    attached: Mapping[str, bytes] = {},
) -> CachedStore:
    """A local store of jobs that were run in a bucket. Those that it has already are not fetched."""
    jobs = [Job(each.key, each, each.key, sum(file.bytes for file in each.written)) for each in manifest.jobs]
    runner = Runner(local, 0, force, threads=DOWNLOADS_AT_ONCE)
    return CachedStore.build(
        manifest.kind, runner, bucket.copy_job, jobs, progress, lambda _: manifest.facts, variant, lambda _: attached
    )


class RemoteStore:
    """The counterpart of `CachedStore`. It pickles as its URL, with the storage options that workers need."""

    def __init__(self, path: Remote, manifest: Manifest, local: Cache, limit: int) -> None:
        self.path, self.manifest, self.local, self.jobs_run = path, manifest, local, 0
        self._bucket, self._copies = Bucket(path.parent.parent), ShardCache(local.copies, limit)
        self.sources = manifest.facts["attached"][0]

    @classmethod
    def open(cls, path: Remote, local: Cache, limit: int) -> "RemoteStore":
        manifest = read_record(path / MANIFEST, Manifest) if path.parent.name == "stores" else None
        if manifest is None or manifest.kind not in TOKENIZED:
            raise NotFoundError(
                f"There is no finished store at {shown(path)}. Pass the `path` of what lazy.tokenize made in a bucket; "
                "other stores have to be downloaded first."
            )
        return cls(path, manifest, local, limit)

    @classmethod
    def publish(
        cls,
        bucket: Bucket,
        manifest: Manifest,
        attached: Mapping[str, bytes],
        variant: object,
        local: Cache,
        limit: int,
    ) -> "RemoteStore":
        path = bucket.store(store_key(manifest.kind, [receipt.key for receipt in manifest.jobs], variant))
        if read_record(path / MANIFEST, Manifest) != manifest:  # a reader's credentials are enough for the same again
            for name, data in attached.items():
                (path / name).write_bytes(data)
            (path / MANIFEST).write_bytes(msgspec.json.encode(manifest))
        return cls(path, manifest, local, limit)

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStore.open, (self.path, self.local, self._copies.limit), {"sources": self.sources}

    @cached_property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @cached_property
    def _shards(self) -> list[tuple[str, Shard]]:
        return [(receipt.key, shard) for receipt in self.manifest.jobs for shard in receipt.shards]

    @property
    def shards(self) -> list[Remote]:
        return [self._bucket.file(*each) for each in self._shards]

    @cached_property
    def is_near(self) -> bool:
        return sum(self.manifest.shard_bytes) <= self._copies.limit

    def holds(self, index: int) -> bool:
        return self._copies.holds(self._shards[index][1])

    def shard(self, index: int, *, only_start: bool = False) -> Iterable[pa.RecordBatch]:
        """With `only_start`, batches are fetched as they are taken, and no copy is made."""
        key, shard = self._shards[index]
        if only_start and not self.holds(index):
            return pa.ipc.open_stream(self._bucket.file(key, shard).open())  # type: ignore[no-any-return]
        return self._copies.open(shard, partial(self._bucket.blocks, key, shard))

    def attached(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def job_file(self, receipt: Receipt, name: str) -> bytes:
        return b"".join(self._bucket.blocks(receipt.key, next(each for each in receipt.files if each.name == name)))

    def copy(self, local: Cache, progress: Progress[Receipt], force: bool) -> CachedStore:
        """The same store in the local cache."""
        attached = {name: self.attached(name) for name in self.manifest.facts["attached"]}
        store = copied_store(
            self._bucket, self.manifest, local, progress, force=force, variant=self.path.name, attached=attached
        )
        store.jobs_run = self.jobs_run
        return store
