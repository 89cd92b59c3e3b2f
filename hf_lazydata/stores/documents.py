"""`Documents`, a lazy selection of a store's documents, and `Store`, which is also the selection of all of them."""

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, SupportsIndex, overload

import numpy as np
import xxhash

from hf_lazydata.base.chunks import AS_THEY_ARE, RECORD_HASH, Chunk
from hf_lazydata.base.keys import Hash, key_of
from hf_lazydata.base.order import Permutation
from hf_lazydata.base.ragged import Array, Ragged, offsets_of, runs
from hf_lazydata.errors import InputError, OptionError, OutOfRangeError, StorageError, shown
from hf_lazydata.io.files import PathLike
from hf_lazydata.jobs.cache import Cache
from hf_lazydata.stores.column import CHUNK_VALUES, Column, read_only
from hf_lazydata.stores.kept import KeptColumns
from hf_lazydata.stores.paged import PagedColumn
from hf_lazydata.stores.provenance import Tracer
from hf_lazydata.stores.report import Report
from hf_lazydata.stores.summary import Summary, histogram, summary_of

MOST_RUNS = 4096


def _runs_of(numbers: Array) -> Array:
    cuts = np.flatnonzero(np.diff(numbers) != 1)
    return np.stack([np.append(numbers[:1], numbers[cuts + 1]), np.append(numbers[cuts], numbers[-1:]) + 1], axis=1)


