"""`Rows`, and its plainest kinds: a store's documents as they are, and other rows without their longest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from hf_lazydata.base.chunks import LOSS_MASK
from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.order import Order, Permutation
from hf_lazydata.base.ragged import Array, Ragged, as_batch
from hf_lazydata.engines.decoding import Decoder, decoder_of
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.rows.layout import Stretch
from hf_lazydata.rows.options import Recipe
from hf_lazydata.rows.passages import Passage, passages_of
from hf_lazydata.rows.shown import PackedShape
from hf_lazydata.stores.column import whole_documents
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.summary import Summary

Columns = dict[str, Ragged | Array]
RowPart = range | tuple[Any, ...] | None  # some rows, those of some pieces of input, or the whole

MOST_SHOWN = 1 << 17  # tokens of a document


class Accounts(Protocol):
    """A `Report`, or the statistics of parallel text."""

    def lines(self) -> list[tuple[str, str]]: ...


class Rows(ABC):
    """What datasets, streams, loaders, exports and `inspect` read.

    Attributes:
        names: Of the columns.
        main: The column whose length is a row's length, if any holds lists of numbers.
        is_ragged: Whether rows differ in length.
        is_even: Whether all columns are stored numbers, and none needs padding.
        packed: If documents share a row, the shape in which a dataset shows it.
        window: If only some of their shards are at hand at once, how many.
        recipe: What made them, if they are documents in a layout.
        is_whole: Whether they are all the rows of that, in order.
    """

    names: list[str]
    main: str | None
    is_ragged: bool
    is_even: bool
    packed: PackedShape | None = None
    window: int | None = None
    recipe: Recipe | None = None
    is_whole = True

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def count(self) -> int | None:
        """`len`, or None for a stream."""
        return len(self)

    # In order

    def parts(self) -> Sequence[RowPart]:
        """What can be read apart, by several workers."""
        return [None]

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        raise OptionError(f"A {type(self).__name__} cannot be read in order. Pass it to lazy.Loader.")

    def verify(self) -> None:  # noqa: B027
        """Raise if the shards behind them are damaged. A copy would pass every later check."""

    def stored_batches(self) -> Iterator[pa.RecordBatch]:
        """With no padding, and in the types that they are stored in."""
        return self.batches()

    # At random

    def at_random(self) -> "Rows":
        """The same rows, ready for `take`. For some that needs an index, which is made here."""
        return self

    def take(self, indices: Array, epoch: int) -> Columns:
        """A copy of some rows. Only those of a mixture depend on the epoch."""
        raise NotImplementedError

    def order(self, seed: int | None, epoch: int) -> Order | None:
        """In which a loader takes them. It is not shuffled without a seed."""
        return None if seed is None else Permutation(len(self), seed, epoch)

    def expect(self, seed: int | None, epoch: int, position: int) -> None:  # noqa: B027
        """A loader has come this far in that order."""

    def lengths(self) -> Array:
        """Of the main column, or of `labels` where they are longer."""
        raise NotImplementedError

    def num_tokens(self) -> int:
        return int(self.lengths().sum())

    def origins(self, indices: Array, epoch: int) -> list[Any]:
        """Which rows of the user's data these are."""
        return indices.tolist()  # type: ignore[no-any-return]

    @property
    def digest(self) -> str:
        """Tells data apart by its contents, for a loader's state."""
        raise NotImplementedError

    def within(self, max_len: int) -> tuple["Rows", int]:
        """Without the longer rows, and how many those are."""
        return (kept := _Within(self, max_len)), len(self) - len(kept)

    # Looking at them

    def described(self) -> "Rows":
        """The rows to inspect for these: for a stream, the documents of its store."""
        return self

    @property
    def report(self) -> Accounts:
        raise OptionError(
            f"inspect() takes a Dataset, a store, a parallel corpus or a path, not a {type(self).__name__}."
        )

    def summary(self) -> Summary:
        raise NotImplementedError

    def locate(self, row: int, given: Decoder | None) -> list[Passage]:
        """A row, decoded and traced. `given` takes the place of the stored tokenizer."""
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, object]:
        """The options with which they were made, as far as those are known."""
        return {}

    @property
    def tokenizer_json(self) -> bytes | None:
        return None


def lengths_for(option: str, rows: Rows) -> Array:
    if rows.main is None:
        raise OptionError(f"{option} needs a column of ids, and the columns {rows.names} have none.")
    return rows.lengths()


