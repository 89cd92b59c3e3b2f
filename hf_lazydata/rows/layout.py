"""What every way of laying documents out in rows offers, and what those that cut a run of tokens share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from hf_lazydata.base.chunks import Chunk, Frame
from hf_lazydata.base.keys import Key
from hf_lazydata.base.ragged import Array, Ragged, offsets_of
from hf_lazydata.errors import OptionError
from hf_lazydata.options import whole_number
from hf_lazydata.stores.documents import Documents
from hf_lazydata.stores.paged import PagedColumn

MAX_BLOCK_SIZE = 2**30


class Stretch(NamedTuple):
    """`size` tokens of a row, from `at` on, which belong to the document that holds the stored token at `position`."""

    at: int
    size: int
    position: int


Locate = Callable[[int], list[Stretch]]


class Layout(ABC):
    """A way to make rows of documents.

    Attributes:
        kind: Names its stores in the cache.
        revision: Part of its keys. Raise it with any fix that changes its rows, so that they are written again.
        streams: Whether it has `cut`, and so needs the documents only once and in order.
        keeps_documents_whole: Whether it takes none of a document that passes a budget, rather than its start.
        repeats_tokens: If so, a budget bounds only its documents, and not its rows.
        is_by_document: Whether each document becomes one row, in order, which then shows its kept columns.
    """

    kind: ClassVar[str]
    revision: ClassVar[int] = 1
    streams: ClassVar[bool] = False
    keeps_documents_whole: ClassVar[bool] = True
    repeats_tokens: ClassVar[bool] = False
    is_by_document: ClassVar[bool] = False

    @property
    @abstractmethod
    def key(self) -> Key:
        """All settings that decide the rows."""

    @property
    def is_view(self) -> bool:
        """Whether the rows are slices of the stored ids, so that nothing has to be written."""
        return False

    @property
    @abstractmethod
    def columns(self) -> dict[str, str | None]:
        """The type of each column's values. None marks the ids themselves, which `rows` gives only as `input_ids`."""

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        """`counts` gets the tokens dropped by reason, special ones "added" or removed, and those "repeated".

        Documents that are dropped whole are counted under "documents <reason>" too.
        """
        return self.cut(documents.chunks(), counts)

    def cut(self, chunks: Iterable[Chunk], counts: Counter[str]) -> Iterator[dict[str, Ragged]]:
        """`rows`, for a layout that streams."""
        raise NotImplementedError

    @property
    def is_even(self) -> bool:
        """Whether all rows have the same length."""
        return False

    def parts(self, ids: PagedColumn) -> list[range] | None:
        """The rows of each shard, if any row can be cut from a store without those before it."""
        return None

    def chunks_of(self, ids: PagedColumn, rows: range) -> Iterator[Chunk]:
        """What `cut` makes those rows of. Only a layout with `parts` has this, `take` and `page_of`."""
        raise NotImplementedError

    def take(self, ids: PagedColumn, rows: Array) -> dict[str, Ragged]:
        raise NotImplementedError

    def page_of(self, ids: PagedColumn, row: int) -> int:
        raise NotImplementedError

    @abstractmethod
    def locator(self, documents: Documents) -> Locate:
        """A function that tells what a row is made of. The last stretch may reach past the row's end."""


def between_cuts(cuts: Iterable[int]) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(cuts) if start < stop]


def room_for_text(block_size: int | None, wrap: Frame) -> int:
    if (room := whole_number("block_size", block_size, most=MAX_BLOCK_SIZE) - wrap.size) < 1:
        raise OptionError(
            f"block_size={block_size} leaves no room for text beside the {wrap.size} special tokens of each row. "
            f"Use at least {wrap.size + 1}."
        )
    return room


def reframed(chunks: Iterable[Chunk], stored: Frame, frame: Frame, counts: Counter[str]) -> Iterator[Chunk]:
    for chunk in chunks:
        framed = chunk if frame == stored else chunk.unframed(stored).framed(frame)
        counts["added"] += len(framed.rows.values) - len(chunk.rows.values)
        yield framed


def stream_locator(documents: Documents, stored: Frame, frame: Frame, width: int, step: int, head: int = 0) -> Locate:
    """For rows that are cut from the `reframed` documents, one every `step` tokens, and get `head` more in front."""
    column, span = documents.store.column(), documents.span()

    def in_place(row: int) -> Iterator[Stretch]:
        assert span is not None
        at = start = span.start + row * step
        stop, document = min(start + width, span.stop), column.document_at(start)
        while at < stop:
            if (end := min(column.position(document := document + 1), stop)) > at:
                yield Stretch(head + at - start, end - at, at)
            at = end

    if span is not None and frame == stored:
        return lambda row: list(in_place(row))
    starts, lengths = documents.places()
    offsets = offsets_of(lengths + (frame.size - stored.size))

    def moved(row: int) -> Iterator[Stretch]:
        start, stop = row * step, min(row * step + width, int(offsets[-1]))
        for index in range(offsets.searchsorted(start, "right") - 1, offsets.searchsorted(stop)):
            begin, end = max(start, int(offsets[index])), min(stop, int(offsets[index + 1]))
            inside = np.clip(begin - offsets[index] + len(stored.head) - len(frame.head), 0, lengths[index] - 1)
            yield Stretch(head + begin - start, end - begin, int(starts[index] + inside))

    return lambda row: list(moved(row))


def without_last(stream: Iterable[Array], counts: Counter[str]) -> Iterator[Array]:
    """Separators stand between documents, so the last document's goes."""
    held = None
    for ids in filter(len, stream):
        if held is not None:
            yield held
        held = ids
    if held is not None:
        counts["added"] -= 1
        yield held[:-1]
