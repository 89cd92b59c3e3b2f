"""The settings of `datasets` that we obey: its cache folder and its progress bars."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import datasets
from datasets.utils import tqdm

from hf_lazydata.remote.files import Remote
from hf_lazydata.remote.urls import is_url
from hf_lazydata.shards.bucket import Bucket
from hf_lazydata.shards.cache import FOLDER, Cache
from hf_lazydata.shards.jobs import Job
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.processes import Advance


def cache_for(options: BuildOptions) -> Cache:
    return Cache.inside(options.cache_dir or datasets.config.HF_DATASETS_CACHE)


def caches_for(options: BuildOptions) -> tuple[Cache, Bucket | None]:
    """Where `cache_dir` is a bucket, what has to be on this machine goes to the default cache."""
    if not is_url(options.cache_dir):
        return cache_for(options), None
    return cache_for(BuildOptions()), Bucket(Remote.of(str(options.cache_dir), options.storage_options) / FOLDER)


def fetching(left: list[Job[Any]]) -> AbstractContextManager[Advance]:
    return progress_bar("Fetching", sum(job.size for job in left), "B")


@contextmanager
def progress_bar(description: str, total: int | None, unit: str, **settings: Any) -> Iterator[Advance]:
    lock = threading.Lock()
    with tqdm(desc=description, total=total, unit=unit, unit_scale=True, **settings) as bar:

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
