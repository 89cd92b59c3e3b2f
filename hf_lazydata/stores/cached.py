"""A store in the cache: the shards of its jobs, in order."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import pyarrow as pa

from hf_lazydata.atomic import put, writing_to
from hf_lazydata.errors import NotFoundError, StorageError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.shards.cache import LEASE, Cache
from hf_lazydata.shards.jobs import Job, Progress, Runner, Task, Work
from hf_lazydata.shards.locks import Lock
from hf_lazydata.shards.records import MANIFEST, Manifest, Receipt, read_record
from hf_lazydata.shards.writer import read_shards

ANCHOR = "view.arrow"

# One lease serves all of a process's handles on a store, so they do not use up its file descriptors.
_leases: weakref.WeakValueDictionary[Path, Lock] = weakref.WeakValueDictionary()


def _empty_stream() -> bytes:
    sink = pa.BufferOutputStream()
    pa.ipc.new_stream(sink, pa.schema([])).close()
    return bytes(sink.getvalue())


def store_key(kind: str, jobs: list[str], variant: object) -> str:
    return key_of(kind, jobs, variant)


class CachedStore:
    """It pickles as its path, and cannot be pruned while it is open."""

    is_near = True

    def __init__(self, path: Path, manifest: Manifest, lease: Lock, jobs_run: int = 0) -> None:
        self.path, self.manifest, self.jobs_run = path, manifest, jobs_run
        self.cache = Cache(path.parent.parent)
        self._lease = _leases[path] = lease
        # The file that names the input. Another input with the same contents may since have rewritten the manifest.
        self.sources = next(iter(manifest.facts.get("attached", ())), "")
        self._unwritten: Mapping[str, bytes] = {}

    @staticmethod
    def is_at(path: Path) -> bool:
        return path.parent.name == "stores" and (path / LEASE).exists()

    @classmethod
    def open(cls, path: Path) -> Self:
        cache = Cache(path.parent.parent)
        lease = (_leases.get(path) or cache.lease(path.name)) if (path / MANIFEST).is_file() else None
        if lease is None or (manifest := read_record(path / MANIFEST, Manifest)) is None:
            raise NotFoundError(f"There is no finished store at {shown(path)}. Build it again from its input.")
        for receipt in manifest.jobs:
            if not cache.is_whole(receipt):
                raise StorageError(
                    f"A shard in {shown(cache.job(receipt.key))} is missing or cut. Load the dataset again from its "
                    "input, which rebuilds that job."
                )
        return cls(path, manifest, lease)

    @classmethod
    def build(
        cls,
        kind: str,
        runner: Runner,
        task: Task[Work],
        jobs: Sequence[Job[Work]],
        progress: Progress[Work],
        describe: Callable[[list[Receipt]], dict[str, Any]],
        variant: object = None,
        attach: Callable[[list[Receipt]], Mapping[str, bytes]] = lambda _: {},
    ) -> Self:
        """Run the jobs that are not finished, then write the manifest, with the facts that `describe` gives.

        `variant` tells apart stores of the same jobs that are read differently. `attach` gives files for its folder.
        """
        assert isinstance(runner.cache, Cache)
        keys = [job.key for job in jobs]
        path = runner.cache.store(store_key(kind, keys, variant))
        earlier = read_record(path / MANIFEST, Manifest)
        lease = runner.cache.lease(path.name, keys)
        receipts, ran = runner.run(task, jobs, progress)
        attached = attach(receipts)
        manifest = Manifest.of(kind, describe(receipts), receipts, attached)
        # Facts such as file names may be new while the rows are not, and that must not stop a read-only cache.
        optional = [StorageError] if earlier and earlier.jobs == receipts else []
        with suppress(*optional), writing_to(runner.cache.root):
            for name, data in {ANCHOR: _empty_stream(), **attached}.items():
                put(path / name, data)
            put(path / MANIFEST, msgspec.json.encode(manifest))
        held = _leases.get(path) if earlier else None
        store = cls(path, manifest, held or lease, ran)
        store._unwritten = {name: data for name, data in attached.items() if not (path / name).exists()}
        return store

    @classmethod
    def empty(cls, kind: str, cache: Cache, key: str, source: str) -> Self:
        """A place in the cache for a view of data that lies elsewhere."""
        none: Any = None
        return cls.build(kind, Runner(cache, 0), none, [], none, lambda _: {"input": source}, key)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).open, (self.path,), {"sources": self.sources}

    @cached_property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @cached_property
    def shards(self) -> list[Path]:
        """The Arrow files, in order."""
        return [path for receipt in self.manifest.jobs for path in self.cache.shards(receipt)]

    def holds(self, index: int) -> bool:
        return True

    def shard(self, index: int, *, only_start: bool = False) -> Iterator[pa.RecordBatch]:
        return read_shards([self.shards[index]])

    def attached(self, name: str) -> bytes:
        return self._unwritten.get(name) or (self.path / name).read_bytes()

    def job_file(self, receipt: Receipt, name: str) -> bytes:
        return (self.cache.job(receipt.key) / name).read_bytes()

    def verify(self) -> None:
        for receipt in {receipt.key: receipt for receipt in self.manifest.jobs}.values():
            for path in self.cache.damaged(receipt):
                raise StorageError(f"{shown(path)} is damaged. Run `hf-lazydata verify --repair`, then load again.")

    def batches(self) -> Iterator[pa.RecordBatch]:
        return read_shards(self.shards)
