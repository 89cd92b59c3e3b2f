"""Tokenized documents in flight, and the special tokens that go around them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hf_lazydata.base.keys import Key, named
from hf_lazydata.base.ragged import Ragged

Ids = tuple[int, ...]

IGNORED = -100  # the label that losses pass over
LOSS_MASK = "loss_mask"  # the stored column that is 1 on the tokens of a chat that are to be learned
RECORD_HASH = "record_hash"  # the stored column with one number for each chat, made from its messages


class Frame(NamedTuple):
    """The ids before and after each document or row."""

    head: Ids = ()
    tail: Ids = ()

    @property
    def size(self) -> int:
        return len(self.head) + len(self.tail)


@dataclass(frozen=True)
class Specials:
    """What packing has to know about a tokenizer."""

    own: Frame  # what the tokenizer itself puts around a text
    eos: int | None = None
    sep: int | None = None
    bert_like: bool = False
    truncates_left: bool = False
    reuses_eos: bool = False  # it adds no EOS to a text that ends with one
    already_framed: bool = False  # ids from elsewhere, which are taken to end their documents themselves
    unk: int | None = None  # None also where it is only another name for EOS, as in GPT-2

    @property
    def key(self) -> Key:
        return named(
            own=self.own,
            eos=self.eos,
            sep=self.sep,
            bert_like=self.bert_like,
            truncates_left=self.truncates_left,
            reuses_eos=self.reuses_eos,
            already_framed=self.already_framed,
            unk=self.unk,
        )

    @property
    def between(self) -> int | None:
        """The token that parts documents inside a wrapped block."""
        return self.sep if self.bert_like or self.eos is None else self.eos

    @property
    def default(self) -> str:
        return "block" if self.bert_like else "document"

    def frame(self, special_tokens: str) -> Frame | None:
        """What goes around each document, or None if the tokenizer lacks the token for it."""
        if special_tokens == "document" and not self.already_framed:
            return None if self.eos is None else Frame(self.own.head, (self.eos,))
        if special_tokens == "block":
            return None if self.between is None else Frame((), (self.between,))
        return Frame()

    def wrapped(self, rows: Ragged) -> Ragged:
        """As the tokenizer itself wraps them."""
        if self.reuses_eos:
            filled = np.flatnonzero(rows.lengths)
            ended = filled[rows.values[rows.offsets[filled + 1] - 1] == self.eos]
            rows = rows.replace(ended, rows.take(ended).clip(0, -1))
        return rows.wrap(*self.own)

    @property
    def stored(self) -> Frame:
        """Documents are stored the way default blocks need them, which lets such blocks be views."""
        return self.frame(self.default) or Frame()


# Ids from elsewhere come with whatever special tokens they were given.
AS_THEY_ARE = Specials(Frame(), already_framed=True)


@dataclass(frozen=True)
class Chunk:
    """Whole documents, or one part of a long document. Only a `first` part has the head, only a `last` the tail."""

    rows: Ragged
    first: bool = True
    last: bool = True

    def _ends(self, frame: Frame) -> Frame:
        return Frame(frame.head if self.first else (), frame.tail if self.last else ())

    def framed(self, frame: Frame) -> "Chunk":
        return replace(self, rows=self.rows.wrap(*self._ends(frame)))

    def unframed(self, frame: Frame) -> "Chunk":
        head, tail = self._ends(frame)
        return replace(self, rows=self.rows.clip(len(head), -len(tail) or None))

    def limited(self, tokens: int) -> Iterator["Chunk"]:
        """The same documents, with those of more than `tokens` ids in parts."""
        done = 0
        for row in np.flatnonzero(self.rows.lengths > tokens).tolist():
            if row > done:
                yield Chunk(self.rows.slice(done, row))
            ids = self.rows[row]
            for start in range(0, len(ids), tokens):
                part = Ragged.single(ids[start : start + tokens])
                yield Chunk(part, self.first and start == 0, self.last and start + tokens >= len(ids))
            done = row + 1
        if done < len(self.rows):
            yield replace(self, rows=self.rows.slice(done, len(self.rows)))

    def to_arrow(self) -> pa.RecordBatch:
        ends = pa.array(np.full(len(self.rows), self.last))
        return pa.record_batch([self.rows.to_arrow(), ends], names=["input_ids", "ends_document"])
