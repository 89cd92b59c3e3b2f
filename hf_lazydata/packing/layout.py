"""What every way of making rows offers, and what it is given."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hf_lazydata.chunks import Chunk, Frame
from hf_lazydata.errors import OptionError
from hf_lazydata.options import whole_number
from hf_lazydata.ragged import Array, Ragged, offsets_of
from hf_lazydata.stores.records import Records

MAX_BLOCK_SIZE = 2**30
IGNORED = -100  # the label that losses pass over

Rows = dict[str, Ragged]


class Stretch(NamedTuple):
    """`size` tokens of a row, from `at` on, which belong to the document that holds the stored token at `position`."""

    at: int
    size: int
    position: int


Locate = Callable[[int], list[Stretch]]


class Documents(Protocol):
    """Stored documents. A stream has only `chunks`."""

    def chunks(self) -> Iterable[Chunk]: ...

    def places(self) -> tuple[Array, Array]:
        """Where each document starts among the values of `field`, and its length."""

    def place(self, index: int) -> tuple[int, int]:
        """One of `places`."""

    def span(self) -> range | None:
        """The values of `field` that they take, if they lie there end to end and in order."""

    def field(self, name: str) -> Records: ...


class Layout(Protocol):
    """A frozen dataclass: its fields say all that decides the rows."""

    @property
    def is_view(self) -> bool:
        """Whether the rows are slices of the stored ids, so that nothing has to be written."""

    @property
    def streams(self) -> bool:
        """Whether `chunks` is all that it needs."""

    @property
    def columns(self) -> dict[str, str | None]:
        """The type of each column's values. None marks the ids themselves, which `rows` gives only as `input_ids`."""

    def rows(self, documents: Documents, counts: Counter[str]) -> Iterator[Rows]:
        """`counts` gets the tokens dropped by reason, special ones "added" or removed, and those "repeated".

        Documents that are dropped whole are counted under "documents <reason>" too.
        """

    def locator(self, documents: Documents) -> Locate:
        """A function that tells what a row is made of. The last stretch may reach past the row's end."""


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
    records, span = documents.field("input_ids"), documents.span()

    def in_place(row: int) -> Iterator[Stretch]:
        assert span is not None
        at = start = span.start + row * step
        stop, document = min(start + width, span.stop), records.record_at(start)
        while at < stop:
            if (end := min(records.position(document := document + 1), stop)) > at:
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
