"""The figures about a whole dataset. For a tokenized store they come from its receipts, and no shard is read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from hf_lazydata.base.chunks import AS_THEY_ARE, Specials
from hf_lazydata.base.ragged import Array
from hf_lazydata.stores.report import Report

SMALLEST_BLOCK, LARGEST_BLOCK = 16, 1 << 17
BLOCK_SIZES = 10
# Each block size that is priced is an edge, so its costs are exact.
# A bin holds the lengths above the edge before it, up to its own: 1, 2, 3, 4, 6, 8, 12, 16 and so on.
EDGES = np.array(sorted({1, *(factor << shift for factor in (2, 3) for shift in range(48))}))
COUNTED_UP_TO = 1 << 12  # counting these is several times faster than searching the bin of each


@dataclass(frozen=True)
class Bin:
    """The documents that are longer than those of the bin before, and have at most `longest` tokens."""

    longest: int
    documents: int
    tokens: int


@dataclass(frozen=True)
class Cost:
    """What `lines`, padded, would cost at a block size, in shares; and the plain blocks, which cost neither."""

    block_size: int
    documents_truncated: float
    tokens_truncated: float
    padding: float  # of all places in the rows
    blocks: int


@dataclass(frozen=True)
class BucketUse:
    source_length: int
    target_length: int
    pairs: int
    target_padding: float


@dataclass(frozen=True, kw_only=True)
class Summary:
    """
    Attributes:
        sources: The stored tokens of each file, the largest first.
        text_bytes_per_token, unknown_rate: Over the tokens of the text itself.
        lengths: A histogram of documents by the length of `tokenizer(text)`; or one for each side of pairs.
    """

    sources: dict[str, int] = field(default_factory=dict)
    text_bytes_per_token: float | None = None
    stored_bytes_per_token: float | None = None
    unknown_rate: float | None = None
    shard_bytes: list[int] = field(default_factory=list)
    lengths: dict[str, list[Bin]] = field(default_factory=dict)
    costs: list[Cost] = field(default_factory=list)
    buckets: list[BucketUse] = field(default_factory=list)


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


def bins_of(histogram: Array) -> list[Bin]:
    """From the first bin with a document to the last."""
    if not len(filled := np.flatnonzero(histogram[:, 0])):
        return []
    return [Bin(int(EDGES[index]), *histogram[index].tolist()) for index in range(filled[0], filled[-1] + 1)]


def costs_of(bins: list[Bin], stored: int, specials: Specials) -> list[Cost]:
    """For the powers of two around the documents' lengths."""
    documents, tokens = sum(each.documents for each in bins), sum(each.tokens for each in bins)
    costs: list[Cost] = []
    size = SMALLEST_BLOCK
    while tokens and size <= LARGEST_BLOCK and (not costs or costs[-1].documents_truncated):
        longer = [each for each in bins if each.longest > size]
        lost = sum(each.tokens - size * each.documents for each in longer)
        cut, padding = sum(each.documents for each in longer), 1 - (tokens - lost) / (documents * size)
        # Wrapped blocks have less room, and no separator after the last document.
        blocks = (stored - 1) // (size - specials.own.size) if specials.bert_like else stored // size
        costs.append(Cost(size, cut / documents, lost / tokens, padding, blocks))
        size *= 2
    return costs[-BLOCK_SIZES:]


def summary_of(
    report: Report,
    histogram: Array,
    sizes: list[int],
    sources: Iterable[tuple[str, int]] = (),
    specials: Specials = AS_THEY_ARE,
) -> Summary:
    by_source: Counter[str] = Counter()
    for name, tokens in sources:
        by_source[name] += tokens
    bins, stored, read = bins_of(histogram), report.tokens_kept, report.tokens_read
    return Summary(
        sources=dict(by_source.most_common()),
        text_bytes_per_token=report.text_bytes / read if report.text_bytes and read else None,
        stored_bytes_per_token=sum(sizes) / stored if sizes and stored else None,
        unknown_rate=report.unknown_tokens / read if report.jobs and read else None,
        shard_bytes=sizes,
        lengths={"documents": bins},
        costs=costs_of(bins, stored, specials) if read else [],
    )
