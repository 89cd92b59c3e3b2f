"""Choosing rows by their length."""

from typing import Any

import numpy as np

from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.hashing import Hash, key_of
from hf_lazydata.loading.rows import Columns, Rows
from hf_lazydata.ragged import Array


def lengths_for(option: str, rows: Rows) -> Array:
    if rows.main is None:
        raise OptionError(f"{option} needs a column of ids, and the columns {rows.names} have none.")
    return rows.lengths()


def origins(rows: Rows, indices: Array, epoch: int) -> list[Any]:
    """Which rows of the user's data these are."""
    return rows.origins(indices, epoch) if hasattr(rows, "origins") else indices.tolist()  # type: ignore[no-any-return]


class Within:
    """The rows of at most `max_len` tokens."""

    def __init__(self, rows: Rows, max_len: int) -> None:
        lengths = lengths_for("max_len", rows)
        self._rows, self._kept = rows, np.flatnonzero(lengths <= max_len)
        if not len(self._kept):
            raise InputError(f"No row is within max_len={max_len}: the shortest has {lengths.min()}. Raise it.")
        self._lengths, self.skipped = lengths[self._kept], len(rows) - len(self._kept)
        self.names, self.main, self.is_ragged, self.is_even = rows.names, rows.main, rows.is_ragged, rows.is_even

    @property
    def digest(self) -> str:
        return key_of(self._rows.digest, Hash(self._kept.data).hexdigest())

    def __len__(self) -> int:
        return len(self._kept)

    def lengths(self) -> Array:
        return self._lengths

    def num_tokens(self) -> int:
        return int(self._lengths.sum())

    def origins(self, indices: Array, epoch: int) -> list[Any]:
        return origins(self._rows, self._kept[indices], epoch)

    def take(self, indices: Array, epoch: int) -> Columns:
        return self._rows.take(self._kept[indices], epoch)
