"""A shuffled order as a pure function of its key, computed for any positions without holding the whole.

It is a Feistel network over the next power of four, applied again to whatever lands outside the range. The order is
part of what a saved state means, so it depends on no library's random numbers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_lazydata.base.keys import Key, key_of
from hf_lazydata.base.ragged import Array, offsets_of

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


class WindowedOrder:
    """For rows that lie in `parts`, of which only `window` are at hand at once.

    The parts are shuffled, and then the rows of each `window` of them. Without a `key`, nothing is.
    """

    def __init__(self, parts: Sequence[range], window: int, key: Key) -> None:
        numbers = np.arange(len(parts))
        self._parts = [parts[each] for each in (Permutation(len(parts), key, "parts")[numbers] if key else numbers)]
        self._starts, self._offsets = np.array([p.start for p in self._parts]), offsets_of(list(map(len, self._parts)))
        self._window, self._key = window, key
        self._edges = np.append(self._offsets[:-1:window], self._offsets[-1])

    def window_at(self, positions: Any) -> Any:
        return self._edges.searchsorted(positions, "right") - 1

    def parts_of(self, window: int) -> list[range]:
        return self._parts[window * self._window :][: self._window]

    def __getitem__(self, positions: Array) -> Array:
        windows, positions = self.window_at(positions), positions.copy()
        for window in np.unique(windows).tolist() if self._key else ():
            (start, stop), own = self._edges[window : window + 2].tolist(), windows == window
            positions[own] = start + Permutation(stop - start, self._key, window)[positions[own] - start]
        parts = self._offsets.searchsorted(positions, "right") - 1
        return np.asarray(self._starts[parts] + positions - self._offsets[parts])


Order = Permutation | WindowedOrder
