"""Rows of whole documents: packed by best fit, or for chats also one a row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from hf_lazydata.base.chunks import IGNORED, LOSS_MASK, Frame
from hf_lazydata.base.keys import Key, named
from hf_lazydata.base.ragged import Array, Ragged, offsets_of, runs
from hf_lazydata.errors import InputError
from hf_lazydata.rows.best_fit import best_fit
from hf_lazydata.rows.layout import Layout, Locate, Stretch
from hf_lazydata.stores.documents import Documents

TOKENS_AT_ONCE = 1 << 21


def _arranged(lengths: Array, capacity: int | None) -> tuple[Array, Array]:
    """The items of all rows, and the offset of each row among those. Rows keep the order of their openers."""
    openers = np.arange(len(lengths)) if capacity is None else best_fit(lengths, capacity)
    # Sorting values with the index in their low bits is several times faster than a stable argsort.
    packed = np.sort(openers.astype(np.uint64) << np.uint64(32) | np.arange(len(lengths), dtype=np.uint64))
    items, openers = (packed & np.uint64(2**32 - 1)).view(np.int64), packed >> np.uint64(32)
    return items, np.flatnonzero(np.concatenate([[True], openers[1:] != openers[:-1], [True]]))


def _locator(starts: Array, lengths: Array, capacity: int | None) -> Locate:
    items, rows = _arranged(lengths, capacity)

    def locate(row: int) -> list[Stretch]:
        own = items[rows[row] : rows[row + 1]]
        return list(map(Stretch, offsets_of(lengths[own]).tolist(), lengths[own].tolist(), starts[own].tolist()))

    return locate


def _grouped(lengths: Array, capacity: int | None) -> Iterator[tuple[Array, Array]]:
    """The same, in batches of rows."""
    items, rows = _arranged(lengths, capacity)
    for start, stop in runs(offsets_of(lengths[items])[rows], TOKENS_AT_ONCE):
        yield items[rows[start] : rows[stop]], rows[start : stop + 1] - rows[start]


def _joined(sequences: Ragged, rows: Array) -> dict[str, Ragged]:
    lengths = Ragged(sequences.lengths.astype(np.int32), rows)
    return {"input_ids": Ragged(sequences.values, sequences.offsets[rows]), "seq_lengths": lengths}


def _cut_to(lengths: Array, width: int, counts: Counter[str]) -> Array:
    kept = np.minimum(lengths, width)
    counts["truncated"] += int(lengths.sum() - kept.sum())
    return np.asarray(kept)


@dataclass(frozen=True)
class BestFit(Layout):
    block_size: int
    strip: Frame  # what comes off each stored document
    wrap: Frame  # and what goes around each sequence
    truncate: bool
    has_labels: bool
    kind = "bestfit"

    @property
    def key(self) -> Key:
        return named(
            block_size=self.block_size,
            strip=self.strip,
            wrap=self.wrap,
            truncate=self.truncate,
            has_labels=self.has_labels,
        )

    @property
    def columns(self) -> dict[str, str | None]:
        return {"input_ids": None, **({"labels": None} if self.has_labels else {}), "seq_lengths": "int32"}

    def _sequences(self, documents: Documents, counts: Counter[str]) -> tuple[Array, Array]:
        starts, lengths = documents.places()
        counts["added"] -= len(lengths) * self.strip.size
        starts, lengths = starts + len(self.strip.head), lengths - self.strip.size
        width = self.block_size - self.wrap.size
        if self.truncate:
            lengths = _cut_to(lengths, width, counts)
        if ((pieces := -(-lengths // width)) != 1).any():
            before = (np.arange(pieces.sum()) - offsets_of(pieces)[:-1].repeat(pieces)) * width
            starts, lengths = starts.repeat(pieces) + before, np.minimum(lengths.repeat(pieces) - before, width)
        counts["added"] += len(lengths) * self.wrap.size
        return starts, lengths

    def locator(self, documents: Documents) -> Locate:
        starts, lengths = self._sequences(documents, Counter())
        return _locator(starts, lengths + self.wrap.size, self.block_size)

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        (starts, lengths), ids = self._sequences(documents, counts), documents.store.column()
        for items, rows in _grouped(lengths + self.wrap.size, self.block_size):
            yield _joined(ids.gather(starts[items], lengths[items]).wrap(*self.wrap), rows)


@dataclass(frozen=True)
class Chats(Layout):
    block_size: int
    packed: bool
    truncate: bool
    kind = "chats"

    @property
    def key(self) -> Key:
        return named(
            block_size=self.block_size,
            packed=self.packed,
            truncate=self.truncate,
        )

    @property
    def columns(self) -> dict[str, str | None]:
        return {"input_ids": None, "labels": "int32", **({"seq_lengths": "int32"} if self.packed else {})}

    def _chosen(self, documents: Documents, counts: Counter[str]) -> tuple[Array, Array]:
        starts, lengths = documents.places()

        def drop(reason: str, chosen: Array) -> tuple[Array, Array]:
            counts.update({reason: int(lengths[chosen].sum()), f"documents {reason}": int(chosen.sum())})
            return starts[~chosen], lengths[~chosen]

        if self.truncate:
            lengths = _cut_to(lengths, self.block_size, counts)
        else:
            starts, lengths = drop("too_long", lengths > self.block_size)
        learns = [np.empty(0, bool)]
        for start, stop in runs(offsets_of(lengths), TOKENS_AT_ONCE):
            masks = documents.store.column(LOSS_MASK).gather(starts[start:stop], lengths[start:stop])
            rest = masks.clip(1, None)  # nothing predicts a first token
            learns.append(np.asarray(pc.match_substring(rest.to_binary(), "\x01")))
        starts, lengths = drop("nothing_to_learn", ~np.concatenate(learns))
        if not len(lengths):
            raise InputError(
                f"No chat is left: {counts['documents too_long']:,} are longer than block_size={self.block_size}, and "
                f"{counts['documents nothing_to_learn']:,} have no reply within it. Raise it, or check the roles."
            )
        return starts, lengths

    def locator(self, documents: Documents) -> Locate:
        return _locator(*self._chosen(documents, Counter()), self.block_size if self.packed else None)

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        starts, lengths = self._chosen(documents, counts)
        for items, rows in _grouped(lengths, self.block_size if self.packed else None):
            ids, masks = (
                documents.store.column(name).gather(starts[items], lengths[items]) for name in ("input_ids", LOSS_MASK)
            )
            columns = _joined(ids, rows)
            labels = np.where(masks.values, ids.values.astype(np.int32), np.int32(IGNORED))
            columns["labels"] = Ragged(labels, columns["input_ids"].offsets)
            yield {name: columns[name] for name in self.columns}
