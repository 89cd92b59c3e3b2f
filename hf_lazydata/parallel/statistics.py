"""What a prepared corpus holds. All of it follows from how often each pair of lengths occurs, so it is exact."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from hf_lazydata.base.ragged import Array
from hf_lazydata.parallel.buckets import Bucket, bucket_of
from hf_lazydata.stores.report import labelled

BITS = 32


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """With Sockeye's names. Lengths include special tokens; ratios are of target to source length."""

    num_sents: int
    num_discarded: int  # for their length
    num_blank: int
    num_too_long_source: int
    num_too_long_target: int  # with a source that is not
    num_truncated: int = 0
    num_bad_records: int = 0
    num_filtered: int = 0
    num_tokens_source: int
    num_tokens_target: int
    num_unks_source: int
    num_unks_target: int
    max_observed_len_source: int
    max_observed_len_target: int
    size_vocab_source: int
    size_vocab_target: int
    length_ratio_mean: float
    length_ratio_std: float
    buckets: list[Bucket]
    num_sents_per_bucket: list[int]
    average_len_target_per_bucket: list[float | None]
    length_ratio_stats_per_bucket: list[tuple[float | None, float | None]]

    def lines(self) -> list[tuple[str, str]]:
        read = self.num_sents + self.num_blank + self.num_discarded + self.num_bad_records + self.num_filtered
        pairs = (
            f"{read:,} read = {self.num_sents:,} kept + "
            f"{self.num_blank:,} blank + {self.num_too_long_source:,} too long in the source + "
            f"{self.num_too_long_target:,} in the target"
        )
        pairs += f" + {self.num_bad_records:,} bad records" if self.num_bad_records else ""
        pairs += f" + {self.num_filtered:,} filtered" if self.num_filtered else ""
        pairs += f"; {self.num_truncated:,} were cut short" if self.num_truncated else ""
        side = "{:,} tokens, {:,} unknown, vocabulary of {:,}".format
        return [
            ("pairs", pairs),
            ("source", side(self.num_tokens_source, self.num_unks_source, self.size_vocab_source)),
            ("target", side(self.num_tokens_target, self.num_unks_target, self.size_vocab_target)),
        ]

    def __str__(self) -> str:
        counts = zip(self.buckets, self.num_sents_per_bucket, strict=True)
        return labelled(
            [*self.lines(), *(("bucket", f"{bucket}: {count:,} pairs") for bucket, count in counts if count)]
        )


class Lengths:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, source: Array, target: Array) -> None:
        pairs, counts = np.unique(source.astype(np.int64) << BITS | target, return_counts=True)
        self._counts.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))

    def _table(self) -> tuple[Array, Array, Array]:
        pairs, counts = np.array(sorted(self._counts.items())).T
        return pairs >> BITS, pairs & (2**BITS - 1), counts

    @property
    def longest(self) -> Bucket:
        source, target, _ = self._table()
        return int(source.max()), int(target.max())

    def ratio(self, chosen: Array | slice = slice(None)) -> tuple[float, float]:
        """The mean and the standard deviation."""
        source, target, counts = (each[chosen] for each in self._table())
        mean = np.average(ratios := target / np.maximum(source, 1), weights=counts)
        return float(mean), float(np.sqrt(np.average((ratios - mean) ** 2, weights=counts)))

    def statistics(self, buckets: list[Bucket], **counted: int) -> Statistics:
        source, target, counts = self._table()
        assigned = bucket_of(buckets, source, target)
        members = [assigned == index for index in range(len(buckets))]
        mean, std = self.ratio()
        return Statistics(
            num_sents=int(counts.sum()),
            num_discarded=counted["num_too_long_source"] + counted["num_too_long_target"],
            num_tokens_source=int(source @ counts),
            num_tokens_target=int(target @ counts),
            max_observed_len_source=int(source.max()),
            max_observed_len_target=int(target.max()),
            length_ratio_mean=mean,
            length_ratio_std=std,
            buckets=buckets,
            num_sents_per_bucket=[int(counts[each].sum()) for each in members],
            average_len_target_per_bucket=[
                float(np.average(target[each], weights=counts[each])) if each.any() else None for each in members
            ],
            length_ratio_stats_per_bucket=[self.ratio(each) if each.any() else (None, None) for each in members],
            **counted,
        )
