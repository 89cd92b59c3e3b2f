"""A store and a recipe to a `Dataset`. Rows that cannot be a view of the store are written once, by one job."""

from collections import Counter
from contextlib import closing
from typing import Any

import datasets

from hf_lazydata.errors import shown
from hf_lazydata.hashing import key_of
from hf_lazydata.hf.settings import cache_for, progress_bar
from hf_lazydata.hf.views import View, as_batch
from hf_lazydata.packing.options import RowOptions
from hf_lazydata.packing.recipe import Recipe, Request
from hf_lazydata.packing.selection import SelectionOptions
from hf_lazydata.shards.jobs import Job, Runner
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.processes import Advance
from hf_lazydata.shards.records import FORMAT_VERSION
from hf_lazydata.shards.writer import ShardWriter
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore
from hf_lazydata.threads import in_background


def _write_rows(work: tuple[Store, Recipe], writer: ShardWriter, advance: Advance) -> dict[str, Any]:
    store, recipe = work
    if isinstance(store, TokenStore) and isinstance(store.cached, CachedStore):
        store.cached.verify()  # damage copied into other shards would pass every later check
    counts: Counter[str] = Counter()
    with closing(in_background(recipe.rows(store, counts))) as made:
        for rows in made:
            writer.write(as_batch(rows))
            advance(len(rows["input_ids"].values))
    return dict(counts)


def make_dataset(
    store: Store, rows: RowOptions, selection: SelectionOptions, options: BuildOptions
) -> datasets.Dataset:
    recipe = Recipe(rows.layout(store.specials), selection)
    kind = recipe.kind
    key = key_of(FORMAT_VERSION, store.fingerprint, kind, recipe, options.shard_bytes)
    cached = store.cached if isinstance(store, TokenStore) and isinstance(store.cached, CachedStore) else None
    source = cached.manifest.facts["input"] if cached else shown(store.origin)
    request = Request.of(cached, rows, selection)
    if not recipe.is_written:
        home = cached or CachedStore.empty(kind, cache_for(options), key, source)
    else:
        home = CachedStore.build(
            kind,
            Runner(cache_for(options), options.shard_bytes, options.force),
            _write_rows,
            [Job(key, (store, recipe), kind)],
            lambda _: progress_bar(f"Writing {kind}", None, " tokens", delay=1),
            lambda _: {"input": source, "request": request},
        )
    return View(store, recipe, home, request).as_dataset()
