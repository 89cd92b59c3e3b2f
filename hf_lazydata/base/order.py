"""A shuffled order as a pure function of its key, computed for any positions without holding the whole.

It is a Feistel network over the next power of four, applied again to whatever lands outside the range. The order is
part of what a saved state means, so it depends on no library's random numbers.
"""

import numpy as np

from hf_lazydata.base.keys import Key, key_of
from hf_lazydata.base.ragged import Array

ROUNDS = 4
# A network over a few bits mixes badly, so short ranges are sorted by a hash instead.
SORTED_UP_TO = 1 << 12


def scrambled(values: Array, key: int) -> Array:
    """A hash of each unsigned 64-bit value: the finalizer of SplitMix64."""
    values = values + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(values ^ (values >> np.uint64(31)))


class Permutation:
    def __init__(self, size: int, *key: Key) -> None:
        self._size = size
        self._keys = [int(key_of(key, turn)[:16], 16) for turn in range(ROUNDS)]
        self._bits = np.uint64(((size - 1).bit_length() + 1) // 2)
        is_short = size <= SORTED_UP_TO
        self._table = np.argsort(scrambled(np.arange(size, dtype=np.uint64), self._keys[0])) if is_short else None

    def _network(self, values: Array) -> Array:
        mask = (np.uint64(1) << self._bits) - np.uint64(1)
        left, right = values >> self._bits, values & mask
        for key in self._keys:
            left, right = right, left ^ (scrambled(right, key) & mask)
        return np.asarray(left << self._bits | right)

    def __getitem__(self, positions: Array) -> Array:
        if self._table is not None:
            return self._table[positions]
        values = self._network(positions.astype(np.uint64))
        outside = np.flatnonzero(values >= self._size)
        while len(outside):
            values[outside] = self._network(values[outside])
            outside = outside[values[outside] >= self._size]
        return values.astype(np.int64)
