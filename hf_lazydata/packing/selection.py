"""Which of a store's documents become rows, and in which order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import xxhash

from hf_lazydata.chunks import Chunk
from hf_lazydata.errors import InputError, OptionError
from hf_lazydata.options import one_of, whole_number
from hf_lazydata.order import Permutation
from hf_lazydata.ragged import Array, offsets_of, runs
from hf_lazydata.stores.records import CHUNK_VALUES, Records
from hf_lazydata.stores.store import Store


@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    """
    Attributes:
        shuffle_seed: Shuffle the documents with this seed before they become rows.
        validation_fraction: About this share of the documents is held out. A document's own ids decide, so it keeps
            its side when files are added, and its duplicates are on the same side.
        part: With `validation_fraction`, which side to give: "train" or "validation".
    """

    shuffle_seed: int | None = None
    validation_fraction: float | None = None
    part: str = "train"

    def __post_init__(self) -> None:
        if self.shuffle_seed is not None:
            object.__setattr__(self, "shuffle_seed", whole_number("shuffle_seed", self.shuffle_seed, 0))
        fraction = self.validation_fraction
        if fraction is not None and not (isinstance(fraction, float) and 0 < fraction < 1):
            raise OptionError(f"validation_fraction must lie between 0 and 1, not {fraction!r}.")
        object.__setattr__(self, "validation_fraction", fraction and float(fraction))
        one_of("part", self.part, ["train", "validation"] if fraction else ["train"])

    @property
    def is_everything(self) -> bool:
        return self.shuffle_seed is None and self.validation_fraction is None


def _hashes(store: Store) -> Iterator[int]:
    long = xxhash.xxh3_64()
    for chunk in store.chunks():
        ids, offsets = chunk.rows.values.data, chunk.rows.offsets.tolist()
        if chunk.first and chunk.last:
            yield from [xxhash.xxh3_64_intdigest(ids[a:b]) for a, b in pairwise(offsets)]
        else:
            long.update(ids)
            if chunk.last:
                yield long.intdigest()
                long.reset()


class Selected:
    """The `Documents` of a store. Those of the other split are counted as dropped."""

    def __init__(self, store: Store, options: SelectionOptions, counts: Counter[str]) -> None:
        self._store, self._options, self._counts = store, options, counts
        self._fields = {"input_ids": store.contents.records}

    @cached_property
    def _indices(self) -> Array:
        store, options = self._store, self._options
        indices = np.arange(len(store))
        if options.validation_fraction:
            held_out = np.fromiter(_hashes(store), np.uint64) < int(options.validation_fraction * 2**64)
            other = held_out != (options.part == "validation")
            self._counts.update(
                {"other_split": int(store.lengths[other].sum()), "documents other_split": int(other.sum())}
            )
            if not len(indices := indices[~other]):
                raise InputError(
                    f"None of the {len(store):,} documents falls to {options.part}. Change validation_fraction."
                )
        if options.shuffle_seed is not None:
            indices = indices[Permutation(len(indices), options.shuffle_seed)[np.arange(len(indices))]]
        return indices

    def field(self, name: str) -> Records:
        if name not in self._fields:
            self._fields[name] = self._store.sibling(name)
        return self._fields[name]

    def places(self) -> tuple[Array, Array]:
        rows, offsets = self._store.rows, offsets_of(self.field("input_ids").all_lengths())
        indices = rows.start + self._indices * rows.step
        return offsets[indices], offsets[indices + 1] - offsets[indices]

    def place(self, index: int) -> tuple[int, int]:
        records = self.field("input_ids")
        row = self._store.rows[index if self._options.is_everything else self._indices[index]]
        return (start := records.position(row)), records.position(row + 1) - start

    def span(self) -> range | None:
        records, rows = self.field("input_ids"), self._store.rows
        is_plain = self._options.is_everything and rows.step == 1
        return range(records.position(rows.start), records.position(rows.stop)) if is_plain else None

    def chunks(self) -> Iterator[Chunk]:
        if self._options.is_everything:
            yield from self._store.chunks()
            return
        records, (starts, lengths) = self.field("input_ids"), self.places()
        for start, stop in runs(offsets_of(lengths), CHUNK_VALUES):
            yield from Chunk(records.gather(starts[start:stop], lengths[start:stop])).limited(CHUNK_VALUES)
