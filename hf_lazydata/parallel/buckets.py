"""Length buckets for pairs, and how many pairs of each make a batch. The formulas are those of Sockeye."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from hf_lazydata.base.ragged import Array
from hf_lazydata.errors import OptionError
from hf_lazydata.parallel.options import SizeOptions

Bucket = tuple[int, int]


def define_buckets(limits: Bucket, width: int, ratio: float | None) -> list[Bucket]:
    """With `ratio`, the mean of target length over source length, the shorter side grows in smaller steps."""
    steps = (width, width)
    if ratio is not None:
        steps = (max(1, round(width / ratio)), width) if ratio >= 1 else (width, max(1, round(width * ratio)))
    count = max(math.ceil(limit / step) for limit, step in zip(limits, steps, strict=True))
    sides = (
        [max(2, min(k * step, limit)) for k in range(1, count + 1)] for limit, step in zip(limits, steps, strict=True)
    )
    return sorted(set(zip(*sides, strict=True)))


def with_room_for(buckets: Sequence[Bucket], longest: Bucket) -> list[Bucket]:
    """Any further ones double in size."""
    grown = list(buckets)
    while grown[-1][0] < longest[0] or grown[-1][1] < longest[1]:
        source, target = (max(size, min(2 * size, most)) for size, most in zip(grown[-1], longest, strict=True))
        grown.append((source, target))
    return grown


def bucket_of(buckets: Sequence[Bucket], source_lengths: Array, target_lengths: Array) -> Array:
    """The first bucket that fits each pair."""
    sources, targets = np.array(buckets).T
    return np.asarray(np.maximum(sources.searchsorted(source_lengths), targets.searchsorted(target_lengths)))


def batch_sizes(
    buckets: Sequence[Bucket], mean_target_lengths: Sequence[float | None], options: SizeOptions
) -> list[int]:
    batch_size, batch_type, num_devices = options.batch_size, options.batch_type, options.num_devices
    multiple = options.multiple_of * (num_devices or 1)
    if batch_type == "sentence":
        return [batch_size] * len(buckets)
    least = buckets[-1][1] if batch_type == "word" else max(buckets[-1]) * multiple
    if batch_size < least:
        raise OptionError(
            f"batch_size={batch_size} is too few words for the bucket {buckets[-1]}. Use at least {least}, or "
            "prepare with a lower max_seq_len."
        )
    if batch_type == "max-word":
        return [batch_size // max(bucket) // multiple * multiple for bucket in buckets]
    means = [mean or target for mean, (_, target) in zip(mean_target_lengths, buckets, strict=True)]
    sizes = [multiple * max(1, round(batch_size / mean / multiple)) for mean in means]
    if num_devices is not None:
        # Memory on the devices is sized by the last bucket, so it has to be the largest batch.
        largest = max(size * max(bucket) for size, bucket in zip(sizes, buckets, strict=True))
        sizes[-1] = multiple * math.ceil(largest / max(buckets[-1]) / multiple)
    words = max(size * (mean or 0) for size, mean in zip(sizes, mean_target_lengths, strict=True))
    if words > 1.5 * batch_size:
        warnings.warn(
            f"Rounding to multiples of {multiple} sentences makes batches of up to {words:.0f} words, not "
            f"{batch_size}. Lower multiple_of, or use batch_type='max-word', which is a hard limit.",
            stacklevel=4,
        )
    return sizes
