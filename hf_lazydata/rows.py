"""A store and a layout to a `Dataset`. Rows that cannot be a view of the store are written once, by one job."""

from collections import Counter
from typing import Any

import datasets
import pyarrow as pa

from hf_lazydata.errors import shown
from hf_lazydata.hashing import key_of
from hf_lazydata.hf.settings import cache_for, progress_bar
from hf_lazydata.hf.views import View, counted
from hf_lazydata.packing.layout import Layout
from hf_lazydata.shards.jobs import Job, Runner
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.processes import Advance
from hf_lazydata.shards.records import FORMAT_VERSION
from hf_lazydata.shards.writer import ShardWriter
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.store import Store
from hf_lazydata.stores.tokens import TokenStore


def _write_rows(work: tuple[Store, Layout], writer: ShardWriter, advance: Advance) -> dict[str, Any]:
    store, layout = work
    if isinstance(store, TokenStore):
        store.cached.verify()  # damage copied into other shards would pass every later check
    counts: Counter[str] = Counter()
    for rows in counted(layout.rows(store.chunks(), counts), counts):
        writer.write(pa.record_batch([rows.to_arrow()], names=["input_ids"]))
        advance(len(rows.values))
    return dict(counts)


def make_dataset(store: Store, layout: Layout, options: BuildOptions) -> datasets.Dataset:
    kind = type(layout).__name__.lower()
    key = key_of(FORMAT_VERSION, store.fingerprint, kind, layout, options.shard_bytes)
    cached = store.cached if isinstance(store, TokenStore) else None
    source = cached.manifest.facts["input"] if cached else shown(store.origin)
    if layout.is_view:
        return View(store, layout, cached or CachedStore.empty(kind, cache_for(options), key, source)).as_dataset()
    home = CachedStore.build(
        kind,
        Runner(cache_for(options), options.shard_bytes, options.force),
        _write_rows,
        [Job(key, (store, layout), kind)],
        lambda _: progress_bar(f"Writing {kind}", None, " tokens", delay=1),
        lambda _: {"input": source},
    )
    return View(store, layout, home).as_dataset()
