"""The store that `tokenize` makes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from hf_lazydata.chunks import Chunk, Specials
from hf_lazydata.ragged import Ragged
from hf_lazydata.stores.cached import CachedStore
from hf_lazydata.stores.report import Report


class TokenStore(CachedStore):
    """Tokenized documents, in the cache.

    >>> store = lazy.tokenize("corpus.jsonl", "openai-community/gpt2")
    >>> len(store), store.report.tokens_kept
    """

    @cached_property
    def report(self) -> Report:
        return replace(msgspec.convert(self.manifest.facts["report"], Report), jobs_run=self.jobs_run)

    @cached_property
    def specials(self) -> Specials:
        return msgspec.convert(self.manifest.facts["specials"], Specials)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.manifest.facts["dtype"]))

    def __len__(self) -> int:
        return self.report.documents_kept

    def __repr__(self) -> str:
        return f"TokenStore({len(self):,} documents, {self.report.tokens_kept:,} tokens, at {str(self.path)!r})"

    def chunks(self) -> Iterator[Chunk]:
        """Everything in order, as views of the shards."""
        first = True
        for batch in self.batches():
            last = batch.column("ends_document")[-1].as_py()
            yield Chunk(Ragged.from_arrow(batch.column("input_ids")), first, last)
            first = last
