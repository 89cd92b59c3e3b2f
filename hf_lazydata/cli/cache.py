"""`hf-lazydata verify` and `hf-lazydata cache`."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hf_lazydata.cli.options import with_options
from hf_lazydata.errors import NotFoundError, shown
from hf_lazydata.exporting.destination import checksum_at
from hf_lazydata.exporting.manifest import ExportManifest, read_export
from hf_lazydata.io.atomic import OWN_FOLDER, writing_to
from hf_lazydata.io.files import local_folder
from hf_lazydata.io.progress import progress_bar
from hf_lazydata.jobs import upkeep
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.jobs.location import Folder
from hf_lazydata.jobs.manifest import EXPORT_MANIFEST, MANIFEST, Facts
from hf_lazydata.jobs.options import CacheOptions
from hf_lazydata.stores.shards import ShardStore


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def _verify_folder(path: Path) -> None:
    store = ShardStore.open(Folder(path, "Delete the folder, and write it again"), path.name)
    store.verify()
    print(f"{len(store.shards):,} shards, 0 damaged")


def _verify_export(path: Path, manifest: ExportManifest) -> None:
    changed = [name for name, checksum in manifest.files.items() if checksum_at(path / name) != checksum]
    for name in changed:
        print(f"changed or missing: {shown(path / name)}")
    print(f"{len(manifest.files):,} files, {len(changed)} changed")
    raise Exit(1 if changed else 0)


@with_options(CacheOptions)
def verify(
    given: dict[str, Any],
    location: Annotated[
        str | None, Argument(metavar="[PATH]", help="A store, an export or a cache. [default: the whole cache]")
    ] = None,
    repair: Annotated[bool, Option("--repair", help="Remove damaged jobs, so the next load rebuilds them.")] = False,
) -> None:
    """Compare every shard with its checksum.

    Example: hf-lazydata verify --repair
    """
    path = local_folder(location).resolve() if location else None
    if path and (manifest := read_export(path / EXPORT_MANIFEST)):
        return _verify_export(path, manifest)
    if path and path.name and (manifest := read_export(path.with_name(f"{path.name}.{EXPORT_MANIFEST}"))):  # Megatron's
        return _verify_export(path.parent, manifest)
    store = path if path and (path / MANIFEST).is_file() else None
    if store and not Cache.around(store):
        return _verify_folder(store)
    if store:
        cache = Cache(store.parent.parent)
    elif path and path.name == OWN_FOLDER and (path / "jobs").is_dir():
        cache = Cache(path)
    else:
        cache = CacheOptions(cache_dir=path or given.get("cache_dir")).cache
    if not (receipts := upkeep.receipts_of(cache, store)):
        raise NotFoundError(f"There is nothing stored in {shown(store or cache.root)}. Check the path.")
    sizes = [sum(shard.bytes for shard in receipt.shards) for receipt in receipts]
    damaged = []
    with progress_bar("Verifying", sum(sizes), "B", delay=1) as advance:
        for receipt, size in zip(receipts, sizes, strict=True):
            damaged += (found := cache.damaged(receipt))
            if found and repair:
                cache.discard(receipt.key)
            advance(size)
    for shard in damaged:
        print(f"damaged or missing: {shown(shard)}")
    print(f"{sum(len(each.shards) for each in receipts):,} shards, {_megabytes(sum(sizes))}, {len(damaged)} damaged")
    if damaged:
        print(("" if repair else "Run this again with --repair. ") + "Loading the dataset then rebuilds those jobs.")
        raise Exit(0 if repair else 1)
    return None


@with_options(CacheOptions)
def list_stores(given: dict[str, Any]) -> None:
    """Show the stores in the cache, the most recently used first. Stores may share jobs, and so space.

    Example: hf-lazydata cache list --cache-dir /scratch/datasets
    """
    cache = CacheOptions(**given).cache
    entries = sorted(upkeep.entries(cache), key=lambda entry: -entry.last_used)
    row = "{:<12}  {:<10}  {:>13}  {:<16}  {}".format
    print(row("STORE", "KIND", "SIZE", "LAST USED", "INPUT"))
    for entry in entries:
        kind, source = (
            (entry.manifest.kind, entry.manifest.facts_as(Facts).input)
            if entry.manifest
            else ("private" if entry.is_private else "unfinished", "")
        )
        used = (
            "in use"
            if entry.in_use and not entry.is_private
            else f"{datetime.fromtimestamp(entry.last_used):%Y-%m-%d %H:%M}"
        )
        print(row(entry.path.name[:12], kind, _megabytes(upkeep.job_bytes(cache, entry.jobs)), used, shown(source)))
    stored = upkeep.job_bytes(cache, (key for entry in entries for key in entry.jobs))
    leftovers = upkeep.leftover_bytes(cache, entries)
    if copied := upkeep.copied_bytes(cache):
        print(f"{_megabytes(copied)} in copies of remote shards, which `cache prune --all` removes")
    print(f"{_megabytes(stored)} in stores and {_megabytes(leftovers)} of leftovers, in {shown(cache.root)}")


@with_options(CacheOptions)
def prune(
    given: dict[str, Any],
    stores: Annotated[list[str] | None, Argument(help="Stores to remove, as `cache list` names them.")] = None,
    older_than: Annotated[float | None, Option(min=0, metavar="DAYS", help="Remove stores unused this long.")] = None,
    everything: Annotated[bool, Option("--all", help="Remove every store.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be freed.")] = False,
) -> None:
    """Remove the leftovers of crashes, and the stores that you choose. A store in use is never removed.

    Example: hf-lazydata cache prune --older-than 30
    """
    cache = CacheOptions(**given).cache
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
