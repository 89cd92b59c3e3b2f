"""The settings of `datasets` that we obey: its cache folder and its progress bars."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import datasets
from datasets.utils import tqdm

from hf_lazydata.shards.cache import Cache
from hf_lazydata.shards.options import BuildOptions
from hf_lazydata.shards.processes import Advance


def cache_for(options: BuildOptions) -> Cache:
    return Cache.inside(options.cache_dir or datasets.config.HF_DATASETS_CACHE)


@contextmanager
def progress_bar(description: str, total: int | None, unit: str, **settings: Any) -> Iterator[Advance]:
    lock = threading.Lock()
    with tqdm(desc=description, total=total, unit=unit, unit_scale=True, **settings) as bar:

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