class _Within(Rows):
    """The rows of at most `max_len` tokens."""

    def __init__(self, rows: Rows, max_len: int) -> None:
        lengths = lengths_for("max_len", rows)
        self._rows, self._kept = rows, np.flatnonzero(lengths <= max_len)
        if not len(self._kept):
            raise InputError(f"No row is within max_len={max_len}: the shortest has {lengths.min()}. Raise it.")
        self._lengths = lengths[self._kept]
        self.packed = rows.packed
        self.names, self.main, self.is_ragged, self.is_even = rows.names, rows.main, rows.is_ragged, rows.is_even

    @property
    def digest(self) -> str:
        return key_of(self._rows.digest, Hash(self._kept.data).hexdigest())

    def __len__(self) -> int:
        return len(self._kept)

    def lengths(self) -> Array:
        return self._lengths

    def origins(self, indices: Array, epoch: int) -> list[Any]:
        return self._rows.origins(self._kept[indices], epoch)

    def take(self, indices: Array, epoch: int) -> Columns:
        return self._rows.take(self._kept[indices], epoch)


def objects(values: Iterable[Any]) -> Array:
    return np.fromiter(values, object)


class DocumentRows(Rows):
    """Each document is a row: arrays in the column `input_ids`, and strings in the column `text`."""

    def __init__(self, documents: Documents) -> None:
        self._documents, self._store = documents, documents.store
        is_text = isinstance(documents[0], str) if len(documents) and self._store.map_fn else self._store.is_text
        self.main = None if is_text else "input_ids"
        self.names = [self.main or "text"]

    def __len__(self) -> int:
        return len(self._documents)

    @cached_property
    def is_ragged(self) -> bool:  # type: ignore[override]
        return self.main is not None and (self._store.map_fn is not None or self._store.column().width is None)

    @property
    def is_even(self) -> bool:  # type: ignore[override]
        return self.main is not None and not self.is_ragged

    def batches(self, part: RowPart = None) -> Iterator[pa.RecordBatch]:
        done, kept = 0, self._store.kept
        for batch in self.stored_batches():
            rows = np.arange(done, done := done + len(batch))
            yield kept.beside(batch, self._documents.numbers(rows)) if kept else batch

    def stored_batches(self) -> Iterator[pa.RecordBatch]:
        if self._store.map_fn:
            raise OptionError("A store is exported as it is stored. Open it without map_fn= and tokenizer=.")
        masks = whole_documents(self._documents.chunks(LOSS_MASK)) if self._store.holds_chats else None
        for rows in whole_documents(self._documents.chunks()):
            if self._store.is_text:
                yield pa.record_batch({"text": rows.to_binary().cast(pa.large_string())})
            else:
                yield as_batch({"input_ids": rows, **({LOSS_MASK: next(masks)} if masks else {})})

    def verify(self) -> None:
        self._store.verify()

    def take(self, indices: Array, epoch: int) -> Columns:
        documents = self._documents
        if self.main is None:
            return {"text": objects(documents[indices])}
        if self._store.map_fn is None:
            return {self.main: self._store.column().take(documents.numbers(indices))}
        return {self.main: Ragged.from_arrays([np.asarray(row) for row in documents[indices]], np.int64)}

    def lengths(self) -> Array:
        return np.fromiter(map(len, self._documents), np.int64) if self._store.map_fn else self._documents.lengths

    def num_tokens(self) -> int:
        return super().num_tokens() if self._store.map_fn else self._documents.num_tokens

    @property
    def digest(self) -> str:
        tokenizer = getattr(self._store.map_fn, "tokenizer_key", None)
        return key_of(self._store.column().digest, self._documents.indices_key, tokenizer)

    @property
    def report(self) -> Report:
        return self._documents.report

    def summary(self) -> Summary:
        return self._documents.summary()

    def locate(self, row: int, given: Decoder | None) -> list[Passage]:
        store, (start, length) = self._store, self._documents.place(row)
        stop = start + min(length, MOST_SHOWN)
        if store.is_text:
            text = store.column().read(start, stop).tobytes().decode(errors="replace")
            return [Passage(ids=[], tokens=[text], scored=[True], document=int(self._documents.indices[row]))]
        columns = {"input_ids": store.column().read(start, stop).tolist()}
        columns |= {LOSS_MASK: store.column(LOSS_MASK).read(start, stop)} if store.holds_chats else {}
        decoder = decoder_of(given, self.tokenizer_json)
        return passages_of(columns, decoder, store, [Stretch(0, stop - start, start)])

    @property
    def settings(self) -> dict[str, object]:
        return self._documents.settings

    @property
    def tokenizer_json(self) -> bytes | None:
        return self._store.tokenizer_json
