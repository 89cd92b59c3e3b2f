"""Datasets blended by token weight.

Each source gets the number of rows that gives it its share of the tokens, and those are spread evenly among the
others'. A source's rows are drawn in a shuffled order, all of them before any repeats, and on from epoch to epoch.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import datasets
import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.order import Permutation
from hf_lazydata.base.ragged import Array, Ragged
from hf_lazydata.engines.decoding import Decoder, decoder_of
from hf_lazydata.errors import OptionError
from hf_lazydata.rows.dataset import ROWS_AT_ONCE, MadeRows, rows_of
from hf_lazydata.rows.passages import Passage, passages_of
from hf_lazydata.rows.rows import Columns, Rows
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.shards import ShardStore
from hf_lazydata.stores.summary import Summary, histogram, summary_of


class _Drawing(NamedTuple):
    """The key of a source's order, and how many rows earlier mixtures have drawn of it."""

    key: tuple[int, int]
    drawn: int = 0


class After(NamedTuple):
    rows: "MixedRows"
    epochs: int


@dataclass(frozen=True)
class _Share:
    rows: Rows
    tokens: int  # counted once: with a map_fn, that reads every record
    draws: int  # in an epoch
    drawing: _Drawing

    def drawn(self, turns: Array, epoch: int) -> Array:
        passes, places = np.divmod(turns + (self.drawing.drawn + epoch * self.draws), len(self.rows))
        for number in np.unique(passes).tolist():
            order = _order(len(self.rows), self.drawing.key, number)
            places[passes == number] = order[places[passes == number]]
        return places


_order = lru_cache(64)(Permutation)


@dataclass(frozen=True)
class Blend:
    """`order` and `columns` are what `shuffle` and `remove_columns` made of the dataset."""

    data: Mapping[Any, Rows]
    shares: Mapping[Any, float]
    tokens: int | None
    seed: int
    after: After | None
    order: Array | None = None
    columns: Sequence[str] | None = None

    def weighed(self) -> dict[Any, _Share]:
        sizes = {name: rows.num_tokens() if rows.main else 0 for name, rows in self.data.items()}
        earlier, sources = self.after.rows.drawings(self.after.epochs) if self.after else {}, {}
        for index, (name, rows) in enumerate(self.data.items()):
            if not sizes[name]:
                raise OptionError(f"Source {name!r} has no tokens to weigh. Tokenize it first.")
            draws = (self.tokens or sum(sizes.values())) * self.shares[name] * len(rows) / sizes[name]
            drawing = (earlier and earlier.get(rows.digest)) or _Drawing((self.seed, index))
            sources[name] = _Share(rows, sizes[name], max(round(draws), int(draws > 0)), drawing)
        return sources


