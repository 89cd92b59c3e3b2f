"""How long documents are, in bins that are fine enough to price any block size that is one of their edges."""

from collections.abc import Iterable

import numpy as np

from hf_lazydata.chunks import Specials
from hf_lazydata.ragged import Array
from hf_lazydata.stores.store import AS_THEY_ARE

# A bin holds the lengths above the edge before it, up to its own: 1, 2, 3, 4, 6, 8, 12, 16 and so on.
EDGES = np.array(sorted({1, *(factor << shift for factor in (2, 3) for shift in range(48))}))
COUNTED_UP_TO = 1 << 12  # counting these is several times faster than searching the bin of each


def histogram(lengths: Iterable[Array], specials: Specials = AS_THEY_ARE) -> Array:
    """The documents and the tokens in each bin, given stored lengths, but as the tokenizer itself would wrap them."""
    bins = np.zeros((len(EDGES), 2), np.int64)
    for stored in lengths:
        batch = np.maximum(stored + (specials.own.size - specials.stored.size), 0)
        counts = np.bincount(np.minimum(batch, COUNTED_UP_TO))[:COUNTED_UP_TO]
        short, long = np.flatnonzero(counts), batch[batch >= COUNTED_UP_TO].astype(np.int64)
        values, counts = np.concatenate([short, long]), np.concatenate([counts[short], np.ones_like(long)])
        np.add.at(bins, EDGES.searchsorted(values), np.stack([counts, counts * values], axis=1))
    return bins
