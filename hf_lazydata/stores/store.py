"""One interface over every kind of store."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, SupportsIndex, overload

import numpy as np

from hf_lazydata.chunks import Chunk, Frame, Specials
from hf_lazydata.errors import InputError, OptionError, OutOfRangeError, StorageError, shown
from hf_lazydata.hashing import key_of
from hf_lazydata.ragged import Array, Ragged
from hf_lazydata.stores.records import Records, read_only
from hf_lazydata.stores.report import Report

# Ids from elsewhere come with whatever special tokens they were given.
AS_THEY_ARE = Specials(Frame(), already_framed=True)


@dataclass(frozen=True)
class Contents:
    records: Records
    fingerprint: str  # changes whenever the records may have
    is_text: bool = False
    specials: Specials = AS_THEY_ARE
    holds_chats: bool = False


class Origin(Protocol):
    """Says where a store is, in a few picklable fields. `str()` names it."""

    def load(self) -> Contents: ...


@dataclass(frozen=True)
class InMemory:
    origin: Origin

    def __str__(self) -> str:
        return str(self.origin)

    def load(self) -> Contents:
        contents = self.origin.load()
        records = contents.records
        chunks = records.chunks(range(records.count))
        copies = (replace(each, rows=Ragged(each.rows.values.copy(), each.rows.offsets.copy())) for each in chunks)
        return replace(contents, records=Records(copies, records.dtype))


class Store:
    """Records, read in place: read-only arrays, or strings. Safe across threads, fork and spawn.

    >>> store = lazy.open_store("corpus")
    >>> store[7], store[[3, 1]], store.lengths, store.tokens(1000, 2024)
    >>> held_out = store[-1000:]  # a store too; nothing is read
    """

    _expected: str | None = None  # the fingerprint at the time of pickling

    def __init__(self, origin: Origin, rows: range | None = None, map_fn: Callable[[Any], Any] | None = None) -> None:
        self.origin, self._chosen, self.map_fn = origin, rows, map_fn

    def __reduce__(self) -> tuple[Any, ...]:
        expected = self.contents.fingerprint if "contents" in vars(self) else self._expected
        return Store, (self.origin, self._chosen, self.map_fn), {"_expected": expected}

    @cached_property
    def contents(self) -> Contents:
        contents = self.origin.load()
        if self._expected not in (None, contents.fingerprint):
            raise StorageError(f"{shown(self.origin)} has changed since it was opened. Open it again.")
        return contents

    @cached_property
    def rows(self) -> range:
        """Which of the origin's records this store holds."""
        return range(self.contents.records.count) if self._chosen is None else self._chosen

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        kind = "texts" if self.contents.is_text else f"{self.dtype} arrays"
        return f"{type(self).__name__}({len(self):,} {kind}, at {str(self.origin)!r})"

    def _record(self, index: SupportsIndex) -> Any:
        try:
            row = self.rows[index]
        except IndexError:
            raise OutOfRangeError(f"There is no record {index} in a store of {len(self):,}.") from None
        record: Any = self.contents.records.get(row)
        if self.contents.is_text:
            try:
                record = str(record.data, "utf-8")
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{shown(self.origin)}, record {row}: byte {error.start} is not valid utf-8. If the records are "
                    "arrays, pass dtype=."
                ) from None
        return record if self.map_fn is None else self.map_fn(record)

    @overload
    def __getitem__(self, index: slice) -> "Store": ...
    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: Iterable[int]) -> list[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        if type(index) is int or isinstance(index, np.integer):
            return self._record(index)
        if isinstance(index, slice):
            part = Store(self.origin, self.rows[index], self.map_fn)
            part.contents = self.contents
            return part
        index = list(index)
        if any(isinstance(each, bool | np.bool_) for each in index):
            raise OptionError("A store takes indices, not a mask. Use np.flatnonzero(mask).")
        return [self._record(operator.index(each)) for each in index]

    def __iter__(self) -> Iterator[Any]:
        return map(self._record, range(len(self)))

    def fraction(self, share: float) -> "Store":
        """The first `floor(share * len(self))` records, as a store."""
        if not 0 <= share <= 1:
            raise OptionError(f"A fraction lies between 0 and 1, which {share!r} does not.")
        return self[: int(round(share * len(self), 6))]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.contents.records.dtype

    @cached_property
    def lengths(self) -> Array:
        """Of each record as stored: in items, or for text in bytes. No record is read for this."""
        lengths = self.contents.records.all_lengths()
        rows = self.rows
        return read_only(lengths[rows.start : rows.stop if rows.stop >= 0 else None : rows.step][: len(rows)])

    @cached_property
    def num_tokens(self) -> int:
        records, rows = self.contents.records, self.rows
        if rows.step != 1 or not rows:
            return int(self.lengths.sum())
        return records.position(rows.stop) - records.position(rows.start)

    def tokens(self, start: int, stop: int) -> Array:
        """Tokens `start` to `stop` of the records laid end to end, as stored."""
        if self.contents.is_text or self.rows.step != 1:
            raise OptionError("tokens() needs consecutive records of arrays: not text, and no slice with a step.")
        if not 0 <= start <= stop <= self.num_tokens:
            raise OutOfRangeError(f"Tokens {start} to {stop} are not within the store's {self.num_tokens:,}.")
        base = self.contents.records.position(self.rows.start) if self.rows else 0
        return self.contents.records.read(base + start, base + stop)

    def chunks(self) -> Iterator[Chunk]:
        """Everything in order, as views."""
        return self.contents.records.chunks(self.rows)

    def sibling(self, field: str) -> Records:
        """Another field of the same records, where the origin has fields."""
        origin: Any = self.origin
        while isinstance(origin, InMemory):
            origin = origin.origin
        other: Origin = replace(origin, field=field)
        return other.load().records

    @property
    def specials(self) -> Specials:
        return self.contents.specials

    @property
    def fingerprint(self) -> str:
        return key_of(self.contents.fingerprint, str(self.rows))

    @cached_property
    def report(self) -> Report:
        tokens = 0 if self.contents.is_text else self.num_tokens
        return Report.of_rows(len(self), tokens, len(self) * self.specials.stored.size, self.num_tokens - tokens)