class MixedRows(MadeRows):
    """
    Attributes:
        given: The user's sources, which trace their own rows.
        epoch: The one that a dataset shows. A loader names its own.
    """

    def __init__(self, recipe: Blend, given: Mapping[Any, Any], home: ShardStore | None = None, epoch: int = 0) -> None:
        self._recipe, self.given, self.home, self.epoch, self.after = recipe, given, home, epoch, recipe.after
        self.sources = sources = recipe.weighed()
        self._sources = list(sources.values())
        parts = [source.rows for source in self._sources]
        self.names, self.main = max((part.names for part in parts), key=len), parts[0].main
        for name, part in zip(sources, parts, strict=True):
            if not {*self.names} - {"labels"} <= {*part.names} <= {*self.names}:
                raise OptionError(f"Source {name!r} has the columns {part.names}, not {self.names}. Make them agree.")
        self.names = [name for name in self.names if recipe.columns is None or name in recipe.columns]
        widths = {source.tokens / len(source.rows) for source in self._sources}
        self.is_ragged = len(widths) > 1 or any(part.is_ragged for part in parts)
        self.is_even = not self.is_ragged and all(part.is_even for part in parts)
        shapes = [part.packed for part in parts if part.packed]
        self.packed = max(shapes) if len(shapes) == len(parts) and "seq_lengths" in self.names else None

    def __reduce__(self) -> tuple[Any, ...]:
        return MixedRows, (self._recipe, self.given, self.home, self.epoch)

    def in_epoch(self, epoch: int) -> "MixedRows":
        other = object.__new__(MixedRows)
        vars(other).update({name: each for name, each in vars(self).items() if name != "table_key"}, epoch=epoch)
        return other

    def drawings(self, epochs: int) -> dict[str, _Drawing]:
        """Where each source stands after that many epochs, by its contents."""
        found = self.after.rows.drawings(self.after.epochs) if self.after else {}
        for each in self._sources:
            found[each.rows.digest] = each.drawing._replace(drawn=each.drawing.drawn + epochs * each.draws)
        return found

    def __len__(self) -> int:
        return sum(source.draws for source in self._sources)

    @cached_property
    def digest(self) -> str:
        shares = [(each.rows.digest, each.draws, each.drawing.key) for each in self._sources]
        drawn = [[each.drawing.drawn for each in self._sources]] if self.after else []
        return key_of(
            shares, *drawn, *([] if (order := self._recipe.order) is None else [Hash(order.data).hexdigest()])
        )

    def _spread(self, indices: Array, epoch: int) -> Iterator[tuple[Rows, Array, Array]]:
        """For each source, which of `indices` fall to it, and its rows for them."""
        total, where = len(self), np.arange(len(indices))
        indices = indices if self._recipe.order is None else self._recipe.order[indices]
        indices = indices.astype(np.int64 if total < 2**31 else object)  # the products must not overflow
        for source in self._sources:
            if source.draws:
                before = indices * source.draws // total
                own = ((indices + 1) * source.draws // total > before).astype(bool)
                yield source.rows, where[own], source.drawn(before[own].astype(np.int64), epoch)
                indices, where, total = (indices - before)[~own], where[~own], total - source.draws

    def lengths_in(self, epoch: int) -> Array:
        lengths = np.empty(len(self), np.int64)
        for rows, where, drawn in self._spread(np.arange(len(self)), epoch):
            lengths[where] = rows.lengths()[drawn]
        return lengths

    def lengths(self) -> Array:
        return self.lengths_in(self.epoch)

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
        names = (name for name, source in self.sources.items() if source.draws)
        for name, (rows, where, drawn) in zip(names, self._spread(indices, epoch), strict=True):
            found.update({at: (name, row) for at, row in zip(where.tolist(), rows.origins(drawn, epoch), strict=True)})
        return [found[at] for at in range(len(indices))]

    def within(self, max_len: int) -> tuple["MixedRows", int]:
        """It is weighed again, so its shares still hold."""
        parts = {name: rows.within(max_len) for name, rows in self._recipe.data.items()}
        after = self.after and After(self.after.rows.within(max_len)[0], self.after.epochs)
        recipe = replace(self._recipe, data={name: part for name, (part, _) in parts.items()}, after=after, order=None)
        return MixedRows(recipe, self.given), sum(skipped for _, skipped in parts.values())

    # As a dataset

    def as_loaded(self, dataset: datasets.Dataset) -> Rows | None:
        table, indices = dataset.data, dataset._indices
        if not hasattr(dataset, "set_epoch") and (indices is not None or len(table) < len(self)):
            return None  # some rows of one epoch
        if any(name != origin for name, origin in table.origins.items()):
            raise OptionError("A mixture with renamed columns would stay in one epoch. Rename those of its sources.")
        shown = table.column_names if dataset.format["output_all_columns"] else dataset.format["columns"]
        if indices is None and shown == self.shown_schema.names:
            return self
        order = None if indices is None else indices.column(0).to_numpy().astype(np.int64)
        columns = [*shown, *["seq_lengths"] * ("position_ids" in shown)]
        return MixedRows(replace(self._recipe, order=order, columns=columns), self.given, self.home, self.epoch)

    @property
    def fingerprint(self) -> str:
        """The digest of large data is made from samples, so each source's own fingerprint counts too."""
        own = [
            getattr(each, "_fingerprint", None) or getattr(each, "fingerprint", None) for each in self.given.values()
        ]
        return key_of(self.digest, own, self.epoch)

    @cached_property
    def longest(self) -> int:  # type: ignore[override]
        if self.packed:
            return self.packed.width
        return max(
            int(each.rows.lengths().max()) if each.rows.is_ragged else each.tokens // len(each.rows)
            for each in self._sources
        )

    def _arrays(self, rows: Array) -> dict[str, Any]:
        columns = self.take(rows, self.epoch)
        return {name: each.to_arrow() if isinstance(each, Ragged) else each for name, each in columns.items()}

    @cached_property
    def schema(self) -> pa.Schema:
        kinds = {name: pa.array(each).type for name, each in self._arrays(np.arange(min(len(self), 64))).items()}
        for each in (each for each in self.given.values() if isinstance(each, datasets.Dataset)):
            known = each.data.schema
            kinds |= {name: known.field(name).type for name, kind in kinds.items() if kind == pa.null()}
        return pa.schema(kinds)

    def _some(self, rows: range | Array) -> Iterable[pa.RecordBatch]:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            yield pa.RecordBatch.from_pydict(self._arrays(np.asarray(rows[start : start + ROWS_AT_ONCE])), self.schema)

    def stored(self, names: Sequence[str]) -> None:
        return None

    @cached_property
    def traced(self) -> dict[Any, Rows]:
        return {name: rows_of(each, "") for name, each in self.given.items()}

    @property
    def report(self) -> Report:
        return Report.of_rows(len(self), int(self.lengths().sum()))

    def verify(self) -> None:
        for rows in self.traced.values():
            rows.verify()

    def summary(self) -> Summary:
        lengths, names = self.lengths(), [str(name) for name, source in self.sources.items() if source.draws]
        tokens = [int(lengths[where].sum()) for _, where, _ in self._spread(np.arange(len(self)), self.epoch)]
        return summary_of(self.report, histogram([lengths]), [], zip(names, tokens, strict=True))

    def passages(self, row: int, columns: Mapping[str, Any], given: Decoder | None) -> list[Passage]:
        ((name, own),) = self.origins(np.array([row]), self.epoch)
        if not isinstance(own, int):  # of a mixture within this one
            return passages_of(columns, decoder_of(given, self.tokenizer_json))
        return self.traced[name].described().locate(own, given)

    @property
    def tokenizer_json(self) -> bytes | None:
        return next(filter(None, (rows.tokenizer_json for rows in self.traced.values())), None)