class Documents:
    """Some of a store's documents, read in place: read-only arrays, or strings. Safe across threads, fork and spawn.

    >>> store = lazy.tokenize("corpus.jsonl", "openai-community/gpt2")
    >>> store[0][:3].tolist(), len(store[[3, 1]]), store.tokens(1, 3).tolist()
    ([464, 20450, 379], 2, [20450, 379])
    >>> held_out = store[-2:]  # nothing is read
    >>> held_out.lengths.tolist()
    [40, 57]

    Attributes:
        indices: Which of the store's documents these are, in order.
        dropped: What the selection left out: the tokens by reason, and the documents under "documents <reason>".
    """

    def __init__(self, store: "Store", indices: range | Array, dropped: Mapping[str, int] = {}) -> None:
        self._store, self.indices, self.dropped = store, indices, dropped

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self.store, self.indices, self.dropped)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        kind = "texts" if self.store.is_text else f"{self.dtype} arrays"
        return f"{type(self).__name__}({len(self):,} {kind}, at {shown(self.store.path)!r})"

    @property
    def store(self) -> "Store":
        return self._store

    @cached_property
    def _column(self) -> Column:
        return self.store.column()

    def _document(self, index: SupportsIndex) -> Any:
        try:
            number = self.indices[index]
        except IndexError:
            raise OutOfRangeError(f"There is no document {index} in a store of {len(self):,}.") from None
        store, document = self.store, self._column.get(number)
        value = store.decoded(document, number) if store.is_text else document
        return value if store.map_fn is None else store.map_fn(value)

    @overload
    def __getitem__(self, index: slice) -> "Documents": ...
    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: Iterable[int]) -> list[Any]: ...
    def __getitem__(self, index: Any) -> Any:
        if type(index) is int or isinstance(index, np.integer):
            return self._document(index)
        if isinstance(index, slice):
            return Documents(self.store, self.indices[index])
        index = list(index)
        if any(isinstance(each, bool | np.bool_) for each in index):
            raise OptionError("A store takes indices, not a mask. Use np.flatnonzero(mask).")
        return [self._document(operator.index(each)) for each in index]

    def __iter__(self) -> Iterator[Any]:
        return map(self._document, range(len(self)))

    def numbers(self, positions: Array) -> Array:
        """`indices[positions]`."""
        indices = self.indices
        return indices.start + positions * indices.step if isinstance(indices, range) else indices[positions]

    # Selecting

    def select(self, indices: Iterable[int]) -> "Documents":
        """Those at these indices, in their order. Nothing is read.

        >>> store.select([5, 0, 2])[1:].indices.tolist()
        [0, 2]
        """
        if isinstance(indices, range) and indices.step > 0 and indices.start >= 0 and indices.stop <= len(self):
            return self[indices.start : max(indices.stop, 0) : indices.step]
        given = np.asarray(list(indices) if isinstance(indices, Iterator | set) else indices)
        if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
            raise OptionError("select() takes a flat list of indices, not a mask. For that, use np.flatnonzero(mask).")
        for index in given[(given >= len(self)) | (given < -len(self))][:1]:
            raise OutOfRangeError(f"There is no document {index} in a store of {len(self):,}.")
        return Documents(self.store, self.numbers(given.astype(np.int64) % max(len(self), 1)))

    def fraction(self, share: float) -> "Documents":
        """The first `floor(share * len(self))` documents."""
        if not 0 <= share <= 1:
            raise OptionError(f"A fraction lies between 0 and 1, which {share!r} does not.")
        return self[: int(round(share * len(self), 6))]

    def shuffled(self, seed: int) -> "Documents":
        return Documents(self.store, self.numbers(Permutation(len(self), seed)[np.arange(len(self))]), self.dropped)

    def without(self, unwanted: Array, reason: str) -> "Documents":
        """`unwanted` is a mask. What it leaves out is counted under `reason`."""
        dropped = Counter(self.dropped)
        dropped.update({reason: int(self.lengths[unwanted].sum()), f"documents {reason}": int(unwanted.sum())})
        return Documents(self.store, self.numbers(np.flatnonzero(~unwanted)), dropped)

    def without_last(self, reason: str) -> "Documents":
        dropped = Counter(self.dropped) + Counter({reason: self.place(-1)[1], f"documents {reason}": 1})
        return Documents(self.store, self.indices[:-1], dropped)

    def _hashes(self) -> Iterator[int]:
        long = xxhash.xxh3_64()
        for chunk in self.chunks():
            ids, offsets = chunk.rows.values.data, chunk.rows.offsets.tolist()
            if chunk.first and chunk.last:
                yield from [xxhash.xxh3_64_intdigest(ids[a:b]) for a, b in pairwise(offsets)]
            else:
                long.update(ids)
                if chunk.last:
                    yield long.intdigest()
                    long.reset()

    def side(self, part: str, validation_fraction: float) -> "Documents":
        """Those that fall to "train" or to "validation", each by a hash of its own ids, or of its chat's record."""
        if self.store.has_record_hashes:
            hashes = np.concatenate([chunk.rows.values for chunk in self.chunks(RECORD_HASH)])
        else:
            hashes = np.fromiter(self._hashes(), np.uint64)
        held_out = hashes < int(validation_fraction * 2**64)
        if not len(chosen := self.without(held_out != (part == "validation"), "other_split")):
            raise InputError(f"None of the {len(self):,} documents falls to {part}. Change validation_fraction.")
        return chosen

    # Reading many at once

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._column.dtype

    @cached_property
    def lengths(self) -> Array:
        """Of each document as stored: in items, or for text in bytes. No document is read for this."""
        lengths, indices = self._column.all_lengths(), self.indices
        if isinstance(indices, range):
            return read_only(lengths[indices.start :: indices.step][: len(indices)])
        return read_only(lengths[indices])

    def span(self) -> range | None:
        """The values of the column that they take, if they lie there end to end and in order."""
        if not isinstance(indices := self.indices, range) or indices.step != 1:
            return None
        return range(self._column.position(indices.start), self._column.position(indices.stop)) if indices else range(0)

    def places(self, field: str | None = None) -> tuple[Array, Array]:
        """Where each document starts among the values of the column, and its length."""
        numbers, offsets = self.numbers(np.arange(len(self))), self.store.column(field).all_offsets()
        return offsets[numbers], offsets[numbers + 1] - offsets[numbers]

    def place(self, index: int) -> tuple[int, int]:
        """One of `places`."""
        start = self._column.position(number := int(self.indices[index]))
        return start, self._column.position(number + 1) - start

    @cached_property
    def num_tokens(self) -> int:
        return int(self.lengths.sum()) if (span := self.span()) is None else len(span)

    def tokens(self, start: int, stop: int) -> Array:
        """Tokens `start` to `stop` of the documents laid end to end, as stored."""
        if self.store.is_text or (span := self.span()) is None:
            raise OptionError("tokens() needs consecutive records of arrays: not text, and no slice with a step.")
        if not 0 <= start <= stop <= len(span):
            raise OutOfRangeError(f"Tokens {start} to {stop} are not within the store's {len(span):,}.")
        return self._column.read(span.start + start, span.start + stop)

    def chunks(self, field: str | None = None) -> Iterator[Chunk]:
        """Everything in order: as views, if the documents lie in few runs."""
        column = self.store.column(field)
        if self.is_in_place:
            for start, stop in self.runs.tolist():
                yield from column.chunks(range(start, stop))
            return
        offsets = column.all_offsets()
        for at in range(0, len(self), CHUNK_VALUES):
            numbers = self.numbers(np.arange(at, min(at + CHUNK_VALUES, len(self))))
            ends = offsets_of(offsets[numbers + 1] - offsets[numbers])
            for start, stop in runs(ends, CHUNK_VALUES):
                firsts, lasts = offsets[_runs_of(numbers[start:stop]).T]
                rows = Ragged(column.gather(firsts, lasts - firsts).values, ends[start : stop + 1] - ends[start])
                yield from Chunk(rows).limited(CHUNK_VALUES)

    @cached_property
    def runs(self) -> Array:
        """The start and the stop of each stretch of consecutive documents."""
        if isinstance(indices := self.indices, range) and indices.step == 1:
            return np.array([[indices.start, indices.stop]])
        return _runs_of(self.numbers(np.arange(len(self))))

    @property
    def is_in_place(self) -> bool:
        """Whether `chunks` gives views, so that blocks need no copy."""
        return len(self.runs) == 1 or len(self.runs) <= min(MOST_RUNS, len(self) // 8)

    def save(self, path: PathLike, max_shard_size: int | str = "500MB", overwrite: bool = False) -> None:
        """Write a folder that `open_store` opens anywhere, without the input or the cache.

        It holds the ids, the tokenizer, the report, any kept columns, and the file and line of each document.

        >>> store[:3].save("three")
        >>> lazy.open_store("three")[2].tolist() == store[2].tolist()
        True
        """
        from hf_lazydata.stores.saving import save  # which is built on this module

        save(self, path, max_shard_size, overwrite)

    def paged(self) -> PagedColumn | None:
        """Their ids by shard, if they are a whole store that knows what each shard holds."""
        return None

    # Describing

    @property
    def indices_key(self) -> str:
        return str(self.indices) if isinstance(self.indices, range) else Hash(self.indices.tobytes()).hexdigest()

    @property
    def fingerprint(self) -> str:
        """Changes whenever the documents may have."""
        return key_of(self.store.contents_key, self.indices_key)

    @cached_property
    def report(self) -> Report:
        tokens = 0 if self.store.is_text else self.num_tokens
        return Report.of_rows(len(self), tokens, len(self) * self.store.specials.stored.size, self.num_tokens - tokens)

    def summary(self) -> Summary:
        store, is_whole = self.store, len(self) == self._column.count
        bins = histogram(self._column.lengths() if is_whole else [self.lengths], store.specials)
        return summary_of(self.report, bins, store.shard_bytes if is_whole else [], (), store.specials)

    @property
    def settings(self) -> dict[str, object]:
        """The options with which they were tokenized, if that is known."""
        return {} if self.store is self else self.store.settings | {"max_tokens": None}

    def stored_as(self) -> tuple[str | None, str]:
        """The name in the cache by which they can be opened again, if any, and the file that names their input."""
        return None, ""

    def write_defaults(self) -> tuple[Cache | None, int | None]:
        """The cache and the shard size for rows that are made of it, unless the user names others."""
        return (None, None) if self.store is self else self.store.write_defaults()

    def on_this_machine(self, cache: Cache | None, force: bool) -> "Documents":
        """The same documents, copied to a local cache if they are a whole remote store."""
        return self


class Store(Documents, ABC):
    """Stored documents, wherever they lie: our shards, or GLM's or Megatron's files.

    Attributes:
        path: What `open_store` takes.
        field: The column that indexing reads.
        map_fn: Applied to each document as it is read.
        specials: The special tokens of the tokenizer that made the ids.
        holds_chats, has_record_hashes: Whether there is a column `loss_mask`; `record_hash`.
        is_stream: Whether it only offers `chunks`.
    """

    path: Path | str
    field = "input_ids"
    map_fn: Callable[[Any], Any] | None = None
    in_memory = False
    specials = AS_THEY_ARE
    holds_chats = has_record_hashes = False
    is_stream = False

    def __init__(self) -> None:
        self.dropped = {}
        self._columns: dict[str, Column] = {}

    @abstractmethod
    def _opener(self) -> tuple[Any, ...]:
        """A function that opens it again, and its few arguments."""

    @abstractmethod
    def _load(self, field: str) -> Column: ...

    @property
    @abstractmethod
    def contents_key(self) -> str: ...

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: vars(self)[name] for name in ("map_fn", "in_memory", "sources") if name in vars(self)}
        return _reopened, (self.contents_key, *self._opener()), state

    @property
    def store(self) -> "Store":
        return self

    @cached_property
    def indices(self) -> range | Array:  # type: ignore[override]
        return range(self._column.count)

    @cached_property
    def is_text(self) -> bool:
        return False

    def column(self, field: str | None = None) -> Column:
        if (field := field or self.field) not in self._columns:
            column = self._load(field)
            self._columns[field] = column.copied() if self.in_memory else column
        return self._columns[field]

    def pieces(self) -> Sequence[Any]:
        """What a stream's workers can share out."""
        return [None]

    def chunks_of(self, pieces: Sequence[Any]) -> Iterator[Chunk]:
        return self.chunks()

    def decoded(self, document: Array, number: int) -> str:
        try:
            return str(document.data, "utf-8")
        except UnicodeDecodeError as error:
            raise InputError(
                f"{shown(self.path)}, record {number}: byte {error.start} is not valid utf-8. If the records are "
                "arrays, pass dtype=."
            ) from None

    def refuse_masks(self, among: Documents) -> None:
        """Raise if some of their ids are padding or otherwise not to be learned, and rows would not know."""

    @cached_property
    def kept(self) -> KeptColumns | None:
        return None

    def verify(self) -> None:
        """Raise if the files differ from their checksums, where they have any. This reads them all."""

    @property
    def shards(self) -> Sequence[Path | str]:
        """Our Arrow files, in order."""
        return []

    @property
    def shard_bytes(self) -> list[int]:
        return []

    @property
    def input_name(self) -> str:
        return shown(self.path)

    @property
    def tokenizer_json(self) -> bytes | None:
        return None

    @cached_property
    def tracer(self) -> Tracer | None:
        return None


def _reopened(contents_key: str, opener: Callable[..., Store], *arguments: object) -> Store:
    if (store := opener(*arguments)).contents_key != contents_key:
        raise StorageError(f"{shown(store.path)} has changed since it was opened. Open it again.")
    return store
