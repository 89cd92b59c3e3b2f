"""Best fit decreasing: each item, longest first, goes to the fullest row that still has room for it.

Rows with equal room are interchangeable, and so are items of equal length. So the work goes by groups, and its steps
grow with the number of distinct lengths rather than of items.
"""

from bisect import bisect_left, insort

import numpy as np

from hf_lazydata.base.ragged import Array


class _Rooms:
    """The rows that are not full, by the room that they have left."""

    def __init__(self) -> None:
        self._rows: dict[int, list[Array]] = {}
        self._sizes: list[int] = []

    def put(self, rows: Array, room: int) -> None:
        if room and len(rows):
            if room not in self._rows:
                insort(self._sizes, room)
            self._rows.setdefault(room, []).append(rows)

    def take(self, length: int) -> tuple[Array, int] | None:
        """Some of the fullest rows that fit `length`, and their room."""
        if (at := bisect_left(self._sizes, length)) == len(self._sizes):
            return None
        room = self._sizes[at]
        rows = self._rows[room].pop()
        if not self._rows[room]:
            del self._rows[room], self._sizes[at]
        return rows, room


def best_fit(lengths: Array, capacity: int) -> Array:
    """For each item of length 1 to `capacity`, the item that opened its row."""
    # The narrowest type gets NumPy's linear sort.
    order = np.argsort((capacity - lengths).astype(np.min_scalar_type(capacity)), kind="stable")
    ordered = lengths[order]
    starts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()]
    assigned, rooms = np.empty(len(order), np.int64), _Rooms()
    for at, stop in zip(starts, [*starts[1:], len(order)], strict=True):
        while at < stop:
            length = int(ordered[at])
            if found := rooms.take(length):
                rows, room = found
            else:
                rows, room = order[at : stop : capacity // length], capacity
            # A row that takes one item is the fullest again, so it goes on taking them while they fit.
            each = room // length
            placed = min(stop - at, len(rows) * each)
            filled, rest = divmod(placed, each)
            used = filled + bool(rest)
            assigned[at : at + placed] = rows[:used].repeat(min(each, placed))[:placed]
            rooms.put(rows[:filled], room - each * length)
            rooms.put(rows[filled:used], room - rest * length)
            rooms.put(rows[used:], room)
            at += placed
    openers = np.empty_like(assigned)
    openers[order] = assigned
    return openers
