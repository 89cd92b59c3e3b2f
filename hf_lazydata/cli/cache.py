"""`hf-lazydata verify` and `hf-lazydata cache`."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from hf_lazydata.atomic import writing_to
from hf_lazydata.cli.options import CacheDir
from hf_lazydata.errors import NotFoundError, shown
from hf_lazydata.export_record import RECORD, ExportRecord, read_export
from hf_lazydata.exporting.destination import checksum_at
from hf_lazydata.hf.settings import cache_for, progress_bar
from hf_lazydata.shards import upkeep
from hf_lazydata.shards.cache import FOLDER, Cache
from hf_lazydata.shards.folders import Folder, local_folder
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.records import MANIFEST
from hf_lazydata.stores.cached import CachedStore


def _cache(cache_dir: Path | str | None) -> Cache:
    return cache_for(BuildOptions(cache_dir=cache_dir))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def _verify_folder(path: Path) -> None:
    folder = Folder.open(path)
    folder.verify("Delete the folder, and write it again")
    print(f"{len(folder.shards):,} shards, 0 damaged")


def _verify_export(path: Path, record: ExportRecord) -> None:
    changed = [name for name, checksum in record.files.items() if checksum_at(path / name) != checksum]
    for name in changed:
        print(f"changed or missing: {shown(path / name)}")
    print(f"{len(record.files):,} files, {len(changed)} changed")
    raise Exit(1 if changed else 0)


def verify(
    location: Annotated[
        str | None, Argument(metavar="[PATH]", help="A store, an export or a cache. [default: the whole cache]")
    ] = None,
    cache_dir: CacheDir = None,
    repair: Annotated[bool, Option("--repair", help="Remove damaged jobs, so the next load rebuilds them.")] = False,
) -> None:
    """Compare every shard with its checksum.

    Example: hf-lazydata verify --repair
    """
    path = local_folder(location).resolve() if location else None
    if path and (record := read_export(path / RECORD)):
        return _verify_export(path, record)
    if path and path.name and (record := read_export(path.with_name(f"{path.name}.{RECORD}"))):  # Megatron's
        return _verify_export(path.parent, record)
    store = path if path and (path / MANIFEST).is_file() else None
    if store and not CachedStore.is_at(store):
        return _verify_folder(store)
    if store:
        cache = Cache(store.parent.parent)
    else:
        cache = Cache(path) if path and path.name == FOLDER and (path / "jobs").is_dir() else _cache(path or cache_dir)
    if not (receipts := upkeep.receipts_of(cache, store)):
        raise NotFoundError(f"There is nothing stored in {shown(store or cache.root)}. Check the path.")
    sizes = [sum(shard.bytes for shard in receipt.shards) for receipt in receipts]
    damaged = []
    with progress_bar("Verifying", sum(sizes), "B", delay=1) as advance:
        for receipt, size in zip(receipts, sizes, strict=True):
            damaged += (found := cache.damaged(receipt))
            if found and repair:
                with cache.lock_job(receipt.key), writing_to(cache.root):
                    cache.discard(receipt.key)
            advance(size)
    for shard in damaged:
        print(f"damaged or missing: {shown(shard)}")
    print(f"{sum(len(each.shards) for each in receipts):,} shards, {_megabytes(sum(sizes))}, {len(damaged)} damaged")
    if damaged:
        print(("" if repair else "Run this again with --repair. ") + "Loading the dataset then rebuilds those jobs.")
        raise Exit(0 if repair else 1)
    return None


def list_stores(cache_dir: CacheDir = None) -> None:
    """Show the stores in the cache, the most recently used first. Stores may share jobs, and so space.

    Example: hf-lazydata cache list --cache-dir /scratch/datasets
    """
    cache = _cache(cache_dir)
    entries = sorted(upkeep.entries(cache), key=lambda entry: -entry.last_used)
    row = "{:<12}  {:<10}  {:>13}  {:<16}  {}".format
    print(row("STORE", "KIND", "SIZE", "LAST USED", "INPUT"))
    for entry in entries:
        kind, source = (entry.manifest.kind, entry.manifest.facts["input"]) if entry.manifest else ("unfinished", "")
        used = "in use" if entry.in_use else f"{datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}"
        print(row(entry.path.name[:12], kind, _megabytes(upkeep.job_bytes(cache, entry.jobs)), used, shown(source)))
    stored = upkeep.job_bytes(cache, (key for entry in entries for key in entry.jobs))
    leftovers = upkeep.leftover_bytes(cache, entries)
    if copied := upkeep.copied_bytes(cache):
        print(f"{_megabytes(copied)} in copies of remote shards, which `cache prune --all` removes")
    print(f"{_megabytes(stored)} in stores and {_megabytes(leftovers)} of leftovers, in {shown(cache.root)}")


def prune(
    stores: Annotated[list[str] | None, Argument(help="Stores to remove, as `cache list` names them.")] = None,
    older_than: Annotated[float | None, Option(min=0, metavar="DAYS", help="Remove stores unused this long.")] = None,
    everything: Annotated[bool, Option("--all", help="Remove every store.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be freed.")] = False,
    cache_dir: CacheDir = None,
) -> None:
    """Remove the leftovers of crashes, and the stores that you choose. A store in use is never removed.

    Example: hf-lazydata cache prune --older-than 30
    """
    cache = _cache(cache_dir)
    keys, named = [entry.path.name for entry in upkeep.entries(cache)], set()
    for name in stores or []:
        if len(found := [key for key in keys if key.startswith(name)]) != 1 or not name:
            raise NotFoundError(f"{name!r} does not name one store. See `hf-lazydata cache list`.")
        named.update(found)

    def chosen(entry: upkeep.Entry) -> bool:
        is_old = older_than is not None and entry.last_used < time.time() - older_than * 86400
        return everything or is_old or entry.path.name in named

    with writing_to(cache.root):
        pruned = upkeep.prune(cache, chosen, everything=everything, dry_run=dry_run)
    freed = f"{'Would free' if dry_run else 'Freed'} {_megabytes(pruned.bytes)}"
    print(f"{freed}. Stores: {pruned.stores} removed, {len(keys) - pruned.stores} kept ({pruned.spared} as in use).")
