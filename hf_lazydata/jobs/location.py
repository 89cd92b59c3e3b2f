"""Where jobs commit and stores lie: a cache, a cache in object storage, or a folder of its own.

A job is always written to an empty local folder, and given a receipt there. Locations differ only in how that folder
then takes its place, and in how its files are read back.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.errors import ExistsError, NotFoundError, StorageError, shown
from hf_lazydata.io.atomic import flush_folder, put_files, replace_folder, staging, temporary_name, writing_to
from hf_lazydata.io.remote import Remote
from hf_lazydata.jobs.manifest import MANIFEST, Facts, Manifest, Receipt, Shard, raw, read_versioned
from hf_lazydata.jobs.writer import ShardWriter, mapped_shard, read_shards


class Location(ABC):
    """A store is known by a `name` within its location, and a job by its `key`."""

    root: Path | Remote
    remedy = "Run `hf-lazydata verify --repair`, then load again"  # for damage

    def commit(self, key: str, max_shard_bytes: int, run: Callable[[ShardWriter], object], force: bool) -> Receipt:
        """Run a job, whose lock the caller holds, and store what it writes with the facts that it returns."""
        with self._staging(key) as folder, closing(ShardWriter(folder, max_shard_bytes)) as writer:
            ours = set(os.listdir(folder))
            facts, shards = raw(run(writer)), writer.finish()
            others = sorted(set(os.listdir(folder)) - ours - {shard.name for shard in shards})
            files = [Shard.of(folder / name) for name in others]
            return self._place(folder, Receipt(key=key, shards=shards, facts=facts, files=files), force)

    @abstractmethod
    def _staging(self, key: str) -> AbstractContextManager[Path]: ...

    @abstractmethod
    def _place(self, folder: Path, receipt: Receipt, force: bool) -> Receipt:
        """Make a staged job visible, whole or not at all. The receipt that then holds may be that of an earlier run."""

    def check_shard_count(self, count: int) -> None:  # noqa: B027
        """Raise if a store of so many shards could not be opened here."""

    @abstractmethod
    def finished(self, key: str) -> Receipt | None:
        """The receipt of a job whose files are all there."""

    def all_finished(self, keys: Iterable[str]) -> Iterator[Receipt | None]:
        return map(self.finished, keys)

    def lock(self, key: str, *, wait: bool = True) -> AbstractContextManager[object] | None:
        """None if another process holds it and `wait` is false."""
        return nullcontext()

    @abstractmethod
    def home(self, name: str) -> Path | Remote:
        """The folder of a store's manifest."""

    def building(self, name: str, keys: Sequence[str]) -> AbstractContextManager[object]:
        """Around a whole build. It gives a lease, which keeps the store from being pruned while it is held."""
        return nullcontext()

    def publish(self, name: str, manifest: Manifest, attached: Mapping[str, bytes]) -> None:
        """Finish a store, whose jobs are all committed."""
        with writing_to(self.root):
            put_files(self.home(name), {**attached, MANIFEST: msgspec.json.encode(manifest)}, MANIFEST)

    @abstractmethod
    def open(self, name: str) -> tuple[Manifest, object]:
        """The manifest of a store that is whole, and a lease."""

    @abstractmethod
    def file(self, key: str, shard: Shard) -> Path | Remote: ...

    def fingerprint(self, manifest: Manifest) -> str:
        """Changes with what a store holds."""
        return manifest.fingerprint

    def read(self, receipt: Receipt, name: str) -> bytes:
        """One of a job's other files."""
        return self.file(receipt.key, Shard(name, 0, 0, "")).read_bytes()

    @abstractmethod
    def batches(self, key: str, shard: Shard, *, only_start: bool = False) -> Iterable[pa.RecordBatch]:
        """With `only_start`, the caller takes few, so a remote shard is not fetched whole."""

    def damaged(self, receipt: Receipt) -> list[Path]:
        """The files that are missing or do not match their checksums. This reads them all."""
        return []

    def holds(self, shard: Shard) -> bool:
        """Whether this shard is on this machine now."""
        return True

    def fits(self, size: int) -> bool:
        """Whether so many bytes of shards can be on this machine at once."""
        return True


class Folder(Location):
    """One store of one job, with its manifest and shards side by side. It appears whole, by a rename."""

    root: Path

    def __init__(self, root: Path, remedy: str = "Write it again", *, overwrite: bool = False) -> None:
        self.root, self.remedy, self._overwrite = root, remedy, overwrite
        self._mapped: dict[str, pa.Buffer] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self.root, self.remedy)

    def _check_replaceable(self) -> None:
        path = self.root.resolve()
        if not os.path.lexists(path) or (path.is_dir() and not any(path.iterdir())):
            return
        ours: set[str] = set()
        if manifest := read_versioned(path / MANIFEST, Manifest):
            facts = manifest.facts_as(Facts)
            ours = {MANIFEST, *facts.files, *facts.attached, *(each.name for j in manifest.jobs for each in j.written)}
        if not ours or not set(os.listdir(path)) <= ours:
            raise ExistsError(f"{shown(path)} holds files that hf_lazydata did not write. Choose another path.")
        if not self._overwrite:
            raise ExistsError(f"There is a store at {shown(path)} already. Pass overwrite=True to replace it.")

    @contextmanager
    def building(self, name: str, keys: Sequence[str]) -> Iterator[None]:
        self._check_replaceable()
        with writing_to(self.root), staging(temporary_name(self.root.resolve())) as self._staged:
            yield

    def _staging(self, key: str) -> AbstractContextManager[Path]:
        return nullcontext(self._staged)

    def _place(self, folder: Path, receipt: Receipt, force: bool) -> Receipt:
        """It takes its place together with the manifest."""
        return receipt

    def publish(self, name: str, manifest: Manifest, attached: Mapping[str, bytes]) -> None:
        put_files(self._staged, {**attached, MANIFEST: msgspec.json.encode(manifest)})
        flush_folder(self._staged)
        self._check_replaceable()
        replace_folder(self._staged, target := self.root.resolve(), temporary_name(target))

    def finished(self, key: str) -> None:
        return None

    def home(self, name: str) -> Path:
        return self.root

    def open(self, name: str) -> tuple[Manifest, None]:
        """The shards are mapped now, so the folder may be replaced while the store is open."""
        if (manifest := read_versioned(self.root / MANIFEST, Manifest)) is None or len(manifest.jobs) != 1:
            raise NotFoundError(f"{shown(self.root / MANIFEST)} is missing or damaged. {self.remedy}.")
        for shard in manifest.jobs[0].shards:
            file = self.root / shard.name
            if not file.is_file() or file.stat().st_size != shard.bytes:
                raise StorageError(f"The shard {shown(file)} is missing or cut. {self.remedy}.")
            self._mapped[shard.name] = mapped_shard(file)
        return manifest, None

    def file(self, key: str, shard: Shard) -> Path:
        return self.root / shard.name

    def fingerprint(self, manifest: Manifest) -> str:
        """A folder keeps its path when it is replaced, so more than its bytes has to count."""
        return key_of([shard.key for shard in manifest.jobs[0].shards], manifest.facts_as(Facts).key)

    def batches(self, key: str, shard: Shard, *, only_start: bool = False) -> Iterable[pa.RecordBatch]:
        return read_shards([self.root / shard.name], self._mapped[shard.name])

    def damaged(self, receipt: Receipt) -> list[Path]:
        shards = (each for each in receipt.shards if Hash(self._mapped[each.name]).hexdigest() != each.checksum)
        return [self.root / shard.name for shard in shards]
