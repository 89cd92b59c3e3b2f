"""The store that `tokenize` makes."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import Shards
from hf_lazydata.stores.store import Store


class TokenStore(Store):
    """Tokenized documents in the cache, each with the special tokens that default blocks give it.

    >>> store = lazy.tokenize("corpus.jsonl", "openai-community/gpt2")
    >>> store[0], store.report.tokens_kept
    """

    def __init__(self, cached: CachedStore) -> None:
        super().__init__(Shards(cached, "input_ids"))
        self.cached = cached

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenStore, (self.cached,)

    @property
    def path(self) -> Path:
        """What `open_store` takes."""
        return self.cached.path

    @property
    def shards(self) -> list[Path]:
        """The Arrow files, in order."""
        return self.cached.shards

    @cached_property
    def report(self) -> Report:
        return replace(msgspec.convert(self.cached.manifest.facts["report"], Report), jobs_run=self.cached.jobs_run)
