"""A store outside the cache: one folder with its shards and its manifest, which appears whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from hf_lazydata.atomic import temporary_name, writing_to
from hf_lazydata.errors import ExistsError, NotFoundError, OptionError, StorageError, shown
from hf_lazydata.hashing import digest_of, key_of
from hf_lazydata.remote.urls import is_url
from hf_lazydata.shards.flushing import flush
from hf_lazydata.shards.records import MANIFEST, Manifest, Receipt, read_record
from hf_lazydata.shards.writer import ShardWriter, read_shards


def local_folder(path: str | os.PathLike[str]) -> Path:
    if is_url(path):
        raise OptionError(f"This folder has to be local, unlike {shown(path)}. Use a copy on this machine.")
    return Path(path).expanduser().absolute()


def _own_files(manifest: Manifest) -> set[str]:
    shards = {shard.name for receipt in manifest.jobs for shard in receipt.shards}
    return {MANIFEST, *shards, *manifest.facts.get("files", ()), *manifest.facts.get("attached", ())}


def check_replaceable(path: Path, overwrite: bool) -> None:
    if not os.path.lexists(path) or (path.is_dir() and not any(path.iterdir())):
        return
    manifest = read_record(path / MANIFEST, Manifest)
    if manifest is None or not set(os.listdir(path)) <= _own_files(manifest):
        raise ExistsError(f"{shown(path)} holds files that hf_lazydata did not write. Choose another path.")
    if not overwrite:
        raise ExistsError(f"There is a store at {shown(path)} already. Pass overwrite=True to replace it.")


def write_folder(
    path: Path, kind: str, max_shard_bytes: int, write: Callable[[ShardWriter], dict[str, Any]], *, overwrite: bool
) -> None:
    """`write` returns the manifest's facts, with the names of any other files that it wrote under "files"."""
    path = path.resolve()
    check_replaceable(path, overwrite)
    new, old = temporary_name(path), temporary_name(path)
    writer = ShardWriter(new, max_shard_bytes)
    try:
        with writing_to(path):
            new.mkdir(parents=True)
            facts = write(writer)
            receipt = Receipt(key="", shards=writer.finish(), facts={})
            (new / MANIFEST).write_bytes(msgspec.json.encode(Manifest(kind=kind, facts=facts, jobs=[receipt])))
            flush(new)
            check_replaceable(path, overwrite)
            if path.exists():
                path.rename(old)
            new.rename(path)
    finally:
        writer.abandon()
        if old.exists() and not path.exists():
            old.rename(path)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)


@dataclass(frozen=True)
class Folder:
    path: Path
    manifest: Manifest
    mapped: list[pa.RecordBatch] = field(repr=False, compare=False)  # from the start, so replacing the folder is safe

    @classmethod
    def open(cls, path: Path, remedy: str = "Write it again") -> "Folder":
        if (manifest := read_record(path / MANIFEST, Manifest)) is None or len(manifest.jobs) != 1:
            raise NotFoundError(f"{shown(path / MANIFEST)} is missing or damaged. {remedy}.")
        for shard in manifest.jobs[0].shards:
            file = path / shard.name
            if not file.is_file() or file.stat().st_size != shard.bytes:
                raise StorageError(f"The shard {shown(file)} is missing or cut. {remedy}.")
        return cls(path, manifest, list(read_shards(path / shard.name for shard in manifest.jobs[0].shards)))

    @classmethod
    def _reopen(cls, path: Path, fingerprint: str) -> "Folder":
        if (folder := cls.open(path)).fingerprint != fingerprint:
            raise StorageError(f"{shown(path)} has changed since it was opened. Open it again.")
        return folder

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder._reopen, (self.path, self.fingerprint)

    def verify(self, remedy: str) -> None:
        """This reads every shard."""
        for file, shard in zip(self.shards, self.manifest.jobs[0].shards, strict=True):
            if digest_of(str(file)) != shard.checksum:
                raise StorageError(f"The shard {shown(file)} is damaged. {remedy}.")
        for name, checksum in self.manifest.facts.get("attached", {}).items():
            if not (self.path / name).is_file() or digest_of(str(self.path / name)) != checksum:
                raise StorageError(f"{shown(self.path / name)} is missing or damaged. {remedy}.")

    @property
    def fingerprint(self) -> str:
        return key_of(self.manifest.jobs[0].shards, self.manifest.facts.get("key"))

    @property
    def shards(self) -> list[Path]:
        return [self.path / shard.name for shard in self.manifest.jobs[0].shards]

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self.mapped)
