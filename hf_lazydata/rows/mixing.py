"""Datasets blended by token weight.

Each source gets the number of rows that gives it its share of the tokens, and those are spread evenly among the
others'. A source's rows are drawn in a shuffled order, all of them before any repeats, and on from epoch to epoch.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hf_lazydata.base.keys import key_of
from hf_lazydata.base.order import Permutation
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.errors import OptionError, OutOfRangeError
from hf_lazydata.options import whole_number
from hf_lazydata.rows.dataset import Data, random_rows
from hf_lazydata.rows.rows import Columns, Rows


@dataclass(frozen=True)
class _Share:
    rows: Rows
    tokens: int  # counted once: with a map_fn, that reads every record
    draws: int  # in an epoch
    key: tuple[int, int]

    def drawn(self, turns: Array, epoch: int) -> Array:
        passes, places = np.divmod(turns + epoch * self.draws, len(self.rows))
        for number in np.unique(passes).tolist():
            places[passes == number] = Permutation(len(self.rows), self.key, number)[places[passes == number]]
        return places


def _weighed(data: Mapping[Any, Rows], shares: Mapping[Any, float], tokens: int | None, seed: int) -> dict[Any, _Share]:
    sizes = {name: rows.num_tokens() if rows.main else 0 for name, rows in data.items()}
    sources = {}
    for index, (name, rows) in enumerate(data.items()):
        if not sizes[name]:
            raise OptionError(f"Source {name!r} has no tokens to weigh. Tokenize it first.")
        draws = (tokens or sum(sizes.values())) * shares[name] * len(rows) / sizes[name]
        sources[name] = _Share(rows, sizes[name], max(round(draws), int(draws > 0)), (seed, index))
    return sources


class Mixture(Rows):
    """What `mix` returns. It has `len` and rows by index, and `Loader` takes it.

    Attributes:
        repeats: For each source, how often an epoch goes through it. Below 1, it sees only part of it.
        rows: For each source, its rows in an epoch.
    """

    def __init__(self, data: Mapping[Any, Rows], shares: Mapping[Any, float], tokens: int | None, seed: int) -> None:
        self._data, self._weights = data, (shares, tokens, seed)
        sources = _weighed(data, shares, tokens, seed)
        self._sources = list(sources.values())
        self.rows = {name: source.draws for name, source in sources.items()}
        self.repeats = {name: source.draws / len(source.rows) for name, source in sources.items()}
        parts = [source.rows for source in self._sources]
        self.names, self.main = max((part.names for part in parts), key=len), parts[0].main
        for name, part in zip(sources, parts, strict=True):
            if not {*self.names} - {"labels"} <= {*part.names} <= {*self.names}:
                raise OptionError(f"Source {name!r} has the columns {part.names}, not {self.names}. Make them agree.")
        widths = {source.tokens / len(source.rows) for source in self._sources}
        self.is_ragged = len(widths) > 1 or any(part.is_ragged for part in parts)
        self.is_even = not self.is_ragged and all(part.is_even for part in parts)

    def __len__(self) -> int:
        return sum(self.rows.values())

    def __repr__(self) -> str:
        parts = (f"{name!r}: {rows:,} rows, {self.repeats[name]:.2f} passes" for name, rows in self.rows.items())
        return f"Mixture({'; '.join(parts)})"

    @property
    def digest(self) -> str:
        return key_of([(source.rows.digest, source.draws, source.key) for source in self._sources])

    def _spread(self, indices: Array, epoch: int) -> Iterator[tuple[Rows, Array, Array]]:
        """For each source, which of `indices` fall to it, and its rows for them."""
        total, where = len(self), np.arange(len(indices))
        indices = indices.astype(np.int64 if total < 2**31 else object)  # the products must not overflow
        for source in self._sources:
            if source.draws:
                before = indices * source.draws // total
                own = ((indices + 1) * source.draws // total > before).astype(bool)
                yield source.rows, where[own], source.drawn(before[own].astype(np.int64), epoch)
                indices, where, total = (indices - before)[~own], where[~own], total - source.draws

    def lengths(self) -> Array:
        lengths = np.empty(len(self), np.int64)
        for rows, where, drawn in self._spread(np.arange(len(self)), 0):
            lengths[where] = rows.lengths()[drawn]
        return lengths

    def take(self, indices: Array, epoch: int) -> Columns:
        spread = list(self._spread(indices, epoch))
        order = np.argsort(np.concatenate([where for _, where, _ in spread]))
        taken = [rows.take(drawn, epoch) for rows, _, drawn in spread]
        columns: Columns = {}
        for name in self.names:
            parts: list[Any] = [each[name if name in each else self.main or ""] for each in taken]
            is_ragged = isinstance(parts[0], Ragged)
            columns[name] = Ragged.concatenate(parts).take(order) if is_ragged else np.concatenate(parts)[order]
        return columns

    def origins(self, indices: Array, epoch: int) -> list[tuple[Any, Any]]:
        found = {}
        names = (name for name, draws in self.rows.items() if draws)
        for name, (rows, where, drawn) in zip(names, self._spread(indices, epoch), strict=True):
            found.update({at: (name, row) for at, row in zip(where.tolist(), rows.origins(drawn, epoch), strict=True)})
        return [found[at] for at in range(len(indices))]

    def within(self, max_len: int) -> tuple[Rows, int]:
        """It is weighed again, so its shares still hold."""
        parts = {name: rows.within(max_len) for name, rows in self._data.items()}
        mixture = Mixture({name: part for name, (part, _) in parts.items()}, *self._weights)
        return mixture, sum(skipped for _, skipped in parts.values())

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= index < len(self):
            raise OutOfRangeError(f"There is no row {index} in a mixture of {len(self):,}.")
        columns = self.take(np.array([index % len(self)]), 0)
        return {name: each[0].tolist() if isinstance(each, Ragged) else each.item() for name, each in columns.items()}


def mix(
    data: Mapping[Any, Data] | Sequence[Data],
    weights: Mapping[Any, float] | Sequence[float],
    *,
    tokens: int | None = None,
    seed: int = 0,
) -> Mixture:
    """Blend datasets or stores, so that each gives its weight's share of the tokens.

    >>> web, code = (datasets.Dataset.from_dict({"input_ids": [[id] * 8] * rows}) for id, rows in ((1, 90), (2, 10)))
    >>> lazy.mix({"web": web, "code": code}, {"web": 9, "code": 11}).repeats
    {'web': 0.5, 'code': 5.5}

    Args:
        tokens: The size of an epoch. By default, that of all sources together.
        seed: Decides the order in which each source's rows are drawn.
    """
    if not isinstance(data, Mapping | list | tuple) or not isinstance(weights, Mapping | Sequence | np.ndarray):
        raise OptionError("mix() takes a list or dict of datasets, and a list or dict of their weights.")
    named = dict(data) if isinstance(data, Mapping) else dict(enumerate(data))
    shares = dict(weights) if isinstance(weights, Mapping) else dict(zip(named, weights, strict=False))
    if shares.keys() != named.keys() or len(weights) != len(named):
        raise OptionError(f"mix() needs one weight for each of {list(named)}.")
    if not all(0 <= share < math.inf for share in shares.values()) or not (whole := sum(shares.values())):
        raise OptionError(f"Weights must not be negative, nor all zero: {weights}.")
    return Mixture(
        {name: random_rows(each) for name, each in named.items()},
        {name: share / whole for name, share in shares.items()},
        None if tokens is None else whole_number("tokens", tokens),
        whole_number("seed", seed, 0),
    )
