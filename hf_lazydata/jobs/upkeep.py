"""Listing, checking and pruning the cache. Only files with the names that we write are ever removed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hf_lazydata.io import locks
from hf_lazydata.jobs.cache import JOBS, LEASE, Cache
from hf_lazydata.jobs.manifest import MANIFEST, RECEIPT, Manifest, Receipt, Stored, read_versioned

KEY = "[0-9a-f]{32}"
TEMPORARY = rf"\.{KEY}\.tmp"
JOB_FILE = re.compile(
    r"\d{5,}\.arrow|receipt\.json|unflushed|(places|members|columns)\.ipc|tokenizer\.json|vocab\.(src|trg)\.\d+\.json"
)
STORE_FILE = re.compile(
    rf"((manifest|jobs|dataset_info|sources\.{KEY}|tokenizer)\.json|view\.arrow)({TEMPORARY})?|lease"
)
COPY_FILE = re.compile(rf"{KEY}\.(arrow|part|lock)|gate")
HASH_FILE = re.compile(rf"[0-9a-f]{{2}}\.json({TEMPORARY})?")


def _entries(folder: Path, name: str | re.Pattern[str]) -> list[Path]:
    paths: list[Path] = []
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):  # what others keep private is left alone
        paths = list(folder.iterdir())
    return sorted(path for path in paths if re.fullmatch(name, path.name) and not path.is_symlink())


def _store_files(folder: Path) -> list[Path]:
    """With the links by which a builder's shards go under their stock names."""
    links = [path for path in folder.iterdir() if path.is_symlink() and os.readlink(path).startswith("../../jobs/")]
    return [*links, *_entries(folder, STORE_FILE)]


def _size(files: Iterable[Path]) -> int:
    size = 0
    for file in files:
        with suppress(FileNotFoundError):
            size += file.lstat().st_size
    return size


@dataclass(frozen=True)
class Entry:
    path: Path
    jobs: list[str]
    manifest: Manifest | None  # None for a build that did not finish
    last_used: float
    in_use: bool
    is_private: bool  # to another user, and so never pruned


def _in_use(lease: Path) -> bool:
    lock = locks.try_acquire(lease, create=False)
    if lock:
        lock.release()
    return lock is None


def entries(cache: Cache) -> Iterator[Entry]:
    for path in _entries(cache.root / "stores", KEY):
        if os.path.isfile(path / LEASE):
            manifest, is_private = None, False
            try:
                manifest = read_versioned(path / MANIFEST, Manifest)
            except PermissionError:
                is_private = True
            try:
                jobs = msgspec.json.decode((path / JOBS).read_bytes(), type=list[str])
            except (OSError, ValueError):
                jobs = [receipt.key for receipt in manifest.jobs] if manifest else []
            yield Entry(
                path, jobs, manifest, (path / LEASE).stat().st_mtime, is_private or _in_use(path / LEASE), is_private
            )


def job_bytes(cache: Cache, keys: Iterable[str]) -> int:
    return sum(_size(_entries(cache.job(key), JOB_FILE)) for key in set(keys))


def copied_bytes(cache: Cache) -> int:
    return _size(_entries(cache.copies, COPY_FILE))


def _leftovers(cache: Cache, kept: Iterable[Entry]) -> Iterator[Path]:
    """The folders of jobs that no store lists, and of attempts at jobs that did not finish."""
    listed = {key for entry in kept for key in entry.jobs}
    yield from (path for path in _entries(cache.root / "jobs", KEY) if path.name not in listed)
    yield from _entries(cache.work, KEY + TEMPORARY)


def leftover_bytes(cache: Cache, kept: Iterable[Entry]) -> int:
    return sum(_size(_entries(folder, JOB_FILE)) for folder in _leftovers(cache, kept))


@dataclass
class Pruned:
    stores: int = 0
    bytes: int = 0
    spared: int = 0  # stores that were chosen but are in use


def prune(cache: Cache, chosen: Callable[[Entry], bool], *, everything: bool, dry_run: bool = False) -> Pruned:
    """Remove the chosen stores that are not in use, and then all leftovers."""
    pruned = Pruned()

    def remove(folder: Path, files: list[Path]) -> None:
        pruned.bytes += _size(files)
        if not dry_run:
            for file in files:
                file.unlink(missing_ok=True)
            with suppress(OSError):  # it stays if it holds anything else
                folder.rmdir()

    if not cache.root.is_dir():
        return pruned
    with cache.gate(shared=False):
        kept = []
        for entry in list(entries(cache)):
            pruned.spared += chosen(entry) and entry.in_use
            if chosen(entry) and not entry.in_use:
                remove(entry.path, _store_files(entry.path))
                pruned.stores += 1
            else:
                kept.append(entry)
        for folder in _leftovers(cache, kept):
            if lock := cache.lock(folder.name[:32], wait=False):
                with lock, suppress(PermissionError):
                    read_versioned(folder / RECEIPT, Receipt)  # refuses what a newer release wrote
                    remove(folder, _entries(folder, JOB_FILE))
        if not dry_run:
            for path in _entries(cache.work, KEY + r"\.lock"):
                if lock := locks.try_acquire(path):
                    with lock:
                        path.unlink()
        if everything:
            remove(cache.copies, _entries(cache.copies, COPY_FILE))
            remove(cache.hashes, _entries(cache.hashes, HASH_FILE))
    return pruned


def _readable(path: Path, cls: type[Stored]) -> Stored | None:
    with suppress(PermissionError):
        return read_versioned(path, cls)
    return None


def receipts_of(cache: Cache, store: Path | None) -> list[Receipt]:
    """Those of one store, or of the whole cache."""
    stores = [store] if store else _entries(cache.root / "stores", KEY)
    manifests = filter(None, (_readable(path / MANIFEST, Manifest) for path in stores))
    listed = {receipt.key: receipt for manifest in manifests for receipt in manifest.jobs}
    keys = list(listed) if store else [path.name for path in _entries(cache.root / "jobs", KEY)]
    # A job's own receipt is the newer, where the job was run again.
    own = filter(None, (_readable(cache.job(key) / RECEIPT, Receipt) for key in keys))
    return list((listed | {receipt.key: receipt for receipt in own}).values())
