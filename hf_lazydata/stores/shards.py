"""Our own stores: a manifest and the shards of its jobs, in any location."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.errors import OptionError, RemoteError, StorageError, shown
from hf_lazydata.io.progress import Advance, progress_bar
from hf_lazydata.io.remote import Remote
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.location import Folder, Location
from hf_lazydata.jobs.manifest import MANIFEST, Facts, Manifest, Receipt, Shard, raw, read_versioned
from hf_lazydata.jobs.remote_cache import RemoteCache
from hf_lazydata.jobs.running import Execution, Job, Task, Work
from hf_lazydata.jobs.writer import ShardWriter
from hf_lazydata.stores.column import Column, chunks_of
from hf_lazydata.stores.documents import Documents, Store

DOWNLOADS_AT_ONCE = 4


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def _is_array(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list and (pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type)))


class _Fetch(Task[Receipt]):
    """Brings the finished jobs of a remote store into a local cache, under their own keys."""

    def __init__(self, store: "ShardStore", remote: RemoteCache) -> None:
        self.kind, self.variant, self._store, self._remote = store.manifest.kind, store.name, store, remote

    def start(self, left: list[Job[Receipt]], execution: Execution) -> AbstractContextManager[Advance]:
        return progress_bar("Fetching", sum(job.size for job in left), "B")

    def __call__(self, work: Receipt, writer: ShardWriter, advance: Advance) -> object:
        for shard in work.written:
            with (writer.folder / shard.name).open("wb") as file:
                for block in self._remote.blocks(work.key, shard):
                    advance(file.write(block))
        writer.adopt(work.shards)
        return work.facts

    def describe(self, jobs: object, receipts: object) -> tuple[object, dict[str, bytes]]:
        store = self._store
        return store.manifest.facts, {name: store.attached(name) for name in store.facts.attached}


class ShardStore(Store):
    """In a cache, it cannot be pruned while it is open.

    Attributes:
        jobs_run: By the call that opened it; the others were finished already.
    """

    path: Path | Remote

    def __init__(self, location: Location, name: str, manifest: Manifest, lease: object, jobs_run: int = 0) -> None:
        super().__init__()
        self.location, self.name, self.manifest, self._lease, self.jobs_run = location, name, manifest, lease, jobs_run
        self.path = location.home(name)
        self._unpublished: Mapping[str, bytes] = {}

    @classmethod
    def build(cls, task: Task[Work], jobs: Sequence[Job[Work]], location: Location, execution: Execution) -> Self:
        """Run the jobs that are not finished, then write the manifest."""
        keys = [job.key for job in jobs]
        name = key_of(task.kind, keys, task.variant)
        earlier = None
        with suppress(PermissionError):  # its jobs have the words for that
            earlier = read_versioned(location.home(name) / MANIFEST, Manifest)
        with location.building(name, keys) as lease:
            receipts, ran = task.run(jobs, location, execution)
            location.check_shard_count(sum(len(receipt.shards) for receipt in receipts))
            facts, attached = task.describe(jobs, receipts)
            store = cls(location, name, Manifest(kind=task.kind, facts=raw(facts), jobs=receipts), lease, ran)
            try:
                location.publish(name, store.manifest, attached)
            except (StorageError, RemoteError):
                # Facts such as file names may be new while the rows are not, and that must not stop a mere reader.
                if ran or earlier is None or earlier.jobs != receipts:
                    raise
                store._unpublished = attached
        return store

    @staticmethod
    def home_for(documents: Documents, kind: str, cache: Cache, key: str) -> "ShardStore":
        """A folder in the cache for a view of `documents`: their own, or else an empty store."""
        if isinstance(documents, ShardStore) and documents.is_cached and not documents.in_memory:
            return documents
        return ShardStore.empty(kind, cache, key, documents.store.input_name)

    @staticmethod
    def empty(kind: str, cache: Cache, key: str, input_name: str) -> "ShardStore":
        facts = raw(Facts(input=input_name))
        name, manifest = key_of(kind, [], key), Manifest(kind=kind, facts=facts, jobs=[])
        with cache.building(name, []) as lease:
            if not (cache.home(name) / MANIFEST).is_file():
                cache.publish(name, manifest, {})
        return ShardStore(cache, name, manifest, lease)

    @classmethod
    def open(cls, location: Location, name: str, field: str = "input_ids") -> Self:
        store = cls(location, name, *location.open(name))
        store.field = field
        return store

    def _opener(self) -> tuple[Any, ...]:
        return type(self).open, self.location, self.name, self.field

    @cached_property
    def facts(self) -> Facts:
        return self.manifest.facts_as(Facts)

    @cached_property
    def contents_key(self) -> str:
        return key_of(self.location.fingerprint(self.manifest), self.field)

    @property
    def input_name(self) -> str:
        return self.facts.input or super().input_name

    @cached_property
    def _files(self) -> list[tuple[str, Shard]]:
        return [(receipt.key, shard) for receipt in self.manifest.jobs for shard in receipt.shards]

    @cached_property
    def shards(self) -> Sequence[Path | Remote]:
        return [self.location.file(*each) for each in self._files]

    @property
    def shard_bytes(self) -> list[int]:
        return self.manifest.shard_bytes

    def batches(self) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(self.location.batches(*each) for each in self._files)

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        """Of the columns that can be read as documents."""
        if (first := next(self.batches(), None)) is None:
            raise OptionError(f"{shown(self.path)} is only a view of data that lies elsewhere. Open that instead.")
        return {each.name: each.type for each in first.schema if _is_text(each.type) or _is_array(each.type)}

    @cached_property
    def is_text(self) -> bool:
        return _is_text(self.types[self.field])

    def _load(self, field: str) -> Column:
        dtype = np.uint8 if _is_text(kind := self.types[field]) else kind.value_type.to_pandas_dtype()
        return Column(chunks_of(self.batches(), field), dtype)

    def attached(self, name: str) -> bytes:
        """A file beside the manifest."""
        return self._unpublished.get(name) or (self.path / name).read_bytes()

    def verify(self) -> None:
        for receipt in {receipt.key: receipt for receipt in self.manifest.jobs}.values():
            for path in self.location.damaged(receipt):
                raise StorageError(f"The shard {shown(path)} is damaged. {self.location.remedy}.")
        for name, checksum in self.facts.attached.items() if isinstance(self.facts.attached, dict) else ():
            with suppress(FileNotFoundError):
                if Hash(self.location.read(self.manifest.jobs[0], name)).hexdigest() == checksum:
                    continue
            raise StorageError(f"{shown(self.path / name)} is missing or damaged. {self.location.remedy}.")

    @property
    def is_cached(self) -> bool:
        """Whether it lies in a local cache, so that a `Dataset` can have its folder as its own."""
        return isinstance(self.location, Cache)

    def on_this_machine(self, cache: Cache | None, force: bool) -> Self:
        if not isinstance(remote := self.location, RemoteCache) or self.in_memory:
            return self
        jobs = [Job(each.key, each, each.key, sum(file.bytes for file in each.written)) for each in self.manifest.jobs]
        store = self.build(_Fetch(self, remote), jobs, cache or remote.local, Execution(force, None, DOWNLOADS_AT_ONCE))
        store.field, store.jobs_run = self.field, self.jobs_run
        return store


def located(path: Path, remedy: str = "Write it again") -> tuple[Location, str]:
    """The location of the store in a local folder, and its name there."""
    return Cache.around(path) or Folder(path, remedy), path.name
