"""The store that `tokenize` makes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.remote import RemoteStore
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import Shards
from hf_lazydata.stores.store import Store


class TokenStore(Store):
    """Tokenized documents in a cache or a bucket, each with the special tokens that default blocks give it.

    >>> store = lazy.tokenize("corpus.jsonl", "openai-community/gpt2")
    >>> store[0], store.report.tokens_kept
    """

    def __init__(self, cached: CachedStore | RemoteStore) -> None:
        super().__init__(Shards(cached, "input_ids"))
        self.cached = cached

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenStore, (self.cached,)

    @property
    def path(self) -> Path | str:
        """What `open_store` takes."""
        return self.cached.path

    @property
    def shards(self) -> Sequence[Path | str]:
        """The Arrow files, in order."""
        return self.cached.shards

    @cached_property
    def report(self) -> Report:
        return replace(msgspec.convert(self.cached.manifest.facts["report"], Report), jobs_run=self.cached.jobs_run)
